"""The contrastive loss of CURL (arXiv 2004.04136)."""

import tensorflow as tf


def info_nce(queries: tf.Tensor, keys: tf.Tensor, bilinear: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Cross-entropy of matching query i to key i under the scores qᵀWk, and the share matched correctly.

    Takes [B, D], [B, D] and [D, D]. The other keys of the batch are the negatives. No gradient reaches the keys.
    """
    queries.shape.assert_has_rank(2)
    keys.shape.assert_is_compatible_with(queries.shape)
    logits = tf.matmul(tf.matmul(queries, bilinear), tf.stop_gradient(keys), transpose_b=True)
    labels = tf.range(tf.shape(logits)[0])
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    correct = tf.equal(tf.argmax(logits, axis=1, output_type=tf.int32), labels)
    return loss, tf.reduce_mean(tf.cast(correct, tf.float32))
