"""Tasks of the DeepMind Control Suite."""

import difflib
import math
from typing import Any

import numpy as np
from dm_env import specs

from tfrl import renderer
from tfrl.envs.backgrounds import Background
from tfrl.envs.contexts import Change, Variation
from tfrl.envs.sources import DmEnvSource, FloorPlan, Outcome
from tfrl.errors import TfrlError

_CAMERAS = {"quadruped": 2}  # As in the papers. Other domains use camera 0.
# In these domains the state alone sets the reward. Others, such as reacher, draw their target into the model.
_RESTORABLE = {"acrobot", "ball_in_cup", "cartpole", "cheetah", "hopper", "humanoid", "pendulum", "walker"}
_RESTORABLE |= {"point_mass_maze", "quadruped"}


def coarsen(model: Any) -> None:
    """Draw a MuJoCo model with few polygons, and without shadows or reflections."""
    model.mat_reflectance[:] = 0
    quality = model.vis.quality
    quality.shadowsize, quality.numslices, quality.numstacks, quality.numquads = 0, 8, 4, 1


class ControlSource(DmEnvSource):
    """A dm_control environment, observed as one state vector and drawn by a camera that is kept between frames."""

    def __init__(self, env: Any, camera: int = 0, fast: bool = False) -> None:
        super().__init__(env)
        self._camera_id, self._fast = camera, fast
        self._cameras: dict[int, Any] = {}
        self._model: Any = None  # The one that the cameras were made for.
        self._colors: Any = None
        self._background: Background | None = None
        self._steps = 0
        self._follow_model()

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._follow_model()
        self._steps = 0

    def step(self, action: np.ndarray) -> Outcome:
        from dm_control.rl.control import PhysicsError

        self._steps += 1
        try:
            return super().step(action)
        except PhysicsError as error:
            raise TfrlError(f"The simulation diverged: {error}") from error

    def render(self, size: int) -> np.ndarray | None:
        if renderer.find().backend is None:
            return None
        camera = self._camera(size)
        if self._colors:
            self._colors.upload()
        frame = camera.render().copy()
        if self._background:
            self._background.paint(frame, self._steps)
        return frame

    def changes(self, variation: Variation) -> list[Change]:
        from dm_control.rl import control

        from tfrl.envs import mechanics, scenery

        # Composer's next model would undo the changes.
        if not variation.ranges or not isinstance(self.env, control.Environment):
            return super().changes(variation)
        physics, ranges = self.env.physics, variation.ranges
        changes = super().changes(variation.restricted_to(Variation.parse("own")))
        changes += [mechanics.Dynamics(physics, name, ranges[name]) for name in mechanics.DYNAMICS if name in ranges]
        if "reward" in ranges:
            changes.append(mechanics.Rewards(self.env, ranges["reward"]))
        if "camera" in ranges:
            changes.append(scenery.Viewpoint(physics, ranges["camera"]))
        if "lighting" in ranges:
            changes.append(scenery.Lighting(physics, ranges["lighting"]))
        if "color" in ranges:
            self._colors = scenery.Colors(physics, ranges["color"])
            changes.append(self._colors)
        if variation.background:
            self._background = Background(variation.folder)
            changes.append(self._background)
        if variation.background == "background_hard":
            scenery.hide_floor(physics)
        return [*changes, lambda _: mechanics.recompute_constants(physics)]

    def _follow_model(self) -> None:
        """Composer compiles a new model for each episode."""
        model = self.env.physics.model
        if model is not self._model:
            self._model, self._cameras = model, {}
            if self._fast:
                coarsen(model)

    def _camera(self, size: int) -> Any:
        import mujoco
        from dm_control.mujoco import Camera

        if size not in self._cameras:
            buffer = self._model.vis.global_
            buffer.offwidth, buffer.offheight = max(buffer.offwidth, size), max(buffer.offheight, size)
            self._cameras[size] = Camera(self.env.physics, size, size, self._camera_id)
            self._cameras[size].scene.flags[mujoco.mjtRndFlag.mjRND_SKYBOX] = self._background is None
        return self._cameras[size]

    def close(self) -> None:
        self._cameras.clear()
        self.env.physics.free()


class SuiteSource(ControlSource):
    """A suite task, whose states are joined into one vector."""

    def __init__(self, name: str, fast: bool) -> None:
        renderer.activate()
        from tfrl.envs.control_tasks import TASKS, maze_plan

        if name not in TASKS:
            nearest = ", ".join(f"dmc:{near}" for near in difflib.get_close_matches(name, TASKS, cutoff=0.0))
            raise TfrlError(f"dm_control has no task {name!r}. The nearest are {nearest}.")
        domain = name.partition("-")[0]
        super().__init__(TASKS[name](), _CAMERAS.get(domain, 0), fast)
        self._plan = maze_plan() if domain == "point_mass_maze" else None
        if math.isfinite(limit := self.env._step_limit):  # dm_control is pinned.
            self.episode_steps = math.ceil(limit)
        self._restorable = domain in _RESTORABLE
        size = sum(int(np.prod(spec.shape)) for spec in self.observation_spec.values())
        self.observation_spec = specs.Array((size,), np.float64)

    def observe(self) -> np.ndarray:
        return np.concatenate([np.ravel(value) for value in self._observation.values()])

    def physics(self) -> np.ndarray | None:
        return self.env.physics.get_state() if self._restorable else None

    def reward_at(self, physics: np.ndarray, action: np.ndarray) -> float:
        simulator = self.env.physics
        simulator.set_state(physics)
        simulator.set_control(action)
        simulator.forward()
        return float(self.env.task.get_reward(simulator))

    def floor_plan(self) -> FloorPlan | None:
        return self._plan
