"""Train a config on several seeds through the command line, and report the last evaluation of each.

    python -m benchmarks.scores --root_dir=runs/scores --gin_file=drq_small.gin --env=dmc:finger-spin

Other flags go to `tfrl train`. Finished runs are not repeated.
"""

import argparse
import json
import os
import queue
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--root_dir", type=Path, required=True)
    flags.add_argument("--seeds", default="1,2,3")
    flags.add_argument("--jobs", type=int, default=1, help="runs at a time; they divide the cores between them")
    options, train_flags = flags.parse_known_args()
    cores: queue.Queue[list[int]] = queue.Queue()
    for job in range(options.jobs):
        cores.put(sorted(os.sched_getaffinity(0))[job :: options.jobs])

    def train(seed: str) -> float:
        own, start = cores.get(), time.monotonic()
        command = ["taskset", "-c", ",".join(map(str, own)), sys.executable, "-m", "tfrl", "train", *train_flags]
        try:
            output = subprocess.check_output([*command, f"--seed={seed}", f"--root_dir={options.root_dir / seed}"])
        finally:
            cores.put(own)
        result = json.loads(output.splitlines()[-1])
        print(
            f"seed {seed}: {result['return_mean']:.0f} at {result['env_steps']} steps, on {len(own)} cores, "
            f"{result['wall_s']:.0f} s of training, {time.monotonic() - start:.0f} s for this command",
            flush=True,
        )
        return result["return_mean"]

    with ThreadPoolExecutor(options.jobs) as pool:
        returns = list(pool.map(train, options.seeds.split(",")))
    spread = statistics.stdev(returns) if len(returns) > 1 else float("nan")
    print(f"{statistics.mean(returns):.0f} ± {spread:.0f} over {len(returns)} seeds")


if __name__ == "__main__":
    main()
