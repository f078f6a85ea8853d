"""CURL's contrastive objective."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from tfrl import across
from tfrl.agents.objectives import Context, Metrics, Objective
from tfrl.augment.base import Augmentation, augment
from tfrl.errors import check_parts, check_positive, check_sizes
from tfrl.losses.contrastive import info_nce
from tfrl.networks.encoders import Latent, flatten
from tfrl.networks.layers import Dense, Layer, LayerNorm
from tfrl.rng import Rng


@gin.configurable
class Curl(Objective):
    """CURL (arXiv 2004.04136): pick out another view of the same observation from among the batch.

    Args:
        weight: Its factor in the total loss.
        augmentations: Make both views. With none, the query is the view that the agent's own loss saw.
        head_sizes: Layers of its own from the latent to the features. With none, it uses the agent's projection.
        logit_scale: Multiplies the scores.
    """

    def __init__(
        self,
        weight: float = 1.0,
        augmentations: Sequence[Augmentation] = (),
        head_sizes: Sequence[int] = (),
        logit_scale: float = 1.0,
    ) -> None:
        super().__init__(weight)
        check_parts(self, Augmentation, "Shift", augmentations=augmentations)
        check_sizes(self, head_sizes=head_sizes)
        check_positive(self, logit_scale=logit_scale)
        self._augmentations, self._logit_scale = tuple(augmentations), logit_scale
        self.head = _Head(head_sizes) if head_sizes else None
        self.momentum_head = _Head(head_sizes) if head_sizes else None
        self.contrast = _BilinearContrast()

    def loss(self, context: Context) -> tuple[tf.Tensor, Metrics]:
        observation, latent = context.batch.observation, context.latent
        if self._augmentations:
            first, second = (augment(observation, self._augmentations, context.rng.split()) for _ in range(2))
            latent = context.online.encode(first)
        else:
            second = context.augment(observation)
        queries = (self.head or context.online.project)(latent)
        keys = (self.momentum_head or context.momentum.project)(context.momentum.encode(second))
        loss, accuracy = self.contrast(self._logit_scale * queries, keys)
        return loss, {"accuracy": accuracy}

    def momentum_pairs(self) -> list[tuple[Layer, Layer]]:
        return [(self.momentum_head, self.head)] if self.head and self.momentum_head else []


class _Head(Layer):
    """Linear layers, each normalised, with ReLUs between them."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.stages = [(Dense(size), LayerNorm()) for size in sizes]

    def call(self, latent: Latent) -> tf.Tensor:
        x = flatten(latent)
        for depth, (linear, norm) in enumerate(self.stages):
            x = norm(linear(tf.nn.relu(x) if depth else x))
        return x


class _BilinearContrast(Layer):
    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [shape[-1], shape[-1]], initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        self.kernel.assign(rng.uniform(self.kernel.shape))

    def call(self, queries: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        all_keys, own = across.gather(tf.stop_gradient(keys))  # Every replica's keys are negatives.
        return info_nce(queries, all_keys, self.kernel, own)
