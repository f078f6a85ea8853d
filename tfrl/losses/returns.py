"""Returns over several steps."""

import tensorflow as tf


def n_step_return(
    rewards: tf.Tensor, discounts: tf.Tensor, within_episode: tf.Tensor, gamma: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Fold n steps, each input [B, n], into one. A window stops at its first step outside the episode.

    With m steps kept and d the environment's discounts, it returns three [B] tensors:
    the reward Σ_{j<m} r_j Π_{i<j} γ d_i, the bootstrap's discount Π_{j<m} γ d_j, and m.
    A time limit has d = 1, so it bootstraps. A terminal state has d = 0.
    """
    for tensor in (rewards, discounts, within_episode):
        tensor.shape.assert_has_rank(2)
    kept = tf.math.cumprod(tf.cast(within_episode, tf.float32), axis=1)
    factors = tf.where(kept > 0, gamma * discounts, 1.0)
    reward = tf.reduce_sum(kept * rewards * tf.math.cumprod(factors, axis=1, exclusive=True), axis=1)
    return reward, tf.reduce_prod(factors, axis=1), tf.cast(tf.reduce_sum(kept, axis=1), tf.int64)
