"""Few-shot adaptation: learning held-out tasks from a run's weights, beside the starts that it must beat."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from tqdm import tqdm

from tfrl import config, files, plots, session
from tfrl.envs.contexts import TEST, Selection
from tfrl.envs.environment import Environment, EnvironmentConfig, episode_seed
from tfrl.training.console import say
from tfrl.training.evaluation import evaluation_pool, score
from tfrl.training.export import Exporter
from tfrl.training.meta import Adaptation, TaskLearner
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.saved_agent import SavedAgent
from tfrl.training.trainer import make_agent

Curves = Mapping[str, np.ndarray]  # For each start, returns [tasks, episodes + 1].
_LABELS = {"run": "From this run", "joint": "From joint training", "scratch": "From scratch"}


def adapt(
    directory: RunDirectory,
    episodes: int,
    tasks: int,
    eval_episodes: int,
    env_name: str | None,
    variation: str | None,
    joint: str | os.PathLike[str] | None,
) -> dict[str, Any]:
    record, folder, figure = directory.record(), directory.root / "adaptation", plots.figure(5.5, 3.8)
    name, shown = env_name or record["env"], EnvironmentConfig(**record["environment"])
    shown = dataclasses.replace(shown, variation=variation or shown.variation)
    sources = {"run": SavedAgent(directory.root)}
    with contextlib.ExitStack() as cleanup:
        env = cleanup.enter_context(contextlib.closing(Environment(name, shown)))
        if joint := joint or _train_jointly(directory, folder / "joint"):
            sources["joint"] = SavedAgent(joint)
        config.Config([directory.operative], ["Run.replicas = 1"], inherited=True)
        run = Run()
        agent = make_agent(run, env)
        learner = TaskLearner(agent, env, run, cleanup)
        exporter = Exporter(agent.policy, agent.train_step_counter, env.observer.resized, {})
        starts = {"scratch": learner.snapshot()}
        for start, source in sources.items():
            source.copy_whole(agent)
            starts[start] = learner.snapshot()

        curves = {start: np.zeros((tasks, episodes + 1)) for start in _LABELS if start in starts}
        bar = cleanup.enter_context(tqdm(total=tasks * len(starts) * episodes, desc="Adapting", unit=" episodes"))
        for number in range(tasks):
            task = Selection(TEST, number, frozenset(record["backgrounds"]))
            seed = episode_seed(run.seed, number, evaluation=True)
            with contextlib.closing(evaluation_pool(name, shown, eval_episodes, run.eval_envs, task)) as pool:
                for start, curve in curves.items():
                    learner.restart(starts[start])
                    learning = learner.episodes(task, seed)
                    for done in range(episodes + 1):
                        if done:
                            next(learning)
                            bar.update()
                        curve[number, done] = score(pool, exporter.act, eval_episodes, seed)["return_mean"]
                    if start == "run":
                        exporter.save(folder / "policies" / str(number))
    _write(curves, folder, figure)
    results = {start: _summary(curve) for start, curve in curves.items()}
    for start, result in results.items():
        say(
            f"{_LABELS[start]:22}{result['before']:.1f} at first, {result['return_mean']:.1f} after {episodes} episodes"
        )
    return {"env": name, "episodes": episodes, "tasks": tasks, **results, "folder": str(folder)}


def interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Student's 95% interval for the mean over the first axis, which needs two values."""
    count, mean = len(values), values.mean(axis=0)
    half = stats.t.ppf(0.975, count - 1) * values.std(axis=0, ddof=1) / math.sqrt(count)
    return mean - half, mean + half


def _train_jointly(directory: RunDirectory, root: Path) -> Path | None:
    """For a meta-trained run: the same agent, tasks, budget and seed, with all episodes in one replay."""
    config.Config([directory.operative], inherited=True)
    if not Run().meta:
        return None
    bindings = ["Run.meta = None", f"Schedule.updates_per_step = {Adaptation().updates_per_step}"]
    say("Training the same agent on all tasks jointly, to compare with.")
    session.train(config.Config([directory.operative], bindings, inherited=True), root)
    return root


def _summary(curve: np.ndarray) -> dict[str, Any]:
    bounds = [float(bound) for bound in interval(curve[:, -1])] if len(curve) > 1 else None
    return {"before": float(curve[:, 0].mean()), "return_mean": float(curve[:, -1].mean()), "interval": bounds}


def _write(curves: Curves, folder: Path, figure: Any) -> None:
    rows = [
        f"{start},{task},{done},{value}\n" for start in curves for (task, done), value in np.ndenumerate(curves[start])
    ]
    files.write_text(folder / "curves.csv", "start,task,episodes,return_mean\n" + "".join(rows))
    axes = figure.add_subplot(xlabel="Episodes of the held-out task", ylabel="Return")
    for start, curve in curves.items():
        (line,) = axes.plot(curve.mean(axis=0), marker=".", label=_LABELS[start])
        if len(curve) > 1:
            axes.fill_between(range(curve.shape[1]), *interval(curve), color=line.get_color(), alpha=0.15, linewidth=0)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()
    with files.new_file(folder / "curves.png") as draft:
        figure.savefig(draft, format="png")
