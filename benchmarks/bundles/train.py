"""Train an exported bundle with tfrl's own environment, collector and schedule. Prints each evaluation."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.bundles.runtime import Bundle
from tfrl.envs.atari_scores import human_normalized
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.pool import Observations, Pool
from tfrl.replay.rows import as_bytes
from tfrl.training.collector import Collector, Schedule
from tfrl.training.evaluation import score


class BundleLearner:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        bundle.call("initialize")

    def act(self, observation: np.ndarray) -> np.ndarray:
        return np.asarray(self._bundle.call("act", observation)[0])

    def act_greedily(self, observations: Observations) -> np.ndarray:
        (seen,) = observations.values()
        filled = np.resize(seen, (self._bundle.manifest["eval_envs"], *seen.shape[1:]))  # A program has one shape.
        return np.asarray(self._bundle.call("greedy", filled)[0])[: len(seen)]

    def update(self) -> None:
        self._bundle.call("update")

    @contextlib.contextmanager
    def updating(self, count: int) -> Iterator[None]:
        for _ in range(count):
            self.update()
        yield

    def insert(self, rows: np.ndarray) -> None:
        self._bundle.call("insert", as_bytes(rows))


def main() -> None:
    start, bundle = time.monotonic(), Bundle(sys.argv[1])
    run, schedule = bundle.manifest["run"], Schedule(**bundle.manifest["schedule"])
    config = EnvironmentConfig(**bundle.manifest["environment"])
    env, pool = Environment(run["env"], config), Pool(run["env"], config, bundle.manifest["eval_envs"])
    learner, collector = BundleLearner(bundle), Collector(env, run["seed"])
    compiled = round(time.monotonic() - start, 1)
    for goal in [*range(run["eval_every"], run["env_steps"], run["eval_every"]), run["env_steps"]]:
        while collector.env_steps < goal:
            collector.advance(learner, schedule)
        episodes = (goal < run["env_steps"] and run["interim_episodes"]) or run["eval_episodes"]
        result = score(pool, learner.act_greedily, episodes, run["seed"])
        result |= human_normalized(run["env"], result["return_mean"])
        times = {"wall_s": round(time.monotonic() - start, 1), "start_s": compiled}
        print(json.dumps({"bundle": sys.argv[1], "env_steps": collector.env_steps, **result, **times}), flush=True)
    env.close()
    pool.close()


if __name__ == "__main__":
    main()
