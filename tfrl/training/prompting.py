"""Asking a zero-shot run for the policy of a task."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl import files
from tfrl.agents.zero_shot import TASK_VARIABLE
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.errors import TfrlError
from tfrl.replay.labels import Labels
from tfrl.runtime import quiet
from tfrl.training import export
from tfrl.training.run_directory import RunDirectory
from tfrl.training.value_map import draw_value_map


def is_zero_shot(model: Any) -> bool:
    return "infer" in model.signatures


class Task:
    """A zero-shot run's policy, aimed at one task. `tfrl.prompt` makes it. States are [N, D], or a single [D]."""

    def __init__(self, directory: RunDirectory, model: Any = None) -> None:
        self._directory, self._record = directory, directory.record()
        self._model = model or export.load(directory.policy)
        if not is_zero_shot(self._model):
            raise TfrlError(f"{directory.root} is not a zero-shot run, so it takes no task. Train fb.gin.")
        self._variable = next(v for v in self._model.model_variables if v.name.startswith(TASK_VARIABLE))
        self._state_size = self._model.signatures["goal"].structured_input_signature[1]["observation"].shape[1]

    @property
    def z(self) -> np.ndarray:
        """The task's vector."""
        return self._variable.numpy()

    def act(self, states: Any) -> np.ndarray:
        return self._for_task("act", "action", states)

    def value(self, states: Any) -> np.ndarray:
        """Q of the greedy action. z has a fixed length, so this is not in the reward's units."""
        return self._for_task("value", "value", states)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a SavedModel like the run's `policy/`, whose `serving_default` solves this task."""
        path = Path(folder).expanduser().absolute()
        if path.is_file() or any(path.glob("*")):
            raise TfrlError(f"{folder} already holds something. Choose a new or empty folder.")
        with files.new_folder(path) as draft, quiet():
            tf.saved_model.save(self._model, str(draft), self._model.signatures)
            shutil.copy(self._directory.policy / "policy_specs.pbtxt", draft)

    def plot_values(self, image: str | os.PathLike[str]) -> None:
        """Draw the value of every place in the gridworld or the maze, as a .png, .svg or .pdf file."""
        with self._opened(self._record["env"]) as env:
            plan = env.source.floor_plan()
        if plan is None:
            raise TfrlError(f"Only the gridworld and the point-mass maze have a value map, and not {env.name}.")
        values = self.value(plan.observations.reshape(plan.free.size, -1)).reshape(plan.free.shape)
        draw_value_map(values, plan, Path(image).expanduser())

    def aim_at_z(self, z: Any) -> None:
        self._variable.assign(_numbers("z", z, tuple(self._variable.shape)))

    def aim_at_goal(self, state: Any) -> None:
        goal = _numbers("The goal", state, (self._state_size,))
        self.aim_at_z(self._model.signatures["goal"](observation=tf.constant(goal[None]))["z"][0])

    def aim_at_samples(self, states: Any, rewards: Any) -> None:
        states = _numbers("The states", states, (len(states), self._state_size))
        rewards = _numbers("The rewards", np.ravel(rewards), (len(states),))
        if not rewards.any():
            raise TfrlError(
                f"The reward is 0 in all {len(states):,} states, so they tell nothing about the task. "
                "Give a goal state, or samples in which some are rewarded."
            )
        rewards = rewards / np.abs(rewards).max()  # Only the direction of z counts.
        self.aim_at_z(
            self._model.signatures["infer"](observation=tf.constant(states), reward=tf.constant(rewards))["z"]
        )

    def aim_at_function(self, reward: Callable[[np.ndarray], Any]) -> None:
        states = Labels.load(self._directory.labels).observation
        self.aim_at_samples(states, reward(states.copy()))

    def aim_at_env(self, name: str) -> None:
        if name == self._record["env"] and self.z.any():
            return  # The export is already aimed there, and its own z repeats the run's evaluation exactly.
        labels = Labels.load(self._directory.labels)
        with self._opened(name) as env:
            export.actor(self._model, env)
            self.aim_at_samples(labels.observation, labels.rewards(env, collected_there=name == self._record["env"]))

    def _for_task(self, signature: str, result: str, states: Any) -> np.ndarray:
        batch = _numbers("The states", np.atleast_2d(states), (len(np.atleast_2d(states)), self._state_size))
        values = self._model.signatures[signature](observation=tf.constant(batch), z=tf.constant(self.z))[
            result
        ].numpy()
        return values[0] if np.ndim(states) == 1 else values

    def _opened(self, name: str) -> contextlib.closing[Environment]:
        return contextlib.closing(Environment(name, EnvironmentConfig(**self._record["environment"])))


def _numbers(what: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values, np.float32)
    if array.shape != shape:
        raise TfrlError(f"{what} must have the shape {list(shape)}, not {list(array.shape)}.")
    if not np.isfinite(array).all():
        raise TfrlError(f"{what} must be finite.")
    return array
