"""Losses of SAC (arXiv 1812.05905), averaged over views as in DrQ (arXiv 2004.13649).

B is the batch, N and M count the views of the observation and of the next one, and E counts the Q heads.
"""

import math

import tensorflow as tf


def averaged_target(reward: tf.Tensor, discount: tf.Tensor, next_values: tf.Tensor) -> tf.Tensor:
    """y = r + discount · mean over views of V(s'). Takes [B], [B] and [M, B]; returns [B], without gradient."""
    reward.shape.assert_has_rank(1)
    discount.shape.assert_has_rank(1)
    next_values.shape.assert_has_rank(2)
    return tf.stop_gradient(reward + discount * tf.reduce_mean(next_values, axis=0))


def critic_loss(q_values: tf.Tensor, target: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """Sum over heads of the mean over views and batch of w (Q - y)². Takes [E, N, B], [B] and [B]."""
    q_values.shape.assert_has_rank(3)
    target.shape.assert_has_rank(1)
    weight.shape.assert_has_rank(1)
    return tf.reduce_sum(tf.reduce_mean(weight * tf.square(q_values - target), axis=[1, 2]))


def soft_value(q_values: tf.Tensor, log_prob: tf.Tensor, temperature: tf.Tensor) -> tf.Tensor:
    """V = min over heads of Q - α log π. Takes [E, B] and [B]. The actor maximises its mean."""
    q_values.shape.assert_has_rank(2)
    log_prob.shape.assert_has_rank(1)
    return tf.reduce_min(q_values, axis=0) - temperature * log_prob


def temperature_loss(temperature: tf.Tensor, entropy: tf.Tensor, target_entropy: float) -> tf.Tensor:
    """α (H - H*), of scalars. No gradient reaches the policy."""
    entropy.shape.assert_has_rank(0)
    return temperature * tf.stop_gradient(entropy - target_entropy)


def squashed_gaussian(mean: tf.Tensor, log_std: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The action tanh(μ + σ ε), [B, A], and its log density, [B]."""
    mean.shape.assert_has_rank(2)
    raw = mean + tf.exp(log_std) * noise
    gaussian = -0.5 * tf.square(noise) - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh² u), in a form that stays finite where tanh saturates.
    log_slope = 2.0 * (math.log(2.0) - raw - tf.nn.softplus(-2.0 * raw))
    return tf.tanh(raw), tf.reduce_sum(gaussian - log_slope, axis=1)


def noisy_action(mean: tf.Tensor, noise: tf.Tensor, clip: float = math.inf) -> tf.Tensor:
    """μ + noise within ±`clip`, kept within ±1. The gradient passes straight through that clamp (arXiv 2107.09645)."""
    action = mean + tf.clip_by_value(noise, -clip, clip)
    return action + tf.stop_gradient(tf.clip_by_value(action, -1.0, 1.0) - action)
