"""Scoring a run's exported policy."""

import contextlib
import os
from pathlib import Path
from typing import Any

from tfrl import device
from tfrl.envs.atari_scores import human_normalized
from tfrl.envs.environment import EnvironmentConfig
from tfrl.errors import TfrlError
from tfrl.training import export
from tfrl.training.evaluation import evaluation_pool, score
from tfrl.training.prompting import Task, is_zero_shot
from tfrl.training.run_directory import RunDirectory
from tfrl.training.video import Video


def evaluate(
    directory: RunDirectory,
    episodes: int,
    env_name: str | None,
    seed: int | None,
    gif: str | os.PathLike[str] | None,
    z: Any = None,
) -> dict[str, Any]:
    record = directory.record()
    name, video = env_name or record["env"], Video() if gif else None
    envs = record["eval_envs"] if name == record["env"] else None
    with contextlib.closing(evaluation_pool(name, EnvironmentConfig(**record["environment"]), episodes, envs)) as pool:
        env = pool.first
        if record["action_choices"] != env.action_choices:
            raise TfrlError(f"The policy and {name} do not have the same discrete actions. Choose another --env.")
        device.start(env.has_images)
        model = export.load(directory.policy)
        act = export.actor(model, env)
        if z is not None:
            Task(directory, model).aim_at_z(z)
        elif is_zero_shot(model):
            Task(directory, model).aim_at_env(name)
        result = score(pool, act, episodes, record["seed"] if seed is None else seed, video)
    if gif and video:
        if not video.frames:
            raise TfrlError(f"{name} draws no picture here, so there is no video. Leave out --video.")
        Path(gif).parent.mkdir(parents=True, exist_ok=True)
        Path(gif).write_bytes(video.gif())
    return {"env": name, **result, **human_normalized(name, result["return_mean"])}
