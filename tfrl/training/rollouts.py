"""Collecting rollouts from parallel environments. Free of TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gin
import numpy as np

from tfrl.envs.environment import episode_seed
from tfrl.envs.pool import Observations, Pool
from tfrl.errors import check_whole


@gin.configurable("Rollout")
@dataclass(frozen=True)
class RolloutConfig:
    """The experience of one on-policy update.

    Args:
        envs: Copies of the environment. They are shared out over the cores.
        steps: Agent steps in each copy.
    """

    envs: int = 1
    steps: int = 2048

    def __post_init__(self) -> None:
        check_whole(self, 1, envs=self.envs)
        check_whole(self, 2, steps=self.steps)


class Actor(Protocol):
    """The policy of one rollout. Observations come as one array [E, ...] for each entry."""

    def draw(self, step: int, *observations: np.ndarray) -> np.ndarray: ...

    def to_env(self, samples: np.ndarray) -> np.ndarray: ...

    def value(self, *observations: np.ndarray) -> np.ndarray: ...


class RolloutCollector:
    """Fills the arrays of a `Rollout`, again and again. Episodes run on from one rollout into the next."""

    def __init__(self, pool: Pool, steps: int, sample: np.ndarray, seed: int) -> None:
        """`sample` is an example of one draw of the policy."""
        self._pool, self._seed, self._members = pool, seed, list(range(pool.size))
        shape = steps, pool.size
        self.observations = {n: np.zeros((*shape, *s.shape), s.dtype) for n, s in pool.first.entry_specs.items()}
        self.samples, self.last = np.zeros((*shape, *sample.shape), sample.dtype), np.zeros(shape, bool)
        self.rewards, self.discounts, self.end_values = np.zeros((3, *shape), np.float32)
        self.filled = self.env_steps = 0
        self.finished_returns: list[float] = []  # For the caller to empty.

        self._episodes = 0  # How many have begun.
        self._playing, self._returns = [0] * pool.size, np.zeros(pool.size)  # Each member's episode, and its score.
        self._now: Observations = {}
        # As of this rollout's start: the counters, and each member's draws since its episode began.
        self._mark: dict[str, Any] = {"env_steps": 0, "episodes": 0, "playing": None}
        self._histories = [self.samples[:0, 0]] * pool.size

    @property
    def full(self) -> bool:
        return self.filled == len(self.samples)

    def arrays(self) -> list[np.ndarray]:
        """The flat fields of a `Rollout`."""
        return [*self.observations.values(), self.samples, self.rewards, self.discounts, self.last, self.end_values]

    def step(self, actor: Actor) -> None:
        """One step in every environment."""
        if not self._now:
            self._now = self._begin_episodes(self._members)
        t = self.filled
        for name, x in self._now.items():
            self.observations[name][t] = x
        self.samples[t] = samples = actor.draw(t, *self._now.values())
        self._now, step = self._pool.step(self._members, actor.to_env(samples))
        self.rewards[t], self.discounts[t], self.last[t] = step.reward, step.discount, step.last
        self._returns += step.score
        self.env_steps += int(sum(step.env_steps.tolist()))
        self.filled += 1
        ended = step.last.nonzero()[0]
        if self.full or (len(ended) and step.discount[ended].any()):
            self.end_values[t] = actor.value(*self._now.values())
        if len(ended):
            self.finished_returns += self._returns[ended].tolist()
            self._renew(ended.tolist())

    def begin_rollout(self) -> None:
        """Once the full arrays have been learned from."""
        for member, history in enumerate(self._histories):
            ends = np.flatnonzero(self.last[:, member])
            own = self.samples[ends[-1] + 1 if len(ends) else 0 :, member]
            self._histories[member] = np.concatenate([history[:0] if len(ends) else history, own])
        self._mark = {"env_steps": self.env_steps, "episodes": self._episodes, "playing": list(self._playing)}
        self.filled = 0

    def state(self) -> dict[str, Any]:
        """The start of this rollout. Its steps so far have taught nothing yet, and a resume takes them again."""
        return self._mark | {"histories": [history.tolist() for history in self._histories]}

    def restore(self, state: dict[str, Any], to_env: Callable[[np.ndarray], np.ndarray]) -> None:
        """A simulator cannot be saved, so the unfinished episodes are played again from their seeds."""
        if state["playing"] is None:
            return
        self._mark = {name: state[name] for name in self._mark}
        self.env_steps, self._episodes, self._playing = state["env_steps"], state["episodes"], list(state["playing"])
        shape, dtype = self.samples.shape[2:], self.samples.dtype
        self._histories = [np.array(history, dtype).reshape(-1, *shape) for history in state["histories"]]
        self._now = self._pool.reset(self._members, [episode_seed(self._seed, number) for number in self._playing])
        for t in range(max(map(len, self._histories))):
            members = np.flatnonzero([t < len(history) for history in self._histories])
            if not len(members):
                break
            observations, step = self._pool.step(
                members.tolist(), to_env(np.array([self._histories[m][t] for m in members]))
            )
            self._show(members, observations)
            self._returns[members] += step.score
            for member in members[step.last > 0].tolist():  # It went differently, as a real robot's would.
                self._histories[member] = self._histories[member][:0]
                self._renew([member])

    def _begin_episodes(self, members: list[int]) -> Observations:
        for member in members:
            self._playing[member], self._returns[member] = self._episodes, 0.0
            self._episodes += 1
        return self._pool.reset(members, [episode_seed(self._seed, self._playing[member]) for member in members])

    def _renew(self, members: list[int]) -> None:
        self._show(members, self._begin_episodes(members))

    def _show(self, members: Any, observations: Observations) -> None:
        for name, x in observations.items():
            self._now[name][members] = x
