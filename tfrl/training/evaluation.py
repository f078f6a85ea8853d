"""Scoring a policy over whole episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrl.envs.environment import Environment, episode_seed
from tfrl.training.video import Video


def score(
    env: Environment, act: Callable[[Any], np.ndarray], episodes: int, seed: int, video: Video | None = None
) -> dict[str, Any]:
    """Play episodes whose seeds training never uses, and film the last. The same seed gives the same episodes."""
    returns, steps = [], 0
    for episode in range(episodes):
        env.reset(episode_seed(seed, episode, evaluation=True))
        camera = video if episode == episodes - 1 else None
        if camera and episode:
            camera.expect(steps // episode)
        total, last = 0.0, False
        while not last:
            if camera:
                camera.capture(env)
            reward, _, last, _ = env.step(act(env.observation))
            total, steps = total + reward, steps + 1
        returns.append(total)
    return {"return_mean": float(np.mean(returns)), "return_std": float(np.std(returns)), "episodes": episodes}
