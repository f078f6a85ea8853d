"""Scoring a run's exported policy."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

from tfrl import device
from tfrl.envs.atari_scores import human_normalized
from tfrl.envs.contexts import Selection
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.pool import Pool
from tfrl.errors import TfrlError
from tfrl.training import export
from tfrl.training.evaluation import Act, evaluation_pool, score
from tfrl.training.prompting import Task, is_zero_shot
from tfrl.training.run_directory import RunDirectory
from tfrl.training.video import Video


class Scorer:
    """A run's export, and the episodes to play it on."""

    def __init__(self, directory: RunDirectory, episodes: int, env: str | None, seed: int | None, z: Any) -> None:
        self.directory, self.record, self._episodes, self._z = directory, directory.record(), episodes, z
        self.name, self._seed = env or self.record["env"], self.record["seed"] if seed is None else seed
        self.config = EnvironmentConfig(**self.record["environment"])
        self._act: Act | None = None

    def pool(self, variation: str | None, selection: Selection | None = None) -> contextlib.closing[Pool]:
        envs = self.record["eval_envs"] if self.name == self.record["env"] else None
        config = dataclasses.replace(self.config, variation=variation)
        return contextlib.closing(evaluation_pool(self.name, config, self._episodes, envs, selection))

    def score(self, pool: Pool, gif: str | os.PathLike[str] | None = None) -> dict[str, Any]:
        self._act, video = self._act or self._load(pool.first), Video() if gif else None
        result = score(pool, self._act, self._episodes, self._seed, video)
        if gif and video:
            if not video.frames:
                raise TfrlError(f"{self.name} draws no picture here, so there is no video. Leave out --video.")
            Path(gif).parent.mkdir(parents=True, exist_ok=True)
            Path(gif).write_bytes(video.gif())
        return {"env": self.name, **result, **human_normalized(self.name, result["return_mean"])}

    def _load(self, env: Environment) -> Act:
        if self.record["action_choices"] != env.action_choices:
            raise TfrlError(f"The policy and {self.name} do not have the same discrete actions. Choose another --env.")
        device.start(env.has_images)
        model = export.load(self.directory.policy)
        act = export.actor(model, env)
        if self._z is not None:
            Task(self.directory, model).aim_at_z(self._z)
        elif is_zero_shot(model):
            Task(self.directory, model).aim_at_env(self.name)
        return act
