"""Hold a forward-backward run on the gridworld to the exact successor measures of its own 50 goal policies."""

import argparse
import contextlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from tfrl import runtime
from tfrl.envs.gridworld import CELLS, MOVES, after, observation_of
from tfrl.replay.labels import Labels

STATES = observation_of(CELLS)
# The index of the cell that each action leads to from each cell.
NEXT = np.array([[CELLS.tolist().index(after(cell, a).tolist()) for a in range(len(MOVES))] for cell in CELLS])


def compare(root: Path) -> dict[str, float]:
    runtime.prepare()
    from tfrl.config import Config
    from tfrl.session import make_trainer
    from tfrl.training.checkpoints import Checkpoints
    from tfrl.training.run import Run

    Config([root / "operative.gin"])
    with contextlib.ExitStack() as cleanup:
        trainer = make_trainer(Run(), cleanup)
    Checkpoints(root / "checkpoints", trainer.checkpoint).restore(trainer.check, print)
    seen = Labels.load(root / "labels.npz").observation
    density = np.array([(seen == state).all(axis=1).mean() for state in STATES])
    return agreement(trainer.agent, density)


def agreement(agent: Any, density: np.ndarray) -> dict[str, float]:
    """`density` is each state's share of the data."""
    learned, exact, reached = map(np.array, zip(*(_goal(agent, g, density) for g in range(len(CELLS))), strict=True))
    return {
        "correlation": np.corrcoef(learned.ravel(), exact.ravel())[0, 1],
        "relative_error": np.linalg.norm(learned - exact) / np.linalg.norm(exact),
        "goals_reached_from_every_start": reached.all(axis=1).mean(),
        "pairs_of_start_and_goal_reached": reached.mean(),
    }


def _goal(agent: Any, goal: int, density: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The learned and the exact measure, [actions, states, states], and whether each start leads to the goal."""
    count, z = len(CELLS), agent.goal(STATES)[goal].numpy()
    choices = np.eye(len(MOVES), dtype=np.float32)[:, None].repeat(count, axis=1)
    forward = np.array([agent.successors(STATES, choice, np.tile(z, (count, 1)), agent.forward) for choice in choices])
    learned = forward.mean(axis=1) @ agent.embedding(STATES).numpy().T * density

    # M = P_a (I - γ P_π)⁻¹.
    moves = np.eye(count)[NEXT[np.arange(count), agent.act(STATES, z)]]
    visits = np.linalg.inv(np.eye(count) - agent.learning.discount * moves)
    return learned, visits[NEXT.T], visits[:, goal] > 1e-9


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("root_dir", type=Path)
    print(json.dumps(compare(flags.parse_args().root_dir)))


if __name__ == "__main__":
    main()
