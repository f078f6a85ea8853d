"""What agents learn from: batches out of replay, and rollouts of the current policy."""

from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.trajectories import Trajectory

from tfrl.losses.returns import n_step_return, steps_reached

Observation = Any  # A tensor, or a dictionary of them: images [B, H, W, C] and vectors [B, D].


class Horizon(NamedTuple):
    """How far a target looks. Either value may be a tensor that changes as training goes on."""

    n_step: Any
    discount: Any


class Future(NamedTuple):
    """The K steps after each observation of a batch, for objectives that predict."""

    observation: Observation  # [K * B, ...]: the batch one step on, then two steps on, and so forth.
    action: tf.Tensor  # [K, B, ...], the action that led to each.
    mask: tf.Tensor  # [K, B], 0 past the end of the episode or of a life.


class Batch(NamedTuple):
    """B transitions, each of up to n steps."""

    observation: Observation
    action: tf.Tensor  # [B, ...], in the environment's own units.
    reward: tf.Tensor  # [B], the discounted sum over the steps.
    discount: tf.Tensor  # [B], what the value of `next_observation` counts for.
    next_observation: Observation
    weight: tf.Tensor  # [B], each transition's factor in the loss.
    future: Future | None = None
    # Only from a dataset.
    later: Observation = None  # Some steps on in the same episode.
    skill: tf.Tensor | None = None  # [B, d], what the collector was aiming at.


class Rollout(NamedTuple):
    """T consecutive steps in each of E environments. Every field starts with [T, E]."""

    observation: Observation
    sample: tf.Tensor  # The policy's draw: an index, or a flat action that is not yet clipped to ±1.
    reward: tf.Tensor
    discount: tf.Tensor  # 0 at a terminal state, and 1 at a time limit.
    last: tf.Tensor  # The episode ended with this step.
    end_value: tf.Tensor  # V of the observation that the step led to. Read only at `last` steps, and in the last row.


def from_trajectory(
    experience: Trajectory, horizon: Horizon, future_steps: int = 0, weights: tf.Tensor | None = None
) -> Batch:
    """Turn TF-Agents' [B, T] windows into transitions. Those that start on an episode's last step weigh nothing."""
    within_episode, discounts = tf.logical_not(experience.is_boundary()[:, :-1]), experience.discount[:, :-1]
    reward, discount, steps = n_step_return(experience.reward[:, :-1], discounts, within_episode, *horizon)
    future = None
    if future_steps:
        ahead = range(future_steps)
        future = Future(
            tf.nest.map_structure(lambda x: tf.concat([x[:, k + 1] for k in ahead], 0), experience.observation),
            tf.stack([experience.action[:, k] for k in ahead]),
            tf.transpose(steps_reached(discounts, within_episode)[:, :future_steps]),
        )
    return Batch(
        observation=tf.nest.map_structure(lambda x: x[:, 0], experience.observation),
        action=experience.action[:, 0],
        reward=reward,
        discount=discount,
        next_observation=tf.nest.map_structure(lambda x: tf.gather(x, steps, batch_dims=1), experience.observation),
        weight=tf.cast(within_episode[:, 0], tf.float32) * (1.0 if weights is None else weights),
        future=future,
    )
