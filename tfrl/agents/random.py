"""The agent that never learns."""

import gin
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.specs import BoundedTensorSpec, tensor_spec
from tf_agents.trajectories import TimeStep, Trajectory

from tfrl.agents.policy import ActionChoice, ActionScale, Policy
from tfrl.augment.base import Views
from tfrl.batch import Observation
from tfrl.rng import RngStream, counter


@gin.configurable("Random", denylist=["time_step_spec", "action_spec", "seed"])
class RandomAgent(TFAgent):
    """Uniformly random actions."""

    dtype = tf.float32

    def __init__(self, time_step_spec: TimeStep, action_spec: BoundedTensorSpec, seed: int = 0) -> None:
        time_step_spec, action_spec = tensor_spec.from_spec((time_step_spec, action_spec))
        self._actions = ActionScale(action_spec) if action_spec.dtype.is_floating else ActionChoice(action_spec)
        self.rng, self.views = RngStream(seed, "collect"), Views((), 1, 1, False, ())
        policy = Policy(time_step_spec, action_spec, self._act, [self.rng.count])
        super().__init__(time_step_spec, action_spec, policy, policy, None, train_step_counter=counter())

    def _act(self, observation: Observation) -> tf.Tensor:
        count, actions, rng = tf.shape(tf.nest.flatten(observation)[0])[0], self._actions, self.rng.next()
        if isinstance(actions, ActionChoice):
            return actions.to_env(rng.integers([count], 0, actions.size, tf.int64))
        assert isinstance(actions, ActionScale)
        return actions.to_env(rng.uniform([count, actions.size], -1.0, 1.0))

    def _train(self, experience: Trajectory, weights: tf.Tensor | None = None) -> LossInfo:
        return LossInfo(tf.zeros([]), ())
