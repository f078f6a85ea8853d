"""The runs on one kind of task, whose scores can be put on one scale and pooled."""

import collections
import csv
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfrl.envs.atari_scores import human_normalized
from tfrl.reports import statistics
from tfrl.reports.runs import Result
from tfrl.reports.statistics import Estimate

MOST_DRAWN = 10  # Methods in one figure.
_CURVE_POINTS, _MOST_POINTS = 21, 200
_SCALES = {
    "DMControl": "the return over 1,000",
    "Atari": "human-normalised: 0 is random play and 1 a person's",
    "Other tasks": "scaled so that each task's lowest evaluation in this report is 0, and its highest is 1",
}


def suites(results: Sequence[Result]) -> list["Suite"]:
    members = collections.defaultdict(list)
    for result in results:
        if result.env:
            kind = "Atari" if human_normalized(result.env, 0) else "Other tasks"
            members["DMControl" if result.env.startswith("dmc:") else kind].append(result)
    return [Suite(name, members[name]) for name in _SCALES if name in members]


class Suite:
    """Statistics pool the tasks that every method has finished, with as many seeds for each of a method's tasks."""

    def __init__(self, name: str, results: Sequence[Result]) -> None:
        self.name, self.scale, self.tasks = name, _SCALES[name], sorted({result.env for result in results})
        self.planned = collections.Counter((result.method, result.env) for result in results)
        self.finished: dict[tuple[str, str], list[Result]] = {cell: [] for cell in self.planned}
        self._extremes = {task: [np.inf, -np.inf] for task in self.tasks}
        for result in filter(lambda each: each.finished, results):
            self.finished[result.method, result.env].append(result)
            low, high = self._extremes[result.env]
            self._extremes[result.env] = [min(low, result.returns.min()), max(high, result.returns.max())]
        scored = list(dict.fromkeys(method for (method, _), runs in self.finished.items() if runs))
        self.pooled = [t for t in self.tasks if scored and all(self.finished.get((method, t)) for method in scored)]

        self._runs = {method: self._matrix(method) for method in scored if self.pooled}
        self.scores = {
            method: np.array([[self._normalized(run.env, run.score) for run in seed] for seed in runs])
            for method, runs in self._runs.items()
        }
        self.aggregates = {method: statistics.aggregates(scores) for method, scores in self.scores.items()}
        ranked = sorted(self.aggregates, key=lambda method: -float(self.aggregates[method]["IQM"].value)) or scored
        self.methods = list(dict.fromkeys([*ranked, *(method for method, _ in self.planned)]))
        self.drawn = ranked[:MOST_DRAWN]

    def budgets(self, method: str) -> list[int]:
        return sorted({run.budget for task in self.tasks for run in self.finished.get((method, task), [])})

    @functools.cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        pairs = itertools.combinations(self.drawn if self.pooled else [], 2)
        return {(x, y): statistics.improvement(self.scores[x], self.scores[y]) for x, y in pairs}

    def profiles(self) -> tuple[np.ndarray, dict[str, Estimate]]:
        everything = np.concatenate([self.scores[method].ravel() for method in self.drawn])
        # A few Atari scores are many times a person's, and would squeeze the rest into a corner.
        thresholds = np.linspace(min(everything.min(), 0), max(np.percentile(everything, 95), 1), 101)
        return thresholds, {method: statistics.profile(self.scores[method], thresholds) for method in self.drawn}

    def iqm_curve(self, method: str) -> tuple[np.ndarray, Estimate]:
        """Over shares of each run's own budget, from where all of them have been evaluated."""
        runs = self._runs[method]
        shares = np.unique(
            np.linspace(min(max(r.steps[0] / r.budget for seed in runs for r in seed), 1), 1, _CURVE_POINTS)
        )
        curves = [[self._normalized(r.env, _at(r, shares * r.budget)) for r in seed] for seed in runs]
        return shares, statistics.iqm_curve(np.array(curves))

    def curve(self, method: str, task: str) -> tuple[np.ndarray, Estimate]:
        runs = self.finished[method, task]
        steps = np.unique(np.clip(runs[0].steps, max(run.steps[0] for run in runs), None).clip(None, runs[0].budget))
        steps = steps[::-1][:: -(-len(steps) // _MOST_POINTS)][::-1]
        return steps, statistics.mean_curve(np.array([_at(run, steps) for run in runs]))

    def published(self) -> dict[tuple[str, int, str], dict[str, str]]:
        """For each (method, budget, source), its scores on those tasks that were run here with that budget."""
        ours = {(task, run.budget) for (_, task), runs in self.finished.items() for run in runs if run.is_standard}
        found: dict[tuple[str, int, str], dict[str, str]] = collections.defaultdict(dict)
        with (Path(__file__).parent / "published.csv").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if (row["env"], int(row["env_steps"])) in ours:
                    found[row["method"], int(row["env_steps"]), row["source"]][row["env"]] = row["score"]
        return found

    def _matrix(self, method: str) -> list[Sequence[Result]]:
        """[seeds, tasks]. A task with more seeds than the others gives its lowest ones."""
        columns = [self.finished[method, task] for task in self.pooled]
        seeds = min(map(len, columns))
        for spare in (run for column in columns for run in column[seeds:]):
            spare.note = f"Not in the pooled statistics, where this method has {seeds} of each task's seeds."
        return list(zip(*columns, strict=False))

    def _normalized(self, task: str, returns: float | np.ndarray) -> float | np.ndarray:
        if self.name == "DMControl":
            return returns / 1000
        if self.name == "Atari":
            return human_normalized(task, returns)["human_normalized"]  # type: ignore[arg-type]
        low, high = self._extremes[task]
        return (returns - low) / ((high - low) or 1)


def _at(run: Result, steps: np.ndarray) -> np.ndarray:
    """A run may pass its budget by a few steps. Its last evaluation counts as that of the budget."""
    return np.interp(steps, np.minimum(run.steps, run.budget), run.returns)
