"""A collector: it plays with the learner's newest weights, and writes to the replay server."""

import collections
import contextlib
import dataclasses
import secrets
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.experimental.distributed.reverb_variable_container import DEFAULT_TABLE

from tfrl.distributed.plan import RETURNS, Plan
from tfrl.replay import items
from tfrl.replay.remote import Link
from tfrl.training import signals
from tfrl.training.acting import Explorer
from tfrl.training.collector import Collector
from tfrl.training.console import say
from tfrl.training.run import Run

_WAIT_SECONDS = 0.2


class _Finished(Exception):
    """The learner has reached its budget."""


def collect(address: str, seed: int | None) -> dict[str, Any]:
    """Until the learner finishes. Without a seed it draws one, so that no two collectors play the same episodes."""
    run = Run()
    run = dataclasses.replace(run, seed=secrets.randbits(31) if seed is None else seed)
    with contextlib.ExitStack() as cleanup:
        plan = Plan.of_run(run, cleanup)
        link = cleanup.enter_context(contextlib.closing(plan.link(address)))
        remote = RemoteCollector(plan, link, cleanup.enter_context(signals.deferred()))
        cleanup.callback(remote.writer.close)
        say(f"Collecting {run.env} for {address}, with seed {run.seed}.")
        with contextlib.suppress(_Finished):
            remote.play()
    return {"seed": run.seed, "env_steps": remote.collector.env_steps, "episodes": remote.collector.episodes}


class RemoteCollector:
    def __init__(self, plan: Plan, link: Link, check_signals: Callable[[], None]) -> None:
        self._plan, self._link, self._check_signals = plan, link, check_signals
        self.collector, self._explorer = Collector(plan.env, plan.run.seed), Explorer(plan.agent)
        self.writer = items.Writer(link.client, plan.windows, _WAIT_SECONDS, self._wait)
        self.writer.rows = plan.run.seed % 2**31 << 32  # So a row's number tells who wrote it.
        self._returns: collections.deque[float] = collections.deque()
        self._begun = self._finished = self._warm = False
        self._priority = 1.0

    def play(self) -> None:
        self._link.repeat(self._sync, self._plan.settings.sync_seconds)
        while not self._begun:
            time.sleep(_WAIT_SECONDS)
            self._wait()
        while not self._finished:
            self._check_signals()
            self.collector.gather(self._explorer if self._warm else None, self._insert)
            while self.collector.finished_returns:
                self._returns.append(self.collector.finished_returns.pop(0))
            self._link.progress()

    def _insert(self, rows: np.ndarray) -> None:
        self.writer.insert(rows, self._priority)

    def _wait(self) -> None:
        self._check_signals()
        if self._finished:
            raise _Finished
        self._link.wait("the learner")

    def _sync(self) -> None:
        plan, count = self._plan, self._plan.agent.collect_rng.count
        if self._link.tables()[DEFAULT_TABLE].current_size:
            plan.pull(self._link)
            count.assign(tf.maximum(count, plan.agent_steps))  # Exploration fades with all collectors' steps.
            self._warm, self._priority = bool(plan.agent.train_step_counter > 0), float(plan.priority)
            # A learner that had finished before this collector came is about to be extended.
            self._finished = self._begun and bool(plan.finished)
            self._begun = self._begun or not plan.finished
        while self._returns:
            self._link.client.insert([self._returns.popleft()], {RETURNS: 1.0})
