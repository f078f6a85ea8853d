"""One interface over Gymnasium, dm_env and TF-Agents environments."""

import abc
import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import dm_env
import gymnasium
import numpy as np
from dm_env import specs

from tfrl.envs.contexts import Change, Variation
from tfrl.errors import TfrlError


class Outcome(NamedTuple):
    reward: float
    discount: float  # 0 at a terminal state, and 1 at a time limit.
    last: bool


class FloorPlan(NamedTuple):
    observations: np.ndarray  # [rows, columns, D], top row first.
    free: np.ndarray  # [rows, columns], False inside a wall.
    extent: tuple[float, float, float, float]  # The coordinates of the left, right, bottom and top edges.


class Source(abc.ABC):
    """An environment, one simulator step at a time. Observing is apart from stepping, since it may have to render."""

    observation_spec: Any  # A dm_env spec, or a nest of them.
    action_spec: Any
    episode_steps = 0  # How many steps every episode lasts, if that is known.
    # A benchmark's protocol may set these.
    reward_limit = math.inf  # Learning sees rewards clipped to this. Scores stay raw.
    blank_start = False  # A new frame stack is filled with zeros, and not with the first frame.
    evaluation_epsilon = 0.0  # The share of random actions in an evaluation.

    def __init__(self, env: Any) -> None:
        self.env = env
        self._observation: Any = None

    @abc.abstractmethod
    def reset(self, seed: int) -> None: ...

    @abc.abstractmethod
    def step(self, action: np.ndarray) -> Outcome: ...

    def observe(self) -> Any:
        return self._observation

    def render(self, size: int) -> np.ndarray | None:
        """An RGB picture of the scene, as near to `size` pixels square as the environment offers, if it draws one."""
        return None

    def physics(self) -> np.ndarray | None:
        """The simulator's whole state, if `reward_at` can go back to it."""
        return None

    def reward_at(self, physics: np.ndarray, action: np.ndarray) -> float:
        """This task's reward for a step that took `action` and ended in that state. It spoils the current episode."""
        raise NotImplementedError

    def floor_plan(self) -> FloorPlan | None:
        """For a world in two dimensions, the places to draw a value map over."""
        return None

    def changes(self, variation: Variation) -> list[Change]:
        """What to call before each reset. An environment of the user's own varies in its method `set_context`."""
        if foreign := [name for name in variation.ranges if name != "own"]:
            raise TfrlError(
                f"Only dm_control's suite and tasks built like it vary in {foreign[0]}. "
                "Give this environment a method set_context(draw), and use the variation 'own'."
            )
        if not variation.ranges:
            return []
        hook = getattr(self.env, "set_context", None) or getattr(
            getattr(self.env, "unwrapped", None), "set_context", None
        )
        if hook is None:
            raise TfrlError("The variation 'own' needs the environment to have a method set_context(draw).")
        size = variation.ranges["own"]
        return [lambda context: hook(lambda name: size * float(context.draw(name)))]

    def close(self) -> None:
        self.env.close()


class GymnasiumSource(Source):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_spec, self.action_spec = _from_space(env.observation_space), _from_space(env.action_space)

    def reset(self, seed: int) -> None:
        self._observation, _ = self.env.reset(seed=seed)

    def step(self, action: np.ndarray) -> Outcome:
        # Some discrete tasks use the action as a key, which an array cannot be.
        self._observation, reward, terminated, truncated, _ = self.env.step(action if action.ndim else action[()])
        return Outcome(reward, 0.0 if terminated else 1.0, bool(terminated or truncated))

    def render(self, size: int) -> np.ndarray | None:
        if self.env.render_mode == "rgb_array":
            # Gymnasium's MuJoCo tasks would draw in whichever OpenGL context was made last.
            if viewer := getattr(getattr(self.env.unwrapped, "mujoco_renderer", None), "viewer", None):
                viewer.make_context_current()
            # Drawing may need a package or a renderer that learning from states does not.
            with contextlib.suppress(gymnasium.error.DependencyNotInstalled):
                return self.env.render()
        return None


class DmEnvSource(Source):
    def __init__(self, env: dm_env.Environment) -> None:
        super().__init__(env)
        self.observation_spec, self.action_spec = env.observation_spec(), env.action_spec()

    def reset(self, seed: int) -> None:
        # dm_env has no seeding. These are where dm_control's tasks and composer keep their generators.
        for random in (
            getattr(getattr(self.env, "task", None), "random", None),
            getattr(self.env, "random_state", None),
        ):
            if isinstance(random, np.random.RandomState):
                random.seed(seed)
        self._observation = self.env.reset().observation

    def step(self, action: np.ndarray) -> Outcome:
        step = self.env.step(action)
        self._observation = step.observation
        return Outcome(step.reward, step.discount, step.last())


class TfAgentsSource(Source):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_spec, self.action_spec = env.observation_spec(), env.action_spec()

    def reset(self, seed: int) -> None:
        with contextlib.suppress(NotImplementedError):
            self.env.seed(seed)
        self._observation = self.env.reset().observation

    def step(self, action: np.ndarray) -> Outcome:
        step = self.env.step(action)
        self._observation = step.observation
        return Outcome(step.reward, step.discount, bool(step.is_last()))

    def render(self, size: int) -> np.ndarray | None:
        with contextlib.suppress(NotImplementedError):
            return self.env.render("rgb_array")
        return None


def _from_space(space: gymnasium.Space) -> Any:
    if isinstance(space, gymnasium.spaces.Box):
        return specs.BoundedArray(space.shape, space.dtype, space.low, space.high)
    if isinstance(space, gymnasium.spaces.Discrete):
        first: Any = space.start
        return specs.BoundedArray((), space.dtype, first, first + space.n - 1)
    if isinstance(space, gymnasium.spaces.MultiBinary | gymnasium.spaces.MultiDiscrete):
        return specs.Array(space.shape, space.dtype)
    if isinstance(space, Mapping):
        return {name: _from_space(part) for name, part in space.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(_from_space(part) for part in space)
    raise TfrlError(f"tfrl cannot use the space {space}. Use Box or Discrete, alone or in a Dict or Tuple.")
