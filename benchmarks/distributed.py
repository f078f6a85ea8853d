"""A distributed run across network namespaces on this machine. It needs root and iproute2.

    python -m benchmarks.distributed faults   # SAC on Pendulum, while each kind of process is killed and restarted.
    python -m benchmarks.distributed rates    # What one server takes in and gives out, with its limiter open.

The server, the learner and two collectors each get a namespace. They are joined to each other, and to nothing else.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ADDRESS = "10.0.0.1:8008"
HOSTS = ("replay", "learner", "first", "second")
PENDULUM = (
    "sac.gin",
    "gym:Pendulum-v1",
    "Schedule.random_steps=1000",
    "Run.checkpoint_seconds=3",
    "Run.eval_episodes=100",
    "Run.interim_episodes=5",
)
OPEN = ("Schedule.random_steps=10", "Distributed.lead=1000000000")
RATES = {"states": ("sac.gin", "dmc:walker-walk", *OPEN), "pixels": ("drq.gin", "dmc:walker-walk", *OPEN)}


class Network:
    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.folder, self._cleanup = folder, cleanup
        for number, host in enumerate(HOSTS, 1):
            subprocess.run(["ip", "netns", "add", _namespace(host)], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", _namespace(host)])
            if host == "replay":
                _ip(host, "link add eth0 type bridge")
            else:
                _ip("replay", f"link add to{number} master eth0 type veth peer name eth0 netns {_namespace(host)}")
                _ip("replay", f"link set to{number} up")
            for command in (f"address add 10.0.0.{number}/24 dev eth0", "link set eth0 up", "link set lo up"):
                _ip(host, command)

    def start(self, host: str, *arguments: str) -> subprocess.Popen:
        with (self.folder / f"{host}.log").open("a") as log:
            command = ["ip", "netns", "exec", _namespace(host), sys.executable, "-m", *arguments]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        self._cleanup.callback(lambda: (process.kill(), process.wait()))
        return process

    def tfrl(self, host: str, command: str, config: tuple[str, ...], *flags: str) -> subprocess.Popen:
        gin_file, env, *bindings = config
        shared = f"--gin_file={gin_file}", f"--env={env}", *(f"--gin_bindings={line}" for line in bindings)
        return self.start(host, "tfrl", command, *shared, *flags)

    def result(self, process: subprocess.Popen) -> dict:
        output = process.communicate()[0]
        if process.returncode:
            sys.exit("".join(log.read_text() for log in self.folder.glob("*.log")))
        return json.loads(output.splitlines()[-1])


def faults(network: Network, seed: int) -> None:
    run, remote = network.folder / "run", f"--replay_server={ADDRESS}"
    commands = {
        "replay": ("replay", PENDULUM, "--interface=eth0", f"--root_dir={network.folder / 'replay'}"),
        "learner": ("train", PENDULUM, remote, "--env_steps=20000", f"--seed={seed}", f"--root_dir={run}"),
        "first": ("collect", PENDULUM, remote),
        "second": ("collect", PENDULUM, remote),
    }
    processes = {host: network.tfrl(host, *command) for host, command in commands.items()}

    def saved_steps() -> int:
        return max((int(path.name) for path in run.glob("checkpoints/*") if path.name.isdigit()), default=0)

    for host, steps in (("first", 3000), ("learner", 7000), ("replay", 11000)):
        while saved_steps() < steps:
            time.sleep(0.1)
        processes[host].kill()
        processes[host].wait()
        print(f"Killed {host} after {saved_steps()} steps.", flush=True)
        processes[host] = network.tfrl(host, *commands[host])
    for host in HOSTS[1:]:
        print(host, network.result(processes[host]), flush=True)
    print(network.result(network.start("learner", __spec__.name, "inspect")))


def inspect() -> dict:
    """Pendulum's angle moves by its new speed times the time step. Rows from two episodes would not."""
    with _plan(PENDULUM) as plan:
        from tfrl.replay import items

        samples = list(items.batches(ADDRESS, plan.windows, 256, 2.0))
        rows = np.concatenate([sample.windows for sample in samples]).view(plan.windows.row)[..., 0]
    cosine, sine, speed = np.moveaxis(rows["frame/observation"], 2, 0)
    turn = np.angle((cosine[:, 1] + 1j * sine[:, 1]) / (cosine[:, 0] + 1j * sine[:, 0]))
    broken = (np.abs(turn - 0.05 * speed[:, 1]) > 1e-4) | (rows["age"][:, 1] != rows["age"][:, 0] + 1)
    writers = np.unique(np.concatenate([sample.rows for sample in samples]) >> 32)
    return {"windows drawn": len(rows), "writers": len(writers), "broken windows": int(broken.sum())}


def rates(network: Network) -> None:
    for name, config in RATES.items():
        server = network.tfrl("replay", "replay", config, "--interface=eth0", f"--root_dir={network.folder / name}")
        print(name, network.result(network.start("first", __spec__.name, "load", f"--case={name}")), flush=True)
        server.kill()
        server.wait()


def load(case: str, seconds: float = 3.0) -> dict:
    """Write real steps over and over, then draw batches. Each figure is of three rounds."""
    with _plan(RATES[case]) as plan:
        from tfrl.replay import items
        from tfrl.training.collector import Collector

        collector, rows, link = Collector(plan.env, 0), [], plan.link(ADDRESS)
        while len(rows) < 300:
            collector.gather(None, rows.append)
        link.client.server_info(timeout=120)
        writer = items.Writer(link.client, plan.windows, 60, lambda: None)
        batches = iter(items.batches(ADDRESS, plan.windows, plan.replay.batch_size, 10))

        def per_second(work, count: int) -> list[int]:
            rounds = []
            for _ in range(3):
                work()
                start, done = time.perf_counter(), 0
                while time.perf_counter() - start < seconds:
                    work()
                    done += count
                rounds.append(round(done / (time.perf_counter() - start)))
            return rounds

        inserts = per_second(lambda: [writer.insert(row) for row in rows], len(rows))
        samples = per_second(lambda: next(batches), plan.replay.batch_size)
        return {"row bytes": plan.windows.row.itemsize, "inserts a second": inserts, "samples a second": samples}


@contextlib.contextmanager
def _plan(config: tuple[str, ...]) -> Iterator:
    from tfrl import runtime

    runtime.prepare()
    from tfrl.config import Config
    from tfrl.distributed.plan import Plan
    from tfrl.training.run import Run

    Config([config[0]], [f"Run.env={config[1]!r}", *config[2:]])
    with contextlib.ExitStack() as cleanup:
        plan = Plan.of_run(Run(), cleanup)
        plan.link(ADDRESS)
        yield plan


def _namespace(host: str) -> str:
    return f"tfrl-{os.getpid()}-{host}"


def _ip(host: str, command: str) -> None:
    subprocess.run(["ip", "-n", _namespace(host), *command.split()], check=True)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument(
        "part", choices=("faults", "rates", "inspect", "load"), help="the last two run inside a namespace"
    )
    flags.add_argument("--seed", type=int, default=1)
    flags.add_argument("--case", choices=RATES)
    options = flags.parse_args()
    if options.part in ("inspect", "load"):
        print(json.dumps(inspect() if options.part == "inspect" else load(options.case)))
        return
    with contextlib.ExitStack() as cleanup:
        network = Network(Path(cleanup.enter_context(tempfile.TemporaryDirectory())), cleanup)
        if options.part == "faults":
            faults(network, options.seed)
        else:
            rates(network)


if __name__ == "__main__":
    main()
