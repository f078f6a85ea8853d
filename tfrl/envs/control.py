"""Tasks of the DeepMind Control Suite."""

import difflib
from typing import Any

import numpy as np
from dm_env import specs

from tfrl.envs import renderer
from tfrl.envs.sources import DmEnvSource, Outcome
from tfrl.errors import TfrlError

_CAMERAS = {"quadruped": 2}  # As in the papers. Other domains use camera 0.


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
        from dm_control import suite

        tasks = {f"{domain}-{task}": (domain, task) for domain, task in suite.ALL_TASKS}
        if name not in tasks:
            nearest = ", ".join(f"dmc:{near}" for near in difflib.get_close_matches(name, tasks, cutoff=0.0))
            raise TfrlError(f"dm_control has no task {name!r}. The nearest are {nearest}.")
        domain, task = tasks[name]
        super().__init__(suite.load(domain, task, task_kwargs={"random": 0}), _CAMERAS.get(domain, 0), fast)
        size = sum(int(np.prod(spec.shape)) for spec in self.observation_spec.values())
        self.observation_spec = specs.Array((size,), np.float64)

    def observe(self) -> np.ndarray:
        return np.concatenate([np.ravel(value) for value in self._observation.values()])
