"""One case, in a process of its own: a new run through the command line, or its resume through the Python API."""

import collections
import contextlib
import json
import os
import signal
import statistics
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

import tfrl
from benchmarks.speed.cases import CASES, Case
from tfrl import Interrupted, cli, runtime


class Clock:
    """Times are exclusive: an evaluation's do not include its checkpoint or its export."""

    def __init__(self) -> None:
        self.times: dict[str, list[float]] = collections.defaultdict(list)
        self.spans: list[tuple[float, float]] = []  # The start and end of each update and each simulator step.
        self._inner: dict[int, float] = collections.defaultdict(float)  # By thread.

    def watch(self, owner: Any, method: str, name: str) -> None:
        function = getattr(owner, method)

        def timed(*arguments: Any) -> Any:
            thread = threading.get_ident()
            outer, self._inner[thread], start = self._inner[thread], 0.0, time.perf_counter()
            try:
                return function(*arguments)
            finally:
                spent = time.perf_counter() - start
                self.times[name].append(spent - self._inner[thread])
                self._inner[thread] = outer + spent
                if name in ("update", "simulator"):
                    self.spans.append((start, start + spent))

        setattr(owner, method, timed)

    def busy(self) -> float:
        """Time in the update or the simulator. Where they overlap it counts once."""
        total = reached = 0.0
        for start, end in sorted(self.spans):
            total, reached = total + max(end - max(start, reached), 0), max(end, reached)
        return total


class Probe:
    """Watches the loop of one run."""

    def __init__(self, case: Case, root: Path, started: float, resume: bool) -> None:
        self._case, self._root, self._started, self._resume = case, root, started, resume
        self._clock, self._played = Clock(), 0
        self._stepping = self._evaluating = self._own = 0.0  # The last is the benchmark's own time.
        self.report: dict[str, Any] = {}

    def install(self) -> None:
        from tfrl.training.loop import Loop

        train, step = Loop.train, Loop.step

        def watched_train(loop: Any) -> Any:
            self._watch(loop)
            result = train(loop)
            self._conclude(loop)
            return result

        def watched_step(loop: Any, progress: Any) -> None:
            first, start = not self.report, time.perf_counter()
            step(loop, progress)
            if first:
                self.report["first step"] = time.time() - self._started
                self._clock.spans.clear()
                if self._resume:
                    raise Interrupted(signal.SIGTERM)
                if self._case.filled:
                    self._fill(loop)
            else:
                self._stepping += time.perf_counter() - start

        Loop.train, Loop.step = watched_train, watched_step

    def _watch(self, loop: Any) -> None:
        trainer, watch = loop._trainer, self._clock.watch
        if learner := getattr(trainer, "learner", None):
            watch(learner, "update", "update"), watch(learner, "act", "act"), watch(trainer.env, "step", "simulator")
            watch(trainer if hasattr(trainer, "insert") else learner, "insert", "insert")
        else:
            watch(trainer, "_update", "update")
            if hasattr(trainer, "collector"):
                watch(trainer, "draw", "act"), watch(trainer.collector._pool, "step", "simulator")
        play = loop._pool.step

        def counted(members: list[int], actions: np.ndarray) -> Any:
            start, result = time.perf_counter(), play(members, actions)
            self._played, self._evaluating = self._played + len(members), self._evaluating + time.perf_counter() - start
            return result

        loop._pool.step = counted
        watch(loop, "_evaluate", "evaluation"), watch(loop, "_save", "checkpoint"), watch(loop, "_publish", "export")

    def _fill(self, loop: Any) -> None:
        """Insert one real episode over and over, and count it as played."""
        start, trainer, rows = time.perf_counter(), loop._trainer, []
        collector = trainer.collector
        while collector.age is not None:
            collector.gather(None, trainer.insert)
        while not rows or collector.age is not None:
            collector.gather(None, rows.append)
        trainer.learner.settle()
        for _ in range(self._case.filled // len(rows) + 1):
            trainer.replay.insert(np.concatenate(rows))
            trainer._journal.append(np.concatenate(rows))
        collector.agent_steps = self._case.filled
        collector.env_steps = self._case.filled * trainer.env.config.action_repeat
        self._clock.times.clear()
        self._clock.spans.clear()
        self._own += time.perf_counter() - start

    def _conclude(self, loop: Any) -> None:
        from benchmarks.speed import floors
        from tfrl.training.checkpoints import saved_in

        total, trainer, times = time.time() - self._started - self._own, loop._trainer, self._clock.times
        step, cores = floors.simulator(trainer.env), len(os.sched_getaffinity(0))
        least = {"evaluation": step * self._played / len(times["evaluation"]) / min(cores, loop._pool.size)}
        least["checkpoint"] = floors.writing(saved_in(self._root / "checkpoints")[-1])
        least["export"] = floors.writing(self._root / "policy")
        if learner := getattr(trainer, "learner", None):
            least["update"] = floors.arithmetic(learner.update_program, trainer.agent.learning.actor_period)
            least |= {"act": floors.arithmetic(learner.act_program), "insert": floors.empty_call(), "simulator": step}
        elif hasattr(trainer, "collector"):  # Its update is a loop, which is not counted. It has peers.
            least["simulator"] = step * trainer.config.envs / min(cores, trainer.config.envs)
        else:
            least["update"] = floors.arithmetic(
                trainer.update_program, getattr(trainer.agent.learning, "actor_period", 1)
            )
        # An actor may step in every second update, so a median of single ones would fall on either kind.
        updates = times["update"][1:]
        times["update"] = [statistics.mean(pair) for pair in zip(updates[::2], updates[1::2], strict=False)] or updates
        busy = self._clock.busy()
        self.report |= {
            "seconds": {name: statistics.median(each) for name, each in times.items()},
            "floors": least,
            "total": total,
            "shares": {
                "of the steps": busy / self._stepping,
                "of the run": busy / total,
                "with evaluation's simulator": (busy + self._evaluating) / total,
                "checkpoints": sum(times["checkpoint"]) / total,
            },
        }


def main(name: str, folder: str, started: str, kind: str) -> None:
    case, root = CASES[name], Path(folder, name)
    runtime.prepare()
    probe = Probe(case, root, float(started), kind == "resume")
    probe.install()
    options: dict[str, Any] = {"env": case.env, "root_dir": root}
    options |= {"dataset": Path(folder, case.dataset)} if case.dataset else {}
    if kind == "resume":
        with contextlib.suppress(Interrupted):
            tfrl.train(case.gin_file, env_steps=case.env_steps + 8, gin_bindings=case.bindings, **options)
    else:
        flags = [f"--{flag}={value}" for flag, value in options.items()]
        flags += [f"--gin_bindings={line}" for line in case.bindings]
        if cli.main(["train", f"--gin_file={case.gin_file}", f"--env_steps={case.env_steps}", *flags]):
            sys.exit(1)
    print(json.dumps(probe.report))


if __name__ == "__main__":
    main(*sys.argv[1:])
