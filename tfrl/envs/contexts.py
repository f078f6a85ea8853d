"""Variations of a task, and the contexts that they are drawn in (Kirk et al., arXiv 2111.09794).

A variation names factors, such as colour or mass, each with a range. A context fixes their values for one episode.
"""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfrl.errors import TfrlError

TRAIN, TEST, BEYOND = "train", "test", "beyond"
FARTHEST = 1.5  # Contexts beyond a range reach this many times as far.
BACKGROUNDS = ("background", "background_hard")
# Each factor's default range, and its largest.
_FACTORS = {
    "color": (0.35, 1.0),
    "camera": (10.0, 60.0),
    "lighting": (1.0, 4.0),
    **dict.fromkeys(BACKGROUNDS, (1.0, 1.0)),
    "mass": (0.5, 10.0),
    "friction": (0.5, 10.0),
    "gear": (0.5, 10.0),
    "reward": (0.5, 1.0),
    "own": (1.0, math.inf),
}
# The colours have the standard deviations of DMControl's generalisation benchmark, 0.1 and 0.2.
_PRESETS = {"color_easy": "color:0.17", "color_hard": "color:0.35", "dynamics": "mass+friction+gear"}


class Context(NamedTuple):
    """One of a split's contexts. Each split has a random stream of its own, so no context is in two of them."""

    split: str
    number: int
    seen: frozenset[int] = frozenset()  # Fingerprints of the background files that it must not show.

    def random(self, name: str) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(f"{self.split} {name}".encode()), self.number])

    def draw(self, name: str, *shape: int) -> np.ndarray:
        """Shares of a range: within ±1, or in the split `BEYOND` all outside that."""
        shares = self.random(name).uniform(-1, 1, shape)
        return np.sign(shares) + (FARTHEST - 1) * shares if self.split == BEYOND else shares


Change = Callable[[Context], None]  # Makes the next episode take place in a context.


class Selection(NamedTuple):
    """Which contexts an environment's episodes take place in."""

    split: str = TRAIN
    number: int | None = None  # Always this one. Otherwise each episode's seed picks one.
    seen: frozenset[int] = frozenset()

    def context(self, seed: int, training_contexts: int) -> Context:
        drawn = seed % training_contexts if self.split == TRAIN else seed
        return Context(self.split, drawn if self.number is None else self.number, self.seen)


@dataclass(frozen=True)
class Variation:
    ranges: Mapping[str, float]
    folder: Path | None = None  # Of backgrounds. Without one they are generated.

    @classmethod
    def parse(cls, text: str | None) -> "Variation":
        """From text such as 'color_easy+mass:0.2'. A background's folder takes the rest of the text."""
        ranges: dict[str, float] = {}
        while text:
            name, _, argument = text.partition("+")[0].partition(":")
            if name in BACKGROUNDS and argument:
                return cls(ranges | {name: 1.0}, Path(text.partition(":")[2]).expanduser().absolute())
            if name in _PRESETS and not argument:
                ranges |= cls.parse(_PRESETS[name]).ranges
            else:
                ranges[name] = _checked_range(name, argument)
            text = text.partition("+")[2]
        return cls(ranges)

    def __str__(self) -> str:
        parts = [f"{name}:{size!r}" for name, size in self.ranges.items() if name not in BACKGROUNDS]
        if self.background:
            parts.append(f"{self.background}:{self.folder}" if self.folder else self.background)
        return "+".join(parts)

    @property
    def background(self) -> str | None:
        return next((name for name in reversed(BACKGROUNDS) if name in self.ranges), None)

    def restricted_to(self, other: "Variation") -> "Variation":
        """Only the factors that `other` has too."""
        ranges = {name: size for name, size in self.ranges.items() if name in other.ranges}
        return Variation(ranges, self.folder if self.background in ranges else None)

    def widened_to(self, other: "Variation") -> "Variation":
        """The same factors, each with the larger of the two ranges."""
        return Variation(
            {name: max(size, other.ranges.get(name, 0)) for name, size in self.ranges.items()}, self.folder
        )


def _checked_range(name: str, argument: str) -> float:
    if name not in _FACTORS:
        raise TfrlError(
            f"{name!r} is no factor of a variation. Join any of {', '.join(_FACTORS)} with +, each with a range if "
            f"you like, as in mass:0.2. {', '.join(_PRESETS)} stand for some of them."
        )
    default, largest = _FACTORS[name]
    try:
        size = float(argument or default)
    except ValueError:
        size = math.nan
    if not (0 < size <= largest and math.isfinite(size)):
        raise TfrlError(f"The range of {name} must be a number above 0 and at most {largest:g}, not {argument!r}.")
    return size
