"""The contrastive loss of CURL (arXiv 2004.04136)."""

import tensorflow as tf


def info_nce(
    queries: tf.Tensor, keys: tf.Tensor, bilinear: tf.Tensor, labels: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Cross-entropy of matching query i to key i under the scores qᵀWk, and the share matched correctly.

    Takes [B, D], [B, D] and [D, D]. The other keys of the batch are the negatives. No gradient reaches the keys.
    With more keys than queries, `labels`, [B], gives each query's own.
    """
    queries.shape.assert_has_rank(2)
    keys.shape.assert_is_compatible_with(queries.shape if labels is None else [None, queries.shape[1]])
    logits = tf.matmul(tf.matmul(queries, bilinear), tf.stop_gradient(keys), transpose_b=True)
    labels = tf.range(tf.shape(logits)[0]) if labels is None else labels
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    correct = tf.equal(tf.argmax(logits, axis=1, output_type=tf.int32), labels)
    return loss, tf.reduce_mean(tf.cast(correct, tf.float32))
