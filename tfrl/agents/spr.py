"""SPR's self-predictive objective."""

import gin
import tensorflow as tf

from tfrl.agents.objectives import Context, Metrics, Objective
from tfrl.errors import check_choice, check_whole
from tfrl.losses.predictive import spr_loss
from tfrl.networks import inits
from tfrl.networks.encoders import Latent
from tfrl.networks.layers import Dense, Layer
from tfrl.networks.transition import Transition


@gin.configurable
class Spr(Objective):
    """SPR (arXiv 2007.05929): from a latent and the actions after it, predict the momentum encoder's next latents.

    Args:
        weight: Its factor in the total loss.
        steps: K, how far it predicts.
        filters: The channels between the transition model's two convolutions.
        batch_norm: Normalise those channels.
        init: How its weights start, as in `Encoder.init`.
    """

    def __init__(
        self, weight: float = 5.0, steps: int = 5, filters: int = 64, batch_norm: bool = True, init: str = "fan_in"
    ) -> None:
        super().__init__(weight)
        check_whole(self, 1, steps=steps, filters=filters)
        check_choice(self, (True, False), batch_norm=batch_norm)
        check_choice(self, [name for name in inits.NAMES if name != "delta_orthogonal"], init=init)
        self.future_steps, self._filters, self._batch_norm, self._init = steps, filters, batch_norm, init
        self.transitions: list[Transition | None] = []

    def loss(self, context: Context) -> tuple[tf.Tensor, Metrics]:
        future = context.batch.future
        assert future is not None
        if not self.transitions:
            self._build(context)
        latent, rollout = context.latent, []
        for action in tf.unstack(future.action):
            steps = zip(self.transitions, latent, strict=True)
            latent = [context.online.encoder.rescale(model(x, action)) if model else x for model, x in steps]
            rollout.append(latent)
        predicted = [tf.concat(maps, axis=0) for maps in zip(*rollout, strict=True)]
        seen = context.momentum.encode(context.augment(future.observation))

        predictions = self.predictor(context.online.project(_maps_alone(predicted)))
        targets = context.momentum.project(_maps_alone(seen))
        shape = [self.future_steps, -1, targets.shape[-1]]
        losses = spr_loss(tf.reshape(predictions, shape), tf.reshape(targets, shape), future.mask)
        # An encoder that has collapsed gives every sample the same target, and this falls to 0.
        spread = tf.reduce_sum(tf.math.reduce_variance(tf.math.l2_normalize(targets, axis=1), axis=0))
        return tf.reduce_mean(context.batch.weight * losses), {"spread": spread}

    def lasting_layers(self) -> list[Layer]:
        return [model for model in self.transitions if model]

    def _build(self, context: Context) -> None:
        plan = self._filters, self._batch_norm, self._init
        self.transitions = [Transition(*plan) if x.shape.rank == 4 else None for x in context.latent]
        self.predictor = Dense(context.features.shape[-1], self._init)


def _maps_alone(latent: Latent) -> Latent:
    """Vectors bypass the encoder, so there is nothing to learn from predicting them."""
    return [x if x.shape.rank == 4 else tf.zeros_like(x) for x in latent]
