"""Replay as the learner uses it: the Reverb table, and its mirror if that fits on the device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.batch import Batch, Horizon
from tfrl.errors import check_choice, check_part, check_whole
from tfrl.replay.items import Sample
from tfrl.replay.mirror import Mirror
from tfrl.replay.priorities import Priorities, Prioritized
from tfrl.replay.room import check_room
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
        priorities: `@Prioritized()` draws transitions by their errors. None draws them uniformly.
    """

    capacity: int = 100_000
    batch_size: int = 256
    mirror: bool | str = "auto"
    priorities: Prioritized | None = None

    def __post_init__(self) -> None:
        check_whole(self, 1, capacity=self.capacity, batch_size=self.batch_size)
        check_choice(self, (True, False, "auto"), mirror=self.mirror)
        check_part(self, Prioritized, priorities=self.priorities)


class Replay:
    """An update goes: `fetch` on the host, `sample` and `record` inside its program, then `report` on the host."""

    def __init__(
        self,
        windows: Windows,
        config: ReplayConfig,
        agent_steps: int | None = None,
        planned_updates: int = 1,
        remote: Any = None,
        some_rows: Callable[[], np.ndarray] | None = None,
    ) -> None:
        """`agent_steps`, if given, bounds what the run will insert, so that no more memory is set aside.

        A `remote` table, which others write to, takes the place of the local one and of the mirror.
        With `some_rows` to measure, a replay that cannot fit in memory is refused.
        """
        check_whole(config, 2 * windows.length, capacity=config.capacity)
        self.windows, self.config = windows, config
        steps = min(config.capacity, agent_steps or config.capacity)
        # An episode's first frame takes a row too, and an episode may last a single step.
        self.rows = min(config.capacity, 2 * max(steps, windows.length))
        self.bytes = self.rows * windows.row.itemsize
        mirrored = self.bytes < _MIRROR_SHARE * device.free_bytes() if config.mirror == "auto" else config.mirror
        if some_rows:
            check_room(steps, windows.row.itemsize, self.bytes if mirrored else 0, some_rows)
        self.mirror = Mirror(windows, self.rows) if mirrored and remote is None else None
        self.priorities = (
            Priorities(config.priorities, windows, config.capacity, planned_updates) if config.priorities else None
        )
        self._reverb_prioritizes = bool(self.priorities and not self.mirror)
        self.table: Any = Table(windows, config.capacity, self._reverb_prioritizes) if remote is None else remote
        self._stream: Iterator[Sample] = self.table.stream(config.batch_size)
        self._keys: tf.Tensor = None

        self.insert_program = device.program(self.store, [tf.TensorSpec([None, windows.row.itemsize], tf.uint8)])
        self._insert = device.flat_caller(self.insert_program)
        size = config.batch_size
        streamed = [([size, windows.length, windows.row.itemsize], tf.uint8), ([size], tf.int64), ([size], tf.float32)]
        self.fetched_spec = [] if self.mirror else [tf.TensorSpec(*spec) for spec in streamed]

    def insert(self, rows: np.ndarray) -> None:
        self.to_table(rows)
        self.to_device(rows)

    def to_table(self, rows: np.ndarray) -> None:
        highest = self.priorities.highest.numpy() if self.priorities and self._reverb_prioritizes else 1.0
        self.table.insert(rows, highest)

    def to_device(self, rows: np.ndarray) -> None:
        if self.mirror or self.priorities:
            for start in range(0, len(rows), self.rows):
                self._insert(as_bytes(rows[start : start + self.rows]))

    def store(self, data: tf.Tensor) -> None:
        """`to_device` inside a program, for rows as bytes."""
        if self.mirror:
            self.mirror.insert(data)
        if self.priorities:
            self.priorities.insert(self.windows.unpack(data)["age"])

    def refill(self, first_row: int, blocks: Iterable[np.ndarray]) -> None:
        """Put a resumed run's rows back, under their old numbers and with the priorities from its checkpoint.

        They go only to where batches come from, because Reverb takes many times as long as the mirror does.
        """
        saved = self.priorities.values.numpy() if self.priorities else np.ones(self.config.capacity)
        self.table.rows = first_row
        if self.mirror:
            self.mirror.start_at(first_row)
        for rows in blocks:
            if self.mirror:
                self.table.rows += len(rows)
            else:
                self.table.insert(rows, saved[(self.table.rows + np.arange(len(rows))) % self.config.capacity])
            self.to_device(rows)
        if self.priorities:
            self.priorities.values.assign(saved)
            self.priorities.rows.assign(self.table.rows)

    def clear(self) -> None:
        self.table.clear()
        self._stream = self.table.stream(self.config.batch_size)  # The old one has read ahead.
        if self.mirror:
            self.mirror.clear()
        if self.priorities:
            self.priorities.clear()

    def describe(self) -> str:
        sampled = "mirrored on the device" if self.mirror else "streamed from Reverb"
        return f"Replay    up to {self.bytes / 1e6:,.1f} MB, {sampled}"

    def fetch(self) -> list[tf.Tensor]:
        if self.mirror:
            return []
        *fetched, self._keys = next(self._stream)
        return fetched

    def sample(self, horizon: Horizon, rng: Rng, *fetched: tf.Tensor) -> tuple[Batch, tf.Tensor]:
        """A batch, and the numbers of the rows that end its transitions."""
        size = self.config.batch_size
        if self.mirror:
            rows, priorities = self.priorities.draw(size, rng) if self.priorities else (self.mirror.draw(size, rng), 0)
            batch = self.mirror.batch(rows, horizon)
        else:
            windows, rows, priorities = fetched
            batch = self.windows.assemble_packed(windows, horizon)
        return batch._replace(weight=self.priorities.weights(priorities)) if self.priorities else batch, rows

    def record(self, rows: tf.Tensor, errors: tf.Tensor) -> list[tf.Tensor]:
        """Take note of a batch's errors, inside the compiled update. Returns what `report` takes."""
        return [self.priorities.update(rows, errors)] if self.priorities else []

    def report(self, *recorded: tf.Tensor) -> None:
        """Tell Reverb the new priorities of the batch that was fetched last."""
        if self._reverb_prioritizes:
            self.table.reprioritize(self._keys, *recorded)

    def close(self) -> None:
        with quiet():
            self._stream = iter(())
        self.table.close()
