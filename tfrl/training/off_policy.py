"""Training from replay: one environment, and updates between its steps."""

import contextlib
from typing import Any

import numpy as np

from tfrl.errors import check_whole
from tfrl.replay.journal import Journal
from tfrl.training.checkpoints import State
from tfrl.training.collecting import CollectingTrainer
from tfrl.training.collector import Schedule
from tfrl.training.learner import Learner, open_replay
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory


class OffPolicyTrainer(CollectingTrainer):
    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        self.schedule = Schedule()
        super().__init__(run, cleanup)
        env, learning = self.env, self.agent.learning
        check_whole(self.schedule, learning.steps_ahead, random_steps=self.schedule.random_steps)

        self.agent.planned_updates = self.schedule.updates_within(run.env_steps, env)
        self.replay = open_replay(self.agent, env, env.agent_steps_in(run.env_steps), cleanup)
        self.learner = Learner.of_run(run, self.agent, env, self.replay)
        self.checkpoint = self.learner.checkpoint

    def attach(self, directory: RunDirectory, cleanup: contextlib.ExitStack) -> None:
        super().attach(directory, cleanup)
        journal = Journal(directory.checkpoints / "replay", self.collector.row)
        self._journal = cleanup.enter_context(contextlib.closing(journal))

    def act(self, observation: Any) -> np.ndarray:
        return self.learner.act(observation)

    def updating(self, count: int) -> contextlib.AbstractContextManager[None]:
        return self.learner.updating(count)

    def insert(self, row: np.ndarray) -> None:
        self.learner.insert(row)
        self._journal.append(row)

    def take_metrics(self) -> dict[str, float]:
        return self.learner.metrics.take() | super().take_metrics()

    def check_finite(self) -> None:
        self.learner.check_finite()

    def state(self) -> State:
        self.learner.settle()  # Its priority belongs in the checkpoint.
        self._journal.close()
        return super().state() | {"rows": self._journal.rows}

    def check(self, state: State) -> None:
        self._journal.check(self._first_row(state), state["rows"])

    def prune(self, oldest: State) -> None:
        self._journal.forget(self._first_row(oldest))

    def restore(self, state: State | None, episode: np.ndarray | None = None) -> None:
        self._journal.rewind(state["rows"] if state else 0)
        if state and state["env_steps"] < self.run.env_steps:
            first, age = self._first_row(state), state["collector"]["age"]
            self.replay.refill(first, self._journal.read(first))
            if age is not None and (start := state["rows"] - age - 1) >= first:
                episode = np.concatenate(list(self._journal.read(start)))
        super().restore(state, episode)

    def describe(self) -> str:
        return self.replay.describe()

    def is_steady(self) -> bool:
        return self.collector.agent_steps > self.schedule.random_steps

    def _advance(self) -> None:
        self.collector.advance(self, self.schedule)

    def _first_row(self, state: State) -> int:
        # One more than the replay holds, which tells the mirror that its oldest rows have lost their past.
        return max(state["rows"] - self.replay.config.capacity - 1, 0)
