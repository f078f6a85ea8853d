"""The return of uniformly random actions, on the episodes that a run's evaluations play."""

import argparse
import contextlib

import numpy as np

from tfrl.envs.environment import EnvironmentConfig
from tfrl.training.evaluation import evaluation_pool, score


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("env")
    flags.add_argument("--episodes", type=int, default=20)
    flags.add_argument("--action_repeat", type=int, default=1)
    options = flags.parse_args()
    config, random = EnvironmentConfig("auto", action_repeat=options.action_repeat), np.random.default_rng(0)
    with contextlib.closing(evaluation_pool(options.env, config, options.episodes)) as pool:

        def act(observations: dict[str, np.ndarray]) -> np.ndarray:
            return np.array([pool.first.random_action(random) for _ in next(iter(observations.values()))])

        print(options.env, score(pool, act, options.episodes, seed=1))


if __name__ == "__main__":
    main()
