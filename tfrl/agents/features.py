"""The ways that arXiv 2209.14935 learns the features φ under successor features. Actions are one-hot or within ±1."""

import gin
import tensorflow as tf

from tfrl.batch import Batch
from tfrl.losses.successor import measure_loss, orthonormality
from tfrl.networks.layers import Layer, Mlp, follow
from tfrl.networks.successor import Embedding, ZeroShotNetworks


class Features(tf.Module):
    head: Layer | None = None  # A network of its own, trained along with φ.
    reads_skills = False

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        """Make `head`, and any slow copies. The agent then calls `loss` once, to create their variables."""

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        raise NotImplementedError

    def follow(self, phi: Layer, tau: float) -> None:
        """Move any slow copies."""


@gin.configurable
class RandomFeatures(Features):
    """φ stays as it was drawn."""

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        return tf.zeros([])


@gin.configurable
class Laplacian(Features):
    """The slowest eigenfunctions of the data's graph: orthonormal features that change little in a step."""

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        features = phi(batch.observation)
        return _squared_error(features, phi(batch.next_observation)) + orthonormality(features)


@gin.configurable
class Autoencoder(Features):
    """Decode s from φ(s)."""

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        self.head: Layer = _mlp(networks, state_size)

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        return _squared_error(self.head(phi(batch.observation)), batch.observation)


@gin.configurable
class InverseModel(Features):
    """Predict a from φ(s) and φ(s')."""

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        self.head: Layer = _mlp(networks, action_size)

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        both = tf.concat([phi(batch.observation), phi(batch.next_observation)], axis=1)
        return _squared_error(tf.tanh(self.head(both)), batch.action)


@gin.configurable
class TransitionModel(Features):
    """Predict s' from φ(s) and a."""

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        self.head: Layer = _mlp(networks, state_size)

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        return _squared_error(self.head(tf.concat([phi(batch.observation), batch.action], 1)), batch.next_observation)


@gin.configurable
class LatentTransition(Features):
    """Predict a slow copy's φ(s') from φ(s) and a."""

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        self.head: Layer = _mlp(networks, networks.size)
        self.slow_phi = Embedding(networks)

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        guess = self.head(tf.concat([phi(batch.observation), batch.action], axis=1))
        return _squared_error(guess, tf.stop_gradient(self.slow_phi(batch.next_observation)))

    def follow(self, phi: Layer, tau: float) -> None:
        follow(self.slow_phi, phi, tau)


@gin.configurable
class LowRankTransitions(Features):
    """LRA-P: μ(s, a) · φ(s') is the chance of s' after s and a, over its chance in the data."""

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        self.head: Layer = Embedding(networks, free=True)

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        features, mu = phi(batch.next_observation), self.head(tf.concat([batch.observation, batch.action], axis=1))
        return 2 * measure_loss(tf.matmul(mu, features, transpose_b=True)[None]) + orthonormality(features)


@gin.configurable
class LowRankSuccessors(Features):
    """LRA-SR: φ(s) · μ(s') is the successor measure of the data's own policy."""

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        self.head: Layer = Embedding(networks, free=True)
        self.slow_phi, self.slow_head = Embedding(networks), Embedding(networks, free=True)

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        features, after = phi(batch.observation), batch.next_observation
        target = tf.matmul(batch.discount[:, None] * self.slow_phi(after), self.slow_head(after), transpose_b=True)
        measure = tf.matmul(features, self.head(after), transpose_b=True)
        return 2 * measure_loss(measure[None], target) + orthonormality(features)

    def follow(self, phi: Layer, tau: float) -> None:
        follow(self.slow_phi, phi, tau)
        follow(self.slow_head, self.head, tau)


@gin.configurable
class Contrastive(Features):
    """By the cosine of φ(s) and μ(a later state), pick out the later state of the same episode from the batch."""

    def build(self, networks: ZeroShotNetworks, state_size: int, action_size: int) -> None:
        self.head: Layer = Embedding(networks)

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        features, later = phi(batch.observation), batch.next_observation if batch.later is None else batch.later
        cosines = tf.matmul(features, self.head(later), transpose_b=True) / features.shape[1]
        own = tf.linalg.diag_part(cosines)
        return tf.reduce_mean(tf.math.log(tf.reduce_sum(tf.exp(cosines), axis=1) - tf.exp(own)) - own)


@gin.configurable
class Aps(Features):
    """APS (arXiv 2108.13956): φ(s') points along the skill that the collector was following when it got there."""

    reads_skills = True

    def loss(self, phi: Layer, batch: Batch) -> tf.Tensor:
        features = tf.math.l2_normalize(phi(batch.next_observation), axis=1)
        return -tf.reduce_mean(tf.reduce_sum(features * tf.math.l2_normalize(batch.skill, axis=1), axis=1))


def _mlp(networks: ZeroShotNetworks, outputs: int) -> Layer:
    return Mlp([networks.embedding_hidden] * 2, outputs)


def _squared_error(guess: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(guess - truth))
