"""The loop of the off-policy agents: collect, learn, evaluate, save."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import tensorflow as tf
from tf_agents.trajectories import time_step_spec

from tfrl import device
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.py_environment import AsPyEnvironment
from tfrl.errors import Interrupted, check_whole
from tfrl.replay.journal import Journal
from tfrl.replay.replay import Replay, ReplayConfig
from tfrl.replay.windows import Windows
from tfrl.training import signals
from tfrl.training.checkpoints import Checkpoints, State
from tfrl.training.collector import Collector, Schedule
from tfrl.training.console import Progress, Stopwatch, duration, say
from tfrl.training.evaluation import score
from tfrl.training.export import Exporter
from tfrl.training.learner import Learner
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.summaries import Summaries
from tfrl.training.video import Video

_LOG_EVERY = 250  # Agent steps.
_VIDEO_SHARE = 0.02  # Of the wall time. Software rendering can cost more than learning from states does.


class OffPolicyParts:
    """Everything that the gin config describes, built without touching the disk."""

    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        assert run.agent is not None
        self.run, self.schedule, replay_config = run, Schedule(), ReplayConfig()
        self.env = cleanup.enter_context(contextlib.closing(Environment(run.env, EnvironmentConfig())))
        self.collector = Collector(self.env, run.seed)

        device.start(self.env.config.pixels)
        tf.keras.utils.set_random_seed(run.seed)  # For users' own Keras layers.
        specs = AsPyEnvironment(self.env)
        self.agent = run.agent(time_step_spec(specs.observation_spec()), specs.action_spec(), seed=run.seed)
        learning = self.agent.learning
        check_whole(self.schedule, learning.n_step, random_steps=self.schedule.random_steps)

        windows = Windows(self.collector.row, self.env.config.frame_stack, learning.n_step, learning.discount)
        self.agent_steps = math.ceil(run.env_steps / self.env.config.action_repeat)
        replay = Replay(windows, replay_config, most_rows=2 * self.agent_steps)
        self.replay = cleanup.enter_context(contextlib.closing(replay))
        self.learner = Learner(self.agent, self.replay, run.seed)


class OffPolicyLoop:
    def __init__(self, parts: OffPolicyParts, directory: RunDirectory, cleanup: contextlib.ExitStack) -> None:
        self._parts, self._directory = parts, directory
        self._run, self._collector, self._learner = parts.run, parts.collector, parts.learner
        self._eval_env = cleanup.enter_context(contextlib.closing(Environment(parts.run.env, parts.env.config)))
        self._journal = cleanup.enter_context(
            contextlib.closing(Journal(directory.checkpoints / "replay", parts.collector.row))
        )
        self.summaries = cleanup.enter_context(contextlib.closing(Summaries(directory.tensorboard)))
        self._checkpoints = Checkpoints(directory.checkpoints, parts.learner.checkpoint)
        self._exporter = Exporter(parts.agent.policy, parts.agent.train_step_counter, parts.env.observer.resized)
        self._clock = Stopwatch()
        self._evaluations: list[dict[str, Any]] = []
        self._saved_at, self._logged_at, self._logged_steps = 0.0, 0.0, 0
        self._next_video_at = 0.0

    def act(self, observation: Any) -> np.ndarray:
        return self._learner.act(observation)

    def update(self) -> None:
        self._learner.update()

    def insert(self, rows: np.ndarray) -> None:
        self._learner.insert(rows)
        self._journal.append(rows)

    def train(self) -> dict[str, Any]:
        """Resume if there is a checkpoint, and train to the budget. Returns the last evaluation."""
        self._resume()
        if self._run.small_preset and not device.has_gpu() and self._collector.env_steps < self._run.env_steps:
            self._say_how_long()
        self._saved_at = self._logged_at = self._clock.seconds
        self._logged_steps = self._collector.env_steps
        with signals.deferred() as check_signals, Progress(self._collector.env_steps, self._run.env_steps) as progress:
            try:
                self._loop(progress, check_signals)
            except Interrupted:
                self._save()
                say(f"Stopped and saved at {self._collector.env_steps} steps. The same command resumes.")
                raise
        return self._evaluations[-1]

    def step(self, progress: Progress) -> None:
        self._collector.advance(self, self._parts.schedule)
        progress.reach(self._collector.env_steps)
        if self._collector.agent_steps % _LOG_EVERY == 0:
            self._log(progress)

    def _loop(self, progress: Progress, check_signals: Callable[[], None]) -> None:
        collector, run = self._collector, self._run
        while True:
            evaluated = self._evaluations[-1]["env_steps"] if self._evaluations else 0
            finished = collector.env_steps >= run.env_steps
            if collector.env_steps // run.eval_every > evaluated // run.eval_every or (
                finished and collector.env_steps > evaluated
            ):
                self._log(progress)
                self._evaluate(progress, check_signals)
            elif self._clock.seconds - self._saved_at >= run.checkpoint_seconds:
                self._save()
            if finished:
                return
            check_signals()
            self.step(progress)

    def _log(self, progress: Progress) -> None:
        collector, now = self._collector, self._clock.seconds
        scalars = self._learner.take_metrics() | {"system/memory_mb": psutil.Process().memory_info().rss / 1e6}
        if collector.env_steps > self._logged_steps:
            scalars["system/env_steps_per_s"] = (collector.env_steps - self._logged_steps) / (now - self._logged_at)
        if collector.finished_returns:
            scalars["train/return"] = float(np.mean(collector.finished_returns))
            progress.show("return", scalars["train/return"])
            collector.finished_returns.clear()
        self.summaries.scalars(collector.env_steps, scalars)
        self._logged_at, self._logged_steps = now, collector.env_steps

    def _evaluate(self, progress: Progress, check_signals: Callable[[], None]) -> None:
        def act(observation: Any) -> np.ndarray:
            check_signals()
            return self._exporter.act(observation)

        step, env = self._collector.env_steps, self._eval_env
        video = Video() if step >= self._run.env_steps or self._clock.seconds >= self._next_video_at else None
        self._learner.check_finite()
        result = score(env, act, self._run.eval_episodes, self._run.seed, video)
        self._evaluations.append({"env_steps": step, **result, "wall_s": round(self._clock.seconds, 1)})
        self._save()
        self._publish()
        self.summaries.scalars(step, {f"eval/{name}": result[name] for name in ("return_mean", "return_std")})
        if video:
            self.summaries.video(step, video)
            self._next_video_at = self._clock.seconds + video.seconds / _VIDEO_SHARE
        self.summaries.views(step, self._parts.agent.views, env.observation, env.frame)
        self.summaries.flush()
        progress.show("eval", result["return_mean"])
        say(f"{step} steps: return {result['return_mean']:.1f} ± {result['return_std']:.1f}")
        self._logged_at = self._clock.seconds

    def _publish(self) -> None:
        """Write the files that follow from the latest checkpoint."""
        self._exporter.save(self._directory.policy)
        self._directory.write_evaluations(self._evaluations)

    def _save(self) -> None:
        self._learner.check_finite()
        self._journal.close()
        state = {
            "collector": self._collector.state(),
            "rows": self._journal.rows,
            "evaluations": self._evaluations,
            "wall_s": self._clock.seconds,
        }
        self._journal.forget(self._first_row(self._checkpoints.save(self._collector.env_steps, state)))
        self._saved_at = self._clock.seconds

    def _resume(self) -> None:
        state = self._checkpoints.restore(lambda s: self._journal.check(self._first_row(s), s["rows"]), say)
        self._journal.rewind(state["rows"] if state else 0)
        if state is None:
            return
        self._clock, self._evaluations = Stopwatch(state["wall_s"]), state["evaluations"]
        collected, episode = state["collector"], None
        if collected["env_steps"] >= self._run.env_steps:
            say(f"The run is complete at {collected['env_steps']} steps. A larger --env_steps extends it.")
        else:
            say(f"Resuming at {collected['env_steps']} steps, and loading the replay.")
            for rows in self._journal.read(self._first_row(state)):
                self._learner.insert(rows)
            if collected["age"] is not None and (first := state["rows"] - collected["age"] - 1) >= self._first_row(
                state
            ):
                episode = np.concatenate(list(self._journal.read(first)))
        self._collector.restore(collected, episode)
        if self._evaluations:
            self._publish()

    def _first_row(self, state: State) -> int:
        # One more than the replay holds, which tells the mirror that its oldest rows have lost their past.
        return max(state["rows"] - self._parts.replay.config.capacity - 1, 0)

    def _say_how_long(self) -> None:
        parts, env = self._parts, self._eval_env
        env.reset(0)
        start = time.perf_counter()
        for _ in range(5):
            if env.step(env.action_spec.minimum / 2 + env.action_spec.maximum / 2).last:
                env.reset(0)
        step_seconds = (time.perf_counter() - start) / 5
        done, schedule = self._collector.agent_steps, parts.schedule
        updates = schedule.updates_before(parts.agent_steps) - schedule.updates_before(done)
        seconds = (parts.agent_steps - done) * step_seconds + updates * self._learner.seconds_per_update()
        say(
            f"There is no GPU, so this run will take about {duration(seconds)}, plus its evaluations. "
            f"For a preset that learns in minutes, use --gin_file={self._run.small_preset}."
        )
