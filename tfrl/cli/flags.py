"""Each command's flags. They have the names of the Python API's arguments."""

import argparse

import tfrl

_ENV = "dmc:DOMAIN-TASK, atari:GAME, gym:ID, grid:ROW-COLUMN or py:MODULE:FACTORY"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="tfrl", description=tfrl.__doc__)
    top.add_argument("--version", action="version", version=tfrl.__version__)
    commands = top.add_subparsers(dest="command", required=True)

    train = commands.add_parser("train", help="train an agent, or resume its run", allow_abbrev=False)
    train.add_argument("--gin_file", action="append", required=True, help="a path, or a name such as drq.gin; repeats")
    train.add_argument("--env", help=_ENV)
    train.add_argument("--seed", type=int)
    train.add_argument("--env_steps", type=int, help="simulator steps (Atari: agent steps); more extends a run")
    train.add_argument("--root_dir", help="the run's directory (default: runs/CONFIG-TASK-seedN)")
    train.add_argument("--dataset", help="a folder of episodes to learn from offline; --env_steps then counts updates")
    train.add_argument("--gin_bindings", action="append", default=[], help="such as 'Replay.batch_size=128'; repeats")

    evaluate = commands.add_parser("evaluate", help="score a run's exported policy", allow_abbrev=False)
    evaluate.add_argument("--root_dir", required=True, help="the run's directory")
    evaluate.add_argument("--episodes", type=int, default=10)
    evaluate.add_argument("--env", help=f"{_ENV} (default: the run's own)")
    evaluate.add_argument("--seed", type=int, help="picks the episodes (default: those of the run's own evaluations)")
    evaluate.add_argument("--video", help="a .gif file to write the first episode to")

    prompt = commands.add_parser("prompt", help="get a zero-shot run's policy for a task", allow_abbrev=False)
    prompt.add_argument("--root_dir", required=True, help="the run's directory")
    task = prompt.add_mutually_exclusive_group(required=True)
    task.add_argument("--env", help="a task of the same body, such as dmc:walker-run")
    task.add_argument("--goal", type=numbers, help="a state to reach, such as --goal=-0.15,0.15,0,0")
    prompt.add_argument("--export", help="a new folder for a SavedModel with this task fixed")
    prompt.add_argument("--value_map", help="a .png file to plot the values in the gridworld or the maze to")
    return top


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]
