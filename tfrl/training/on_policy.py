"""Training on the current policy's own experience: a rollout in parallel environments, then one update."""

import contextlib
import time

import numpy as np
import tensorflow as tf

from tfrl import device
from tfrl.batch import Observation, Rollout
from tfrl.envs.environment import EnvironmentConfig
from tfrl.envs.pool import Pool
from tfrl.training.checkpoints import State
from tfrl.training.metrics import Means, check_finite, take_returns
from tfrl.training.rollouts import RolloutCollector, RolloutConfig
from tfrl.training.run import Run
from tfrl.training.trainer import Trainer

_SECONDS_AT_A_TIME = 0.2  # Between looks at the signals and the progress bar.


class OnPolicyTrainer(Trainer):
    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        self.config = size = RolloutConfig()
        pool = cleanup.enter_context(contextlib.closing(Pool(run.env, EnvironmentConfig(), size.envs)))
        super().__init__(run, pool.first)
        agent = self.agent
        self._rollout_steps = size.envs * size.steps * self.env.config.action_repeat
        agent.planned_updates = max(run.env_steps // self._rollout_steps, 1)
        sample = np.zeros(agent.sample_spec.shape, agent.sample_spec.dtype.as_numpy_dtype)
        self.collector = RolloutCollector(pool, size.steps, sample, run.seed)
        self.checkpoint = tf.train.Checkpoint(agent=agent)
        self._metrics, self._variables = Means(agent.train_step_counter), agent.variables

        rollout = [tf.TensorSpec(x.shape, x.dtype) for x in self.collector.arrays()]
        seen = [tf.TensorSpec(x.shape[1:], x.dtype) for x in self.collector.observations.values()]
        self.update_program = device.program(self._update_on, rollout, tiny=not agent.has_image)
        self._update = device.flat_caller(self.update_program)
        self._noise = device.flat_caller(device.program(lambda: agent.rollout_noise(size.steps, size.envs), []))
        self._value = device.flat_caller(device.program(lambda *entries: agent.value(self._nested(entries)), seen))
        if agent.has_image:
            inputs = [*seen, tf.TensorSpec([size.envs, agent.actions.size])]
            draw = device.flat_caller(device.program(lambda *x: agent.draw(self._nested(x[:-1]), x[-1]), inputs))
            self._draw = lambda *arrays: draw(*arrays)[0].numpy()

    @property
    def env_steps(self) -> int:
        return self.collector.env_steps

    def step(self) -> bool:
        collector, every = self.collector, self.run.eval_every
        if collector.filled == 0:
            self._rollout_noise = self._noise()[0].numpy()
            if not self.agent.has_image:
                self._draw = self.agent.host_draw()
        goal = min((collector.env_steps // every + 1) * every, self.run.env_steps)
        deadline = time.monotonic() + _SECONDS_AT_A_TIME
        collector.step(self)
        while not collector.full and collector.env_steps < goal and time.monotonic() < deadline:
            collector.step(self)
        if not collector.full:
            return False
        self._metrics.add(self._update(*collector.arrays())[0])
        self._metrics.read()
        collector.begin_rollout()
        return True

    def draw(self, step: int, *observations: np.ndarray) -> np.ndarray:
        return self._draw(*observations, self._rollout_noise[step])

    def to_env(self, samples: np.ndarray) -> np.ndarray:
        return self.agent.actions.to_env(samples, np)

    def value(self, *observations: np.ndarray) -> np.ndarray:
        return self._value(*observations)[0].numpy()

    def take_metrics(self) -> dict[str, float]:
        return self._metrics.take() | take_returns(self.collector.finished_returns)

    def check_finite(self) -> None:
        check_finite(self._variables, self.agent.train_step_counter)

    def state(self) -> State:
        return {"collector": self.collector.state()}

    def restore(self, state: State | None) -> None:
        if state and state["env_steps"] >= self.run.env_steps:
            self.collector.env_steps = state["env_steps"]  # Nothing is left to play.
        elif state:
            self.collector.restore(state["collector"], self.to_env)

    def describe(self) -> str:
        text = f"Rollout   {self.config.envs} x {self.config.steps} agent steps"
        short = self.run.env_steps < self._rollout_steps
        return f"{text}. That is more than the budget, so this run will never update" if short else text

    def _nested(self, entries: tuple[tf.Tensor, ...]) -> Observation:
        return tf.nest.pack_sequence_as(self.agent.time_step_spec.observation, list(entries))

    def _update_on(self, *arrays: tf.Tensor) -> tf.Tensor:
        entries = len(self.collector.observations)
        return self._metrics.pack(self.agent.update(Rollout(self._nested(arrays[:entries]), *arrays[entries:])))
