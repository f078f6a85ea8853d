"""Running statistics that standardise observations and rewards."""

from typing import Any

import tensorflow as tf

from tfrl import across
from tfrl.rng import counter

_LIMIT = 10.0  # Standard deviations.


class Moments(tf.Module):
    """The mean and variance of everything seen so far. Before that, 0 and 1."""

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.count = counter()
        self.mean = tf.Variable(tf.zeros(shape), trainable=False)
        self.variance = tf.Variable(tf.ones(shape), trainable=False)

    def update(self, batch: tf.Tensor) -> None:
        """Merge in a batch [B, ...], by the rule of Chan, Golub and LeVeque."""
        size = tf.shape(batch, tf.int64)[0] * across.place()[1]
        share = tf.cast(size, tf.float32) / tf.cast(self.count.assign_add(size), tf.float32)
        mean, variance = across.moments(batch, [0])
        shift = mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * tf.square(shift)) + share * variance)
        self.mean.assign_add(share * shift)

    @property
    def scale(self) -> tf.Tensor:
        return tf.math.rsqrt(self.variance + 1e-8)


def standardize(x: Any, mean: Any, scale: Any, xp: Any = tf) -> Any:
    """(x - mean) · scale, within ±10. `xp` is TensorFlow or NumPy."""
    return xp.minimum(xp.maximum((x - mean) * scale, -_LIMIT), _LIMIT)
