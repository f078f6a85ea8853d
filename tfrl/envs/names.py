"""From a name such as `dmc:finger-spin` to an environment."""

import importlib
import os
import sys
import warnings
from typing import Any

import dm_env
import gymnasium

from tfrl import renderer
from tfrl.envs import NAME_FORMS
from tfrl.envs.control import ControlSource, SuiteSource, coarsen
from tfrl.envs.gridworld import GridSource
from tfrl.envs.sources import DmEnvSource, GymnasiumSource, Source, TfAgentsSource
from tfrl.errors import TfrlError

_LONGEST_EPISODE = 27_000  # Steps, for a task without a limit, where a greedy policy may never finish.
_SMALLEST_SCENE = 160  # Pixels. Enough for a video, and a ninth of what Gymnasium's MuJoCo tasks would draw.


def open_source(name: str, image_size: int, fast_rendering: bool) -> Source:
    kind, _, rest = name.partition(":")
    if kind == "dmc":
        return SuiteSource(rest, fast_rendering)
    if kind == "atari":
        from tfrl.envs.atari import AtariSource

        return AtariSource(rest, image_size)
    if kind == "grid":
        return GridSource(rest)
    if kind == "gym":
        env = _make_gymnasium(rest, max(image_size, _SMALLEST_SCENE))
        if fast_rendering and _is_mujoco_task(env):
            coarsen(env.get_wrapper_attr("model"))
        return GymnasiumSource(env)
    if kind == "py":
        return _adapt(_call_factory(rest), name, fast_rendering)
    raise TfrlError(f"{name!r} is no environment name. Write {NAME_FORMS}.")


def is_simulator(name: str) -> bool:
    """Whether copies surely may run side by side. A user's own environment might be a robot."""
    kind, _, rest = name.partition(":")
    entry_point = getattr(gymnasium.registry.get(rest), "entry_point", None)
    return kind in ("dmc", "atari", "grid") or (kind == "gym" and str(entry_point).startswith("gymnasium."))


def opens_anywhere(name: str) -> bool:
    """Whether another process can open it. What the user's script defines or registers exists only in that process."""
    return is_simulator(name) or (name.count(":") == 2 and name.split(":")[1] != "__main__")


def _make_gymnasium(name: str, side: int) -> gymnasium.Env:
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # Pygame would look for a screen and a speaker, loudly.
        os.environ.setdefault(driver, "dummy")
    renderer.activate()
    _search_working_directory()
    try:
        with warnings.catch_warnings(action="ignore"):
            env = gymnasium.make(name, disable_env_checker=True)
            limit = getattr(env.spec, "max_episode_steps", None) or _LONGEST_EPISODE
            # Only an instance tells whether it can draw, and only a new one can be told to.
            uses_gl = hasattr(env.unwrapped, "mujoco_renderer")
            options: dict[str, Any] = {}
            if "rgb_array" in env.metadata.get("render_modes", ()) and (not uses_gl or renderer.find().backend):
                options["render_mode"] = "rgb_array"
                if _is_mujoco_task(env):
                    options |= {"width": side, "height": side}
            env.close()
            return gymnasium.make(name, limit, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise TfrlError(f"Gymnasium cannot make {name!r}: {error}") from error


def _is_mujoco_task(env: gymnasium.Env) -> bool:
    return type(env.unwrapped).__module__.startswith("gymnasium.envs.mujoco.")


def _call_factory(path: str) -> Any:
    module, _, factory = path.partition(":")
    if not module or not factory:
        raise TfrlError(f"py:{path} needs a module and a function, as in py:my_robot:make_env.")
    renderer.activate()
    _search_working_directory()
    try:
        function = getattr(importlib.import_module(module), factory, None)
    except ImportError as error:
        raise TfrlError(f"Cannot import {module!r}: {error}. Run from its folder, or set PYTHONPATH.") from error
    if not callable(function):
        raise TfrlError(f"The module {module!r} has no function {factory!r}.")
    return function()


def _adapt(env: Any, name: str, fast_rendering: bool) -> Source:
    if isinstance(env, gymnasium.Env):
        return GymnasiumSource(env)
    if isinstance(env, dm_env.Environment):
        return ControlSource(env, fast=fast_rendering) if hasattr(env, "physics") else DmEnvSource(env)

    from tf_agents.environments import PyEnvironment

    env = getattr(env, "pyenv", env)  # A TFPyEnvironment holds a batch of Python environments.
    if len(getattr(env, "envs", ())) == 1:
        env = env.envs[0]
    if isinstance(env, PyEnvironment) and not env.batched:
        return TfAgentsSource(env)
    raise TfrlError(f"{name} returned a {type(env).__name__}, not one Gymnasium, dm_env or TF-Agents environment.")


def _search_working_directory() -> None:
    # `python -m` would look there, but neither `tfrl` nor `python launch/train.py` does.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
