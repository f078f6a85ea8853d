"""The base learner for continuous actions: an encoder, an actor, twin Q heads and their momentum copies."""

import abc
from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec

from tfrl.agents.adam import Adam
from tfrl.agents.objectives import Metrics, objectives_loss
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.agents.policy import ActionScale
from tfrl.batch import Batch, Observation
from tfrl.losses.actor_critic import averaged_target, critic_loss
from tfrl.networks.encoders import Latent
from tfrl.networks.heads import Actor, Networks, TwinQ
from tfrl.networks.layers import Layer
from tfrl.rng import Rng


class ActorCriticAgent(OffPolicyAgent):
    """Subclasses say how the actor's output becomes an action, and what that action is worth."""

    outputs_per_action: int
    has_target_encoder = True  # Otherwise the targets read the online encoder.
    actor_sees_updated_encoder = True  # Otherwise the actor reuses the latent from before the critic's step.

    @abc.abstractmethod
    def _mode(self, output: tf.Tensor) -> tf.Tensor:
        """The greedy action within ±1, from the actor's output."""

    @abc.abstractmethod
    def _explore(self, output: tf.Tensor, rng: Rng) -> tf.Tensor:
        """An action to collect with."""

    @abc.abstractmethod
    def _value(self, output: tf.Tensor, q: Callable[[tf.Tensor], tf.Tensor], rng: Rng) -> tuple[tf.Tensor, Metrics]:
        """A one-sample estimate of the policy's value under the Q heads `q`, [B], and facts about the sample."""

    def _after_actor_step(self, facts: Metrics) -> None:
        """Adapt whatever else depends on the actor's sample."""

    @abc.abstractmethod
    def _policy_metrics(self) -> Metrics:
        """How much the policy explores."""

    def _learn(self, batch: Batch, rng: Rng) -> tuple[Metrics, tf.Tensor]:
        """Augment, critic, actor, targets, and then the objectives in an Adam step of their own."""
        views = self.views.for_q_loss(batch.observation, rng)
        latent, metrics, errors = self._update_critic(views, batch, self.target(batch, rng), rng)

        if self.objectives:
            # One pass through the updated encoder serves both the objectives and the actor.
            with tf.GradientTape() as tape:
                updated = self.encoder(views[0], self.dtype, rng)

        def update_actor() -> None:
            if not self.actor_sees_updated_encoder:
                self._update_actor(latent, rng)
            else:
                self._update_actor(updated if self.objectives else self.encoder(views[0], self.dtype, rng), rng)

        if self.learning.actor_period == self.learning.target_period:  # One branch, since a GPU stalls at each.
            self._every(self.learning.actor_period, update_actor, self._update_targets)
        else:
            self._every(self.learning.actor_period, update_actor)
            self._move_copies()
        if self.objectives:
            with tape:
                loss, extras = objectives_loss(self, batch, updated, self.trunk(updated), rng.fork("objectives"))
            self.objective_optimizer.minimize(loss, tape)
            metrics |= extras
        return {**metrics, "actor/loss": self.actor_loss.read_value(), **self._policy_metrics()}, errors

    def target(self, batch: Batch, rng: Rng) -> tf.Tensor:
        """The Q target, [B], averaged over M views of the next observation that each get their own action."""
        values = []
        for i in range(self.views.of_next):
            view = self.views.draw(batch.next_observation, rng, str(i))
            latent = self.encoder(view, self.dtype, rng)
            slow = self.target_encoder(view, self.dtype, rng) if self.has_target_encoder else latent
            values.append(self._next_value(latent, partial(self.target_q, self.target_trunk(slow)), rng))
        return averaged_target(batch.reward, batch.discount, tf.stack(values))

    def _next_value(self, latent: Latent, q: Callable[[tf.Tensor], tf.Tensor], rng: Rng) -> tf.Tensor:
        return self._value(self.actor(latent), q, rng)[0]

    def _update_critic(
        self, views: Sequence[Observation], batch: Batch, target: tf.Tensor, rng: Rng
    ) -> tuple[Latent, Metrics, tf.Tensor]:
        with tf.GradientTape() as tape:
            latents = [self.encoder(view, self.dtype, rng) for view in views]
            q_values = tf.stack([self.q(self.trunk(latent), batch.action) for latent in latents], axis=1)
            loss = critic_loss(q_values, target, batch.weight)
        self.critic_optimizer.minimize(loss, tape)
        errors = tf.reduce_mean(tf.abs(q_values - target), axis=[0, 1])
        return latents[0], {"critic/loss": loss, "critic/q": tf.reduce_mean(q_values)}, errors

    def _update_actor(self, latent: Latent, rng: Rng) -> None:
        # The latent and the critic's features are made outside the tape: no gradient reaches the encoder.
        q = partial(self.q, self.trunk(latent))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.actor.trainable_weights)
            value, facts = self._value(self.actor(latent), q, rng)
            loss = -tf.reduce_mean(value)
        self.actor_optimizer.minimize(loss, tape)
        self.actor_loss.assign(loss)
        self._after_actor_step(facts)

    def _actor_output(self, observation: Observation) -> tf.Tensor:
        return self.actor(self.encoder(self.views.acting(observation, self.view_rng.next)))

    def _act_greedily(self, observation: Observation) -> tf.Tensor:
        return self.actions.to_env(self._mode(self._actor_output(observation)))

    def _act_to_explore(self, observation: Observation) -> tf.Tensor:
        return self.actions.to_env(self._explore(self._actor_output(observation), self.collect_rng.next()))

    def _make_networks(self, networks: Networks, action_spec: BoundedTensorSpec) -> None:
        self.actions = ActionScale(action_spec)
        self.encoder = networks.encoder()
        self.actor = Actor(networks, self.outputs_per_action * self.actions.size)
        self.trunk, self.q = networks.trunk(), TwinQ(networks)
        self.target_encoder = networks.encoder() if self.has_target_encoder else self.encoder
        self.target_trunk, self.target_q = networks.trunk(), TwinQ(networks)
        self.momentum_encoder, self.momentum_trunk = self.target_encoder, self.target_trunk
        self.actor_loss = tf.Variable(0.0, trainable=False)  # Held between the actor's steps, for the log.

    def _build_heads(self, latent: Latent, action: tf.Tensor) -> None:
        self.actor(latent)
        self.q(self.trunk(latent), action)
        self.target_q(self.target_trunk(latent), action)

    def _make_optimizers(self) -> None:
        learning, encoding = self.learning, self.encoder.trainable_weights + self.trunk.trainable_weights
        self.critic_optimizer = learning.optimizer(encoding + self.q.trainable_weights)
        self.actor_optimizer = learning.optimizer(self.actor.trainable_weights, rate=learning.actor_rate)
        if self.objectives:
            self.objective_optimizer = learning.optimizer(encoding, self.objectives)

    def _objectives_optimizer(self) -> Adam:
        return self.objective_optimizer

    def _heads(self) -> list[Layer]:
        return [self.actor, self.trunk, self.q]

    def _acting_layers(self) -> list[Layer]:
        return [self.encoder, self.actor]
