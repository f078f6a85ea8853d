"""Augmentations that move or hide pixels. They keep the images' type."""

from dataclasses import dataclass

import gin
import tensorflow as tf

from tfrl.augment.base import Augmentation, per_sample, sometimes
from tfrl.errors import TfrlError, check_range, check_whole
from tfrl.rng import Rng


@gin.configurable
@dataclass(frozen=True)
class Shift(Augmentation):
    """Move the image by up to `pad` pixels each way, and fill the gap by repeating the edge.

    The result is `grow` pixels larger on every side, and can move that much less.
    """

    pad: int = 4
    grow: int = 0

    def __post_init__(self) -> None:
        check_whole(self, 0, grow=self.grow)
        check_whole(self, self.grow, pad=self.pad)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        growth = 2 * self.grow
        rows, columns = (_spans(x, side + growth, -self.pad, self.pad - growth, rng) for side in x.shape[1:3])
        return _take(x, rows, columns)

    def acting(self, x: tf.Tensor) -> tf.Tensor:
        for _ in range(self.grow):
            x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "SYMMETRIC")
        return x


@gin.configurable
@dataclass(frozen=True)
class Crop(Augmentation):
    """Cut a square of `size` from anywhere in the image. The policy sees the centre."""

    size: int = 84

    def __post_init__(self) -> None:
        check_whole(self, 1, size=self.size)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        rows, columns = (_spans(x, self.size, 0, room, rng) for room in _room(self, self.size, x))
        return _take(x, rows, columns)

    def acting(self, x: tf.Tensor) -> tf.Tensor:
        top, left = (room // 2 for room in _room(self, self.size, x))
        return x[:, top : top + self.size, left : left + self.size]


@gin.configurable
@dataclass(frozen=True)
class Translate(Augmentation):
    """Put the image anywhere on a black square of `size`. The policy sees it in the centre."""

    size: int = 108
    per_transition = True

    def __post_init__(self) -> None:
        check_whole(self, 1, size=self.size)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        # Shifting repeats the edge, so a black edge gives a black canvas.
        bordered = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        rows, columns = (_spans(x, self.size, 1 - room, 1, rng) for room in self._room(x))
        return _take(bordered, rows, columns)

    def acting(self, x: tf.Tensor) -> tf.Tensor:
        return tf.pad(x, [[0, 0], *([room // 2, room - room // 2] for room in self._room(x)), [0, 0]])

    def _room(self, x: tf.Tensor) -> list[int]:
        if self.size < max(x.shape[1:3]):
            raise TfrlError(f"Translate.size is {self.size}, too small for images of {x.shape[1]}x{x.shape[2]}.")
        return [self.size - side for side in x.shape[1:3]]


@gin.configurable
@dataclass(frozen=True)
class Window(Augmentation):
    """Black out all but a square of `size`. The policy sees the central window."""

    size: int = 64

    def __post_init__(self) -> None:
        check_whole(self, 1, size=self.size)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        top, left = (rng.integers(per_sample(x), 0, room + 1) for room in _room(self, self.size, x))
        return self._keep(x, top, left)

    def acting(self, x: tf.Tensor) -> tf.Tensor:
        top, left = (room // 2 for room in _room(self, self.size, x))
        return self._keep(x, top, left)

    def _keep(self, x: tf.Tensor, top: tf.Tensor, left: tf.Tensor) -> tf.Tensor:
        return tf.where(_box(x, top, left, self.size, self.size), x, tf.zeros([], x.dtype))


@gin.configurable
@dataclass(frozen=True)
class Cutout(Augmentation):
    """Black out a box, anywhere in the image, whose sides are from `smallest` to `largest` pixels."""

    smallest: int = 10
    largest: int = 29

    def __post_init__(self) -> None:
        check_whole(self, 1, smallest=self.smallest)
        check_whole(self, self.smallest, largest=self.largest)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        _room(self, self.largest, x)
        height, width = (rng.integers(per_sample(x), self.smallest, self.largest + 1) for _ in range(2))
        top, left = (
            rng.integers(per_sample(x), 0, 2**30) % (side - length + 1)
            for side, length in zip(x.shape[1:3], (height, width), strict=True)
        )
        return tf.where(_box(x, top, left, height, width), self._fill(x, rng), x)

    def _fill(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        return tf.zeros([], x.dtype)


@gin.configurable
@dataclass(frozen=True)
class ColorCutout(Cutout):
    """A cutout in a random colour."""

    def _fill(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        channels = 1 if x.shape[-1] % 3 else 3
        colour = tf.cast(rng.integers(per_sample(x, channels), 0, 256), x.dtype)
        return tf.concat([colour] * (x.shape[-1] // channels), axis=-1)


@gin.configurable
@dataclass(frozen=True)
class Flip(Augmentation):
    """Mirror left and right, with the given probability. Actions are not mirrored."""

    probability: float = 0.2

    def __post_init__(self) -> None:
        check_range(self, 0, 1, probability=self.probability)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        return sometimes(self.probability, tf.reverse(x, [2]), x, rng)


@gin.configurable
@dataclass(frozen=True)
class Rotate(Augmentation):
    """Turn by 90, 180 or 270 degrees, with the given probability."""

    probability: float = 0.3

    def __post_init__(self) -> None:
        check_range(self, 0, 1, probability=self.probability)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        if x.shape[1] != x.shape[2]:
            raise TfrlError(f"Rotate needs square images, and gets {x.shape[1]}x{x.shape[2]}.")
        turns = rng.integers(per_sample(x), 1, 4)
        turned = tf.where(turns % 2 == 1, tf.reverse(tf.transpose(x, [0, 2, 1, 3]), [1]), x)
        turned = tf.where(turns >= 2, tf.reverse(turned, [1, 2]), turned)
        return sometimes(self.probability, turned, x, rng)


def _room(part: Augmentation, size: int, x: tf.Tensor) -> list[int]:
    """How far a square of `size` can move inside the image, down and across."""
    if size > min(x.shape[1:3]):
        raise TfrlError(
            f"{part} does not fit in images of {x.shape[1]}x{x.shape[2]}. Shrink it, or raise Environment.image_size."
        )
    return [side - size for side in x.shape[1:3]]


def _spans(x: tf.Tensor, length: int, low: int, high: int, rng: Rng) -> tf.Tensor:
    """For each sample, `length` consecutive indices that start anywhere from `low` to `high`: [B, length]."""
    return rng.integers([tf.shape(x)[0], 1], low, high + 1) + tf.range(length)


@tf.function(jit_compile=True, autograph=False)  # On a CPU too, XLA fuses the two gathers.
def _take(x: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Each sample's own rows and columns. An index outside the image reads the nearest edge."""
    x = tf.gather(x, tf.clip_by_value(rows, 0, x.shape[1] - 1), axis=1, batch_dims=1)
    return tf.gather(x, tf.clip_by_value(columns, 0, x.shape[2] - 1), axis=2, batch_dims=1)


def _box(x: tf.Tensor, top: tf.Tensor, left: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """A mask that is true inside each sample's box."""
    rows, columns = tf.range(x.shape[1])[:, None, None] - top, tf.range(x.shape[2])[:, None] - left
    return ((rows >= 0) & (rows < height)) & ((columns >= 0) & (columns < width))
