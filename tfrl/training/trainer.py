"""What the loop needs from a family of agents."""

import abc
import contextlib
from typing import Any

import tensorflow as tf
from tf_agents.trajectories import time_step_spec

from tfrl import device
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.py_environment import AsPyEnvironment
from tfrl.training.checkpoints import State
from tfrl.training.run import Run
from tfrl.training.run_directory import RunDirectory
from tfrl.training.transfer import Transfer

LOG_EVERY = 250  # Agent steps, or offline updates.


def open_env(run: Run, cleanup: contextlib.ExitStack) -> Environment:
    return cleanup.enter_context(contextlib.closing(Environment(run.env, EnvironmentConfig())))


def make_agent(run: Run, env: Environment) -> Any:
    assert run.agent is not None
    device.start(env.has_images)
    tf.keras.utils.set_random_seed(run.seed)  # For users' own Keras layers.
    specs = AsPyEnvironment(env)
    agent = run.agent(time_step_spec(specs.observation_spec()), specs.action_spec(), seed=run.seed)
    if run.start_from is not None:
        Transfer().prepare(agent)
    return agent


class Trainer(abc.ABC):
    """Everything that the gin config describes. It touches no disk until `attach`."""

    checkpoint: tf.train.Checkpoint

    def __init__(self, run: Run, env: Environment) -> None:
        self.run, self.env = run, env
        self.agent = make_agent(run, env)

    @property
    @abc.abstractmethod
    def env_steps(self) -> int: ...

    @abc.abstractmethod
    def step(self) -> bool:
        """Collect and learn a little, up to a point where the run can be saved. Returns whether it is time to log."""

    @abc.abstractmethod
    def take_metrics(self) -> dict[str, float]:
        """What has been measured since the last call."""

    @abc.abstractmethod
    def check_finite(self) -> None: ...

    @abc.abstractmethod
    def state(self) -> State:
        """All that a checkpoint needs besides the variables, as JSON's types."""

    @abc.abstractmethod
    def restore(self, state: State | None) -> None:
        """Go on from a checkpoint whose variables are loaded, or with None from the start."""

    @abc.abstractmethod
    def describe(self) -> str:
        """A line for the run's introduction, on where experience goes."""

    def attach(self, directory: RunDirectory, cleanup: contextlib.ExitStack) -> None:  # noqa: B027
        """Open any files of its own."""

    def prepare_policy(self) -> None:  # noqa: B027
        """Make the agent's policy ready to be evaluated and exported."""

    def signatures(self) -> dict[str, Any]:
        """Further functions for the export."""
        return {}

    def check(self, state: State) -> None:  # noqa: B027
        """Raise if its files lack something that this checkpoint needs."""

    def prune(self, oldest: State) -> None:  # noqa: B027
        """Delete what not even the oldest remaining checkpoint needs."""

    def is_steady(self) -> bool:
        """Whether the steps from here on all take about as long."""
        return False
