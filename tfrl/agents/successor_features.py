"""Universal successor features of an embedding that is learned apart."""

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.features import Features, Laplacian
from tfrl.agents.objectives import Metrics
from tfrl.agents.zero_shot import ZeroShotAgent, ZeroShotLearning
from tfrl.batch import Batch
from tfrl.errors import check_part
from tfrl.losses.successor import covariance, on_sphere, successor_loss, whitened
from tfrl.networks.successor import ZeroShotNetworks
from tfrl.rng import Rng


@gin.configurable("Sf", denylist=["time_step_spec", "action_spec", "seed", "networks", "learning"])
class SuccessorFeaturesAgent(ZeroShotAgent):
    """Successor features (arXiv 1812.07626): ψ(s, a, z) is the discounted sum of φ(s') under policy z.

    Args:
        features: How φ is learned. The default is `@Laplacian()`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: ZeroShotNetworks | None = None,
        learning: ZeroShotLearning | None = None,
        features: Features | None = None,
    ) -> None:
        check_part(self, Features, "Laplacian", features=features)
        self.features = features or Laplacian()
        super().__init__(time_step_spec, action_spec, seed, networks, learning)

    def infer(self, states: tf.Tensor, rewards: tf.Tensor) -> tf.Tensor:
        """Least squares of r on φ: z = E[φφᵀ]⁻¹ E[r φ]."""
        phi = self.embed(states)
        return on_sphere(whitened(tf.reduce_mean(rewards[:, None] * phi, axis=0)[None], covariance(phi)))[0]

    def goal(self, states: tf.Tensor) -> tf.Tensor:
        return on_sphere(whitened(self.embed(states), self.covariance))

    def set_task(self, states: tf.Tensor, rewards: tf.Tensor) -> None:
        super().set_task(states, rewards)
        self.covariance.assign(covariance(self.embed(states)))

    def _learn(self, batch: Batch, rng: Rng) -> tuple[tf.Tensor, Metrics]:
        phi = self.embedding(batch.next_observation)  # Outside the tapes: ψ's loss sends no gradient to φ.
        z = self._draw_tasks(on_sphere(whitened(phi, covariance(phi))), rng)
        next_q_values = tf.reduce_sum(self._next_successors(batch, z, rng) * z, axis=2)
        with tf.GradientTape() as tape:
            psi = self.successors(batch.observation, batch.action, z, self.forward, self.dtype)
            q_values = tf.reduce_sum(psi * z, axis=2)
            loss = successor_loss(q_values, tf.reduce_sum(phi * z, axis=1), batch.discount, next_q_values)
        self.forward_optimizer.minimize(loss, tape)

        with tf.GradientTape() as tape:
            feature_loss = self.features.loss(self.embedding, batch)
        self.embedding_optimizer.minimize(feature_loss, tape)
        return z, {"critic/loss": loss, "critic/q": tf.reduce_mean(q_values), "embedding/loss": feature_loss}

    def _update_targets(self, tau: float) -> None:
        super()._update_targets(tau)
        self.features.follow(self.embedding, tau)

    def _build(self, networks: ZeroShotNetworks, batch: Batch) -> None:
        self.skill_size = self.size if self.features.reads_skills else 0
        self.covariance = tf.Variable(tf.eye(self.size), trainable=False)  # Of the states that `set_task` last saw.
        self.features.build(networks, batch.observation.shape[1], self.actions.size)
        self.features.loss(self.embedding, batch)

    def _helpers(self) -> list[tf.Module]:
        return [self.features]

    def _embedding_weights(self) -> list[tf.Variable]:
        return [*self.embedding.weights, *(self.features.head.weights if self.features.head else [])]

    def _task_variables(self) -> list[tf.Variable]:
        return [self.task, self.covariance]
