"""A run's directory: who may write there, and what it says about the run."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfrl import files
from tfrl.errors import TfrlError

FORMAT_VERSION = 1
EVAL_COLUMNS = ("env_steps", "return_mean", "return_std", "episodes", "wall_s")


class RunDirectory:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser()
        self.policy, self.checkpoints = self.root / "policy", self.root / "checkpoints"
        self.tensorboard, self._record = self.root / "tensorboard", self.root / "run.json"
        self.dataset, self.labels = self.root / "dataset", self.root / "labels.npz"
        self.operative, self.evaluations = self.root / "operative.gin", self.root / "eval.csv"

    def record(self) -> dict[str, Any]:
        """The content of run.json."""
        try:
            record = json.loads(self._record.read_text(encoding="utf-8-sig"))
            version = record["tfrl_format"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
            raise TfrlError(
                f"{self.root} is not a tfrl run: it has no run.json of tfrl's. Check --root_dir."
            ) from error
        if version > FORMAT_VERSION:
            raise TfrlError(f"{self.root} has format {version}, and this tfrl reads {FORMAT_VERSION}. Upgrade tfrl.")
        return record

    def previous_record(self) -> dict[str, Any] | None:
        """The record of the run to resume, or None if the directory is new or empty."""
        if self._record.exists():
            return self.record()
        if self.root.is_file() or any(path.name != f"run.json{files.PARTIAL}" for path in self.root.glob("*")):
            raise TfrlError(f"{self.root} holds something other than a tfrl run. Choose a new or empty --root_dir.")
        return None

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Create the directory, and keep other trainers out."""
        return files.locked(self.root, f"Another process is training in {self.root}. Stop it, or change --root_dir.")

    def write_record(self, record: Mapping[str, Any], operative_config: str) -> None:
        files.write_text(self._record, json.dumps({"tfrl_format": FORMAT_VERSION, **record}, indent=2) + "\n")
        files.write_text(self.operative, operative_config)

    def write_evaluations(self, rows: Sequence[Mapping[str, float]]) -> None:
        lines = [EVAL_COLUMNS, *([row[column] for column in EVAL_COLUMNS] for row in rows)]
        files.write_text(self.evaluations, "".join(",".join(map(str, line)) + "\n" for line in lines))
