"""The base learner for discrete actions. With views it is DrQ, and with objectives CURL, SPR or BBF."""

from dataclasses import dataclass

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.adam import Adam
from tfrl.agents.learning import Learning
from tfrl.agents.objectives import Metrics, objectives_loss
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.agents.policy import ActionChoice
from tfrl.agents.values import Categorical, Value
from tfrl.augment.base import Views
from tfrl.batch import Batch, Observation
from tfrl.errors import TfrlError, check_choice, check_part, check_range, check_whole
from tfrl.networks.dueling import Dueling, DuelingQ, Projection
from tfrl.networks.encoders import Latent
from tfrl.networks.heads import Networks
from tfrl.networks.layers import Layer, follow
from tfrl.rng import Rng


@gin.configurable
@dataclass(frozen=True)
class Epsilon:
    """The share of random actions while collecting. It falls linearly from `first` to `last` over `updates`."""

    first: float = 1.0
    last: float = 0.01
    updates: int = 5000

    def __post_init__(self) -> None:
        check_range(self, 0, 1, first=self.first, last=self.last)
        check_whole(self, 1, updates=self.updates)

    def at(self, update: tf.Tensor) -> tf.Tensor:
        return self.first + (self.last - self.first) * tf.minimum(tf.cast(update, tf.float32) / self.updates, 1.0)


