"""Collecting experience, and the order of an off-policy step. Free of TensorFlow, so any learner can be driven."""

import itertools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import gin
import numpy as np

from tfrl.envs.environment import Environment, Step, episode_seed
from tfrl.errors import check_positive, check_whole
from tfrl.replay.rows import FRAME, row_dtype


@gin.configurable
@dataclass(frozen=True)
class Schedule:
    """When an off-policy agent learns.

    Args:
        random_steps: Agent steps of uniformly random actions before the first update.
        updates_per_step: Updates for each later agent step. 0.5 means one on every second step.
    """

    random_steps: int = 1000
    updates_per_step: float = 1.0

    def __post_init__(self) -> None:
        check_whole(self, 1, random_steps=self.random_steps)
        check_positive(self, updates_per_step=self.updates_per_step)

    def updates_before(self, agent_step: int) -> int:
        return math.ceil(max(agent_step - self.random_steps, 0) * self.updates_per_step)

    def updates_within(self, env_steps: int, env: Environment) -> int:
        return self.updates_before(env.agent_steps_in(env_steps))


class Learner(Protocol):
    def act(self, observation: Any) -> np.ndarray: ...

    def updating(self, count: int) -> AbstractContextManager[None]:
        """Take `count` updates. They may run beside the block, which may `insert` once and must not `act`."""

    def insert(self, row: np.ndarray) -> None: ...


class Collector:
    """Steps one environment, episode after episode, and turns what happens into replay rows."""

    def __init__(self, env: Environment, seed: int, records: bool = False) -> None:
        self.env, self._seed = env, seed
        self.row = row_dtype(env.frame_spec, env.action_spec)
        self.env_steps = self.agent_steps = self.episodes = 0
        self.age: int | None = None  # Agent steps into the episode, or None between episodes.
        self._return = 0.0
        self.finished_returns: list[float] = []  # For the caller to empty.
        self.record: list[dict[str, Any]] | None = [] if records else None  # The latest episode, for a dataset.

    def advance(self, learner: Learner, schedule: Schedule, random_start: bool = True) -> None:
        """One agent step."""
        if self.age is None:
            learner.insert(self._begin_episode())
        # The learner acts during the warm-up too, because its noise schedule counts those calls.
        action = learner.act(self.env.observation)
        if random_start and self.agent_steps < schedule.random_steps:
            action = self._random_action()
        due = schedule.updates_before(self.agent_steps + 1) - schedule.updates_before(self.agent_steps)
        with learner.updating(due):
            learner.insert(self._step(action))

    def gather(self, act: Callable[[Any], np.ndarray] | None, insert: Callable[[np.ndarray], None]) -> None:
        """One agent step, with no learner. Without `act` it is a random one."""
        if self.age is None:
            insert(self._begin_episode())
        insert(self._step(act(self.env.observation) if act else self._random_action()))

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("env_steps", "agent_steps", "episodes", "age")}

    def restore(self, state: dict[str, Any], episode: np.ndarray | None) -> None:
        """Resume. A simulator cannot be saved, so the unfinished `episode`, given as its rows, is played again.

        If it goes differently, as a real robot's would, it counts as cut off by a time limit and a new one begins.
        """
        age = state["age"] if episode is not None and self._repeats(episode, state["episodes"]) else None
        self.env_steps, self.agent_steps, self.episodes = state["env_steps"], state["agent_steps"], state["episodes"]
        self.age = age

    def _repeats(self, episode: np.ndarray, number: int) -> bool:
        self.episodes = number - 1
        self._begin_episode()
        for shown, row in itertools.pairwise(episode):
            if not self._shows(shown) or self._step(row["action"])["reward"] != row["reward"]:
                return False
            if self.age is None:
                self.finished_returns.clear()
                return False
        return self._shows(episode[-1])

    def _shows(self, row: np.void) -> bool:
        # A GPU's renderer may be off by a grey level.
        return all(
            np.allclose(frame, row[FRAME + name], rtol=0, atol=2 if frame.dtype == np.uint8 else 0)
            for name, frame in self.env.frame.items()
        )

    def _begin_episode(self) -> np.ndarray:
        self.env.reset(episode_seed(self._seed, self.episodes))
        self.episodes, self.age, self._return = self.episodes + 1, 0, 0.0
        return self._row(0, Step(0.0, 1.0, False, 0, 0.0), 0)

    def _step(self, action: np.ndarray) -> np.ndarray:
        step, age = self.env.step(action), (self.age or 0) + 1
        self.env_steps += step.env_steps
        self.agent_steps += 1
        self._return += step.score
        self.age = None if step.last else age
        if step.last:
            self.finished_returns.append(self._return)
        return self._row(age, step, action)

    def _row(self, age: int, step: Step, action: Any) -> np.ndarray:
        if self.record is not None:
            self._note(self.record, age, step, action)
        return np.array([(age, step.reward, step.discount, action, *self.env.frame.values())], self.row)

    def _random_action(self) -> np.ndarray:
        return self.env.random_action(np.random.default_rng([self._seed, self.agent_steps, 2]))

    def _note(self, record: list[dict[str, Any]], age: int, step: Step, action: Any) -> None:
        if age == 0:
            record.clear()
        spec, physics = self.env.action_spec, self.env.source.physics()
        row = {"observation": self.env.observation, "action": np.full(spec.shape or 1, action, spec.dtype)}
        row |= {"reward": np.array([step.reward], np.float32), "discount": np.array([step.discount], np.float32)}
        record.append(row if physics is None else row | {"physics": physics})
