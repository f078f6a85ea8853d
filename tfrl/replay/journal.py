"""Replay on disk. Rows are appended as they come, so a checkpoint only has to note how many there are."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tfrl.errors import TfrlError

_SEGMENT_BYTES = 64 << 20


class Journal:
    """Files of raw rows, each named after the number of its first row."""

    def __init__(self, folder: Path, row: np.dtype) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._row = folder, row
        self._file: BinaryIO | None = None
        self.rows = 0

    def append(self, rows: np.ndarray) -> None:
        if self._file is None or self._file.tell() >= _SEGMENT_BYTES:
            self.close()
            self._file = (self.folder / f"{self.rows:012d}.rows").open("wb")
        self._file.write(rows.tobytes())
        self.rows += len(rows)

    def close(self) -> None:
        """Make every row so far survive a power cut. The next `append` starts a new file."""
        if self._file is not None:
            file, self._file = self._file, None
            with file:
                file.flush()
                os.fsync(file.fileno())

    def rewind(self, rows: int) -> None:
        """Go back to a checkpoint, dropping the files that were begun after it."""
        for first, path in self._segments():
            if first >= rows:
                path.unlink()
        self.rows = rows

    def check(self, start: int, end: int) -> None:
        """Require that the rows from `start` up to `end` are on disk."""
        for first, path in self._segments():
            if first <= start:
                start = max(start, first + path.stat().st_size // self._row.itemsize)
        if start < end:
            raise TfrlError(f"The replay in {self.folder} lacks row {start}: a file is missing or cut short.")

    def read(self, start: int) -> Iterator[np.ndarray]:
        """The rows from number `start` on, a file at a time."""
        for first, end, path in self._ranges():
            if end > start:
                skip = max(start - first, 0)
                yield np.fromfile(path, self._row, end - first - skip, offset=skip * self._row.itemsize)

    def forget(self, before: int) -> None:
        """Delete the files that hold only earlier rows."""
        for _, end, path in self._ranges():
            if end <= before:
                path.unlink()

    def _segments(self) -> list[tuple[int, Path]]:
        return sorted((int(path.stem), path) for path in self.folder.glob("*.rows"))

    def _ranges(self) -> list[tuple[int, int, Path]]:
        segments = self._segments()
        ends = [first for first, _ in segments[1:]] + [self.rows]
        return [(first, end, path) for (first, path), end in zip(segments, ends, strict=False)]
