"""A suite's figures, as SVG."""

import io
import textwrap
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.ticker import EngFormatter, PercentFormatter

from tfrl import plots
from tfrl.reports.statistics import Estimate
from tfrl.reports.suite import Suite

_STYLE: Any = {
    "text.parse_math": False,  # Names are text, whatever dollar signs they hold.
    "svg.fonttype": "none",
    "svg.hashsalt": "tfrl",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
}


def colors(suite: Suite) -> dict[str, str]:
    palette: Any = matplotlib.colormaps["tab10"]
    return {method: matplotlib.colors.to_hex(palette(i)) for i, method in enumerate(suite.drawn)}


def pooled(suite: Suite) -> dict[str, str]:
    """By name. Empty if no task is common to all methods."""
    if not suite.pooled:
        return {}
    with matplotlib.rc_context(_STYLE):
        thresholds, profiles = suite.profiles()
        over_thresholds = {method: (thresholds, profile) for method, profile in profiles.items()}
        over_time = {method: suite.iqm_curve(method) for method in suite.drawn}
        figures = {
            "aggregates": _aggregates(suite),
            "iqm": _lines(suite, over_time, "Sample efficiency", "Share of the budget", "IQM", PercentFormatter(1)),
            "profiles": _lines(suite, over_thresholds, "Performance profiles", "Score τ", "Share of runs above τ"),
        }
        return figures | ({"improvement": _improvement(suite)} if suite.improvements else {})


def task_curves(suite: Suite) -> dict[str, str]:
    with matplotlib.rc_context(_STYLE):
        return {
            task: _lines(suite, curves, task, "Environment steps", "Return", EngFormatter(sep=""))
            for task in suite.tasks
            if (curves := {m: suite.curve(m, task) for m in suite.drawn if suite.finished.get((m, task))})
        }


def _lines(
    suite: Suite, curves: Mapping[str, tuple[np.ndarray, Estimate]], title: str, x: str, y: str, ticks: Any = None
) -> str:
    names = [_label(method, 55) for method in curves]
    columns = 3 if max(map(len, names)) <= 16 else 1
    figure = plots.figure(4.4, 3 + 0.18 * -(-sum(name.count("\n") + 1 for name in names) // columns))
    axes, color, lines = figure.add_subplot(title=_label(title, 50), xlabel=x, ylabel=y), colors(suite), []
    for method, (places, (value, low, high)) in curves.items():
        lines += axes.plot(places, value, color=color[method], marker="o" if len(places) < 3 else None)
        axes.fill_between(places, low, high, color=color[method], alpha=0.15, linewidth=0)
        if len(places) == 1:
            axes.vlines(places, low, high, color[method])
    if ticks:
        axes.xaxis.set_major_formatter(ticks)
    # Labels that are passed in are kept even if they start with an underscore.
    figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=8)
    return _svg(figure)


def _aggregates(suite: Suite) -> str:
    figure = plots.figure(9, 0.8 + 0.35 * len(suite.drawn))
    names = suite.aggregates[suite.drawn[0]]
    for axes, name in zip(figure.subplots(1, len(names), sharey=True), names, strict=True):
        _intervals(axes, suite, {method: suite.aggregates[method][name] for method in suite.drawn})
        axes.set(title=name, xlabel="Score")
    return _svg(figure)


def _improvement(suite: Suite) -> str:
    best, *others = suite.drawn
    figure = plots.figure(4.4, 1.3 + 0.35 * len(others))
    axes = figure.add_subplot(xlabel="Probability of improvement", xlim=(-0.02, 1.02))
    figure.suptitle(_label(f"{best}, over", 50))
    _intervals(axes, suite, {method: suite.improvements[best, method] for method in others})
    axes.axvline(0.5, color="0.4", linestyle=":")
    return _svg(figure)


def _intervals(axes: Any, suite: Suite, estimates: Mapping[str, Estimate]) -> None:
    for row, (method, (value, low, high)) in enumerate(estimates.items()):
        axes.plot([low, high], [row, row], color=colors(suite)[method], linewidth=9, alpha=0.6, solid_capstyle="butt")
        axes.plot(value, row, "k|", markersize=11)
    axes.set_yticks(range(len(estimates)), [_label(method, 28) for method in estimates])
    axes.set_ylim(len(estimates) - 0.4, -0.6)


def _label(name: str, width: int) -> str:
    return textwrap.fill("".join(c if c.isprintable() else "?" for c in name), width, max_lines=3, placeholder="…")


def _svg(figure: Any) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
