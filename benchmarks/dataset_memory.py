"""The time and peak memory of loading a large dataset, made of copies of one episode."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from tfrl import runtime


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("episode", type=Path)
    flags.add_argument("--env", default="dmc:walker-walk")
    flags.add_argument("--copies", type=int, default=5000)
    options = flags.parse_args()
    runtime.prepare()
    from tfrl import device
    from tfrl.envs.environment import Environment, EnvironmentConfig
    from tfrl.replay.dataset import Dataset, DatasetConfig

    device.start(pixels=False)
    env = Environment(options.env, EnvironmentConfig())
    raw = options.copies * sum(array.nbytes for array in np.load(options.episode).values())
    with tempfile.TemporaryDirectory() as folder:
        for copy in range(options.copies):
            Path(folder, f"{copy}.npz").symlink_to(options.episode.resolve())
        before, start = psutil.Process().memory_info().rss, time.perf_counter()
        dataset = Dataset(folder, DatasetConfig(), env, seed=0, rewarded=False)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(
        f"{dataset.transitions:,} transitions in {time.perf_counter() - start:.0f} s. "
        f"The peak rose by {peak / 1e6:,.0f} MB, {peak / raw:.2f} times their raw {raw / 1e6:,.0f} MB."
    )


if __name__ == "__main__":
    main()
