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
    """A TF-Agents policy around a function from a batch of observations to actions, or with `info_spec` to a pair.

    It offers no distribution: an export that mentioned one would need TensorFlow Probability to load.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        act: Callable[[Observation], Any],
        variables: Sequence[tf.Variable],
        info_spec: tf.TensorSpec | None = None,
    ) -> None:
        super().__init__(time_step_spec, action_spec, info_spec=() if info_spec is None else info_spec, clip=False)
        self.act = act
        self.used_variables = list(variables)

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        result = self.act(time_step.observation)
        action, info = result if isinstance(result, tuple) else (result, ())
        return PolicyStep(action, policy_state, info)

    def _distribution(self, time_step: TimeStep, policy_state: Any) -> PolicyStep:
        raise NotImplementedError("tfrl's policies give actions, not distributions.")


class ActionScale:
    """Converts between the environment's actions and the flat ones within ±1 that networks use."""

    def __init__(self, spec: BoundedTensorSpec) -> None:
        if not spec.dtype.is_floating:
            raise TfrlError(
                "This agent needs continuous actions, and the environment's are discrete. Try der.gin or ppo.gin."
            )
        self._shape = spec.shape.as_list()
        self._low, self._high = (
            np.broadcast_to(bound, self._shape).astype(np.float32).ravel() for bound in (spec.minimum, spec.maximum)
        )
        self.size = self._low.size
        self._centre, self._radius = self._high / 2 + self._low / 2, self._high / 2 - self._low / 2

    def to_unit(self, action: tf.Tensor) -> tf.Tensor:
        # Equal bounds fix a dimension, which then reads as zero.
        return (tf.reshape(action, [-1, self.size]) - self._centre) / np.where(self._radius > 0, self._radius, 1)

    def to_env(self, action: Any, xp: Any = tf) -> Any:
        """From [B, size], clipped to the bounds. `xp` is TensorFlow or NumPy."""
        scaled = xp.minimum(xp.maximum(self._centre + self._radius * action, self._low), self._high)
        return xp.reshape(scaled, [-1, *self._shape])


class ActionChoice:
    """Converts between the environment's discrete actions and the indices and one-hot vectors that networks use."""

    def __init__(self, spec: BoundedTensorSpec) -> None:
        if spec.dtype.is_floating or spec.shape.num_elements() != 1:
            found = "continuous" if spec.dtype.is_floating else f"{spec.shape.num_elements()} separate choices"
            raise TfrlError(f"This agent needs one discrete action, and the environment's actions are {found}.")
        self._shape, self._dtype, self._first = spec.shape.as_list(), spec.dtype, spec.minimum.item()
        self.size = spec.maximum.item() - self._first + 1

    def to_unit(self, action: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(tf.reshape(action, [-1]) - self._first, self.size)

    def to_env(self, index: Any, xp: Any = tf) -> Any:
        """From int64 indices [B]. `xp` is TensorFlow or NumPy."""
        action = xp.reshape(index + self._first, [-1, *self._shape])
        return tf.cast(action, self._dtype) if xp is tf else action
