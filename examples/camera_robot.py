"""A robot of your own, for `--env=py:camera_robot:CameraRobot`. It must drive to a light that only its camera shows."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict


class CameraRobot(gymnasium.Env):
    def __init__(self) -> None:
        self.action_space = Box(-1.0, 1.0, (2,))
        self.observation_space = Dict(camera=Box(0, 255, (60, 80, 3), np.uint8), place=Box(-1.0, 1.0, (2,)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        (self.place, self.light), self.steps = self.np_random.uniform(-0.8, 0.8, (2, 2)), 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self.place, self.steps = np.clip(self.place + 0.2 * action, -1, 1), self.steps + 1
        reward = 1 - float(np.linalg.norm(self.place - self.light))
        return self.observe(), reward, False, self.steps == 20, {}  # The time limit is `truncated`, not `terminated`.

    def observe(self) -> dict[str, np.ndarray]:
        y, x = np.mgrid[-1:1:60j, -1:1:80j]
        camera = np.zeros((60, 80, 3), np.uint8)
        for channel, (spot_x, spot_y) in enumerate([self.light, self.place]):
            camera[np.hypot(x - spot_x, y - spot_y) < 0.2, channel] = 255
        return {"camera": camera, "place": self.place.astype(np.float32)}
