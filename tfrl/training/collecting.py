"""Training that steps one environment, and may write its episodes to a dataset."""

import contextlib

import numpy as np
import tensorflow as tf

from tfrl.errors import TfrlError
from tfrl.replay.episodes import EpisodeWriter
from tfrl.training.checkpoints import State
from tfrl.training.collector import Collector
from tfrl.training.metrics import take_returns
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.trainer import LOG_EVERY, Trainer, open_env


class CollectingTrainer(Trainer):
    """On its own it takes random actions and learns nothing. A resume then begins a new episode."""

    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        super().__init__(run, open_env(run, cleanup))
        if run.writes_dataset and isinstance(self.env.observation_spec, dict):
            raise TfrlError(f"A dataset holds one observation array, and {run.env} has {list(self.env.entry_specs)}.")
        self.collector = Collector(self.env, run.seed, run.writes_dataset)
        self.checkpoint = tf.train.Checkpoint(agent=self.agent)

    @property
    def env_steps(self) -> int:
        return self.collector.env_steps

    def attach(self, directory: RunDirectory, cleanup: contextlib.ExitStack) -> None:
        self._episodes = EpisodeWriter(directory.dataset) if self.run.writes_dataset else None

    def step(self) -> bool:
        self._advance()
        if self.collector.age is None:
            self._write_episode()
        return self.collector.agent_steps % LOG_EVERY == 0

    def take_metrics(self) -> dict[str, float]:
        return take_returns(self.collector.finished_returns)

    def check_finite(self) -> None:
        """The environment checks its own numbers."""

    def state(self) -> State:
        if self.collector.age:
            self._write_episode()
        return {"collector": self.collector.state()}

    def restore(self, state: State | None, episode: np.ndarray | None = None) -> None:
        """`episode` is the rows of the unfinished one, if they are known."""
        if self._episodes:
            self._episodes.rewind(state["collector"]["episodes"] if state else 0)
        if state:
            self.collector.restore(state["collector"], episode)

    def describe(self) -> str:
        return "Actions   random"

    def _advance(self) -> None:
        self.collector.gather(None, lambda rows: None)

    def _write_episode(self) -> None:
        if self._episodes and self.collector.record:
            self._episodes.write(self.collector.episodes - 1, self.collector.record)
