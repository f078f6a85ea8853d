"""The `tfrl` command."""

import json
import signal
import sys
from collections.abc import Sequence
from typing import Any

from tfrl import api
from tfrl.cli.flags import parser
from tfrl.errors import Interrupted, TfrlError


def _prompt(export: str | None, value_map: str | None, **arguments: Any) -> dict[str, Any]:
    task = api.prompt(**arguments)
    if value_map:
        task.plot_values(value_map)
    if export:
        task.save(export)
    return {"z": task.z.tolist()}


_COMMANDS = {
    "train": api.train,
    "evaluate": api.evaluate,
    "adapt": api.adapt,
    "prompt": _prompt,
    "sweep": api.sweep,
    "report": api.report,
    "replay": api.serve_replay,
    "collect": api.collect,
    "doctor": api.doctor,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and end standard output with its result as one line of JSON."""
    options = vars(parser().parse_args(arguments))
    command = options.pop("command")
    try:
        result = _COMMANDS[command](**options)  # type: ignore[operator]
    except TfrlError as error:
        print(f"Error: {error.message}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    print(json.dumps(result))
    return 1 if command in ("sweep", "doctor") and result["failed"] else 0
