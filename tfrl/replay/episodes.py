"""Episodes on disk, in ExORL's format (arXiv 2201.13425): one .npz file each, with a row for each observation.

Row t holds the observation and the physics after step t, and that step's action, reward and discount.
Row 0 is the reset, where the last three are placeholders. Files are never unpickled.
"""

import contextlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfrl import files
from tfrl.errors import TfrlError

Episode = dict[str, np.ndarray]
_NAME = re.compile(r".*_(\d+)_(\d+)")  # A prefix, the index and the steps.


def find(folder: str | os.PathLike[str]) -> list[Path]:
    """The episodes in a folder, a collecting run or one of ExORL's downloads, sorted by name."""
    root = Path(folder).expanduser()
    for place in (root, root / "dataset", root / "buffer"):
        if paths := sorted(path for path in place.glob("*.npz") if not path.name.startswith(".")):
            return paths
    raise TfrlError(f"{root} holds no .npz episodes. Collect some with --gin_file=rnd.gin, or check --dataset.")


def steps_in(path: Path) -> int:
    """An episode's length, without reading its arrays."""
    with _explained(path), zipfile.ZipFile(path) as archive, archive.open("observation.npy") as array:
        first_version = np.lib.format.read_magic(array) == (1, 0)
        steps = (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(array)[
            0
        ][0] - 1
    if (named := _NAME.fullmatch(path.stem)) and int(named[2]) != steps:
        raise TfrlError(f"{path} holds {steps} steps, and its name says {named[2]}. Replace or remove it.")
    if steps < 1:
        raise TfrlError(f"{path} holds no step. Remove it.")
    return steps


def read(path: Path, widths: Mapping[str, int], optional: Sequence[str] = ()) -> Episode:
    """The arrays that `widths` names, each as [rows, width]. Any others in the file are ignored."""
    with _explained(path), np.load(path, allow_pickle=False) as archive:
        if missing := [name for name in widths if name not in archive and name not in optional]:
            raise TfrlError(f"{path} has no {missing[0]!r} array. It has {', '.join(archive)}.")
        episode = {name: np.atleast_1d(archive[name]) for name in widths if name in archive}
    rows = len(episode["observation"])
    for name, array in episode.items():
        if len(array) != rows or array.size != rows * widths[name] or array.dtype.kind not in "biuf":
            raise TfrlError(
                f"{path} does not match the run: its {name} is {array.dtype} {list(array.shape)}, "
                f"and should be numbers [{rows}, {widths[name]}]. Check --env and --dataset."
            )
        if not np.isfinite(array).all():
            raise TfrlError(f"{path} has a non-finite {name}. Replace or remove it.")
    return {name: array.reshape(rows, -1) for name, array in episode.items()}


class EpisodeWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        found = [(named, path) for path in folder.glob("episode_*.npz") if (named := _NAME.fullmatch(path.stem))]
        self._written = {int(named[1]): path for named, path in sorted(found, key=lambda pair: int(pair[0][2]))}

    def write(self, index: int, rows: Sequence[Mapping[str, Any]]) -> None:
        """Store an episode, in place of any shorter draft of it."""
        path = self._folder / f"episode_{index:06d}_{len(rows) - 1}.npz"
        with files.new_file(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **{name: np.array([row[name] for row in rows]) for name in rows[0]})
        if (before := self._written.get(index, path)) != path:
            before.unlink()
        self._written[index] = path

    def rewind(self, episodes: int) -> None:
        """Go back to a checkpoint, dropping the episodes that were begun after it."""
        for index in [index for index in self._written if index >= episodes]:
            self._written.pop(index).unlink()
        # A kill may have left a draft beside its successor.
        for path in set(self._folder.glob("episode_[0-9]*_[0-9]*.npz*")) - set(self._written.values()):
            path.unlink()


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, IndexError, ValueError) as error:
        raise TfrlError(f"{path} is cut short, unreadable or no episode ({error}). Replace or remove it.") from error
