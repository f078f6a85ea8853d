import contextlib
import os

import numpy as np
import pytest

from tfrl import TfrlError
from tfrl.envs.environment import EnvironmentConfig, episode_seed
from tfrl.envs.pool import Pool
from tfrl.training.evaluation import evaluation_pool, score
from tfrl.training.video import Video


def opened(monkeypatch, name, size, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    return contextlib.closing(Pool(name, EnvironmentConfig(), size))


@pytest.mark.parametrize(("size", "cores"), [(1, 1), (5, 1), (12, 3)])
def test_every_episode_is_played_once_whatever_the_pool(monkeypatch, size, cores):
    lengths = [1 + episode_seed(7, episode, evaluation=True) % 9 for episode in range(30)]
    with opened(monkeypatch, "py:toys:Lottery", size, cores) as pool:
        assert len(pool._workers) == cores - 1
        result = score(pool, lambda seen: np.full_like(seen["observation"], 4), 30, 7)
    assert result == {"return_mean": np.mean(lengths), "return_std": np.std(lengths), "episodes": 30}


def test_each_member_gets_its_own_action(monkeypatch):
    with opened(monkeypatch, "py:toys:Sides", 8, 2) as pool:
        sides = pool.reset([1, 4, 7], [0, 1, 2])["observation"][:, 0]
        _, step = pool.step([1, 4, 7], np.array([[2.0], [5.0], [6.0]]))
    assert step.reward.tolist() == (sides * [-1, 0.5, 1]).tolist()


@pytest.mark.parametrize(("fault", "cause"), [("SIGKILL 1", "ended with status -9"), ("nan 1", "reward nan")])
def test_a_workers_failure_is_named(monkeypatch, fault, cause):
    monkeypatch.setenv("FAULT", fault)
    with opened(monkeypatch, "py:toys:Faulty", 8, 2) as pool:
        pool.reset([7], [0])
        for expected in (cause, "ended with status"):
            with pytest.raises(TfrlError, match=expected):
                pool.step([7], np.array([[4.0]]))


@pytest.mark.parametrize(("name", "size"), [("py:toys:Sides", 1), ("gym:CartPole-v1", 3)])
def test_only_known_simulators_are_copied_unasked(name, size):
    with contextlib.closing(evaluation_pool(name, EnvironmentConfig(), 3)) as pool:
        assert pool.size == size


@pytest.mark.parametrize(("known", "drawn"), [(True, 125), (False, 189)])
def test_a_video_spans_its_episode_and_wastes_no_frame_if_the_length_is_known(known, drawn):
    video, shades = Video(), []
    with contextlib.closing(Pool("dmc:cartpole-balance", EnvironmentConfig(action_repeat=4), 1)) as pool:
        source = pool.first.source
        source.episode_steps *= known
        source.render = lambda _: shades.append(source._steps // 4) or np.full((2, 2, 3), shades[-1], np.uint8)
        score(pool, lambda _: np.zeros((1, 1)), 1, 0, video)
    assert [frame.getpixel((0, 0))[0] for frame in video.frames] == list(range(0, 250, 2))
    assert len(shades) == drawn
