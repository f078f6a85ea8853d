"""PPO's and TRPO's mathematics, against numbers worked by hand and dense linear algebra."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step_spec

from tfrl.agents.curl import Curl
from tfrl.agents.on_policy import Advantages
from tfrl.agents.ppo import PpoAgent, PpoLoss
from tfrl.agents.trpo import TrpoAgent, TrustRegion
from tfrl.augment.base import Views
from tfrl.augment.geometric import Crop
from tfrl.batch import Rollout
from tfrl.losses.distributions import Gaussian, Softmax
from tfrl.losses.policy_gradient import adapted_kl_weight, explained_variance, surrogate, value_loss
from tfrl.losses.returns import generalized_advantage, running_return
from tfrl.losses.trust_region import backtrack
from tfrl.networks.encoders import Encoder, Trunk
from tfrl.networks.heads import Networks
from tfrl.networks.normalizers import Moments
from tfrl.rng import Rng

T, E = 16, 4
STATE, IMAGE = tf.TensorSpec((2,)), tf.TensorSpec((9, 9, 3), tf.uint8)
CONTINUOUS, DISCRETE = BoundedTensorSpec((2,), tf.float32, -1, 1), BoundedTensorSpec((), tf.int64, 0, 2)
c = tf.constant


def test_gae_bootstraps_at_a_time_limit_and_not_at_a_terminal_state():
    # Both episodes end at the second step: by a time limit, and in a terminal state. γ = λ = 0.5.
    rewards, values = c([[1.0, 1], [2, 2], [3, 3]]), c([[4.0, 4], [2, 2], [6, 6]])
    following, discounts = c([[2.0, 2], [10, 10], [8, 8]]), c([[1.0, 1], [1, 0], [1, 1]])
    last = c([[False] * 2, [True] * 2, [False] * 2])
    found = generalized_advantage(rewards, discounts, values, following, last, 0.5, 0.5)
    np.testing.assert_allclose(found, [[-2 + 5 / 4, -2 + 0], [5, 0], [1, 1]])
    np.testing.assert_allclose(running_return(rewards, last, 0.5)[:, 0], [1, 2.5, 3])


def test_ppos_terms_by_hand():
    ratio, advantage = c([1.5, 0.5, 1.5, 0.5]), c([1.0, 2, -3, -4])
    assert float(surrogate(ratio, advantage)) == pytest.approx((1.5 + 1 - 4.5 - 2) / 4)
    assert float(surrogate(ratio, advantage, 0.2)) == pytest.approx((1.2 + 1 - 4.5 - 3.2) / 4)
    assert float(value_loss(c([1.0, -1]), c([2.0, 2]), tf.zeros(2))) == pytest.approx((1 + 9) / 4)
    assert float(value_loss(c([1.0, -1]), c([2.0, 2]), tf.zeros(2), 0.5)) == pytest.approx((2.25 + 9) / 4)
    assert adapted_kl_weight(4.0, c([0.006, 0.007, 0.014, 0.016]), 0.01).numpy().tolist() == [2, 4, 4, 8]
    assert float(explained_variance(c([1.0, 2]), c([0.0, 4]))) == pytest.approx(1 - 2.25 / 4)
    with pytest.raises(ValueError, match="rank"):
        surrogate(ratio, advantage[:, None])


def test_distributions_against_scipy():
    old, new = c([[1.0, np.log(2)]]), c([[0.0, np.log(3)]])
    assert float(Gaussian.log_prob(old, c([[0.5]]))) == pytest.approx(stats.norm(1, 2).logpdf(0.5))
    assert float(Gaussian.entropy(old)) == pytest.approx(stats.norm(1, 2).entropy())
    assert float(Gaussian.kl(old, new)) == pytest.approx(np.log(1.5) + 5 / 18 - 0.5)
    p, q = [0.1, 0.2, 0.7], [0.3, 0.3, 0.4]
    assert float(Softmax.kl(tf.math.log([p]), tf.math.log([q]))) == pytest.approx(stats.entropy(p, q))
    assert float(Softmax.entropy(tf.math.log([p]))) == pytest.approx(stats.entropy(p))
    draws = Softmax.pick(tf.math.log([p]) + Softmax().noise([20_000, 3], Rng(0)))
    np.testing.assert_allclose(np.bincount(draws) / 20_000, p, atol=0.01)


def test_running_moments_equal_those_of_all_the_data():
    data, moments = np.random.default_rng(0).normal(100, 3, (50, 2)).astype(np.float32), Moments([2])
    for part in np.split(data, [7, 30]):
        moments.update(c(part))
    np.testing.assert_allclose([moments.mean, moments.variance], [data.mean(0), data.var(0)], rtol=1e-4)


def make(kind, action=CONTINUOUS, observation=STATE, **settings):
    networks = Networks(lambda: Encoder((4,), (2,)), lambda: Trunk(5), (3,), "float32")
    agent, jitter = kind(time_step_spec(observation), action, networks=networks, **settings), np.random.default_rng(1)
    for weight in agent.actor_weights:
        weight.assign_add(jitter.normal(0, 0.3, weight.shape).astype(np.float32))
    return agent


def roll_out(agent, seed=0):
    random, spec = np.random.default_rng(seed), agent.time_step_spec.observation
    seen = c(random.uniform(0, 255 if agent.has_image else 3, (T, E, *spec.shape)).astype(spec.dtype.as_numpy_dtype))
    samples = tf.stack([agent.draw(*step) for step in zip(seen, agent.rollout_noise(T, E), strict=True)])
    reward, end_value = c(random.normal(size=(2, T, E)).astype(np.float32))
    return Rollout(seen, samples, reward, tf.ones([T, E]), c(random.random((T, E)) < 0.1), end_value)


def flat(weights):
    return np.concatenate([np.ravel(weight) for weight in weights]).astype(np.float64)


def test_an_episodes_end_reads_its_own_value_and_not_the_next_episodes():
    agent = make(PpoAgent, advantages=Advantages(0.5, 0.0, normalize_rewards=False))
    rollout = roll_out(agent)
    samples = agent.samples(rollout)
    values = np.reshape(samples.value, (T, E))
    ends = rollout.last.numpy() | (np.arange(T) == T - 1)[:, None]
    expected = rollout.reward + 0.5 * np.where(ends, rollout.end_value, np.roll(values, -1, axis=0))
    np.testing.assert_allclose(np.reshape(samples.target, (T, E)), expected, atol=1e-5)


@pytest.mark.parametrize("action", [CONTINUOUS, DISCRETE])
def test_trpos_step_is_the_dense_solution(action):
    agent = make(TrpoAgent, action, region=TrustRegion(max_kl=0.02, iterations=100, damping=0.05))
    samples = agent.samples(roll_out(agent))
    x, drawn, advantage = (np.asarray(part) for part in (samples.observation, samples.sample, samples.advantage))
    shapes, start = [weight.shape for weight in agent.actor_weights], flat(agent.actor_weights)

    def policy(theta):
        parts = np.split(theta, np.cumsum([shape.num_elements() for shape in shapes])[:-1])
        w1, b1, w2, b2, *log_std = (part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
        output = np.tanh(x @ w1 + b1) @ w2 + b2
        return (output, np.exp(log_std[0])) if log_std else np.exp(output) / np.exp(output).sum(1, keepdims=True)

    def density(law):
        return law[np.arange(T * E), drawn] if action is DISCRETE else stats.norm(*law).pdf(drawn).prod(1)

    def gain(theta):
        return np.mean(density(policy(theta)) / density(policy(start)) * advantage)

    def kl(theta):
        if action is DISCRETE:
            return stats.entropy(policy(start), policy(theta), axis=1).mean()
        (m0, s0), (m1, s1) = policy(start), policy(theta)
        return (np.log(s1 / s0) + (s0**2 + (m0 - m1) ** 2) / (2 * s1**2) - 0.5).sum(1).mean()

    steps = 1e-4 * np.eye(len(start))  # Finite differences in float64.
    g = np.array([gain(start + a) - gain(start - a) for a in steps]) / 2e-4
    hessian = np.array([[kl(start + a + b) - kl(start + a - b) for b in steps] for a in steps]) / 2e-8
    hessian = (hessian + hessian.T) / 2 + 0.05 * np.eye(len(start))
    direction = np.linalg.solve(hessian, g)
    expected = np.sqrt(2 * 0.02 / (direction @ hessian @ direction)) * direction
    found = tf.function(agent.full_step, jit_compile=True, autograph=False)(samples)
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("action", "observation"), [(CONTINUOUS, STATE), (DISCRETE, STATE), (CONTINUOUS, IMAGE)])
def test_no_accepted_step_exceeds_the_trust_region(action, observation):
    # A wide, undamped region, in which the quadratic model is poor and the search has work to do.
    region, advantages = TrustRegion(max_kl=0.3, damping=1e-4), Advantages(normalize_observations=False)
    agent = make(TrpoAgent, action, observation, region=region, advantages=advantages, critic_epochs=2)
    update, look, backtracks = (
        tf.function(agent.update, autograph=False),
        tf.function(agent.samples, autograph=False),
        0,
    )
    for seed in range(12):
        rollout = roll_out(agent, seed)
        before, metrics = look(rollout), update(rollout)
        kl = float(tf.reduce_mean(agent.law.kl(before.parameters, look(rollout).parameters)))  # After the critic's fit.
        assert 0 <= kl <= 0.3
        assert float(metrics["actor/kl"]) == pytest.approx(kl, abs=1e-5)
        backtracks += metrics["actor/backtracks"]
    assert backtracks > 0


@pytest.mark.parametrize("step", [0.0, np.nan, -1.0])
def test_a_failed_search_restores_the_weights(monkeypatch, step):
    agent, full_step = make(TrpoAgent), TrpoAgent.full_step
    monkeypatch.setattr(TrpoAgent, "full_step", lambda *arguments: step * full_step(*arguments))
    actor, critic = flat(agent.actor_weights), flat(agent.critic.weights)
    assert agent.update(roll_out(agent))["actor/backtracks"] == 10
    assert (flat(agent.actor_weights) == actor).all()
    assert (flat(agent.critic.weights) != critic).all()


def test_backtracking_takes_the_first_scale_that_passes():
    assert [float(x) for x in backtrack(lambda scale: c(scale) < 0.3, 0.5, 10)] == [0.25, 2]


@pytest.mark.parametrize("action", [CONTINUOUS, DISCRETE])
@pytest.mark.parametrize("observation", [STATE, IMAGE])
def test_ppos_ratio_is_one_on_each_first_minibatch(monkeypatch, action, observation):
    views = Views([Crop(7)] if observation is IMAGE else [])
    agent, ratios = make(PpoAgent, action, observation, views=views, epochs=1, minibatch_size=32, rate=0.01), []
    monkeypatch.setattr(
        "tfrl.agents.ppo.surrogate", lambda ratio, *rest: ratios.append(ratio) or surrogate(ratio, *rest)
    )
    for seed in range(2):  # The second has other weights and statistics.
        rollout, noise = roll_out(agent, seed), tf.reshape(agent.rollout_noise(T, E), [T * E, -1])
        # The old parameters are those that the actions really came from.
        samples = agent.samples(rollout)
        redrawn = agent.law.pick(samples.parameters[:, : agent.actions.size] + noise)
        np.testing.assert_allclose(redrawn, samples.sample, atol=1e-5)
        agent.update(rollout)
        np.testing.assert_allclose(ratios[-2], 1, atol=1e-5)
        assert np.abs(ratios[-1] - 1).max() > 1e-3


@pytest.mark.parametrize("action", [CONTINUOUS, DISCRETE])
def test_the_hosts_draw_is_the_agents(action):
    agent = make(PpoAgent, action, {"a": STATE, "b": tf.TensorSpec((1,))})
    a, b, noise = (np.random.default_rng(n).normal(2, 9, (50, n)).astype("f") for n in (2, 1, agent.actions.size))
    agent.moments[0].update(c(a / 20))
    np.testing.assert_allclose(agent.host_draw()(a, b, noise), agent.draw({"a": c(a), "b": c(b)}, noise), atol=1e-5)


def test_the_penalty_is_the_weighted_kl_and_its_weight_adapts_once_an_update():
    agent = make(PpoAgent, loss=PpoLoss(clip=None, target_kl=1e-9), epochs=2, minibatch_size=16, rate=0.01)
    rollout = roll_out(agent)
    samples = agent.samples(rollout)
    assert agent.update(rollout)["actor/kl_weight"] == 2
    now = agent.law.parameters(agent.actor(samples.observation))
    ratio = np.exp(Gaussian.log_prob(now, samples.sample) - Gaussian.log_prob(samples.parameters, samples.sample))
    expected = np.mean(2 * Gaussian.kl(samples.parameters, now) - ratio * stats.zscore(samples.advantage))
    assert float(agent.minibatch_step(samples)["actor/loss"]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("term", "moved"),
    [
        ("actor", {"encoder", "trunk", "actor"}),
        ("critic", {"encoder", "trunk", "critic"}),
        ("drac", {"encoder", "trunk", "actor", "critic"}),
        ("curl", {"encoder", "trunk", "curl"}),
    ],
)
def test_each_of_ppos_terms_moves_only_its_own_weights(term, moved):
    curl = Curl()
    terms = PpoLoss(value_weight=term == "critic", consistency_weight=term == "drac", objectives=[curl], momentum_tau=0)
    agent = make(PpoAgent, DISCRETE, IMAGE, views=Views([Crop(7)]), loss=terms)
    curl.weight = float(term == "curl")
    samples = agent.samples(roll_out(agent))
    groups = {name: getattr(agent, name).weights for name in ("encoder", "trunk", "actor", "critic", "momentum_trunk")}
    groups["curl"] = curl.variables
    old = {name: flat(weights) for name, weights in groups.items()}
    agent.minibatch_step(samples._replace(advantage=samples.advantage * (term == "actor")))
    assert {name for name, weights in groups.items() if (flat(weights) != old[name]).any()} == moved
