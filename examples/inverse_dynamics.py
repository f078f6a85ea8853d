"""A new auxiliary loss: guess the action from the features before and after it."""

import gin
import tensorflow as tf

import tfrl
from tfrl.agents.objectives import Context, Metrics, Objective


@gin.configurable
class InverseDynamics(Objective):
    def __init__(self, weight: float = 1.0) -> None:
        super().__init__(weight)
        self.hidden = tf.keras.layers.Dense(256, activation="relu")
        self.guess: tf.keras.layers.Layer | None = None

    def loss(self, context: Context) -> tuple[tf.Tensor, Metrics]:
        action = context.batch.action
        if self.guess is None:  # The first call builds the layers.
            self.guess = tf.keras.layers.Dense(action.shape[-1], activation="tanh")
        after = context.online(context.augment(context.batch.next_observation))
        error = self.guess(self.hidden(tf.concat([context.features, after], axis=1))) - action
        return tf.reduce_mean(tf.square(error)), {"worst_error": tf.reduce_max(tf.abs(error))}


if __name__ == "__main__":
    bindings = ["Learning.objectives = [@InverseDynamics()]", "Learning.n_step = 1"]
    print(tfrl.train("drq_small.gin", env="dmc:finger-spin", root_dir="runs/inverse", gin_bindings=bindings))
