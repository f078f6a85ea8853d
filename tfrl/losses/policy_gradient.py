"""Losses of PPO (arXiv 1707.06347). Every input is [B], and ρ is the ratio of the new probability to the old."""

import tensorflow as tf


def surrogate(ratio: tf.Tensor, advantage: tf.Tensor, clip: float | None = None) -> tf.Tensor:
    """The mean of ρA, or with a `clip` of ε that of min(ρA, clip(ρ, 1 - ε, 1 + ε) A). The policy maximises it."""
    ratio.shape.assert_has_rank(1)
    advantage.shape.assert_has_rank(1)
    gain = ratio * advantage
    if clip is not None:
        gain = tf.minimum(gain, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage)
    return tf.reduce_mean(gain)


def value_loss(value: tf.Tensor, target: tf.Tensor, old: tf.Tensor, clip: float | None = None) -> tf.Tensor:
    """Half the mean squared error. With a `clip`, moving further than that from the `old` value earns nothing."""
    value.shape.assert_has_rank(1)
    target.shape.assert_has_rank(1)
    error = tf.square(value - target)
    if clip is not None:
        error = tf.maximum(error, tf.square(old + tf.clip_by_value(value - old, -clip, clip) - target))
    return 0.5 * tf.reduce_mean(error)


def adapted_kl_weight(weight: tf.Tensor, kl: tf.Tensor, target: float) -> tf.Tensor:
    """Section 4: β halves if the KL is under the target / 1.5, and doubles if it is over 1.5 times the target."""
    factor = tf.where(kl < target / 1.5, 0.5, tf.where(kl > target * 1.5, 2.0, 1.0))
    return tf.clip_by_value(weight * factor, 2.0**-20, 2.0**20)  # From 0 or infinity it could never come back.


def standardized(advantage: tf.Tensor) -> tf.Tensor:
    return (advantage - tf.reduce_mean(advantage)) / (tf.math.reduce_std(advantage) + 1e-8)


def explained_variance(value: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """1 - Var(target - value) / Var(target): 1 for a perfect critic, and 0 for a constant one or a constant target."""
    variance = tf.math.reduce_variance(target)
    return tf.math.divide_no_nan(variance - tf.math.reduce_variance(target - value), variance)
