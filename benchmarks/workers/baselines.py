"""A whole training step of Stable-Baselines3 or SBX, at their defaults. Run it in an environment that has them."""

import argparse
import importlib

from benchmarks.side_by_side import serve


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("library", choices=["stable_baselines3", "sb3_contrib", "sbx"])
    flags.add_argument("algorithm", help="such as SAC")
    flags.add_argument("--env", default="HalfCheetah-v5")
    options = flags.parse_args()
    model = getattr(importlib.import_module(options.library), options.algorithm)("MlpPolicy", options.env, seed=1)
    serve(lambda calls: model.learn(calls, reset_num_timesteps=False), warm_up=300)


if __name__ == "__main__":
    main()
