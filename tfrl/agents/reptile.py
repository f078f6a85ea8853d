"""Reptile's outer step, around any agent's own learning."""

from collections.abc import Sequence
from dataclasses import dataclass

import gin
import numpy as np
import tensorflow as tf

from tfrl.errors import check_range, check_whole


@gin.configurable
@dataclass(frozen=True)
class Reptile:
    """Reptile (arXiv 1803.02999): learn one task from the start θ, to get θ'. Then θ ← θ + ε (θ' - θ).

    Args:
        episodes: Of each task.
        first_step: ε at the beginning of the run.
        last_step: What it falls to, in a straight line.
    """

    episodes: int = 10
    first_step: float = 1.0
    last_step: float = 0.1

    def __post_init__(self) -> None:
        check_whole(self, 1, episodes=self.episodes)
        check_range(self, 0, 1, first_step=self.first_step, last_step=self.last_step)

    def move(self, weights: Sequence[tf.Variable], start: Sequence[np.ndarray], progress: float) -> float:
        """`weights` hold θ', and get the new θ. `progress` runs from 0 to 1. Returns ε."""
        step = self.first_step + progress * (self.last_step - self.first_step)
        for weight, before in zip(weights, start, strict=True):
            weight.assign(before + step * (weight - before))
        return step
