"""Matplotlib, which is optional."""

from typing import Any

from tfrl.errors import TfrlError


def figure(width: float, height: float) -> Any:
    """A new figure, in inches, that needs no screen."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise TfrlError("Plots need Matplotlib. In tfrl's checkout, run: pip install '.[plots]'") from error
    return Figure(figsize=(width, height), layout="constrained")
