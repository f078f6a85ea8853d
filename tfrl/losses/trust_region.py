"""TRPO's step (arXiv 1502.05477, section 6 and appendix C), on flat vectors."""

from collections.abc import Callable

import tensorflow as tf

Product = Callable[[tf.Tensor], tf.Tensor]  # From v to Hv.
_SOLVED = 1e-10  # The squared residual, relative to the first.


def conjugate_gradient(product: Product, g: tf.Tensor, iterations: int) -> tf.Tensor:
    """x with Hx ≈ g, for a symmetric positive definite H."""
    g.shape.assert_has_rank(1)

    def refine(x: tf.Tensor, residual: tf.Tensor, direction: tf.Tensor) -> tuple[tf.Tensor, ...]:
        curved, before = product(direction), _dot(residual, residual)
        length = tf.math.divide_no_nan(before, _dot(direction, curved))
        residual -= length * curved
        return x + length * direction, residual, residual + _dot(residual, residual) / before * direction

    def unsolved(x: tf.Tensor, residual: tf.Tensor, direction: tf.Tensor) -> tf.Tensor:
        return _dot(residual, residual) > _SOLVED * _dot(g, g)

    return tf.while_loop(unsolved, refine, (tf.zeros_like(g), g, g), maximum_iterations=iterations)[0]


def natural_step(product: Product, g: tf.Tensor, max_kl: float, iterations: int) -> tf.Tensor:
    """√(2δ / xᵀHx) · x with x = H⁻¹g: the step along the natural gradient whose quadratic model of the KL is δ."""
    x = conjugate_gradient(product, g, iterations)
    return tf.sqrt(tf.math.divide_no_nan(2 * max_kl, tf.nn.relu(_dot(x, product(x))))) * x


def backtrack(accepts: Callable[[tf.Tensor], tf.Tensor], shrink: float, tries: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The first of the scales 1, shrink, shrink², ... that `accepts` takes, or else 0; and how many it refused."""

    def attempt(refused: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        taken = accepts(shrink**refused)
        return tf.where(taken, refused, refused + 1), taken

    refused, taken = tf.while_loop(
        lambda _, taken: ~taken, attempt, (0.0, tf.constant(False)), maximum_iterations=tries
    )
    return tf.where(taken, shrink**refused, 0.0), refused


def _dot(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(a * b)
