"""Checkpoints: numbered folders that appear whole or not at all."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfrl import files
from tfrl.errors import TfrlError

State = dict[str, Any]
_KEPT = 2


class Checkpoints:
    """Each holds the variables, and the loop's own state as JSON."""

    def __init__(self, folder: Path, variables: tf.train.Checkpoint) -> None:
        self._folder, self._variables = folder, variables

    def save(self, env_steps: int, state: State) -> State:
        """Write a checkpoint, and drop old ones. Returns the state of the oldest that remains."""
        with files.new_folder(self._folder / f"{env_steps:012d}") as draft:
            self._variables.write(str(draft / "variables"))
            (draft / "state.json").write_text(json.dumps(state))
        for path in saved_in(self._folder)[:-_KEPT]:
            files.remove_folder(path)
        return _read_state(saved_in(self._folder)[0])

    def restore(self, check: Callable[[State], None], warn: Callable[[str], None]) -> State | None:
        """Load the newest checkpoint that is whole and passes `check`. Returns None if there never was one."""
        damaged: list[Path] = []
        for path in reversed(saved_in(self._folder)):
            try:
                state = _read_state(path)
                check(state)
                with files.plain_name(path) as name:
                    self._variables.read(f"{name}/variables").assert_consumed()
            except (OSError, ValueError, IndexError, AssertionError, tf.errors.OpError, TfrlError) as error:
                warn(f"The checkpoint {path} cannot be loaded: {str(error).splitlines()[0]}")
                damaged.append(path)
                continue
            for newer in damaged:
                files.remove_folder(newer)
            for draft in self._folder.glob(f"*{files.PARTIAL}"):
                shutil.rmtree(draft)
            return state
        if damaged:
            raise TfrlError(f"No checkpoint in {self._folder} is whole. Restore a backup, or use a new --root_dir.")
        return None


def saved_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in folder.glob("*") if path.name.isdigit())


def _read_state(path: Path) -> State:
    return json.loads((path / "state.json").read_text())
