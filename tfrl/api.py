"""The commands, as functions. TensorFlow is imported only once one is called."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tfrl import runtime
from tfrl.errors import TfrlError

if TYPE_CHECKING:
    from tfrl.training.prompting import Task

PathLike = str | os.PathLike[str]
Env = str | Callable[[], Any]


def train(
    gin_file: PathLike | Sequence[PathLike],
    *,
    env: Env | None = None,
    seed: int | None = None,
    env_steps: int | None = None,
    root_dir: PathLike | None = None,
    dataset: PathLike | None = None,
    gin_bindings: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Train, or resume the run in `root_dir`. Returns `root_dir` and the last row of its eval.csv.

    Args:
        gin_file: A config or several: paths, or names of shipped ones such as 'drq.gin'.
        env: A name such as 'dmc:finger-spin', or a module's top-level function that returns an environment.
        seed: Overrides `Run.seed`.
        env_steps: Overrides `Run.env_steps`, the budget in simulator steps.
        root_dir: The run's directory. By default it is under runs/, named after the config, task and seed.
        dataset: A folder of episodes to learn from offline. `env_steps` then counts updates.
        gin_bindings: Lines of gin, applied after the files.
    """
    files = [gin_file] if isinstance(gin_file, str | os.PathLike) else list(gin_file)
    bindings = [gin_bindings] if isinstance(gin_bindings, str) else list(gin_bindings)
    overrides = {"env": _env_name(env), "seed": seed, "env_steps": env_steps, "dataset": dataset and os.fspath(dataset)}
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
    z: Any = None,
) -> dict[str, Any]:
    """Score a run's exported policy. Returns `env`, `return_mean`, `return_std` and `episodes`.

    On the 26 games of Atari 100k it also returns `human_normalized`.

    Args:
        root_dir: The run's directory.
        episodes: How many to play.
        env: Another environment with the same observations and actions. A zero-shot run is prompted for its task.
        seed: Picks the episodes. By default they are those of the run's own evaluations.
        video: A .gif file to write the first episode to.
        z: For a zero-shot run, the task to act on, such as `prompt(...).z`. The score is still the environment's.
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

    return scoring.evaluate(directory, episodes, _env_name(env), seed, video, z)


def prompt(
    root_dir: PathLike,
    *,
    env: Env | None = None,
    reward: Callable[[Any], Any] | None = None,
    samples: tuple[Any, Any] | None = None,
    goal: Any = None,
) -> "Task":
    """Get a zero-shot run's policy for a task, with no more learning. Name the task in exactly one way.

    Args:
        root_dir: The run's directory.
        env: An environment of the same body, such as 'dmc:walker-run'.
        reward: A function from states [N, D] to their rewards [N]. It is given a sample of the run's dataset.
        samples: States [N, D] and their rewards [N]. The states should be spread as the dataset's are.
        goal: A state [D] to reach.
    """
    from tfrl.training.run_directory import RunDirectory

    if sum(way is not None for way in (env, reward, samples, goal)) != 1:
        raise TfrlError("Name the task in exactly one way: by env, by goal, or from Python by reward or samples.")
    directory = RunDirectory(root_dir)
    directory.record()
    runtime.prepare()
    from tfrl import device
    from tfrl.training.prompting import Task

    device.start(pixels=False)
    task = Task(directory)
    if name := _env_name(env):
        task.aim_at_env(name)
    elif reward:
        task.aim_at_function(reward)
    elif samples is not None:
        task.aim_at_samples(*samples)
    else:
        task.aim_at_goal(goal)
    return task


def _env_name(env: Env | None) -> str | None:
    if env is None or isinstance(env, str):
        return env
    name = getattr(env, "__qualname__", "")
    if not name.isidentifier():
        raise TfrlError(f"env must be a name, or a module's top-level function so that the run can name it, not {env}.")
    return f"py:{env.__module__}:{name}"
