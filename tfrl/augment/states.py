"""Augmentations of state vectors."""

import math
from dataclasses import dataclass

import gin
import tensorflow as tf

from tfrl.augment.base import Augmentation, per_sample
from tfrl.errors import check_choice, check_positive, check_range
from tfrl.rng import Rng


@gin.configurable
@dataclass(frozen=True)
class AmplitudeScaling(Augmentation):
    """Multiply by a factor from `low` to `high`: one for the sample, or one for each dimension.

    The policy sees the middle factor.
    """

    low: float = 0.8
    high: float = 1.2
    per_dimension: bool = False
    rank = 2

    def __post_init__(self) -> None:
        check_positive(self, low=self.low)
        check_range(self, self.low, math.inf, high=self.high)
        check_choice(self, (True, False), per_dimension=self.per_dimension)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        return x * rng.uniform(tf.shape(x) if self.per_dimension else per_sample(x), self.low, self.high)

    def acting(self, x: tf.Tensor) -> tf.Tensor:
        return x * ((self.low + self.high) / 2)


@gin.configurable
@dataclass(frozen=True)
class GaussianNoise(Augmentation):
    """Add independent noise to each dimension."""

    stddev: float = 0.01
    rank = 2

    def __post_init__(self) -> None:
        check_positive(self, stddev=self.stddev)

    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        return x + self.stddev * rng.normal(tf.shape(x))
