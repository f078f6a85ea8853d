"""Running many runs to their ends."""

import collections
import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import tensorflow as tf
from tqdm import tqdm

from tfrl import files
from tfrl.errors import Interrupted, TfrlError
from tfrl.experiments.job import Job
from tfrl.experiments.plan import Planned
from tfrl.experiments.runners import LocalRunner, RayRunner, Runner
from tfrl.experiments.study import Study
from tfrl.training import signals
from tfrl.training.checkpoints import saved_in
from tfrl.training.console import redraw_seconds, say
from tfrl.training.run_directory import RunDirectory

_ATTEMPTS = 3  # For a run that is killed. Each resumes where the last one saved.


def sweep(study: Study, runs: Sequence[Planned], jobs: int | None, address: str | None) -> dict[str, Any]:
    if all("error" in run.entry for run in runs):
        raise TfrlError(runs[0].entry["error"])
    study.entries()
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(files.locked(study.root, f"Another sweep is running in {study.root}."))
        work = _Sweep(study, runs)
        if work.waiting:
            count, gpus_per_run = len(work.waiting), max(run.replicas for run in runs)
            if address:
                runner: Runner = RayRunner(address, gpus_per_run, count, jobs)
            else:
                runner = LocalRunner(len(tf.config.list_physical_devices("GPU")), gpus_per_run, count, jobs)
            with signals.deferred() as check_signals, contextlib.closing(runner):
                say(f"{count} of {len(runs)} runs to do, {runner.description}. Their logs are beside them.")
                work.finish(runner, check_signals)
    failed = {run.path: error for run in runs if (error := work.entries[run.path].get("error"))}
    return {"root_dir": str(study.root), "runs": len(runs), "finished": len(runs) - len(failed), "failed": failed}


class _Sweep:
    def __init__(self, study: Study, runs: Sequence[Planned]) -> None:
        self._study, self.entries, self._total = study, study.entries(), len(runs)
        self.waiting: collections.deque[Planned] = collections.deque()
        for run in runs:
            if not self._is_finished(run):
                self.entries[run.path] = dict(run.entry)
                if "error" not in run.entry:
                    self.waiting.append(run)
        for error in dict.fromkeys(run.entry["error"] for run in runs if "error" in run.entry):
            say(f"Some runs cannot start: {error}")
        study.save(self.entries)

    def finish(self, runner: Runner, check_signals: Callable[[], None]) -> None:
        going: dict[Future[Any], Planned] = {}
        attempts: collections.Counter[str] = collections.Counter()
        with _bar(self._total - len(self.waiting), self._total) as bar:
            while self.waiting or going:
                while self.waiting and len(going) < runner.size:
                    run = self.waiting.popleft()
                    attempts[run.path] += 1
                    root = self._study.root / run.path
                    root.parent.mkdir(parents=True, exist_ok=True)
                    going[runner.submit(Job(root, run.flags, Path.cwd()))] = run
                for future in wait(going, 1, FIRST_COMPLETED).done:
                    run, outcome = going.pop(future), runner.outcome(future)
                    if outcome.killed and attempts[run.path] < _ATTEMPTS:
                        say(f"{run.path} goes on from its checkpoint. {outcome.error}")
                        self.waiting.appendleft(run)
                    else:
                        self._record(run, outcome.error)
                done = self._total - len(self.waiting) - len(going) + sum(map(self._share_done, going.values()))
                bar.update(min(done, self._total) - bar.n)
                try:
                    check_signals()
                except Interrupted:
                    say("Stopping, once each run has saved. The same command goes on from there.")
                    raise

    def _record(self, run: Planned, error: str | None) -> None:
        self.entries[run.path] |= {"error": error} if error else {"fingerprint": run.fingerprint}
        self._study.save(self.entries)
        say(f"{run.path} failed: {error}" if error else f"{run.path} finished.")

    def _is_finished(self, run: Planned) -> bool:
        """With the same settings. With others `train` is asked, and it extends the run or names the difference."""
        same = self.entries.get(run.path, {}).get("fingerprint") == run.fingerprint
        return same and RunDirectory(self._study.root / run.path).evaluations.exists()

    def _share_done(self, run: Planned) -> float:
        saved = saved_in(RunDirectory(self._study.root / run.path).checkpoints)
        return min(int(saved[-1].name) / run.entry["env_steps"], 1.0) if saved else 0.0


def _bar(done: int, total: int) -> tqdm:
    shape = "{l_bar}{bar}| {n:.1f}/{total} runs, {remaining} left"
    return tqdm(initial=done, total=total, bar_format=shape, mininterval=redraw_seconds(), smoothing=0, miniters=0)
