"""The batch that replay produces and off-policy agents learn from."""

from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.trajectories import Trajectory

from tfrl.losses.returns import n_step_return

Observation = Any  # A tensor, or a dictionary of them: images [B, H, W, C] and vectors [B, D].


class Batch(NamedTuple):
    """B transitions, each of up to n steps."""

    observation: Observation
    action: tf.Tensor  # [B, ...], in the environment's own units.
    reward: tf.Tensor  # [B], the discounted sum over the steps.
    discount: tf.Tensor  # [B], what the value of `next_observation` counts for.
    next_observation: Observation
    weight: tf.Tensor  # [B], each transition's factor in the loss.


def from_trajectory(experience: Trajectory, gamma: float, weights: tf.Tensor | None = None) -> Batch:
    """Turn TF-Agents' [B, n + 1] windows into transitions. Those that start on an episode's last step weigh nothing."""
    within_episode = tf.logical_not(experience.is_boundary()[:, :-1])
    reward, discount, steps = n_step_return(
        experience.reward[:, :-1], experience.discount[:, :-1], within_episode, gamma
    )
    return Batch(
        observation=tf.nest.map_structure(lambda x: x[:, 0], experience.observation),
        action=experience.action[:, 0],
        reward=reward,
        discount=discount,
        next_observation=tf.nest.map_structure(lambda x: tf.gather(x, steps, batch_dims=1), experience.observation),
        weight=tf.cast(within_episode[:, 0], tf.float32) * (1.0 if weights is None else weights),
    )
