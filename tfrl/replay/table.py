"""The Reverb server that experience goes to, inside the training process."""

import collections
import os
from collections.abc import Iterator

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
_CHUNK_ROWS = 4  # Neighbouring frames compress well together, but reading one row unpacks its whole chunk.
_PENDING_ITEMS = 24  # Reverb warns from 50.


class Table:
    """One item for each transition: its window, as uint8 [length, row size]. Overlapping windows share their rows."""

    def __init__(self, windows: Windows, capacity: int, deadline_seconds: float = 60.0) -> None:
        self._windows, self._deadline_seconds = windows, deadline_seconds
        self._deadline_ms = round(1000 * deadline_seconds)
        self._spec = tf.TensorSpec([windows.length, windows.row.itemsize], tf.uint8)
        selectors = reverb.selectors.Uniform(), reverb.selectors.Fifo()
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
        self._ages: collections.deque[int] = collections.deque(maxlen=windows.length)
        self._unconfirmed = 0

    def __len__(self) -> int:
        """The items that have arrived. Call `flush` first to count all that were inserted."""
        return self._table.info.current_size

    def insert(self, rows: np.ndarray) -> None:
        stack = self._windows.frame_stack
        for age, data in zip(rows["age"].tolist(), as_bytes(rows), strict=True):
            # Nothing comes before the run's first row, so copies of it fill the first window.
            for _ in range(1 if self._ages or age else stack):
                self._writer.append(data)
                self._ages.append(age)
            if len(self._ages) == self._windows.length and self._ages[stack] > 0:
                self._writer.create_item(NAME, 1.0, self._writer.history[-self._windows.length :])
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

    def stream(self, batch_size: int) -> Iterator[tf.Tensor]:
        """Uniformly drawn windows, [B, length, row size]. Reverb's sampler takes no seed."""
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
        batches = iter(dataset.map(lambda sample: sample.data).batch(batch_size, drop_remainder=True).prefetch(1))
        with quiet():
            first = next(batches, None)
        if first is not None:
            yield first
            yield from batches
        raise self._timeout("give a batch")  # At its deadline the dataset just ends.

    def close(self) -> None:
        with quiet():
            self._writer.close()
            self.server.stop()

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
