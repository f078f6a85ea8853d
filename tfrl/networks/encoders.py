"""From an observation to features, in two stages: an encoder that is shared, and a trunk for each head."""

import math
from collections.abc import Sequence

import gin
import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.batch import Observation
from tfrl.errors import TfrlError, check_choice, check_range, check_sizes, check_whole
from tfrl.networks import inits
from tfrl.networks.layers import Conv, Dense, Layer, LayerNorm
from tfrl.rng import Rng

Latent = list[tf.Tensor]  # For each entry of the observation, a feature map [B, H, W, C] or the vector [B, D].


class ImageEncoder(Layer):
    """A tower of layers for each image of an observation. Vectors pass through."""

    frozen = False  # No gradient reaches its weights.

    def __init__(
        self, unit_range: bool, centred: bool = False, dropout: float = 0.0, motion: float = 0.0, frames: int = 1
    ) -> None:
        super().__init__()
        check_choice(self, (True, False), unit_range=unit_range, centred=centred)
        check_range(self, 0, 0.99, dropout=dropout)
        check_range(self, 0, 100, motion=motion)
        check_whole(self, 1, frames=frames)
        self._unit_range, self._centred, self._dropout = unit_range, centred, dropout
        self._motion, self._frames = motion, frames

    def build(self, shapes: Observation) -> None:
        self.towers = [self._tower(shape) if shape.rank == 4 else [] for shape in tf.nest.flatten(shapes)]

    def call(self, observation: Observation, dtype: tf.DType = tf.float32, rng: Rng | None = None) -> Latent:
        """Encode images with values from 0 to 255, computing in `dtype`. Without an `rng`, dropout is off."""
        latent = []
        for x, tower in zip(tf.nest.flatten(observation), self.towers, strict=True):
            if tower and device.wants_aligned_channels(dtype):
                x = device.materialized(x)  # Fused into the first layer's padding, a shift takes eight times as long.
            x = tf.cast(x, dtype if tower else tf.float32)
            if tower and self._centred:
                x -= 127.5
            if tower and self._motion:
                x = differences(x, self._motion, self._frames)
            for layer in tower:
                x = layer(x)
                if self._dropout and rng is not None:
                    x *= tf.cast(rng.uniform(tf.shape(x)) >= self._dropout, dtype) / (1 - self._dropout)
            latent.append(self.rescale(x) if tower else x)
        return [tf.stop_gradient(x) for x in latent] if self.frozen else latent

    def rescale(self, x: tf.Tensor) -> tf.Tensor:
        """Bring a feature map into the range of this encoder's own."""
        return unit_range(x) if self._unit_range else x

    def _tower(self, shape: tf.TensorShape) -> list[Layer]:
        raise NotImplementedError


@gin.configurable
class Encoder(ImageEncoder):
    """A plain stack of convolutions.

    Args:
        filters: Each convolution's channels.
        strides: Each convolution's stride.
        kernel_size: The side of every kernel, or a list with each one's.
        padding: 'valid' for none, or 'same'.
        init: 'orthogonal', 'delta_orthogonal' (zero but for the centre tap), 'fan_in' (PyTorch's default) or 'xavier'.
        centred: Scale pixels to ±0.5 instead of [0, 1].
        unit_range: Scale each sample's whole feature map to [0, 1].
        dropout: The share of each convolution's outputs to drop while learning.
        motion: Above 0, each frame but the newest gives way to the change that followed it, times this factor.
        frames: How many are stacked, which `motion` must know. `@frame_stack()` gives the environment's number.
    """

    def __init__(
        self,
        filters: Sequence[int] = (32, 32, 32, 32),
        strides: Sequence[int] = (2, 1, 1, 1),
        kernel_size: int | Sequence[int] = 3,
        padding: str = "valid",
        init: str = "orthogonal",
        centred: bool = False,
        unit_range: bool = False,
        dropout: float = 0.0,
        motion: float = 0.0,
        frames: int = 1,
    ) -> None:
        super().__init__(unit_range, centred, dropout, motion, frames)
        check_sizes(self, filters=filters, strides=strides)
        sizes = kernel_size if isinstance(kernel_size, Sequence) else [kernel_size] * len(filters)
        check_sizes(self, kernel_size=sizes)
        check_choice(self, ("valid", "same"), padding=padding)
        check_choice(self, inits.NAMES, init=init)
        if not filters or not len(filters) == len(strides) == len(sizes):
            raise TfrlError(
                f"Encoder.filters {filters}, Encoder.strides {strides} and Encoder.kernel_size {kernel_size} "
                "need one entry for each layer."
            )
        self._plan = tuple(zip(filters, sizes, strides, strict=True))
        self._padding, self._init = padding, init

    def _tower(self, shape: tf.TensorShape) -> list[Layer]:
        smallest = 1
        for _, size, stride in reversed(self._plan):
            smallest = (smallest - 1) * stride + size
        if self._padding == "valid" and min(shape[1:3]) < smallest:
            raise TfrlError(
                f"The encoder needs images of at least {smallest}x{smallest}, and gets {shape[1]}x{shape[2]}. "
                "Raise Environment.image_size, or shorten Encoder.filters and Encoder.strides."
            )
        return [
            Conv(*plan, self._padding, self._init, 1 / 255 if depth == 0 else 1.0)
            for depth, plan in enumerate(self._plan)
        ]


