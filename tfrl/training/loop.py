"""The loop around every trainer: step, log, evaluate, save."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from tfrl import device
from tfrl.envs.atari_scores import human_normalized
from tfrl.envs.pool import Observations
from tfrl.errors import Interrupted
from tfrl.training import signals
from tfrl.training.checkpoints import Checkpoints
from tfrl.training.console import Forecast, Progress, Stopwatch, say
from tfrl.training.evaluation import evaluation_pool, score
from tfrl.training.export import Exporter
from tfrl.training.run_directory import RunDirectory
from tfrl.training.summaries import Summaries
from tfrl.training.trainer import Trainer
from tfrl.training.video import Video

_VIDEO_SHARE = 0.02  # Of the wall time. Software rendering can cost more than learning from states does.


class Loop:
    def __init__(self, trainer: Trainer, directory: RunDirectory, cleanup: contextlib.ExitStack) -> None:
        self._trainer, self._run, self._directory = trainer, trainer.run, directory
        pool = evaluation_pool(self._run.env, trainer.env.config, self._run.eval_episodes, self._run.eval_envs)
        self._pool = cleanup.enter_context(contextlib.closing(pool))
        trainer.attach(directory, cleanup)
        self.summaries = cleanup.enter_context(contextlib.closing(Summaries(directory.tensorboard)))
        self._checkpoints = Checkpoints(directory.checkpoints, trainer.checkpoint)
        agent, resized = trainer.agent, trainer.env.observer.resized
        self._exporter = Exporter(agent.policy, agent.train_step_counter, resized, trainer.signatures())
        self._clock = Stopwatch()
        self._evaluations: list[dict[str, Any]] = []
        self._saved_at, self._logged_at, self._logged_steps = 0.0, 0.0, 0
        self._next_video_at = 0.0
        self._forecast: Forecast | None = None

    def train(self) -> dict[str, Any]:
        """Resume if there is a checkpoint, and train to the budget. Returns the last evaluation."""
        trainer = self._trainer
        self._resume()
        if self._run.small_preset and not device.has_gpu() and trainer.env_steps < self._run.env_steps:
            say(f"There is no GPU. For a preset that learns in minutes, use --gin_file={self._run.small_preset}.")
            self._forecast = Forecast(self._run.env_steps)
        self._saved_at = self._logged_at = self._clock.seconds
        self._logged_steps = trainer.env_steps
        with signals.deferred() as check_signals, Progress(trainer.env_steps, self._run.env_steps) as progress:
            try:
                self._loop(progress, check_signals)
            except Interrupted:
                self._save()
                say(f"Stopped and saved at {trainer.env_steps} steps. The same command resumes.")
                raise
        return self._evaluations[-1] | human_normalized(self._run.env, self._evaluations[-1]["return_mean"])

    def step(self, progress: Progress) -> None:
        if self._trainer.step():
            self._log(progress)
        progress.reach(self._trainer.env_steps)
        if self._forecast and self._trainer.is_steady():
            self._forecast.reach(self._trainer.env_steps)

    def _loop(self, progress: Progress, check_signals: Callable[[], None]) -> None:
        run = self._run
        while True:
            steps, evaluated = self._trainer.env_steps, self._evaluations[-1]["env_steps"] if self._evaluations else 0
            finished = steps >= run.env_steps
            if steps // run.eval_every > evaluated // run.eval_every or (finished and steps > evaluated):
                self._log(progress)
                self._evaluate(progress, check_signals)
            elif self._clock.seconds - self._saved_at >= run.checkpoint_seconds:
                self._save()
            if finished:
                return
            check_signals()
            self.step(progress)

    def _log(self, progress: Progress) -> None:
        steps, now = self._trainer.env_steps, self._clock.seconds
        scalars = self._trainer.take_metrics() | {"system/memory_mb": psutil.Process().memory_info().rss / 1e6}
        if steps > self._logged_steps:
            scalars["system/env_steps_per_s"] = (steps - self._logged_steps) / (now - self._logged_at)
        if "train/return" in scalars:
            progress.show("return", scalars["train/return"])
        self.summaries.scalars(steps, scalars)
        self._logged_at, self._logged_steps = now, steps

    def _evaluate(self, progress: Progress, check_signals: Callable[[], None]) -> None:
        def act(observations: Observations) -> np.ndarray:
            check_signals()
            return self._exporter.act(observations)

        run, step, env = self._run, self._trainer.env_steps, self._pool.first
        final = step >= run.env_steps
        episodes = run.eval_episodes if final else min(run.eval_episodes, run.interim_episodes or run.eval_episodes)
        video = Video() if final or self._clock.seconds >= self._next_video_at else None
        self._trainer.check_finite()
        self._trainer.prepare_policy()
        result = score(self._pool, act, episodes, run.seed, video)
        self._evaluations.append({"env_steps": step, **result, "wall_s": round(self._clock.seconds, 1)})
        self._save()
        self._publish()

        normalized = human_normalized(run.env, result["return_mean"])
        shown = {name: result[name] for name in ("return_mean", "return_std")} | normalized
        self.summaries.scalars(step, {f"eval/{name}": value for name, value in shown.items()})
        if video:
            self.summaries.video(step, video)
            self._next_video_at = self._clock.seconds + video.seconds / _VIDEO_SHARE
        if env.has_images:
            self.summaries.views(step, self._trainer.agent.views, env.observation, env.frame)
        self.summaries.flush()
        progress.show("eval", result["return_mean"])
        human = "".join(f", human-normalised {value:.3f}" for value in normalized.values())
        say(f"{step} steps: return {result['return_mean']:.1f} ± {result['return_std']:.1f}{human}")
        self._logged_at = self._clock.seconds

    def _publish(self) -> None:
        """Write the files that follow from the latest checkpoint."""
        self._exporter.save(self._directory.policy)
        self._directory.write_evaluations(self._evaluations)

    def _save(self) -> None:
        trainer = self._trainer
        trainer.check_finite()
        own = {"env_steps": trainer.env_steps, "evaluations": self._evaluations, "wall_s": self._clock.seconds}
        trainer.prune(self._checkpoints.save(trainer.env_steps, trainer.state() | own))
        self._saved_at = self._clock.seconds

    def _resume(self) -> None:
        state = self._checkpoints.restore(self._trainer.check, say)
        if state:
            self._clock, self._evaluations = Stopwatch(state["wall_s"]), state["evaluations"]
            if state["env_steps"] >= self._run.env_steps:
                say(f"The run is complete at {state['env_steps']} steps. A larger --env_steps extends it.")
            else:
                say(f"Resuming at {state['env_steps']} steps, and loading its experience.")
        self._trainer.restore(state)
        if self._evaluations:
            self._trainer.prepare_policy()
            self._publish()
