"""Whole updates against a NumPy statement of each method's equations."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_softmax
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step_spec

from tfrl import TfrlError, device
from tfrl.agents.adam import Adam
from tfrl.agents.curl import Curl
from tfrl.agents.drqv2 import DrqV2Agent
from tfrl.agents.learning import Learning
from tfrl.agents.sac import SacAgent
from tfrl.augment.base import Augmentation, Views
from tfrl.batch import Batch
from tfrl.networks.encoders import Encoder, Trunk, differences
from tfrl.networks.heads import Networks
from tfrl.networks.layers import Mlp, initialize
from tfrl.rng import Rng

B = 6
random = np.random.default_rng(0)
OBSERVATION, NEXT = random.integers(256, size=(2, B, 9, 9, 3), dtype=np.uint8)
ACTION = random.uniform(-1, 1, (B, 2)).astype(np.float32)
REWARD, DISCOUNT = random.random((2, B), np.float32)
BATCH = Batch(*map(tf.constant, (OBSERVATION, ACTION, REWARD, DISCOUNT, NEXT)), tf.ones(B))


class Roll(Augmentation):
    """Each call rolls the image one pixel further, so the test knows every view."""

    calls = 0

    def __call__(self, x, rng):
        self.calls += 1
        return tf.roll(x, self.calls, axis=1)


def make(kind, n=1, m=1, centred=False, strong=False, **learning):
    roll = Roll()
    networks = Networks(lambda: Encoder((4, 4), (2, 1), centred=centred), lambda: Trunk(5), (8,), "float32")
    specs = time_step_spec(tf.TensorSpec((9, 9, 3), tf.uint8)), BoundedTensorSpec((2,), tf.float32, -1, 1)
    agent = kind(
        *specs, networks=networks, views=Views([roll], n, m, strong=[roll] * strong), learning=Learning(**learning)
    )
    jitter = np.random.default_rng(1)
    for layer in (agent.encoder, agent.actor, agent.trunk, agent.q, *targets(agent)):
        for weight in layer.weights:  # Away from the start, where biases are zero and the targets are copies.
            weight.assign_add(jitter.normal(0, 0.05, weight.shape).astype(np.float32))
    roll.calls = 0
    return agent


def targets(agent):
    return agent.target_encoder, agent.target_trunk, agent.target_q


@pytest.fixture
def noises(monkeypatch):
    drawn, normal = [], Rng.normal

    def record(self, shape):
        noise = normal(self, shape)
        if noise.shape == (B, 2):
            drawn.append(noise.numpy())
        return noise

    monkeypatch.setattr(Rng, "normal", record)
    return drawn


def encode(encoder, images, view, offset=0.0):
    x, weights = np.roll(images, view, axis=1) / 255 - offset, encoder.get_weights()
    for kernel, bias, stride in zip(weights[::2], weights[1::2], (2, 1), strict=True):
        patches = sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::stride, ::stride]
        x = np.maximum(np.einsum("bhwcij,ijcf->bhwf", patches, kernel) + bias, 0)
    return x.reshape(B, -1)


def project(trunk, latent):
    kernel, bias, scale, offset = trunk.get_weights()
    x = latent @ kernel + bias
    return np.tanh((x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + offset)


def mlp(head, x):
    w1, b1, w2, b2 = head.get_weights()
    return np.maximum(x @ w1 + b1, 0) @ w2 + b2


def q_heads(q, features, action):
    return np.stack([mlp(head, np.hstack([features, action]))[:, 0] for head in q.heads])


def sac_sample(agent, latent, noise):
    mean, spread = np.split(mlp(agent.actor.head, project(agent.actor.trunk, latent)), 2, axis=1)
    std = np.exp(-10 + 6 * (np.tanh(spread) + 1))
    action = np.tanh(mean + std * noise)
    density = np.exp(-(noise**2) / 2) / (std * np.sqrt(2 * np.pi)) / (1 - action**2)
    return action, np.log(density).sum(1)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 2), (3, 1), (1, 4)])
def test_drq(noises, n, m):
    agent, before = make(SacAgent, n, m), make(SacAgent, n, m)
    metrics, _ = agent.update(BATCH)

    values = []
    for i in range(m):
        action, log_prob = sac_sample(before, encode(before.encoder, NEXT, n + 1 + i), noises[i])
        features = project(before.target_trunk, encode(before.target_encoder, NEXT, n + 1 + i))
        values.append(q_heads(before.target_q, features, action).min(0) - 0.1 * log_prob)
    target = REWARD + DISCOUNT * np.mean(values, axis=0)
    views = [project(before.trunk, encode(before.encoder, OBSERVATION, 1 + i)) for i in range(n)]
    errors = [((q_heads(before.q, features, ACTION) - target) ** 2).mean(1).sum() for features in views]
    assert float(metrics["critic/loss"]) == pytest.approx(np.mean(errors), rel=1e-4)

    # The old actor, through the updated encoder and critic, on the first view.
    latent = encode(agent.encoder, OBSERVATION, 1)
    action, log_prob = sac_sample(before, latent, noises[m])
    actor_loss = (0.1 * log_prob - q_heads(agent.q, project(agent.trunk, latent), action).min(0)).mean()
    assert float(metrics["actor/loss"]) == pytest.approx(actor_loss, rel=1e-4)
    # Adam's first step is its rate, against the sign of α (H - H*).
    assert agent.log_temperature.numpy() == pytest.approx(np.log(0.1) - 1e-3 * np.sign(2 - log_prob.mean()), abs=1e-6)


def test_svea_fits_a_plain_and_a_strong_view_to_a_plain_target(noises):
    agent, before = make(SacAgent, strong=True), make(SacAgent, strong=True)
    metrics, _ = agent.update(BATCH)

    # The view is rolled by 1, its strong copy by 2 more, and the next observation by 3.
    action, log_prob = sac_sample(before, encode(before.encoder, NEXT, 3), noises[0])
    features = project(before.target_trunk, encode(before.target_encoder, NEXT, 3))
    target = REWARD + DISCOUNT * (q_heads(before.target_q, features, action).min(0) - 0.1 * log_prob)
    plain, strong = (project(before.trunk, encode(before.encoder, OBSERVATION, rolled)) for rolled in (1, 1 + 2))
    errors = [((q_heads(before.q, features, ACTION) - target) ** 2).mean(1).sum() for features in (plain, strong)]
    assert float(metrics["critic/loss"]) == pytest.approx(0.5 * errors[0] + 0.5 * errors[1], rel=1e-4)

    latent = encode(agent.encoder, OBSERVATION, 1)
    action, log_prob = sac_sample(before, latent, noises[1])
    actor_loss = (0.1 * log_prob - q_heads(agent.q, project(agent.trunk, latent), action).min(0)).mean()
    assert float(metrics["actor/loss"]) == pytest.approx(actor_loss, rel=1e-4)


def test_drqv2(noises):
    agent, before = make(DrqV2Agent, centred=True), make(DrqV2Agent, centred=True)
    agent.collect_rng.count.assign(50_000)
    metrics, _ = agent.update(BATCH)

    def act(latent, noise):
        mean = np.tanh(mlp(before.actor.head, project(before.actor.trunk, latent)))
        return np.clip(mean + np.clip(0.55 * noise, -0.3, 0.3), -1, 1)

    latent, following = encode(before.encoder, OBSERVATION, 1, 0.5), encode(before.encoder, NEXT, 2, 0.5)
    value = q_heads(before.target_q, project(before.target_trunk, following), act(following, noises[0])).min(0)
    errors = q_heads(before.q, project(before.trunk, latent), ACTION) - (REWARD + DISCOUNT * value)
    assert float(metrics["critic/loss"]) == pytest.approx((errors**2).mean(1).sum(), rel=1e-4)
    actor_value = q_heads(agent.q, project(agent.trunk, latent), act(latent, noises[1])).min(0)
    assert float(metrics["actor/loss"]) == pytest.approx(-actor_value.mean(), rel=1e-4)


def test_curl():
    # Without the objective, an update leaves the weights that the objective's own step starts from.
    agent, after_sac = make(SacAgent, objectives=[Curl()]), make(SacAgent)
    bilinear = agent.objectives[0].contrast.kernel.numpy()
    metrics, _ = agent.update(BATCH)
    after_sac.update(BATCH)
    queries = project(after_sac.trunk, encode(after_sac.encoder, OBSERVATION, 1))
    keys = project(after_sac.target_trunk, encode(after_sac.target_encoder, OBSERVATION, 3))
    logits = queries @ bilinear @ keys.T
    assert float(metrics["curl/loss"]) == pytest.approx(-np.diag(log_softmax(logits, axis=1)).mean(), rel=1e-4)
    assert float(metrics["curl/accuracy"]) == pytest.approx((logits.argmax(1) == np.arange(B)).mean())


def test_targets_follow_at_their_own_rates_and_period():
    agent = make(SacAgent, tau=0.1, encoder_tau=0.5, target_period=2)
    old = [layer.get_weights() for layer in targets(agent)]
    agent.update(BATCH)
    online = [layer.get_weights() for layer in (agent.encoder, agent.trunk, agent.q)]
    agent.update(BATCH)
    for layer, slow, fast, tau in zip(targets(agent), old, online, (0.5, 0.5, 0.1), strict=True):
        for found, was, goal in zip(layer.get_weights(), slow, fast, strict=True):
            np.testing.assert_allclose(found, (1 - tau) * was + tau * goal, atol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "moved"),
    [
        ("critic", {"encoder", "trunk", "q"}),
        ("actor", {"actor"}),
        ("temperature", {"temperature"}),
        ("objective", {"encoder", "trunk", "curl"}),
    ],
)
def test_each_loss_moves_only_its_own_weights(monkeypatch, optimizer, moved):
    agent, minimize = make(SacAgent, tau=0.0, objectives=[Curl()]), Adam.minimize
    only = getattr(agent, f"{optimizer}_optimizer")
    monkeypatch.setattr(Adam, "minimize", lambda self, *arguments: self is only and minimize(self, *arguments))
    groups = {name: getattr(agent, name).weights for name in ("encoder", "trunk", "q", "actor")}
    groups |= {"temperature": [agent.log_temperature], "curl": agent.objectives[0].variables}
    groups["targets"] = [weight for layer in targets(agent) for weight in layer.weights]
    old = {name: [weight.numpy() for weight in weights] for name, weights in groups.items()}
    agent.update(BATCH)
    for name, weights in groups.items():
        assert {not np.array_equal(a, b) for a, b in zip(old[name], weights, strict=True)} == {name in moved}, name


def test_the_gpus_channel_padding_changes_nothing(monkeypatch):
    encoder = make(SacAgent).encoder
    monkeypatch.setattr(device, "wants_aligned_channels", lambda dtype: True)
    (latent,) = tf.function(encoder, jit_compile=True)(BATCH.observation)
    np.testing.assert_allclose(np.reshape(latent, (B, -1)), encode(encoder, OBSERVATION, 0), atol=1e-5)


def test_bfloat16_keeps_small_differences_under_a_large_background():
    agent = make(SacAgent)
    agent.trunk.projection.bias.assign(np.linspace(-200, 200, 5))
    exact, mixed = (agent.trunk(agent.encoder(BATCH.observation, t)) for t in (tf.float32, tf.bfloat16))
    assert np.std(mixed - exact, axis=0).mean() < 0.05 * np.std(exact, axis=0).mean()


def test_adam_adds_epsilon_after_the_bias_correction():
    weight = tf.Variable(1.0)
    adam, expected, mean, square = Adam([weight], 0.1, beta1=0.5, epsilon=0.3), 1.0, 0.0, 0.0
    for step in (1, 2, 3):
        with tf.GradientTape() as tape:
            loss = weight**2
        adam.minimize(loss, tape)
        mean, square = 0.5 * mean + 0.5 * 2 * expected, 0.999 * square + 0.001 * (2 * expected) ** 2
        expected -= 0.1 * mean / (1 - 0.5**step) / (np.sqrt(square / (1 - 0.999**step)) + 0.3)
        assert weight.numpy() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_motion_is_each_change_times_the_factor_and_then_the_newest_frame(dtype):
    stack = tf.constant([[[[200, 10, 201, 7, 255, 7]]]], dtype)
    assert tf.cast(differences(stack, 4.0, frames=3), tf.int32).numpy().ravel().tolist() == [4, -12, 216, 0, 255, 7]
    with pytest.raises(TfrlError, match="is 4 for 6 channels"):
        differences(stack, 4.0, frames=4)


def test_a_normalised_head_ignores_the_scale_of_its_hidden_layers():
    head, x = Mlp((8, 8), 1, normalized=True), tf.constant(ACTION)
    head(x)
    initialize([head], Rng(0))
    before = head(x)
    for layer in head.hidden:
        layer.kernel.assign(10 * layer.kernel)
    assert np.ptp(before) > 0.1
    np.testing.assert_allclose(head(x), before, atol=2e-3)
