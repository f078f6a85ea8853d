"""Adam as the papers ran it."""

from collections.abc import Sequence

import tensorflow as tf

from tfrl.rng import counter

_BETA2 = 0.999


class Adam(tf.Module):
    """TensorFlow's fused Adam kernel, with epsilon added after the bias correction as in PyTorch.

    Keras adds it before, which makes it 30 times larger on the first step.
    """

    def __init__(
        self, weights: Sequence[tf.Variable], learning_rate: float, beta1: float = 0.9, epsilon: float = 1e-8
    ) -> None:
        super().__init__()
        self.weights = list(weights)
        self.steps = counter()
        self.means = [tf.Variable(tf.zeros_like(weight), trainable=False) for weight in weights]
        self.squares = [tf.Variable(tf.zeros_like(weight), trainable=False) for weight in weights]
        self._learning_rate, self._beta1, self._epsilon = float(learning_rate), float(beta1), epsilon

    def minimize(self, loss: tf.Tensor, tape: tf.GradientTape) -> None:
        """Take one step on this optimizer's weights, and on no others."""
        gradients = tape.gradient(loss, self.weights)
        steps = tf.cast(self.steps.assign_add(1), tf.float32)
        beta1_power, beta2_power = self._beta1**steps, _BETA2**steps
        epsilon = self._epsilon * tf.sqrt(1.0 - beta2_power)
        for weight, mean, square, gradient in zip(self.weights, self.means, self.squares, gradients, strict=True):
            if gradient is not None:
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.handle,
                    m=mean.handle,
                    v=square.handle,
                    beta1_power=beta1_power,
                    beta2_power=beta2_power,
                    lr=self._learning_rate,
                    beta1=self._beta1,
                    beta2=_BETA2,
                    epsilon=epsilon,
                    grad=tf.convert_to_tensor(gradient),
                )
