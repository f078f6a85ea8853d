"""A replay server, collectors and a learner, each in a process of its own."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import portpicker
import pytest
import reverb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import TINY

import tfrl
from tfrl import TfrlError
from tfrl.replay import items
from tfrl.replay.windows import Windows

ROOT = Path(__file__).parents[1]
BINDINGS = [
    *TINY,
    "Sac.temperature = 0.1",
    "Learning.discount = 0.5",
    "Learning.actor_rate = 3e-3",
    "Learning.n_step = 3",
]
BINDINGS += ["Schedule.updates_per_step = 0.5", "Run.checkpoint_seconds = 1", "Replay.priorities = @Prioritized()"]
BINDINGS += ["Distributed.sync_seconds = 0.1", "Distributed.lead = 20", "Replay.capacity = 20000"]


@pytest.fixture
def start(tmp_path):
    started = []

    def launch(command, *flags):
        config = ["--gin_file=sac.gin", "--env=py:toys:Signed", *(f"--gin_bindings={line}" for line in BINDINGS)]
        with (tmp_path / f"{command}{len(started)}.log").open("w") as log:
            arguments = [sys.executable, ROOT / f"launch/{command}.py", *config, *flags]
            variables = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
            started.append(subprocess.Popen(arguments, env=variables, stdout=subprocess.PIPE, stderr=log))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def counts(address):
    with contextlib.suppress(reverb.ReverbError, RuntimeError):
        limiter = reverb.Client(address).server_info(timeout=1)["replay"].rate_limiter_info
        return limiter.insert_stats.completed, limiter.sample_stats.completed
    return 0, 0


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_run_outlives_the_killing_of_each_process(tmp_path, start):
    port, run = portpicker.pick_unused_port(), tmp_path / "run"
    address, serving = f"localhost:{port}", (f"--port={port}", f"--root_dir={tmp_path / 'replay [1]'}")
    remote = f"--replay_server={address}"
    training = (remote, f"--root_dir={run}", "--env_steps=2500")
    server, learner = start("replay", *serving), start("train", *training)
    first, second = start("collect", remote), start("collect", remote)
    until(lambda: counts(address)[0] > 400 and any(run.glob("checkpoints/*/state.json")))

    with pytest.raises(TfrlError, match="batch_size: 32 there, 8 here"):
        tfrl.collect(
            "sac.gin", env="py:toys:Signed", replay_server=address, gin_bindings=[*BINDINGS, "Replay.batch_size = 8"]
        )

    first.kill()
    learner.kill()
    time.sleep(1.5)
    inserts, samples = counts(address)
    assert abs(samples / 32 - 0.5 * (inserts - 50)) <= 0.5 * 20 + 1  # The limiter has stopped the other collector.
    server.kill()
    server, learner, first = start("replay", *serving), start("train", *training), start("collect", remote)

    result = json.loads(learner.communicate(timeout=300)[0])
    assert result["return_mean"] > 7
    assert 2500 <= result["env_steps"] < 3500
    for collector in (first, second):
        assert json.loads(collector.communicate(timeout=60)[0])["env_steps"] > 0
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert events.Scalars("train/return")[-1].value > 5

    # Take what the limiter still allows, which is at least its slack once the collectors have filled that.
    drawn = items.batches(address, Windows(np.dtype(("u1", 32)), 1, 3), 8, 1.0)
    windows = np.concatenate([sample.windows for sample in drawn])
    assert len(windows) > 100
    ages, writers, steps = (
        windows[..., :8].view(np.int64)[..., 0],
        *windows[..., 24:32].view(np.float32).T.swapaxes(1, 2),
    )
    assert len(np.unique(writers)) > 1
    assert (writers == writers[:, :1]).all()
    assert ((ages[:, 1:] == ages[:, :-1] + 1) | (ages[:, 1:] == 0)).all()
    np.testing.assert_allclose(steps, ages / 10)

    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 143
    assert len(list((tmp_path / "replay [1]/tables").glob("*/DONE"))) == 1
    assert re.search(r"Serving [1-9]\S* transitions", (tmp_path / "replay4.log").read_text())


def test_waiting_ends_and_names_who_is_missing(tmp_path):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        bindings = [*BINDINGS, "Distributed.patience_seconds = 1"]
        with pytest.raises(TfrlError, match="Waited 1 s for the replay server"):
            tfrl.train(
                "sac.gin",
                env="py:toys:Sides",
                replay_server=f"localhost:{port}",
                root_dir=tmp_path / "a",
                gin_bindings=bindings,
            )
        with pytest.raises(TfrlError, match=f"Port {port} cannot be used"):
            tfrl.serve_replay("sac.gin", env="py:toys:Sides", port=port, root_dir=tmp_path / "b")
    with pytest.raises(TfrlError, match="no interface 'eth99'"):
        tfrl.serve_replay("sac.gin", interface="eth99", root_dir=tmp_path / "b")
    with pytest.raises(TfrlError, match="something other than a server's replay"):
        tfrl.serve_replay("sac.gin", env="py:toys:Sides", port=port, root_dir=tmp_path / "a")
    assert not (tmp_path / "b").exists()
