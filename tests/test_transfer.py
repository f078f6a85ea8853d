"""Starting from another run, pre-training, and meta-learning."""

import csv

import numpy as np
import pytest
import tensorflow as tf
from toys import TINY, TINY_PIXELS

import tfrl
from tfrl import TfrlError
from tfrl.agents.reptile import Reptile
from tfrl.training.saved_agent import SavedAgent

PIXELS = [*TINY_PIXELS, "Shift.pad = 1", "Learning.discount = 0.5", "Learning.rate = 3e-3"]
PPO = ["Environment.image_size = 16", "Encoder.filters = (8, 8)", "Encoder.strides = (2, 1)", "Encoder.kernel_size = 3"]
PPO += ["Rollout.steps = 16", "Rollout.envs = 2", "Run.eval_episodes = 1", "Environment.frame_stack = 3"]


def train(root, start=None, steps=60, more=(), gin_file="drq.gin", env="py:toys:SidesCamera", **flags):
    return tfrl.train(
        gin_file, env=env, env_steps=steps, root_dir=root, start_from=start, gin_bindings=[*PIXELS, *more], **flags
    )


def same(first, second, part, other_part=None, within=""):
    ours, theirs = SavedAgent(first)._parts[part], SavedAgent(second)._parts[other_part or part]
    assert theirs
    return all(np.array_equal(ours[within + path], value) for path, value in theirs.items())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("source [1]")
    assert train(root, steps=600, more=["Run.writes_dataset = True"], seed=7)["return_mean"] > 7
    return root


def test_a_frozen_encoder_stays_while_the_heads_learn(tmp_path, source):
    train(tmp_path, source, 100, ["Transfer.frozen = True"])
    result = train(tmp_path, source, 400, ["Transfer.frozen = True"])
    assert result["return_mean"] > 7
    assert same(tmp_path, source, "encoder")
    assert same(tmp_path, source, "target_trunk", "trunk")
    assert same(tmp_path, source, "actor", "trunk", within="/trunk")
    assert not same(tmp_path, source, "q")


def test_a_whole_agent_is_good_at_once_and_goes_on_learning(tmp_path, source):
    assert train(tmp_path, source, 10, ["Transfer.part = 'agent'"])["return_mean"] > 7
    assert all(same(tmp_path, source, part) for part in ("encoder", "actor", "target_q", "log_temperature"))
    train(tmp_path, source, 60, ["Transfer.part = 'agent'"])
    assert not same(tmp_path, source, "encoder")


@pytest.mark.parametrize("gin_file", ["ppo_pixels.gin", "trpo.gin"])
def test_convolutions_pass_to_another_family_and_other_actions(tmp_path, source, gin_file):
    bindings = [*PPO, "Environment.pixels = True", "Transfer.part = 'convolutions'", "Transfer.frozen = True"]
    bindings += ["Views.augmentations = []"] if gin_file.startswith("ppo") else []
    tfrl.train(gin_file, env="py:toys:Doors", env_steps=32, root_dir=tmp_path, start_from=source, gin_bindings=bindings)
    assert same(tmp_path, source, "critic_encoder", "encoder")
    assert same(tmp_path, source, "encoder")


@pytest.mark.parametrize(
    ("bindings", "cause"),
    [
        (
            ["Encoder.filters = (8, 4)"],
            r"encoder/towers/0/1/kernel is \[3, 3, 8, 8\] there, and is \[3, 3, 8, 4\] here",
        ),
        (["Encoder.filters = (8,)", "Encoder.strides = (2,)"], "towers/0/1/kernel .* is missing here"),
        (["Environment.image_size = 20"], "trunk/projection/kernel .* 'convolutions'"),
        (["Transfer.frozen = True", "Learning.objectives = [@Curl()]"], "cannot go with Transfer.frozen"),
    ],
)
def test_a_mismatch_names_the_layer_and_leaves_nothing_behind(tmp_path, source, bindings, cause):
    with pytest.raises(TfrlError, match=cause):
        train(tmp_path / "run", source, more=bindings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "objective", [["Learning.objectives = [@Curl()]"], ["Learning.objectives = [@Spr()]", "Spr.steps = 2"]]
)
def test_pretraining_moves_the_encoder_alone(tmp_path, source, objective):
    flags = {"gin_file": ["drq.gin", "pretrain.gin"], "dataset": source}
    bindings = [line for line in PIXELS if not line.startswith(("Replay", "Schedule"))] + objective
    for root, steps in ((tmp_path / "early", 1), (tmp_path / "late", 30)):
        tfrl.train(env="py:toys:SidesCamera", env_steps=steps, root_dir=root, gin_bindings=bindings, **flags)
    moved = {
        part
        for part in ("encoder", "trunk", "target_encoder", "actor", "q")
        if not same(tmp_path / "early", tmp_path / "late", part)
    }
    assert moved == {"encoder", "trunk", "target_encoder"}
    train(tmp_path / "next", tmp_path / "late", 10)
    assert same(tmp_path / "next", tmp_path / "late", "encoder")


def test_reptile_moves_the_start_part_of_the_way():
    weight = tf.Variable([3.0, -1.0])
    assert Reptile(first_step=0.9, last_step=0.1).move(
        [weight], [np.array([1.0, 1.0], np.float32)], 0.75
    ) == pytest.approx(0.3)
    np.testing.assert_allclose(weight, [1.6, 0.4], rtol=1e-6)


META = [line for line in TINY if not line.startswith("Schedule")]
META += [
    "Environment.variation = 'own'",
    "Adaptation.warm_up = 5",
    "Adaptation.updates_per_step = 2",
    "Reptile.episodes = 4",
]
META += ["Learning.discount = 0.0", "Learning.rate = 3e-3", "Learning.actor_rate = 3e-3", "Sac.temperature = 0.02"]


def meta_train(root, steps, more=()):
    return tfrl.train("reptile.gin", env="py:toys:Biased", env_steps=steps, root_dir=root, gin_bindings=[*META, *more])


def test_a_meta_trained_start_adapts_faster_than_a_fresh_one(tmp_path):
    meta_train(tmp_path, 1400)
    result = tfrl.adapt(tmp_path, episodes=2, tasks=6)
    assert result["run"]["return_mean"] > result["run"]["before"]
    assert result["run"]["return_mean"] > result["scratch"]["return_mean"] + 1
    with (tmp_path / "adaptation/curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 3 * 6 * 3
    last = [float(row["return_mean"]) for row in rows if (row["start"], row["episodes"]) == ("joint", "2")]
    assert result["joint"]["interval"] == pytest.approx(
        np.mean(last) + np.array([-2.5706, 2.5706]) * np.std(last, ddof=1) / 6**0.5, 1e-3
    )
    assert (tmp_path / "adaptation/curves.png").stat().st_size
    assert (tmp_path / "adaptation/policies/5/saved_model.pb").exists()


def test_meta_training_resumes_to_the_same_weights(tmp_path):
    fixed = ["Reptile.last_step = 1.0", "Replay.priorities = @Prioritized()", "Prioritized.last_beta = 0.4"]
    meta_train(tmp_path / "unbroken", 120, fixed)
    meta_train(tmp_path / "broken", 80, fixed)
    meta_train(tmp_path / "broken", 120, fixed)
    assert same(tmp_path / "broken", tmp_path / "unbroken", "q")
