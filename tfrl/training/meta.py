"""Meta-training: an off-policy agent learns one task after another, and Reptile moves its start."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gin
import numpy as np

from tfrl.agents import weights
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.envs.contexts import TRAIN, Selection
from tfrl.envs.environment import Environment, episode_seed
from tfrl.errors import TfrlError, check_positive, check_whole
from tfrl.training.checkpoints import State
from tfrl.training.collector import Collector, Schedule
from tfrl.training.learner import Learner, open_replay
from tfrl.training.metrics import take_returns
from tfrl.training.run import Run
from tfrl.training.trainer import Trainer, open_env


@gin.configurable
@dataclass(frozen=True)
class Adaptation:
    """How an agent learns one task, in meta-training and in `adapt`. It acts by its own policy from the first step.

    Args:
        warm_up: Agent steps before the first update.
        updates_per_step: Updates for each later agent step.
    """

    warm_up: int = 100
    updates_per_step: float = 1.0

    def __post_init__(self) -> None:
        check_whole(self, 1, warm_up=self.warm_up)
        check_positive(self, updates_per_step=self.updates_per_step)


class TaskLearner:
    """Each task begins with an empty replay and new optimizers."""

    def __init__(self, agent: Any, env: Environment, run: Run, cleanup: contextlib.ExitStack) -> None:
        if not isinstance(agent, OffPolicyAgent):
            raise TfrlError("Meta-training and adapting need an off-policy agent, such as that of reptile.gin.")
        adaptation = Adaptation()
        check_whole(adaptation, agent.learning.steps_ahead, warm_up=adaptation.warm_up)
        self._env, self.schedule = env, Schedule(adaptation.warm_up, adaptation.updates_per_step)
        self.weights = weights.learned(agent)
        agent.planned_updates = self.schedule.updates_within(run.env_steps, env)
        self.learner = Learner.of_run(run, agent, env, open_replay(agent, env, None, cleanup))

    def episodes(self, task: Selection, seed: int) -> Iterator[Collector]:
        """Learn from the present weights on, and pause after each episode."""
        self._env.selection = task
        self.learner.begin_afresh()
        collector = Collector(self._env, seed)
        while True:
            collector.advance(self.learner, self.schedule, random_start=False)
            if collector.age is None:
                yield collector

    def snapshot(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in self.weights]

    def restart(self, snapshot: list[np.ndarray]) -> None:
        """Go back to those weights, with schedules and random draws at their beginning."""
        for variable in self.learner.variables:
            if variable.dtype.is_integer:
                variable.assign(0)
        for weight, value in zip(self.weights, snapshot, strict=True):
            weight.assign(value)


class MetaTrainer(Trainer):
    """A step is a whole task. So a checkpoint holds the start itself, and needs no replay."""

    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        assert run.meta is not None
        if run.dataset is not None or run.writes_dataset:
            raise TfrlError("Meta-training neither reads nor writes a dataset.")
        super().__init__(run, open_env(run, cleanup))
        if not self.env.config.variation:
            raise TfrlError("Meta-training needs a family of tasks. Set Environment.variation, such as 'dynamics'.")
        self._reptile, self._inner = run.meta, TaskLearner(self.agent, self.env, run, cleanup)
        self.learner = self._inner.learner
        self.checkpoint = self.learner.checkpoint
        self._env_steps = self._tasks = 0
        self._metrics: dict[str, float] = {}

    @property
    def env_steps(self) -> int:
        return self._env_steps

    def step(self) -> bool:
        seed, start = episode_seed(self.run.seed, self._tasks), self._inner.snapshot()
        episodes = self._inner.episodes(Selection(TRAIN, seed % self.env.config.contexts), seed)
        for _ in range(self._reptile.episodes):
            collector = next(episodes)
        if collector.agent_steps <= self._inner.schedule.random_steps:
            raise TfrlError(
                f"A task ended after {collector.agent_steps} agent steps, before its first update. "
                "Lower Adaptation.warm_up, or raise Reptile.episodes."
            )
        step = self._reptile.move(self._inner.weights, start, self._env_steps / self.run.env_steps)
        returns = collector.finished_returns
        self._metrics = {"meta/step": step, "meta/gain": returns[-1] - returns[0], **take_returns(returns)}
        self._env_steps, self._tasks = self._env_steps + collector.env_steps, self._tasks + 1
        return True

    def take_metrics(self) -> dict[str, float]:
        metrics, self._metrics = self._metrics, {}
        return self.learner.metrics.take() | metrics

    def check_finite(self) -> None:
        self.learner.check_finite()

    def state(self) -> State:
        return {"tasks": self._tasks}

    def restore(self, state: State | None) -> None:
        if state:
            self._env_steps, self._tasks = state["env_steps"], state["tasks"]

    def describe(self) -> str:
        config = self.env.config
        return (
            f"Tasks     {config.contexts} contexts of {config.variation}, {self._reptile.episodes} episodes at a time"
        )
