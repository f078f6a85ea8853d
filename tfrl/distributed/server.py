"""The replay server: experience, the newest weights and the collectors' returns."""

import contextlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import reverb

from tfrl import files
from tfrl.config import Config
from tfrl.distributed.plan import Plan
from tfrl.errors import Interrupted, TfrlError
from tfrl.replay import items, network
from tfrl.replay.remote import check_terms
from tfrl.runtime import quiet
from tfrl.training import signals
from tfrl.training.console import say
from tfrl.training.run import Run

_SAVING_SHARE = 0.03  # Of the time. A checkpoint copies the whole table, which serves nobody meanwhile.


def serve(loaded: Config, root_dir: str | os.PathLike[str] | None, port: int, interface: str) -> None:
    """Until a signal comes. It saves then and from time to time, and starts from what it saved last."""
    run, host = Run(), network.address_of(interface)
    root = Path(root_dir or f"{run.default_root(loaded.name)}-replay").expanduser()
    with contextlib.ExitStack() as cleanup:
        plan = Plan.of_run(run, cleanup)
        network.check_free(port)
        network.bypass_proxies(host)
        _check_folder(root, plan.terms)
        cleanup.enter_context(files.locked(root, f"Another server uses {root}. Stop it, or change --root_dir."))
        files.write_text(root / "replay.json", json.dumps(plan.terms, indent=2))
        # Reverb deletes all else that lies beside its checkpoints, so they get a folder to themselves.
        (root / "tables").mkdir(exist_ok=True)
        saved = reverb.checkpointers.DefaultCheckpointer(cleanup.enter_context(files.plain_name(root / "tables")))
        check_signals = cleanup.enter_context(signals.deferred())
        say(f"Loading {root}.")
        with quiet():
            server = reverb.Server(plan.tables(), port, saved)
            cleanup.callback(quiet()(server.stop))
            network.confine(port, interface)
        client = reverb.Client(f"{host}:{port}")
        say(f"Serving {_table(client).current_size:,} transitions at {client.server_address}, on {interface} only.")
        try:
            _save_regularly(client, run.checkpoint_seconds, check_signals)
        except Interrupted:
            _save(client)
            say(f"Stopped and saved {_table(client).current_size:,} transitions. The same command resumes.")
            raise


def _check_folder(root: Path, terms: dict[str, Any]) -> None:
    if (root / "replay.json").exists():  # Reverb would silently go on with the saved table's settings.
        check_terms(json.loads((root / "replay.json").read_text()), terms, f"The replay in {root}")
    elif root.is_file() or any(path.suffix != files.PARTIAL for path in root.glob("*")):
        raise TfrlError(f"{root} holds something other than a server's replay. Choose a new or empty --root_dir.")


def _save_regularly(client: reverb.Client, seconds: float, check_signals: Callable[[], None]) -> None:
    due, saved = time.monotonic() + seconds, 0
    while True:
        check_signals()
        time.sleep(0.2)
        if time.monotonic() >= due:
            start, inserts = (
                time.monotonic(),
                _table(client).rate_limiter_info.insert_stats.completed,
            )
            if inserts != saved:
                _save(client)
            due, saved = time.monotonic() + max(seconds, (time.monotonic() - start) / _SAVING_SHARE), inserts


def _table(client: reverb.Client) -> Any:
    return client.server_info(timeout=60)[items.NAME]


def _save(client: reverb.Client) -> None:
    try:
        with quiet():
            client.checkpoint()
    except RuntimeError as error:
        raise TfrlError(f"The replay could not be saved: {error}. The last checkpoint still stands.") from error
