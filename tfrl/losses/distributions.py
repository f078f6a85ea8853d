"""The action distributions of on-policy agents, as functions of their parameters [B, P].

A draw is `pick(output + noise)`. The noise of a whole rollout can be drawn at once, and `xp` may be NumPy.
"""

import math
from typing import Any

import tensorflow as tf

from tfrl.rng import Rng


class Gaussian(tf.Module):
    """Independent normals around the actor's output. Their log standard deviations are free weights that start at 0."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.log_std = tf.Variable(tf.zeros(size))

    def parameters(self, output: tf.Tensor) -> tf.Tensor:
        return tf.concat([output, tf.zeros_like(output) + self.log_std], axis=1)

    def noise(self, shape: Any, rng: Rng) -> tf.Tensor:
        return tf.exp(self.log_std) * rng.normal(shape)

    @staticmethod
    def pick(x: Any, xp: Any = tf) -> Any:
        return x

    @staticmethod
    def log_prob(parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        mean, log_std = tf.split(parameters, 2, axis=1)
        sample.shape.assert_is_compatible_with(mean.shape)
        density = -0.5 * tf.square((sample - mean) * tf.exp(-log_std)) - log_std - 0.5 * math.log(2 * math.pi)
        return tf.reduce_sum(density, axis=1)

    @staticmethod
    def entropy(parameters: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.split(parameters, 2, axis=1)[1] + 0.5 * math.log(2 * math.pi * math.e), axis=1)

    @staticmethod
    def kl(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """KL(old ‖ new), [B]."""
        (old_mean, old_log_std), (mean, log_std) = tf.split(old, 2, axis=1), tf.split(new, 2, axis=1)
        spread = (tf.exp(2 * old_log_std) + tf.square(old_mean - mean)) * tf.exp(-2 * log_std)
        return tf.reduce_sum(log_std - old_log_std + 0.5 * (spread - 1), axis=1)


class Softmax(tf.Module):
    """One of several choices. The parameters are their log probabilities."""

    def parameters(self, output: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_softmax(output)

    def noise(self, shape: Any, rng: Rng) -> tf.Tensor:
        """Gumbel noise, under which the largest logit is a draw from the softmax."""
        return -tf.math.log(-tf.math.log(rng.uniform(shape, 1e-20, 1.0)))

    @staticmethod
    def pick(x: Any, xp: Any = tf) -> Any:
        return xp.argmax(x, 1)

    @staticmethod
    def log_prob(parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        sample.shape.assert_has_rank(1)
        return tf.reduce_sum(parameters * tf.one_hot(sample, parameters.shape[1]), axis=1)

    @staticmethod
    def entropy(parameters: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(parameters) * parameters, axis=1)

    @staticmethod
    def kl(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """KL(old ‖ new), [B]."""
        return tf.reduce_sum(tf.exp(old) * (old - new), axis=1)
