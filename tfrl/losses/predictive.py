"""The self-predictive loss of SPR (arXiv 2007.05929)."""

import tensorflow as tf


def spr_loss(predictions: tf.Tensor, targets: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mean over K steps of mask · ‖p/‖p‖ - t/‖t‖‖², which is 2 - 2 cos(p, t) where the mask is 1.

    Takes [K, B, D], [K, B, D] and [K, B]; returns [B]. Masked steps count in the divisor. No gradient reaches t.
    """
    predictions.shape.assert_has_rank(3)
    targets.shape.assert_is_compatible_with(predictions.shape)
    mask.shape.assert_has_rank(2)
    p, t = (tf.math.l2_normalize(x, axis=2, epsilon=1e-6) for x in (predictions, tf.stop_gradient(targets)))
    return tf.reduce_mean(mask * tf.reduce_sum(tf.square(p - t), axis=2), axis=0)
