"""An off-policy agent and its replay, joined into compiled programs."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.agents.objectives import Metrics
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.agents.weights import forget_optimizers
from tfrl.batch import Batch
from tfrl.envs.environment import Environment
from tfrl.replay.replay import Replay, ReplayConfig
from tfrl.replay.rows import as_bytes, row_dtype
from tfrl.replay.windows import Windows
from tfrl.rng import RngStream
from tfrl.runtime import quiet
from tfrl.training.acting import Explorer
from tfrl.training.collector import Collector
from tfrl.training.metrics import Means, check_finite
from tfrl.training.replicas import Replicas
from tfrl.training.run import Run
from tfrl.training.trainer import make_agent

_MEASURED_ROWS = 16  # To learn how well a task's frames compress.


class Learner:
    """Storing a row and acting are one program. Sampling, augmenting and updating are another."""

    def __init__(self, agent: OffPolicyAgent, replay: Replay, seed: int, replicas: Replicas | None = None) -> None:
        self.agent, self.replay, self._replicas = agent, replay, replicas
        self.sample_rng = RngStream(seed, "sample")
        self.checkpoint = tf.train.Checkpoint(agent=agent, sample_rng=self.sample_rng)
        self.variables = [*agent.variables, self.sample_rng.count]
        if replay.priorities:
            self.checkpoint.priorities = replay.priorities
            self.variables += replay.priorities.variables
        self.metrics = Means(agent.train_step_counter)

        # A GPU works beside the simulator anyway. On a CPU that takes a thread, which pays only if frames are drawn.
        self._thread = ThreadPoolExecutor(1) if agent.has_image and device.shares_cores() else None

        self.explorer = Explorer(agent)
        self._waiting: np.ndarray | None = None  # The newest row, which the device has not got yet.
        signature = [*replay.insert_program.input_signature, *self.explorer.signature]
        self.act_program = device.program(self._store_and_choose, signature)
        self._act = device.flat_caller(self.act_program)
        self._updates: int | None = None  # Counted on the host, once the replicas are equal.
        if replicas:
            self._by_phase = {
                due: self._shared_update(replicas, due) for due in {True, agent.learning.actor_period == 1}
            }
            self._update: Callable[..., list[tf.Tensor]] = self._update_replicas
        else:
            self.update_program = device.program(self._sample_and_update, replay.fetched_spec)
            self._update = device.flat_caller(self.update_program)

    @classmethod
    def of_run(cls, run: Run, agent: OffPolicyAgent, env: Environment, replay: Replay) -> "Learner":
        replicas = Replicas(agent, lambda: make_agent(run, env), run.replicas) if run.replicas > 1 else None
        return cls(agent, replay, run.seed, replicas)

    def act(self, observation: Any) -> np.ndarray:
        row, self._waiting = self._waiting, None
        if row is None:
            action = self.explorer(observation)
        else:
            action = self._act(as_bytes(row), *tf.nest.flatten(observation))[0].numpy()
        self.metrics.read()  # The action had to wait for the updates anyway.
        return action

    def update(self) -> None:
        metrics, *recorded = self._update(*self.replay.fetch())
        self.metrics.add(metrics)
        self.replay.report(*recorded)

    @contextlib.contextmanager
    def updating(self, count: int) -> Iterator[None]:
        def take() -> None:
            for _ in range(count):
                self.update()

        if self._thread is None or count == 0:
            take()
            yield
            return
        beside = self._thread.submit(take)
        try:
            yield
        finally:
            beside.result()

    def insert(self, row: np.ndarray) -> None:
        """Safe beside updates: the device gets the row with the next `act`, which also saves a call."""
        self.settle()
        self.replay.to_table(row)
        self._waiting = row

    def settle(self) -> None:
        """Give the device its row now."""
        if self._waiting is not None:
            self.replay.to_device(self._waiting)
            self._waiting = None

    def begin_afresh(self) -> None:
        """Go on from the agent's present weights, with an empty replay and new optimizers."""
        self._waiting = None
        self.replay.clear()
        forget_optimizers(self.agent)
        self._updates = None

    def check_finite(self) -> None:
        self.metrics.read()
        check_finite(self.variables, self.agent.train_step_counter)

    def _store_and_choose(self, data: tf.Tensor, *entries: tf.Tensor) -> tf.Tensor:
        self.replay.store(data)
        return self.explorer.choose(*entries)

    def _sample(self, *fetched: tf.Tensor) -> tuple[Batch, tf.Tensor]:
        return self.replay.sample(self.agent.horizon(), self.sample_rng.next(), *fetched)

    def _sample_and_update(self, *fetched: tf.Tensor) -> list[tf.Tensor]:
        batch, rows = self._sample(*fetched)
        return self._record(rows, *self.agent.update(batch))

    def _record(self, rows: tf.Tensor, metrics: Metrics, errors: tf.Tensor) -> list[tf.Tensor]:
        return [self.metrics.pack(metrics), *self.replay.record(rows, errors)]

    def _shared_update(self, replicas: Replicas, actor_is_due: bool) -> Callable[..., list[tf.Tensor]]:
        def update(*fetched: tf.Tensor) -> list[tf.Tensor]:
            batch, rows = device.program(self._sample, None)(*fetched)
            return device.program(self._record, None)(rows, *replicas.update(batch, actor_is_due))

        with quiet():
            return device.flat_caller(tf.function(update, self.replay.fetched_spec, autograph=False))

    def _update_replicas(self, *fetched: tf.Tensor) -> list[tf.Tensor]:
        if self._updates is None:
            assert self._replicas
            self._replicas.synchronize()
            self._updates = int(self.agent.train_step_counter)
        due, self._updates = self._updates % self.agent.learning.actor_period == 0, self._updates + 1
        return self._by_phase[due](*fetched)


def open_replay(
    agent: OffPolicyAgent, env: Environment, agent_steps: int | None, cleanup: contextlib.ExitStack
) -> Replay:
    """The configured replay, for a run of at most so many steps."""

    def some_rows() -> np.ndarray:
        collector, rows = Collector(env, seed=0), list[np.ndarray]()
        while len(rows) < _MEASURED_ROWS:
            collector.gather(None, rows.append)
        return np.concatenate(rows)

    replay = Replay(windows_for(agent, env), ReplayConfig(), agent_steps, agent.planned_updates, some_rows=some_rows)
    return cleanup.enter_context(contextlib.closing(replay))


def windows_for(agent: OffPolicyAgent, env: Environment) -> Windows:
    learning, row = agent.learning, row_dtype(env.frame_spec, env.action_spec)
    return Windows(row, env.config.frame_stack, learning.steps_ahead, learning.future_steps, env.source.blank_start)
