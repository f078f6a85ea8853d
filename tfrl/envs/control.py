"""Tasks of the DeepMind Control Suite."""

import difflib
from typing import Any

import numpy as np
from dm_env import specs

from tfrl.envs import renderer
from tfrl.envs.sources import DmEnvSource, FloorPlan, Outcome
from tfrl.errors import TfrlError

_CAMERAS = {"quadruped": 2}  # As in the papers. Other domains use camera 0.
# In these domains the state alone sets the reward. Others, such as reacher, draw their target into the model.
_RESTORABLE = {"acrobot", "ball_in_cup", "cartpole", "cheetah", "hopper", "humanoid", "pendulum", "walker"}
_RESTORABLE |= {"point_mass_maze", "quadruped"}


class ControlSource(DmEnvSource):
    """A dm_control environment, observed as one state vector and drawn by a camera that is kept between frames."""

    def __init__(self, env: Any, camera: int = 0, fast: bool = False) -> None:
        super().__init__(env)
        self._camera_id = camera
        self._cameras: dict[int, Any] = {}
        if fast:
            model = env.physics.model
            model.mat_reflectance[:] = 0
            quality = model.vis.quality
            quality.shadowsize, quality.numslices, quality.numstacks, quality.numquads = 0, 8, 4, 1

    def step(self, action: np.ndarray) -> Outcome:
        from dm_control.rl.control import PhysicsError

        try:
            return super().step(action)
        except PhysicsError as error:
            raise TfrlError(f"The simulation diverged: {error}") from error

    def render(self, size: int) -> np.ndarray | None:
        from dm_control.mujoco import Camera

        if renderer.find().backend is None:
            return None
        if size not in self._cameras:
            buffer = self.env.physics.model.vis.global_
            buffer.offwidth, buffer.offheight = max(buffer.offwidth, size), max(buffer.offheight, size)
            self._cameras[size] = Camera(self.env.physics, size, size, self._camera_id)
        return self._cameras[size].render().copy()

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
