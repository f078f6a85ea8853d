"""An off-policy agent and its replay, joined into compiled programs."""

import time
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.agents.actor_critic import ActorCriticAgent
from tfrl.errors import TfrlError
from tfrl.replay.replay import Replay
from tfrl.rng import RngStream


class Learner:
    """Acting is one program. Sampling, augmenting and updating are another."""

    def __init__(self, agent: ActorCriticAgent, replay: Replay, seed: int) -> None:
        self.agent, self.replay = agent, replay
        self.sample_rng = RngStream(seed, "sample")
        self.checkpoint = tf.train.Checkpoint(agent=agent, sample_rng=self.sample_rng)
        self._variables = [*agent.variables, self.sample_rng.count]
        self._metric_names: list[str] = []
        self._unread: list[tf.Tensor] = []
        self._totals: Any = 0.0
        self._counted = 0

        self.act_program = device.program(self._act_on_one, tf.nest.flatten(agent.time_step_spec.observation))
        self.update_program = device.program(self._sample_and_update, replay.fetched_spec)
        self._act, self._update = device.flat_caller(self.act_program), device.flat_caller(self.update_program)

    def act(self, observation: Any) -> np.ndarray:
        action = self._act(*tf.nest.flatten(observation))[0].numpy()
        self._read_metrics()  # The action had to wait for the updates anyway.
        return action

    def update(self) -> None:
        self._unread.append(self._update(*self.replay.fetch())[0])

    def insert(self, rows: np.ndarray) -> None:
        self.replay.insert(rows)

    def take_metrics(self) -> dict[str, float]:
        """The means since the last call."""
        self._read_metrics()
        means = dict(zip(self._metric_names, self._totals / self._counted, strict=True)) if self._counted else {}
        self._totals, self._counted = 0.0, 0
        return means

    def check_finite(self) -> None:
        """A finite loss can still have a gradient that is not. Such weights must never be saved."""
        self._read_metrics()
        for variable in self._variables:
            if not np.isfinite(variable.numpy()).all():
                raise self._diverged(f"The weight {variable.name}")

    def seconds_per_update(self) -> float:
        """Time an update on whatever the replay holds, even nothing, and undo it."""
        saved = [variable.numpy() for variable in self._variables]
        fetched = [tf.zeros(spec.shape, spec.dtype) for spec in self.replay.fetched_spec]
        self._update(*fetched)
        start = time.perf_counter()
        for _ in range(2):  # The actor may step on every second update only.
            self._update(*fetched)[0].numpy()
        seconds = (time.perf_counter() - start) / 2
        for variable, value in zip(self._variables, saved, strict=True):
            variable.assign(value)
        return seconds

    def _act_on_one(self, *entries: tf.Tensor) -> tf.Tensor:
        observation = tf.nest.pack_sequence_as(self.agent.time_step_spec.observation, [x[None] for x in entries])
        return self.agent.collect_policy.act(observation)[0]

    def _sample_and_update(self, *fetched: tf.Tensor) -> tf.Tensor:
        metrics = self.agent.update(self.replay.batch(self.sample_rng.next(), *fetched))
        self._metric_names = list(metrics)
        return tf.stack([tf.cast(value, tf.float32) for value in metrics.values()])

    def _read_metrics(self) -> None:
        unread, self._unread = self._unread, []
        for values in (tensor.numpy() for tensor in unread):
            if not np.isfinite(values).all():
                raise self._diverged(self._metric_names[np.argmin(np.isfinite(values))])
            self._totals, self._counted = self._totals + values.astype(np.float64), self._counted + 1

    def _diverged(self, what: str) -> TfrlError:
        return TfrlError(
            f"{what} is not finite at update {int(self.agent.train_step_counter)}. Nothing was saved after that. "
            "Check the scale of the rewards and observations, or lower Learning.rate."
        )
