"""Proximal policy optimisation, with a clipped ratio or an adaptive KL penalty."""

from collections.abc import Sequence
from dataclasses import dataclass

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.adam import Adam
from tfrl.agents.objectives import Metrics, Objective, objectives_loss
from tfrl.agents.on_policy import Advantages, OnPolicyAgent, Samples
from tfrl.augment.base import Views
from tfrl.batch import Batch, Observation
from tfrl.errors import TfrlError, check_choice, check_parts, check_positive, check_range, check_whole, given
from tfrl.losses.policy_gradient import adapted_kl_weight, standardized, surrogate, value_loss
from tfrl.networks.encoders import Latent
from tfrl.networks.heads import Networks
from tfrl.networks.layers import Layer, follow
from tfrl.rng import Rng

_LOGGED_CLIP = 0.2  # Without a clip, the share of ratios outside the usual one is still worth seeing.


@gin.configurable
@dataclass(frozen=True)
class PpoLoss:
    """What PPO minimises.

    Args:
        clip: ε, how far the probability ratio may move from 1 and still gain. None turns the clip off.
        target_kl: Adds β KL(old ‖ new), where β starts at 1 and adapts to keep each update near this KL.
        value_weight: The factor of the value loss.
        value_clip: How far a value may move from the old one and still gain, or None.
        entropy_weight: The factor of the entropy bonus.
        consistency_weight: With `Views.augmentations`, the factor of DrAC's loss (arXiv 2006.12862).
        objectives: Auxiliary losses, such as `[@Curl()]`.
        momentum_tau: The share of the way that their momentum encoder moves at each minibatch.
    """

    clip: float | None = 0.2
    target_kl: float | None = None
    value_weight: float = 0.5
    value_clip: float | None = 0.2
    entropy_weight: float = 0.0
    consistency_weight: float = 0.1
    objectives: Sequence[Objective] = ()
    momentum_tau: float = 0.05

    def __post_init__(self) -> None:
        check_positive(self, **given(clip=self.clip, target_kl=self.target_kl, value_clip=self.value_clip))
        check_range(self, 0, 100, value_weight=self.value_weight, entropy_weight=self.entropy_weight)
        check_range(self, 0, 1, consistency_weight=self.consistency_weight, momentum_tau=self.momentum_tau)
        check_parts(self, Objective, "Curl", objectives=self.objectives)
        if any(objective.future_steps for objective in self.objectives):
            raise TfrlError("PPO shuffles single steps, so PpoLoss.objectives cannot predict later ones. Try @Curl().")


