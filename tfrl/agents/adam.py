"""Adam as the papers ran it."""

from collections.abc import Sequence

import tensorflow as tf

from tfrl import across
from tfrl.rng import counter

_BETA2 = 0.999


class Adam(tf.Module):
    """TensorFlow's fused Adam kernel, with epsilon added after the bias correction as in PyTorch.

    Keras adds it before, which makes it 30 times larger on the first step.

    Args:
        weight_decay: As in AdamW, each step shrinks the kernels by this times the rate. Biases and scales are spared.
        max_norm: Gradients are scaled down to at most this norm.
        apart: Groups of the weights whose gradients have that limit to themselves.
    """

    def __init__(
        self,
        weights: Sequence[tf.Variable],
        learning_rate: float,
        beta1: float = 0.9,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        max_norm: float | None = None,
        apart: Sequence[Sequence[tf.Variable]] = (),
    ) -> None:
        super().__init__()
        groups = [list(weights), *map(list, apart)]
        self.weights = [weight for group in groups for weight in group]
        self.steps = counter()
        self.means = [tf.Variable(tf.zeros_like(weight), trainable=False) for weight in self.weights]
        self.squares = [tf.Variable(tf.zeros_like(weight), trainable=False) for weight in self.weights]
        self._learning_rate, self._beta1, self._epsilon = float(learning_rate), float(beta1), float(epsilon)
        self._weight_decay, self._max_norm, self._group_sizes = weight_decay, max_norm, tuple(map(len, groups))

    def minimize(self, loss: tf.Tensor, tape: tf.GradientTape, rate_scale: tf.Tensor | float = 1.0) -> None:
        """Take one step on this optimizer's weights, and on no others."""
        self.apply(tape.gradient(loss, self.weights), rate_scale)

    def apply(self, gradients: list[tf.Tensor | None], rate_scale: tf.Tensor | float = 1.0) -> None:
        gradients = self._clipped(across.mean(gradients))
        steps, rate = tf.cast(self.steps.assign_add(1), tf.float32), self._learning_rate * rate_scale
        beta1_power, beta2_power = self._beta1**steps, _BETA2**steps
        epsilon = self._epsilon * tf.sqrt(1.0 - beta2_power)
        for weight, mean, square, gradient in zip(self.weights, self.means, self.squares, gradients, strict=True):
            if gradient is None:
                continue
            if self._weight_decay and weight.shape.rank > 1:
                weight.assign(weight * (1.0 - rate * self._weight_decay))
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=mean.handle,
                v=square.handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=rate,
                beta1=self._beta1,
                beta2=_BETA2,
                epsilon=epsilon,
                grad=tf.convert_to_tensor(gradient),
            )

    def forget(self) -> None:
        """Become a new optimizer of the same weights."""
        for variable in (self.steps, *self.means, *self.squares):
            variable.assign(tf.zeros_like(variable))

    def _clipped(self, gradients: list[tf.Tensor | None]) -> list[tf.Tensor | None]:
        if self._max_norm is None:
            return gradients
        clipped: list[tf.Tensor | None] = []
        for size in filter(None, self._group_sizes):
            clipped += tf.clip_by_global_norm(gradients[len(clipped) :][:size], self._max_norm)[0]
        return clipped
