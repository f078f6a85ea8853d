"""Basic layers.

Convolutions keep float32 weights and compute in the type of their input. So one encoder learns in bfloat16,
and acts and is exported in float32. All weights come from `initialize`, which XLA can compile.
"""

import math
from collections.abc import Iterable, Sequence

import tensorflow as tf

from tfrl import device
from tfrl.rng import Rng


class Layer(tf.keras.layers.Layer):
    """A Keras layer that leaves its input's type alone."""

    def __init__(self) -> None:
        super().__init__(autocast=False)

    def initialize(self, rng: Rng) -> None:
        """Draw this layer's own weights, not those of the layers inside it."""


class Dense(Layer):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units

    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [shape[-1], self.units], initializer="zeros")
        self.bias = self.add_weight("bias", [self.units], initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        self.kernel.assign(orthogonal(self.kernel.shape, rng))
        self.bias.assign(tf.zeros_like(self.bias))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias)


class Conv(Layer):
    """An unpadded convolution and a ReLU.

    `input_scale` multiplies the kernel, which equals scaling the input and saves a pass over the images.
    With `delta`, the kernel starts at zero but for its centre tap.
    """

    def __init__(self, filters: int, size: int, stride: int, input_scale: float = 1.0, delta: bool = False) -> None:
        super().__init__()
        self.filters, self.size, self.stride, self.input_scale, self.delta = filters, size, stride, input_scale, delta

    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [self.size, self.size, shape[-1], self.filters], initializer="zeros")
        self.bias = self.add_weight("bias", [self.filters], initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        if self.delta:
            border = [self.size // 2, (self.size - 1) // 2]
            kernel = tf.pad(orthogonal([1, 1, *self.kernel.shape[2:]], rng), [border, border, [0, 0], [0, 0]])
        else:
            kernel = orthogonal(self.kernel.shape, rng)
        self.kernel.assign(math.sqrt(2) * kernel)
        self.bias.assign(tf.zeros_like(self.bias))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel = tf.cast(self.kernel * self.input_scale, x.dtype)
        missing = -x.shape[-1] % 8
        if missing and device.wants_aligned_channels(x.dtype):
            x = tf.pad(x, [[0, 0], [0, 0], [0, 0], [0, missing]])
            kernel = tf.pad(kernel, [[0, 0], [0, 0], [0, missing], [0, 0]])
        x = tf.nn.conv2d(x, kernel, self.stride, "VALID")
        return tf.nn.relu(tf.nn.bias_add(x, tf.cast(self.bias, x.dtype)))


class LayerNorm(Layer):
    """Layer normalisation with the epsilon that the papers used."""

    def build(self, shape: tf.TensorShape) -> None:
        self.scale = self.add_weight("scale", [shape[-1]], initializer="ones")
        self.offset = self.add_weight("offset", [shape[-1]], initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        self.scale.assign(tf.ones_like(self.scale))
        self.offset.assign(tf.zeros_like(self.offset))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x -= tf.reduce_mean(x, axis=-1, keepdims=True)
        return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis=-1, keepdims=True) + 1e-5) * self.scale + self.offset


class Mlp(Layer):
    """ReLU layers, then a linear one."""

    def __init__(self, hidden_sizes: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.hidden = [Dense(size) for size in hidden_sizes]
        self.last = Dense(outputs)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self.hidden:
            x = tf.nn.relu(layer(x))
        return self.last(x)


def orthogonal(shape: Sequence[int], rng: Rng) -> tf.Tensor:
    """A random kernel whose [inputs, outputs] matrix has orthonormal rows or columns."""
    rows, columns = math.prod(shape[:-1]), shape[-1]
    q, r = tf.linalg.qr(rng.normal([max(rows, columns), min(rows, columns)]))
    q *= tf.sign(tf.linalg.diag_part(r))
    return tf.reshape(q if rows >= columns else tf.transpose(q), shape)


def initialize(modules: Iterable[tf.Module], rng: Rng) -> None:
    """Draw fresh weights for every `Layer` in and under `modules`."""
    for module in modules:
        for layer in (module, *module.submodules):
            if isinstance(layer, Layer) and layer.built:
                layer.initialize(rng)


def follow(target: tf.keras.layers.Layer, online: tf.keras.layers.Layer, tau: float = 1.0) -> None:
    """Move a momentum copy the share `tau` of the way to the online network."""
    for slow, fast in zip(target.weights, online.weights, strict=True):
        if tau == 1.0:
            slow.assign(fast)
        else:  # One kernel for slow -= tau * (slow - fast).
            tf.raw_ops.ResourceApplyGradientDescent(var=slow.handle, alpha=tau, delta=slow - fast)
