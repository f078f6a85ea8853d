"""Zero-shot losses against numbers worked by hand, and whole updates against NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import logsumexp
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step_spec

from tfrl.agents import features
from tfrl.agents.adam import Adam
from tfrl.agents.forward_backward import ForwardBackwardAgent
from tfrl.agents.successor_features import SuccessorFeaturesAgent
from tfrl.agents.td3 import Td3Agent
from tfrl.agents.zero_shot import ZeroShotAgent, ZeroShotLearning
from tfrl.batch import Batch
from tfrl.losses.successor import measure_loss, orthonormality, successor_loss
from tfrl.networks.heads import Networks
from tfrl.networks.successor import ZeroShotNetworks
from tfrl.rng import Rng

N, D = 8, 4
random = np.random.default_rng(0)
S, NEXT, LATER = random.normal(size=(3, N, 3)).astype(np.float32)
A, SKILL = random.uniform(-1, 1, (N, 2)).astype(np.float32), random.normal(size=(N, D)).astype(np.float32)
DISCOUNT, Z = random.random(N, np.float32), random.normal(size=(N, D)).astype(np.float32)
BATCH = tf.nest.map_structure(
    lambda x: x if x is None else tf.constant(x), Batch(S, A, None, DISCOUNT, NEXT, np.ones(N, "f"), None, LATER, SKILL)
)
CONTINUOUS, DISCRETE = BoundedTensorSpec((2,), tf.float32, -1, 1), BoundedTensorSpec((), tf.int64, 0, 2)
OFF = ~np.eye(N, dtype=bool)
c = tf.constant


def test_losses_by_hand():
    # Off the diagonal the errors are 2 - 1 and 3 - 0. On it, the target plays no part.
    assert float(measure_loss(c([[[1.0, 2], [3, 4]]]), c([[9.0, 1], [0, 9]]))) == pytest.approx((1 + 9) / 4 - 2.5)
    assert float(orthonormality(c([[1.0, 0], [1, 1], [0, 2]]))) == pytest.approx((1 + 0 + 4) / 3 - 2 * 7 / 3)
    assert float(successor_loss(c([[1.0], [4]]), c([1.0]), c([0.5]), c([[6.0], [2]]))) == pytest.approx(1 + 4)


def test_orthonormality_is_lowest_near_minus_d():
    white = random.normal(size=(20_000, 5)).astype(np.float32)
    assert float(orthonormality(c(white))) == pytest.approx(-5, abs=0.05)
    assert orthonormality(c(white * np.float32([1, 1, 1, 1.4, 0]))) > -4


def make(kind, action=CONTINUOUS, tau=0.01, **settings):
    networks, learning = ZeroShotNetworks(D, 6, 5, 7, precision="float32"), ZeroShotLearning(noise=0, tau=tau)
    agent, jitter = (
        kind(time_step_spec(tf.TensorSpec([3])), action, 0, networks, learning, **settings),
        np.random.default_rng(1),
    )
    for weight in agent.trainable_variables:  # Away from the start, where the targets are copies.
        weight.assign_add(jitter.normal(0, 0.1, weight.shape).astype(np.float32))
    return agent


@pytest.fixture
def known_z(monkeypatch):
    monkeypatch.setattr(ZeroShotAgent, "_draw_tasks", lambda *_: c(Z))


def branch(layer, x):
    w1, b1, scale, offset, w2, b2 = layer.get_weights()
    x = x @ w1 + b1
    x = np.tanh((x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + offset)
    return np.maximum(x @ w2 + b2, 0)


def linear(layer, x):
    return x @ layer.kernel.numpy() + layer.bias.numpy()


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def embed(layer, x):
    return np.sqrt(D) * unit(linear(layer.last, branch(layer.body, x)))


def conditioned(layer, state, *action):
    joined = np.hstack(
        [branch(layer.branch, np.hstack([state, *action])), branch(layer.task_branch, np.hstack([state, Z]))]
    )
    return np.array([linear(last, np.maximum(linear(hidden, joined), 0)) for hidden, last in layer.heads])


def orthonormal(x):
    return np.mean((x @ x.T)[OFF] ** 2) - 2 * np.mean((x**2).sum(1))


def fb_loss(agent, forward, following):
    target = DISCOUNT[:, None] * (following @ embed(agent.target_embedding, NEXT).T).min(0)
    measures = forward @ embed(agent.embedding, NEXT).T
    return sum(np.mean((m - target)[OFF] ** 2) / 2 - np.diag(m).mean() for m in measures)


def test_fb(known_z):
    agent, before = make(ForwardBackwardAgent), make(ForwardBackwardAgent)
    metrics, _ = agent.update(BATCH)
    following = conditioned(before.target_forward, NEXT, np.tanh(conditioned(before.actor, NEXT)[0]))
    assert float(metrics["critic/loss"]) == pytest.approx(
        fb_loss(before, conditioned(before.forward, S, A), following), 1e-4
    )
    assert float(metrics["embedding/orthonormality"]) == pytest.approx(orthonormal(embed(before.embedding, NEXT)), 1e-4)
    q = (conditioned(agent.forward, S, np.tanh(conditioned(before.actor, S)[0])) * Z).sum(2)
    assert float(metrics["actor/loss"]) == pytest.approx(-q.min(0).mean(), rel=1e-4)


def test_fb_with_discrete_actions(known_z):
    agent, taken = make(ForwardBackwardAgent, DISCRETE), np.arange(N) % 3
    forward, following = (
        conditioned(*pair).reshape(2, N, 3, D) for pair in ((agent.forward, S), (agent.target_forward, NEXT))
    )
    best = (following * Z[:, None]).sum(3).min(0).argmax(1)
    expected = fb_loss(agent, forward[:, np.arange(N), taken], following[:, np.arange(N), best])
    assert float(agent.update(BATCH._replace(action=c(taken)))[0]["critic/loss"]) == pytest.approx(expected, rel=1e-4)


def test_successor_features(known_z):
    agent = make(SuccessorFeaturesAgent)
    following = (conditioned(agent.target_forward, NEXT, np.tanh(conditioned(agent.actor, NEXT)[0])) * Z).sum(2).min(0)
    errors = (
        (conditioned(agent.forward, S, A) * Z).sum(2) - (embed(agent.embedding, NEXT) * Z).sum(1) - DISCOUNT * following
    )
    assert float(agent.update(BATCH)[0]["critic/loss"]) == pytest.approx((errors**2).mean(1).sum(), rel=1e-4)


def test_half_of_the_tasks_are_other_transitions_goals():
    goals = 2 * unit(random.normal(size=(2000, D))).astype(np.float32)
    z = make(ForwardBackwardAgent)._draw_tasks(c(goals), Rng(0)).numpy()
    np.testing.assert_allclose(np.linalg.norm(z, axis=1), 2, rtol=1e-5)
    assert (z[1:] == goals[:-1]).all(1).mean() == pytest.approx(0.5, abs=0.05)


def test_inference():
    states, rewards = random.normal(size=(200, 3)).astype(np.float32), random.random(200, np.float32)
    fb, sf = make(ForwardBackwardAgent), make(SuccessorFeaturesAgent)
    np.testing.assert_allclose(fb.infer(states, rewards), 2 * unit(rewards @ embed(fb.embedding, states)), atol=1e-4)
    phi = embed(sf.embedding, states)
    sf.set_task(states, rewards)
    np.testing.assert_allclose(sf.task, 2 * unit(np.linalg.lstsq(phi, rewards, rcond=None)[0]), atol=5e-3)
    np.testing.assert_allclose(sf.goal(states[:1])[0], 2 * unit(np.linalg.pinv(phi)[:, 0]), atol=5e-3)


def mse(a, b):
    return np.mean((a - b) ** 2)


def contrastive(own, phi, next_phi):
    cosines = phi @ embed(own.head, LATER).T / D
    return np.mean(logsumexp(cosines[OFF].reshape(N, -1), axis=1) - np.diag(cosines))


def low_rank(m, target, phi):
    return np.mean((m - target)[OFF] ** 2) - 2 * np.diag(m).mean() + orthonormal(phi)


def head(own, *x):
    return own.head(np.hstack(x).astype(np.float32)).numpy()


FEATURE_LOSSES = {
    "RandomFeatures": lambda own, phi, next_phi: 0,
    "Laplacian": lambda own, phi, next_phi: mse(phi, next_phi) + orthonormal(phi),
    "Autoencoder": lambda own, phi, next_phi: mse(head(own, phi), S),
    "InverseModel": lambda own, phi, next_phi: mse(np.tanh(head(own, phi, next_phi)), A),
    "TransitionModel": lambda own, phi, next_phi: mse(head(own, phi, A), NEXT),
    "LatentTransition": lambda own, phi, next_phi: mse(head(own, phi, A), embed(own.slow_phi, NEXT)),
    "LowRankTransitions": lambda own, phi, next_phi: low_rank(head(own, S, A) @ next_phi.T, 0, next_phi),
    "LowRankSuccessors": lambda own, phi, next_phi: low_rank(
        phi @ head(own, NEXT).T, DISCOUNT[:, None] * embed(own.slow_phi, NEXT) @ own.slow_head(NEXT).numpy().T, phi
    ),
    "Contrastive": contrastive,
    "Aps": lambda own, phi, next_phi: -(unit(next_phi) * unit(SKILL)).sum(1).mean(),
}


def moved_by_an_update(agent):
    names = "forward", "embedding", "actor", "target_forward", "target_embedding"
    groups = {name: getattr(agent, name).weights for name in names if hasattr(agent, name)}
    own = getattr(agent, "features", None)
    groups |= {name: layer.weights for name in ("head", "slow_phi", "slow_head") if (layer := getattr(own, name, None))}
    old = {name: [weight.numpy() for weight in weights] for name, weights in groups.items()}
    metrics, _ = agent.update(BATCH)
    return metrics, {
        name for name in groups if any((a != b).numpy().any() for a, b in zip(groups[name], old[name], strict=True))
    }


def only(monkeypatch, *optimizers):
    apply = Adam.apply
    monkeypatch.setattr(Adam, "apply", lambda self, *rest: any(self is o for o in optimizers) and apply(self, *rest))


@pytest.mark.parametrize("name", FEATURE_LOSSES)
def test_each_feature_learners_loss_and_what_it_moves(monkeypatch, name):
    agent = make(SuccessorFeaturesAgent, tau=0.0, features=getattr(features, name)())
    expected = FEATURE_LOSSES[name](agent.features, embed(agent.embedding, S), embed(agent.embedding, NEXT))
    only(monkeypatch, agent.embedding_optimizer)
    metrics, moved = moved_by_an_update(agent)
    assert float(metrics["embedding/loss"]) == pytest.approx(expected, rel=1e-4)
    assert moved == (
        set() if name == "RandomFeatures" else {"embedding", "head"} if agent.features.head else {"embedding"}
    )


@pytest.mark.parametrize("kind", [ForwardBackwardAgent, SuccessorFeaturesAgent])
@pytest.mark.parametrize("name", ["forward", "embedding", "actor"])
def test_each_optimizer_moves_only_its_own_network(monkeypatch, kind, name):
    agent = make(kind, tau=0.0)
    only(monkeypatch, getattr(agent, f"{name}_optimizer"))
    assert moved_by_an_update(agent)[1] == {name}


def test_td3s_target_comes_from_the_target_actor():
    agent = Td3Agent(time_step_spec(tf.TensorSpec([3])), CONTINUOUS, networks=Networks(hidden_sizes=(5,)), noise=0)
    agent.target_actor.head.last.kernel.assign(tf.zeros([5, 2]))
    agent.target_actor.head.last.bias.assign([0.5, -1])
    q = agent.target_q(NEXT, np.tanh(np.float32([[0.5, -1]] * N))).numpy()
    np.testing.assert_allclose(agent.target(BATCH._replace(reward=tf.ones(N)), Rng(0)), 1 + DISCOUNT * q.min(0), 1e-5)
