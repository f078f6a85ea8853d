"""What each variation adds to the time of an environment step, with the resets counted in.

The plain and the varied environment take turns, a few steps at a time, through the same episodes and actions.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tfrl.envs.environment import Environment, EnvironmentConfig

CASES = {
    "cartpole, 48 px, fast": ("cartpole-swingup", (True, 48, 3, 8, True)),
    "finger, 48 px, fast": ("finger-spin", (True, 48, 3, 2, True)),
    "reacher, 84 px": ("reacher-easy", (True, 84, 3, 4, False)),
    "walker, states": ("walker-walk", (False, 84, 1, 1, False)),
    "point mass, states": ("point_mass-easy", (False, 84, 1, 1, False)),
}
VARIATIONS = ("color_hard", "camera", "lighting", "background", "background:{}", "dynamics", "reward")


def added(task: str, shown: tuple, variation: str, episodes: int) -> float:
    envs = [Environment(f"dmc:{task}", EnvironmentConfig(*shown, each)) for each in (None, variation)]
    seconds, random = np.zeros(2), np.random.default_rng(0)
    for env in envs:
        env.reset(99)  # The first frame sets up the renderer.
    for episode in range(episodes):
        for turn in range(1000 // shown[3] // 25):
            actions = [envs[0].random_action(random) for _ in range(25)]
            for i, env in enumerate(envs):
                start = time.perf_counter()
                if turn == 0:
                    env.reset(episode)
                for action in actions:
                    env.step(action)
                seconds[i] += time.perf_counter() - start
    for env in envs:
        env.close()
    return seconds[1] / seconds[0] - 1


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--episodes", type=int, default=4, help="with the stock renderer, a quarter of it")
    episodes = flags.parse_args().episodes
    print("| |", " | ".join(VARIATIONS), "|")
    with tempfile.TemporaryDirectory() as folder:
        for i in range(8):
            Image.effect_mandelbrot((1280, 720), (-2, -1, 1 - i / 8, 1), 50).convert("RGB").save(
                Path(folder, f"{i}.jpg")
            )
        for name, (task, shown) in CASES.items():
            count = max(episodes // 4, 1) if shown[0] and not shown[4] else episodes
            shares = [added(task, shown, variation.format(folder), count) for variation in VARIATIONS]
            print(f"| {name} |", " | ".join(f"{share:+.0%}" for share in shares), "|", flush=True)


if __name__ == "__main__":
    main()
