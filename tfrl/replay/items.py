"""Transitions as Reverb's items: writing them, and reading them back.

An item is one transition's window, in which each row is followed by its number as eight bytes.
Overlapping windows share their rows. An item holds the rows of one writer only.
"""

import collections
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import reverb
import tensorflow as tf

from tfrl.replay.rows import as_bytes
from tfrl.replay.windows import Windows

NAME = "replay"
ITEM_BYTES = 600  # What the server keeps for an item, besides its rows.
_NUMBER_BYTES = 8
_CHUNK_ROWS = 4  # Neighbouring frames compress well together, but reading one row unpacks its whole chunk.
_PENDING_ITEMS = 36  # Reverb warns from 50.


class Sample(NamedTuple):
    windows: tf.Tensor  # uint8 [B, length, row size].
    rows: tf.Tensor  # [B], the number of the row that ends each transition.
    priorities: tf.Tensor  # [B], when they were drawn.
    keys: tf.Tensor  # [B], Reverb's names for the items.


def make_table(
    windows: Windows,
    capacity: int,
    prioritized: bool,
    limiter: reverb.rate_limiters.RateLimiter,
    label: str | None = None,
) -> reverb.Table:
    """Clients can read the `label` as the name of the table's signature."""
    sampler = reverb.selectors.Prioritized(1.0) if prioritized else reverb.selectors.Uniform()
    signature = tf.TensorSpec(_shape(windows), tf.uint8, label)
    return reverb.Table(NAME, sampler, reverb.selectors.Fifo(), capacity, limiter, signature=signature)


class Writer:
    def __init__(self, client: reverb.Client, windows: Windows, seconds: float, late: Callable[[], None]) -> None:
        """`late` is called whenever the server has not taken the items within `seconds`. It may raise."""
        self._windows, self._timeout_ms, self._late = windows, round(1000 * seconds), late
        kept = windows.length + _CHUNK_ROWS
        self._writer = client.trajectory_writer(kept, validate_items=False)
        self._writer.configure((), num_keep_alive_refs=kept, max_chunk_length=_CHUNK_ROWS)
        self._recent: collections.deque[tuple[int, float]] = collections.deque(maxlen=windows.length)
        self._unconfirmed = 0
        self.rows = 0  # The number of the next row.

    def insert(self, rows: np.ndarray, priorities: np.ndarray | float = 1.0) -> None:
        """Append rows, with the priority of the transition that each one ends."""
        stack, numbers = self._windows.frame_stack, np.arange(self.rows, self.rows + len(rows))
        numbered = np.concatenate([as_bytes(rows), as_bytes(numbers)], axis=1)
        self.rows += len(rows)
        for age, priority, data in zip(rows["age"].tolist(), np.full(len(rows), priorities), numbered, strict=True):
            # Nothing comes before the very first row, so copies of it fill the first window.
            for _ in range(1 if self._recent or age else stack):
                self._writer.append(data)
                self._recent.append((age, priority))
            if len(self._recent) == self._windows.length and self._recent[stack][0] > 0:
                self._writer.create_item(NAME, self._recent[stack][1], self._writer.history[-self._windows.length :])
                self._unconfirmed += 1
                if self._unconfirmed >= _PENDING_ITEMS:
                    self.flush(leave=_PENDING_ITEMS // 3)

    def flush(self, leave: int = 0) -> None:
        """Wait until all but `leave` items are in the table."""
        while self._unconfirmed > leave:
            try:
                self._writer.flush(leave, self._timeout_ms)
                self._unconfirmed = leave
            except reverb.DeadlineExceededError:
                self._late()

    def start_over(self) -> None:
        self._recent.clear()
        self.rows = 0

    def close(self) -> None:
        self._writer.close()


def batches(address: str, windows: Windows, batch_size: int, seconds: float) -> tf.data.Dataset:
    """`Sample`s, until the table has had none to give for `seconds`. Reverb's sampler takes no seed."""

    def parse(items: reverb.ReplaySample) -> Sample:
        numbers = tf.bitcast(items.data[:, windows.frame_stack, -_NUMBER_BYTES:], tf.int64)
        priorities = tf.cast(items.info.priority, tf.float32)
        return Sample(items.data[..., :-_NUMBER_BYTES], numbers, priorities, items.info.key)

    dataset = reverb.TrajectoryDataset(
        address,
        NAME,
        tf.uint8,
        _shape(windows),
        max_in_flight_samples_per_worker=batch_size,
        num_workers_per_iterator=1,
        rate_limiter_timeout_ms=round(1000 * seconds),
    )
    return dataset.batch(batch_size, drop_remainder=True).map(parse)


def stored_bytes(rows: np.ndarray) -> float:
    """About what one such row takes in the server. Reverb compresses chunks with Snappy, and so does this operation."""
    chunks = [as_bytes(rows[start : start + _CHUNK_ROWS]) for start in range(0, len(rows), _CHUNK_ROWS)]
    packed = (tf.io.serialize_tensor(tf.raw_ops.CompressElement(components=[chunk])) for chunk in chunks)
    return sum(len(each.numpy()) for each in packed) / len(rows)


def reprioritize(client: reverb.Client, keys: tf.Tensor, priorities: tf.Tensor) -> None:
    client.mutate_priorities(NAME, dict(zip(keys.numpy().tolist(), priorities.numpy().tolist(), strict=True)))


def _shape(windows: Windows) -> tf.TensorShape:
    return tf.TensorShape([windows.length, windows.row.itemsize + _NUMBER_BYTES])
