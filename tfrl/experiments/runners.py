"""Where a sweep's runs go: to this machine's cores and GPUs, or to a Ray cluster."""

import logging
import os
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Protocol

from tfrl import memory, runtime
from tfrl.errors import TfrlError
from tfrl.experiments import job
from tfrl.experiments.job import Job, Outcome

_RUN_BYTES = 3e9  # A pixel run with a replay of 100k steps.
_CORES_PER_GPU = 4  # The most that a run asks a cluster for.
_STOP_SECONDS = 60


class Runner(Protocol):
    size: int  # How many runs to keep submitted.
    description: str

    def submit(self, work: Job) -> Future[Any]: ...

    def outcome(self, done: Future[Any]) -> Outcome: ...

    def close(self) -> None:
        """Stop the runs that are still going, once each has saved."""


class Slot(NamedTuple):
    cores: list[int]
    gpus: list[str]


def slots(
    cores: list[int], gpus: list[str], gpus_per_run: int, free_bytes: float, runs: int, jobs: int | None
) -> list[Slot]:
    """One run for each GPU, or without any for each core: that gets more done than sharing a run over two."""
    groups = [gpus[i * gpus_per_run :][:gpus_per_run] for i in range(len(gpus) // gpus_per_run)] or [gpus]
    fitting = min(len(groups) if gpus else len(cores), len(cores), max(int(free_bytes // _RUN_BYTES), 1))
    count = max(min(jobs or fitting, runs), 1)
    return [Slot(cores[i % len(cores) :: count], groups[i % len(groups)]) for i in range(count)]


class LocalRunner:
    def __init__(self, gpu_count: int, gpus_per_run: int, runs: int, jobs: int | None) -> None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = (visible.split(",") if visible else list(map(str, range(gpu_count))))[:gpu_count]
        cores = sorted(os.sched_getaffinity(0))
        self._free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
        for slot in slots(cores, gpus, gpus_per_run, memory.free_bytes(), runs, jobs):
            self._free.put(slot)
        self.size, self._stop = self._free.qsize(), threading.Event()
        self.description = f"{self.size} at a time, on {len(cores)} cores and {len(gpus)} GPUs"
        self._threads = ThreadPoolExecutor(self.size)

    def submit(self, work: Job) -> Future[Any]:
        return self._threads.submit(self._run, work)

    def outcome(self, done: Future[Any]) -> Outcome:
        return done.result()

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, work: Job) -> Outcome:
        slot = self._free.get()
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(slot.gpus), **runtime.import_path()}
        try:
            return job.run(work, variables, slot.cores, self._stop)
        finally:
            self._free.put(slot)


class RayRunner:
    """Every node needs tfrl, and the sweep's directory and working directory under the same paths."""

    def __init__(self, address: str, gpus_per_run: int, runs: int, jobs: int | None) -> None:
        try:
            import ray
        except ImportError as error:
            raise TfrlError("A cluster needs Ray. In tfrl's checkout, run: pip install '.[cluster]'") from error
        self._ray, self._connected = ray, not ray.is_initialized()
        try:
            if self._connected:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise TfrlError(f"Cannot join the Ray cluster at {address}: {error}") from error
        cpus, gpus = (int(ray.cluster_resources().get(kind, 0)) for kind in ("CPU", "GPU"))
        self._cores = max(min(cpus // gpus, _CORES_PER_GPU), 1) if gpus else 1
        # The sweep itself tries a killed run again, wherever it runs.
        self._task = ray.remote(num_cpus=self._cores, num_gpus=gpus_per_run if gpus else 0, max_retries=0)(job.run)
        self._references: dict[Future[Any], Any] = {}
        self.size, self.description = jobs or runs, f"on a cluster of {cpus} cores and {gpus} GPUs"

    def submit(self, work: Job) -> Future[Any]:
        threads = dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "LP_NUM_THREADS"), str(self._cores))
        reference = self._task.remote(work, threads)
        future = reference.future()
        self._references[future] = reference
        return future

    def outcome(self, done: Future[Any]) -> Outcome:
        del self._references[done]
        try:
            return done.result()
        except self._ray.exceptions.RayTaskError as error:
            return Outcome(f"Ray could not run it: {error.cause!r}")
        except self._ray.exceptions.RayError as error:
            return Outcome(f"Ray lost its worker ({type(error).__name__}).", killed=True)

    def close(self) -> None:
        for reference in self._references.values():
            self._ray.cancel(reference)
        wait(self._references, _STOP_SECONDS)
        if self._connected:
            self._ray.shutdown()
