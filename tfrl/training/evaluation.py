"""Scoring a policy over whole episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrl.envs.contexts import Selection
from tfrl.envs.environment import EnvironmentConfig, episode_seed
from tfrl.envs.names import is_simulator
from tfrl.envs.pool import Observations, Pool
from tfrl.training.video import Video

Act = Callable[[Observations], np.ndarray]  # From a batch of observations to a batch of actions.
_MOST_ENVS = 20  # By then a call of the policy costs little beside the steps, and each copy takes time to open.


def evaluation_pool(
    name: str, config: EnvironmentConfig, episodes: int, envs: int | None = None, selection: Selection | None = None
) -> Pool:
    return Pool(name, config, min(episodes, envs or (_MOST_ENVS if is_simulator(name) else 1)), selection)


def score(pool: Pool, act: Act, episodes: int, seed: int, video: Video | None = None) -> dict[str, Any]:
    """Play episodes whose seeds training never uses, and film the first. The same seed gives the same episodes.

    A member of the pool takes the next episode when it finishes one, and all are played out, so that short ones
    count for no more than long ones.
    """
    seeds = [episode_seed(seed, episode, evaluation=True) for episode in range(episodes)]
    returns, epsilon = np.zeros(episodes), pool.first.source.evaluation_epsilon
    randoms = [np.random.default_rng([own, 1]) for own in seeds] if epsilon else []
    members = np.arange(min(pool.size, episodes))
    playing, begun = members.copy(), len(members)  # The episode of each member.
    observations = pool.reset(members.tolist(), seeds[:begun])
    while len(members):
        if video and playing[0] == 0:
            video.capture(pool.first)
        actions = np.array(act(observations))
        for i, episode in enumerate(playing.tolist() if epsilon else []):
            if randoms[episode].random() < epsilon:
                actions[i] = pool.first.random_action(randoms[episode])
        observations, step = pool.step(members.tolist(), actions)
        returns[playing] += step.score
        ended = np.flatnonzero(step.last)
        again, retired = ended[: episodes - begun], ended[episodes - begun :]
        if len(again):
            playing[again], begun = np.arange(begun, begun + len(again)), begun + len(again)
            for name, fresh in pool.reset(members[again].tolist(), seeds[begun - len(again) : begun]).items():
                observations[name][again] = fresh
        if len(retired):
            members, playing = np.delete(members, retired), np.delete(playing, retired)
            observations = {name: np.delete(x, retired, axis=0) for name, x in observations.items()}
    return {"return_mean": float(np.mean(returns)), "return_std": float(np.std(returns)), "episodes": episodes}
