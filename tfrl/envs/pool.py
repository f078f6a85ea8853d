"""Copies of an environment that step together, shared out between this process and workers."""

import multiprocessing
import os
import pickle
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from tfrl import runtime
from tfrl.envs.contexts import Selection
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.names import opens_anywhere
from tfrl.errors import TfrlError

Observations = dict[str, np.ndarray]  # By entry name, with one row for each environment that was asked.
_AWAKE_SECONDS = 1e-3
_STATES_PER_PROCESS = 4  # With fewer, and nothing to draw, a message costs more than the steps that it asks for.


class Steps(NamedTuple):
    """The fields of a `Step`, each as an array of floats with one value for each member."""

    reward: np.ndarray
    discount: np.ndarray
    last: np.ndarray
    env_steps: np.ndarray
    score: np.ndarray


class Group:
    """The environments of one process. Observations and steps come back as arrays, which are quick to send."""

    def __init__(self, envs: Sequence[Environment]) -> None:
        self.envs = envs

    def reset(self, members: Sequence[int], seeds: np.ndarray) -> Observations:
        for member, seed in zip(members, seeds.tolist(), strict=True):
            self.envs[member].reset(seed)
        return self._observe(members)

    def step(self, members: Sequence[int], actions: np.ndarray) -> tuple[Observations, np.ndarray]:
        steps = [self.envs[member].step(action) for member, action in zip(members, actions, strict=True)]
        return self._observe(members), np.array(steps)

    def _observe(self, members: Sequence[int]) -> Observations:
        seen = [self.envs[member].entries for member in members]
        return {name: np.array([entries[name] for entries in seen]) for name in seen[0]}


class Pool:
    """`size` environments. Calls name the `members` that they are for, in rising order.

    Results do not depend on the number of processes. `first`, member 0, is always in this one.
    """

    def __init__(self, name: str, config: EnvironmentConfig, size: int, selection: Selection | None = None) -> None:
        self.first, self.size = Environment(name, config, selection), size
        useful = size if self.first.has_images else size // _STATES_PER_PROCESS
        processes = max(min(useful, len(os.sched_getaffinity(0))), 1) if opens_anywhere(name) else 1
        self._starts = [size * process // processes for process in range(processes + 1)]
        sizes = np.diff(self._starts).tolist()
        self._workers = [_Worker(name, config, selection, count) for count in sizes[1:]]
        self._own = Group([self.first, *(Environment(name, config, selection) for _ in range(sizes[0] - 1))])

    def reset(self, members: Sequence[int], seeds: Sequence[int]) -> Observations:
        return _join(self._call("reset", members, np.array(seeds)))

    def step(self, members: Sequence[int], actions: np.ndarray) -> tuple[Observations, Steps]:
        observations, steps = zip(*self._call("step", members, actions), strict=True)
        return _join(observations), Steps(*np.concatenate(steps).T)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        for env in self._own.envs:
            env.close()

    def _call(self, method: str, members: Sequence[int], values: np.ndarray) -> list[Any]:
        if not self._workers:
            return [getattr(self._own, method)(members, values)]
        cuts, asked = np.searchsorted(members, self._starts).tolist(), []
        for worker, first, start, end in zip(self._workers, self._starts[1:], cuts[1:], cuts[2:], strict=False):
            if end > start:
                worker.send(method, [member - first for member in members[start:end]], values[start:end])
                asked.append(worker)
        own = [getattr(self._own, method)(members[: cuts[1]], values[: cuts[1]])] if cuts[1] else []
        return own + [worker.receive() for worker in asked]


class _Worker:
    def __init__(self, name: str, config: EnvironmentConfig, selection: Selection | None, count: int) -> None:
        self._name = name
        self._connection, theirs = multiprocessing.Pipe()
        # A fork would copy TensorFlow's threads and the GL context, and multiprocessing's spawn runs the user's script
        # again. In a session of its own the worker misses Ctrl-C, so the trainer can finish its step and save.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                start_new_session=True,
                env={**os.environ, **runtime.import_path()},
            )
        self.send(name, config, selection, count)

    def send(self, *message: Any) -> None:
        try:
            _send(self._connection, message)
        except OSError:
            self.receive()  # It has ended, and may have said why.
            raise

    def receive(self) -> Any:
        try:
            reply = _receive(self._connection)
        except (EOFError, OSError) as error:
            raise TfrlError(
                f"A process that runs {self._name} ended with status {self._process.wait()}. "
                "Its own error is above, unless a signal or a lack of memory killed it."
            ) from error
        if isinstance(reply, TfrlError):
            raise reply
        return reply

    def close(self) -> None:
        self._connection.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve(descriptor: int) -> None:
    """Be a worker, until the other end of the connection closes."""
    connection = Connection(descriptor)
    envs: list[Environment] = []
    try:
        *arguments, count = connection.recv()
        envs.extend(Environment(*arguments) for _ in range(count))
        group = Group(envs)
        while True:
            method, *arguments = _receive(connection)
            _send(connection, getattr(group, method)(*arguments))
    except TfrlError as error:
        connection.send(error)
    except (EOFError, ConnectionError):
        if not _is_closed(connection):
            raise  # The environment's own connection, not ours.
    finally:
        for env in envs:
            env.close()


def _send(connection: Connection, message: Any) -> None:
    connection.send_bytes(pickle.dumps(message))  # `send` would set up a new pickler of its own each time.


def _receive(connection: Connection) -> Any:
    # Waking a process takes longer than a step of most simulators, so it stays awake for a moment.
    deadline = time.perf_counter() + _AWAKE_SECONDS
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    while not waiting.poll(0) and time.perf_counter() < deadline:
        os.sched_yield()
    return connection.recv()


def _is_closed(connection: Connection) -> bool:
    return connection.poll()  # No request is ever waiting, so only the end of the stream can be read.


def _join(parts: Sequence[Observations]) -> Observations:
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
