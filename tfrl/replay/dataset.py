"""A folder of episodes, loaded onto the learner's device and sampled inside the compiled update."""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import gin
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tfrl import device
from tfrl.batch import Batch, Horizon
from tfrl.envs.environment import Environment
from tfrl.errors import TfrlError, check_range, check_whole, given
from tfrl.replay import episodes
from tfrl.replay.labels import Labels, relabel
from tfrl.replay.mirror import Mirror, write
from tfrl.replay.rows import FRAME, as_bytes
from tfrl.replay.windows import Windows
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


class Episodes:
    """The files that a run learns from."""

    bytes: int  # On the device.

    def __init__(self, folder: str, config: DatasetConfig) -> None:
        found, self._folder, self._config = episodes.find(folder), folder, config
        self._paths = found[: config.episodes]
        self._lengths = np.array([episodes.steps_in(path) for path in self._paths])
        self.episodes, self.episodes_found, self.transitions = len(self._paths), len(found), int(self._lengths.sum())
        self.fingerprint = zlib.crc32(self._lengths.tobytes())

    def describe(self) -> str:
        return (
            f"Dataset   {self.episodes:,} of {self.episodes_found:,} episodes, "
            f"{self.transitions:,} transitions, {self.bytes / 1e6:,.1f} MB"
        )

    def _reserve(self, size: int) -> None:
        self.bytes = size
        if size > device.free_bytes():
            raise TfrlError(
                f"{self._folder} needs {size / 1e9:,.1f} GB, and {device.free_bytes() / 1e9:,.1f} GB are free. "
                "Lower Dataset.episodes."
            )

    def _each(self, env: Environment, widths: Mapping[str, int]) -> Iterator[tuple[Path, episodes.Episode]]:
        """Read the files one by one. `widths` names the arrays besides the observation, action and discount."""
        always = {"observation": math.prod(env.observation_spec.shape), "action": env.action_spec.minimum.size}
        with tqdm(total=self.transitions, desc="Loading", unit=" transitions", unit_scale=True, mininterval=1) as bar:
            for path in self._paths:
                episode = episodes.read(path, {**always, "discount": 1, **widths}, optional=[_SKILL])
                actions, choices = episode["action"][1:], env.action_choices
                if choices and not np.isin(actions, np.arange(choices[0], choices[1] + 1)).all():
                    raise TfrlError(f"{path} has actions that {env.name} does not. Check --env and --dataset.")
                self.fingerprint = zlib.crc32(episode["observation"].tobytes(), self.fingerprint)
                yield path, episode
                bar.update(len(actions))


class Dataset(Episodes):
    """Files go to the device one by one, so nothing is held twice. The physics is kept only for the `labels`."""

    def __init__(
        self, folder: str, config: DatasetConfig, env: Environment, seed: int, rewarded: bool, skill_size: int = 0
    ) -> None:
        """If `rewarded`, batches have the reward of `env`'s task. With a `skill_size`, they have skills."""
        super().__init__(folder, config)
        self._env = env
        action, rows = env.action_spec, self.transitions + self.episodes
        fields = {"observation": (env.observation_spec.shape, np.float32), "action": (action.shape, action.dtype)}
        fields |= {"discount": ((), np.float32), "steps_left": ((), np.int64)}
        fields |= {"reward": ((), np.float32)} if rewarded else {}
        fields |= {"skill": ((skill_size,), np.float32)} if skill_size else {}
        self._reserve(rows * (8 + sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in fields.values())))
        self._fields = {name: _empty([rows, *shape], kind) for name, (shape, kind) in fields.items()}
        self._row_of_transition = _empty([self.transitions], np.int64)
        self.labels = self._load(np.random.default_rng([seed, 3]))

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

    def _load(self, random: np.random.Generator) -> Labels:
        chosen = np.sort(random.choice(self.transitions, min(self._config.labels, self.transitions), replace=False))
        first, labelled = 0, []
        for index, episode in enumerate(self._completed(random)):
            steps = len(episode["action"]) - 1
            rows = np.arange(first + index, first + index + steps + 1)
            for name, field in self._fields.items():
                write(field, rows, episode[name].astype(field.dtype.as_numpy_dtype).reshape(-1, *field.shape[1:]))
            write(self._row_of_transition, np.arange(first, first + steps), rows[1:])
            own = chosen[np.searchsorted(chosen, first) : np.searchsorted(chosen, first + steps)] - first + 1
            labelled.append({name: episode[name][own] for name in Labels._fields if name in episode})
            first += steps
        return Labels(**{name: np.concatenate([part[name] for part in labelled]) for name in labelled[0]})

    def _completed(self, random: np.random.Generator) -> Iterator[episodes.Episode]:
        env, physics, skill = self._env, self._env.source.physics(), self._fields.get("skill")
        widths = {"reward": 1} if physics is None else {"physics": physics.size}
        for _, episode in self._each(env, widths | ({} if skill is None else {_SKILL: skill.shape[1]})):
            rows = len(episode["action"])
            if physics is not None and "reward" in self._fields:
                episode["reward"] = relabel(env, episode["physics"], episode["action"])
            if skill is not None:  # Where the collector had no skills, each episode counts as one.
                episode["skill"] = episode.get(_SKILL, np.tile(random.normal(size=skill.shape[1]), (rows, 1)))
            yield episode | {"steps_left": np.arange(rows)[::-1]}


class FrameDataset(Episodes):
    """Episodes of images, without their rewards. As in a replay, each frame is held once."""

    def __init__(self, folder: str, config: DatasetConfig, env: Environment, windows: Windows) -> None:
        super().__init__(folder, config)
        if self._lengths.max() < windows.ahead:
            raise TfrlError(f"No episode in {folder} has the {windows.ahead} steps that an update reads.")
        capacity = self.transitions + self.episodes
        self._reserve(capacity * windows.row.itemsize)
        self._mirror, (name, frame) = Mirror(windows, capacity), *env.frame_spec.items()
        for path, episode in self._each(env, {}):
            if episode["observation"].dtype != np.uint8:
                raise TfrlError(f"{path} has {episode['observation'].dtype} observations. Images must be uint8.")
            rows = np.zeros(len(episode["action"]), windows.row)
            rows["age"], rows["discount"] = np.arange(len(rows)), episode["discount"][:, 0]
            rows["action"] = episode["action"].reshape(rows["action"].shape)
            rows[FRAME + name] = episode["observation"].reshape(-1, *env.observation_spec.shape)[
                ..., -frame.shape[-1] :
            ]
            self._mirror.insert(tf.constant(as_bytes(rows)))

    def sample(self, horizon: Horizon, rng: Rng) -> Batch:
        return self._mirror.batch(self._mirror.draw(self._config.batch_size, rng), horizon)


def _empty(shape: list[int], kind: type) -> tf.Variable:
    return tf.Variable(tf.raw_ops.Empty(shape=shape, dtype=kind), trainable=False)
