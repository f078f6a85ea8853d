"""Policies made of plain tensor operations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, TimeStep

from tfrl.batch import Observation
from tfrl.errors import TfrlError


class Policy(TFPolicy):
    """A TF-Agents policy around a function from a batch of observations to actions.

    It offers no distribution: an export that mentioned one would need TensorFlow Probability to load.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        act: Callable[[Observation], tf.Tensor],
        variables: Sequence[tf.Variable],
    ) -> None:
        super().__init__(time_step_spec, action_spec, clip=False)
        self.act = act
        self.used_variables = list(variables)

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        return PolicyStep(self.act(time_step.observation), policy_state)

    def _distribution(self, time_step: TimeStep, policy_state: Any) -> PolicyStep:
        raise NotImplementedError("tfrl's policies give actions, not distributions.")


class ActionScale:
    """Converts between the environment's actions and the flat ones within ±1 that networks use."""

    def __init__(self, spec: BoundedTensorSpec) -> None:
        if not spec.dtype.is_floating:
            raise TfrlError("This agent needs continuous actions, and the environment's are discrete.")
        self._shape = spec.shape.as_list()
        self._low, self._high = (
            np.broadcast_to(bound, self._shape).astype(np.float32).ravel() for bound in (spec.minimum, spec.maximum)
        )
        self.size = self._low.size
        self._centre, self._radius = self._high / 2 + self._low / 2, self._high / 2 - self._low / 2

    def to_unit(self, action: tf.Tensor) -> tf.Tensor:
        # Equal bounds fix a dimension, which then reads as zero.
        return (tf.reshape(action, [-1, self.size]) - self._centre) / np.where(self._radius > 0, self._radius, 1)

    def from_unit(self, action: tf.Tensor) -> tf.Tensor:
        scaled = tf.minimum(tf.maximum(self._centre + self._radius * action, self._low), self._high)
        return tf.reshape(scaled, [-1, *self._shape])
