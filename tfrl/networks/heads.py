"""Actor and critic networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import gin
import tensorflow as tf

from tfrl import device
from tfrl.errors import check_choice, check_sizes
from tfrl.networks.encoders import Encoder, Latent, Trunk
from tfrl.networks.layers import Layer, Mlp


@gin.configurable
@dataclass(frozen=True)
class Networks:
    """How an agent builds its networks.

    Args:
        encoder: Makes the encoder that all heads share: `@Encoder` or `@ResidualEncoder`.
        trunk: Makes a trunk of an actor-critic agent. The actor has one and the Q heads share another.
        hidden_sizes: The ReLU layers of the actor and of each Q head, or of each of Rainbow's streams.
            PPO's and TRPO's actor and critic use tanh.
        precision: Of the convolutions while learning: 'float32', 'bfloat16', or 'auto' for the faster one.
        normalized_q: Each hidden layer of an actor-critic agent's Q heads has a layer norm.
    """

    encoder: Callable[[], Layer] = Encoder
    trunk: Callable[[], Layer] = Trunk
    hidden_sizes: Sequence[int] = (1024, 1024)
    precision: str = "auto"
    normalized_q: bool = False

    def __post_init__(self) -> None:
        check_sizes(self, hidden_sizes=self.hidden_sizes)
        check_choice(self, device.PRECISIONS, precision=self.precision)
        check_choice(self, (True, False), normalized_q=self.normalized_q)


class Actor(Layer):
    """From a latent to the parameters of a policy, [B, outputs]."""

    def __init__(self, networks: Networks, outputs: int) -> None:
        super().__init__()
        self.trunk = networks.trunk()
        self.head = Mlp(networks.hidden_sizes, outputs)

    def call(self, latent: Latent) -> tf.Tensor:
        return self.head(self.trunk(latent))


class TwinQ(Layer):
    """From a trunk's features and an action within ±1 to two estimates of Q, [2, B]."""

    def __init__(self, networks: Networks) -> None:
        super().__init__()
        self.heads = [Mlp(networks.hidden_sizes, 1, networks.normalized_q) for _ in range(2)]

    def call(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        x = tf.concat([features, action], axis=1)
        return tf.stack([tf.squeeze(head(x), axis=1) for head in self.heads])
