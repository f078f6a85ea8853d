"""Losses of Q-learning with discrete actions. B is the batch, and Z counts the atoms of a value distribution."""

import tensorflow as tf


def categorical_target(reward: tf.Tensor, discount: tf.Tensor, probabilities: tf.Tensor, atoms: tf.Tensor) -> tf.Tensor:
    """C51's projection (arXiv 1707.06887, equation 7). Takes [B], [B], [B, Z] and evenly spaced atoms [Z].

    Atom z moves to r + discount · z, within the atoms' range. Its two neighbours share its probability by nearness.
    """
    reward.shape.assert_has_rank(1)
    discount.shape.assert_has_rank(1)
    probabilities.shape.assert_has_rank(2)
    moved = tf.clip_by_value(reward[:, None] + discount[:, None] * atoms, atoms[0], atoms[-1])
    nearness = tf.nn.relu(1.0 - tf.abs(moved[:, :, None] - atoms) / (atoms[1] - atoms[0]))
    return tf.stop_gradient(tf.reduce_sum(probabilities[:, :, None] * nearness, axis=1))


def categorical_loss(logits: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The cross-entropy -Σ m log p, and the divergence KL(m ‖ p). Takes two [B, Z]; both results are [B]."""
    logits.shape.assert_has_rank(2)
    target.shape.assert_is_compatible_with(logits.shape)
    cross_entropy = -tf.reduce_sum(target * tf.nn.log_softmax(logits), axis=1)
    return cross_entropy, cross_entropy + tf.reduce_sum(tf.math.xlogy(target, target), axis=1)


def huber_loss(q_values: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """δ²/2 up to |δ| = 1 and |δ| - 1/2 beyond, with δ = Q - y; and |δ|. All are [B]."""
    q_values.shape.assert_has_rank(1)
    target.shape.assert_has_rank(1)
    error = tf.abs(q_values - target)
    return tf.where(error < 1.0, 0.5 * tf.square(error), error - 0.5), error
