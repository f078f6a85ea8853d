"""One run of a sweep, in a process of its own. Its output goes to a log beside its directory."""

import contextlib
import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfrl import files

_PR_SET_PDEATHSIG = 1


class Job(NamedTuple):
    root: Path
    flags: Sequence[str]  # Of `tfrl train`.
    folder: Path  # The sweep's working directory, which its relative paths start from.

    @property
    def log(self) -> Path:
        return self.root.with_name(f"{self.root.name}.log")


class Outcome(NamedTuple):
    error: str | None = None
    killed: bool = False  # From outside, so another attempt may well succeed.


def run(
    job: Job, variables: Mapping[str, str], cores: Sequence[int] = (), stop: threading.Event | None = None
) -> Outcome:
    """Train until the run ends, or until `stop` is set. With `cores`, it keeps to those."""
    if not (job.root.parent.is_dir() and job.folder.is_dir()):
        return Outcome(
            f"{os.uname().nodename} does not see {job.root.parent} or {job.folder}. All nodes must share both."
        )
    arguments = [str(os.getpid()), ",".join(map(str, cores)), str(job.root), *job.flags]
    with job.log.open("a+b") as log:
        start = log.tell()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *arguments],
            cwd=job.folder,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C then reaches the sweep alone, which stops each run just once.
        )
        try:
            while process.poll() is None and not (stop and stop.is_set()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
        finally:
            process.terminate()
            status = process.wait()
        log.seek(start)
        text = log.read().decode(errors="replace").strip()
    if status == 0:
        return Outcome()
    if status < 0 or status > 128:
        return Outcome(f"It was ended by {signal.strsignal(abs(status) % 128)!r}.", killed=True)
    # A mistake of the user's is the text after "Error: ", and a crash's cause is its last line.
    _, explained, cause = f"\n{text}".rpartition("\nError: ")
    return Outcome(cause if explained else text.rpartition("\n")[2] or f"It exited with {status}.")


def _train(parent: str, cores: str, root: str, *flags: str) -> None:
    # If the sweep or its worker is killed, save and stop, so that the next attempt can take over.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != int(parent):
        sys.exit(128 + signal.SIGTERM)
    if cores:
        os.sched_setaffinity(0, map(int, cores.split(",")))
    if Path(root).is_dir():
        with files.opened(Path(root)) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # The attempt before may still be saving.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "tfrl", "train", f"--root_dir={root}", *flags])


if __name__ == "__main__":
    _train(*sys.argv[1:])
