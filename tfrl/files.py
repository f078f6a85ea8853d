"""Writing files and folders so that a crash leaves the old version or the new one, never a part."""

import contextlib
import ctypes
import fcntl
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from tfrl.errors import TfrlError

PARTIAL = ".partial"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def plain_word(text: str) -> str:
    """`text` as one harmless file name. A long one keeps its start, and a checksum of the whole."""
    word = re.sub(r"[^\w.+=-]|^\.", "-", text)
    return word if len(word.encode()) <= 200 else f"{word[:45]}-{zlib.crc32(word.encode()):08x}"


def write_text(path: Path, text: str) -> None:
    with new_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a name to write to. That file takes the place of `path` after the block."""
    draft = path.with_name(path.name + PARTIAL)
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync(path.parent)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` once the block has filled it."""
    draft = path.with_name(path.name + PARTIAL)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        for entry in [*draft.rglob("*"), draft]:
            _sync(entry)
        # Swapping leaves no moment without a folder. It fails where there is none yet, and on NFS.
        if ctypes.CDLL(None).renameat2(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(path), _RENAME_EXCHANGE):
            with _retired(path):
                draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _sync(path.parent)


@contextlib.contextmanager
def plain_name(folder: Path) -> Iterator[str]:
    """Another path to `folder`, for TensorFlow's readers, which take the brackets in `run [2]` for a pattern."""
    with opened(folder) as descriptor:
        yield f"/proc/self/fd/{descriptor}"


@contextlib.contextmanager
def opened(path: Path) -> Iterator[int]:
    """A descriptor of a file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Create a folder, and keep other processes out. The kernel drops the lock however this one ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise TfrlError(refusal) from error
        yield


def remove_folder(path: Path) -> None:
    with _retired(path):
        pass


@contextlib.contextmanager
def _retired(path: Path) -> Iterator[None]:
    """Move a folder aside in one step, and delete it after the block."""
    old = path.with_name(f"{path.name}.old{PARTIAL}")
    shutil.rmtree(old, ignore_errors=True)
    if path.exists():
        path.rename(old)
    yield
    shutil.rmtree(old, ignore_errors=True)


def _sync(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)
