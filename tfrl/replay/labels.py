"""Giving stored states the rewards of a task."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfrl import files
from tfrl.envs.environment import Environment
from tfrl.errors import TfrlError


def relabel(env: Environment, physics: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The rewards, [N], that `env` gives for steps with these actions that ended in these states."""
    return np.array([env.source.reward_at(*step) for step in zip(physics, actions, strict=True)], np.float32)


class Labels(NamedTuple):
    """A sample of a dataset's steps. A zero-shot run keeps it, so it can be prompted without the dataset."""

    observation: np.ndarray  # [N, D], after the step.
    action: np.ndarray
    physics: np.ndarray | None = None  # If the environment can go back to a state.
    reward: np.ndarray | None = None  # As stored, if it cannot.

    def rewards(self, env: Environment, collected_there: bool) -> np.ndarray:
        """The rewards of `env`'s task. The stored ones count only for the task that they were `collected_there` in."""
        state = env.source.physics()
        if state is not None and self.physics is not None and state.size == self.physics.shape[1]:
            return relabel(env, self.physics, self.action)
        if collected_there and self.reward is not None:
            return self.reward.astype(np.float32).ravel()
        raise TfrlError(
            f"{env.name} cannot give rewards to this run's states. Choose a task of the same body, "
            "or pass a reward function to tfrl.prompt."
        )

    def save(self, path: Path) -> None:
        with files.new_file(path) as draft, draft.open("wb") as file:
            np.savez(file, **{name: array for name, array in self._asdict().items() if array is not None})

    @classmethod
    def load(cls, path: Path) -> "Labels":
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return cls(**arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise TfrlError(f"{path} is missing or damaged. Run the training command again to rewrite it.") from error
