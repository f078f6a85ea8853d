"""Finding the runs under a directory, how each stands, and which of them are one method."""

import collections
import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tfrl.envs.atari_scores import canonical
from tfrl.errors import TfrlError
from tfrl.experiments.study import PLAN, Study
from tfrl.training.run_directory import RunDirectory

FINISHED, UNFINISHED, FAILED, NOT_STARTED = "finished", "unfinished", "failed", "not started"
DAMAGED, REPEATED = "damaged", "repeated"
_NOT_THE_METHOD = {"Run.env", "Run.seed", "Run.replicas", "Run.replay_server", "Run.checkpoint_seconds"}
_NOT_THE_METHOD |= {"Run.eval_every", "Run.interim_episodes", "Run.eval_envs", "Run.small_preset"}


@dataclass
class Result:
    path: str  # From the report's directory.
    method: str = ""
    env: str = ""
    seed: int = 0
    budget: int = 0
    status: str = NOT_STARTED
    note: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    steps: np.ndarray = field(default_factory=lambda: np.zeros(0))
    returns: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def finished(self) -> bool:
        return self.status == FINISHED

    @property
    def is_standard(self) -> bool:
        """Whether it played the plain task, and its budget counts that task's steps."""
        return all(self.settings.get(name, "None") == "None" for name in ("Run.dataset", "Environment.variation"))

    @property
    def score(self) -> float:
        """The last evaluation, never the best."""
        return float(self.returns[-1])


def find(root: Path) -> list[Result]:
    """Every run, and every one that a sweep has planned."""
    found: dict[Path, Result] = {}
    for folder, is_sweep in _walk(root):
        if is_sweep:
            for path, entry in Study(folder).entries().items():
                status, note = (FAILED, entry["error"]) if "error" in entry else (NOT_STARTED, "")
                facts = entry["config"], canonical(entry["env"]), entry["seed"], entry["env_steps"], status, note
                found[folder / path] = Result(os.path.relpath(folder / path, root), *facts)
        else:
            _read(RunDirectory(folder), found.setdefault(folder, Result(os.path.relpath(folder, root))))
    if not found:
        raise TfrlError(f"There is no run or sweep in {root}. Check --root_dir.")
    results = list(found.values())
    _name_methods(results)
    _mark_repeats(results)
    return sorted(results, key=lambda result: (result.method, result.env, result.seed))


def _walk(root: Path) -> Iterator[tuple[Path, bool]]:
    """Sweeps come before their runs. Links are followed, so a study can be put together from several places."""
    visited = set()
    for folder, children, names in os.walk(root, followlinks=True):
        is_run, is_new = "run.json" in names or "eval.csv" in names, os.path.realpath(folder) not in visited
        visited.add(os.path.realpath(folder))
        children[:] = sorted(children) if is_new and not is_run else []
        if is_new and (is_run or PLAN in names):
            yield Path(folder), not is_run


def _read(directory: RunDirectory, result: Result) -> None:
    try:
        record = directory.record()
        result.method, result.env, result.seed = (
            result.method or record["config"],
            canonical(record["env"]),
            record["seed"],
        )
        result.budget, result.settings = max(result.budget, record["env_steps"]), record["settings"]
        if directory.evaluations.exists():
            with directory.evaluations.open(encoding="utf-8-sig", newline="") as file:
                rows = [(float(row["env_steps"]), float(row["return_mean"])) for row in csv.DictReader(file)]
            result.steps, result.returns = np.asarray_chkfinite(rows).reshape(-1, 2).T
    except (TfrlError, OSError, KeyError, ValueError, TypeError, csv.Error) as error:
        expected = (
            "It needs tfrl's run.json, and an eval.csv of finite numbers under tfrl's header, separated by commas"
        )
        result.status, result.note = DAMAGED, f"{expected}: {error!r}"
        return
    if len(result.steps) and result.steps[-1] >= result.budget:
        result.status, result.note = FINISHED, ""
    elif result.status != FAILED:
        result.status = UNFINISHED


def _name_methods(results: list[Result]) -> None:
    """Runs of one config are different methods if, on some task, their settings differ."""
    values: dict[tuple[str, str, str], set[str]] = collections.defaultdict(set)
    for result in results:
        for name, value in result.settings.items() if result.finished else ():
            values[result.method, result.env, name].add(value)
    differing = collections.defaultdict(set)
    for (method, _, name), seen in values.items():
        if len(seen) > 1 and name not in _NOT_THE_METHOD:
            differing[method].add(name)
    for result in results:
        named = [
            f"{name}={result.settings[name]}" for name in sorted(differing[result.method]) if name in result.settings
        ]
        result.method = ", ".join([result.method, *named])


def _mark_repeats(results: list[Result]) -> None:
    first: dict[tuple[str, str, int], Result] = {}
    for result in filter(lambda each: each.finished, results):
        if (original := first.setdefault((result.method, result.env, result.seed), result)) is not result:
            result.status, result.note = REPEATED, f"It has the settings and seed of {original.path}."
