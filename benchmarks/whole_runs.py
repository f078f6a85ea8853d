"""Where the time of a whole run goes, from the start of its process.

    python -m benchmarks.whole_runs drq_small sac

Each case trains through the command line, and is then resumed through the Python API. With no names, all cases run.
The run directories are temporary. Times are exclusive: an evaluation's do not include its checkpoint or its export.
"""

import argparse
import collections
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil

# The config, task, steps and bindings. No preset was tuned on these tasks.
CASES = {
    "sac": ("sac.gin", "dmc:hopper-stand", 6000, "Schedule.random_steps=1000"),
    "ppo": ("ppo.gin", "gym:Ant-v5", 40_960),
    "trpo": ("trpo.gin", "gym:Ant-v5", 40_960),
    "drq_small": ("drq_small.gin", "dmc:cheetah-run", 20_000),
    "curl_small": ("curl_small.gin", "dmc:reacher-easy", 12_000),
    "svea_small": ("svea_small.gin", "dmc:ball_in_cup-catch", 12_000),
    "spr_small": ("spr_small.gin", "atari:seaquest", 5000),
    "drq": ("drq.gin", "dmc:cheetah-run", 4400, "Run.eval_episodes=1"),
    # A replay that fills, and nothing but the bookkeeping to hide its cost behind.
    "full_replay": (
        "drq_small.gin",
        "dmc:hopper-stand",
        200_000,
        "Schedule.random_steps=100000",
        "Run.eval_every=200000",
    ),
}


class Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self.calls: collections.Counter[str] = collections.Counter()
        self._inner = 0.0

    def watch(self, owner: Any, method: str, name: str) -> None:
        function: Callable[..., Any] = getattr(owner, method)

        def timed(*arguments: Any) -> Any:
            outer, self._inner, start = self._inner, 0.0, time.perf_counter()
            try:
                return function(*arguments)
            finally:
                spent = time.perf_counter() - start
                self.seconds[name] += spent - self._inner
                self.calls[name] += 1
                self._inner = outer + spent

        setattr(owner, method, timed)


def worker(case: str, root: str, resume: bool, started: float) -> dict[str, Any]:
    import tfrl
    from tfrl import cli, runtime

    runtime.prepare()
    from tfrl.training.loop import Loop

    clock, first_step, train, step = Clock(), [], Loop.train, Loop.step

    def watched_train(loop: Any) -> Any:
        trainer = loop._trainer
        if learner := getattr(trainer, "learner", None):
            parts = [(learner, "update", "update"), (learner, "act", "act"), (trainer, "insert", "insert")]
            parts += [(trainer.env, "step", "simulator"), (trainer.env, "reset", "reset")]
        else:
            parts = [
                (trainer, "_update", "update"),
                (trainer, "draw", "act"),
                (trainer.collector._pool, "step", "simulator"),
            ]
        parts += [(loop, "_evaluate", "evaluation"), (loop, "_save", "checkpoint"), (loop, "_publish", "export")]
        for part in (*parts, (loop, "_resume", "resume")):
            clock.watch(*part)
        return train(loop)

    def watched_step(loop: Any, progress: Any) -> None:
        step(loop, progress)
        Loop.step = step
        first_step.append(time.time() - started)

    Loop.train, Loop.step = watched_train, watched_step
    gin_file, env, steps, *bindings = CASES[case]
    if resume:
        tfrl.train(gin_file, env=env, env_steps=steps + 1, root_dir=root, gin_bindings=[*bindings])
    else:
        flags = [f"--gin_file={gin_file}", f"--env={env}", f"--env_steps={steps}", f"--root_dir={root}"]
        if cli.main(["train", *flags, *(f"--gin_bindings={line}" for line in bindings)]):
            sys.exit(1)
    return {"total": time.time() - started, "first step": first_step[0], "seconds": clock.seconds, "calls": clock.calls}


def measure(case: str) -> None:
    with tempfile.TemporaryDirectory() as root:

        def run(*flags: str) -> dict[str, Any]:
            command = [sys.executable, "-m", __spec__.name, case, f"--root={root}", f"--started={time.time()}", *flags]
            done = subprocess.run(command, capture_output=True, text=True)
            return json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else sys.exit(done.stderr)

        fresh, resumed = run(), run("--resume")
    seconds, total = fresh["seconds"], fresh["total"]
    useful = sum(seconds.get(name, 0) for name in ("update", "simulator", "reset")) / total
    print(f"{case}: {total:.0f} s, {useful:.0%} in the update and the simulator")
    print(f"  {'first step':12}{fresh['first step']:9.1f} s, and {resumed['first step']:.1f} s on a resume")
    for name in sorted(seconds.keys() - {"resume"}, key=seconds.get, reverse=True):
        print(
            f"  {name:12}{1000 * seconds[name] / fresh['calls'][name]:9.2f} ms each {seconds[name] / total:7.1%}",
            flush=True,
        )


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("cases", nargs="*", help=", ".join(CASES))
    for name, options in (("--root", {}), ("--started", {"type": float}), ("--resume", {"action": "store_true"})):
        flags.add_argument(name, help=argparse.SUPPRESS, **options)
    options = flags.parse_args()
    if options.root:
        print(json.dumps(worker(options.cases[0], options.root, options.resume, options.started)))
        return
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tfrl", "--help"], check=True, capture_output=True)
    print(f"--help: {time.perf_counter() - start:.2f} s, on {len(psutil.Process().cpu_affinity())} cores")
    for case in options.cases or CASES:
        measure(case)


if __name__ == "__main__":
    main()
