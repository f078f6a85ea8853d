"""Scoring a run's exported policy."""

import contextlib
import os
from pathlib import Path
from typing import Any

from tfrl import device
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.errors import TfrlError
from tfrl.training import export
from tfrl.training.evaluation import score
from tfrl.training.run_directory import RunDirectory
from tfrl.training.video import Video


def evaluate(
    directory: RunDirectory, episodes: int, env_name: str | None, seed: int | None, gif: str | os.PathLike[str] | None
) -> dict[str, Any]:
    record = directory.record()
    name, video = env_name or record["env"], Video() if gif else None
    with contextlib.closing(Environment(name, EnvironmentConfig(**record["environment"]))) as env:
        device.start(env.config.pixels)
        act = export.load(directory.policy, env.observation_spec, env.action_spec.shape)
        result = score(env, act, episodes, record["seed"] if seed is None else seed, video)
    if gif and video:
        if not video.frames:
            raise TfrlError(f"{name} draws no picture here, so there is no video. Leave out --video.")
        Path(gif).parent.mkdir(parents=True, exist_ok=True)
        Path(gif).write_bytes(video.gif())
    return {"env": name, **result}
