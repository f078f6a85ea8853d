"""What PPO and TRPO share: a stochastic actor, a value function, normalisation and advantages."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gin
import numpy as np
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.specs import BoundedTensorSpec, tensor_spec
from tf_agents.trajectories import TimeStep, Trajectory

from tfrl import device
from tfrl.agents.objectives import Metrics
from tfrl.agents.policy import ActionChoice, ActionScale, Policy
from tfrl.augment.base import Views
from tfrl.batch import Observation, Rollout
from tfrl.errors import TfrlError, check_choice, check_range
from tfrl.losses.distributions import Gaussian, Softmax
from tfrl.losses.policy_gradient import explained_variance
from tfrl.losses.returns import generalized_advantage, running_return
from tfrl.networks.heads import Networks
from tfrl.networks.layers import Layer, TanhMlp, initialize, tanh_mlp
from tfrl.networks.normalizers import Moments, standardize
from tfrl.rng import Rng, RngStream, counter

_IMAGES_AT_ONCE = 256  # Keeps a pass over a whole rollout small in memory.


@gin.configurable
@dataclass(frozen=True)
class Advantages:
    """How an on-policy agent judges its actions.

    Args:
        discount: γ, for each agent step.
        trace: GAE's λ.
        normalize_observations: Standardise vectors by running statistics, which the export holds too.
        normalize_rewards: Divide rewards by the running spread of the discounted return.
    """

    discount: float = 0.99
    trace: float = 0.95
    normalize_observations: bool = True
    normalize_rewards: bool = True

    def __post_init__(self) -> None:
        check_range(self, 0, 1, discount=self.discount, trace=self.trace)
        check_choice(self, (True, False), normalize_observations=self.normalize_observations)
        check_choice(self, (True, False), normalize_rewards=self.normalize_rewards)


class Samples(NamedTuple):
    """The N steps of a rollout, with what the policy that collected them made of each."""

    observation: Observation  # Standardised, and not augmented.
    sample: tf.Tensor  # The draw, before it was clipped to the action's bounds.
    parameters: tf.Tensor  # [N, P], of the distribution that it was drawn from.
    value: tf.Tensor
    advantage: tf.Tensor
    target: tf.Tensor  # For the value function.


class OnPolicyAgent(TFAgent):
    """Subclasses improve the networks on one rollout's samples.

    Observation statistics change only after an update, so a whole rollout comes from one and the same policy.
    """

    shares_encoder: bool  # Whether the critic reads the actor's image features.
    planned_updates = 2**62  # A loop that knows its budget says so before the first update.

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int,
        networks: Networks,
        views: Views,
        advantages: Advantages,
    ) -> None:
        time_step_spec, action_spec = tensor_spec.from_spec((time_step_spec, action_spec))
        if views.random_while_acting or views.strong or views.of_observation != 1 or views.of_next != 1:
            raise TfrlError("Of Views, an on-policy agent takes only `augmentations`. Remove the other settings.")
        self.views, self.advantages, self._seed = views, advantages, seed
        specs = tf.nest.flatten(time_step_spec.observation)
        self.has_image = any(spec.shape.rank == 3 for spec in specs)
        self.dtype = device.compute_dtype(networks.precision if self.has_image else "float32")
        self.weights_rng, self.update_rng = RngStream(seed, "weights"), RngStream(seed, "update")
        self.collect_rng = RngStream(seed, "collect")

        continuous = action_spec.dtype.is_floating
        self.actions: Any = ActionScale(action_spec) if continuous else ActionChoice(action_spec)
        self.law: Any = Gaussian(self.actions.size) if continuous else Softmax()
        self.sample_spec = tf.TensorSpec([self.actions.size], tf.float32) if continuous else tf.TensorSpec([], tf.int64)
        standardizes = advantages.normalize_observations
        self.moments = [Moments(spec.shape) if standardizes and spec.shape.rank == 1 else None for spec in specs]
        self.return_moments = Moments([])
        self.encoder, self.trunk = networks.encoder(), networks.trunk()
        own = (self.encoder, self.trunk) if self.shares_encoder else (networks.encoder(), networks.trunk())
        self.critic_encoder, self.critic_trunk = own
        self.actor = TanhMlp(networks.hidden_sizes, self.actions.size, last_gain=0.01)
        self.critic = TanhMlp(networks.hidden_sizes, 1, last_gain=1.0)

        zeros = tf.nest.map_structure(lambda spec: tf.zeros([2, *spec.shape], spec.dtype), time_step_spec.observation)
        self._judge(self._clean(zeros))
        self._build(networks, zeros)
        acting = [*self.actor_weights, *(v for moments in self.moments if moments for v in moments.variables)]
        explore = self._act_to_explore, [*acting, self.collect_rng.count], self.sample_spec
        super().__init__(
            time_step_spec,
            action_spec,
            policy=Policy(time_step_spec, action_spec, self._act_greedily, acting),
            collect_policy=Policy(time_step_spec, action_spec, *explore),
            train_sequence_length=None,
            train_step_counter=counter(),
        )
        self.draw_weights()

    @abc.abstractmethod
    def _build(self, networks: Networks, observation: Observation) -> None:
        """Make the optimizers and any other variables. The networks have theirs."""

    @abc.abstractmethod
    def _improve(self, samples: Samples) -> Metrics: ...

    @property
    def actor_weights(self) -> list[tf.Variable]:
        return [*self.encoder.weights, *self.trunk.weights, *self.actor.weights, *self.law.variables]

    def draw_weights(self) -> None:
        """Give the networks fresh weights. A new agent already has some."""
        initialize(self._networks(), self.weights_rng.next())

    def update(self, rollout: Rollout, counts: tf.Tensor | None = None) -> Metrics:
        """Learn from one rollout of the current policy. `counts`, [T, E], may leave some of its steps out."""
        seen = tf.nest.map_structure(_merged, rollout.observation)
        samples = self.samples(rollout)
        if counts is not None:
            seen, samples = tf.nest.map_structure(lambda x: tf.boolean_mask(x, _merged(counts)), (seen, samples))
        metrics = self._improve(samples)
        for moments, x in zip(self.moments, tf.nest.flatten(seen), strict=True):
            if moments:
                moments.update(x)
        self.train_step_counter.assign_add(1)
        return metrics | {
            "critic/explained_variance": explained_variance(samples.value, samples.target),
            "actor/entropy": tf.reduce_mean(self.law.entropy(samples.parameters)),
        }

    def samples(self, rollout: Rollout) -> Samples:
        gamma, reward = self.advantages.discount, rollout.reward
        if self.advantages.normalize_rewards:
            self.return_moments.update(_merged(running_return(reward, rollout.last, gamma)))
            reward = standardize(reward, 0.0, self.return_moments.scale)
        observation = self._standardized(tf.nest.map_structure(_merged, rollout.observation))
        parameters, value = self._judge_all(observation)
        values = tf.reshape(value, tf.shape(reward))
        following = tf.concat(
            [tf.where(rollout.last[:-1], rollout.end_value[:-1], values[1:]), rollout.end_value[-1:]], 0
        )
        advantage = _merged(
            generalized_advantage(
                reward, rollout.discount, values, following, rollout.last, gamma, self.advantages.trace
            )
        )
        return Samples(observation, _merged(rollout.sample), parameters, value, advantage, advantage + value)

    def value(self, observation: Observation) -> tf.Tensor:
        """V of observations as the environment gives them, in the units of the normalised rewards."""
        return self._judge(self._clean(self._standardized(observation)))[1]

    def rollout_noise(self, steps: int, envs: int) -> tf.Tensor:
        """The noise for `draw`, [T, E, size]. It stays the same until the next update."""
        return self.law.noise([steps, envs, self.actions.size], Rng(self._seed, "rollout", self.train_step_counter))

    def draw(self, observation: Observation, noise: tf.Tensor | float) -> tf.Tensor:
        """A sample of the policy. `actions.to_env` makes it an action."""
        return self.law.pick(self.actor(self.trunk(self.encoder(self._clean(self._standardized(observation))))) + noise)

    def host_draw(self) -> Callable[..., np.ndarray]:
        """`draw` for states, on flat NumPy arrays and today's weights. It takes a tenth of a call into TensorFlow."""
        weights, pick = self.actor.get_weights(), self.law.pick
        statistics = [moments and (moments.mean.numpy(), moments.scale.numpy()) for moments in self.moments]

        def draw(*inputs: np.ndarray) -> np.ndarray:
            parts = [
                standardize(x, known[0], known[1], np) if known else x
                for x, known in zip(inputs, statistics, strict=False)
            ]
            return pick(tanh_mlp(np.concatenate(parts, 1), weights, np) + inputs[-1], np)

        return draw

    def _networks(self) -> list[Layer]:
        own = [] if self.shares_encoder else [self.critic_encoder, self.critic_trunk]
        return [self.encoder, self.trunk, self.actor, self.critic, *own]

    def _standardized(self, observation: Observation) -> Observation:
        entries = zip(tf.nest.flatten(observation), self.moments, strict=True)
        return tf.nest.pack_sequence_as(observation, [standardize(x, m.mean, m.scale) if m else x for x, m in entries])

    def _clean(self, observation: Observation) -> Observation:
        """The view that the policy acts on. Only this one may enter the probability ratio."""
        return self.views.acting(observation, Rng(0).split)

    def _judge(self, view: Observation) -> tuple[tf.Tensor, tf.Tensor]:
        """The policy's parameters [B, P] and the value [B]."""
        features = self.trunk(self.encoder(view, self.dtype))
        own = features if self.shares_encoder else self.critic_trunk(self.critic_encoder(view, self.dtype))
        return self._heads(features, own)

    def _heads(self, features: tf.Tensor, critic_features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.law.parameters(self.actor(features)), tf.squeeze(self.critic(critic_features), axis=1)

    def _judge_all(self, observation: Observation) -> tuple[tf.Tensor, tf.Tensor]:
        if not self.has_image:
            return self._judge(self._clean(observation))
        count = tf.shape(tf.nest.flatten(observation)[0])[0]
        size = tf.minimum(count, _IMAGES_AT_ONCE)
        blocks = tf.reshape(tf.range(-(-count // size) * size) % count, [-1, size])
        results = tf.map_fn(
            lambda block: self._judge(self._clean(_taken(observation, block))),
            blocks,
            fn_output_signature=(tf.float32, tf.float32),
            parallel_iterations=1,
        )
        return tf.nest.map_structure(lambda x: _merged(x)[:count], results)

    def _ratio(self, parameters: tf.Tensor, samples: Samples) -> tf.Tensor:
        return tf.exp(
            self.law.log_prob(parameters, samples.sample) - self.law.log_prob(samples.parameters, samples.sample)
        )

    def _for_minibatches(self, samples: Samples, epochs: int, size: int, step: Callable[[Samples], Metrics]) -> Metrics:
        """Call `step` on shuffled minibatches, in one loop inside the program. Returns the means of its metrics."""
        count = tf.shape(samples.value)[0]
        size = min(size, samples.value.shape[0] or size)
        orders = tf.argsort(self.update_rng.next().uniform([epochs, count]), axis=1)
        minibatches = tf.reshape(orders[:, : count // size * size], [-1, size])
        names: list[str] = []

        def take(indices: tf.Tensor) -> tf.Tensor:
            metrics = step(_taken(samples, indices))
            names[:] = metrics
            return tf.stack(list(metrics.values()))

        results = tf.map_fn(take, minibatches, fn_output_signature=tf.float32, parallel_iterations=1)
        return dict(zip(names, tf.unstack(tf.reduce_mean(results, axis=0), len(names)), strict=True))

    def _act_greedily(self, observation: Observation) -> tf.Tensor:
        return self.actions.to_env(self.draw(observation, 0.0))

    def _act_to_explore(self, observation: Observation) -> tuple[tf.Tensor, tf.Tensor]:
        shape = [tf.shape(tf.nest.flatten(observation)[0])[0], self.actions.size]
        sample = self.draw(observation, self.law.noise(shape, self.collect_rng.next()))
        return self.actions.to_env(sample), sample

    def _train(self, experience: Trajectory, weights: Any = None) -> LossInfo:
        """From TF-Agents' trajectories [E, T + 1]. Their steps from one episode to the next are left out."""
        if weights is not None:
            raise TfrlError("On-policy agents take no weights.")
        steps = tf.nest.map_structure(lambda x: tf.experimental.numpy.swapaxes(x, 0, 1), experience)
        values = self.value(tf.nest.map_structure(_merged, steps.observation))
        steps, following = (
            tf.nest.map_structure(lambda x: x[:-1], steps),
            tf.reshape(values, tf.shape(steps.reward))[1:],
        )
        last = steps.is_last() | steps.is_boundary()
        rollout = Rollout(steps.observation, steps.policy_info, steps.reward, steps.discount, last, following)
        metrics = self.update(rollout, ~steps.is_boundary())
        return LossInfo(metrics["critic/loss"], metrics)


def _merged(x: tf.Tensor) -> tf.Tensor:
    """From [T, E, ...] to [T * E, ...]."""
    return tf.reshape(x, [-1, *x.shape[2:]])


def _taken(nest: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, indices), nest)
