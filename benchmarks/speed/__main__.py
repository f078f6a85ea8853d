"""Time every part of every agent's run beside its floor, and whole steps beside peers. Prints Markdown.

    python -m benchmarks.speed [CASE ...] [--peer_python=PATH]

With no names, all cases run. The largest needs 12 GB of memory and 7 GB of temporary files.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from benchmarks.side_by_side import compare
from benchmarks.speed.cases import CASES, MATCHES, Match

_PARTS = ("update", "act", "insert", "simulator", "evaluation", "checkpoint", "export")


def run(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else sys.exit(done.stderr)


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def measure(name: str, folder: str, kind: str) -> dict[str, Any]:
    return json.loads(run("-m", "benchmarks.speed.timed_run", name, folder, str(time.time()), kind).splitlines()[-1])


def row(name: str, new: dict[str, Any], resumed: dict[str, Any]) -> str:
    def milliseconds(value: float) -> str:
        return f"{float(f'{1000 * value:.2g}'):,g}"

    def cell(part: str) -> str:
        floor = f" ({milliseconds(new['floors'][part])})" if part in new["floors"] else ""
        return milliseconds(new["seconds"][part]) + floor if part in new["seconds"] else ""

    starts = [f"{report['first step']:.1f}" for report in (new, resumed)]
    return " | ".join(
        ["", f"`{name}`", *map(cell, _PARTS), *starts, f"{new['shares']['of the steps']:.0%}", ""]
    ).strip()


def workers(match: Match, peer_python: str | None) -> dict[str, str]:
    ours = f"{sys.executable} -m benchmarks.workers"
    found = {"tfrl": f"{ours}.own_loop {match.own} --env=gym:{match.env}"}
    found |= {"TF-Agents": f"{ours}.stock_sac {match.env}"} if match.stock else {}
    for name, arguments in match.peers.items() if peer_python else ():
        found[name] = f"{peer_python} -m benchmarks.workers.baselines {arguments} --env={match.env}"
    return found


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("names", nargs="*", metavar="CASE", help=", ".join([*CASES, *MATCHES]))
    flags.add_argument("--peer_python", help="a Python that has Stable-Baselines3, sb3-contrib and SBX")
    options = flags.parse_args()
    names = options.names or [*CASES, *MATCHES]
    if unknown := set(names) - {*CASES, *MATCHES}:
        flags.error(f"there is no case {unknown.pop()}")

    imports = seconds("-c", "import os, tfrl, tensorflow, tf_agents, reverb; os._exit(0)")
    print(f"{len(os.sched_getaffinity(0))} cores. --help: {seconds('-m', 'tfrl', '--help'):.2f} s.", end=" ")
    print(f"Importing the libraries: {imports:.1f} s.\n")
    heads = ["Case", *map(str.capitalize, _PARTS), "First step", "On a resume", "Share"]
    print("| " + " | ".join(heads) + " |\n" + "| --- " * len(heads) + "|")
    reports = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in names if name in CASES):
            for needed in (CASES[name].dataset, name):
                if needed and needed not in reports:
                    reports[needed] = measure(needed, folder, "new")
            print(row(name, reports[name], measure(name, folder, "resume")), flush=True)
    for name, report in reports.items():
        shares = ", ".join(f"{share:.1%} {kind}" for kind, share in report["shares"].items())
        print(f"\n{name}: {report['total']:.0f} s. In the update and the simulator: {shares}", end="")
    for name in (name for name in names if name in MATCHES):
        print(f"\n\n{name}, on {MATCHES[name].env}:", flush=True)
        compare(workers(MATCHES[name], options.peer_python), MATCHES[name].calls, rounds=5)


if __name__ == "__main__":
    main()
