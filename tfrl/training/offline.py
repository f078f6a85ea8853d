"""Training on a dataset, with no simulator. A step is one update."""

import contextlib
from typing import Any

import tensorflow as tf

from tfrl import device
from tfrl.agents.zero_shot import ZeroShotAgent
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.errors import TfrlError
from tfrl.replay.dataset import Dataset, DatasetConfig
from tfrl.rng import RngStream
from tfrl.training.checkpoints import State
from tfrl.training.learner import seconds_per_call
from tfrl.training.metrics import Means, check_finite
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.trainer import Trainer

_LOG_EVERY = 250  # Updates.


class OfflineTrainer(Trainer):
    """A zero-shot agent sees no reward until an evaluation prompts it. Any other agent learns the task of `Run.env`."""

    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        if run.dataset is None:
            raise TfrlError(
                "This agent learns from a dataset. Give --dataset=DIR, such as the run directory of rnd.gin."
            )
        env = cleanup.enter_context(contextlib.closing(Environment(run.env, EnvironmentConfig())))
        if len(env.entry_specs) > 1 or env.has_images or env.config.frame_stack > 1 or env.config.action_repeat > 1:
            raise TfrlError("A dataset teaches from one state vector, with no frame stack and no action repeat.")
        super().__init__(run, env)
        agent, self._zero_shot = self.agent, isinstance(self.agent, ZeroShotAgent)
        if agent.train_sequence_length != 2 or (not self._zero_shot and agent.learning.annealing):
            raise TfrlError("A dataset gives single steps. Set Learning.n_step = 1, with no annealing.")
        agent.planned_updates, skill_size = run.env_steps, agent.skill_size if self._zero_shot else 0
        self.dataset = Dataset(run.dataset, DatasetConfig(), env, run.seed, not self._zero_shot, skill_size)
        if self._zero_shot:
            labels = self.dataset.labels
            self._prompt = tf.constant(labels.observation, tf.float32), tf.constant(labels.rewards(env, True))

        self.sample_rng, self._updates = RngStream(run.seed, "sample"), 0
        self.checkpoint = tf.train.Checkpoint(agent=agent, sample_rng=self.sample_rng)
        self._metrics, self._variables = Means(agent.train_step_counter), [*agent.variables, self.sample_rng.count]
        self.update_program = device.program(self._sample_and_update, [])
        self._update = device.flat_caller(self.update_program)

    @property
    def env_steps(self) -> int:
        return self._updates

    def attach(self, directory: RunDirectory, cleanup: contextlib.ExitStack) -> None:
        self._directory = directory

    def step(self) -> bool:
        self._metrics.add(self._update()[0])
        self._updates += 1
        return self._updates % _LOG_EVERY == 0

    def prepare_policy(self) -> None:
        if self._zero_shot:
            self.agent.set_task(*self._prompt)

    def signatures(self) -> dict[str, Any]:
        return self.agent.signatures() if self._zero_shot else {}

    def take_metrics(self) -> dict[str, float]:
        return self._metrics.take()

    def check_finite(self) -> None:
        self._metrics.read()
        check_finite(self._variables, self.agent.train_step_counter)

    def state(self) -> State:
        return {"dataset": self.dataset.fingerprint}

    def restore(self, state: State | None) -> None:
        if state and state["dataset"] != self.dataset.fingerprint:
            raise TfrlError(
                f"{self.run.dataset} does not hold the episodes that this run began with. "
                "Give those, or use another --root_dir."
            )
        self._updates = state["env_steps"] if state else 0
        if self._zero_shot:
            self.dataset.labels.save(self._directory.labels)

    def describe(self) -> str:
        data = self.dataset
        text = (
            f"Dataset   {data.episodes:,} of {data.episodes_found:,} episodes, "
            f"{data.transitions:,} transitions, {data.bytes / 1e6:,.1f} MB"
        )
        if self._zero_shot and not self._prompt[1].numpy().any():
            text += (
                f"\n{self.run.env} rewards none of the sampled states, so its evaluations will have no task to go on."
            )
        return text

    def seconds_left(self, step_seconds: float) -> float:
        return (self.run.env_steps - self._updates) * seconds_per_call(self._update, self._variables)

    def _sample_and_update(self) -> tf.Tensor:
        batch = self.dataset.sample(self.agent.learning.discount, self.sample_rng.next())
        return self._metrics.pack(self.agent.update(batch)[0])
