"""Auxiliary objectives: further losses that shape an agent's encoder."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfrl.batch import Batch, Observation
from tfrl.errors import check_positive
from tfrl.networks.encoders import ImageEncoder, Latent
from tfrl.networks.layers import Layer
from tfrl.rng import Rng

Metrics = dict[str, tf.Tensor]


class Tower(NamedTuple):
    """An encoder and the projection after it. Call it to go from a view to features [B, D]."""

    encoder: ImageEncoder
    project: Callable[[Latent], tf.Tensor]
    dtype: tf.DType
    rng: Rng

    def encode(self, view: Observation) -> Latent:
        return self.encoder(view, self.dtype, self.rng)

    def __call__(self, view: Observation) -> tf.Tensor:
        return self.project(self.encode(view))


class Context(NamedTuple):
    """What an agent lends to its objectives for one update."""

    batch: Batch  # Unaugmented. Actions are flat: one-hot, or within ±1.
    latent: Latent  # Of the view that the agent's own loss saw. Gradients reach the encoder.
    features: tf.Tensor  # [B, D], the projection of that latent.
    augment: Callable[[Observation], Observation]  # Draws a new view.
    online: Tower
    momentum: Tower  # A slow copy, or on some agents the same weights: stop the gradient of what it gives.
    rng: Rng


class Objective(tf.Module):
    """A loss that any agent with an encoder can take.

    Subclasses may own Keras layers and variables. The agent calls `loss` once to build them, then trains them.
    """

    future_steps = 0  # K, for a loss that reads `context.batch.future`.

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        check_positive(self, weight=weight)
        self.weight = weight

    def loss(self, context: Context) -> tuple[tf.Tensor, Metrics]:
        """A scalar loss, and any other scalars to log."""
        raise NotImplementedError

    def momentum_pairs(self) -> list[tuple[Layer, Layer]]:
        """Its own (momentum copy, online layer) pairs. The agent moves them along with the momentum encoder."""
        return []

    def lasting_layers(self) -> list[Layer]:
        """The layers that a reset treats like the encoder."""
        return []

    @property
    def learned_weights(self) -> list[tf.Variable]:
        copies = {weight.ref() for copy, _ in self.momentum_pairs() for weight in copy.weights}
        return [weight for weight in self.trainable_variables if weight.ref() not in copies]


def objectives_loss(
    agent: Any, batch: Batch, latent: Latent, features: tf.Tensor, rng: Rng
) -> tuple[tf.Tensor, Metrics]:
    """The weighted sum of the losses of an agent's objectives, and all their metrics."""
    context = Context(
        batch,
        latent,
        features,
        augment=lambda observation: agent.views.draw(observation, rng.split()),
        online=Tower(agent.encoder, agent.trunk, agent.dtype, rng),
        momentum=Tower(agent.momentum_encoder, agent.momentum_trunk, agent.dtype, rng),
        rng=rng,
    )
    total = 0.0
    metrics: Metrics = {}
    for objective in agent.objectives:
        loss, extras = objective.loss(context)
        total += objective.weight * loss
        metrics |= {f"{objective.name}/{name}": value for name, value in {"loss": loss, **extras}.items()}
    return total, metrics
