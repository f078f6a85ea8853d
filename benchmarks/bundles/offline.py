"""Train an exported offline bundle, then score it on its own task, or if it is zero-shot on each of the given ones."""

import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.bundles.runtime import Bundle
from benchmarks.bundles.train import BundleLearner
from tfrl.envs.environment import EnvironmentConfig
from tfrl.envs.pool import Pool
from tfrl.replay.labels import Labels
from tfrl.training.evaluation import score


def main() -> None:
    start, (folder, *tasks) = time.monotonic(), sys.argv[1:]
    bundle, labels = Bundle(folder), Labels.load(Path(folder, "labels.npz"))
    run, config, learner = (
        bundle.manifest["run"],
        EnvironmentConfig(**bundle.manifest["environment"]),
        BundleLearner(bundle),
    )
    for _ in range(run["env_steps"]):
        learner.update()
    for task in tasks or [run["env"]]:
        with contextlib.closing(Pool(task, config, bundle.manifest["eval_envs"])) as pool:
            if "prompt" in bundle.manifest["programs"]:
                rewards = labels.rewards(pool.first, collected_there=task == run["env"])
                bundle.call("prompt", labels.observation.astype(np.float32), rewards)
            result = score(pool, learner.act_greedily, run["eval_episodes"], run["seed"])
        print(json.dumps({"bundle": folder, "env": task, **result, "wall_s": round(time.monotonic() - start, 1)}))


if __name__ == "__main__":
    main()
