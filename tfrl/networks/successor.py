"""The networks of zero-shot RL: an embedding of states, and networks that take a task's vector z."""

from dataclasses import dataclass

import gin
import tensorflow as tf

from tfrl import device
from tfrl.errors import check_choice, check_whole
from tfrl.losses.successor import on_sphere
from tfrl.networks.layers import Dense, Layer, LayerNorm


@gin.configurable
@dataclass(frozen=True)
class ZeroShotNetworks:
    """The sizes of a zero-shot agent's networks.

    Args:
        size: d, the length of z and of a state's embedding.
        hidden: The wide layers of F or ψ, and of the actor.
        branch: What each of their two input branches ends in.
        embedding_hidden: The layers of B or φ, and of the feature learners' own networks.
        gate: F gets a further output, and adds z times that. A narrow network cannot form this product by itself.
        standardize: Scale each dimension of the state by the data's mean and spread, which the export holds too.
        precision: Of the wide layers while learning: 'float32', 'bfloat16', or 'auto' for the faster one.
    """

    size: int = 50
    hidden: int = 1024
    branch: int = 512
    embedding_hidden: int = 256
    gate: bool = False
    standardize: bool = False
    precision: str = "auto"

    def __post_init__(self) -> None:
        check_whole(self, 1, size=self.size, branch=self.branch)
        check_whole(self, 2, hidden=self.hidden, embedding_hidden=self.embedding_hidden)
        check_choice(self, (True, False), gate=self.gate, standardize=self.standardize)
        check_choice(self, device.PRECISIONS, precision=self.precision)


class Branch(Layer):
    """A layer with layer normalisation and tanh, then a ReLU layer that computes in `dtype`."""

    def __init__(self, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.norm, self.second = Dense(hidden), LayerNorm(), Dense(outputs)

    def call(self, x: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
        return tf.nn.relu(self.second(tf.cast(tf.tanh(self.norm(self.first(x))), dtype)))


class Embedding(Layer):
    """B or φ: from [n, D] to [n, d], each row of length √d unless `free`."""

    def __init__(self, networks: ZeroShotNetworks, free: bool = False) -> None:
        super().__init__()
        self.body, self.last = Branch(networks.embedding_hidden, networks.embedding_hidden), Dense(networks.size)
        self._free = free

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = self.last(self.body(x))
        return x if self._free else on_sphere(x)


class Conditioned(Layer):
    """F, ψ or the actor. One branch reads `x`, and one the state with z. Returns [heads, n, outputs]."""

    def __init__(self, networks: ZeroShotNetworks, heads: int, outputs: int) -> None:
        super().__init__()
        self.branch, self.task_branch = (Branch(networks.hidden, networks.branch) for _ in range(2))
        self.heads = [(Dense(networks.hidden), Dense(outputs)) for _ in range(heads)]

    def call(self, x: tf.Tensor, state: tf.Tensor, z: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
        joined = tf.concat([self.branch(x, dtype), self.task_branch(tf.concat([state, z], axis=1), dtype)], axis=1)
        joined = tf.cast(joined, dtype)
        return tf.stack([last(tf.nn.relu(hidden(joined))) for hidden, last in self.heads])
