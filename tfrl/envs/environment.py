"""The environment as an agent sees it: actions repeated, frames stacked, and every value checked."""

import collections
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import gin
import numpy as np
from dm_env import specs

from tfrl.envs.contexts import Selection, Variation
from tfrl.envs.names import open_source
from tfrl.envs.observer import BARE, Frame, Observer, all_finite
from tfrl.errors import TfrlError, check_choice, check_text, check_whole, given


@gin.configurable("Environment")
@dataclass(frozen=True)
class EnvironmentConfig:
    """How an environment is shown to the agent.

    Args:
        pixels: Learn from images (True), from states (False), or from images if the observation has any ('auto').
        image_size: The side that images are rendered at or resized to.
        frame_stack: The frames in one observation.
        action_repeat: Simulator steps for each agent step.
        fast_rendering: Draw MuJoCo's scenes with coarse meshes, and without shadows or reflections.
            The videos of a run from states always are.
        variation: What changes from episode to episode, such as 'color_easy+mass'. That is domain randomisation.
        contexts: How many draws of the variation training sees.
    """

    pixels: bool | str = False
    image_size: int = 84
    frame_stack: int = 1
    action_repeat: int = 1
    fast_rendering: bool = False
    variation: str | None = None
    contexts: int = 100

    def __post_init__(self) -> None:
        check_choice(self, (True, False, "auto"), pixels=self.pixels)
        check_choice(self, (True, False), fast_rendering=self.fast_rendering)
        check_whole(self, 1, image_size=self.image_size, frame_stack=self.frame_stack, action_repeat=self.action_repeat)
        check_whole(self, 1, contexts=self.contexts)
        check_text(self, **given(variation=self.variation))
        Variation.parse(self.variation)


class Step(NamedTuple):
    reward: float  # Summed over the repeat, and clipped if the benchmark's protocol says so.
    discount: float  # 0 at a terminal state, and 1 at a time limit.
    last: bool
    env_steps: int  # Fewer than the repeat if the episode ended within it.
    score: float  # The reward, never clipped.


class Environment:
    """A named environment. After `reset` or `step`, read `observation`, or `frame` for its newest part."""

    def __init__(self, name: str, config: EnvironmentConfig, selection: Selection | None = None) -> None:
        self.name, self.config, self.selection = name, config, selection or Selection()
        self.source = open_source(name, config.image_size, config.fast_rendering or not config.pixels)
        self._changes = self.source.changes(Variation.parse(config.variation))
        self.observer = Observer(self.source, config.pixels, config.image_size)
        self.frame_spec = self.observer.spec
        self.action_spec = _checked_action_spec(self.source.action_spec)
        self._frames: collections.deque[Frame] = collections.deque(maxlen=config.frame_stack)

    @property
    def entry_specs(self) -> dict[str, specs.Array]:
        stack = self.config.frame_stack
        return {n: specs.Array((*s.shape[:-1], s.shape[-1] * stack), s.dtype) for n, s in self.frame_spec.items()}

    @property
    def observation_spec(self) -> Any:
        return unwrap(self.entry_specs)

    @property
    def action_choices(self) -> list[int] | None:
        """The first and the last discrete action, or None if actions are continuous."""
        spec = self.action_spec
        return [int(spec.minimum.min()), int(spec.maximum.max())] if spec.dtype == np.int64 else None

    @property
    def has_images(self) -> bool:
        return any(len(spec.shape) == 3 for spec in self.frame_spec.values())

    @property
    def frame(self) -> Frame:
        return self._frames[-1]

    @property
    def entries(self) -> Frame:
        """The last frames, oldest first, joined along their last axis."""
        if len(self._frames) == 1:
            return self._frames[0]
        return {name: np.concatenate([frame[name] for frame in self._frames], axis=-1) for name in self.frame}

    @property
    def observation(self) -> Any:
        return unwrap(self.entries)

    def reset(self, seed: int) -> None:
        for change in self._changes:
            change(self.selection.context(seed, self.config.contexts))
        self.source.reset(seed)
        first = self.observer()
        filler = {name: np.zeros_like(x) for name, x in first.items()} if self.source.blank_start else first
        self._frames.extend([*[filler] * (self.config.frame_stack - 1), first])

    def step(self, action: np.ndarray) -> Step:
        action = np.asarray(action, self.source.action_spec.dtype)
        if not all_finite(action):
            raise TfrlError(f"The policy chose a non-finite action, {action}. Its weights have diverged.")
        reward, discount, last, env_steps = 0.0, 1.0, False, 0
        while env_steps < self.config.action_repeat and not last:
            outcome = self.source.step(action.copy())
            reward += _scalar("reward", outcome.reward)
            discount *= _scalar("discount", outcome.discount)
            last, env_steps = outcome.last, env_steps + 1
        self._frames.append(self.observer())
        limit = self.source.reward_limit
        return Step(max(-limit, min(reward, limit)), discount, last, env_steps, reward)

    def agent_steps_in(self, env_steps: int) -> int:
        return math.ceil(env_steps / self.config.action_repeat)

    def middle_action(self) -> np.ndarray:
        return np.asarray(self.action_spec.minimum / 2 + self.action_spec.maximum / 2, self.action_spec.dtype)

    def random_action(self, random: np.random.Generator) -> np.ndarray:
        spec = self.action_spec
        if self.action_choices:
            return np.asarray(random.integers(spec.minimum, spec.maximum, endpoint=True))
        return np.asarray(random.uniform(spec.minimum, spec.maximum), spec.dtype)

    def close(self) -> None:
        self.source.close()


def unwrap(entries: dict[str, Any]) -> Any:
    """The dictionary, or its array if the observation is a single one."""
    return entries[BARE] if entries.keys() == {BARE} else entries


def wrap(observation: Any) -> dict[str, Any]:
    """The opposite of `unwrap`: the entries by name, even if there is only one."""
    return observation if isinstance(observation, dict) else {BARE: observation}


def episode_seed(seed: int, episode: int, evaluation: bool = False) -> int:
    """Every episode has a seed of its own, so it does not depend on those before it."""
    return int(np.random.SeedSequence([seed, episode, evaluation]).generate_state(1)[0])


def _scalar(name: str, value: Any) -> float:
    try:
        number = float(value if isinstance(value, float) else np.asarray(value).item())
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise TfrlError(f"The environment returned the {name} {value}, which is not one finite number.")
    return number


def _checked_action_spec(spec: Any) -> specs.BoundedArray:
    if not hasattr(spec, "minimum"):
        raise TfrlError(f"The environment's action must be one number or one array with bounds, and is {spec}.")
    continuous = np.issubdtype(spec.dtype, np.floating)
    low, high = (np.broadcast_to(bound, spec.shape) for bound in (spec.minimum, spec.maximum))
    if max(np.abs(low).max(), np.abs(high).max()) >= np.finfo(np.float32).max:
        raise TfrlError(f"The environment's actions run from {low} to {high}. Give them finite bounds.")
    return specs.BoundedArray(spec.shape, np.float32 if continuous else np.int64, low, high)
