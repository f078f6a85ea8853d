"""From a sweep's configs, tasks, seeds and grid to its runs."""

import hashlib
import io
import itertools
import tokenize
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gin

from tfrl import files
from tfrl.config import Config, run_bindings
from tfrl.envs.atari_scores import RANDOM_AND_HUMAN
from tfrl.errors import TfrlError
from tfrl.training.run import Run

_CONTROL = ("finger-spin", "cartpole-swingup", "reacher-easy", "cheetah-run", "walker-walk", "ball_in_cup-catch")
SUITES = {"dmc100k": [f"dmc:{task}" for task in _CONTROL], "atari100k": [f"atari:{game}" for game in RANDOM_AND_HUMAN]}
_MOST_RUNS = 100_000


class Planned(NamedTuple):
    path: str  # Within the sweep's directory.
    entry: dict[str, Any]  # For sweep.json. It has an `error` if the config does not load.
    flags: list[str]  # Of `tfrl train`.
    fingerprint: str = ""  # Of every setting, those of included files too.
    replicas: int = 1


def plan(
    configs: Sequence[str],
    envs: Sequence[str | None],
    seeds: Sequence[int],
    grid: Sequence[str],
    bindings: Sequence[str],
    run: dict[str, Any],
) -> list[Planned]:
    """Seeds come outermost, so a sweep that is stopped early has covered everything evenly.

    Args:
        configs: Each is a gin file, or several joined by +.
        envs: Names, or suites of them. None is each config's own.
        grid: Lines of gin whose values are lists to choose from.
        run: Settings of `Run` that all share.
    """
    tasks = list(dict.fromkeys(task for env in envs for task in SUITES.get(env or "", [env])))
    axes, count = [choices(line) for line in grid], len(configs) * len(tasks) * len(seeds)
    for axis in axes:
        count *= len(axis)
    if not 0 < count <= _MOST_RUNS:
        raise TfrlError(f"This sweep has {count:,} runs, and must have from 1 to {_MOST_RUNS:,}.")
    cells = [
        _cell(config, chosen, task, [*bindings, *chosen, *run_bindings(run | {"env": task})])
        for config, chosen, task in itertools.product(configs, itertools.product(*axes), tasks)
    ]
    if len({cell.path for cell in cells}) < len(cells):
        twice = next(cell.path for cell in cells if sum(other.path == cell.path for other in cells) > 1)
        raise TfrlError(f"Two parts of this sweep would both go to {twice}. Rename a config, or drop a repeat.")
    return [
        cell._replace(
            path=f"{cell.path}/seed{seed}", entry=cell.entry | {"seed": seed}, flags=[*cell.flags, f"--seed={seed}"]
        )
        for seed in dict.fromkeys(seeds)
        for cell in cells
    ]


def choices(line: str) -> list[str]:
    """From 'Learning.rate=[1e-3, 3e-4]' to one binding for each value, as the user wrote it."""
    name, _, text = (part.strip() for part in line.partition("="))
    cuts, depth = [0], 0
    try:
        for token in tokenize.generate_tokens(io.StringIO(text := text.replace("\n", " ")).readline):
            if token.type == tokenize.OP:
                depth += (token.string in "([{") - (token.string in ")]}")
                if (token.string, depth) in ((",", 1), ("]", 0)):
                    cuts.append(token.start[1])
                if depth == 0:
                    break
    except tokenize.TokenError:
        cuts = [0]
    values = [value for start, end in itertools.pairwise(cuts) if (value := text[start + 1 : end].strip())]
    if not (name and text.startswith("[") and cuts[-1] == len(text) - 1 and values):
        raise TfrlError(
            f"A grid is a setting and a list of its values, such as 'Learning.rate=[1e-3, 3e-4]', not {line!r}."
        )
    return [f"{name}={value}" for value in values]


def _cell(config: str, chosen: Sequence[str], env: str | None, bindings: Sequence[str]) -> Planned:
    gin_files = [config] if Path(config).is_file() else config.split("+")
    name = ", ".join(["+".join(Path(file).stem for file in gin_files), *chosen])
    flags = [*(f"--gin_file={file}" for file in gin_files), *(f"--gin_bindings={line}" for line in bindings)]
    entry: dict[str, Any] = {"config": name, "env": env or "", "env_steps": 1}
    try:
        Config(gin_files, bindings)
        run, fingerprint = Run(), hashlib.sha256(gin.config_str().encode()).hexdigest()[:16]
        cell = Planned("", entry | {"env": run.env, "env_steps": run.env_steps}, flags, fingerprint, run.replicas)
    except TfrlError as error:
        cell = Planned("", entry | {"error": error.message}, flags)
    return cell._replace(
        path=f"{files.plain_word(name.replace(', ', '-'))}/{files.plain_word(cell.entry['env']) or 'task'}"
    )
