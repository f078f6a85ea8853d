"""The base learner for continuous actions: an encoder, an actor, twin Q heads and their momentum copies."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import gin
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.specs import BoundedTensorSpec, tensor_spec
from tf_agents.trajectories import TimeStep, Trajectory

from tfrl import device
from tfrl.agents.adam import Adam
from tfrl.agents.objectives import Context, Metrics, Objective
from tfrl.agents.policy import ActionScale, Policy
from tfrl.augment.base import Views
from tfrl.batch import Batch, Observation, from_trajectory
from tfrl.errors import TfrlError, check_parts, check_positive, check_range, check_whole
from tfrl.losses.actor_critic import averaged_target, critic_loss
from tfrl.networks.encoders import Latent
from tfrl.networks.heads import Actor, Networks, TwinQ
from tfrl.networks.layers import follow, initialize
from tfrl.rng import Rng, RngStream, counter


@gin.configurable
@dataclass(frozen=True)
class Learning:
    """What an actor-critic agent minimises, and how fast.

    Args:
        discount: γ, for each agent step.
        n_step: The rewards that a target sums before it bootstraps.
        rate: Adam's rate for the encoder, the critic and the objectives.
        actor_rate: Adam's rate for the actor, where it differs.
        actor_period: Updates between steps of the actor.
        tau: The share of the way that the target Q heads move in one step.
        encoder_tau: The same for the target encoder and trunk, where it differs.
        target_period: Updates between steps of the targets.
        objectives: Auxiliary losses. They take their own Adam step at the end of each update.
    """

    discount: float = 0.99
    n_step: int = 1
    rate: float = 1e-3
    actor_rate: float | None = None
    actor_period: int = 1
    tau: float = 0.01
    encoder_tau: float | None = None
    target_period: int = 1
    objectives: Sequence[Objective] = ()

    def __post_init__(self) -> None:
        check_range(self, 0, 1, discount=self.discount, tau=self.tau, encoder_tau=self.encoder_tau or 0)
        check_whole(self, 1, n_step=self.n_step, actor_period=self.actor_period, target_period=self.target_period)
        check_positive(self, rate=self.rate, actor_rate=self.rate if self.actor_rate is None else self.actor_rate)
        check_parts(self, Objective, "Curl", objectives=self.objectives)


class ActorCriticAgent(TFAgent):
    """Subclasses say how the actor's output becomes an action, and what that action is worth."""

    outputs_per_action: int
    has_target_encoder = True  # Otherwise the targets read the online encoder.
    actor_sees_updated_encoder = True  # Otherwise the actor reuses the latent from before the critic's step.

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int,
        networks: Networks | None,
        views: Views | None,
        learning: Learning | None,
    ) -> None:
        time_step_spec, action_spec = tensor_spec.from_spec((time_step_spec, action_spec))
        networks = networks or Networks()
        self.views, self.learning = views or Views(), learning or Learning()
        has_image = any(spec.shape.rank == 3 for spec in tf.nest.flatten(time_step_spec.observation))
        self.dtype = device.compute_dtype(networks.precision if has_image else "float32")
        self._scale = ActionScale(action_spec)
        self.weights_rng, self.update_rng = RngStream(seed, "weights"), RngStream(seed, "update")
        self.collect_rng, self.view_rng = RngStream(seed, "collect"), RngStream(seed, "view")

        self.encoder = networks.encoder()
        self.actor = Actor(networks, self.outputs_per_action * self._scale.size)
        self.trunk, self.q = networks.trunk(), TwinQ(networks)
        self.target_encoder = networks.encoder() if self.has_target_encoder else self.encoder
        self.target_trunk, self.target_q = networks.trunk(), TwinQ(networks)
        self.objectives = list(self.learning.objectives)
        self._build(time_step_spec.observation)

        rate = self.learning.rate
        encoding = self.encoder.trainable_weights + self.trunk.trainable_weights
        self.critic_optimizer = Adam(encoding + self.q.trainable_weights, rate)
        self.actor_optimizer = Adam(self.actor.trainable_weights, self.learning.actor_rate or rate)
        if self.objectives:
            self.objective_optimizer = Adam(
                encoding + [v for o in self.objectives for v in o.trainable_variables], rate
            )
        self.actor_loss = tf.Variable(0.0, trainable=False)  # Held between the actor's steps, for the log.

        acting = [*self.encoder.weights, *self.actor.weights, self.view_rng.count]
        super().__init__(
            time_step_spec,
            action_spec,
            policy=Policy(time_step_spec, action_spec, self._act_greedily, acting),
            collect_policy=Policy(time_step_spec, action_spec, self._act_to_explore, [*acting, self.collect_rng.count]),
            train_sequence_length=self.learning.n_step + 1,
            train_step_counter=counter(),
        )
        self.draw_weights()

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

    def draw_weights(self) -> None:
        """Give the networks fresh weights. A new agent already has some."""
        initialize([self.encoder, self.actor, self.trunk, self.q, *self.objectives], self.weights_rng.next())
        self._update_targets(tau=1.0)

    def update(self, batch: Batch) -> Metrics:
        """One step of learning: augment, critic, actor, targets, objectives."""
        rng = self.update_rng.next()
        batch = batch._replace(action=self._scale.to_unit(batch.action))
        views = [self.views.draw(batch.observation, rng, str(i)) for i in range(self.views.of_observation)]
        latent, metrics = self._update_critic(views, batch, self.target(batch, rng))

        if self.objectives:
            # One pass through the updated encoder serves both the objectives and the actor.
            with tf.GradientTape() as tape:
                updated = self.encoder(views[0], self.dtype)
                features = self.trunk(updated)

        def update_actor() -> None:
            if not self.actor_sees_updated_encoder:
                self._update_actor(latent, rng)
            else:
                self._update_actor(updated if self.objectives else self.encoder(views[0], self.dtype), rng)

        if self.learning.actor_period == self.learning.target_period:  # One branch, since a GPU stalls at each.
            self._every(self.learning.actor_period, update_actor, self._update_targets)
        else:
            self._every(self.learning.actor_period, update_actor)
            self._every(self.learning.target_period, self._update_targets)
        if self.objectives:
            metrics |= self._update_objectives(self._context(batch, features, rng), tape)
        self.train_step_counter.assign_add(1)
        return {**metrics, "actor/loss": self.actor_loss.read_value(), **self._policy_metrics()}

    def target(self, batch: Batch, rng: Rng) -> tf.Tensor:
        """The Q target, [B], averaged over M views of the next observation that each get their own action."""
        values = []
        for i in range(self.views.of_next):
            view = self.views.draw(batch.next_observation, rng, str(i))
            latent = self.encoder(view, self.dtype)
            features = self.target_trunk(self.target_encoder(view, self.dtype) if self.has_target_encoder else latent)
            values.append(self._value(self.actor(latent), partial(self.target_q, features), rng)[0])
        return averaged_target(batch.reward, batch.discount, tf.stack(values))

    def _update_critic(self, views: Sequence[Observation], batch: Batch, target: tf.Tensor) -> tuple[Latent, Metrics]:
        with tf.GradientTape() as tape:
            latents = [self.encoder(view, self.dtype) for view in views]
            q_values = tf.stack([self.q(self.trunk(latent), batch.action) for latent in latents], axis=1)
            loss = critic_loss(q_values, target, batch.weight)
        self.critic_optimizer.minimize(loss, tape)
        return latents[0], {"critic/loss": loss, "critic/q": tf.reduce_mean(q_values)}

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

    def _update_targets(self, tau: float | None = None) -> None:
        own = self.learning
        encoder_tau = tau or (own.tau if own.encoder_tau is None else own.encoder_tau)
        follow(self.target_q, self.q, tau or own.tau)
        follow(self.target_trunk, self.trunk, encoder_tau)
        if self.has_target_encoder:
            follow(self.target_encoder, self.encoder, encoder_tau)

    def _update_objectives(self, context: Context, tape: tf.GradientTape) -> Metrics:
        metrics: Metrics = {}
        total = 0.0
        with tape:
            for objective in self.objectives:
                loss, extras = objective.loss(context)
                total += objective.weight * loss
                metrics |= {f"{objective.name}/{name}": value for name, value in {"loss": loss, **extras}.items()}
        self.objective_optimizer.minimize(total, tape)
        return metrics

    def _context(self, batch: Batch, features: tf.Tensor, rng: Rng) -> Context:
        return Context(
            batch,
            features,
            augment=lambda observation: self.views.draw(observation, rng.split()),
            encode=lambda view: self.trunk(self.encoder(view, self.dtype)),
            encode_target=lambda view: tf.stop_gradient(self.target_trunk(self.target_encoder(view, self.dtype))),
            rng=rng,
        )

    def _every(self, period: int, *steps: Callable[[], None]) -> None:
        def take() -> None:
            for step in steps:
                step()

        if period == 1:
            take()
        else:
            tf.cond(self.train_step_counter % period == 0, take, lambda: None)

    def _actor_output(self, observation: Observation) -> tf.Tensor:
        return self.actor(self.encoder(self.views.acting(observation, self.view_rng.next)))

    def _act_greedily(self, observation: Observation) -> tf.Tensor:
        return self._scale.from_unit(self._mode(self._actor_output(observation)))

    def _act_to_explore(self, observation: Observation) -> tf.Tensor:
        return self._scale.from_unit(self._explore(self._actor_output(observation), self.collect_rng.next()))

    def _build(self, observation_spec: Observation) -> None:
        """Create every variable, by passing a batch of zeros through the networks."""
        observation = tf.nest.map_structure(lambda spec: tf.zeros([2, *spec.shape], spec.dtype), observation_spec)
        action, rng = tf.zeros([2, self._scale.size]), Rng(0)
        view = self.views.draw(observation, rng)
        latent = self.encoder(view)
        self.actor(latent)
        features = self.trunk(latent)
        self.q(features, action)
        self.target_q(self.target_trunk(self.target_encoder(view)), action)
        if self.objectives and not self.encoder.weights:
            raise TfrlError("Learning.objectives shape an image encoder, and this observation has no image.")
        batch = Batch(observation, action, tf.zeros(2), tf.zeros(2), observation, tf.ones(2))
        for objective in self.objectives:
            objective.loss(self._context(batch, features, rng))

    def _train(self, experience: Trajectory, weights: tf.Tensor | None = None) -> LossInfo:
        metrics = self.update(from_trajectory(experience, self.learning.discount, weights))
        return LossInfo(metrics["critic/loss"], metrics)
