"""Basic layers.

They keep float32 weights and compute in the type of their input. So one network learns in bfloat16,
and acts and is exported in float32. All weights come from `initialize`, which XLA can compile.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfrl import across, device
from tfrl.networks.inits import draw
from tfrl.rng import Rng


class Layer(tf.keras.layers.Layer):
    """A Keras layer that leaves its input's type alone."""

    __call__: Callable[..., Any]  # Keras has no annotations.

    def __init__(self) -> None:
        super().__init__(autocast=False)

    def initialize(self, rng: Rng) -> None:
        """Draw this layer's own weights, not those of the layers inside it."""


class Dense(Layer):
    """A linear layer. `init` is one of `inits.NAMES`, and `gain` scales an orthogonal start."""

    def __init__(self, units: int, init: str = "orthogonal", gain: float = 1.0) -> None:
        super().__init__()
        self.units, self.init, self.gain = units, init, gain

    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [shape[-1], self.units], initializer="zeros")
        self.bias = self.add_weight("bias", [self.units], initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        draw(self.kernel, self.bias, self.init, self.gain, rng)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        # The result is float32. oneDNN's fused bfloat16 layer would take longer than a float32 one.
        return tf.nn.bias_add(tf.cast(tf.matmul(x, tf.cast(self.kernel, x.dtype)), tf.float32), self.bias)


class NoisyDense(Dense):
    """A linear layer with learned, factorised Gaussian noise on its weights (arXiv 1706.10295), if `sigma` is above 0.

    One draw serves the whole batch. Without an `rng` the noise is off.
    """

    def __init__(self, units: int, init: str, sigma: float) -> None:
        super().__init__(units, init)
        self.sigma = sigma

    def build(self, shape: tf.TensorShape) -> None:
        super().build(shape)
        if self.sigma:
            self.kernel_sigma = self.add_weight("kernel_sigma", self.kernel.shape, initializer="zeros")
            self.bias_sigma = self.add_weight("bias_sigma", self.bias.shape, initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        super().initialize(rng)
        if self.sigma:
            for scale in (self.kernel_sigma, self.bias_sigma):
                scale.assign(tf.fill(scale.shape, self.sigma / math.sqrt(scale.shape[0])))

    def call(self, x: tf.Tensor, rng: Rng | None = None) -> tf.Tensor:  # type: ignore[override]
        mean = super().call(x)
        if not self.sigma or rng is None:
            return mean
        normal = rng.normal([x.shape[-1] + self.units])
        inward, outward = tf.split(tf.sign(normal) * tf.sqrt(tf.abs(normal)), [x.shape[-1], self.units])
        # The noise is an outer product, so the noisy kernel never has to be written out.
        return mean + outward * (tf.matmul(x * inward, self.kernel_sigma) + self.bias_sigma)


class Conv(Layer):
    """A convolution and, unless `relu` is off, a ReLU.

    `input_scale` multiplies the kernel, which equals scaling the input and saves a pass over the images.
    """

    def __init__(
        self,
        filters: int,
        size: int = 3,
        stride: int = 1,
        padding: str = "same",
        init: str = "orthogonal",
        input_scale: float = 1.0,
        relu: bool = True,
    ) -> None:
        super().__init__()
        self.filters, self.size, self.stride, self.padding = filters, size, stride, padding.upper()
        self.init, self.input_scale, self.relu = init, input_scale, relu

    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [self.size, self.size, shape[-1], self.filters], initializer="zeros")
        self.bias = self.add_weight("bias", [self.filters], initializer="zeros")

    def initialize(self, rng: Rng) -> None:
        draw(self.kernel, self.bias, self.init, math.sqrt(2), rng)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel = tf.cast(self.kernel * self.input_scale, x.dtype)
        missing = -x.shape[-1] % 8
        if missing and device.wants_aligned_channels(x.dtype):
            x = tf.pad(x, [[0, 0], [0, 0], [0, 0], [0, missing]])
            kernel = tf.pad(kernel, [[0, 0], [0, 0], [0, missing], [0, 0]])
        x = tf.nn.bias_add(tf.nn.conv2d(x, kernel, self.stride, self.padding), tf.cast(self.bias, x.dtype))
        return tf.nn.relu(x) if self.relu else x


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


class BatchNorm(LayerNorm):
    """Normalises each channel of a feature map over the batch. It keeps no running statistics, so it only learns."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if across.place()[1] > 1:
            exact = tf.cast(x, tf.float32)
            normalized = tf.nn.batch_normalization(
                exact, *across.moments(exact, [0, 1, 2]), self.offset, self.scale, 1e-5
            )
            return tf.cast(normalized, x.dtype)
        return tf.compat.v1.nn.fused_batch_norm(x, self.scale, self.offset, epsilon=1e-5)[0]


class Mlp(Layer):
    """ReLU layers, then a linear one. With `normalized`, a layer norm comes before each ReLU."""

    def __init__(self, hidden_sizes: Sequence[int], outputs: int, normalized: bool = False) -> None:
        super().__init__()
        self.hidden = [Dense(size) for size in hidden_sizes]
        self.norms = [LayerNorm() for _ in hidden_sizes if normalized]
        self.last = Dense(outputs)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for depth, layer in enumerate(self.hidden):
            x = tf.nn.relu(self.norms[depth](layer(x)) if self.norms else layer(x))
        return self.last(x)


class TanhMlp(Layer):
    """Tanh layers, then a linear one that starts at `last_gain`: the head of the on-policy papers."""

    def __init__(self, hidden_sizes: Sequence[int], outputs: int, last_gain: float) -> None:
        super().__init__()
        self.linears = [*(Dense(size, gain=math.sqrt(2)) for size in hidden_sizes), Dense(outputs, gain=last_gain)]

    def build(self, shape: tf.TensorShape) -> None:
        for linear in self.linears:
            linear.build(shape)
            linear.built, shape = True, tf.TensorShape([None, linear.units])

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tanh_mlp(x, self.weights)


def tanh_mlp(x: Any, weights: Sequence[Any], xp: Any = tf) -> Any:
    """`weights` are each layer's kernel and bias. `xp` is TensorFlow or NumPy."""
    for i in range(0, len(weights) - 2, 2):
        x = xp.tanh(x @ weights[i] + weights[i + 1])
    return x @ weights[-2] + weights[-1]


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
