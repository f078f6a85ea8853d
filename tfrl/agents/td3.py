"""TD3. Offline and with the true reward, it is the top line that zero-shot agents are measured against."""

from collections.abc import Callable

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.actor_critic import ActorCriticAgent
from tfrl.agents.learning import Learning
from tfrl.agents.objectives import Metrics
from tfrl.augment.base import Views
from tfrl.errors import check_range
from tfrl.losses.actor_critic import noisy_action
from tfrl.networks.encoders import Latent
from tfrl.networks.heads import Actor, Networks
from tfrl.networks.layers import Layer
from tfrl.rng import Rng


@gin.configurable("Td3", denylist=["time_step_spec", "action_spec", "seed"])
class Td3Agent(ActorCriticAgent):
    """TD3 (arXiv 1802.09477): twin Q heads, and a target actor whose action is smoothed by noise.

    Args:
        noise: The standard deviation of that noise, and of the noise while collecting.
        noise_clip: Its limit in the target.
    """

    outputs_per_action = 1

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: Networks | None = None,
        views: Views | None = None,
        learning: Learning | None = None,
        noise: float = 0.2,
        noise_clip: float = 0.3,
    ) -> None:
        check_range(self, 0, 10, noise=noise, noise_clip=noise_clip)
        super().__init__(time_step_spec, action_spec, seed, networks, views, learning)
        self._noise, self._noise_clip = float(noise), float(noise_clip)

    def _mode(self, output: tf.Tensor) -> tf.Tensor:
        return tf.tanh(output)

    def _explore(self, output: tf.Tensor, rng: Rng) -> tf.Tensor:
        return noisy_action(self._mode(output), self._noise * rng.normal(tf.shape(output)))

    def _value(self, output: tf.Tensor, q: Callable[[tf.Tensor], tf.Tensor], rng: Rng) -> tuple[tf.Tensor, Metrics]:
        return tf.reduce_min(q(self._mode(output)), axis=0), {}

    def _next_value(self, latent: Latent, q: Callable[[tf.Tensor], tf.Tensor], rng: Rng) -> tf.Tensor:
        mean = self._mode(self.target_actor(latent))
        return tf.reduce_min(q(noisy_action(mean, self._noise * rng.normal(tf.shape(mean)), self._noise_clip)), axis=0)

    def _policy_metrics(self) -> Metrics:
        return {}

    def _make_networks(self, networks: Networks, action_spec: BoundedTensorSpec) -> None:
        super()._make_networks(networks, action_spec)
        self.target_actor = Actor(networks, self.actions.size)

    def _build_heads(self, latent: Latent, action: tf.Tensor) -> None:
        super()._build_heads(latent, action)
        self.target_actor(latent)

    def _target_pairs(self) -> list[tuple[Layer, Layer]]:
        return [*super()._target_pairs(), (self.target_actor, self.actor)]
