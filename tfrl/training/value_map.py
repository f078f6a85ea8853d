"""A picture of a value function over a floor plan."""

from pathlib import Path

import numpy as np

from tfrl import plots
from tfrl.envs.sources import FloorPlan
from tfrl.errors import TfrlError

_FORMATS = (".png", ".svg", ".pdf")


def draw_value_map(values: np.ndarray, plan: FloorPlan, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise TfrlError(f"A value map's name must end in one of {', '.join(_FORMATS)}, and {path} does not.")
    figure = plots.figure(4.6, 3.8)
    axes = figure.add_subplot(facecolor="0.75")
    figure.colorbar(axes.imshow(np.ma.masked_array(values, ~plan.free), extent=plan.extent), label="Value")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
