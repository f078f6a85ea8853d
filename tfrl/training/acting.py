"""Exploring actions, one observation at a time."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.agents.off_policy import OffPolicyAgent


class Explorer:
    """An agent's collect policy, compiled. Call it with an observation."""

    def __init__(self, agent: OffPolicyAgent) -> None:
        self._policy, self._spec = agent.collect_policy, agent.time_step_spec.observation
        self.signature = tf.nest.flatten(self._spec)
        self.program = device.program(self.choose, self.signature)
        self._call = device.flat_caller(self.program)

    def __call__(self, observation: Any) -> np.ndarray:
        return self._call(*tf.nest.flatten(observation))[0].numpy()

    def choose(self, *entries: tf.Tensor) -> tf.Tensor:
        """Inside a program: from the flat entries of one observation to an action."""
        return self._policy.act(tf.nest.pack_sequence_as(self._spec, [x[None] for x in entries]))[0]
