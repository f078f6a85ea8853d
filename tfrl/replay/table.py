"""The Reverb server that experience goes to, inside the training process."""

from collections.abc import Iterator

import reverb
import tensorflow as tf
from reverb.platform.checkpointers_lib import CheckpointerBase

from tfrl.errors import TfrlError
from tfrl.replay import items, network
from tfrl.replay.windows import Windows
from tfrl.runtime import quiet


class Table(items.Writer):
    def __init__(
        self, windows: Windows, capacity: int, prioritized: bool = False, deadline_seconds: float = 60.0
    ) -> None:
        self._deadline_seconds = deadline_seconds
        self._table = items.make_table(windows, capacity, prioritized, reverb.rate_limiters.MinSize(1))
        network.bypass_proxies("localhost")
        with quiet():
            self.server = reverb.Server([self._table], checkpointer=_NoCheckpoints())
            network.confine(self.server.port)
        self.client = self.server.localhost_client()
        super().__init__(self.client, windows, deadline_seconds, lambda: self._give_up("accept new experience"))

    def __len__(self) -> int:
        """The items that have arrived. Call `flush` first to count all that were inserted."""
        return self._table.info.current_size

    def clear(self) -> None:
        self.flush()
        self.client.reset(items.NAME)
        self.start_over()

    def stream(self, batch_size: int) -> Iterator[items.Sample]:
        self.flush()
        address = self.client.server_address
        batches = iter(items.batches(address, self._windows, batch_size, self._deadline_seconds).prefetch(1))
        with quiet():
            first = next(batches, None)
        if first is not None:
            yield first
            yield from batches
        self._give_up("give a batch")  # At its deadline the dataset just ends.

    def reprioritize(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        items.reprioritize(self.client, keys, priorities)

    def close(self) -> None:
        with quiet():
            super().close()
            self.server.stop()

    def _give_up(self, task: str) -> None:
        raise TfrlError(f"Reverb did not {task} within {self._deadline_seconds:g} s. It holds {len(self)} items.")


class _NoCheckpoints(CheckpointerBase):
    """The journal keeps the rows. Reverb's default would leave a temporary directory behind."""

    def internal_checkpointer(self) -> None:
        return None
