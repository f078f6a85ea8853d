"""The forward-backward representation."""

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.objectives import Metrics
from tfrl.agents.zero_shot import ZeroShotAgent, ZeroShotLearning
from tfrl.batch import Batch
from tfrl.errors import check_choice, check_range
from tfrl.losses.successor import measure_loss, on_sphere, orthonormality
from tfrl.networks.layers import follow
from tfrl.networks.successor import Embedding, ZeroShotNetworks
from tfrl.rng import Rng


@gin.configurable("Fb", denylist=["time_step_spec", "action_spec", "seed", "networks", "learning"])
class ForwardBackwardAgent(ZeroShotAgent):
    """FB (arXiv 2209.14935): F(s, a, z) · B(s') is the discounted time that policy z spends in s', over the data's.

    Args:
        orthonormality_weight: The factor of the loss that holds E[BBᵀ] at the identity.
        pessimistic: The target is the smaller of the two heads' measures. Otherwise it is their mean.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: ZeroShotNetworks | None = None,
        learning: ZeroShotLearning | None = None,
        orthonormality_weight: float = 1.0,
        pessimistic: bool = True,
    ) -> None:
        check_range(self, 0, 1e4, orthonormality_weight=orthonormality_weight)
        check_choice(self, (True, False), pessimistic=pessimistic)
        self._orthonormality_weight = orthonormality_weight
        self._of_both_heads = tf.reduce_min if pessimistic else tf.reduce_mean
        super().__init__(time_step_spec, action_spec, seed, networks, learning)

    def infer(self, states: tf.Tensor, rewards: tf.Tensor) -> tf.Tensor:
        """z = E[r(s) B(s)]."""
        return on_sphere(tf.reduce_mean(rewards[:, None] * self.embed(states), axis=0))

    def goal(self, states: tf.Tensor) -> tf.Tensor:
        return self.embed(states)

    def _learn(self, batch: Batch, rng: Rng) -> tuple[tf.Tensor, Metrics]:
        with tf.GradientTape() as tape:
            backward = self.embedding(batch.next_observation)
        z = self._draw_tasks(backward, rng)
        following = batch.discount[:, None] * self._next_successors(batch, z, rng)
        target = self._of_both_heads(_measure(following, self.target_embedding(batch.next_observation)), axis=0)
        with tape:
            forward = self.successors(batch.observation, batch.action, z, self.forward, self.dtype)
            bellman, spread = measure_loss(_measure(forward, backward), target), orthonormality(backward)
            loss = bellman + self._orthonormality_weight * spread
        to_forward, to_backward = tape.gradient(loss, [self.forward.weights, self.embedding.weights])
        self.forward_optimizer.apply(to_forward)
        self.embedding_optimizer.apply(to_backward)
        q = tf.reduce_mean(tf.reduce_sum(forward * z, axis=2))
        return z, {"critic/loss": bellman, "critic/q": q, "embedding/orthonormality": spread}

    def _update_targets(self, tau: float) -> None:
        super()._update_targets(tau)
        follow(self.target_embedding, self.embedding, tau)

    def _build(self, networks: ZeroShotNetworks, batch: Batch) -> None:
        self.target_embedding = Embedding(networks)
        self.target_embedding(batch.observation)


def _measure(forward: tf.Tensor, backward: tf.Tensor) -> tf.Tensor:
    """F_k(i) · B(j), [2, n, n], as one product."""
    n = tf.shape(backward)[0]
    return tf.reshape(tf.matmul(tf.reshape(forward, [-1, backward.shape[1]]), backward, transpose_b=True), [2, n, n])
