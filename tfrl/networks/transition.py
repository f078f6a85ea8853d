"""SPR's model of what an action does to a feature map."""

import tensorflow as tf

from tfrl.networks.layers import BatchNorm, Conv, Layer


class Transition(Layer):
    """Two 3x3 convolutions over the map and a constant plane for each value of the action."""

    def __init__(self, filters: int, batch_norm: bool, init: str) -> None:
        super().__init__()
        self.first, self.norm, self._init = Conv(filters, init=init), BatchNorm() if batch_norm else None, init

    def build(self, shape: tf.TensorShape) -> None:
        self.second = Conv(shape[-1], init=self._init)

    def call(self, x: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """From a map [B, H, W, C] and an action [B, A], one-hot or within ±1, to the next map."""
        planes = tf.tile(tf.cast(action, x.dtype)[:, None, None], [1, *x.shape[1:3], 1])
        x = self.first(tf.concat([x, planes], axis=3))
        return self.second(self.norm(x) if self.norm else x)