@gin.configurable("Ppo", denylist=["time_step_spec", "action_spec", "seed", "networks", "views", "advantages", "loss"])
class PpoAgent(OnPolicyAgent):
    """PPO (arXiv 1707.06347).

    Args:
        epochs: Passes over each rollout.
        minibatch_size: Steps in one step of Adam.
        rate: Adam's rate.
        decays_rate: The rate falls in a straight line to 0 at the end of the run.
        max_gradient_norm: Gradients are scaled down to this.
    """

    shares_encoder = True

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: Networks | None = None,
        views: Views | None = None,
        advantages: Advantages | None = None,
        loss: PpoLoss | None = None,
        epochs: int = 10,
        minibatch_size: int = 64,
        rate: float = 3e-4,
        decays_rate: bool = True,
        max_gradient_norm: float = 0.5,
    ) -> None:
        check_whole(self, 1, epochs=epochs)
        check_whole(self, 2, minibatch_size=minibatch_size)
        check_positive(self, rate=rate, max_gradient_norm=max_gradient_norm)
        check_choice(self, (True, False), decays_rate=decays_rate)
        self._terms, self._epochs, self._minibatch_size = loss or PpoLoss(), epochs, minibatch_size
        self._rate, self._decays_rate, self._max_gradient_norm = rate, decays_rate, max_gradient_norm
        parts = networks or Networks(), views or Views(), advantages or Advantages()
        super().__init__(time_step_spec, action_spec, seed, *parts)

    def draw_weights(self) -> None:
        super().draw_weights()
        self._follow(1.0)

    def _improve(self, samples: Samples) -> Metrics:
        metrics = self._for_minibatches(samples, self._epochs, self._minibatch_size, self.minibatch_step)
        metrics["actor/kl"] = kl = tf.reduce_mean(
            self.law.kl(samples.parameters, self._judge_all(samples.observation)[0])
        )
        if self._terms.target_kl:
            metrics["actor/kl_weight"] = self.kl_weight.assign(
                adapted_kl_weight(self.kl_weight, kl, self._terms.target_kl)
            )
        return metrics

    def minibatch_step(self, samples: Samples) -> Metrics:
        terms = self._terms
        with tf.GradientTape() as tape:
            latent = self.encoder(self._clean(samples.observation), self.dtype)
            features = self.trunk(latent)
            parameters, value = self._heads(features, features)
            ratio = self._ratio(parameters, samples)
            actor_loss = -surrogate(ratio, standardized(samples.advantage), terms.clip)
            if terms.target_kl:
                actor_loss += self.kl_weight * tf.reduce_mean(self.law.kl(samples.parameters, parameters))
            critic_loss = value_loss(value, samples.target, samples.value, terms.value_clip)
            loss = actor_loss + terms.value_weight * critic_loss
            if terms.entropy_weight:
                loss -= terms.entropy_weight * tf.reduce_mean(self.law.entropy(parameters))
            auxiliary, metrics = self._auxiliary_loss(samples, latent, features, parameters, value)
            loss += auxiliary
        progress = tf.cast(self.train_step_counter, tf.float32) / self.planned_updates if self._decays_rate else 0.0
        self.optimizer.minimize(loss, tape, rate_scale=tf.nn.relu(1.0 - progress))
        self._follow(terms.momentum_tau)
        clipped = tf.reduce_mean(tf.cast(tf.abs(ratio - 1) > (terms.clip or _LOGGED_CLIP), tf.float32))
        return metrics | {"actor/loss": actor_loss, "critic/loss": critic_loss, "actor/clip_fraction": clipped}

    def _auxiliary_loss(
        self, samples: Samples, latent: Latent, features: tf.Tensor, parameters: tf.Tensor, value: tf.Tensor
    ) -> tuple[tf.Tensor, Metrics]:
        """DrAC pulls the policy and value of an augmented view towards those of the clean one. Then the objectives."""
        if not self.views.augmentations and not self.objectives:
            return 0.0, {}
        rng, metrics = self.update_rng.next(), {}
        if self.views.augmentations:
            latent = self.encoder(self.views.draw(samples.observation, rng), self.dtype, rng)
            features = self.trunk(latent)
            augmented_parameters, augmented_value = self._heads(features, features)
            # No gradient reaches the clean side.
            kl = tf.reduce_mean(self.law.kl(tf.stop_gradient(parameters), augmented_parameters))
            metrics["drac/loss"] = kl + value_loss(augmented_value, tf.stop_gradient(value), value)
        loss, extras = self._objectives_loss(samples.observation, samples.sample, latent, features, rng)
        return loss + self._terms.consistency_weight * metrics.get("drac/loss", 0.0), metrics | extras

    def _objectives_loss(
        self, observation: Observation, sample: tf.Tensor, latent: Latent, features: tf.Tensor, rng: Rng
    ) -> tuple[tf.Tensor, Metrics]:
        action = self.actions.to_unit(self.actions.to_env(sample))
        batch = Batch(observation, action, None, None, None, tf.ones_like(features[:, 0]))
        return objectives_loss(self, batch, latent, features, rng)

    def _follow(self, tau: float) -> None:
        if self.objectives:
            follow(self.momentum_encoder, self.encoder, tau)
            follow(self.momentum_trunk, self.trunk, tau)
            for copy, online in (pair for objective in self.objectives for pair in objective.momentum_pairs()):
                follow(copy, online, tau)

    def _networks(self) -> list[Layer]:
        return [*super()._networks(), *self.objectives]

    def _build(self, networks: Networks, observation: Observation) -> None:
        self.objectives = list(self._terms.objectives)
        self.momentum_encoder, self.momentum_trunk = networks.encoder(), networks.trunk()
        if self.objectives:
            if not self.has_image:
                raise TfrlError("PpoLoss.objectives shape an image encoder, and this observation has no image.")
            view = self.views.draw(observation, Rng(0))
            self.momentum_trunk(self.momentum_encoder(view))
            latent, sample = (
                self.encoder(view, self.dtype),
                tf.zeros([2, *self.sample_spec.shape], self.sample_spec.dtype),
            )
            self._objectives_loss(observation, sample, latent, self.trunk(latent), Rng(0))
        self.kl_weight = tf.Variable(1.0, trainable=False)
        self.optimizer = Adam(
            [*self.actor_weights, *self.critic.weights],
            self._rate,
            epsilon=1e-5,
            max_norm=self._max_gradient_norm,
            apart=[objective.learned_weights for objective in self.objectives],
        )
