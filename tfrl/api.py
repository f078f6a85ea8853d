"""The commands, as functions. TensorFlow is imported only once one is called."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfrl import runtime
from tfrl.errors import TfrlError
from tfrl.training.run_directory import RunDirectory

if TYPE_CHECKING:
    from tfrl.config import Config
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
    start_from: PathLike | None = None,
    replay_server: str | None = None,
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
        start_from: Another run's directory, whose encoder this one starts with. `Transfer` has the other choices.
        replay_server: 'HOST:PORT' of `serve_replay`. The run then only learns, and `collect` plays.
        gin_bindings: Lines of gin, applied after the files.
    """
    paths = _paths(dataset=dataset, start_from=start_from)
    overrides = {"env": _env_name(env), "seed": seed, "env_steps": env_steps, "replay_server": replay_server, **paths}
    loaded = _load(gin_file, gin_bindings, overrides)
    from tfrl import session

    return session.train(loaded, root_dir)


def serve_replay(
    gin_file: PathLike | Sequence[PathLike],
    *,
    env: Env | None = None,
    root_dir: PathLike | None = None,
    port: int = 8008,
    interface: str = "lo",
    gin_bindings: str | Sequence[str] = (),
) -> None:
    """Serve the replay of a distributed run, until a signal raises `Interrupted`.

    Args:
        gin_file: As for `train`, and the same. So are `env` and `gin_bindings`.
        root_dir: Where the replay is saved. By default it is beside the run's default directory.
        port: The port to listen on.
        interface: The one network interface to listen on. Whoever reaches the port has full control of the data.
    """
    if not 0 < port < 2**16:
        raise TfrlError(f"The port must be from 1 to 65535, not {port}.")
    loaded = _load(gin_file, gin_bindings, {"env": _env_name(env)})
    from tfrl.distributed import server

    server.serve(loaded, root_dir, port, interface)


