"""The Q network for discrete actions: a projection of the latent, then dueling streams (arXiv 1511.06581)."""

from collections.abc import Sequence
from dataclasses import dataclass

import gin
import tensorflow as tf

from tfrl.errors import check_choice, check_range
from tfrl.networks.encoders import Latent, flatten
from tfrl.networks.layers import Layer, NoisyDense
from tfrl.rng import Rng


@gin.configurable
@dataclass(frozen=True)
class Dueling:
    """How Rainbow builds its head.

    Args:
        noise: The first σ of the noisy layers, or 0 for plain ones.
        shared: The value and advantage streams share their hidden layers.
        init: 'fan_in' (PyTorch's default), 'xavier' or 'orthogonal'.
        encoder_gradient: Scales the gradient that the Q loss sends into the encoder.
    """

    noise: float = 0.1
    shared: bool = False
    init: str = "fan_in"
    encoder_gradient: float = 1.0

    def __post_init__(self) -> None:
        check_range(self, 0, 10, noise=self.noise, encoder_gradient=self.encoder_gradient)
        check_choice(self, (True, False), shared=self.shared)
        check_choice(self, ("fan_in", "xavier", "orthogonal"), init=self.init)

    @property
    def streams(self) -> int:
        return 1 if self.shared else 2

    def layer(self, units: int) -> NoisyDense:
        return NoisyDense(units, self.init, self.noise)


class Projection(Layer):
    """The first layer of every stream, side by side and before the ReLU. SPR compares latents through it."""

    def __init__(self, plan: Dueling, size: int) -> None:
        super().__init__()
        self.layer = plan.layer(plan.streams * size)

    def call(self, latent: Latent, rng: Rng | None = None) -> tf.Tensor:
        return self.layer(flatten(latent), rng)


class DuelingQ(Layer):
    """From a projection to V + A - mean A, [B, actions, outputs]. Without an `rng` the noise is off."""

    def __init__(self, plan: Dueling, hidden_sizes: Sequence[int], actions: int, outputs: int) -> None:
        super().__init__()
        self.streams = [[plan.layer(size) for size in hidden_sizes] for _ in range(plan.streams)]
        self.value, self.advantage = plan.layer(outputs), plan.layer(actions * outputs)
        self._shape = (-1, actions, outputs)

    def call(self, projection: tf.Tensor, rng: Rng | None = None) -> tf.Tensor:
        ends = []
        for x, stream in zip(tf.split(tf.nn.relu(projection), len(self.streams), axis=1), self.streams, strict=True):
            for layer in stream:
                x = tf.nn.relu(layer(x, rng))
            ends.append(x)
        advantage = tf.reshape(self.advantage(ends[-1], rng), self._shape)
        return self.value(ends[0], rng)[:, None] + advantage - tf.reduce_mean(advantage, axis=1, keepdims=True)
