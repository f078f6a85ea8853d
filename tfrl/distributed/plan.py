"""What the server, the collectors and the learner each work out from the same config."""

import contextlib
import json
import zlib
from dataclasses import asdict, dataclass
from typing import Any

import gin
import reverb
import tensorflow as tf
from tf_agents.experimental.distributed import reverb_variable_container

from tfrl.agents.off_policy import OffPolicyAgent
from tfrl.envs.environment import Environment
from tfrl.errors import TfrlError, check_positive, check_whole
from tfrl.replay import items
from tfrl.replay.remote import Link
from tfrl.replay.replay import ReplayConfig
from tfrl.rng import counter
from tfrl.training.collector import Schedule
from tfrl.training.console import say
from tfrl.training.learner import windows_for
from tfrl.training.run import Run
from tfrl.training.trainer import make_agent, open_env

RETURNS = "returns"  # The table that takes the collectors' episode returns to the learner.
_MOST_RETURNS = 1000


@gin.configurable
@dataclass(frozen=True)
class Distributed:
    """How the processes of a distributed run keep in step.

    Args:
        lead: Agent steps by which collection may run ahead of the replay ratio, or fall behind it.
        sync_seconds: Between the learner's sending of its weights, and between a collector's fetching them.
        patience_seconds: How long a process waits for another before it gives up.
    """

    lead: int = 100
    sync_seconds: float = 0.5
    patience_seconds: float = 900.0

    def __post_init__(self) -> None:
        check_whole(self, 1, lead=self.lead)
        check_positive(self, sync_seconds=self.sync_seconds, patience_seconds=self.patience_seconds)


class Plan:
    def __init__(self, run: Run, env: Environment, agent: Any) -> None:
        if not isinstance(agent, OffPolicyAgent) or run.meta or run.dataset is not None or run.writes_dataset:
            raise TfrlError("Only an off-policy agent runs apart from its collectors, with no dataset or Reptile.")
        self.run, self.env, self.agent, self.windows = run, env, agent, windows_for(agent, env)
        self.settings, self.schedule, self.replay = Distributed(), Schedule(), ReplayConfig()
        if self.replay.capacity < self.schedule.random_steps:
            raise TfrlError("Replay.capacity must be at least Schedule.random_steps, or the warm-up would never end.")
        self.agent_steps, self.finished = counter(), counter()
        self.priority = tf.Variable(1.0, trainable=False)  # For new transitions.
        self._shared = {
            reverb_variable_container.POLICY_KEY: [
                v for v in agent.collect_policy.used_variables if v.dtype.is_floating
            ],
            reverb_variable_container.TRAIN_STEP_KEY: agent.train_step_counter,
            "news": [self.agent_steps, self.finished, self.priority],
        }
        self._container: Any = None

    @classmethod
    def of_run(cls, run: Run, cleanup: contextlib.ExitStack) -> "Plan":
        env = open_env(run, cleanup)
        return cls(run, env, make_agent(run, env))

    @property
    def terms(self) -> dict[str, Any]:
        """What the processes must agree on."""
        shapes = [variable.shape.as_list() for variable in tf.nest.flatten(self._shared)]
        return {
            "Run.env": self.run.env,
            **{f"Environment.{name}": value for name, value in asdict(self.env.config).items()},
            "a row": str(self.windows.row),
            "steps ahead": self.windows.ahead,
            "the networks' shapes": f"{zlib.crc32(str(shapes).encode()):08x}",
            "Replay.capacity": self.replay.capacity,
            "Replay.batch_size": self.replay.batch_size,
            "Replay.priorities": self.replay.priorities is not None,
            "Schedule.random_steps": self.schedule.random_steps,
            "Schedule.updates_per_step": self.schedule.updates_per_step,
            "Distributed.lead": self.settings.lead,
        }

    def link(self, address: str) -> Link:
        return Link(address, self.terms, self.settings.patience_seconds, say)

    def tables(self) -> list[reverb.Table]:
        per_step, selectors = self.replay.batch_size * self.schedule.updates_per_step, reverb.selectors
        slack = max(per_step * self.settings.lead, 2 * per_step, 2 * self.replay.batch_size)
        limiter = reverb.rate_limiters.SampleToInsertRatio(per_step, self.schedule.random_steps, slack)
        signature = tf.nest.map_structure(lambda variable: tf.TensorSpec(variable.shape, variable.dtype), self._shared)

        def plain(name: str, size: int, **options: Any) -> reverb.Table:
            return reverb.Table(
                name, selectors.Fifo(), selectors.Fifo(), size, reverb.rate_limiters.MinSize(1), **options
            )

        return [
            items.make_table(
                self.windows, self.replay.capacity, bool(self.replay.priorities), limiter, json.dumps(self.terms)
            ),
            plain(reverb_variable_container.DEFAULT_TABLE, 1, signature=signature),
            plain(RETURNS, _MOST_RETURNS, max_times_sampled=1),
        ]

    def push(self, link: Link) -> None:
        self._variables(link).push(self._shared)

    def pull(self, link: Link) -> None:
        values = tf.nest.flatten(self._variables(link).pull())
        for variable, value in zip(tf.nest.flatten(self._shared), values, strict=True):
            variable.assign(value)

    def _variables(self, link: Link) -> Any:
        self._container = self._container or reverb_variable_container.ReverbVariableContainer(link.address)
        return self._container
