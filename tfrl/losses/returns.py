"""Returns over several steps."""

from typing import Any

import tensorflow as tf


def n_step_return(
    rewards: tf.Tensor, discounts: tf.Tensor, within_episode: tf.Tensor, n: Any, gamma: Any
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Fold the first n steps of windows [B, T] into one. A window stops at its first step outside the episode.

    With m steps kept and d the environment's discounts, it returns three [B] tensors:
    the reward Σ_{j<m} r_j Π_{i<j} γ d_i, the bootstrap's discount Π_{j<m} γ d_j, and m.
    A time limit has d = 1, so it bootstraps. A terminal state has d = 0.
    """
    for tensor in (rewards, discounts, within_episode):
        tensor.shape.assert_has_rank(2)
    within_episode &= tf.range(tf.shape(rewards)[1]) < n
    kept = tf.math.cumprod(tf.cast(within_episode, tf.float32), axis=1)
    factors = tf.where(kept > 0, gamma * discounts, 1.0)
    reward = tf.reduce_sum(kept * rewards * tf.math.cumprod(factors, axis=1, exclusive=True), axis=1)
    return reward, tf.reduce_prod(factors, axis=1), tf.cast(tf.reduce_sum(kept, axis=1), tf.int64)


def steps_reached(discounts: tf.Tensor, within_episode: tf.Tensor) -> tf.Tensor:
    """For windows [B, T], 1 at each step that lies within the episode with no terminal state before it, else 0."""
    discounts.shape.assert_has_rank(2)
    alive = tf.math.cumprod(tf.cast(discounts > 0, tf.float32), axis=1, exclusive=True)
    return alive * tf.math.cumprod(tf.cast(within_episode, tf.float32), axis=1)


def generalized_advantage(
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    values: tf.Tensor,
    next_values: tf.Tensor,
    last: tf.Tensor,
    gamma: float,
    trace: float,
) -> tf.Tensor:
    """GAE (arXiv 1506.02438): A_t = δ_t + γ λ d_t A_{t+1}, with δ_t = r_t + γ d_t V(s'_t) - V(s_t). All are [T, E].

    The sum stops at an episode's `last` step. There a time limit has d = 1 and bootstraps. A terminal state has d = 0.
    """
    for tensor in (rewards, discounts, values, next_values, last):
        tensor.shape.assert_has_rank(2)
    errors = rewards + gamma * discounts * next_values - values
    return _decaying_sum(errors, tf.where(last, 0.0, gamma * trace * discounts), reverse=True)


def running_return(rewards: tf.Tensor, last: tf.Tensor, gamma: float) -> tf.Tensor:
    """R_t = r_t + γ R_{t-1} within each episode, [T, E]. Its spread is the usual scale for rewards."""
    return _decaying_sum(rewards, tf.where(tf.roll(last, 1, axis=0), 0.0, gamma), reverse=False)


def _decaying_sum(terms: tf.Tensor, decays: tf.Tensor, reverse: bool) -> tf.Tensor:
    return tf.scan(
        lambda total, step: step[0] + step[1] * total, (terms, decays), tf.zeros_like(terms[0]), reverse=reverse
    )
