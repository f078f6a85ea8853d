"""Stateless random numbers: every draw follows from the run's seed and a counter in the checkpoint."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl import across


class Rng:
    """The random numbers of one call of a program. Each draw differs from the one before.

    Among replicas, a draw's first axis is taken for the batch, and each gets its own rows of one global draw.
    Draws that are not `per_row`, such as of weights, are the same in all.
    """

    def __init__(self, seed: int, name: str = "", count: Any = 0, per_row: bool = True) -> None:
        self._key = int(np.random.SeedSequence([seed, zlib.crc32(name.encode())]).generate_state(1)[0])
        self._count, self._per_row = count, per_row
        self._draws = 0

    def fork(self, name: str, per_row: bool = True) -> "Rng":
        """An independent generator. Two forks of one name give the same numbers."""
        return Rng(self._key, name, self._count, per_row and self._per_row)

    def split(self) -> "Rng":
        """A generator that is independent of every other."""
        self._draws += 1
        return self.fork(f"split {self._draws}")

    def normal(self, shape: Any) -> tf.Tensor:
        return self._draw(tf.random.stateless_normal, shape)

    def uniform(self, shape: Any, low: float = 0.0, high: float = 1.0) -> tf.Tensor:
        return self._draw(tf.random.stateless_uniform, shape, low, high)

    def integers(self, shape: Any, low: Any, high: Any, dtype: tf.DType = tf.int32) -> tf.Tensor:
        """Whole numbers from `low` up to, but without, `high`."""
        return self._draw(tf.random.stateless_uniform, shape, low, high, dtype)

    def _draw(self, function: Callable[..., tf.Tensor], shape: Any, *arguments: Any) -> tf.Tensor:
        index, count = across.place()
        if count == 1 or not self._per_row or not (shape := tf.unstack(shape)):
            return function(shape, self._next_seed(), *arguments)
        return function([count * shape[0], *shape[1:]], self._next_seed(), *arguments)[index::count]

    def _next_seed(self) -> tf.Tensor:
        self._draws += 1
        # XLA keeps 32 bits of each half.
        return tf.stack([tf.constant((self._key + self._draws) % 2**32, tf.int64), tf.cast(self._count, tf.int64)])


class RngStream(tf.Module):
    """Hands out a new `Rng` each time that the program runs."""

    def __init__(self, seed: int, name: str, per_row: bool = True) -> None:
        super().__init__(name=name)
        self._seed, self._per_row = seed, per_row
        self.count = counter()

    def next(self) -> Rng:
        return Rng(self._seed, self.name, self.count.assign_add(1), self._per_row)


def counter() -> tf.Variable:
    """A counter that can live on a GPU, which has no kernel for assigning int32 variables."""
    return tf.Variable(0, dtype=tf.int64, trainable=False)
