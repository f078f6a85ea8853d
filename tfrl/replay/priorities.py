"""Prioritised replay (Schaul et al., arXiv 1511.05952)."""

import math
from dataclasses import dataclass

import gin
import tensorflow as tf

from tfrl.errors import check_range
from tfrl.replay.mirror import write
from tfrl.replay.windows import Windows
from tfrl.rng import Rng, counter

_SMALLEST_ERROR = 1e-6  # So that every transition can still be drawn.


@gin.configurable
@dataclass(frozen=True)
class Prioritized:
    """Draw each transition in proportion to a power of its last error. A new one gets the highest priority so far.

    Args:
        exponent: That power. 0 is uniform.
        first_beta: The power of the importance weights at the start.
        last_beta: What it rises to, in a straight line over the run. 1 undoes the bias of the draw.
    """

    exponent: float = 0.5
    first_beta: float = 0.4
    last_beta: float = 1.0

    def __post_init__(self) -> None:
        check_range(self, 0, 1, exponent=self.exponent, first_beta=self.first_beta, last_beta=self.last_beta)


class Priorities(tf.Module):
    """For each of the newest `capacity` rows, the priority of the transition that it ends, or 0 if it ends none."""

    def __init__(self, config: Prioritized, windows: Windows, capacity: int, planned_updates: int) -> None:
        super().__init__()
        self._config, self._capacity, self._planned_updates = config, capacity, max(planned_updates, 1)
        self._stack, self._ahead = windows.frame_stack, windows.ahead
        # A square, so that a draw picks a line and then a place in it. The slots past `capacity` are spare.
        self._side = math.isqrt(capacity) + 1
        self.values = tf.Variable(tf.zeros(self._side**2), trainable=False)
        self.highest = tf.Variable(1.0, trainable=False)
        self.rows, self.updates = counter(), counter()

    def insert(self, ages: tf.Tensor) -> None:
        count = tf.shape(ages, tf.int64)[0]
        write(self.values, (self.rows + tf.range(count)) % self._capacity, tf.where(ages > 0, self.highest, 0.0))
        self.rows.assign_add(count)

    def clear(self) -> None:
        self.values.assign(tf.zeros_like(self.values))
        self.highest.assign(1.0)
        self.rows.assign(0)

    def draw(self, batch_size: int, rng: Rng) -> tuple[tf.Tensor, tf.Tensor]:
        """Row numbers and their priorities: one from each of `batch_size` equal shares of the total."""
        rows = self.rows.read_value()
        # The newest rows have no future yet, and the oldest have lost their past.
        edge = rows + tf.range(1 - self._ahead, self._stack, dtype=tf.int64)
        hidden = tf.where((edge < rows) | (rows > self._capacity), edge % self._capacity, self._capacity)
        values = tf.tensor_scatter_nd_update(self.values, hidden[:, None], tf.zeros(hidden.shape))
        square = tf.reshape(values, [self._side, self._side])
        shares = (tf.range(batch_size, dtype=tf.float32) + rng.uniform([batch_size])) / batch_size
        lines = _pick(tf.reduce_sum(square, axis=1)[None], shares)
        slots = lines * self._side + _pick(tf.gather(square, lines), rng.uniform([batch_size]))
        return rows - 1 - (rows - 1 - slots) % self._capacity, tf.gather(values, slots)

    def weights(self, priorities: tf.Tensor) -> tf.Tensor:
        """Importance weights (N P(i))^-β, over the batch's largest. N and the sum of all priorities cancel."""
        config = self._config
        progress = tf.minimum(tf.cast(self.updates, tf.float32) / self._planned_updates, 1.0)
        beta = config.first_beta + progress * (config.last_beta - config.first_beta)
        return (tf.reduce_min(priorities) / priorities) ** beta

    def update(self, rows: tf.Tensor, errors: tf.Tensor) -> tf.Tensor:
        """Record the errors of a batch. Returns its new priorities."""
        priorities = tf.maximum(errors, _SMALLEST_ERROR) ** self._config.exponent
        kept = rows >= self.rows - self._capacity  # Reverb's items may outlive their slots.
        write(self.values, tf.where(kept, rows % self._capacity, self._capacity), tf.where(kept, priorities, 0.0))
        self.highest.assign(tf.maximum(self.highest, tf.reduce_max(priorities)))
        self.updates.assign_add(1)
        return priorities


def _pick(weights: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """Where the running sum of each line of `weights` passes that share of its total. Rounding never picks a zero."""
    sums, places = tf.cumsum(weights, axis=1), tf.range(weights.shape[1], dtype=tf.int64)
    before = sums - weights <= shares[:, None] * sums[:, -1:]
    first = tf.argmax(weights > 0, axis=1)
    return tf.maximum(tf.reduce_max(tf.where(before & (weights > 0), places, 0), axis=1), first)
