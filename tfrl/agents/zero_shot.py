"""What forward-backward and successor features share: policies indexed by a task vector z, learned without rewards."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.specs import BoundedTensorSpec, tensor_spec
from tf_agents.trajectories import TimeStep, Trajectory

from tfrl import device
from tfrl.agents.adam import Adam
from tfrl.agents.objectives import Metrics
from tfrl.agents.policy import ActionChoice, ActionScale, Policy
from tfrl.batch import Batch, Horizon, from_trajectory
from tfrl.errors import check_positive, check_range, given
from tfrl.losses.actor_critic import noisy_action
from tfrl.losses.successor import on_sphere
from tfrl.networks.layers import Layer, follow, initialize
from tfrl.networks.normalizers import Moments, standardize
from tfrl.networks.successor import Conditioned, Embedding, ZeroShotNetworks
from tfrl.rng import Rng, RngStream, counter

TASK_VARIABLE = "task_z"  # Its name in the export, where a prompt can replace it.


@gin.configurable
@dataclass(frozen=True)
class ZeroShotLearning:
    """How a zero-shot agent learns.

    Args:
        discount: γ.
        rate: Adam's rate.
        embedding_rate: Adam's rate for B or φ, where it differs.
        tau: The share of the way that the targets move in each update.
        goal_share: The share of a batch whose z is that of a goal state. The rest are uniform on the sphere.
        noise: The standard deviation of the noise on continuous actions inside the losses.
        noise_clip: Its limit.
        temperature: With discrete actions, the targets follow a softmax of Q over this. None is greedy.
    """

    discount: float = 0.98
    rate: float = 1e-4
    embedding_rate: float | None = None
    tau: float = 0.01
    goal_share: float = 0.5
    noise: float = 0.2
    noise_clip: float = 0.3
    temperature: float | None = None

    def __post_init__(self) -> None:
        check_range(self, 0, 1, discount=self.discount, tau=self.tau, goal_share=self.goal_share)
        check_range(self, 0, 10, noise=self.noise, noise_clip=self.noise_clip)
        check_positive(self, rate=self.rate, **given(embedding_rate=self.embedding_rate, temperature=self.temperature))


class ZeroShotAgent(TFAgent):
    """Q_z(s, a) is the smaller of two heads' F(s, a, z) · z. Subclasses say what F and the embedding must be.

    Its policy follows the z that `set_task` was last given. Observations are one vector.
    """

    skill_size = 0  # Above 0, batches must carry skills.

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: BoundedTensorSpec,
        seed: int,
        networks: ZeroShotNetworks | None,
        learning: ZeroShotLearning | None,
    ) -> None:
        time_step_spec, action_spec = tensor_spec.from_spec((time_step_spec, action_spec))
        networks, self.learning = networks or ZeroShotNetworks(), learning or ZeroShotLearning()
        self.size, self.dtype = networks.size, device.compute_dtype(networks.precision)
        self.weights_rng, self.update_rng = RngStream(seed, "weights"), RngStream(seed, "update")
        continuous = action_spec.dtype.is_floating
        self.actions: Any = ActionScale(action_spec) if continuous else ActionChoice(action_spec)

        # With discrete actions F has an output for each, and there is no actor.
        self.actor = Conditioned(networks, 1, self.actions.size) if continuous else None
        self._outputs = self.size + networks.gate
        outputs = self._outputs * (1 if continuous else self.actions.size)
        self.forward, self.target_forward = (Conditioned(networks, 2, outputs) for _ in range(2))
        self.embedding = Embedding(networks)
        self.moments = Moments(time_step_spec.observation.shape) if networks.standardize else None
        self.task = tf.Variable(tf.ones(self.size), trainable=False, name=TASK_VARIABLE)

        state, z = tf.zeros([2, *time_step_spec.observation.shape]), tf.ones([2, self.size])
        action = self._choose(state, z, self.forward)
        for network in (self.forward, self.target_forward):
            self.successors(state, action, z, network)
        self.embedding(state)
        self._build(networks, Batch(state, action, None, tf.ones(2), state, tf.ones(2), later=state, skill=z))
        self.forward_optimizer = Adam(self.forward.weights, self.learning.rate)
        self.embedding_optimizer = Adam(self._embedding_weights(), self.learning.embedding_rate or self.learning.rate)
        self.actor_optimizer = Adam(self.actor.weights if self.actor else [], self.learning.rate)

        exported = [*(weight for layer in self._networks() for weight in layer.weights), *self._task_variables()]
        exported += self.moments.variables if self.moments else ()
        policy = Policy(time_step_spec, action_spec, lambda state: self.act(state, self.task), exported)
        super().__init__(
            time_step_spec, action_spec, policy, policy, train_sequence_length=2, train_step_counter=counter()
        )
        self.draw_weights()

    @abc.abstractmethod
    def infer(self, states: tf.Tensor, rewards: tf.Tensor) -> tf.Tensor:
        """The z, [d], of a reward that is given on states [N, D] from the data's distribution, as [N]."""

    @abc.abstractmethod
    def goal(self, states: tf.Tensor) -> tf.Tensor:
        """The z, [N, d], of reaching each of the states."""

    @abc.abstractmethod
    def _build(self, networks: ZeroShotNetworks, batch: Batch) -> None:
        """Make any other networks, and their variables."""

    @abc.abstractmethod
    def _learn(self, batch: Batch, rng: Rng) -> tuple[tf.Tensor, Metrics]:
        """One step of F and of the embedding. Returns the z that it drew."""

    def draw_weights(self) -> None:
        """Give the networks fresh weights. A new agent already has some."""
        initialize([*self._networks(), *self._helpers()], self.weights_rng.next())
        self._update_targets(1.0)

    def horizon(self) -> Horizon:
        return Horizon(1, self.learning.discount)

    def update(self, batch: Batch) -> tuple[Metrics, None]:
        """One step of learning: F and the embedding, the actor, the targets. No reward is read."""
        rng = self.update_rng.next()
        if self.moments:
            self.moments.update(batch.observation)
        states = {name: getattr(batch, name) for name in ("observation", "next_observation", "later")}
        states = {name: self._standardized(x) for name, x in states.items() if x is not None}
        batch = batch._replace(action=self.actions.to_unit(batch.action), **states)
        z, metrics = self._learn(batch, rng)
        if self.actor:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(self.actor.weights)  # F is held still.
                action = self._choose(batch.observation, z, self.forward, rng)
                q = _smaller_q(self.successors(batch.observation, action, z, self.forward, self.dtype), z)
                metrics["actor/loss"] = -tf.reduce_mean(q)
            self.actor_optimizer.minimize(metrics["actor/loss"], tape)
        self._update_targets(self.learning.tau)
        self.train_step_counter.assign_add(1)
        return metrics, None

    def set_task(self, states: tf.Tensor, rewards: tf.Tensor) -> None:
        self.task.assign(self.infer(states, rewards))

    def embed(self, states: tf.Tensor) -> tf.Tensor:
        """B or φ, [N, d], of states as the environment gives them."""
        return self.embedding(self._standardized(states))

    def act(self, states: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
        """The greedy actions for the task z, [d]."""
        action = self._choose(self._standardized(states), _for_each(z, states), self.forward)
        return self.actions.to_env(action if self.actor else tf.argmax(action, axis=1))

    def value(self, states: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
        """Q_z of the greedy action, [N]. Its unit is that of the rescaled z, not of the reward."""
        states, z = self._standardized(states), _for_each(z, states)
        return _smaller_q(self.successors(states, self._choose(states, z, self.forward), z, self.forward), z)

    def signatures(self) -> dict[str, Any]:
        """What the export offers besides the policy of the current task."""
        states = tf.TensorSpec([None, *self.time_step_spec.observation.shape], name="observation")
        z, rewards = tf.TensorSpec([self.size], name="z"), tf.TensorSpec([None], name="reward")

        def traced(function: Callable[..., tf.Tensor], result: str, *specs: tf.TensorSpec) -> Any:
            return tf.function(lambda *x: {result: function(*x)}, specs, autograph=False).get_concrete_function()

        return {
            "infer": traced(self.infer, "z", states, rewards),
            "goal": traced(self.goal, "z", states),
            "act": traced(self.act, "action", states, z),
            "value": traced(self.value, "value", states, z),
        }

    def successors(
        self, states: tf.Tensor, action: tf.Tensor, z: tf.Tensor, network: Layer, dtype: tf.DType = tf.float32
    ) -> tf.Tensor:
        """F(s, a, z), [2, n, d]. A discrete action is one-hot, or any other weights over the choices."""
        if self.actor:
            return self._gated(network(tf.concat([states, action], axis=1), states, z, dtype), z)
        return tf.reduce_sum(self._of_every_action(states, z, network, dtype) * action[:, :, None], axis=2)

    def _standardized(self, states: tf.Tensor) -> tf.Tensor:
        return standardize(states, self.moments.mean, self.moments.scale) if self.moments else states

    def _next_successors(self, batch: Batch, z: tf.Tensor, rng: Rng) -> tf.Tensor:
        """F̄(s', a', z), with a' from the policy for z."""
        action = self._choose(batch.next_observation, z, self.target_forward, rng)
        return self.successors(batch.next_observation, action, z, self.target_forward, self.dtype)

    def _draw_tasks(self, goals: tf.Tensor, rng: Rng) -> tf.Tensor:
        """A z for each transition, given the z of each one's next state. A transition gets its neighbour's goal."""
        is_goal = rng.uniform([tf.shape(goals)[0], 1]) < self.learning.goal_share
        return tf.stop_gradient(tf.where(is_goal, tf.roll(goals, 1, axis=0), on_sphere(rng.normal(tf.shape(goals)))))

    def _choose(self, states: tf.Tensor, z: tf.Tensor, network: Layer, rng: Rng | None = None) -> tf.Tensor:
        """The policy's flat action: with an `rng` the smoothed one that losses use, and without it the greedy one."""
        learning, dtype = self.learning, self.dtype if rng else tf.float32
        if self.actor:
            mean = tf.tanh(self.actor(states, states, z, dtype)[0])
            if rng is None:
                return mean
            return noisy_action(mean, learning.noise * rng.normal(tf.shape(mean)), learning.noise_clip)
        q = _smaller_q(self._of_every_action(states, z, network, dtype), z[:, None])
        if rng and learning.temperature:
            return tf.nn.softmax(q / learning.temperature)
        return tf.one_hot(tf.argmax(q, axis=1), self.actions.size)

    def _of_every_action(self, states: tf.Tensor, z: tf.Tensor, network: Layer, dtype: tf.DType) -> tf.Tensor:
        outputs = tf.reshape(network(states, states, z, dtype), [2, -1, self.actions.size, self._outputs])
        return self._gated(outputs, z[:, None])

    def _gated(self, outputs: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
        if self._outputs == self.size:
            return outputs
        own, gate = tf.split(outputs, [self.size, 1], axis=-1)
        return own + gate * z

    def _update_targets(self, tau: float) -> None:
        follow(self.target_forward, self.forward, tau)

    def _networks(self) -> list[Layer]:
        return [self.forward, self.embedding, *([self.actor] if self.actor else [])]

    def _helpers(self) -> list[tf.Module]:
        """Whatever else has weights to draw."""
        return []

    def _embedding_weights(self) -> list[tf.Variable]:
        return self.embedding.weights

    def _task_variables(self) -> list[tf.Variable]:
        return [self.task]

    def _train(self, experience: Trajectory, weights: tf.Tensor | None = None) -> LossInfo:
        batch = from_trajectory(experience, self.horizon(), weights=weights)
        metrics, _ = self.update(tf.nest.map_structure(lambda x: x if x is None else x[batch.weight > 0], batch))
        return LossInfo(metrics["critic/loss"], metrics)


def _smaller_q(successors: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    return tf.reduce_min(tf.reduce_sum(successors * z, axis=-1), axis=0)


def _for_each(z: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(states[:, :1]) + z
