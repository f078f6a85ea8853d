"""The gridworld of Touati, Rapin and Ollivier (arXiv 2209.14935)."""

import numpy as np
from dm_env import specs

from tfrl.envs.sources import FloorPlan, Outcome, Source
from tfrl.errors import TfrlError

FREE = np.pad(np.ones((7, 8), bool), 1)
FREE[2:5, 4:6] = False
CELLS = np.argwhere(FREE)  # The 50 free (row, column) pairs.
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)])  # Up, right, down, left and stay.
_STEPS = 200


def observation_of(cells: np.ndarray) -> np.ndarray:
    return (np.asarray(cells) / FREE.shape).astype(np.float32)


def after(cell: np.ndarray, action: int) -> np.ndarray:
    moved = cell + MOVES[action]
    return moved if FREE[tuple(moved)] else cell


class GridSource(Source):
    """Episodes start in any free cell. Every step that ends on the goal, given as 'ROW-COLUMN', pays 1."""

    observation_spec = specs.Array((2,), np.float32)
    action_spec = specs.BoundedArray((), np.int64, 0, len(MOVES) - 1)

    def __init__(self, goal: str) -> None:
        super().__init__(None)
        goals = {f"{row}-{column}": (row, column) for row, column in CELLS}
        if goal not in goals:
            raise TfrlError(
                f"grid:{goal} names no free cell. Write grid:ROW-COLUMN, with rows 1 to 7 and columns 1 to 8, "
                "outside the block in rows 2 to 4 of columns 4 and 5."
            )
        self._goal, self._cell, self._steps = goals[goal], CELLS[0], 0

    def reset(self, seed: int) -> None:
        self._cell, self._steps = np.random.default_rng(seed).choice(CELLS), 0

    def step(self, action: np.ndarray) -> Outcome:
        self._cell, self._steps = after(self._cell, int(action)), self._steps + 1
        return Outcome(self.reward_at(self._cell, action), 1.0, self._steps == _STEPS)

    def observe(self) -> np.ndarray:
        return observation_of(self._cell)

    def physics(self) -> np.ndarray:
        return self._cell.astype(np.float64)

    def reward_at(self, physics: np.ndarray, action: np.ndarray) -> float:
        return float(tuple(physics) == self._goal)

    def floor_plan(self) -> FloorPlan:
        rows, columns = FREE.shape
        return FloorPlan(
            observation_of(np.moveaxis(np.indices(FREE.shape), 0, -1)), FREE, (-0.5, columns - 0.5, rows - 0.5, -0.5)
        )

    def render(self, size: int) -> np.ndarray:
        picture = np.repeat(np.where(FREE, 230, 60).astype(np.uint8)[..., None], 3, axis=2)
        picture[self._goal], picture[tuple(self._cell)] = (40, 170, 70), (220, 90, 30)
        scale = max(size // max(FREE.shape), 1)
        return picture.repeat(scale, axis=0).repeat(scale, axis=1)

    def close(self) -> None:
        """There is nothing to free."""
