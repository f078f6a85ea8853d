import contextlib
import shutil
import signal

import numpy as np
import pytest
from test_runs import ROOT, run_python
from toys import TINY

import tfrl
from tfrl import TfrlError
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.replay.dataset import Dataset, DatasetConfig
from tfrl.replay.labels import relabel
from tfrl.rng import Rng

MAZE = "dmc:point_mass_maze-reach_top_left"


def opened(name):
    return contextlib.closing(Environment(name, EnvironmentConfig()))


def exorl_episode(first, steps):
    """As ExORL stores the maze: four rewards, and a collector's own keys. The observation counts the rows."""
    count = np.arange(first, first + steps + 1, dtype=np.float32)[:, None]
    physics = np.where(count % 2, [-0.15, 0.15, 0, 0], [0.25, 0.25, 0, 0])
    arrays = {"observation": count.repeat(4, 1), "action": count.repeat(2, 1) / 1000, "physics": physics}
    return arrays | {"reward": np.zeros((steps + 1, 4)), "discount": np.ones_like(count), "skill": count}


@pytest.fixture
def folder(tmp_path):
    buffer = tmp_path / "mes données [1]" / "buffer"
    buffer.mkdir(parents=True)
    np.savez_compressed(buffer / "episode_000000_3.npz", **exorl_episode(0, 3))
    np.savez(buffer / "20220101T120000_1_20.npz", **exorl_episode(100, 20))
    (buffer / "._episode_000000_3.npz").write_bytes(b"What macOS leaves in an archive.")
    return buffer


def load(folder, **settings):
    with opened(MAZE) as env:
        return Dataset(str(folder.parent), DatasetConfig(batch_size=4000, **settings), env, 0, True, skill_size=3)


def test_exorls_files_give_their_transitions_with_new_rewards(folder):
    dataset = load(folder, later_discount=0.5, labels=10)
    batch = dataset.sample(0.9, Rng(0))
    rows = batch.next_observation[:, 0].numpy()
    assert set(rows) == {1, 2, 3, *range(101, 121)}
    np.testing.assert_array_equal(batch.observation[:, 0], rows - 1)
    np.testing.assert_allclose(batch.action[:, 0], rows / 1000)
    np.testing.assert_allclose(batch.discount, 0.9)
    np.testing.assert_allclose(batch.reward, rows % 2 * (1 - (rows / 1000) ** 2 / 5), atol=1e-6)
    onward = batch.later[:, 0].numpy() - rows
    assert (rows + onward <= np.where(rows < 100, 3, 120)).all()
    np.testing.assert_allclose(
        np.bincount(onward[(rows > 100) & (rows < 110)].astype(int))[:3] / 1565, [0.5, 0.25, 0.125], atol=0.05
    )
    assert len(np.unique(batch.skill, axis=0)) == 2
    np.testing.assert_array_equal(dataset.labels.physics[:, 0] < 0, dataset.labels.observation[:, 0] % 2)
    assert load(folder, episodes=1).transitions == 20


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"observation": np.zeros((4, 24))}, r"observation is float64 \[4, 24\], and should be numbers \[4, 4\]"),
        ({"action": np.zeros((3, 2))}, "action is float64"),
        ({"observation": np.zeros((6, 4))}, "holds 5 steps, and its name says 3"),
        ({"physics": None}, "no 'physics' array"),
        ({"observation": None}, "no episode"),
        ({"task": np.zeros((4, 10))}, "task is"),
        ({"discount": np.full((4, 1), np.nan)}, "non-finite discount"),
        ({"action": np.array([Trap()] * 4)}, "allow_pickle"),
    ],
)
def test_a_mismatched_file_is_named(folder, change, cause):
    arrays = {name: array for name, array in (exorl_episode(0, 3) | change).items() if array is not None}
    np.savez(folder / "episode_000007_3.npz", **arrays)
    with pytest.raises(TfrlError, match=f"episode_000007_3.npz.*{cause}"):
        load(folder)


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: b"", lambda data: data[:70] + data[90:]])
def test_a_truncated_file_is_named(folder, damage):
    path = folder / "episode_000000_3.npz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TfrlError, match=r"episode_000000_3\.npz is cut short"):
        load(folder)


