"""Writing the report: one page that needs no other file, with its tables and figures beside it."""

import base64
import collections
import math
import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import tfrl
from tfrl import files
from tfrl.errors import TfrlError
from tfrl.reports import figures, runs
from tfrl.reports.statistics import RESAMPLES, Estimate
from tfrl.reports.suite import Suite, suites
from tfrl.reports.tables import tables

_MARK = b'<meta name="generator" content="tfrl'


def write(root: Path) -> dict[str, Any]:
    results, folder = runs.find(root), root / "report"
    page = folder / "index.html"
    if folder.is_file() or (any(folder.glob("*")) and not (page.is_file() and _MARK in page.read_bytes())):
        raise TfrlError(f"{folder} holds something other than a report. Move it away.")
    groups = suites(results)
    sections = [(suite, figures.pooled(suite), figures.task_curves(suite)) for suite in groups]
    statuses = collections.Counter(result.status for result in results)
    template = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    template.filters |= {"embedded": _embedded, "interval": _interval, "number": _number}
    text = template.get_template("page.html").render(
        title=root.resolve().name,
        version=tfrl.__version__,
        results=results,
        statuses=statuses,
        sections=sections,
        resamples=RESAMPLES,
        cell=_cell,
        colors=figures.colors,
    )

    contents = {"index.html": text, **tables(results, groups)}
    for suite, pooled, curves in sections:
        named = {f"{suite.name} {name}": svg for name, svg in pooled.items()} | curves
        contents |= {f"figures/{files.plain_word(name)}.svg": svg for name, svg in named.items()}
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with files.new_file(folder / name) as draft:
            draft.write_bytes(content.encode(errors="replace"))
    for path in set(folder.glob("figures/*.svg")) - {folder / name for name in contents}:
        path.unlink()
    return {
        "page": os.fspath(page),
        "runs": len(results),
        **{name.replace(" ", "_"): n for name, n in statuses.items()},
    }


def _embedded(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _interval(estimate: Estimate) -> str:
    value, low, high = map(float, estimate)
    return f"{value:.3f}" if math.isnan(low) else f"{value:.3f} ({low:.3f} to {high:.3f})"


def _number(value: Any) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _cell(suite: Suite, method: str, task: str) -> tuple[str, str, bool]:
    """The mean and spread of the finished runs, their count, and whether others are missing from it."""
    planned, scores = suite.planned[method, task], [run.score for run in suite.finished.get((method, task), [])]
    if not scores:
        return "", f"0 of {planned}" if planned else "", planned > 0
    spread = f" ± {_number(np.std(scores, ddof=1))}" if len(scores) > 1 else ""
    count = f"{len(scores)} of {planned}" if len(scores) < planned else str(planned)
    return _number(np.mean(scores)) + spread, count, len(scores) < planned
