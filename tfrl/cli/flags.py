"""Each command's flags. They have the names of the Python API's arguments."""

import argparse

import tfrl
from tfrl.envs import NAME_FORMS

Parser = argparse.ArgumentParser


def parser() -> Parser:
    top = Parser(prog="tfrl", description=tfrl.__doc__)
    top.add_argument("--version", action="version", version=tfrl.__version__)
    commands = top.add_subparsers(dest="command", required=True)
    for add_flags in (_train, _evaluate, _prompt, _adapt, _sweep, _report, _replay, _collect, _doctor):
        name, purpose = add_flags.__name__.lstrip("_"), add_flags.__doc__
        add_flags(commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False))
    return top


def _train(flags: Parser) -> None:
    """Train an agent, or resume its run."""
    _config(flags)
    flags.add_argument("--seed", type=int)
    flags.add_argument("--root_dir", help="the run's directory (default: runs/CONFIG-TASK-seedN)")
    _training(flags)
    flags.add_argument("--replay_server", help="HOST:PORT of `tfrl replay`; `tfrl collect` then does the playing")


def _evaluate(flags: Parser) -> None:
    """Score a run's exported policy."""
    flags.add_argument("--root_dir", required=True, help="the run's directory")
    flags.add_argument("--episodes", type=int, default=10)
    flags.add_argument("--env", help=f"{NAME_FORMS} (default: the run's own)")
    flags.add_argument("--seed", type=int, help="picks the episodes (default: those of the run's own evaluations)")
    flags.add_argument("--video", help="a .gif file to write the first episode to")
    flags.add_argument("--variation", help="score on unseen contexts, such as color_hard, camera or dynamics")


def _prompt(flags: Parser) -> None:
    """Get a zero-shot run's policy for a task."""
    flags.add_argument("--root_dir", required=True, help="the run's directory")
    task = flags.add_mutually_exclusive_group(required=True)
    task.add_argument("--env", help="a task of the same body, such as dmc:walker-run")
    task.add_argument("--goal", type=numbers, help="a state to reach, such as --goal=-0.15,0.15,0,0")
    flags.add_argument("--export", help="a new folder for a SavedModel with this task fixed")
    flags.add_argument("--value_map", help="a .png file to plot the values in the gridworld or the maze to")


def _adapt(flags: Parser) -> None:
    """Adapt a run to held-out tasks, and plot how fast it learns them."""
    flags.add_argument("--root_dir", required=True, help="the run's directory")
    flags.add_argument("--episodes", type=int, default=10, help="of each task, to learn from")
    flags.add_argument("--tasks", type=int, default=5, help="held-out contexts to try")
    flags.add_argument("--eval_episodes", type=int, default=3, help="for each point of a curve")
    flags.add_argument("--env", help="another environment with the same observations and actions")
    flags.add_argument("--variation", help="the family of tasks (default: the run's own)")
    flags.add_argument("--joint", help="a jointly trained run to compare with (default for reptile.gin: train one)")


def _sweep(flags: Parser) -> None:
    """Train configs on tasks and seeds, or go on doing so."""
    flags.add_argument("--gin_files", type=words, action="extend", required=True, help="such as drq.gin,curl.gin")
    flags.add_argument("--root_dir", required=True, help="the sweep's directory")
    flags.add_argument("--envs", type=words, action="extend", default=[], help="names, or dmc100k or atari100k")
    flags.add_argument("--seeds", type=seeds, default=[1, 2, 3], help="such as 1,2,3 (the default) or 1-10")
    flags.add_argument("--grid", action="append", default=[], help="such as 'Learning.rate=[1e-3,3e-4]'; repeats")
    _bindings(flags)
    _training(flags)
    flags.add_argument("--jobs", type=int, help="runs at a time (default: one for each GPU, or else each core)")
    flags.add_argument("--address", help="a Ray cluster to run on, such as auto or HOST:6379")


def _report(flags: Parser) -> None:
    """Write a page of figures and statistics over many runs."""
    flags.add_argument("--root_dir", required=True, help="a directory with runs in it; the page goes to its report/")


def _replay(flags: Parser) -> None:
    """Serve the replay of a distributed run."""
    _config(flags)
    flags.add_argument("--root_dir", help="where it is saved (default: runs/CONFIG-TASK-seedN-replay)")
    flags.add_argument("--port", type=int, default=8008)
    flags.add_argument("--interface", default="lo", help="such as eth0, whose whole network may then read and write it")


def _collect(flags: Parser) -> None:
    """Play for a distributed run."""
    _config(flags)
    flags.add_argument("--replay_server", required=True, help="HOST:PORT of `tfrl replay`")
    flags.add_argument("--seed", type=int, help="of this collector's episodes (default: a new random one)")


def _doctor(flags: Parser) -> None:
    """Check the installation, and name each fix."""


def _config(flags: Parser) -> None:
    flags.add_argument("--gin_file", action="append", required=True, help="a path, or a name such as drq.gin; repeats")
    flags.add_argument("--env", help=NAME_FORMS)
    _bindings(flags)


def _bindings(flags: Parser) -> None:
    flags.add_argument("--gin_bindings", action="append", default=[], help="such as 'Replay.batch_size=128'; repeats")


def _training(flags: Parser) -> None:
    flags.add_argument("--env_steps", type=int, help="simulator steps (Atari: agent steps); more extends a run")
    flags.add_argument("--dataset", help="a folder of episodes to learn from offline; --env_steps then counts updates")
    flags.add_argument("--start_from", help="another run's directory, whose encoder is the one to start with")


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def numbers(text: str) -> list[float]:
    return [float(word) for word in words(text)]


def seeds(text: str) -> list[int]:
    spans = [(int(word.partition("-")[0]), int(word.rpartition("-")[2])) for word in words(text)]
    if not all(0 <= last - first < 100_000 for first, last in spans):
        raise ValueError(text)
    return [seed for first, last in spans for seed in range(first, last + 1)]
