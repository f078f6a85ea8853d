"""From gin files to a finished run."""

import contextlib
import dataclasses
import importlib.metadata
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gin

import tfrl
from tfrl import config, device
from tfrl.agents.on_policy import OnPolicyAgent
from tfrl.agents.random import RandomAgent
from tfrl.agents.zero_shot import ZeroShotAgent
from tfrl.envs import renderer
from tfrl.errors import TfrlError
from tfrl.training.collecting import CollectingTrainer
from tfrl.training.console import say
from tfrl.training.loop import Loop
from tfrl.training.off_policy import OffPolicyTrainer
from tfrl.training.offline import OfflineTrainer
from tfrl.training.on_policy import OnPolicyTrainer
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.trainer import Trainer

_PACKAGES = ("tensorflow", "tf-agents", "dm-reverb", "dm-control", "mujoco", "gymnasium", "gin-config", "numpy")


def train(
    gin_files: Sequence[str | os.PathLike[str]], bindings: Sequence[str], root_dir: str | os.PathLike[str] | None
) -> dict[str, Any]:
    loaded = config.Config(gin_files, bindings)
    run = Run()
    directory = RunDirectory(root_dir or _default_root(gin_files, run))
    directory.previous_record()
    with contextlib.ExitStack() as cleanup:
        trainer = make_trainer(run, cleanup)
        loaded.check_all_used()
        # Only now is the directory made, so that a mistake in the command leaves nothing behind.
        cleanup.enter_context(directory.locked())
        if previous := directory.previous_record():
            _check_same_run(loaded, previous, run, directory)
        operative = gin.operative_config_str()
        directory.write_record(_record(trainer), operative)
        _introduce(trainer, directory)
        loop = Loop(trainer, directory, cleanup)
        loop.summaries.config(0, operative)
        result = loop.train()
    return {"root_dir": str(directory.root), **result}


def make_trainer(run: Run, cleanup: contextlib.ExitStack) -> Trainer:
    def is_a(kind: type) -> bool:
        return isinstance(run.agent, type) and issubclass(run.agent, kind)

    if is_a(OnPolicyAgent):
        if run.dataset is not None or run.writes_dataset:
            raise TfrlError("PPO and TRPO neither read nor write a dataset. Use an off-policy config, such as sac.gin.")
        return OnPolicyTrainer(run, cleanup)
    if run.dataset is not None and run.writes_dataset:
        raise TfrlError("This config collects a dataset, so it takes no --dataset. To learn from one, use fb.gin.")
    if is_a(RandomAgent):
        return CollectingTrainer(run, cleanup)
    return (OfflineTrainer if is_a(ZeroShotAgent) or run.dataset is not None else OffPolicyTrainer)(run, cleanup)


def _default_root(gin_files: Sequence[str | os.PathLike[str]], run: Run) -> Path:
    name = "-".join([*(Path(file).stem for file in gin_files), str(run.env).partition(":")[2], f"seed{run.seed}"])
    return Path("runs", re.sub(r"[^\w.-]", "-", name))


def _check_same_run(loaded: config.Config, previous: Mapping[str, Any], run: Run, directory: RunDirectory) -> None:
    changes = loaded.differences(previous["settings"])
    if run.env_steps >= previous["env_steps"]:
        changes.pop("Run.env_steps", None)
    if "None" not in changes.get("Run.dataset", ()):
        changes.pop("Run.dataset", None)  # It may have moved. The trainer checks its content.
    if changes:
        lines = [f"  {name}: {before} -> {now}" for name, (before, now) in changes.items()]
        fix = "Use the same settings to resume it, or another --root_dir. Only --env_steps may change, upwards."
        raise TfrlError("\n".join([f"{directory.root} holds a run with other settings:", *lines, fix]))


def _record(trainer: Trainer) -> dict[str, Any]:
    return {
        "env": trainer.run.env,
        "seed": trainer.run.seed,
        "env_steps": trainer.run.env_steps,
        "device": device.describe(),
        "precision": trainer.agent.dtype.name,
        "renderer": renderer.find().backend,
        "versions": {"tfrl": tfrl.__version__} | {name: importlib.metadata.version(name) for name in _PACKAGES},
        "environment": dataclasses.asdict(trainer.env.config),
        "eval_envs": trainer.run.eval_envs,
        "action_choices": trainer.env.action_choices,
        "settings": config.settings(),
    }


def _introduce(trainer: Trainer, directory: RunDirectory) -> None:
    found = renderer.find()
    shapes = ", ".join(f"{name} {list(spec.shape)}" for name, spec in trainer.env.frame_spec.items())
    say(f"Run       {directory.root}")
    say(f"Task      {trainer.run.env}, action repeat {trainer.env.config.action_repeat}, {shapes}")
    say(f"Learner   {device.describe()}, {trainer.agent.dtype.name}")
    say(f"Renderer  {found.backend}, {found.detail}" if found.backend else "Renderer  none works")
    say(trainer.describe())
