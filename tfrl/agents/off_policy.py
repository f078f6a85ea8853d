"""What every off-policy agent has: an encoder and a Q network, their targets, objectives, a horizon and resets."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.specs import BoundedTensorSpec, tensor_spec
from tf_agents.trajectories import TimeStep, Trajectory

from tfrl import device
from tfrl.agents.adam import Adam
from tfrl.agents.learning import Learning
from tfrl.agents.objectives import Metrics, objectives_loss
from tfrl.agents.policy import Policy
from tfrl.agents.weights import forget_optimizers
from tfrl.augment.base import Views
from tfrl.batch import Batch, Future, Horizon, Observation, from_trajectory
from tfrl.errors import TfrlError
from tfrl.networks.encoders import Latent
from tfrl.networks.heads import Networks
from tfrl.networks.layers import Layer, follow, initialize
from tfrl.rng import Rng, RngStream, counter


class OffPolicyAgent(TFAgent):
    """Subclasses make the networks, act, and take one step of learning."""

    # `_make_networks` sets these. A target may be the online network itself.
    actions: Any
    encoder: Layer
    trunk: Layer
    q: Layer
    target_encoder: Layer
    target_trunk: Layer
    target_q: Layer
    momentum_encoder: Layer  # What objectives compare with.
    momentum_trunk: Layer
    planned_updates = 2**62  # A loop that knows its budget says so before the first update.
    actor_is_due: bool | None = None  # Replicas cannot exchange gradients inside a branch, so their loop says this.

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
        self.objectives, self.curiosity = list(self.learning.objectives), self.learning.curiosity
        self.has_image = any(spec.shape.rank == 3 for spec in tf.nest.flatten(time_step_spec.observation))
        if self.objectives and not self.has_image:
            raise TfrlError("Learning.objectives shape an image encoder, and this observation has no image.")
        self.dtype = device.compute_dtype(networks.precision if self.has_image else "float32")
        self.weights_rng, self.update_rng = RngStream(seed, "weights", per_row=False), RngStream(seed, "update")
        self.collect_rng, self.view_rng = RngStream(seed, "collect"), RngStream(seed, "view")
        self.last_reset = counter()

        self._make_networks(networks, action_spec)
        self._build(time_step_spec.observation, action_spec)
        self._make_optimizers()
        acting = [*(weight for layer in self._acting_layers() for weight in layer.weights), self.view_rng.count]
        super().__init__(
            time_step_spec,
            action_spec,
            policy=Policy(time_step_spec, action_spec, self._act_greedily, acting),
            collect_policy=Policy(time_step_spec, action_spec, self._act_to_explore, [*acting, self.collect_rng.count]),
            train_sequence_length=self.learning.steps_ahead + 1,
            train_step_counter=counter(),
        )
        self.draw_weights()

    @abc.abstractmethod
    def _make_networks(self, networks: Networks, action_spec: BoundedTensorSpec) -> None: ...

    @abc.abstractmethod
    def _build_heads(self, latent: Latent, action: tf.Tensor) -> None:
        """Call each network after the encoders once, so that it creates its variables."""

    @abc.abstractmethod
    def _make_optimizers(self) -> None: ...

    @abc.abstractmethod
    def _objectives_optimizer(self) -> Adam: ...

    @abc.abstractmethod
    def _heads(self) -> list[Layer]:
        """The online networks after the encoder."""

    @abc.abstractmethod
    def _acting_layers(self) -> list[Layer]: ...

    @abc.abstractmethod
    def _act_greedily(self, observation: Observation) -> tf.Tensor: ...

    @abc.abstractmethod
    def _act_to_explore(self, observation: Observation) -> tf.Tensor: ...

    @abc.abstractmethod
    def _learn(self, batch: Batch, rng: Rng) -> tuple[Metrics, tf.Tensor]:
        """`update`, on a batch whose actions are flat."""

    def draw_weights(self) -> None:
        """Give the networks fresh weights. A new agent already has some."""
        parts = [*self.objectives, *([self.curiosity] if self.curiosity else [])]
        initialize([self.encoder, *self._heads(), *parts], self.weights_rng.next())
        for copy, online in self._copies():
            follow(copy, online)

    def horizon(self) -> Horizon:
        """The n and γ that the next batch must be built with."""
        return self.learning.horizon(self.train_step_counter - self.last_reset)

    def update(self, batch: Batch) -> tuple[Metrics, tf.Tensor]:
        """One step of learning. Returns scalars to log, and each transition's error, [B], for its priority."""
        reward, curious = self.curiosity.reward(batch.observation) if self.curiosity else (batch.reward, {})
        metrics, errors = self._learn(self._with_flat_actions(batch._replace(reward=reward)), self.update_rng.next())
        metrics |= curious
        if self.learning.annealing:
            metrics |= {f"horizon/{name}": value for name, value in self.horizon()._asdict().items()}
        updates = self.train_step_counter.assign_add(1)
        if resets := self.learning.resets:
            due = (updates % resets.period == 0) & (updates <= self.planned_updates - resets.period)
            tf.cond(due, lambda: self.reset(resets.keep), lambda: None)
        return metrics, errors

    def pretrain(self, batch: Batch) -> Metrics:
        """One step on the objectives alone. No reward is read."""
        batch, rng = self._with_flat_actions(batch), self.update_rng.next()
        with tf.GradientTape() as tape:
            latent = self.encoder(self.views.draw(batch.observation, rng), self.dtype, rng)
            loss, metrics = objectives_loss(self, batch, latent, self.trunk(latent), rng)
        self._objectives_optimizer().minimize(loss, tape)
        self._move_copies()
        self.train_step_counter.assign_add(1)
        return metrics

    def reset(self, keep: float) -> None:
        """Draw all weights again, each target apart from its online network. Encoders keep a share of the old ones."""
        lasting = [self.encoder, self.target_encoder, self.momentum_encoder]
        lasting += [layer for objective in self.objectives for layer in objective.lasting_layers()]
        old = {weight.ref(): weight.read_value() for layer in lasting for weight in layer.weights}
        copies = [copy for copy, _ in self._copies()]
        initialize([self.encoder, *self._heads(), *self.objectives, *copies], self.weights_rng.next())
        for reference, value in old.items():
            reference.deref().assign(keep * value + (1 - keep) * reference.deref())
        forget_optimizers(self)
        self.last_reset.assign(self.train_step_counter)

    def _copies(self) -> list[tuple[Layer, Layer]]:
        """Every (slow copy, online network) pair."""
        return [*self._target_pairs(), *self._momentum_pairs()]

    def _target_pairs(self) -> list[tuple[Layer, Layer]]:
        pairs = (self.target_encoder, self.encoder), (self.target_trunk, self.trunk), (self.target_q, self.q)
        return [(copy, online) for copy, online in pairs if copy is not online]

    def _momentum_pairs(self) -> list[tuple[Layer, Layer]]:
        """The copies that only objectives read."""
        pairs = [pair for objective in self.objectives for pair in objective.momentum_pairs()]
        if self.momentum_trunk is not self.target_trunk:
            pairs += [(self.momentum_encoder, self.encoder), (self.momentum_trunk, self.trunk)]
        return pairs

    def _update_targets(self) -> None:
        own = self.learning
        encoder_tau = own.tau if own.encoder_tau is None else own.encoder_tau
        for copy, online in self._copies() if self.momentum_trunk is self.target_trunk else self._target_pairs():
            follow(copy, online, own.tau if online is self.q else encoder_tau)

    def _move_copies(self) -> None:
        self._every(self.learning.target_period, self._update_targets)

    def _every(self, period: int, *steps: Callable[[], None]) -> None:
        def take() -> None:
            for step in steps:
                step()

        if period == 1 or (period == self.learning.actor_period and self.actor_is_due):
            take()
        elif period != self.learning.actor_period or self.actor_is_due is None:
            tf.cond(self.train_step_counter % period == 0, take, lambda: None)

    def _with_flat_actions(self, batch: Batch) -> Batch:
        future = batch.future
        if future is not None:
            future = future._replace(action=tf.stack([self.actions.to_unit(a) for a in tf.unstack(future.action)]))
        return batch._replace(action=self.actions.to_unit(batch.action), future=future)

    def _build(self, observation_spec: Observation, action_spec: BoundedTensorSpec) -> None:
        """Create every variable, by passing a batch of zeros through the networks."""

        def zeros(specs: Any, *leading: int) -> Any:
            return tf.nest.map_structure(lambda spec: tf.zeros([*leading, *spec.shape], spec.dtype), specs)

        observation, steps, rng = zeros(observation_spec, 2), self.learning.future_steps, Rng(0)
        future = Future(zeros(observation_spec, 2 * steps), zeros(action_spec, steps, 2), tf.ones([steps, 2]))
        batch = Batch(observation, zeros(action_spec, 2), tf.zeros(2), tf.zeros(2), observation, tf.ones(2))
        batch = self._with_flat_actions(batch._replace(future=future if steps else None))
        view = self.views.draw(observation, rng)
        for encoder in (self.target_encoder, self.momentum_encoder, self.encoder):
            latent = encoder(view, self.dtype)
        self._build_heads(latent, batch.action)
        self.momentum_trunk(latent)
        if self.curiosity:
            self.curiosity.build(observation)
        objectives_loss(self, batch, latent, self.trunk(latent), rng)

    def _train(self, experience: Trajectory, weights: tf.Tensor | None = None) -> LossInfo:
        metrics, errors = self.update(from_trajectory(experience, self.horizon(), self.learning.future_steps, weights))
        return LossInfo(metrics["critic/loss"], {**metrics, "errors": errors})
