"""One update on several devices, through `tf.distribute`."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrl import device
from tfrl.agents.objectives import Metrics
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.batch import Batch, Future
from tfrl.errors import TfrlError


class Replicas:
    """A copy of the agent on each device. Each takes a share of the batch, and all apply the mean gradient.

    The first is the agent itself, with ordinary variables. So acting, checkpoints and exports know nothing of this.
    """

    def __init__(self, agent: OffPolicyAgent, make: Callable[[], OffPolicyAgent], count: int) -> None:
        kind = "GPU" if device.has_gpu() else "CPU"
        devices = [each.name for each in tf.config.list_logical_devices(kind)]
        if len(devices) < count:
            raise TfrlError(
                f"Run.replicas is {count}, and TensorFlow sees {len(devices) if kind == 'GPU' else 0} GPUs."
            )
        self._strategy, self.agents = _strategy(*devices[:count]), [agent]
        for name in devices[1:count]:
            with tf.device(name):
                self.agents.append(make())
            self.agents[-1].planned_updates = agent.planned_updates

    def synchronize(self) -> None:
        """After anything but an update has changed the first."""
        for twin in self.agents[1:]:
            for copy, variable in zip(twin.variables, self.agents[0].variables, strict=True):
                copy.assign(variable)

    def update(self, batch: Batch, actor_is_due: bool) -> tuple[Metrics, tf.Tensor]:
        """The agent's `update` on a global batch, inside a function that XLA does not compile."""
        count, size = len(self.agents), batch.weight.shape[0]
        if size % count:
            raise TfrlError(f"Replay.batch_size, {size}, must be a multiple of Run.replicas, {count}.")
        for agent in self.agents:
            agent.actor_is_due = actor_is_due
        for twin in self.agents[1:]:
            twin.collect_rng.count.assign(self.agents[0].collect_rng.count)  # DrQ-v2's noise follows it.
        shares = [_share(batch, index, count) for index in range(count)]

        def learn(index: int) -> tuple[Metrics, tf.Tensor]:
            update = self.agents[index].update
            # Only on GPUs does the exchange go through NCCL, which can be part of an XLA program.
            return (device.program(update, None) if device.has_gpu() else update)(shares[index])

        indices = self._strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
        metrics, errors = zip(
            *self._strategy.experimental_local_results(self._strategy.run(learn, (indices,))), strict=True
        )
        for agent in self.agents:
            agent.actor_is_due = None
        means = {name: tf.reduce_mean([tf.cast(own[name], tf.float32) for own in metrics]) for name in metrics[0]}
        return means, tf.reshape(tf.stack(errors, axis=1), [size])


@functools.cache  # Two strategies in one process would give their exchanges the same keys.
def _strategy(*devices: str) -> tf.distribute.Strategy:
    return tf.distribute.MirroredStrategy(devices)


def _share(batch: Batch, index: int, count: int) -> Batch:
    def rows(nest: Any) -> Any:
        return tf.nest.map_structure(lambda x: x if x is None else x[index::count], nest)

    future = batch.future
    if future is not None:
        future = Future(rows(future.observation), future.action[:, index::count], future.mask[:, index::count])
    return rows(batch._replace(future=None))._replace(future=future)
