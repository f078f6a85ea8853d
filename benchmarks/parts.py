"""A config's trainer, without a run directory."""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tfrl import runtime

if TYPE_CHECKING:
    from tfrl.training.off_policy import OffPolicyTrainer


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("gin_file")
    flags.add_argument("bindings", nargs="*", help="such as Replay.batch_size=128")
    flags.add_argument("--env", default="dmc:walker-walk")
    return flags


@contextlib.contextmanager
def build(options: argparse.Namespace, bindings: Sequence[str] = ()) -> Iterator[Any]:
    runtime.prepare()
    from tfrl.config import Config
    from tfrl.session import make_trainer
    from tfrl.training.run import Run

    Config([options.gin_file], [f"Run.env = {options.env!r}", *bindings, *options.bindings])
    with contextlib.ExitStack() as cleanup:
        yield make_trainer(Run(), cleanup)


def precision(name: str) -> list[str]:
    return [f"{networks}.precision = {name!r}" for networks in ("Networks", "ZeroShotNetworks")]


def collect(parts: "OffPolicyTrainer", agent_steps: int) -> None:
    """Add random experience to the replay, without learning."""
    from tfrl.training.collector import Schedule

    schedule = Schedule(random_steps=parts.collector.agent_steps + agent_steps)
    for _ in range(agent_steps):
        parts.collector.advance(parts.learner, schedule)
