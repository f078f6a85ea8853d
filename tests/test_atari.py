import contextlib

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import tfrl
from tfrl import TfrlError
from tfrl.envs import atari
from tfrl.envs.atari_scores import RANDOM_AND_HUMAN, human_normalized
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.pool import Pool
from tfrl.training.evaluation import score

CONFIG = EnvironmentConfig(pixels=True, frame_stack=4)


def opened(game):
    return contextlib.closing(Environment(f"atari:{game}", CONFIG))


class SameNoops(gymnasium.Wrapper):
    """Hands the wrapper above the generator that tfrl draws its no-ops from."""

    def reset(self, *, seed, options=None):
        result = self.env.reset(seed=0)
        self.unwrapped.np_random = np.random.default_rng(seed)
        return result


@pytest.mark.parametrize("game", ["Breakout", "MsPacman", "Asterix"])
def test_whole_games_match_gymnasiums_wrapper_frame_for_frame(game):
    gymnasium.register_envs(ale_py)
    base = gymnasium.make(f"ALE/{game}-v5", frameskip=1, repeat_action_probability=0.0)
    theirs = FrameStackObservation(AtariPreprocessing(SameNoops(base)), 4, padding_type="zero")
    random = np.random.default_rng(0)
    with opened(game) as env:
        assert env.action_choices == [0, theirs.action_space.n - 1]
        for seed in (1, 2):
            env.reset(seed)
            (frames, _), lives, last, lost = theirs.reset(seed=seed), base.unwrapped.ale.lives(), False, 0
            np.testing.assert_array_equal(env.observation, np.moveaxis(frames, 0, -1))
            while not last:
                action = env.random_action(random)
                step, (frames, reward, last, _, info) = env.step(action), theirs.step(action)
                np.testing.assert_array_equal(env.observation, np.moveaxis(frames, 0, -1))
                died, lives = info["lives"] < lives or last, info["lives"]
                assert step == (np.sign(reward), not died, last, 1, reward)
                lost += died
            assert lost >= 3


def test_the_cap_is_a_time_limit(monkeypatch):
    monkeypatch.setattr(atari, "_MOST_FRAMES", 200)
    with opened("pong") as env:
        env.reset(0)
        steps = [env.step(np.array(0)) for _ in range(50)]
    assert next(step for step in steps if step.last).discount == 1


def test_every_game_of_the_benchmark_has_a_rom():
    assert len(RANDOM_AND_HUMAN) == 26
    assert set(RANDOM_AND_HUMAN) < set(ale_py.roms.get_all_rom_ids())
    assert human_normalized("atari:MsPacman", 3629.45) == {"human_normalized": pytest.approx(0.5)}
    assert human_normalized("atari:tennis", 0) == human_normalized("gym:pong", 0) == {}


def test_evaluation_takes_a_few_random_actions_so_that_a_stuck_policy_ends(monkeypatch):
    monkeypatch.setattr(atari.AtariSource, "evaluation_epsilon", 0.2)
    calls = []
    with contextlib.closing(Pool("atari:breakout", CONFIG, 1)) as pool:
        score(pool, lambda _: calls.append(1) or np.zeros(1, np.int64), 1, 0)  # It never serves the ball.
    assert 100 < len(calls) < 2000


def test_a_run_reports_raw_and_normalised_scores(tmp_path):
    bindings = ["Schedule.random_steps = 40", "Run.eval_episodes = 3"]
    result = tfrl.train("spr_small.gin", env="atari:MsPacman", env_steps=50, root_dir=tmp_path, gin_bindings=bindings)
    assert result["return_mean"] >= 50
    assert result["human_normalized"] == pytest.approx((result["return_mean"] - 307.3) / 6644.3)
    assert tfrl.evaluate(tmp_path, episodes=3)["human_normalized"] == result["human_normalized"]
    with pytest.raises(TfrlError, match="same discrete actions"):
        tfrl.evaluate(tmp_path, env="atari:pong", episodes=1)
