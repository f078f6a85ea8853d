"""Auxiliary objectives: further losses that shape an agent's encoder."""

from collections.abc import Callable
from typing import NamedTuple

import gin
import tensorflow as tf

from tfrl.batch import Batch, Observation
from tfrl.errors import check_positive
from tfrl.losses.contrastive import info_nce
from tfrl.networks.layers import Layer
from tfrl.rng import Rng

Metrics = dict[str, tf.Tensor]


class Context(NamedTuple):
    """What an agent lends to its objectives for one update."""

    batch: Batch  # Unaugmented, with flat actions within ±1.
    features: tf.Tensor  # [B, D], of the view that the agent's own loss saw. Gradients reach the encoder.
    augment: Callable[[Observation], Observation]  # Draws a new view.
    encode: Callable[[Observation], tf.Tensor]  # From a view to [B, D]. Gradients reach the encoder.
    encode_target: Callable[[Observation], tf.Tensor]  # The same through the momentum copy, without gradient.
    rng: Rng


class Objective(tf.Module):
    """A loss that any agent with an encoder can take.

    Subclasses may own Keras layers and variables. The agent calls `loss` once to build them, then trains them.
    """

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        check_positive(self, weight=weight)
        self.weight = weight

    def loss(self, context: Context) -> tuple[tf.Tensor, Metrics]:
        """A scalar loss, and any other scalars to log."""
        raise NotImplementedError


@gin.configurable
class Curl(Objective):
    """CURL (arXiv 2004.04136): pick out another view of the same observation from among the batch."""

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__(weight)
        self.contrast = _BilinearContrast()

    def loss(self, context: Context) -> tuple[tf.Tensor, Metrics]:
        keys = context.encode_target(context.augment(context.batch.observation))
        loss, accuracy = self.contrast(context.features, keys)
        return loss, {"accuracy": accuracy}


class _BilinearContrast(Layer):
    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [shape[-1], shape[-1]], initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        self.kernel.assign(rng.uniform(self.kernel.shape))

    def call(self, queries: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return info_nce(queries, keys, self.kernel)
