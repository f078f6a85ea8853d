"""Tiny environments, for `py:toys:NAME`."""

import os
import signal

import dm_env
import gymnasium
import numpy as np
from dm_env import specs
from gymnasium.spaces import Box, Dict

TINY = [
    "Networks.hidden_sizes = (32, 32)",
    "Replay.batch_size = 32",
    "Schedule.random_steps = 50",
    "Run.eval_episodes = 4",
]
TINY_PIXELS = [
    *TINY,
    "Environment.image_size = 16",
    "Encoder.filters = (8, 8)",
    "Encoder.strides = (2, 1)",
    "Trunk.features = 16",
    "Run.small_preset = None",
]


class Sides(gymnasium.Env):
    """Name the side that the light is on: 2 for left and 6 for right. Random play gets 0, and perfect play 10."""

    action_space = Box(2.0, 6.0, (1,))
    observation_space = Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.next_light(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = self.side * (float(action[0]) - 4) / 2
        self.steps += 1
        return self.next_light(), reward, False, self.steps == 10, {}

    def next_light(self):
        self.side = self.np_random.choice([-1.0, 1.0])
        return self.show()

    def show(self):
        return np.array([self.side], np.float32)


class SidesCamera(Sides):
    observation_space = Box(0, 255, (24, 32, 3), np.uint8)

    def show(self):
        image = np.zeros((24, 32, 3), np.uint8)
        image[:, slice(16, None) if self.side > 0 else slice(16)] = (250, 120, 30)
        return image


class Robot(SidesCamera):
    observation_space = Dict(camera=SidesCamera.observation_space, joints=Box(-np.inf, np.inf, (2,), np.float64))

    def show(self):
        return {"camera": super().show(), "joints": np.array([self.side, self.steps / 10])}


class Unrepeatable(Sides):
    observation_space = Box(-2.0, 2.0, (1,))

    def show(self):
        return super().show() + np.float32(np.random.default_rng().uniform(-0.1, 0.1))


class Faulty(Sides):
    """Goes wrong at one of its steps, as FAULT says: for example 'nan 130' or 'SIGKILL 130'."""

    total = 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        fault, when = os.environ.get("FAULT", "none 0").split()
        self.total += 1
        if self.total == int(when):
            if fault.startswith("SIG"):
                os.kill(os.getpid(), getattr(signal, fault))
            reward = {"nan": np.nan, "huge": 1e30}.get(fault, reward)
            observation = {"shape": np.zeros(3), "inf": np.array([np.inf])}.get(fault, observation)
        return observation, reward, *rest


class FarSides(Sides):
    """Tanh layers saturate on these observations unless they are standardised."""

    observation_space = Box(999.0, 1001.0, (1,))

    def show(self):
        return super().show() + 1000


class Corridor(gymnasium.Env):
    """Walk from 0 along a line that ends at ±1, and be paid your position. Always going right gets 15.5."""

    action_space = observation_space = Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        self.place, self.steps = np.zeros(1, np.float32), 0
        return self.place, {}

    def step(self, action):
        self.place, self.steps = np.clip(self.place + action / 10, -1, 1), self.steps + 1
        return self.place, float(self.place[0]), False, self.steps == 20, {}


class WholeCorridor(Corridor):
    """Starts anywhere, so that random play covers it."""

    def reset(self, *, seed=None, options=None):
        self.place, self.steps = np.random.default_rng(seed).uniform(-1, 1, 1).astype(np.float32), 0
        return self.place, {}


class Biased(Sides):
    """A family of tasks: name the side, plus an offset that is not shown. Perfect play gets 0."""

    offset = 0.0

    def set_context(self, draw):
        self.offset = draw("offset") / 2

    def step(self, action):
        error = (float(action[0]) - 4) / 2 - (self.side / 2 + self.offset)
        observation, _, *rest = super().step(action)
        return observation, -abs(error), *rest


class Signed(Sides):
    """Shows the process that plays it, and the step."""

    observation_space = Box(-1.0, 1.0, (3,))

    def show(self):
        return np.array([self.side, os.getpid() % 1000 / 1e6, self.steps / 10], np.float32)


class Unbounded(Sides):
    action_space = Box(-np.inf, np.inf, (1,))


class Choice(Sides):
    action_space = gymnasium.spaces.Discrete(2)


class Doors(SidesCamera):
    """Name the lit quarter, from 1 to 4. Random play and any fixed choice get 2.5, and perfect play 10."""

    action_space = gymnasium.spaces.Discrete(4, start=1)

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(action == self.door)
        self.steps += 1
        return self.next_light(), reward, False, self.steps == 10, {}

    def next_light(self):
        self.door = self.np_random.integers(1, 5)
        image = np.zeros((2, 12, 2, 16, 3), np.uint8)
        image[(self.door - 1) // 2, :, (self.door - 1) % 2] = (250, 120, 30)
        return image.reshape(24, 32, 3)


class Lottery(Sides):
    """Lasts from 1 to 9 steps, as its seed says, and pays 1 for each."""

    def reset(self, *, seed=None, options=None):
        self.length = 1 + seed % 9
        return super().reset(seed=seed)

    def step(self, action):
        observation, *_ = super().step(action)
        return observation, 1.0, self.steps == self.length, False, {}


class Bandit(Sides):
    """Every episode is one step. Random play gets 0, and perfect play 1."""

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, True, False, {}


class Static(Sides):
    """Its frames do not compress."""

    observation_space = Box(0, 255, (16, 16, 3), np.uint8)

    def show(self):
        return self.np_random.integers(0, 256, (16, 16, 3), np.uint8)


def exploding_pendulum():
    from dm_control import suite

    env = suite.load("pendulum", "swingup")
    env.physics.model.opt.gravity[2] = -1e30
    return env


def composer_props():
    """Composer compiles a new model for each episode. This one's ball is red and then blue."""
    from dm_control import composer

    class Task(composer.NullTask):
        def initialize_episode_mjcf(self, random_state):
            ball.rgba = [0, 0, 1, 1] if ball.rgba[0] else [1, 0, 0, 1]

    arena = composer.Arena()
    world = arena.mjcf_model.worldbody
    world.add("camera", pos=[0, 0, 3])
    body = world.add("body")
    ball = body.add("geom", size=[1], rgba=[1, 0, 0, 1])
    arena.mjcf_model.actuator.add("motor", joint=body.add("joint", name="spin"), ctrlrange=[-1, 1])
    return composer.Environment(Task(arena), time_limit=1)


class ChannelsFirst(Sides):
    observation_space = Box(0, 255, (3, 24, 32), np.uint8)


class Counter(dm_env.Environment):
    """Shows its step number, pays 1 a step, and terminates at step 5."""

    def observation_spec(self):
        return specs.Array((1,), np.float32)

    def action_spec(self):
        return specs.BoundedArray((2, 2), np.float64, -1, 3)

    def reset(self):
        self.count = np.zeros(1, np.float32)
        return dm_env.restart(self.count)

    def step(self, action):
        self.count += 1  # In place, as many real environments do.
        return (dm_env.termination if self.count == 5 else dm_env.transition)(1.0, self.count)


def tf_agents_sides():
    from tf_agents.environments import TFPyEnvironment

    from tfrl.envs.environment import Environment, EnvironmentConfig
    from tfrl.envs.py_environment import AsPyEnvironment

    return TFPyEnvironment(AsPyEnvironment(Environment("py:toys:Sides", EnvironmentConfig())))
