"""The ways that a kernel and its bias can start."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tfrl.rng import Rng

# 'delta_orthogonal' is zero but for a convolution's centre tap. 'fan_in' is PyTorch's default.
NAMES = ("orthogonal", "delta_orthogonal", "fan_in", "xavier")


def draw(kernel: tf.Variable, bias: tf.Variable, init: str, gain: float, rng: Rng) -> None:
    """Assign both. `gain` scales the orthogonal kinds."""
    *taps, inputs, outputs = kernel.shape
    fan_in, fan_out = math.prod(taps) * inputs, math.prod(taps) * outputs
    bound = 1 / math.sqrt(fan_in) if init == "fan_in" else math.sqrt(6 / (fan_in + fan_out))
    if init == "orthogonal":
        kernel.assign(gain * orthogonal(kernel.shape, rng))
    elif init == "delta_orthogonal":
        borders = [[size // 2, (size - 1) // 2] for size in taps]
        kernel.assign(gain * tf.pad(orthogonal([1, 1, inputs, outputs], rng), [*borders, [0, 0], [0, 0]]))
    else:
        kernel.assign(rng.uniform(kernel.shape, -bound, bound))
    bias.assign(rng.uniform(bias.shape, -bound, bound) if init == "fan_in" else tf.zeros_like(bias))


def orthogonal(shape: Sequence[int], rng: Rng) -> tf.Tensor:
    """A random kernel whose [inputs, outputs] matrix has orthonormal rows or columns."""
    rows, columns = math.prod(shape[:-1]), shape[-1]
    q, r = tf.linalg.qr(rng.normal([max(rows, columns), min(rows, columns)]))
    q *= tf.sign(tf.linalg.diag_part(r))
    return tf.reshape(q if rows >= columns else tf.transpose(q), shape)