@gin.configurable
class ResidualEncoder(ImageEncoder):
    """IMPALA's network (arXiv 1802.01561): stages of a convolution, a max-pool of stride 2, and residual blocks.

    Args:
        filters: Each stage's channels.
        blocks: Residual blocks in a stage.
        unit_range: Scale each sample's whole feature map to [0, 1].
    """

    def __init__(self, filters: Sequence[int] = (16, 32, 32), blocks: int = 2, unit_range: bool = False) -> None:
        super().__init__(unit_range)
        check_sizes(self, filters=filters)
        check_whole(self, 1, blocks=blocks, **{"filters' length": len(filters)})
        self._filters, self._blocks = tuple(filters), blocks

    def _tower(self, shape: tf.TensorShape) -> list[Layer]:
        last = len(self._filters) - 1
        return [_Stage(f, self._blocks, depth == 0, depth == last) for depth, f in enumerate(self._filters)]


class _Stage(Layer):
    def __init__(self, filters: int, blocks: int, first: bool, last: bool) -> None:
        super().__init__()
        self.entry = Conv(filters, init="xavier", input_scale=1 / 255 if first else 1.0, relu=False)
        self.blocks = [(Conv(filters, init="xavier"), Conv(filters, init="xavier", relu=False)) for _ in range(blocks)]
        self._last = last

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.nn.max_pool2d(self.entry(x), 3, 2, "SAME")
        for inner, outer in self.blocks:
            x += outer(inner(tf.nn.relu(x)))
        return tf.nn.relu(x) if self._last else x


@gin.configurable
class Trunk(Layer):
    """Projects the feature maps to a few normalised features, then appends the vectors.

    Vectors skip the projection, where thousands of map values would drown a robot's few joint angles.

    Args:
        features: The width of the projection.
        tanh: Squash the normalised features.
    """

    frozen = False  # No gradient reaches its weights.

    def __init__(self, features: int = 50, tanh: bool = True) -> None:
        super().__init__()
        check_whole(self, 1, features=features)
        check_choice(self, (True, False), tanh=tanh)
        self.projection, self.norm, self._tanh = Dense(features), LayerNorm(), tanh

    def call(self, latent: Latent) -> tf.Tensor:
        maps = [x for x in latent if x.shape.rank == 4]
        parts = [x for x in latent if x.shape.rank == 2]
        if maps:
            features = self.norm(self.projection(flatten(maps)))
            features = tf.stop_gradient(features) if self.frozen else features
            parts.insert(0, tf.tanh(features) if self._tanh else features)
        return tf.concat(parts, axis=1)


def differences(x: tf.Tensor, factor: float, frames: int) -> tf.Tensor:
    """From stacked frames (f1, ..., fK), [B, H, W, C], to (factor · (f2 - f1), ..., fK)."""
    channels, colours = x.shape[-1], x.shape[-1] // frames
    if frames == 1 or channels % frames:
        raise TfrlError(
            f"Encoder.motion needs two frames or more, and Encoder.frames is {frames} for {channels} channels. "
            "Set Encoder.frames = @frame_stack() and raise Environment.frame_stack, or set Encoder.motion = 0."
        )
    mix = factor * (np.eye(channels, k=-colours) - np.eye(channels))
    mix[:, -colours:] = np.eye(channels)[:, -colours:]
    # One product takes a fifth of the time that slicing such short rows does.
    mixed = tf.matmul(tf.reshape(x, [-1, channels]), tf.cast(mix.astype(np.float32), x.dtype))
    return tf.reshape(mixed, [-1, *x.shape[1:]])


def flatten(latent: Latent) -> tf.Tensor:
    """All of a latent's values, [B, D]."""
    # From here on all is float32. Early in training the scene's fixed background dominates a projection,
    # and what varies between states is a thousandth of it: bfloat16 would round that away.
    return tf.concat([tf.reshape(tf.cast(x, tf.float32), [-1, math.prod(x.shape[1:])]) for x in latent], axis=1)


def unit_range(x: tf.Tensor) -> tf.Tensor:
    """Scale each sample's whole feature map to run from 0 to 1."""
    flat = flatten([x])
    low, high = tf.reduce_min(flat, axis=1, keepdims=True), tf.reduce_max(flat, axis=1, keepdims=True)
    return tf.reshape(tf.cast((flat - low) / (high - low + 1e-5), x.dtype), [-1, *x.shape[1:]])
