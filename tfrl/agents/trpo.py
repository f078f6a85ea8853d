"""Trust region policy optimisation."""

import dataclasses
from collections.abc import Sequence

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.adam import Adam
from tfrl.agents.objectives import Metrics
from tfrl.agents.on_policy import Advantages, OnPolicyAgent, Samples
from tfrl.augment.base import Views
from tfrl.batch import Observation
from tfrl.errors import check_positive, check_range, check_whole
from tfrl.losses.policy_gradient import standardized, surrogate, value_loss
from tfrl.losses.trust_region import backtrack, natural_step
from tfrl.networks.heads import Networks


@gin.configurable
@dataclasses.dataclass(frozen=True)
class TrustRegion:
    """How TRPO finds its step.

    Args:
        max_kl: δ, the most that a step may change the policy, as a mean KL.
        iterations: Of conjugate gradient.
        damping: Added to the diagonal of the KL's Hessian.
        shrink: Each try of the line search is this times the one before.
        tries: If all of them fail, the policy stays as it was.
    """

    max_kl: float = 0.01
    iterations: int = 15
    damping: float = 0.1
    shrink: float = 0.8
    tries: int = 10

    def __post_init__(self) -> None:
        check_positive(self, max_kl=self.max_kl)
        check_whole(self, 1, iterations=self.iterations, tries=self.tries)
        check_range(self, 0, 100, damping=self.damping)
        check_range(self, 0.01, 0.99, shrink=self.shrink)


@gin.configurable("Trpo", denylist=["time_step_spec", "action_spec", "seed", "networks", "advantages", "region"])
class TrpoAgent(OnPolicyAgent):
    """TRPO (arXiv 1502.05477). The critic has weights of its own, so fitting it cannot leave the trust region.

    Args:
        critic_epochs: Passes over each rollout to fit the value function.
        minibatch_size: Steps in one step of that fit.
        critic_rate: Its Adam's rate.
    """

    shares_encoder = False

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: Networks | None = None,
        advantages: Advantages | None = None,
        region: TrustRegion | None = None,
        critic_epochs: int = 10,
        minibatch_size: int = 128,
        critic_rate: float = 1e-3,
    ) -> None:
        check_whole(self, 1, critic_epochs=critic_epochs, minibatch_size=minibatch_size)
        check_positive(self, critic_rate=critic_rate)
        self._region, self._critic_rate = region or TrustRegion(), critic_rate
        self._critic_epochs, self._minibatch_size = critic_epochs, minibatch_size
        # Conjugate gradient needs products that are symmetric to more digits than bfloat16 has.
        networks = dataclasses.replace(networks or Networks(), precision="float32")
        super().__init__(
            time_step_spec, action_spec, seed, networks, Views((), 1, 1, False, ()), advantages or Advantages()
        )

    def _improve(self, samples: Samples) -> Metrics:
        samples = samples._replace(advantage=standardized(samples.advantage))
        metrics = self._search(self.full_step(samples), samples)
        return metrics | self._for_minibatches(samples, self._critic_epochs, self._minibatch_size, self._fit_critic)

    def full_step(self, samples: Samples) -> tf.Tensor:
        """The natural-gradient step for the actor's weights, flat, before any backtracking."""
        weights = self.actor_weights

        def hessian_times(vector: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as outer:
                with tf.GradientTape() as inner:
                    kl = self._gain_and_kl(samples)[1]
                slope = tf.reduce_sum(_gradient(inner, kl, weights) * vector)
            return _gradient(outer, slope, weights) + self._region.damping * vector

        with tf.GradientTape() as tape:
            gain = self._gain_and_kl(samples)[0]
        return natural_step(hessian_times, _gradient(tape, gain, weights), self._region.max_kl, self._region.iterations)

    def _search(self, step: tf.Tensor, samples: Samples) -> Metrics:
        """Take the longest part of the step that improves the surrogate within δ, or none of it."""
        old, old_gain = _flat(self.actor_weights), self._gain_and_kl(samples)[0]

        def move(scale: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            _assign(self.actor_weights, tf.where(scale > 0, old + scale * step, old))  # The step may not be finite.
            return self._gain_and_kl(samples)

        def accepts(scale: tf.Tensor) -> tf.Tensor:
            gain, kl = move(scale)
            return (gain > old_gain) & (kl <= self._region.max_kl)

        scale, refused = backtrack(accepts, self._region.shrink, self._region.tries)
        gain, kl = move(scale)
        return {"actor/loss": -gain, "actor/kl": kl, "actor/backtracks": refused}

    def _gain_and_kl(self, samples: Samples) -> tuple[tf.Tensor, tf.Tensor]:
        parameters = self.law.parameters(self.actor(self.trunk(self.encoder(samples.observation))))
        kl = tf.reduce_mean(self.law.kl(samples.parameters, parameters))
        return surrogate(self._ratio(parameters, samples), samples.advantage), kl

    def _fit_critic(self, samples: Samples) -> Metrics:
        with tf.GradientTape() as tape:
            value = tf.squeeze(self.critic(self.critic_trunk(self.critic_encoder(samples.observation))), axis=1)
            loss = value_loss(value, samples.target, samples.value)
        self.critic_optimizer.minimize(loss, tape)
        return {"critic/loss": loss}

    def _build(self, networks: Networks, observation: Observation) -> None:
        weights = [*self.critic_encoder.weights, *self.critic_trunk.weights, *self.critic.weights]
        self.critic_optimizer = Adam(weights, self._critic_rate, epsilon=1e-5)


def _flat(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def _gradient(tape: tf.GradientTape, y: tf.Tensor, weights: Sequence[tf.Variable]) -> tf.Tensor:
    return _flat(tape.gradient(y, weights, unconnected_gradients="zero"))  # A frozen encoder has none.


def _assign(weights: Sequence[tf.Variable], flat: tf.Tensor) -> None:
    for weight, values in zip(weights, tf.split(flat, [w.shape.num_elements() for w in weights]), strict=True):
        weight.assign(tf.reshape(values, weight.shape))
