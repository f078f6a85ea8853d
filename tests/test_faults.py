"""Full disks, short memory and awkward environments. Kills and damaged checkpoints are in test_runs.py."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import toys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_runs import ROOT, train, train_flags, weights
from toys import TINY, TINY_PIXELS

import tfrl
from tfrl import TfrlError, memory
from tfrl.training.learner import Learner

# On a small disk of its own, leave less and less room, so that each kind of file is the first to fail.
FULL_DISK = """
import contextlib, io, json, os, shutil, sys
from pathlib import Path
from tfrl.cli import main

disk, kept, flags = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
assert main(["train", *flags, "--env_steps=75"]) == 0
errors = []
for room in (0, 12_000, 40_000, 90_000):
    (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
    with contextlib.redirect_stderr(io.StringIO()) as text:
        errors.append([main(["train", *flags]), text.getvalue().splitlines()[-1]])
    (disk / "ballast").unlink()
    assert main(["evaluate", f"--root_dir={disk}/run", "--episodes=1"]) == 0
assert main(["train", *flags]) == 0
shutil.copytree(disk / "run", kept)
print(json.dumps(errors))
"""


def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounted = ["unshare", "--mount", "--map-root-user", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"']
    if subprocess.run([*mounted, disk, "true"], capture_output=True).returncode:
        pytest.skip("This system lets no user mount a disk.")
    script = [sys.executable, "-c", FULL_DISK, disk, tmp_path / "kept", *train_flags(disk / "run")]
    done = subprocess.run([*mounted, disk, *script], cwd=ROOT / "tests", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for status, message in json.loads(done.stdout.splitlines()[-1]):
        assert status == 1
        assert "No space left on device. What was saved is whole." in message
    train(tmp_path / "unbroken")
    assert weights(tmp_path / "kept") == weights(tmp_path / "unbroken")


def test_results_without_their_checkpoints_are_not_overwritten(tmp_path):
    train(tmp_path, env_steps=10)
    results = (tmp_path / "eval.csv").read_text()
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(TfrlError, match="results but no checkpoint"):
        train(tmp_path, env_steps=10)
    assert (tmp_path / "eval.csv").read_text() == results


def test_a_physics_error_is_named_and_the_directory_takes_other_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log there.
    with pytest.raises(TfrlError, match="simulation diverged"):
        train("run", "py:toys:exploding_pendulum")
    assert train("run", env_steps=10)["env_steps"] == 10


@pytest.mark.parametrize(
    ("gin_file", "env_steps", "bindings"),
    [
        ("sac.gin", 500, [*TINY, "Learning.n_step = 3", "Environment.frame_stack = 3", "Learning.rate = 3e-3"]),
        ("ppo.gin", 640, ["Rollout.steps = 64", "Ppo.rate = 3e-3", "Ppo.decays_rate = False"]),
    ],
)
def test_episodes_of_one_step_are_learned(tmp_path, gin_file, env_steps, bindings):
    result = tfrl.train(gin_file, env=toys.Bandit, env_steps=env_steps, root_dir=tmp_path, gin_bindings=bindings)
    assert result["return_mean"] > 0.4


@pytest.mark.parametrize("mirror", [True, False])
@pytest.mark.parametrize("priorities", ["None", "@Prioritized()"])
def test_a_warm_up_shorter_than_a_batch_repeats_what_there_is(tmp_path, monkeypatch, mirror, priorities):
    learners, update = [], Learner.update
    monkeypatch.setattr(Learner, "update", lambda self: (learners.append(self), update(self)))
    more = ["Schedule.random_steps = 2", f"Replay.mirror = {mirror}", f"Replay.priorities = {priorities}"]
    train(tmp_path, env_steps=6, more=more)
    assert int(learners[0].agent.train_step_counter) == 4


def test_a_replay_that_cannot_fit_is_refused_by_how_its_frames_compress(tmp_path, monkeypatch):
    class Started(Exception):
        pass

    def start(env):
        bindings = [*TINY_PIXELS, "Replay.capacity = 1000000"]
        tfrl.train("sac_pixels.gin", env=env, env_steps=10**6, root_dir=tmp_path / env.__name__, gin_bindings=bindings)

    def stop(*_):
        raise Started

    monkeypatch.setattr(memory, "free_bytes", lambda: 10**9)
    monkeypatch.setattr(Learner, "act", stop)
    with pytest.raises(TfrlError, match=r"1,000,000 steps needs about 1.4 GB of memory, at 1.4 kB each, and 1.0 GB"):
        start(toys.Static)
    assert not (tmp_path / "Static").exists()
    with pytest.raises(Started):
        start(toys.SidesCamera)


@pytest.mark.parametrize(
    ("line", "limits"),
    [
        ("0::/slurm/job", {"slurm/job/memory.max": "max", "slurm/memory.max": 5000}),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 5000, "memory/memory.limit_in_bytes": 2**63}),
    ],
)
def test_a_containers_limit_counts_as_the_memory(tmp_path, monkeypatch, line, limits):
    used = memory.psutil.Process().memory_info().rss
    for name, megabytes in limits.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{used + megabytes * 10**5}\n" if megabytes != "max" else "max\n")
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    np.testing.assert_allclose(memory.free_bytes(), 5e8, rtol=0.05)


def test_memory_is_flat_over_ten_times_the_capacity(tmp_path):
    flags = ["--gin_file=drq_small.gin", "--env=py:toys:Static", "--env_steps=2500", f"--root_dir={tmp_path}"]
    bindings = ["Replay.capacity = 250", "Schedule.updates_per_step = 0.05", "Schedule.random_steps = 50"]
    bindings += ["Environment.image_size = 96", "Replay.batch_size = 4", "Run.eval_episodes = 1"]
    command = [sys.executable, "-m", "tfrl", "train", *flags, *(f"--gin_bindings={line}" for line in bindings)]
    subprocess.run(command, cwd=ROOT / "tests", check=True, capture_output=True)
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("system/memory_mb")
    megabytes = [event.value for event in logged if event.step >= 750]
    assert max(megabytes) - megabytes[0] < 15  # Those 1,750 frames are 48 MB.