@pytest.mark.parametrize(
    ("collected", "task"),
    [
        *(("walker-stand", f"walker-{task}") for task in ("run", "flip")),
        *(("cheetah-run", f"cheetah-{task}") for task in ("walk", "walk_backward", "run_backward")),
        *(("quadruped-run", f"quadruped-{task}") for task in ("walk", "stand", "jump")),
        ("point_mass_maze-goal_20", "point_mass_maze-goal_2"),
    ],
)
def test_relabelling_gives_the_rewards_of_playing_the_task(collected, task):
    actions, physics, rewards = [], [], []
    with opened(f"dmc:{collected}") as source, opened(f"dmc:{task}") as env:
        source.reset(3)
        env.reset(3)
        for step in range(100):
            actions.append(env.random_action(np.random.default_rng(step // 10)))
            source.step(actions[-1])
            physics.append(source.source.physics())
            rewards.append(env.step(actions[-1]).reward)
        assert np.ptp(rewards) > 1e-3
        np.testing.assert_allclose(relabel(env, np.array(physics), np.array(actions)), rewards, atol=1e-5)


@pytest.mark.parametrize(
    ("task", "speed", "reward"),
    [("walk", 1, 0.5), ("walk", -1, 0), ("walk_backward", -3, 1), ("run_backward", -3, 0.3)],
)
def test_cheetahs_rewards_by_hand(task, speed, reward):
    with opened(f"dmc:cheetah-{task}") as env:
        assert env.source.reward_at(speed * np.eye(18)[9], np.zeros(6)) == pytest.approx(reward)


def test_the_mazes_cross_stops_the_mass_and_its_rim_does_not():
    with opened(MAZE) as env:
        for y, passes in ((0.1, False), (0.25, True)):
            env.reset(0)
            env.source.env.physics.set_state(np.array([-0.2, y, 0, 0]))
            for _ in range(400):
                env.step(np.array([1.0, 0.0]))
            assert (env.observation[0] > 0) == passes


def stored(root):
    return {path.name: {k: v.tolist() for k, v in np.load(path).items()} for path in (root / "dataset").iterdir()}


def test_a_collecting_run_writes_exorls_format(tmp_path):
    tfrl.train("random.gin", env_steps=1200, root_dir=tmp_path, gin_bindings="Run.eval_episodes = 1")
    assert sorted(stored(tmp_path)) == ["episode_000000_1000.npz", "episode_000001_200.npz"]
    with np.load(tmp_path / "dataset/episode_000000_1000.npz") as episode, opened("dmc:walker-walk") as env:
        widths = {"observation": 24, "action": 6, "reward": 1, "discount": 1, "physics": 18}
        assert {name: x.shape for name, x in episode.items()} == {name: (1001, w) for name, w in widths.items()}
        assert [x.dtype for x in episode.values()] == [np.float32] * 4 + [np.float64]
        assert (episode["action"][0].any(), episode["reward"][0], episode["discount"].min()) == (False, 0, 1)
        np.testing.assert_allclose(
            relabel(env, episode["physics"], episode["action"])[1:], episode["reward"][1:, 0], 1e-4
        )


def test_a_killed_collector_resumes_to_the_same_dataset(tmp_path):
    bindings = [
        *TINY,
        "Rnd.hidden_sizes = (8,)",
        "Run.eval_every = 75",
        "Run.env_steps = 155",
        "Run.env = 'py:toys:Faulty'",
    ]
    flags = [
        "--gin_file=rnd_small.gin",
        f"--root_dir={tmp_path / 'broken'}",
        *(f"--gin_bindings={b}" for b in bindings),
    ]
    assert run_python(ROOT / "launch/train.py", *flags, FAULT="SIGKILL 133").returncode == -signal.SIGKILL
    shutil.copy(tmp_path / "broken/dataset/episode_000003_10.npz", tmp_path / "broken/dataset/episode_000003_4.npz")
    for name in ("broken", "whole"):
        tfrl.train("rnd_small.gin", root_dir=tmp_path / name, gin_bindings=bindings)
    assert len(stored(tmp_path / "whole")) == 16
    assert stored(tmp_path / "broken") == stored(tmp_path / "whole")


def test_rnd_explores_further_than_random_play(tmp_path):
    small = [*TINY, "Rnd.hidden_sizes = (32,)", "Rnd.rate = 3e-3", "Schedule.updates_per_step = 1"]
    spans = {}
    for name, bindings in {"random": [], "rnd_small": small}.items():
        tfrl.train(
            f"{name}.gin", env="py:toys:Corridor", env_steps=1500, root_dir=tmp_path / name, gin_bindings=bindings
        )
        spans[name] = (
            np.abs([episode["observation"] for episode in stored(tmp_path / name).values()]).max(axis=1).mean()
        )
    assert spans["rnd_small"] > 2 * spans["random"]
