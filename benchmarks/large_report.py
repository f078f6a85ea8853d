"""Time `tfrl report` over 1,000 made-up runs, in several shapes of study. The scores mean nothing."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tfrl.envs.atari_scores import RANDOM_AND_HUMAN
from tfrl.training.run_directory import RunDirectory

SHAPES = ((8, 26, 5), (100, 2, 5), (2, 5, 100))  # Methods, games and seeds.


def make_up(root: Path, methods: int, games: int, seeds: int, evaluations: int = 50) -> None:
    random = np.random.default_rng(0)
    steps = np.linspace(0, 100_000, evaluations + 1, dtype=int)[1:]
    for method, (game, (low, high)) in ((m, g) for m in range(methods) for g in [*RANDOM_AND_HUMAN.items()][:games]):
        for seed in range(seeds):
            directory = RunDirectory(root / f"method{method}" / game / str(seed))
            directory.root.mkdir(parents=True)
            facts = {"config": f"method{method}", "env": f"atari:{game}", "seed": seed, "env_steps": 100_000}
            directory.write_record(facts | {"settings": {f"Part.setting{i}": "1" for i in range(80)}}, "")
            shares = (steps / 1e5 * random.uniform(0, 1 + method / methods)) + random.normal(0, 0.05, evaluations)
            rows = zip(steps, low + (high - low) * shares, strict=True)
            rest = {"return_std": 0, "episodes": 10, "wall_s": 0}
            directory.write_evaluations([{"env_steps": step, "return_mean": value, **rest} for step, value in rows])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as root:
            make_up(Path(root), *shape)
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "tfrl", "report", f"--root_dir={root}"], check=True, capture_output=True
            )
            seconds, size = time.perf_counter() - start, Path(root, "report/index.html").stat().st_size
        print("{} methods x {} games x {} seeds:".format(*shape), f"{seconds:.1f} s, a page of {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