@gin.configurable("Rainbow", denylist=["time_step_spec", "action_spec", "seed", "head"])
class RainbowAgent(OffPolicyAgent):
    """Rainbow (arXiv 1710.02298): double Q-learning with dueling, noisy streams. The replay supplies the rest.

    Args:
        value: `@Categorical()`, which is the default, or `@Scalar()`.
        epsilon: `@Epsilon()` adds random actions to whatever the noisy layers explore.
        momentum_tau: Gives the objectives a momentum copy of their own, which moves by this share in each update.
            With None they read the target network.
        separate_views: Choose the next action on one view, and value it on another.
        acts_with_target: Both policies use the target network.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: Networks | None = None,
        views: Views | None = None,
        learning: Learning | None = None,
        head: Dueling | None = None,
        value: Value | None = None,
        epsilon: Epsilon | None = None,
        momentum_tau: float | None = None,
        separate_views: bool = False,
        acts_with_target: bool = False,
    ) -> None:
        check_part(self, Value, "Scalar", value=value)
        check_part(self, Epsilon, epsilon=epsilon)
        check_range(self, 0, 1, momentum_tau=momentum_tau or 0)
        check_choice(self, (True, False), separate_views=separate_views, acts_with_target=acts_with_target)
        self._head, self.value, self._epsilon = head or Dueling(), value or Categorical(), epsilon
        self._momentum_tau, self._separate_views = momentum_tau, separate_views
        self._acts_with_target = acts_with_target
        super().__init__(time_step_spec, action_spec, seed, networks, views, learning)

    def _learn(self, batch: Batch, rng: Rng) -> tuple[Metrics, tf.Tensor]:
        """The target, then one Adam step on the Q loss over N views plus the objectives, then the slow copies."""
        views = self.views.for_q_loss(batch.observation, rng)
        target = self.target(batch, rng)
        with tf.GradientTape() as tape:
            latents = [self.encoder(view, self.dtype, rng) for view in views]
            outputs = [self._outputs([self._damped(x) for x in latent], rng) for latent in latents]
            taken = [tf.reduce_sum(each * batch.action[:, :, None], axis=1) for each in outputs]
            losses, errors = zip(*(self.value.loss(each, target) for each in taken), strict=True)
            loss = tf.reduce_mean(batch.weight * tf.stack(losses))
            auxiliary, metrics = objectives_loss(self, batch, latents[0], self.trunk(latents[0]), rng)
            total = loss + auxiliary
        self.optimizer.minimize(total, tape)
        self._move_copies()
        metrics |= {"critic/loss": loss, "critic/q": tf.reduce_mean(self.value.mean(tf.stack(taken)))}
        if self._epsilon:
            metrics["actor/epsilon"] = self._epsilon.at(self.train_step_counter)
        return metrics, tf.reduce_mean(tf.stack(errors), axis=0)

    def target(self, batch: Batch, rng: Rng) -> tf.Tensor:
        """The mean over M views of the target network's value of the online network's best next action."""
        chosen = []
        for i in range(self.views.of_next):
            view = self.views.draw(batch.next_observation, rng, str(i))
            latent = self.encoder(view, self.dtype, rng)
            best = tf.argmax(self.value.mean(self._outputs(latent, rng)), axis=1)
            if self._separate_views:
                view = self.views.draw(batch.next_observation, rng, str(i))
            if self._separate_views or self.target_encoder is not self.encoder:
                latent = self.target_encoder(view, self.dtype, rng)
            chosen.append(tf.gather(self._outputs(latent, rng, of_target=True), best, batch_dims=1))
        return self.value.target(batch.reward, batch.discount, tf.stack(chosen))

    def _move_copies(self) -> None:
        super()._move_copies()
        if self.momentum_trunk is not self.target_trunk:
            for copy, online in self._momentum_pairs():
                follow(copy, online, self._momentum_tau or 0.0)

    def _outputs(self, latent: Latent, rng: Rng | None, of_target: bool = False) -> tf.Tensor:
        """[B, actions, Z]. Each network has one draw of noise for each `rng`."""
        trunk, q = (self.target_trunk, self.target_q) if of_target else (self.trunk, self.q)
        noise = rng and rng.fork(f"noise of target: {of_target}", per_row=False)
        return q(trunk(latent, noise), noise)

    def _damped(self, x: tf.Tensor) -> tf.Tensor:
        """`x`, with a smaller gradient."""
        if self._head.encoder_gradient == 1:
            return x
        return tf.stop_gradient(x) + self._head.encoder_gradient * (x - tf.stop_gradient(x))

    def _best(self, observation: Observation, rng: Rng | None) -> tf.Tensor:
        latent = self._acting_layers()[0](self.views.acting(observation, self.view_rng.next))
        return tf.argmax(self.value.mean(self._outputs(latent, rng, self._acts_with_target)), axis=1)

    def _act_greedily(self, observation: Observation) -> tf.Tensor:
        return self.actions.to_env(self._best(observation, None))

    def _act_to_explore(self, observation: Observation) -> tf.Tensor:
        rng = self.collect_rng.next()
        index = self._best(observation, rng)
        if self._epsilon:
            explores = rng.uniform(tf.shape(index)) < self._epsilon.at(self.train_step_counter)
            index = tf.where(explores, rng.integers(tf.shape(index), 0, self.actions.size, tf.int64), index)
        return self.actions.to_env(index)

    def _make_networks(self, networks: Networks, action_spec: BoundedTensorSpec) -> None:
        learning, self.actions = self.learning, ActionChoice(action_spec)
        if learning.actor_rate is not None or learning.actor_period != 1:
            raise TfrlError("Rainbow has no actor. Remove Learning.actor_rate and Learning.actor_period.")
        if not networks.hidden_sizes:
            raise TfrlError("Rainbow needs at least one layer in Networks.hidden_sizes.")
        first, *rest = networks.hidden_sizes

        def make() -> tuple[Layer, Layer, Layer]:
            q = DuelingQ(self._head, rest, self.actions.size, self.value.size)
            return networks.encoder(), Projection(self._head, first), q

        online = self.encoder, self.trunk, self.q = make()
        # A target that is copied after every update is always equal to the online network.
        always_equal = learning.tau == learning.target_period == 1 and learning.encoder_tau in (None, 1)
        targets = self.target_encoder, self.target_trunk, self.target_q = online if always_equal else make()
        own_copy = self.objectives and self._momentum_tau is not None
        self.momentum_encoder, self.momentum_trunk, _ = make() if own_copy else targets

    def _build_heads(self, latent: Latent, action: tf.Tensor) -> None:
        self._outputs(latent, None)
        self._outputs(latent, None, of_target=True)

    def _make_optimizers(self) -> None:
        weights = [weight for layer in (self.encoder, *self._heads()) for weight in layer.trainable_weights]
        self.optimizer = self.learning.optimizer(weights, self.objectives)

    def _objectives_optimizer(self) -> Adam:
        return self.optimizer

    def _heads(self) -> list[Layer]:
        return [self.trunk, self.q]

    def _acting_layers(self) -> list[Layer]:
        if self._acts_with_target:
            return [self.target_encoder, self.target_trunk, self.target_q]
        return [self.encoder, self.trunk, self.q]
