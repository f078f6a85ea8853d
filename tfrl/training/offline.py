"""Training on a dataset, with no simulator. A step is one update."""

import abc
import contextlib
from typing import Any

import tensorflow as tf

from tfrl import device
from tfrl.agents.objectives import Metrics
from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.agents.zero_shot import ZeroShotAgent
from tfrl.envs.environment import Environment
from tfrl.errors import TfrlError
from tfrl.replay.dataset import Dataset, DatasetConfig, Episodes, FrameDataset
from tfrl.rng import Rng, RngStream
from tfrl.training.checkpoints import State
from tfrl.training.learner import windows_for
from tfrl.training.metrics import Means, check_finite
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.trainer import LOG_EVERY, Trainer, open_env


class DatasetTrainer(Trainer):
    """Subclasses load the episodes, and learn from one batch of them."""

    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        if run.dataset is None:
            raise TfrlError("This run learns from a dataset. Give --dataset=DIR, such as the run directory of rnd.gin.")
        env = open_env(run, cleanup)
        self._check(env)
        super().__init__(run, env)
        agent = self.agent
        agent.planned_updates = run.env_steps
        self.dataset: Any = self._load(run.dataset)
        self.sample_rng, self._updates = RngStream(run.seed, "sample"), 0
        self.checkpoint = tf.train.Checkpoint(agent=agent, sample_rng=self.sample_rng)
        self._metrics, self._variables = Means(agent.train_step_counter), [*agent.variables, self.sample_rng.count]
        self.update_program = device.program(lambda: self._metrics.pack(self._learn(self.sample_rng.next())), [])
        self._update = device.flat_caller(self.update_program)

    @abc.abstractmethod
    def _check(self, env: Environment) -> None: ...

    @abc.abstractmethod
    def _load(self, folder: str) -> Episodes: ...

    @abc.abstractmethod
    def _learn(self, rng: Rng) -> Metrics: ...

    @property
    def env_steps(self) -> int:
        return self._updates

    def step(self) -> bool:
        self._metrics.add(self._update()[0])
        self._updates += 1
        return self._updates % LOG_EVERY == 0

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

    def describe(self) -> str:
        return self.dataset.describe()

    def is_steady(self) -> bool:
        return True


class OfflineTrainer(DatasetTrainer):
    """A zero-shot agent sees no reward until an evaluation prompts it. Any other agent learns the task of `Run.env`."""

    def attach(self, directory: RunDirectory, cleanup: contextlib.ExitStack) -> None:
        self._directory = directory

    def prepare_policy(self) -> None:
        if self._zero_shot:
            self.agent.set_task(*self._prompt)

    def signatures(self) -> dict[str, Any]:
        return self.agent.signatures() if self._zero_shot else {}

    def restore(self, state: State | None) -> None:
        super().restore(state)
        if self._zero_shot:
            self.dataset.labels.save(self._directory.labels)

    def describe(self) -> str:
        if self._zero_shot and not self._prompt[1].numpy().any():
            note = f"{self.run.env} rewards none of the sampled states, so its evaluations will have no task to go on."
            return f"{super().describe()}\n{note}"
        return super().describe()

    def _check(self, env: Environment) -> None:
        if len(env.entry_specs) > 1 or env.has_images or env.config.frame_stack > 1 or env.config.action_repeat > 1:
            raise TfrlError(
                "A dataset teaches a policy from one state vector, with no frame stack and no action repeat. "
                "To teach an encoder from images, add --gin_file=pretrain.gin."
            )
        if env.config.variation:
            raise TfrlError("A dataset's episodes are already played, so Environment.variation cannot change them.")

    def _load(self, folder: str) -> Dataset:
        agent, self._zero_shot = self.agent, isinstance(self.agent, ZeroShotAgent)
        if agent.train_sequence_length != 2 or (not self._zero_shot and agent.learning.annealing):
            raise TfrlError("A dataset gives single steps. Set Learning.n_step = 1, with no annealing.")
        skill_size = agent.skill_size if self._zero_shot else 0
        dataset = Dataset(folder, DatasetConfig(), self.env, self.run.seed, not self._zero_shot, skill_size)
        if self._zero_shot:
            labels = dataset.labels
            self._prompt = tf.constant(labels.observation, tf.float32), tf.constant(labels.rewards(self.env, True))
        return dataset

    def _learn(self, rng: Rng) -> Metrics:
        return self.agent.update(self.dataset.sample(self.agent.learning.discount, rng))[0]


class PretrainingTrainer(DatasetTrainer):
    """Only the encoder and the objectives learn, so the run's own returns mean nothing."""

    def _check(self, env: Environment) -> None:
        if len(env.entry_specs) > 1 or not env.has_images:
            raise TfrlError(
                "Pre-training needs one image as the observation. Add it to a pixel config such as curl.gin."
            )

    def _load(self, folder: str) -> FrameDataset:
        if not isinstance(self.agent, OffPolicyAgent) or not self.agent.objectives:
            raise TfrlError("Pre-training needs an off-policy agent with Learning.objectives, such as [@Curl()].")
        return FrameDataset(folder, DatasetConfig(), self.env, windows_for(self.agent, self.env))

    def _learn(self, rng: Rng) -> Metrics:
        return self.agent.pretrain(self.dataset.sample(self.agent.horizon(), rng))
