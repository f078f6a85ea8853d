"""What a run shows in the terminal."""

import sys
import time
from types import TracebackType

from tqdm import tqdm

_LOG_FILE_SECONDS = 30.0  # Between redraws when standard error is a file.
_FORECAST_STEPS = 4  # An update may come in every second step, and the actor's in every second update.


def say(message: str) -> None:
    """Print a line above the progress bar. Standard output is kept for results."""
    tqdm.write(message, file=sys.stderr)


def redraw_seconds() -> float:
    return 0.5 if sys.stderr.isatty() else _LOG_FILE_SECONDS


def duration(seconds: float) -> str:
    if seconds < 5400:
        return f"{max(round(seconds / 60), 1)} min"
    return f"{seconds / 3600:.1f} hours" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


class Progress:
    """A bar of simulator steps, with the speed, the time left and the latest returns."""

    def __init__(self, done: int, total: int) -> None:
        self._facts: dict[str, str] = {}
        self._bar = tqdm(
            initial=done,
            total=total,
            unit=" steps",
            dynamic_ncols=True,
            miniters=1,
            mininterval=redraw_seconds(),
            bar_format="{l_bar}{bar}| {n}/{total}, {rate_noinv_fmt}, {remaining} left{postfix}",
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._bar.close()

    def reach(self, env_steps: int) -> None:
        self._bar.update(min(env_steps, self._bar.total) - self._bar.n)

    def show(self, name: str, value: float) -> None:
        self._facts[name] = f"{name} {value:.1f}"
        self._bar.set_postfix_str(", ".join(self._facts.values()), refresh=False)


class Forecast:
    """Says once how long the rest of a run will take, at the pace of the first steps that it is told of."""

    def __init__(self, total: int) -> None:
        self._total, self._calls = total, 0

    def reach(self, env_steps: int) -> None:
        if self._calls == 0:  # That step compiled the update, so the clock starts after it.
            self._first, self._clock = env_steps, Stopwatch()
        elif self._calls == _FORECAST_STEPS:
            seconds = self._clock.seconds * (self._total - env_steps) / (env_steps - self._first)
            say(f"This run will take about {duration(seconds)} more, plus its evaluations.")
        self._calls += 1


class Stopwatch:
    """Wall time, carried over from the run's earlier processes."""

    def __init__(self, seconds: float = 0.0) -> None:
        self._start = time.monotonic() - seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start
