import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from toys import TINY

import tfrl
from tfrl import TfrlError
from tfrl.cli import main
from tfrl.experiments.plan import choices, plan
from tfrl.experiments.runners import slots

ROOT = Path(__file__).parents[1]
FLAGS = ["--gin_files=sac.gin", "--env_steps=120", *(f"--gin_bindings={line}" for line in TINY)]


def test_a_grid_splits_at_its_own_commas_only():
    assert choices("Views.augmentations = [[], [@Shift(), @Crop()], 'a,]',]") == [
        "Views.augmentations=[]",
        "Views.augmentations=[@Shift(), @Crop()]",
        "Views.augmentations='a,]'",
    ]
    for wrong in ("Learning.rate=1e-3,3e-4", "Learning.rate=[1", "Learning.rate=[]", "[1, 2]", "a=[1], [2]"):
        with pytest.raises(TfrlError, match="A grid is"):
            choices(wrong)


def test_suites_grids_and_seeds_multiply():
    runs = plan(["drq_small.gin"], ["dmc100k", "dmc:finger-spin"], [1, 2], ["Learning.rate=[1e-3,3e-4]"], [], {})
    assert len({run.path for run in runs}) == len(runs) == 6 * 2 * 2
    assert {run.entry["env_steps"] for run in runs} == {40_000, 80_000, 240_000}
    assert runs[-1].path == "drq_small-Learning.rate=3e-4/dmc-ball_in_cup-catch/seed2"
    assert len(plan(["spr.gin"], ["atari100k"], [1], [], [], {})) == 26
    with pytest.raises(TfrlError, match="would both go to"):
        plan(["sac.gin", "sac.gin"], [None], [1], [], [], {})


@pytest.mark.parametrize(
    ("gpus", "per_run", "memory", "runs", "jobs", "expected"),
    [
        ("", 1, 64e9, 9, None, [([0], ""), ([1], ""), ([2], ""), ([3], "")]),
        ("", 1, 7e9, 9, None, [([0, 2], ""), ([1, 3], "")]),
        ("", 1, 64e9, 1, None, [([0, 1, 2, 3], "")]),
        ("57", 1, 64e9, 9, None, [([0, 2], "5"), ([1, 3], "7")]),
        ("0123", 2, 64e9, 9, None, [([0, 2], "01"), ([1, 3], "23")]),
        ("0", 1, 64e9, 9, 2, [([0, 2], "0"), ([1, 3], "0")]),
    ],
)
def test_runs_fit_the_machine(gpus, per_run, memory, runs, jobs, expected):
    found = slots([0, 1, 2, 3], list(gpus), per_run, memory, runs, jobs)
    assert [(slot.cores, "".join(slot.gpus)) for slot in found] == expected


def test_a_sweep_survives_a_failure_and_a_stop_and_repeats_nothing(tmp_path, capsys):
    root = tmp_path / "étude 1"
    flags = ["sweep", *FLAGS, "--envs=py:toys:Sides,py:toys:Missing", "--seeds=1-2", f"--root_dir={root}", "--jobs=1"]
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(
        [sys.executable, "-m", "tfrl", *flags], env=variables, stderr=subprocess.PIPE, text=True
    ) as first:
        assert any("has no function 'Missing'" in line for line in first.stderr)
        first.send_signal(signal.SIGINT)
        assert first.wait(60) == 130
    log = root / "sac/py-toys-Sides/seed1.log"
    before = log.read_bytes()
    assert tfrl.report(root) | {"page": 0} == {"page": 0, "runs": 4, "finished": 1, "failed": 1, "not_started": 2}

    assert main([flag.replace(",py:toys:Missing", "") for flag in flags]) == 0
    assert json.loads(capsys.readouterr().out) == {"root_dir": str(root), "runs": 2, "finished": 2, "failed": {}}
    assert log.read_bytes() == before
    assert (
        main(
            [
                *(flag.replace("1-2", "1").replace(",py:toys:Missing", "") for flag in flags),
                "--gin_bindings=Learning.tau=0.5",
            ]
        )
        == 1
    )
    assert "Learning.tau: 0.005 -> 0.5" in capsys.readouterr().out


def test_mistakes_leave_nothing_behind(tmp_path):
    with pytest.raises(TfrlError, match="Did you mean Learning"):
        tfrl.sweep("sac.gin", root_dir=tmp_path / "new", grid="Learning.rat=[1, 2]")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(TfrlError, match="something other than a sweep"):
        tfrl.sweep("sac.gin", root_dir=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_cluster_of_two_nodes_finishes_when_a_worker_is_killed(tmp_path):
    # Ray listens on every interface, so it gets a network of its own that holds only loopback.
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("ip") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("This machine does not let tests make a network namespace.")
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "RAY_USAGE_STATS_ENABLED": "0"}
    done = subprocess.run(
        [*isolated, sys.executable, ROOT / "tests/two_nodes.py", tmp_path],
        env=variables,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "root_dir": str(tmp_path),
        "runs": 2,
        "finished": 2,
        "failed": {},
        "nodes": 2,
    }
    assert "Ray lost its worker" in done.stderr
    assert sum("Resuming at" in log.read_text() for log in tmp_path.rglob("*.log")) == 1
