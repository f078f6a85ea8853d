"""A folder of episodes, loaded onto the learner's device and sampled inside the compiled update."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import gin
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tfrl import device
from tfrl.batch import Batch
from tfrl.envs.environment import Environment
from tfrl.errors import TfrlError, check_range, check_whole, given
from tfrl.replay import episodes
from tfrl.replay.labels import Labels, relabel
from tfrl.replay.mirror import write
from tfrl.rng import Rng

_SKILL = "task"  # ExORL's name for the skill that its APS collector followed.


@gin.configurable("Dataset")
@dataclass(frozen=True)
class DatasetConfig:
    """How an offline run uses its episodes.

    Args:
        episodes: Use only this many, the first by name. None means all.
        batch_size: Transitions in one update.
        labels: States that the run keeps, to label with a task's reward when it is prompted.
        later_discount: A batch's `later` observation is a geometric number of steps on, with this chance to go on.
    """

    episodes: int | None = None
    batch_size: int = 1024
    labels: int = 10_000
    later_discount: float = 0.99

    def __post_init__(self) -> None:
        check_whole(self, 1, labels=self.labels, **given(episodes=self.episodes))
        check_whole(self, 2, batch_size=self.batch_size)
        check_range(self, 0.01, 0.9999, later_discount=self.later_discount)


class Dataset:
    """Files go to the device one by one, so nothing is held twice. The physics is kept only for the `labels`."""

    def __init__(
        self, folder: str, config: DatasetConfig, env: Environment, seed: int, rewarded: bool, skill_size: int = 0
    ) -> None:
        """If `rewarded`, batches have the reward of `env`'s task. With a `skill_size`, they have skills."""
        found = episodes.find(folder)
        paths, self._config, self._env = found[: config.episodes], config, env
        lengths = np.array([episodes.steps_in(path) for path in paths])
        self.episodes, self.episodes_found, self.transitions = len(paths), len(found), int(lengths.sum())
        self.fingerprint = zlib.crc32(lengths.tobytes())

        action, rows = env.action_spec, self.transitions + len(paths)
        fields = {"observation": (env.observation_spec.shape, np.float32), "action": (action.shape, action.dtype)}
        fields |= {"discount": ((), np.float32), "steps_left": ((), np.int64)}
        fields |= {"reward": ((), np.float32)} if rewarded else {}
        fields |= {"skill": ((skill_size,), np.float32)} if skill_size else {}
        self.bytes = rows * (8 + sum(int(np.prod(shape)) * np.dtype(kind).itemsize for shape, kind in fields.values()))
        if self.bytes > device.free_bytes():
            raise TfrlError(
                f"{folder} needs {self.bytes / 1e9:,.1f} GB, and {device.free_bytes() / 1e9:,.1f} GB are free. "
                "Lower Dataset.episodes."
            )
        self._fields = {name: _empty([rows, *shape], kind) for name, (shape, kind) in fields.items()}
        self._row_of_transition = _empty([self.transitions], np.int64)
        self.labels = self._load(paths, lengths, np.random.default_rng([seed, 3]))

    @property
    def variables(self) -> list[tf.Variable]:
        return [*self._fields.values(), self._row_of_transition]

    def sample(self, discount: float, rng: Rng) -> Batch:
        size = self._config.batch_size
        rows = tf.gather(self._row_of_transition, rng.integers([size], 0, self.transitions, tf.int64))

        def read(name: str, at: tf.Tensor = rows) -> tf.Tensor | None:
            return tf.gather(self._fields[name], at) if name in self._fields else None

        onward = tf.math.log(rng.uniform([size], 1e-12, 1.0)) / np.log(self._config.later_discount)
        return Batch(
            observation=read("observation", rows - 1),
            action=read("action"),
            reward=read("reward"),
            discount=discount * tf.gather(self._fields["discount"], rows),
            next_observation=read("observation"),
            weight=tf.ones(size),
            later=read("observation", rows + tf.minimum(tf.cast(onward, tf.int64), read("steps_left"))),
            skill=read("skill"),
        )

    def _load(self, paths: list[Path], lengths: np.ndarray, random: np.random.Generator) -> Labels:
        chosen = np.sort(random.choice(self.transitions, min(self._config.labels, self.transitions), replace=False))
        firsts, labelled = np.cumsum(lengths) - lengths, []
        with tqdm(total=self.transitions, desc="Loading", unit=" transitions", unit_scale=True, mininterval=1) as bar:
            for index, (path, first, steps) in enumerate(zip(paths, firsts, lengths, strict=True)):
                episode, rows = self._read(path, random), np.arange(first + index, first + index + steps + 1)
                for name, variable in self._fields.items():
                    write(
                        variable,
                        rows,
                        episode[name].astype(variable.dtype.as_numpy_dtype).reshape(-1, *variable.shape[1:]),
                    )
                write(self._row_of_transition, np.arange(first, first + steps), rows[1:])
                own = chosen[np.searchsorted(chosen, first) : np.searchsorted(chosen, first + steps)] - first + 1
                labelled.append({name: episode[name][own] for name in Labels._fields if name in episode})
                self.fingerprint = zlib.crc32(episode["observation"].tobytes(), self.fingerprint)
                bar.update(steps)
        return Labels(**{name: np.concatenate([part[name] for part in labelled]) for name in labelled[0]})

    def _read(self, path: Path, random: np.random.Generator) -> episodes.Episode:
        env, physics, skill = self._env, self._env.source.physics(), self._fields.get("skill")
        widths = {"observation": env.observation_spec.shape[0], "action": env.action_spec.minimum.size, "discount": 1}
        widths |= {"reward": 1} if physics is None else {"physics": physics.size}
        episode = episodes.read(path, widths | ({} if skill is None else {_SKILL: skill.shape[1]}), optional=[_SKILL])
        actions, rows = episode["action"][1:], len(episode["action"])
        if (
            env.action_choices
            and not np.isin(actions, np.arange(env.action_choices[0], env.action_choices[1] + 1)).all()
        ):
            raise TfrlError(f"{path} has actions that {env.name} does not. Check --env and --dataset.")
        if physics is not None and "reward" in self._fields:
            episode["reward"] = relabel(env, episode["physics"], episode["action"])
        if skill is not None:  # Where the collector had no skills, each episode counts as one.
            episode["skill"] = episode.get(_SKILL, np.tile(random.normal(size=skill.shape[1]), (rows, 1)))
        return episode | {"steps_left": np.arange(rows)[::-1]}


def _empty(shape: list[int], kind: type) -> tf.Variable:
    return tf.Variable(tf.raw_ops.Empty(shape=shape, dtype=kind), trainable=False)
