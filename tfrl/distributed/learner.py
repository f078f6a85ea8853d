"""A learner whose experience comes from a replay server."""

import contextlib
import threading

from tfrl.distributed.plan import RETURNS, Plan
from tfrl.replay import items
from tfrl.replay.remote import RemoteTable
from tfrl.replay.replay import Replay
from tfrl.training.checkpoints import State
from tfrl.training.learner import Learner
from tfrl.training.metrics import take_returns
from tfrl.training.run import Run
from tfrl.training.trainer import LOG_EVERY, Trainer, open_env

_WAIT_SECONDS, _FAREWELL_SECONDS = 0.2, 5.0


class RemoteTrainer(Trainer):
    """Its steps are those that the server has taken in. The server's rate limiter ties its updates to them."""

    def __init__(self, run: Run, cleanup: contextlib.ExitStack) -> None:
        assert run.replay_server is not None
        super().__init__(run, open_env(run, cleanup))
        self._plan = plan = Plan(run, self.env, self.agent)
        self._link, self._repeat = plan.link(run.replay_server), self.env.config.action_repeat
        self.agent.planned_updates = plan.schedule.updates_within(run.env_steps, self.env)
        self._table = RemoteTable(self._link, plan.windows, plan.replay.batch_size)
        replay = Replay(plan.windows, plan.replay, None, self.agent.planned_updates, self._table)
        self.learner = Learner.of_run(run, self.agent, self.env, cleanup.enter_context(contextlib.closing(replay)))
        self.checkpoint = self.learner.checkpoint
        self._agent_steps = self._counted = self._inserts = self._updates = 0
        self._returns: list[float] = []
        self._started, self._told_of_the_end = False, threading.Event()
        cleanup.callback(self._say_farewell)

    @property
    def env_steps(self) -> int:
        return self._agent_steps * self._repeat

    def step(self) -> bool:
        if not self._started:
            self._started = True
            self._table.start()
            self._link.repeat(self._sync, self._plan.settings.sync_seconds)
        if not self._table.ready(_WAIT_SECONDS):
            self._link.wait("a collector")
            return False
        self._link.progress()
        if (inserts := self._inserts) != self._counted:
            # A restarted server counts on from its checkpoint, but the steps that it lost were still taken.
            self._agent_steps, self._counted = self._agent_steps + max(inserts - self._counted, 0), inserts
            self._plan.agent_steps.assign(self._agent_steps)
            self.agent.collect_rng.count.assign(self._agent_steps)  # DrQ-v2's noise follows it.
            self.learner.metrics.read()
        self.learner.update()
        self._updates += 1
        return self._updates % LOG_EVERY == 0

    def take_metrics(self) -> dict[str, float]:
        learning_steps = max(self._agent_steps - self._plan.schedule.random_steps, 1)
        ratio = {"system/updates_per_step": int(self.agent.train_step_counter) / learning_steps}
        return self.learner.metrics.take() | take_returns(self._returns) | ratio

    def check_finite(self) -> None:
        self.learner.check_finite()

    def state(self) -> State:
        return {"inserts": self._counted}

    def restore(self, state: State | None) -> None:
        if state:
            self._agent_steps = state["env_steps"] // self._repeat
            self._counted = self._inserts = state["inserts"]
            self._plan.agent_steps.assign(self._agent_steps)

    def describe(self) -> str:
        return f"Replay    streamed from {self._link.address}"

    def _sync(self) -> None:
        plan, tables, finished = self._plan, self._link.tables(), self.env_steps >= self.run.env_steps
        self._inserts = tables[items.NAME].rate_limiter_info.insert_stats.completed
        if priorities := self.learner.replay.priorities:
            plan.priority.assign(priorities.highest)
        plan.finished.assign(int(finished))
        plan.push(self._link)
        if finished:
            self._told_of_the_end.set()
        if waiting := tables[RETURNS].current_size:
            self._returns += [float(each[0].data[0]) for each in self._link.client.sample(RETURNS, waiting)]

    def _say_farewell(self) -> None:
        if self._started and self.env_steps >= self.run.env_steps:
            self._told_of_the_end.wait(_FAREWELL_SECONDS)
