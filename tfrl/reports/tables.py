"""A report's numbers as CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

from tfrl.reports.runs import Result
from tfrl.reports.statistics import Estimate
from tfrl.reports.suite import Suite


def tables(results: Sequence[Result], suites: Sequence[Suite]) -> dict[str, str]:
    """By file name. Only a finished run has a `score`."""
    return {
        "runs.csv": _csv(
            "run,method,env,seed,env_steps,status,score,note",
            (
                (r.path, r.method, r.env, r.seed, r.budget, r.status, r.score if r.finished else "", r.note)
                for r in results
            ),
        ),
        "curves.csv": _csv(
            "run,method,env,seed,status,env_steps,return_mean",
            (
                (r.path, r.method, r.env, r.seed, r.status, int(steps), value)
                for r in results
                for steps, value in zip(r.steps.tolist(), r.returns.tolist(), strict=True)
            ),
        ),
        "aggregates.csv": _csv(
            "suite,method,seeds,tasks,statistic,value,low,high",
            (
                (suite.name, method, *suite.scores[method].shape, name, *_numbers(estimate))
                for suite in suites
                for method, estimates in suite.aggregates.items()
                for name, estimate in estimates.items()
            ),
        ),
        "improvement.csv": _csv(
            "suite,method,over,probability,low,high",
            (
                (suite.name, *pair, *_numbers(estimate))
                for suite in suites
                for pair, estimate in suite.improvements.items()
            ),
        ),
    }


def _numbers(estimate: Estimate) -> list[float | str]:
    return ["" if math.isnan(number) else float(number) for number in estimate]


def _csv(header: str, rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header.split(","), *([_inert(cell) for cell in row] for row in rows)])
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
