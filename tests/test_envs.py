import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from tfrl import TfrlError
from tfrl.envs.environment import Environment, EnvironmentConfig


def opened(name, **config):
    return contextlib.closing(Environment(name, EnvironmentConfig(**config)))


def finish_episode(env):
    steps = [env.step(env.action_spec.maximum)]
    while not steps[-1].last:
        steps.append(env.step(env.action_spec.maximum))
    return steps


def test_repeat_sums_rewards_and_stops_at_the_terminal():
    with opened("py:toys:Counter", action_repeat=2, frame_stack=3) as env:
        env.reset(0)
        assert env.observation.tolist() == [0, 0, 0]
        assert finish_episode(env) == [(2, 1, False, 2, 2), (2, 1, False, 2, 2), (1, 0, True, 1, 1)]
        assert env.observation.tolist() == [2, 4, 5]


@pytest.mark.parametrize(
    ("name", "length"), [("dmc:cartpole-swingup", 1000), ("gym:Pendulum-v1", 200), ("py:toys:tf_agents_sides", 10)]
)
def test_time_limits_bootstrap(name, length):
    with opened(name, action_repeat=8) as env:
        env.reset(0)
        steps = finish_episode(env)
    assert sum(step.env_steps for step in steps) == length
    assert steps[-1].discount == 1


@pytest.mark.parametrize("name", ["dmc:reacher-easy", "gym:HalfCheetah-v5"])
def test_the_seed_alone_sets_an_episode(name):
    starts = []
    with opened(name) as env:
        for seed in (1, 2, 1):
            env.reset(seed)
            starts.append(env.observation.tolist())
            env.step(env.action_spec.maximum)
    assert starts[0] == starts[2] != starts[1]


def test_frames_are_those_of_dm_control_itself():
    with opened("dmc:reacher-easy", pixels=True, frame_stack=2) as env:
        for seed in (0, 1):
            env.reset(seed)
            first = env.source.env.physics.render(84, 84, 0)
            env.step(env.action_spec.maximum)
            expected = np.concatenate([first, env.source.env.physics.render(84, 84, 0)], axis=-1)
            np.testing.assert_allclose(env.observation, expected, atol=1)


@pytest.mark.parametrize(("name", "second"), [("dmc:cheetah-run", "dmc:finger-spin"), ("gym:Ant-v5", "gym:Hopper-v5")])
def test_a_second_environment_leaves_the_first_ones_frames_alone(name, second):
    with opened(name, pixels=True) as env, opened(second, pixels=True) as other:
        env.reset(0)
        before = env.observation
        other.reset(0)
        env.reset(0)
        np.testing.assert_allclose(env.observation, before, atol=1)


@pytest.mark.parametrize(
    ("name", "pixels", "shapes"),
    [
        ("py:toys:Robot", True, {"camera": (16, 16, 3), "joints": (2,)}),
        ("py:toys:Robot", False, {"joints": (2,)}),
        ("py:toys:Robot", "auto", {"camera": (16, 16, 3), "joints": (2,)}),
        ("gym:CartPole-v1", "auto", {"observation": (4,)}),
        ("gym:Pendulum-v1", True, {"observation": (16, 16, 3)}),
    ],
)
def test_the_config_decides_between_pixels_and_states(name, pixels, shapes):
    with opened(name, pixels=pixels, image_size=16) as env:
        env.reset(0)
        assert {entry: frame.shape for entry, frame in env.frame.items()} == shapes


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        ("dmc:finger-spun", False, "nearest are dmc:finger-spin"),
        ("atari:pang", True, "nearest are atari:pong"),
        ("atari:pong", False, "only images"),
        ("finger-spin", False, "Write dmc:DOMAIN-TASK"),
        ("gym:Pendulun-v1", False, "Pendulum"),
        ("py:no_such_module:make", False, "Cannot import"),
        ("py:toys:make", False, "no function 'make'"),
        ("py:builtins:dict", False, "returned a dict"),
        ("py:toys:Unbounded", False, "finite bounds"),
        ("py:toys:ChannelsFirst", True, r"\[height, width, channels\]"),
        ("py:toys:SidesCamera", False, "only images"),
        ("py:toys:Sides", True, "Give it a camera"),
    ],
)
def test_mistakes_are_named(name, pixels, cause):
    with pytest.raises(TfrlError, match=cause), opened(name, pixels=pixels) as env:
        env.reset(0)


def test_a_discrete_observation_is_one_hot_and_an_endless_task_gets_a_limit():
    with opened("gym:CliffWalking-v1") as env:
        env.reset(0)
        assert np.flatnonzero(env.observation).tolist() == [36]
        assert env.observation.shape == (48,)
        steps = finish_episode(env)
    assert (len(steps), steps[-1].discount) == (27_000, 1)


def test_collecting_needs_no_tensorflow_and_states_need_no_renderer():
    script = """
import sys
import tfrl.cli, tfrl.training.collector, tfrl.training.rollouts, tfrl.training.evaluation
from tfrl.envs.environment import Environment, EnvironmentConfig
Environment("dmc:finger-spin", EnvironmentConfig()).reset(0)
assert "tensorflow" not in sys.modules
Environment("dmc:finger-spin", EnvironmentConfig(pixels=True))
"""
    variables = {**os.environ, "MUJOCO_GL": "missing"}
    result = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert "line 7" in result.stderr
    assert "apt-get install" in result.stderr


def test_frames_follow_each_of_composers_models():
    env = Environment("py:toys:composer_props", EnvironmentConfig(pixels=True, image_size=16))
    colours = []
    for seed in range(2):
        env.reset(seed)
        colours.append(int(env.observation[8, 8].argmax()))
    assert sorted(colours) == [0, 2]
