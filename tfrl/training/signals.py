"""Ctrl-C and SIGTERM, put off until the loop is between two steps."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from tfrl.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Yield a function that raises `Interrupted` if a signal has come. A second Ctrl-C does not wait."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    def check() -> None:
        if received:
            raise Interrupted(received[0])

    # Python lets only the main thread handle signals.
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield check
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
