"""Prompt zero-shot runs for several tasks, and print each run's return on each."""

import argparse
import json

import tfrl


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("root_dirs", nargs="+")
    flags.add_argument("--domain", default="walker")
    flags.add_argument("--tasks", default="stand,walk,run,flip")
    flags.add_argument("--episodes", type=int, default=10)
    options = flags.parse_args()
    for root in options.root_dirs:
        returns = {
            task: round(
                tfrl.evaluate(root, env=f"dmc:{options.domain}-{task}", episodes=options.episodes)["return_mean"]
            )
            for task in options.tasks.split(",")
        }
        print(json.dumps({"root_dir": root, **returns}), flush=True)


if __name__ == "__main__":
    main()
