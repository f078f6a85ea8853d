import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from hypothesis import given
from hypothesis import strategies as st

from tfrl.losses import actor_critic
from tfrl.losses.contrastive import info_nce
from tfrl.losses.returns import generalized_advantage, n_step_return


def t(values):
    return tf.constant(values, tf.float32)


def test_target_averages_the_views_and_stops_at_terminals():
    target = actor_critic.averaged_target(t([1, 2]), t([0.5, 0]), t([[2, 9], [4, 9], [12, 9]]))
    np.testing.assert_allclose(target, [4, 2])


def test_critic_loss_sums_heads_and_averages_views():
    q_values = t([[[1, 2], [3, 2]], [[0, 0], [1, 4]]])
    # Squared errors: head one 0, 0, 4, 0 and head two 1, 4, 0, 4. The second sample weighs half.
    assert float(actor_critic.critic_loss(q_values, t([1, 2]), t([1, 0.5]))) == pytest.approx(4 / 4 + 5 / 4)


def test_a_column_for_a_vector_is_refused():
    with pytest.raises(ValueError, match="rank"):
        actor_critic.critic_loss(tf.zeros([2, 1, 3]), tf.zeros([3, 1]), tf.ones(3))


def test_soft_value_takes_the_smaller_head():
    np.testing.assert_allclose(actor_critic.soft_value(t([[1, 5], [2, 3]]), t([-1, 2]), t(0.5)), [1.5, 2])


def test_squashed_gaussian_agrees_with_tfp():
    mean, log_std, noise = (t(x) for x in np.random.default_rng(0).normal(0, 0.7, (3, 5, 2)))
    action, log_prob = actor_critic.squashed_gaussian(mean, log_std, noise)
    law = tfp.bijectors.Tanh()(tfp.distributions.MultivariateNormalDiag(mean, tf.exp(log_std)))
    np.testing.assert_allclose(log_prob, law.log_prob(action.numpy()), rtol=1e-4, atol=1e-4)


def test_squashed_gaussian_stays_finite_when_saturated():
    _, log_prob = actor_critic.squashed_gaussian(t([[50]]), t([[0]]), t([[0]]))
    assert float(log_prob[0]) == pytest.approx(-0.918939 + 100 - 2 * np.log(2))


def test_noisy_action_is_clamped_with_a_straight_gradient():
    mean = tf.Variable([0.9, 0.0])
    with tf.GradientTape() as tape:
        action = actor_critic.noisy_action(mean, t([0.3, -0.2]))
    np.testing.assert_allclose(action, [1, -0.2])
    np.testing.assert_allclose(tape.gradient(action, mean), [1, 1])


def test_info_nce_by_hand():
    queries, keys = tf.Variable([[1.0, 0], [0, 1]]), tf.Variable([[1.0, 0], [0, 1]])
    with tf.GradientTape() as tape:
        loss, accuracy = info_nce(queries, keys, t([[2, 0], [3, 1]]))
    # The logits are W itself: the first row wins by 2, and the second loses by 2.
    assert float(loss) == pytest.approx((np.log1p(np.exp(-2)) + np.log1p(np.exp(2))) / 2)
    assert accuracy == 0.5
    assert [gradient is None for gradient in tape.gradient(loss, [queries, keys])] == [False, True]


@given(st.lists(st.tuples(st.integers(-5, 5), st.sampled_from([0, 0.5, 1]), st.booleans()), min_size=1, max_size=6))
def test_n_step_return_equals_a_loop(steps):
    reward, discount, kept = 0.0, 1.0, 0
    for r, d, inside in steps:
        if not inside:
            break
        reward, discount, kept = reward + discount * r, discount * 0.9 * d, kept + 1
    rewards, discounts, inside = zip(*steps, strict=True)
    found = n_step_return(t([rewards]), t([discounts]), tf.constant([inside]), len(steps), 0.9)
    np.testing.assert_allclose(np.ravel(found), [reward, discount, kept], atol=1e-5)


@given(
    st.lists(st.tuples(*[st.integers(-4, 4)] * 3, st.sampled_from(["on", "limit", "terminal"])), min_size=1, max_size=6)
)
def test_advantages_equal_their_definition(steps):
    rewards, values, following = (tf.constant([[float(step[i])] for step in steps]) for i in range(3))
    kinds = np.array([[step[3]] for step in steps])
    errors = [r + (kind != "terminal") * 0.5 * after - v for r, v, after, kind in steps]
    expected = []
    for t in range(len(steps)):
        end = next((i for i in range(t, len(steps)) if steps[i][3] != "on"), len(steps) - 1)
        expected.append(sum((0.5 * 0.25) ** (i - t) * errors[i] for i in range(t, end + 1)))
    discounts, last = tf.cast(kinds != "terminal", tf.float32), tf.constant(kinds != "on")
    found = generalized_advantage(rewards, discounts, values, following, last, 0.5, 0.25)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)
