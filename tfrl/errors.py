"""Errors that the command line shows without a traceback, and the checks that raise them."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class TfrlError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message  # Gin re-raises a stand-in, which has no `args` and adds gin's calls to its text.


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after its progress was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def check_whole(owner: object, minimum: int, **settings: object) -> None:
    """Require whole numbers. Gin reads `1e5` as a float, which would fail far from its cause."""
    for name, value in settings.items():
        valid = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum
        _require(valid, owner, name, value, f"a whole number of at least {minimum}")


def check_sizes(owner: object, **settings: object) -> None:
    """Require lists of positive whole numbers."""
    for name, values in settings.items():
        valid = isinstance(values, list | tuple) and all(isinstance(v, Integral) and int(v) > 0 for v in values)
        _require(valid, owner, name, values, "a list of positive whole numbers")


def check_range(owner: object, low: float, high: float, /, **settings: object) -> None:
    for name, value in settings.items():
        valid = isinstance(value, Real) and low <= float(value) <= high
        _require(valid, owner, name, value, f"a number from {low:g} to {high:g}")


def check_positive(owner: object, **settings: object) -> None:
    for name, value in settings.items():
        _require(isinstance(value, Real) and 0 < float(value) < math.inf, owner, name, value, "a number above 0")


def check_text(owner: object, **settings: object) -> None:
    for name, value in settings.items():
        _require(isinstance(value, str), owner, name, value, "text in quotes")


def check_choice(owner: object, choices: Collection[object], **settings: object) -> None:
    for name, value in settings.items():
        _require(value in choices, owner, name, value, "one of " + ", ".join(map(repr, choices)))


def check_parts(owner: object, kind: type, example: str, **settings: object) -> None:
    """Require lists of instances. In gin, `@Shift` is the class and `@Shift()` an instance."""
    for name, parts in settings.items():
        valid = isinstance(parts, list | tuple) and all(isinstance(part, kind) for part in parts)
        _require(valid, owner, name, parts, f"a list such as [@{example}()], with the parentheses")


def check_part(owner: object, kind: type, example: str = "", **settings: object) -> None:
    """Require an instance, or None."""
    for name, part in settings.items():
        valid = part is None or isinstance(part, kind)
        _require(
            valid, owner, name, part, f"None or a part such as @{example or kind.__name__}(), with the parentheses"
        )


def given(**settings: object) -> dict[str, object]:
    """The settings that are not None, for the checks above."""
    return {name: value for name, value in settings.items() if value is not None}


def _require(valid: bool, owner: object, name: str, value: object, expected: str) -> None:
    if not valid:
        import gin  # Not at the top, where --help would wait for it.

        known = gin.config._inverse_lookup(type(owner))  # Users write `Replay`, not the class's name. Gin is pinned.
        raise TfrlError(f"{known.name if known else type(owner).__name__}.{name} must be {expected}, not {value!r}.")
