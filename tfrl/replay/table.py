"""The Reverb server that experience goes to, inside the training process."""

import collections
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import reverb
import tensorflow as tf
from reverb.platform.checkpointers_lib import CheckpointerBase

from tfrl.errors import TfrlError
from tfrl.replay import loopback
from tfrl.replay.rows import as_bytes
from tfrl.replay.windows import Windows
from tfrl.runtime import quiet

NAME = "replay"
_NUMBER_BYTES = 8
_CHUNK_ROWS = 4  # Neighbouring frames compress well together, but reading one row unpacks its whole chunk.
_PENDING_ITEMS = 24  # Reverb warns from 50.


class Sample(NamedTuple):
    windows: tf.Tensor  # uint8 [B, length, row size].
    rows: tf.Tensor  # [B], the number of the row that ends each transition.
    priorities: tf.Tensor  # [B], when they were drawn.
    keys: tf.Tensor  # [B], Reverb's names for the items.


class Table:
    """One item for each transition: its window, in which each row is followed by its number as eight bytes.

    Overlapping windows share their rows.
    """

    def __init__(
        self, windows: Windows, capacity: int, prioritized: bool = False, deadline_seconds: float = 60.0
    ) -> None:
        self._windows, self._deadline_seconds = windows, deadline_seconds
        self._deadline_ms = round(1000 * deadline_seconds)
        self._spec = tf.TensorSpec([windows.length, windows.row.itemsize + _NUMBER_BYTES], tf.uint8)
        sampler = reverb.selectors.Prioritized(1.0) if prioritized else reverb.selectors.Uniform()
        selectors = sampler, reverb.selectors.Fifo()
        table = reverb.Table(NAME, *selectors, capacity, reverb.rate_limiters.MinSize(1), signature=self._spec)
        _bypass_proxies()
        with quiet():
            self.server = reverb.Server([table], checkpointer=_NoCheckpoints())
            loopback.confine(self.server.port)
        self._table = table
        self.client = self.server.localhost_client()
        kept = windows.length + _CHUNK_ROWS
        self._writer = self.client.trajectory_writer(kept, validate_items=False)
        self._writer.configure((), num_keep_alive_refs=kept, max_chunk_length=_CHUNK_ROWS)
        self._recent: collections.deque[tuple[int, float]] = collections.deque(maxlen=windows.length)
        self._unconfirmed = 0
        self.rows = 0  # The number of the next row.

    def __len__(self) -> int:
        """The items that have arrived. Call `flush` first to count all that were inserted."""
        return self._table.info.current_size

    def insert(self, rows: np.ndarray, priorities: np.ndarray | float = 1.0) -> None:
        """Append rows, with the priority of the transition that each one ends."""
        stack, numbers = self._windows.frame_stack, np.arange(self.rows, self.rows + len(rows))
        numbered = np.concatenate([as_bytes(rows), as_bytes(numbers)], axis=1)
        self.rows += len(rows)
        for age, priority, data in zip(rows["age"].tolist(), np.full(len(rows), priorities), numbered, strict=True):
            # Nothing comes before the run's first row, so copies of it fill the first window.
            for _ in range(1 if self._recent or age else stack):
                self._writer.append(data)
                self._recent.append((age, priority))
            if len(self._recent) == self._windows.length and self._recent[stack][0] > 0:
                self._writer.create_item(NAME, self._recent[stack][1], self._writer.history[-self._windows.length :])
                self._unconfirmed += 1
                if self._unconfirmed >= _PENDING_ITEMS:
                    self.flush(leave=_PENDING_ITEMS // 2)

    def flush(self, leave: int = 0) -> None:
        """Wait until all but `leave` items are in the table."""
        try:
            self._writer.flush(leave, self._deadline_ms)
        except reverb.DeadlineExceededError as error:
            raise self._timeout("accept new experience") from error
        self._unconfirmed = 0

    def stream(self, batch_size: int) -> Iterator[Sample]:
        """Batches of items. Reverb's sampler takes no seed."""
        self.flush()
        dataset = reverb.TrajectoryDataset(
            self.client.server_address,
            NAME,
            self._spec.dtype,
            self._spec.shape,
            max_in_flight_samples_per_worker=batch_size,
            num_workers_per_iterator=1,
            rate_limiter_timeout_ms=self._deadline_ms,
        )
        batches = iter(dataset.batch(batch_size, drop_remainder=True).map(self._parse).prefetch(1))
        with quiet():
            first = next(batches, None)
        if first is not None:
            yield first
            yield from batches
        raise self._timeout("give a batch")  # At its deadline the dataset just ends.

    def reprioritize(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        self.client.mutate_priorities(NAME, dict(zip(keys.numpy().tolist(), priorities.numpy().tolist(), strict=True)))

    def close(self) -> None:
        with quiet():
            self._writer.close()
            self.server.stop()

    def _parse(self, items: reverb.ReplaySample) -> Sample:
        numbers = tf.bitcast(items.data[:, self._windows.frame_stack, -_NUMBER_BYTES:], tf.int64)
        return Sample(
            items.data[..., :-_NUMBER_BYTES], numbers, tf.cast(items.info.priority, tf.float32), items.info.key
        )

    def _timeout(self, task: str) -> TfrlError:
        return TfrlError(f"Reverb did not {task} within {self._deadline_seconds:g} s. It holds {len(self)} items.")


class _NoCheckpoints(CheckpointerBase):
    """The journal keeps the rows. Reverb's default would leave a temporary directory behind."""

    def internal_checkpointer(self) -> None:
        return None


def _bypass_proxies() -> None:
    """gRPC would send even local traffic through a proxy that the environment names."""
    variable = "no_grpc_proxy"
    hosts = os.environ.get(variable, os.environ.get("no_proxy", "")).split(",")
    os.environ[variable] = ",".join(sorted({*hosts, "localhost"} - {""}))
