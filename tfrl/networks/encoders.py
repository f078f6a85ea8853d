"""From an observation to features, in two stages: an encoder that is shared, and a trunk for each head."""

import math
from collections.abc import Sequence

import gin
import tensorflow as tf

from tfrl import device
from tfrl.batch import Observation
from tfrl.errors import TfrlError, check_choice, check_sizes, check_whole
from tfrl.networks.layers import Conv, Dense, Layer, LayerNorm

Latent = list[tf.Tensor]  # For each entry of the observation, a feature map [B, H, W, C] or the vector [B, D].


@gin.configurable
class Encoder(Layer):
    """Convolutions for each image of an observation. Vectors pass through.

    Args:
        filters: Each convolution's channels.
        strides: Each convolution's stride.
        kernel_size: The side of every kernel.
        centred: Scale pixels to ±0.5 instead of [0, 1].
        delta_orthogonal: Start each kernel at zero but for its centre tap.
    """

    def __init__(
        self,
        filters: Sequence[int] = (32, 32, 32, 32),
        strides: Sequence[int] = (2, 1, 1, 1),
        kernel_size: int = 3,
        centred: bool = False,
        delta_orthogonal: bool = False,
    ) -> None:
        super().__init__()
        check_sizes(self, filters=filters, strides=strides)
        check_whole(self, 1, kernel_size=kernel_size)
        check_choice(self, (True, False), centred=centred, delta_orthogonal=delta_orthogonal)
        if not filters or len(filters) != len(strides):
            raise TfrlError(f"Encoder.filters {filters} and Encoder.strides {strides} need one entry for each layer.")
        self._plan = tuple(zip(filters, strides, strict=True))
        self._kernel_size, self._centred, self._delta = kernel_size, centred, delta_orthogonal

    def build(self, shapes: Observation) -> None:
        self.towers = [self._tower(shape) if shape.rank == 4 else [] for shape in tf.nest.flatten(shapes)]

    def call(self, observation: Observation, dtype: tf.DType = tf.float32) -> Latent:
        """Encode images with values from 0 to 255, computing in `dtype`."""
        latent = []
        for x, tower in zip(tf.nest.flatten(observation), self.towers, strict=True):
            if tower and device.wants_aligned_channels(dtype):
                x = device.materialized(x)  # Fused into the first layer's padding, a shift takes eight times as long.
            x = tf.cast(x, dtype if tower else tf.float32)
            if tower and self._centred:
                x -= 127.5
            for conv in tower:
                x = conv(x)
            latent.append(x)
        return latent

    def _tower(self, shape: tf.TensorShape) -> list[Conv]:
        smallest = 1
        for _, stride in reversed(self._plan):
            smallest = (smallest - 1) * stride + self._kernel_size
        if min(shape[1:3]) < smallest:
            raise TfrlError(
                f"The encoder needs images of at least {smallest}x{smallest}, and gets {shape[1]}x{shape[2]}. "
                "Raise Environment.image_size, or shorten Encoder.filters and Encoder.strides."
            )
        return [
            Conv(filters, self._kernel_size, stride, 1 / 255 if depth == 0 else 1.0, self._delta)
            for depth, (filters, stride) in enumerate(self._plan)
        ]


@gin.configurable
class Trunk(Layer):
    """Projects the feature maps to a few normalised features, then appends the vectors.

    Vectors skip the projection, where thousands of map values would drown a robot's few joint angles.

    Args:
        features: The width of the projection.
        tanh: Squash the normalised features.
    """

    def __init__(self, features: int = 50, tanh: bool = True) -> None:
        super().__init__()
        check_whole(self, 1, features=features)
        check_choice(self, (True, False), tanh=tanh)
        self.projection, self.norm, self._tanh = Dense(features), LayerNorm(), tanh

    def call(self, latent: Latent) -> tf.Tensor:
        # From here on all is float32. Early in training the scene's fixed background dominates the projection,
        # and what varies between states is a thousandth of it: bfloat16 would round that away.
        maps = [tf.reshape(tf.cast(x, tf.float32), [-1, math.prod(x.shape[1:])]) for x in latent if x.shape.rank == 4]
        parts = [x for x in latent if x.shape.rank == 2]
        if maps:
            features = self.norm(self.projection(tf.concat(maps, axis=1)))
            parts.insert(0, tf.tanh(features) if self._tanh else features)
        return tf.concat(parts, axis=1)
