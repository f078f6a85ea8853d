"""Time workers in turns, so that a drifting machine slows them all alike.

    python -m benchmarks.side_by_side --calls=4 "tfrl=python -m benchmarks.workers.own drq.gin" "peer=..."

Each ratio is that worker's time over the first worker's, taken round by round.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

_READY = "worker ready"


def serve(run: Callable[[int], object], warm_up: int = 4) -> None:
    """Be a worker. `run(n)` makes n calls and returns once their work is done."""
    run(warm_up)
    print(_READY, flush=True)
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    for line in sys.stdin:
        start = time.perf_counter()
        run(int(line))
        print((time.perf_counter() - start) / int(line), file=replies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", nargs="+", metavar="NAME=COMMAND")
    parser.add_argument("--calls", type=int, default=4, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    compare(dict(worker.split("=", 1) for worker in options.workers), options.calls, options.rounds)


def compare(commands: dict[str, str], calls: int, rounds: int) -> None:
    workers = {}
    for name, command in commands.items():
        workers[name] = subprocess.Popen(shlex.split(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    for name, worker in workers.items():
        if not any(line.strip() == _READY for line in worker.stdout):
            sys.exit(f"The worker {name} failed to start.")

    seconds: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(rounds):
        for name, worker in workers.items():
            print(calls, file=worker.stdin, flush=True)
            seconds[name].append(float(worker.stdout.readline()))
            time.sleep(0.3)  # Thread pools spin for a while after their last task.
    for worker in workers.values():
        worker.communicate()

    first = next(iter(seconds.values()))
    for name, times in seconds.items():
        ratios, median = [own / base for own, base in zip(times, first, strict=True)], statistics.median(times)
        print(
            f"{name:24} {1000 * median:9.3f} ms {1 / median:9.1f} /s   "
            f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
