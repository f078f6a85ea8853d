"""An off-policy agent and its replay, joined into compiled programs."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.replay.replay import Replay
from tfrl.rng import RngStream
from tfrl.training.metrics import Means, check_finite


class Learner:
    """Acting is one program. Sampling, augmenting and updating are another."""

    def __init__(self, agent: OffPolicyAgent, replay: Replay, seed: int) -> None:
        self.agent, self.replay = agent, replay
        self.sample_rng = RngStream(seed, "sample")
        self.checkpoint = tf.train.Checkpoint(agent=agent, sample_rng=self.sample_rng)
        self._variables = [*agent.variables, self.sample_rng.count]
        if replay.priorities:
            self.checkpoint.priorities = replay.priorities
            self._variables += replay.priorities.variables
        self.metrics = Means(agent.train_step_counter)

        self.act_program = device.program(self._act_on_one, tf.nest.flatten(agent.time_step_spec.observation))
        self.update_program = device.program(self._sample_and_update, replay.fetched_spec)
        self._act, self._update = device.flat_caller(self.act_program), device.flat_caller(self.update_program)

    def act(self, observation: Any) -> np.ndarray:
        action = self._act(*tf.nest.flatten(observation))[0].numpy()
        self.metrics.read()  # The action had to wait for the updates anyway.
        return action

    def update(self) -> None:
        metrics, *recorded = self._update(*self.replay.fetch())
        self.metrics.add(metrics)
        self.replay.report(*recorded)

    def insert(self, rows: np.ndarray) -> None:
        self.replay.insert(rows)

    def check_finite(self) -> None:
        self.metrics.read()
        check_finite(self._variables, self.agent.train_step_counter)

    def seconds_per_update(self) -> float:
        """On whatever the replay holds, even nothing."""
        fetched = [tf.zeros(spec.shape, spec.dtype) for spec in self.replay.fetched_spec]
        return seconds_per_call(lambda: self._update(*fetched), self._variables)

    def _act_on_one(self, *entries: tf.Tensor) -> tf.Tensor:
        observation = tf.nest.pack_sequence_as(self.agent.time_step_spec.observation, [x[None] for x in entries])
        return self.agent.collect_policy.act(observation)[0]

    def _sample_and_update(self, *fetched: tf.Tensor) -> list[tf.Tensor]:
        batch, rows = self.replay.sample(self.agent.horizon(), self.sample_rng.next(), *fetched)
        metrics, errors = self.agent.update(batch)
        return [self.metrics.pack(metrics), *self.replay.record(rows, errors)]


def seconds_per_call(update: Callable[[], list[tf.Tensor]], variables: Sequence[tf.Variable]) -> float:
    """Time an update, and undo it."""
    saved = [variable.numpy() for variable in variables]
    update()
    start = time.perf_counter()
    for _ in range(2):  # The actor may step on every second update only.
        update()[0].numpy()
    seconds = (time.perf_counter() - start) / 2
    for variable, value in zip(variables, saved, strict=True):
        variable.assign(value)
    return seconds
