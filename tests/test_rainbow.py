"""The discrete agents' losses against numbers worked by hand, and their updates against NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_softmax, softmax
from test_equations import DISCOUNT, NEXT, OBSERVATION, REWARD, B, Roll, encode
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step_spec

from tfrl.agents.adam import Adam
from tfrl.agents.curl import Curl
from tfrl.agents.learning import Annealing, Learning, Resets
from tfrl.agents.rainbow import Epsilon, RainbowAgent
from tfrl.agents.spr import Spr
from tfrl.agents.values import Categorical, Scalar
from tfrl.augment.base import Views
from tfrl.batch import Batch, Future
from tfrl.losses.predictive import spr_loss
from tfrl.losses.q_learning import categorical_loss, categorical_target, huber_loss
from tfrl.networks.dueling import Dueling
from tfrl.networks.encoders import Encoder
from tfrl.networks.heads import Networks
from tfrl.networks.layers import NoisyDense, initialize
from tfrl.rng import Rng

random = np.random.default_rng(2)
ACTIONS, LATER = random.integers(3, size=(2, B)), random.integers(256, size=(2, B, 9, 9, 3), dtype=np.uint8)
WEIGHT, MASK = random.random(B, np.float32), np.float32([[1] * B, [1, 0] * (B // 2)])
FUTURE = Future(*map(tf.constant, (np.concatenate(LATER), ACTIONS, MASK)))
BATCH = Batch(*map(tf.constant, (OBSERVATION, ACTIONS[0], REWARD, DISCOUNT, NEXT, WEIGHT)), FUTURE)
ATOMS, ALL = np.linspace(-1, 1, 5), np.arange(B)


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0.0, 1.0, [0.2, 0.3, 0.5]),  # Every atom lands exactly on itself.
        (0.25, 0.5, [0.05, 0.5, 0.45]),  # To -0.25, 0.25 and 0.75.
        (1.0, 1.0, [0.0, 0.2, 0.8]),  # To 0, 1 and 2, which is past the edge.
        (-0.4, 0.0, [0.4, 0.6, 0.0]),  # A terminal state.
    ],
)
def test_the_c51_projection_by_hand(reward, discount, expected):
    inputs = [reward], [discount], [[0.2, 0.3, 0.5]], [-1.0, 0.0, 1.0]
    np.testing.assert_allclose(categorical_target(*map(tf.constant, inputs)), [expected], atol=1e-6)


def test_q_losses_by_hand():
    found = categorical_loss(tf.math.log([[1.0, 1.0, 2.0]]), tf.constant([[0.5, 0.0, 0.5]]))
    np.testing.assert_allclose(found, np.log(2) * np.array([[1.5], [0.5]]), rtol=1e-6)
    np.testing.assert_allclose(huber_loss(tf.constant([0.5, -3.0]), tf.zeros(2)), [[0.125, 2.5], [0.5, 3]])
    with pytest.raises(ValueError, match="rank"):
        huber_loss(tf.zeros([2, 1]), tf.zeros(2))


def test_sprs_loss_and_mask_by_hand():
    # Cosines: 1 and 0 at the first step, then -1 and 0.6. The last is masked, and the divisor stays 2.
    predictions = tf.Variable([[[2.0, 0.0], [0.0, 1.0]], [[-1.0, 0.0], [3.0, 4.0]]])
    targets = tf.Variable(tf.broadcast_to([5.0, 0.0], [2, 2, 2]))
    with tf.GradientTape() as tape:
        loss = spr_loss(predictions, targets, tf.constant([[1.0, 1.0], [1.0, 0.0]]))
    np.testing.assert_allclose(loss, [(0 + 4) / 2, (2 + 0) / 2], atol=1e-6)
    to_predictions, to_targets = tape.gradient(loss, [predictions, targets])
    np.testing.assert_allclose(to_predictions[:, 1], [[-1, 0], [0, 0]], atol=1e-6)
    assert to_targets is None


def test_a_noisy_layer_is_its_noisy_kernel():
    layer, x = NoisyDense(4, "fan_in", 0.5), random.random((B, 16), np.float32)
    layer(x)
    initialize([layer], Rng(0))
    kernel, bias, kernel_sigma, bias_sigma = layer.get_weights()
    assert (set(kernel_sigma.flat), set(bias_sigma.flat)) == ({0.5 / 4}, {0.5 / 2})
    assert 0.2 < np.abs(kernel).max() <= 1 / 4
    normal = Rng(1).normal([20]).numpy()
    inward, outward = np.split(np.sign(normal) * np.abs(normal) ** 0.5, [16])
    expected = x @ (kernel + kernel_sigma * np.outer(inward, outward)) + bias + bias_sigma * outward
    np.testing.assert_allclose(layer(x, Rng(1)), expected, atol=1e-5)
    np.testing.assert_allclose(layer(x), x @ kernel + bias, atol=1e-5)


def make(n=1, m=1, learning=None, head=None, unit_range=False, dropout=0.0, **rainbow):
    roll = Roll()
    networks = Networks(lambda: Encoder((4, 4), (2, 1), unit_range=unit_range, dropout=dropout), None, (8,), "float32")
    specs = time_step_spec(tf.TensorSpec((9, 9, 3), tf.uint8)), BoundedTensorSpec((), tf.int64, 0, 2)
    parts = networks, Views([roll], n, m), Learning(**(learning or {})), head or Dueling(noise=0)
    agent = RainbowAgent(*specs, 0, *parts, **{"value": Categorical(5, -1, 1), **rainbow})
    jitter = np.random.default_rng(1)
    for weights in groups(agent).values():  # Away from the start, where the targets are copies.
        for weight in weights:
            weight.assign_add(jitter.normal(0, 0.1, weight.shape).astype(np.float32))
    roll.calls = 0
    return agent


def groups(agent):
    names = "encoder", "trunk", "q", "target_encoder", "target_trunk", "target_q", "momentum_encoder", "momentum_trunk"
    layers = {id(getattr(agent, name)): name for name in reversed(names)}
    found = {name: getattr(agent, name).weights for name in layers.values()}
    return found | {objective.name: objective.learned_weights for objective in agent.objectives}


def linear(layer, x):
    return x @ layer.kernel.numpy() + layer.bias.numpy()


def outputs(agent, images, view, prefix=""):
    encoder, trunk, q = (getattr(agent, prefix + name) for name in ("encoder", "trunk", "q"))
    hidden = np.maximum(linear(trunk.layer, encode(encoder, images, view)), 0)
    advantage = linear(q.advantage, hidden[:, 8:]).reshape(B, 3, -1)
    return linear(q.value, hidden[:, :8])[:, None] + advantage - advantage.mean(1, keepdims=True)


@pytest.mark.parametrize("separate", [False, True])
def test_rainbow(separate):
    agent = make(separate_views=separate)
    best = (softmax(outputs(agent, NEXT, 2), 2) @ ATOMS).argmax(1)
    following, target = softmax(outputs(agent, NEXT, 2 + separate, "target_"), 2), np.zeros((B, 5))
    assert (best != (following @ ATOMS).argmax(1)).any()  # Or double Q would go untested.
    for i, j in np.ndindex(B, 5):  # The paper's algorithm 1.
        place = (np.clip(REWARD[i] + DISCOUNT[i] * ATOMS[j], -1, 1) + 1) / 0.5
        low = min(int(place), 3)
        target[i, low : low + 2] += following[i, best[i], j] * np.array([low + 1 - place, place - low])
    log_p = log_softmax(outputs(agent, OBSERVATION, 1), 2)[ALL, ACTIONS[0]]
    metrics, errors = agent.update(BATCH)
    assert float(metrics["critic/loss"]) == pytest.approx(np.mean(WEIGHT * -(target * log_p).sum(1)), rel=1e-4)
    np.testing.assert_allclose(errors, (target * (np.log(target + 1e-30) - log_p)).sum(1), atol=1e-4)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 3)])
def test_drq_averages_the_max_over_m_views_and_the_loss_over_n(n, m):
    agent = make(n, m, {"tau": 1.0}, value=Scalar())
    target = REWARD + DISCOUNT * np.mean([outputs(agent, NEXT, n + 1 + i).max(1)[:, 0] for i in range(m)], axis=0)
    gaps = np.abs([outputs(agent, OBSERVATION, 1 + i)[ALL, ACTIONS[0], 0] - target for i in range(n)])
    metrics, errors = agent.update(BATCH)
    huber = np.where(gaps < 1, gaps**2 / 2, gaps - 0.5)
    assert float(metrics["critic/loss"]) == pytest.approx(np.mean(WEIGHT * huber), rel=1e-4)
    np.testing.assert_allclose(errors, gaps.mean(0), atol=1e-4)


def test_spr():
    def scaled(x):
        x = x.reshape(B, -1) - x.reshape(B, -1).min(1, keepdims=True)
        return x / (x.max(1, keepdims=True) + 1e-5)

    def conv(layer, x):
        patches = sliding_window_view(np.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), (3, 3), axis=(1, 2))
        return np.maximum(np.einsum("bhwcij,ijcf->bhwf", patches, layer.kernel.numpy()) + layer.bias.numpy(), 0)

    agent = make(learning={"objectives": [Spr(steps=2, filters=5)]}, unit_range=True, momentum_tau=0.01)
    spr, losses = agent.objectives[0], []
    (model,), z = spr.transitions, scaled(encode(agent.encoder, OBSERVATION, 1))
    for action, images in zip(ACTIONS, LATER, strict=True):
        planes = np.broadcast_to(np.eye(3)[action][:, None, None], (B, 2, 2, 3))
        x, (scale, offset) = conv(model.first, np.concatenate([z.reshape(B, 2, 2, 4), planes], 3)), model.norm.weights
        z = scaled(conv(model.second, (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5) * scale + offset))
        guess = linear(spr.predictor, linear(agent.trunk.layer, z))
        goal = linear(agent.momentum_trunk.layer, scaled(encode(agent.momentum_encoder, images, 3)))
        losses.append(2 - 2 * (guess * goal).sum(1) / np.linalg.norm(guess, axis=1) / np.linalg.norm(goal, axis=1))
    expected = np.mean(WEIGHT * (MASK * losses).sum(0) / 2)
    assert float(agent.update(BATCH)[0]["spr/loss"]) == pytest.approx(expected, rel=1e-4)


def changes(agent, action):
    old = {name: [weight.numpy() for weight in weights] for name, weights in groups(agent).items()}
    action()
    return {name: list(zip(old[name], (w.numpy() for w in ws), strict=True)) for name, ws in groups(agent).items()}


@pytest.mark.parametrize(
    ("loss", "moved"),
    [("q", {"encoder", "trunk", "q"}), ("spr", {"encoder", "trunk", "spr"}), ("curl", {"encoder", "curl"})],
)
def test_each_loss_moves_only_its_own_weights(monkeypatch, loss, moved):
    objectives = [Spr(steps=2, filters=5), Curl(head_sizes=(6, 4))]
    agent = make(learning={"objectives": objectives, "tau": 0.0}, momentum_tau=0.0)
    for objective in objectives:
        objective.weight = float(objective.name == loss)
    if loss != "q":
        monkeypatch.setattr(Categorical, "loss", lambda self, outputs, target: (tf.zeros(B), tf.zeros(B)))
    copy = objectives[1].momentum_head.get_weights()
    for name, pairs in changes(agent, lambda: agent.update(BATCH)).items():
        assert {not np.array_equal(*pair) for pair in pairs} == {name in moved}, name
    np.testing.assert_equal(objectives[1].momentum_head.get_weights(), copy)


def test_the_target_and_the_momentum_copy_keep_their_own_pace():
    agent = make(learning={"objectives": [Curl(head_sizes=(4,))], "tau": 1.0, "target_period": 2}, momentum_tau=0.25)
    curl = agent.objectives[0]
    old_head = curl.momentum_head.get_weights()[0]
    first = changes(agent, lambda: agent.update(BATCH))
    expected = 0.75 * old_head + 0.25 * curl.head.get_weights()[0]
    np.testing.assert_allclose(curl.momentum_head.get_weights()[0], expected, atol=1e-6)
    second = changes(agent, lambda: agent.update(BATCH))
    np.testing.assert_array_equal(second["target_q"][0][1], first["q"][0][1])
    (was, now), online = second["momentum_encoder"][0], second["encoder"][0][1]
    np.testing.assert_allclose(now, 0.75 * was + 0.25 * online, atol=1e-6)


def test_a_reset_keeps_a_share_of_the_encoder_and_nothing_of_the_heads():
    def reset(keep):
        agent = make(learning={"objectives": [Spr(steps=2, filters=5)]})
        agent.update(BATCH)
        return agent, changes(agent, lambda: agent.reset(keep))

    (agent, partly), (_, fresh) = reset(0.8), reset(0.0)
    lasting = {weight.ref() for weight in agent.objectives[0].transitions[0].weights}
    for name, weights in groups(agent).items():
        for weight, (old, new), (_, drawn) in zip(weights, partly[name], fresh[name], strict=True):
            keep = 0.8 if name.endswith("encoder") or weight.ref() in lasting else 0.0
            assert not np.array_equal(old, drawn)
            np.testing.assert_allclose(new, keep * old + (1 - keep) * drawn, atol=1e-6)
    assert not any(variable.numpy().any() for variable in (agent.optimizer.steps, *agent.optimizer.squares))


def test_annealing_restarts_at_each_reset_and_the_last_period_has_none():
    annealing = Annealing(first_n_step=12, first_discount=0.9, updates=2)
    agent = make(learning={"n_step": 3, "discount": 0.999, "annealing": annealing, "resets": Resets(period=4)})
    agent.planned_updates = 11
    update = tf.function(lambda: agent.update(BATCH)[0], autograph=False)
    found = [
        [float(metrics[f"horizon/{name}"]) for name in ("n_step", "discount")]
        for metrics in (update() for _ in range(10))
    ]
    cycle = [[12, 0.9], [6, 0.99], [3, 0.999], [3, 0.999]]
    np.testing.assert_allclose(found, cycle + cycle + cycle[2:], rtol=1e-5)


def test_only_collection_is_random():
    seen = tf.constant(np.repeat(OBSERVATION[:1], 600, axis=0))
    noisy, plain = make(head=Dueling(noise=5), dropout=0.5), make(epsilon=Epsilon(1.0, 0.2, 10))
    assert len({action for _ in range(10) for action in noisy.policy.act(seen[:1]).numpy()}) == 1
    assert len({action for _ in range(20) for action in noisy.collect_policy.act(seen[:1]).numpy()}) > 1
    plain.train_step_counter.assign(5)
    assert np.mean(plain.collect_policy.act(seen) != plain.policy.act(seen)) == pytest.approx(0.6 * 2 / 3, abs=0.06)


def test_adam_decays_kernels_alone_and_clips_groups_apart():
    kernel, bias, other = tf.Variable([[1.0]]), tf.Variable([1.0]), tf.Variable([1.0])
    adam = Adam([kernel, bias], 0.1, epsilon=1.0, weight_decay=0.5, max_norm=1.0, apart=[[other]])
    with tf.GradientTape() as tape:
        loss = 30 * kernel[0] + 40 * bias + 0.5 * other
    adam.minimize(loss, tape)
    # The gradients become 0.6, 0.8 and 0.5, and Adam's first step is rate · g / (g + ε).
    expected = [0.95 - 0.06 / 1.6, 1 - 0.08 / 1.8, 1 - 0.05 / 1.5]
    np.testing.assert_allclose([kernel[0, 0], bias[0], other[0]], expected, rtol=1e-5)