def collect(
    gin_file: PathLike | Sequence[PathLike],
    *,
    replay_server: str,
    env: Env | None = None,
    seed: int | None = None,
    gin_bindings: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Play for a distributed run until its learner finishes. Returns the `seed`, `env_steps` and `episodes`.

    Args:
        gin_file: As for `train`, and the same. So are `env` and `gin_bindings`.
        replay_server: 'HOST:PORT'.
        seed: Sets this collector's episodes and noise. By default it is a new random one.
    """
    _load(gin_file, gin_bindings, {"env": _env_name(env)})
    from tfrl.distributed import collector

    return collector.collect(replay_server, seed)


def sweep(
    gin_files: PathLike | Sequence[PathLike],
    *,
    root_dir: PathLike,
    envs: Env | Sequence[Env] = (),
    seeds: Sequence[int] = (1, 2, 3),
    grid: str | Sequence[str] = (),
    env_steps: int | None = None,
    dataset: PathLike | None = None,
    start_from: PathLike | None = None,
    gin_bindings: str | Sequence[str] = (),
    jobs: int | None = None,
    address: str | None = None,
) -> dict[str, Any]:
    """Train every config on every task and seed, or go on doing so. Returns the counts, and why each `failed` run did.

    Args:
        gin_files: The configs to compare. 'a.gin+b.gin' is one config of two files.
        root_dir: The sweep's directory.
        envs: Environments, or the suites 'dmc100k' and 'atari100k'. By default each config runs on its own.
        seeds: The seeds.
        grid: Lines such as 'Learning.rate=[1e-3, 3e-4]'. Every combination of their values is run.
        env_steps: As for `train`, in every run. So are `dataset`, `start_from` and `gin_bindings`.
        jobs: Runs at a time. By default there is one for each GPU, or else for each core.
        address: A Ray cluster to run on, such as 'auto' or 'HOST:6379'.
    """
    if (jobs is not None and jobs < 1) or min(seeds, default=0) < 0:
        raise TfrlError("jobs must be at least 1, and seeds at least 0.")
    runtime.prepare()
    from tfrl.experiments import plan, study, sweep

    configs, tasks = list(map(os.fspath, _listed(gin_files))), [_env_name(env) for env in _listed(envs)] or [None]
    shared = {"env_steps": env_steps, **_paths(dataset=dataset, start_from=start_from)}
    runs = plan.plan(configs, tasks, seeds, _listed(grid), _listed(gin_bindings), shared)
    return sweep.sweep(study.Study(root_dir), runs, jobs, address)


def report(root_dir: PathLike) -> dict[str, Any]:
    """Write `report/index.html` for all runs under a directory. Returns that `page`, and the runs of each status."""
    try:
        from tfrl.reports import page
    except ImportError as error:
        raise TfrlError(f"Reports need {error.name}. In tfrl's checkout, run: pip install '.[reports]'") from error
    return page.write(Path(root_dir).expanduser())


def evaluate(
    root_dir: PathLike,
    *,
    episodes: int = 10,
    env: Env | None = None,
    seed: int | None = None,
    video: PathLike | None = None,
    variation: str | None = None,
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
        variation: Such as 'color_hard'. The score is then of contexts that training never saw, and the result adds
            `train_return`, `gap`, `interpolation_return`, `extrapolation_return` and the path of the `scenes`.
        z: For a zero-shot run, the task to act on, such as `prompt(...).z`. The score is still the environment's.
    """
    if episodes < 1 or (seed or 0) < 0:
        raise TfrlError(f"episodes must be at least 1 and seed at least 0, not {episodes} and {seed}.")
    if video and not os.fspath(video).lower().endswith(".gif"):
        raise TfrlError(f"Videos are GIFs, so {os.fspath(video)!r} must end in .gif.")
    directory = _open(root_dir)
    from tfrl.experiments import generalization
    from tfrl.training.scoring import Scorer

    scorer = Scorer(directory, episodes, _env_name(env), seed, z)
    if variation is not None:
        return generalization.evaluate(scorer, variation, video)
    with scorer.pool(scorer.config.variation) as pool:
        return scorer.score(pool, video)


def adapt(
    root_dir: PathLike,
    *,
    episodes: int = 10,
    tasks: int = 5,
    eval_episodes: int = 3,
    env: Env | None = None,
    variation: str | None = None,
    joint: PathLike | None = None,
) -> dict[str, Any]:
    """Adapt an off-policy run to held-out tasks. Writes curves, a plot and the policies to its `adaptation/`.

    Returns the last return and its interval over the tasks for each start: `run`, `scratch`, and any `joint`.

    Args:
        root_dir: The run's directory.
        episodes: How many of each task to learn from.
        tasks: How many held-out contexts to try.
        eval_episodes: Episodes that score the greedy policy, before the first one and after each.
        env: Another environment with the same observations and actions.
        variation: The family of tasks. By default it is the run's own.
        joint: A jointly trained run to compare with. For a meta-trained run, one is trained if none is given.
    """
    if min(episodes, tasks, eval_episodes) < 1:
        raise TfrlError("episodes, tasks and eval_episodes must each be at least 1.")
    directory = _open(root_dir)
    from tfrl.experiments import adaptation

    return adaptation.adapt(directory, episodes, tasks, eval_episodes, _env_name(env), variation, joint)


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
    if sum(way is not None for way in (env, reward, samples, goal)) != 1:
        raise TfrlError("Name the task in exactly one way: by env, by goal, or from Python by reward or samples.")
    directory = _open(root_dir)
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


def doctor() -> dict[str, Any]:
    """Check the versions, extras, GPU, renderer and Reverb. Returns which `failed`, and each one's `detail` or fix."""
    from tfrl import checkup

    return checkup.run()


def _load(gin_file: PathLike | Sequence[PathLike], gin_bindings: str | Sequence[str], run: dict[str, Any]) -> "Config":
    runtime.prepare()
    from tfrl.config import Config, run_bindings

    return Config(_listed(gin_file), [*_listed(gin_bindings), *run_bindings(run)])


def _paths(**paths: PathLike | None) -> dict[str, str]:
    return {name: os.fspath(path) for name, path in paths.items() if path is not None}


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) or callable(value) else list(value)


def _open(root_dir: PathLike) -> RunDirectory:
    """A wrong path is refused before the libraries take their seconds to load."""
    directory = RunDirectory(root_dir)
    directory.record()
    runtime.prepare()
    return directory


def _env_name(env: Env | None) -> str | None:
    if env is None or isinstance(env, str):
        return env
    name = getattr(env, "__qualname__", "")
    if not name.isidentifier():
        raise TfrlError(f"env must be a name, or a module's top-level function so that the run can name it, not {env}.")
    return f"py:{env.__module__}:{name}"
