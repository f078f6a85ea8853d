"""Replay as the learner uses it: the Reverb table, and its mirror if that fits on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import gin
import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.batch import Batch
from tfrl.errors import check_choice, check_whole
from tfrl.replay.mirror import Mirror
from tfrl.replay.rows import as_bytes
from tfrl.replay.table import Table
from tfrl.replay.windows import Windows
from tfrl.rng import Rng
from tfrl.runtime import quiet

_MIRROR_SHARE = 0.5  # Of the device's free memory. The rest is for activations and, on a CPU, the table.


@gin.configurable("Replay")
@dataclass(frozen=True)
class ReplayConfig:
    """The size of the replay and of its batches.

    Args:
        capacity: Agent steps to keep.
        batch_size: Transitions in one update.
        mirror: Sample from a copy on the device (True), stream from Reverb (False), or mirror if it fits ('auto').
    """

    capacity: int = 100_000
    batch_size: int = 256
    mirror: bool | str = "auto"

    def __post_init__(self) -> None:
        check_whole(self, 1, capacity=self.capacity, batch_size=self.batch_size)
        check_choice(self, (True, False, "auto"), mirror=self.mirror)


class Replay:
    """Sampling has two halves: `fetch` runs on the host, and `batch` inside the compiled update."""

    def __init__(self, windows: Windows, config: ReplayConfig, most_rows: int | None = None) -> None:
        """`most_rows`, if given, bounds what the run will insert, so that no more memory is set aside."""
        check_whole(config, 2 * windows.length, capacity=config.capacity)
        self.windows, self.config = windows, config
        self.rows = min(config.capacity, max(most_rows or config.capacity, 2 * windows.length))
        self.bytes = self.rows * windows.row.itemsize
        mirrored = self.bytes < _MIRROR_SHARE * device.free_bytes() if config.mirror == "auto" else config.mirror
        self.mirror = Mirror(windows, self.rows) if mirrored else None
        self.table = Table(windows, config.capacity)
        self._stream: Iterator[tf.Tensor] = self.table.stream(config.batch_size)
        if self.mirror:
            self.fetched_spec = []
            self.insert_program = device.program(
                self.mirror.insert, [tf.TensorSpec([None, windows.row.itemsize], tf.uint8)]
            )
            self._insert = device.flat_caller(self.insert_program)
        else:
            self.fetched_spec = [tf.TensorSpec([config.batch_size, windows.length, windows.row.itemsize], tf.uint8)]

    def insert(self, rows: np.ndarray) -> None:
        self.table.insert(rows)
        if self.mirror:
            for start in range(0, len(rows), self.rows):
                self._insert(as_bytes(rows[start : start + self.rows]))

    def fetch(self) -> list[tf.Tensor]:
        return [] if self.mirror else [next(self._stream)]

    def batch(self, rng: Rng, *fetched: tf.Tensor) -> Batch:
        return (
            self.mirror.sample(self.config.batch_size, rng) if self.mirror else self.windows.assemble_packed(*fetched)
        )

    def close(self) -> None:
        with quiet():
            self._stream = iter(())
        self.table.close()
