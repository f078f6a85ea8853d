"""Augmentations that change colours. They return float32."""

import math
from dataclasses import dataclass

import gin
import numpy as np
import tensorflow as tf

from tfrl.augment.base import Augmentation, per_sample, sometimes
from tfrl.errors import TfrlError, check_choice, check_range, check_whole
from tfrl.rng import Rng

_LUMA = (0.2989, 0.587, 0.114)


@gin.configurable
@dataclass(frozen=True)
class Intensity(Augmentation):
    """Multiply by 1 + `scale` times a standard normal that is clipped to ±2."""

    scale: float = 0.05

    def __post_init__(self) -> None:
        check_range(self, 0, 0.5, scale=self.scale)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        return tf.cast(x, tf.float32) * (1.0 + self.scale * tf.clip_by_value(rng.normal(per_sample(x)), -2.0, 2.0))


@gin.configurable
@dataclass(frozen=True)
class Grayscale(Augmentation):
    """Drop the colour, with the given probability. The policy sees whichever kind is the more likely."""

    probability: float = 0.3

    def __post_init__(self) -> None:
        check_range(self, 0, 1, probability=self.probability)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        return sometimes(self.probability, self._grey(x), tf.cast(x, tf.float32), rng)

    def acting(self, x: tf.Tensor) -> tf.Tensor:
        return self._grey(x) if self.probability > 0.5 else x

    def _grey(self, x: tf.Tensor) -> tf.Tensor:
        luma = tf.reduce_sum(_frames(self, x) * _LUMA, axis=-1, keepdims=True)
        return _stack(tf.concat([luma] * 3, axis=-1))


@gin.configurable
@dataclass(frozen=True)
class RandomConvolution(Augmentation):
    """Pass each frame through the sample's own random convolution, whose side `size` is odd.

    RAD's has Xavier normal weights and zero padding. SVEA's is `squashed`: it has larger weights, repeats the edge,
    and ends in a sigmoid.
    """

    size: int = 3
    squashed: bool = False

    def __post_init__(self) -> None:
        check_choice(self, (1, 3, 5, 7), size=self.size)
        check_choice(self, (True, False), squashed=self.squashed)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        frames, size = _frames(self, x), self.size
        height, width, count = frames.shape[1:4]
        for _ in range(size // 2):
            frames = tf.pad(
                frames, [[0, 0], [1, 1], [1, 1], [0, 0], [0, 0]], "SYMMETRIC" if self.squashed else "CONSTANT"
            )
        # At any size, a flat colour changes as much as under the papers' 3x3 kernel.
        stddev = (1 / 255 if self.squashed else math.sqrt(1 / 27)) * 3 / size
        kernels = stddev * rng.normal([tf.shape(x)[0], size, size, 3, 3])
        # Tap by tap, since a convolution op has one kernel for the whole batch.
        taps = [
            tf.reshape(frames[:, i : i + height, j : j + width], [-1, height * width * count, 3]) @ kernels[:, i, j]
            for i in range(size)
            for j in range(size)
        ]
        result = tf.reshape(tf.add_n(taps), [-1, *x.shape[1:]])
        return 255.0 * tf.sigmoid(result) if self.squashed else result


@gin.configurable
@dataclass(frozen=True)
class Overlay(Augmentation):
    """Blend the `share` of a random picture into every frame. It has `cells` by `cells` colours that run together."""

    share: float = 0.5
    cells: int = 4

    def __post_init__(self) -> None:
        check_range(self, 0, 1, share=self.share)
        check_whole(self, 1, cells=self.cells)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        channels = 1 if x.shape[-1] % 3 else 3
        colours = rng.uniform([tf.shape(x)[0], self.cells, self.cells, channels], 0.0, 255.0 * self.share)
        colours = tf.concat([colours] * (x.shape[-1] // channels), axis=-1)
        # Two small products, which take a fraction of the time of resizing.
        down, across = (_ramps(self.cells, side) for side in x.shape[1:3])
        rows = tf.reshape(across @ colours, [-1, self.cells, x.shape[2] * x.shape[3]])
        return _blend(x, 1.0 - self.share, tf.reshape(down @ rows, [-1, *x.shape[1:]]))


@gin.configurable
@dataclass(frozen=True)
class ColorJitter(Augmentation):
    """Scale contrast, saturation and brightness by factors within 1 ± their setting, and turn the hue.

    `hue` is the largest turn, as a share of the colour circle.
    """

    brightness: float = 0.4
    contrast: float = 0.4
    saturation: float = 0.4
    hue: float = 0.5

    def __post_init__(self) -> None:
        check_range(self, 0, 1, brightness=self.brightness, contrast=self.contrast, saturation=self.saturation)
        check_range(self, 0, 0.5, hue=self.hue)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        def around(centre: float, spread: float) -> tf.Tensor:
            return rng.uniform(per_sample(x), centre - spread, centre + spread)

        frames = _frames(self, x) / 255.0
        # The whole stack's mean, so that one colour maps to one colour in all of its frames.
        mean = tf.reduce_mean(frames, axis=[1, 2, 3], keepdims=True)
        frames = tf.clip_by_value(mean + (frames - mean) * around(1.0, self.contrast)[..., None], 0.0, 1.0)
        hue, saturation, value = tf.unstack(tf.image.rgb_to_hsv(frames), axis=-1)
        hsv = [
            (hue + around(0.0, self.hue)) % 1.0,
            tf.minimum(saturation * around(1.0, self.saturation), 1.0),
            tf.minimum(value * around(1.0, self.brightness), 1.0),
        ]
        return _stack(255.0 * tf.image.hsv_to_rgb(tf.stack(hsv, axis=-1)))


def _ramps(cells: int, side: int) -> tf.Tensor:
    """Linear interpolation from `cells` values to `side` values, as a matrix [side, cells]."""
    distance = np.linspace(0, cells - 1, side)[:, None] - np.arange(cells)
    return tf.constant(np.maximum(1 - np.abs(distance), 0), tf.float32)


@tf.function(jit_compile=True, autograph=False)  # One pass over the images on a CPU too.
def _blend(x: tf.Tensor, factor: float, other: tf.Tensor) -> tf.Tensor:
    return factor * tf.cast(x, tf.float32) + other


def _frames(part: Augmentation, x: tf.Tensor) -> tf.Tensor:
    """Split a stack into its frames: [B, H, W, frames, 3]."""
    if x.shape[-1] % 3:
        raise TfrlError(f"{type(part).__name__} needs RGB frames, and gets a stack of {x.shape[-1]} channels.")
    return tf.reshape(tf.cast(x, tf.float32), [-1, *x.shape[1:3], x.shape[-1] // 3, 3])


def _stack(frames: tf.Tensor) -> tf.Tensor:
    return tf.reshape(frames, [-1, *frames.shape[1:3], frames.shape[3] * 3])
