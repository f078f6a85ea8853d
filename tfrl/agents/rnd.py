"""Random network distillation: a reward for states that are still new."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from tfrl import across
from tfrl.agents.adam import Adam
from tfrl.batch import Observation
from tfrl.errors import TfrlError, check_positive, check_sizes, check_whole
from tfrl.networks.layers import Mlp
from tfrl.networks.normalizers import Moments

_LIMIT = 5.0  # Standard deviations.


@gin.configurable
class Rnd(tf.Module):
    """RND (arXiv 1810.12894). A predictor learns a frozen random network, and its error replaces the task's reward.

    Args:
        hidden_sizes: The ReLU layers of both networks.
        outputs: The size of what is predicted.
        rate: Adam's rate for the predictor.
    """

    def __init__(self, hidden_sizes: Sequence[int] = (1024, 1024), outputs: int = 512, rate: float = 1e-4) -> None:
        super().__init__()
        check_sizes(self, hidden_sizes=hidden_sizes)
        check_whole(self, 1, outputs=outputs)
        check_positive(self, rate=rate)
        self.predictor, self.frozen, self._rate = Mlp(hidden_sizes, outputs), Mlp(hidden_sizes, outputs), rate
        self.moments = Moments([])

    def build(self, observation: Observation) -> None:
        if any(x.shape.rank != 2 for x in tf.nest.flatten(observation)):
            raise TfrlError("Rnd explores from states, and this observation has an image.")
        self._errors(observation)
        self.optimizer = Adam(self.predictor.weights, self._rate)

    def reward(self, observation: Observation) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """Each state's error over the errors' running spread, [B]. The predictor then takes a step."""
        with tf.GradientTape() as tape:
            errors = self._errors(observation)
            loss = tf.reduce_mean(errors)
        self.optimizer.minimize(loss, tape)
        self.moments.update(errors)
        reward = errors * self.moments.scale
        return reward, {"rnd/loss": loss, "rnd/reward": tf.reduce_mean(reward)}

    def _errors(self, observation: Observation) -> tf.Tensor:
        x = tf.concat(tf.nest.flatten(observation), axis=1)
        mean, variance = across.moments(x, [0])
        x = tf.clip_by_value((x - mean) * tf.math.rsqrt(variance + 1e-5), -_LIMIT, _LIMIT)
        return tf.reduce_mean(tf.square(self.predictor(x) - tf.stop_gradient(self.frozen(x))), axis=1)
