"""A sweep's directory: its runs, their logs, and `sweep.json`, which says what was planned and how it went."""

import json
import os
from pathlib import Path
from typing import Any

from tfrl import files
from tfrl.errors import TfrlError
from tfrl.training.run_directory import FORMAT_VERSION

PLAN = "sweep.json"
# For each run's relative path: its `config`, `env`, `seed` and `env_steps`; any `error` of its last attempt;
# and once it has finished, the `fingerprint` of its settings.
Entries = dict[str, dict[str, Any]]


class Study:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser().absolute()

    def entries(self) -> Entries:
        """Empty for a new or empty directory."""
        plan = self.root / PLAN
        if not plan.exists():
            if self.root.is_file() or any(path.name != PLAN + files.PARTIAL for path in self.root.glob("*")):
                raise TfrlError(f"{self.root} holds something other than a sweep. Choose a new or empty --root_dir.")
            return {}
        try:
            content = json.loads(plan.read_text(encoding="utf-8-sig"))
            version, entries = content["tfrl_format"], content["runs"]
        except (ValueError, KeyError, TypeError) as error:
            raise TfrlError(f"{plan} is damaged, or not tfrl's. Restore it.") from error
        if version > FORMAT_VERSION:
            raise TfrlError(f"{plan} has format {version}, and this tfrl reads {FORMAT_VERSION}. Upgrade tfrl.")
        return entries

    def save(self, entries: Entries) -> None:
        files.write_text(self.root / PLAN, json.dumps({"tfrl_format": FORMAT_VERSION, "runs": entries}, indent=1))
