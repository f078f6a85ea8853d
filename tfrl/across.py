"""What replicas of an agent exchange within one update. With a single replica, all of it does nothing.

Replica i of n holds rows i, i + n, i + 2n and so on of the global batch.
"""

from typing import Any

import tensorflow as tf


def place() -> tuple[int, int]:
    """This replica's index, and how many there are."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return 0, 1
    return context._replica_id, context.num_replicas_in_sync  # The public one is a tensor. TensorFlow is pinned.


def mean(tensors: list[Any]) -> list[Any]:
    """Each tensor's mean over the replicas. A None stays None, and gradients pass through."""
    present = [tf.convert_to_tensor(x) for x in tensors if x is not None] if place()[1] > 1 else []
    if not present:
        return tensors
    means = iter(tf.distribute.get_replica_context().all_reduce("mean", present))
    return [None if x is None else next(means) for x in tensors]


def gather(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The global batch of `x`, [b, D], and this replica's rows in it."""
    index, count = place()
    rows = index + count * tf.range(tf.shape(x)[0])
    if count == 1:
        return x, rows
    # As a reduction, which XLA can compile and `all_gather` is not.
    (whole,) = mean([count * x[:, None] * tf.one_hot(index, count)[:, None]])
    return tf.reshape(whole, [-1, x.shape[1]]), rows


def moments(x: tf.Tensor, axes: list[int]) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and variance over leading `axes` of the global batch."""
    (centre,) = mean([tf.reduce_mean(x, axes)])
    (variance,) = mean([tf.reduce_mean(tf.math.squared_difference(x, tf.stop_gradient(centre)), axes)])
    return centre, variance
