"""A whole training step of Stable-Baselines3, sb3-contrib or SBX. Run it in an environment that has them."""

import argparse
import ast
import importlib
from typing import Any

from benchmarks.side_by_side import serve


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("library", choices=["stable_baselines3", "sb3_contrib", "sbx"])
    flags.add_argument("algorithm", help="such as SAC")
    flags.add_argument("settings", nargs="*", help="those that differ from its defaults, such as cg_max_steps=25")
    flags.add_argument("--env", default="HalfCheetah-v5")
    flags.add_argument("--seed", type=int, default=1)
    return flags


def make_model(options: argparse.Namespace, env: Any) -> Any:
    settings = {name: ast.literal_eval(value) for name, value in (each.split("=") for each in options.settings)}
    kind = getattr(importlib.import_module(options.library), options.algorithm)
    return kind("MlpPolicy", env, seed=options.seed, **settings)


def main() -> None:
    options = parser(__doc__).parse_args()
    model = make_model(options, options.env)
    serve(lambda calls: model.learn(calls, reset_num_timesteps=False), warm_up=300)


if __name__ == "__main__":
    main()
