"""What a Q network's outputs for one action stand for: a distribution of returns, or their mean."""

import abc
from dataclasses import dataclass

import gin
import numpy as np
import tensorflow as tf

from tfrl.errors import TfrlError, check_range, check_whole
from tfrl.losses.actor_critic import averaged_target
from tfrl.losses.q_learning import categorical_loss, categorical_target, huber_loss


class Value(abc.ABC):
    @property
    @abc.abstractmethod
    def size(self) -> int:
        """Z, the outputs for one action."""

    @abc.abstractmethod
    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        """Q, from [..., Z] to [...]."""

    @abc.abstractmethod
    def target(self, reward: tf.Tensor, discount: tf.Tensor, next_outputs: tf.Tensor) -> tf.Tensor:
        """The mean of the targets for M views, given as [M, B, Z]. It has no gradient."""

    @abc.abstractmethod
    def loss(self, outputs: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For outputs [B, Z], each transition's loss and the error that sets its priority."""


@gin.configurable
@dataclass(frozen=True)
class Categorical(Value):
    """C51 (arXiv 1707.06887): logits over evenly spaced returns. A return outside their range counts as its edge.

    Args:
        atoms: How many.
        lowest: The first one.
        highest: The last one.
    """

    atoms: int = 51
    lowest: float = -10.0
    highest: float = 10.0

    def __post_init__(self) -> None:
        check_whole(self, 2, atoms=self.atoms)
        check_range(self, -1e9, 1e9, lowest=self.lowest, highest=self.highest)
        if self.lowest >= self.highest:
            raise TfrlError(f"Categorical.lowest, {self.lowest}, must be below Categorical.highest, {self.highest}.")

    @property
    def size(self) -> int:
        return self.atoms

    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self._support(), axis=-1)

    def target(self, reward: tf.Tensor, discount: tf.Tensor, next_outputs: tf.Tensor) -> tf.Tensor:
        # The projection is linear, so the views can be averaged first.
        return categorical_target(reward, discount, tf.reduce_mean(tf.nn.softmax(next_outputs), 0), self._support())

    def loss(self, outputs: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return categorical_loss(outputs, target)

    def _support(self) -> tf.Tensor:
        return tf.constant(np.linspace(self.lowest, self.highest, self.atoms), tf.float32)


@gin.configurable
class Scalar(Value):
    """One number, with the Huber loss. It needs no range."""

    @property
    def size(self) -> int:
        return 1

    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.squeeze(outputs, axis=-1)

    def target(self, reward: tf.Tensor, discount: tf.Tensor, next_outputs: tf.Tensor) -> tf.Tensor:
        return averaged_target(reward, discount, self.mean(next_outputs))

    def loss(self, outputs: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return huber_loss(self.mean(outputs), target)
