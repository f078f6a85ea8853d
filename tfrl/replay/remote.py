"""The way to a replay server in another process, which may go away and come back."""

import contextlib
import json
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import reverb
import tensorflow as tf

from tfrl.errors import TfrlError
from tfrl.replay import items, network
from tfrl.replay.windows import Windows

_RETRY_SECONDS, _QUIET_SECONDS, _SAMPLE_SECONDS = 0.5, 15.0, 10.0


class Link:
    """Most of Reverb's calls wait for an absent server for ever. So they repeat in threads that nothing waits for."""

    def __init__(self, address: str, terms: Mapping[str, Any], patience: float, say: Callable[[str], None]) -> None:
        """`terms` are the settings that the server must share. After `patience` idle seconds, `wait` gives up."""
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
            raise TfrlError(f"The replay server's address must be HOST:PORT, such as localhost:8008, not {address!r}.")
        network.bypass_proxies(address.rpartition(":")[0].strip("[]"))
        self.address, self.client, self.closed = address, reverb.Client(address), threading.Event()
        self._terms, self._patience, self._say = terms, patience, say
        self._threads: list[threading.Thread] = []
        self._error: Exception | None = None
        self._answered_at, self._busy_at, self._said = -_QUIET_SECONDS, time.monotonic(), False

    def repeat(self, step: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            while not self.closed.is_set():
                try:
                    step()
                    self.closed.wait(seconds)
                except (tf.errors.OpError, reverb.ReverbError, RuntimeError):  # As Reverb reports a lost connection.
                    self.closed.wait(_RETRY_SECONDS)
                except Exception as error:
                    self._error = error
                    return

        self._threads.append(threading.Thread(target=loop, daemon=True))
        self._threads[-1].start()

    def tables(self) -> dict[str, Any]:
        """What the server says of its tables, once it is known to share the terms."""
        tables = self.client.server_info(timeout=2)
        try:
            theirs = json.loads(tables[items.NAME].signature.name)
        except (KeyError, AttributeError, TypeError, ValueError) as error:
            raise TfrlError(f"{self.address} is a Reverb server, but `tfrl replay` did not start it.") from error
        check_terms(theirs, self._terms, f"The replay server at {self.address}")
        self._answered_at = time.monotonic()
        return tables

    def progress(self) -> None:
        """Note that work got done."""
        if self._error:
            raise self._error
        self._busy_at, self._said = time.monotonic(), False

    def wait(self, whom: str) -> None:
        """Note that none could be, for want of the server or else of `whom`."""
        if self._error:
            raise self._error
        now = time.monotonic()
        missing = whom if now - self._answered_at < _QUIET_SECONDS / 2 else "the replay server"
        if now - self._busy_at > self._patience:
            raise TfrlError(
                f"Waited {self._patience:g} s for {missing} at {self.address}. Start it and run this command again, "
                "or raise Distributed.patience_seconds."
            )
        if now - self._busy_at > _QUIET_SECONDS and not self._said:
            self._say(f"Waiting for {missing} at {self.address}.")
            self._said = True

    def close(self) -> None:
        self.closed.set()
        deadline = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


def check_terms(theirs: Mapping[str, Any], ours: Mapping[str, Any], whose: str) -> None:
    if lines := [
        f"  {name}: {theirs.get(name)} there, {ours[name]} here" for name in ours if theirs.get(name) != ours[name]
    ]:
        raise TfrlError(
            "\n".join([f"{whose} has other settings:", *lines, "Give every process the same config and --env."])
        )


class RemoteTable:
    """A learner's side of the table. Ask whether it is `ready` before taking a batch."""

    def __init__(self, link: Link, windows: Windows, batch_size: int) -> None:
        self._link, self._windows, self._batch_size = link, windows, batch_size
        self._arrived: queue.Queue[items.Sample] = queue.Queue(1)
        self._changes: queue.SimpleQueue[tuple[tf.Tensor, tf.Tensor]] = queue.SimpleQueue()
        self._next: items.Sample | None = None

    def start(self) -> None:
        self._link.repeat(self._sample, 0)
        self._link.repeat(self._send_priorities, 0)

    def ready(self, seconds: float) -> bool:
        with contextlib.suppress(queue.Empty):
            self._next = self._next or self._arrived.get(timeout=seconds)
        return self._next is not None

    def stream(self, batch_size: int) -> Iterator[items.Sample]:
        while self._next is not None:
            sample, self._next = self._next, None
            yield sample

    def reprioritize(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        self._changes.put((keys, priorities))

    def close(self) -> None:
        self._link.close()

    def _sample(self) -> None:
        self._link.tables()
        for sample in items.batches(self._link.address, self._windows, self._batch_size, _SAMPLE_SECONDS):
            while not self._link.closed.is_set():
                with contextlib.suppress(queue.Full):
                    self._arrived.put(sample, timeout=_RETRY_SECONDS)
                    break
            else:
                return

    def _send_priorities(self) -> None:
        with contextlib.suppress(queue.Empty):
            items.reprioritize(self._link.client, *self._changes.get(timeout=_RETRY_SECONDS))
