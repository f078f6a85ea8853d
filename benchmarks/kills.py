"""Kill training at random moments, again and again, and compare each finished run with an unbroken one.

    python -m benchmarks.kills --kills=100

The runs are tiny and save all the time, so that many kills fall inside a checkpoint, an export or a resume.
"""

import argparse
import collections
import csv
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tfrl
from tfrl import runtime

_OFTEN = ["Run.eval_episodes=1", "Run.checkpoint_seconds=0.05", "Run.small_preset=None"]
_SMALL = ["Networks.hidden_sizes=(32, 32)"]
_ENV = "gym:Pendulum-v1"
LOOPS = {
    "off-policy": ("sac.gin", 1500, [*_SMALL, "Run.eval_every=150", "Schedule.random_steps=50", "Replay.capacity=400"]),
    "on-policy": ("ppo.gin", 3000, [*_SMALL, "Run.eval_every=300", "Rollout.steps=64"]),
    "offline": ("td3_offline_small.gin", 1500, [*_SMALL, "Run.eval_every=150"]),
}


def start(loop: str, root: Path) -> subprocess.Popen:
    gin_file, steps, bindings = LOOPS[loop]
    flags = [f"--gin_file={gin_file}", f"--env={_ENV}", f"--env_steps={steps}", f"--root_dir={root}"]
    flags += [f"--gin_bindings={line}" for line in [*_OFTEN, *bindings]]
    flags += [f"--dataset={root.parent / 'episodes'}"] if loop == "offline" else []
    return subprocess.Popen(
        [sys.executable, "-m", "tfrl", "train", *flags], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def finish(process: subprocess.Popen, seconds: float | None) -> bool:
    """Kill it that long after it has opened its directory. Returns whether it finished first."""
    text = process.stderr.readline()
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
    text += process.communicate()[1]
    if process.returncode not in (0, -9) or "cannot be loaded" in text:
        sys.exit(f"A run did not resume cleanly:\n{text}")
    return process.returncode == 0


def read_whole(root: Path) -> tuple[list, dict[str, list]]:
    """Load all that the directory holds. Returns the evaluations, and the newest weights."""
    import tensorflow as tf

    from tfrl.training import export
    from tfrl.training.checkpoints import saved_in

    json.loads((root / "run.json").read_text())
    weights, rows = {}, []
    for path in saved_in(root / "checkpoints"):
        json.loads((path / "state.json").read_text())
        reader = tf.train.load_checkpoint(str(path / "variables"))
        names = [name for name in reader.get_variable_to_shape_map() if "/" in name]
        weights = {name: np.asarray(reader.get_tensor(name)).tolist() for name in names}
    if (root / "eval.csv").exists():
        rows = [list(map(float, row)) for row in list(csv.reader((root / "eval.csv").read_text().splitlines()))[1:]]
        assert {len(row) for row in rows} == {5}
    if rows or (root / "policy").exists():
        export.load(root / "policy")
    return [row[:4] for row in rows], weights


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--kills", type=int, default=100)
    flags.add_argument("--seed", type=int, default=1)
    options = flags.parse_args()
    chance = random.Random(options.seed)
    runtime.prepare()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tfrl.train("random.gin", env=_ENV, env_steps=1000, root_dir=folder / "episodes")
        for place, loop in enumerate(LOOPS):
            begun, quota = time.monotonic(), len(range(place, options.kills, len(LOOPS)))
            finish(start(loop, folder / loop), None)
            longest, unbroken = (time.monotonic() - begun) / 5, read_whole(folder / loop)
            counts: collections.Counter[str] = collections.Counter()
            for number in itertools.takewhile(lambda _: counts["kills"] < quota, itertools.count()):  # noqa: B023
                root = folder / f"{loop}-{number}"
                while not finish(start(loop, root), chance.uniform(0, longest) if counts["kills"] < quota else None):
                    counts["kills"] += 1
                    counts["that left a draft"] += any(root.rglob("*.partial"))
                    read_whole(root)
                if read_whole(root) != unbroken or any(root.rglob("*.partial")):
                    sys.exit(f"A killed {loop} run ended differently from the unbroken one.")
                counts["runs, each equal to the unbroken one"] += 1
            print(f"{loop}:", ", ".join(f"{count} {what}" for what, count in counts.items()), flush=True)


if __name__ == "__main__":
    main()
