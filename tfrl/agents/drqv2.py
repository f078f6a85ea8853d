"""DrQ-v2: a deterministic actor with scheduled noise, in place of SAC's entropy."""

from collections.abc import Callable

import gin
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep

from tfrl.agents.actor_critic import ActorCriticAgent
from tfrl.agents.learning import Learning
from tfrl.agents.objectives import Metrics
from tfrl.augment.base import Views
from tfrl.errors import check_range, check_whole
from tfrl.losses.actor_critic import noisy_action
from tfrl.networks.heads import Networks
from tfrl.rng import Rng


@gin.configurable("DrqV2", denylist=["time_step_spec", "action_spec", "seed"])
class DrqV2Agent(ActorCriticAgent):
    """DDPG with twin Q heads, as in arXiv 2107.09645.

    Args:
        first_noise: The standard deviation of the action noise at the start.
        last_noise: What it falls to, in a straight line.
        noise_steps: The agent steps that the fall takes, counted as calls of the collect policy.
        noise_clip: The limit of the noise inside the losses. Collection has none.
    """

    outputs_per_action = 1
    has_target_encoder = False
    actor_sees_updated_encoder = False

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int = 0,
        networks: Networks | None = None,
        views: Views | None = None,
        learning: Learning | None = None,
        first_noise: float = 1.0,
        last_noise: float = 0.1,
        noise_steps: int = 100_000,
        noise_clip: float = 0.3,
    ) -> None:
        check_range(self, 0, 10, first_noise=first_noise, last_noise=last_noise, noise_clip=noise_clip)
        check_whole(self, 1, noise_steps=noise_steps)
        super().__init__(time_step_spec, action_spec, seed, networks, views, learning)
        self._first_noise, self._last_noise, self._noise_steps = first_noise, last_noise, noise_steps
        self._noise_clip = float(noise_clip)

    def _stddev(self) -> tf.Tensor:
        progress = tf.minimum(tf.cast(self.collect_rng.count, tf.float32) / self._noise_steps, 1.0)
        return self._first_noise + progress * (self._last_noise - self._first_noise)

    def _mode(self, output: tf.Tensor) -> tf.Tensor:
        return tf.tanh(output)

    def _explore(self, output: tf.Tensor, rng: Rng) -> tf.Tensor:
        return noisy_action(self._mode(output), self._stddev() * rng.normal(tf.shape(output)))

    def _value(self, output: tf.Tensor, q: Callable[[tf.Tensor], tf.Tensor], rng: Rng) -> tuple[tf.Tensor, Metrics]:
        action = noisy_action(self._mode(output), self._stddev() * rng.normal(tf.shape(output)), self._noise_clip)
        return tf.reduce_min(q(action), axis=0), {}

    def _policy_metrics(self) -> Metrics:
        return {"actor/noise": self._stddev()}
