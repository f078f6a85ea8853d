"""From gin files to a finished run."""

import contextlib
import dataclasses
import errno
import importlib.metadata
import os
from collections.abc import Iterator, Mapping
from typing import Any

import gin
import tensorflow as tf

import tfrl
from tfrl import config, device, renderer
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.agents.on_policy import OnPolicyAgent
from tfrl.agents.random import RandomAgent
from tfrl.agents.zero_shot import ZeroShotAgent
from tfrl.distributed.learner import RemoteTrainer
from tfrl.envs.backgrounds import training_fingerprints
from tfrl.envs.contexts import Variation
from tfrl.errors import TfrlError
from tfrl.training.checkpoints import saved_in
from tfrl.training.collecting import CollectingTrainer
from tfrl.training.console import say
from tfrl.training.loop import Loop
from tfrl.training.meta import MetaTrainer
from tfrl.training.off_policy import OffPolicyTrainer
from tfrl.training.offline import OfflineTrainer, PretrainingTrainer
from tfrl.training.on_policy import OnPolicyTrainer
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.trainer import Trainer
from tfrl.training.transfer import Transfer

_PACKAGES = ("tensorflow", "tf-agents", "dm-reverb", "dm-control", "mujoco", "gymnasium", "gin-config", "numpy")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


def train(loaded: config.Config, root_dir: str | os.PathLike[str] | None) -> dict[str, Any]:
    run = Run()
    directory = RunDirectory(root_dir or run.default_root(loaded.name))
    directory.previous_record()
    with _shortages_explained(directory), contextlib.ExitStack() as cleanup:
        trainer = make_trainer(run, cleanup)
        loaded.check_all_used()
        if run.start_from is not None and not saved_in(directory.checkpoints):
            Transfer().copy(run.start_from, trainer.agent)
        # Only now is the directory made, so that a mistake in the command leaves nothing behind.
        cleanup.enter_context(directory.locked())
        if previous := _resumed_record(directory):
            _check_same_run(loaded, previous, run, directory)
        operative = gin.operative_config_str()
        directory.write_record(
            {"config": previous["config"] if previous else loaded.name, **_record(trainer, previous)}, operative
        )
        _introduce(trainer, directory)
        loop = Loop(trainer, directory, cleanup)
        loop.summaries.config(0, operative)
        result = loop.train()
    return {"root_dir": str(directory.root), **result}


def make_trainer(run: Run, cleanup: contextlib.ExitStack) -> Trainer:
    def is_a(kind: type) -> bool:
        return isinstance(run.agent, type) and issubclass(run.agent, kind)

    if run.replicas > 1 and (not is_a(OffPolicyAgent) or run.dataset is not None):
        raise TfrlError("Run.replicas is for off-policy agents that learn from a replay. Remove it.")
    if run.replay_server is not None:
        return RemoteTrainer(run, cleanup)
    if run.meta:
        return MetaTrainer(run, cleanup)
    if run.pretrains:
        return PretrainingTrainer(run, cleanup)
    if is_a(OnPolicyAgent):
        if run.dataset is not None or run.writes_dataset:
            raise TfrlError("PPO and TRPO neither read nor write a dataset. Use an off-policy config, such as sac.gin.")
        return OnPolicyTrainer(run, cleanup)
    if run.dataset is not None and run.writes_dataset:
        raise TfrlError("This config collects a dataset, so it takes no --dataset. To learn from one, use fb.gin.")
    if is_a(RandomAgent):
        return CollectingTrainer(run, cleanup)
    return (OfflineTrainer if is_a(ZeroShotAgent) or run.dataset is not None else OffPolicyTrainer)(run, cleanup)


@contextlib.contextmanager
def _shortages_explained(directory: RunDirectory) -> Iterator[None]:
    try:
        yield
    except (OSError, tf.errors.OpError) as error:
        # TensorFlow gives the system's error only as text.
        if cause := next((text for text in map(os.strerror, _DISK_FULL) if text in str(error)), None):
            fix = "What was saved is whole. Make room, or move the directory, and the same command resumes."
            raise TfrlError(f"Cannot write to {directory.root}: {cause}. {fix}") from error
        if isinstance(error, tf.errors.ResourceExhaustedError):
            fix = "Stop other programs, or lower the batch size, or set Replay.mirror = False."
            raise TfrlError(f"The {device.describe()} ran out of memory. {fix}") from error
        raise


def _resumed_record(directory: RunDirectory) -> dict[str, Any] | None:
    """None for a new run, and for one that failed before it saved anything: its settings may have been the cause."""
    record = directory.previous_record()
    if saved_in(directory.checkpoints):
        return record
    if directory.evaluations.exists() or directory.policy.exists():
        raise TfrlError(
            f"{directory.root} has results but no checkpoint, so training would start again and overwrite them. "
            "Put its checkpoints/ back, or use another --root_dir."
        )
    return None


def _check_same_run(loaded: config.Config, previous: Mapping[str, Any], run: Run, directory: RunDirectory) -> None:
    changes = loaded.differences(previous["settings"])
    if run.env_steps >= previous["env_steps"]:
        changes.pop("Run.env_steps", None)
    changes.pop("Run.replicas", None)  # The updates are the same.
    for place in ("Run.dataset", "Run.replay_server"):
        if "None" not in changes.get(place, ()):
            changes.pop(place, None)  # It may have moved. The trainer checks what it finds there.
    if changes:
        lines = [f"  {name}: {before} -> {now}" for name, (before, now) in changes.items()]
        fix = "Use the same settings to resume it, or another --root_dir. Only --env_steps may change, upwards."
        raise TfrlError("\n".join([f"{directory.root} holds a run with other settings:", *lines, fix]))


def _record(trainer: Trainer, previous: Mapping[str, Any] | None) -> dict[str, Any]:
    shown, variation = trainer.env.config, Variation.parse(trainer.env.config.variation)
    backgrounds = training_fingerprints(variation.folder, shown.contexts) if variation.folder else []
    return {
        "env": trainer.run.env,
        "seed": trainer.run.seed,
        "env_steps": trainer.run.env_steps,
        "device": device.describe(),
        "precision": trainer.agent.dtype.name,
        "renderer": renderer.find().backend,
        "versions": {"tfrl": tfrl.__version__} | {name: importlib.metadata.version(name) for name in _PACKAGES},
        "environment": dataclasses.asdict(shown) | {"variation": str(variation) or None},
        "backgrounds": sorted({*backgrounds, *(previous["backgrounds"] if previous else [])}),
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
