"""The commands, as functions. TensorFlow is imported only once one is called."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from tfrl import runtime
from tfrl.errors import TfrlError

PathLike = str | os.PathLike[str]
Env = str | Callable[[], Any]


def train(
    gin_file: PathLike | Sequence[PathLike],
    *,
    env: Env | None = None,
    seed: int | None = None,
    env_steps: int | None = None,
    root_dir: PathLike | None = None,
    gin_bindings: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Train, or resume the run in `root_dir`. Returns `root_dir` and the last row of its eval.csv.

    Args:
        gin_file: A config or several: paths, or names of shipped ones such as 'drq.gin'.
        env: A name such as 'dmc:finger-spin', or a module's top-level function that returns an environment.
        seed: Overrides `Run.seed`.
        env_steps: Overrides `Run.env_steps`, the budget in simulator steps.
        root_dir: The run's directory. By default it is under runs/, named after the config, task and seed.
        gin_bindings: Lines of gin, applied after the files.
    """
    files = [gin_file] if isinstance(gin_file, str | os.PathLike) else list(gin_file)
    bindings = [gin_bindings] if isinstance(gin_bindings, str) else list(gin_bindings)
    overrides = {"env": _env_name(env), "seed": seed, "env_steps": env_steps}
    bindings += [f"Run.{name} = {value!r}" for name, value in overrides.items() if value is not None]
    runtime.prepare()
    from tfrl.training import session

    return session.train(files, bindings, root_dir)


def evaluate(
    root_dir: PathLike,
    *,
    episodes: int = 10,
    env: Env | None = None,
    seed: int | None = None,
    video: PathLike | None = None,
) -> dict[str, Any]:
    """Score a run's exported policy. Returns `env`, `return_mean`, `return_std` and `episodes`.

    On the 26 games of Atari 100k it also returns `human_normalized`.

    Args:
        root_dir: The run's directory.
        episodes: How many to play.
        env: Another environment with the same observations and actions.
        seed: Picks the episodes. By default they are those of the run's own evaluations.
        video: A .gif file to write the first episode to.
    """
    from tfrl.training.run_directory import RunDirectory

    if episodes < 1 or (seed or 0) < 0:
        raise TfrlError(f"episodes must be at least 1 and seed at least 0, not {episodes} and {seed}.")
    if video and not os.fspath(video).lower().endswith(".gif"):
        raise TfrlError(f"Videos are GIFs, so {os.fspath(video)!r} must end in .gif.")
    directory = RunDirectory(root_dir)
    directory.record()
    runtime.prepare()
    from tfrl.training import scoring

    return scoring.evaluate(directory, episodes, _env_name(env), seed, video)


def _env_name(env: Env | None) -> str | None:
    if env is None or isinstance(env, str):
        return env
    name = getattr(env, "__qualname__", "")
    if not name.isidentifier():
        raise TfrlError(f"env must be a name, or a module's top-level function so that the run can name it, not {env}.")
    return f"py:{env.__module__}:{name}"
