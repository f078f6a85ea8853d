"""Losses of zero-shot RL (arXiv 2209.14935). n is the batch, d the size of an embedding, and K counts the heads."""

import math

import tensorflow as tf

_RIDGE = 1e-4  # Embeddings have length √d, so the eigenvalues of their covariance average 1.


def on_sphere(x: tf.Tensor) -> tf.Tensor:
    """Each row of [n, d], scaled to length √d."""
    return math.sqrt(x.shape[-1]) * tf.math.l2_normalize(x, axis=-1, epsilon=1e-24)


def measure_loss(measure: tf.Tensor, target: tf.Tensor | float = 0.0) -> tf.Tensor:
    """Σ_k [½ mean over i≠j of (M_k[i,j] - T[i,j])² - mean of M_k[i,i]], for M [K, n, n] and T [n, n].

    Row i is a transition, and column j the next state of transition j. T is already discounted, and has no gradient.
    """
    measure.shape.assert_has_rank(3)
    n, error = tf.cast(tf.shape(measure)[1], tf.float32), measure - tf.stop_gradient(target)
    off_diagonal = tf.nn.l2_loss(error) - tf.nn.l2_loss(tf.linalg.diag_part(error))
    return off_diagonal / (n * (n - 1)) - tf.reduce_sum(tf.linalg.diag_part(measure)) / n


def orthonormality(embedding: tf.Tensor) -> tf.Tensor:
    """The mean over i≠j of (B_i · B_j)², less twice the mean of ‖B_i‖². It is about -d where E[BBᵀ] = I."""
    embedding.shape.assert_has_rank(2)
    n, squares = tf.cast(tf.shape(embedding)[0], tf.float32), tf.reduce_sum(tf.square(embedding), axis=1)
    # BBᵀ and BᵀB have the same sum of squares, and the second is only [d, d].
    all_pairs = tf.reduce_sum(tf.square(tf.matmul(embedding, embedding, transpose_a=True)))
    return (all_pairs - tf.reduce_sum(tf.square(squares))) / (n * (n - 1)) - 2 * tf.reduce_mean(squares)


def successor_loss(q_values: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor, next_q_values: tf.Tensor) -> tf.Tensor:
    """Σ_k mean of (ψ_k·z - φ(s')·z - discount · min ψ̄·z)², given those products as [K, n], [n] and [K, n]."""
    q_values.shape.assert_has_rank(2)
    reward.shape.assert_has_rank(1)
    target = tf.stop_gradient(reward + discount * tf.reduce_min(next_q_values, axis=0))
    return tf.reduce_sum(tf.reduce_mean(tf.square(q_values - target), axis=1))


def covariance(embedding: tf.Tensor) -> tf.Tensor:
    """The mean of φφᵀ over the rows of [n, d]."""
    return tf.matmul(embedding, embedding, transpose_a=True) / tf.cast(tf.shape(embedding)[0], tf.float32)


def whitened(x: tf.Tensor, covariance: tf.Tensor) -> tf.Tensor:
    """C⁻¹ x for each row of [n, d], with a small ridge where C is singular."""
    factor = tf.linalg.cholesky(covariance + _RIDGE * tf.eye(covariance.shape[0]))
    return tf.transpose(tf.linalg.cholesky_solve(factor, tf.transpose(x)))
