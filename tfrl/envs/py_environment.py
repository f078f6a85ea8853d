"""tfrl's environments for TF-Agents' own drivers."""

from typing import Any

import numpy as np
import tree
from tf_agents.environments import PyEnvironment
from tf_agents.specs import ArraySpec, BoundedArraySpec
from tf_agents.trajectories import StepType, TimeStep, restart

from tfrl.envs.environment import Environment, episode_seed


class AsPyEnvironment(PyEnvironment):
    def __init__(self, env: Environment, seed: int = 0) -> None:
        super().__init__(handle_auto_reset=True)
        self._env, self._seed, self._episodes = env, seed, 0

    def observation_spec(self) -> Any:
        return tree.map_structure(lambda spec: ArraySpec(spec.shape, spec.dtype), self._env.observation_spec)

    def action_spec(self) -> BoundedArraySpec:
        spec = self._env.action_spec
        return BoundedArraySpec(spec.shape, spec.dtype, spec.minimum, spec.maximum)

    def close(self) -> None:
        self._env.close()

    def _reset(self) -> TimeStep:
        self._env.reset(episode_seed(self._seed, self._episodes))
        self._episodes += 1
        return restart(self._env.observation)

    def _step(self, action: np.ndarray) -> TimeStep:
        step = self._env.step(action)
        kind = StepType.LAST if step.last else StepType.MID
        return TimeStep(kind, np.float32(step.reward), np.float32(step.discount), self._env.observation)
