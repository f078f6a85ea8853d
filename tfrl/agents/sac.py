"""Soft actor-critic. With views it is RAD or DrQ, and with a contrastive objective it is CURL."""

import math
from collections.abc import Callable

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.actor_critic import ActorCriticAgent
from tfrl.agents.adam import Adam
from tfrl.agents.learning import Learning
from tfrl.agents.objectives import Metrics
from tfrl.augment.base import Views
from tfrl.errors import check_positive, check_range
from tfrl.losses.actor_critic import soft_value, squashed_gaussian, temperature_loss
from tfrl.networks.heads import Networks
from tfrl.rng import Rng

_MAX_LOG_STD = 2.0


# TF-Agents registers a SacAgent with gin too, so this one goes by a name of its own.
@gin.configurable("Sac", denylist=["time_step_spec", "action_spec", "seed"])
class SacAgent(ActorCriticAgent):
    """SAC (arXiv 1812.05905), with the temperature α tuned towards an entropy of minus the action's size.

    Args:
        temperature: The first α.
        temperature_rate: Adam's rate for log α.
        temperature_beta1: Adam's first decay for log α.
        min_log_std: The policy's log standard deviation lies between this and 2.
    """

    outputs_per_action = 2

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: Networks | None = None,
        views: Views | None = None,
        learning: Learning | None = None,
        temperature: float = 0.1,
        temperature_rate: float = 1e-3,
        temperature_beta1: float = 0.9,
        min_log_std: float = -10.0,
    ) -> None:
        check_positive(self, temperature=temperature, temperature_rate=temperature_rate)
        check_range(self, 0, 0.999, temperature_beta1=temperature_beta1)
        check_range(self, -20, _MAX_LOG_STD, min_log_std=min_log_std)
        super().__init__(time_step_spec, action_spec, seed, networks, views, learning)
        self._min_log_std = min_log_std
        self.log_temperature = tf.Variable(math.log(temperature))
        self.temperature_optimizer = Adam([self.log_temperature], temperature_rate, temperature_beta1)
        self.entropy = tf.Variable(0.0, trainable=False)  # Held between the actor's steps, for the log.

    def _sample(self, output: tf.Tensor, rng: Rng) -> tuple[tf.Tensor, tf.Tensor]:
        mean, spread = tf.split(output, 2, axis=1)
        half_range = (_MAX_LOG_STD - self._min_log_std) / 2
        log_std = (self._min_log_std + half_range) + half_range * tf.tanh(spread)
        return squashed_gaussian(mean, log_std, rng.normal(tf.shape(mean)))

    def _mode(self, output: tf.Tensor) -> tf.Tensor:
        return tf.tanh(tf.split(output, 2, axis=1)[0])

    def _explore(self, output: tf.Tensor, rng: Rng) -> tf.Tensor:
        return self._sample(output, rng)[0]

    def _value(self, output: tf.Tensor, q: Callable[[tf.Tensor], tf.Tensor], rng: Rng) -> tuple[tf.Tensor, Metrics]:
        action, log_prob = self._sample(output, rng)
        return soft_value(q(action), log_prob, tf.exp(self.log_temperature)), {"entropy": -tf.reduce_mean(log_prob)}

    def _after_actor_step(self, facts: Metrics) -> None:
        with tf.GradientTape() as tape:
            loss = temperature_loss(tf.exp(self.log_temperature), facts["entropy"], -self.actions.size)
        self.temperature_optimizer.minimize(loss, tape)
        self.entropy.assign(facts["entropy"])

    def _policy_metrics(self) -> Metrics:
        return {"actor/entropy": self.entropy.read_value(), "actor/temperature": tf.exp(self.log_temperature)}
