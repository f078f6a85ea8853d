"""Variations of an environment."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from toys import TINY

import tfrl
from tfrl import TfrlError
from tfrl.envs.backgrounds import training_fingerprints
from tfrl.envs.contexts import BEYOND, TEST, TRAIN, Context, Selection, Variation
from tfrl.envs.environment import Environment, EnvironmentConfig

EVERYTHING = "color+camera+lighting+dynamics+reward+background"


def make(variation, task="walker-walk", pixels=True, selection=None, contexts=100):
    return Environment(f"dmc:{task}", EnvironmentConfig(pixels, 32, 1, 4, True, variation, contexts), selection)


def play(env, seed=1, steps=3):
    """The last observation and state, and the return."""
    env.reset(seed)
    total = sum(env.step(env.middle_action() + 0.5).reward for _ in range(steps))
    return env.observation, env.source.env.physics.get_state(), total


@pytest.mark.parametrize("text", ["color_easy+mass:0.2", "dynamics", "camera+background_hard:/a+b:c/é d"])
def test_a_variation_reads_back_from_its_own_text(text):
    variation = Variation.parse(text)
    assert variation.ranges
    assert Variation.parse(str(variation)) == variation


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("colour", "no factor"),
        ("mass:x", "must be a number"),
        ("camera:90", "at most 60"),
        ("background:/nowhere", "holds no"),
    ],
)
def test_a_wrong_variation_is_named(text, cause):
    with pytest.raises(TfrlError, match=cause):
        make(text)


def test_splits_share_no_context_and_only_one_leaves_the_range():
    train, test, beyond = (
        np.array([Selection(split).context(seed, 20).draw("x", 4) for seed in range(200)])
        for split in (TRAIN, TEST, BEYOND)
    )
    assert (len(np.unique(train, axis=0)), len(np.unique(test, axis=0))) == (20, 200)
    assert not np.isin(test, train).any()
    assert max(abs(train).max(), abs(test).max()) <= 1 <= abs(beyond).min() <= abs(beyond).max() <= 1.5


@pytest.mark.parametrize("name", ["color_easy", "camera", "lighting", "background", "background_hard"])
def test_a_visual_factor_changes_the_picture_alone(name):
    env = make(name)
    (picture, state, total), (plain, plain_state, plain_total) = play(env), play(make(None))
    assert np.abs(picture.astype(int) - plain).mean() > 1
    assert np.array_equal(state, plain_state)
    assert total == plain_total


@pytest.mark.parametrize(
    ("name", "field"), [("mass", "body_mass"), ("friction", "geom_friction"), ("gear", "actuator_gear")]
)
def test_a_dynamics_factor_scales_its_field_within_the_range(name, field):
    env, plain = make(f"{name}:0.2", pixels=False), make(None, pixels=False)
    assert not np.array_equal(play(env)[1], play(plain)[1])
    changed, stock = (getattr(each.source.env.physics.model, field) for each in (env, plain))
    ratios = changed[stock != 0] / stock[stock != 0]
    assert 1 / 1.2 <= ratios.min() <= ratios.max() <= 1.2
    model = env.source.env.physics.model
    assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())


def test_reward_parameters_set_the_speed_and_the_cost_of_effort():
    env, plain = (make(text, "cheetah-run", pixels=False, selection=Selection(TEST, 3)) for text in ("reward", None))
    (seen, _, total), (plain_seen, _, plain_total) = play(env, steps=10), play(plain, steps=10)
    scale, _, effort = Context(TEST, 3).draw("reward", 3)
    assert np.array_equal(seen, plain_seen)
    assert 0 < total == pytest.approx(plain_total / 1.5**scale * (1 - 0.25 * (1 + effort / 1.5) * 0.5**2))


@pytest.mark.parametrize("task", ["cartpole-swingup", "finger-turn_easy", "quadruped-walk", "point_mass_maze-goal_1"])
def test_an_episode_does_not_depend_on_those_before_it(task):
    env = make(EVERYTHING, task)
    first, other, again = play(env, 1), play(env, 2), play(env, 1)
    assert not np.array_equal(first[0], other[0])
    for before, after in zip(first, again, strict=True):
        np.testing.assert_array_equal(before, after)


def test_a_generated_background_moves():
    env = make("background", "cartpole-balance")
    assert not np.array_equal(play(env, steps=1)[0][:4], play(env, steps=9)[0][:4])


def test_files_that_training_showed_never_test_it(tmp_path):
    folder = tmp_path / "mes fonds é"
    folder.mkdir()
    for shade in range(1, 9):
        Image.new("L", (20, 10), 20 * shade).save(folder / f"{shade}.PNG")

    def shades(selection):
        env = make(f"background:{folder}", "cartpole-balance", selection=selection)
        return {int(play(env, seed, 0)[0][0, 0, 0]) // 20 for seed in range(24)}

    assert shades(Selection(TRAIN)) == {1, 3, 4, 5, 7, 8}
    seen = frozenset(training_fingerprints(folder, 100))
    shutil.copy(folder / "1.PNG", folder / "0 copy.png")
    assert shades(Selection(TEST, seen=seen)) == {2, 6}
    assert shades(Selection(TEST)) == set(range(1, 9))


def test_a_video_plays_and_a_broken_file_is_named(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "red.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (32, 32))
    for red in range(50, 250, 20):
        writer.write(np.full((32, 32, 3), (0, 0, red), np.uint8))
    writer.release()
    env = make(f"background:{tmp_path}", "cartpole-balance")
    corners = np.array([play(env, steps=steps)[0][0, 0] for steps in range(8)])
    assert np.ptp(corners[:, 0]) > 50 > corners[:, 1:].max()
    (tmp_path / "red.avi").unlink()
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8")
    with pytest.raises(TfrlError, match=r"cut\.jpg cannot be read"):
        make(f"background:{tmp_path}").reset(0)


@pytest.mark.parametrize(("variation", "cause"), [("mass", "Only dm_control"), ("own", "set_context")])
def test_other_environments_say_what_they_lack(variation, cause):
    with pytest.raises(TfrlError, match=cause):
        Environment("py:toys:Sides", EnvironmentConfig(variation=variation))


def test_evaluation_keeps_interpolation_and_extrapolation_apart(tmp_path):
    bindings = [*TINY, "Environment.variation = 'own:0.2'", "Environment.contexts = 5", "Learning.discount = 0.0"]
    bindings += ["Learning.rate = 3e-3", "Learning.actor_rate = 3e-3", "Sac.temperature = 0.01"]
    tfrl.train("sac.gin", env="py:toys:Biased", env_steps=600, root_dir=tmp_path, gin_bindings=bindings)
    result = tfrl.evaluate(tmp_path, variation="own", episodes=30)
    # A policy that cannot see the offset loses its mean size in each of ten steps: 0.05, 0.25 and 0.625.
    assert result["interpolation_return"] > -1.5
    assert result["return_mean"] == pytest.approx(-2.5, abs=0.8)
    assert result["extrapolation_return"] == pytest.approx(-6.25, abs=0.8)
    assert result["train_return"] == tfrl.evaluate(tmp_path, episodes=30)["return_mean"]
    assert result["gap"] == result["train_return"] - result["return_mean"]
    assert (result["training_contexts"], result["scenes"]) == (5, None)


def test_a_plain_run_has_no_interpolation_and_gets_a_picture(tmp_path):
    bindings = ["Run.writes_dataset = False", "Run.eval_episodes = 1", "Environment.action_repeat = 100"]
    tfrl.train("random.gin", env="dmc:cartpole-balance", env_steps=100, root_dir=tmp_path, gin_bindings=bindings)
    result = tfrl.evaluate(tmp_path, variation="color_hard", episodes=1)
    assert (result["interpolation_return"], result["training_contexts"]) == (None, 1)
    skies = np.asarray(Image.open(result["scenes"]), int)[18:][10::178, 80::160]
    assert [np.ptp(row, axis=0).max() > 10 for row in skies] == [True, False, True]
