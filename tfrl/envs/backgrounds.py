"""Moving backgrounds: generated, or from a folder of images and videos."""

import functools
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from tfrl.envs.contexts import BEYOND, TRAIN, Context
from tfrl.errors import TfrlError

_IMAGES, _VIDEOS = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif"}, {".mp4", ".avi", ".mov", ".mkv", ".webm"}
_MOST_FRAMES = 128
_HELD_OUT = 4  # Training leaves out one file in this many.
_STILL_ZOOM = 1.5  # A still picture is this much larger than the frame, which drifts over it.
_SPEED = 0.25  # Video frames for each simulator step, or for a still picture hundredths of its side.


class Background:
    """Fills in the pixels where nothing was drawn."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._files = folder, _find(folder) if folder else []

    def __call__(self, context: Context) -> None:
        self._context, self._file = context, self._pick(context) if self._files else None
        self._speeds = (_SPEED * (1 + np.abs(context.draw("background's speed", 2)))).tolist()
        self._starts = context.random("background's start").uniform(0, 1000, 2).tolist()
        self._clips: dict[int, np.ndarray] = {}

    def paint(self, frame: np.ndarray, step: int) -> None:
        side = len(frame)
        if side not in self._clips:
            self._clips[side] = _clip(self._file, side) if self._file else _generated(self._context, side)
        clip = self._clips[side]
        down, across = (start + speed * step for start, speed in zip(self._starts, self._speeds, strict=True))
        top, left = (_bounce(place * side / 100, clip.shape[1] - side) for place in (down, across))
        picture = clip[_bounce(down, len(clip) - 1), top : top + side, left : left + side]
        np.copyto(frame, picture, where=((frame[..., 0] | frame[..., 1] | frame[..., 2]) == 0)[..., None])

    def _pick(self, context: Context) -> Path:
        if context.split == TRAIN:
            files = _for_training(self._files)
            return files[context.number % len(files)]
        first = int(context.random("background's file").integers(len(self._files)))
        for path in itertools.chain(self._files[first:], self._files[:first]):
            if _fingerprint(path) not in context.seen:
                return path
        raise TfrlError(f"The run trained on every file in {self._folder}, so none can test it. Add others.")


def training_fingerprints(folder: Path, contexts: int) -> list[int]:
    """What tells the files that training shows, even once they are renamed or copied."""
    return sorted(map(_fingerprint, _for_training(_find(folder))[:contexts]))


def _find(folder: Path) -> list[Path]:
    found = sorted(p for p in folder.rglob("*") if p.suffix.lower() in _IMAGES | _VIDEOS and not p.name.startswith("."))
    if not found:
        raise TfrlError(f"{folder} holds no backgrounds. They can be {', '.join(sorted(_IMAGES | _VIDEOS))} files.")
    return found


def _for_training(files: list[Path]) -> list[Path]:
    return [path for i, path in enumerate(files) if i % _HELD_OUT != 1]


def _fingerprint(path: Path) -> int:
    with path.open("rb") as file:
        return zlib.crc32(file.read(1 << 16), path.stat().st_size % 2**32)


def _generated(context: Context, side: int) -> np.ndarray:
    """Random colours that run together. Beyond the range they are finer."""
    random = context.random("background")
    cells = random.integers(*((10, 15) if context.split == BEYOND else (3, 10)))
    colors = Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8))
    return np.asarray(colors.resize([round(side * _STILL_ZOOM)] * 2))[None]


@functools.lru_cache(128)
def _clip(path: Path, side: int) -> np.ndarray:
    """The middle square of a file's first frames: [T, S, S, 3]."""
    try:
        frames = _video(path) if path.suffix.lower() in _VIDEOS else _pictures(path)
        first = list(itertools.islice(frames, 2))
        size = side if len(first) > 1 else round(side * _STILL_ZOOM)
        chosen = itertools.chain(first, itertools.islice(frames, _MOST_FRAMES - 2))
        return np.stack([np.asarray(ImageOps.fit(frame, (size, size))) for frame in chosen])
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise TfrlError(f"The background {path} cannot be read ({error}). Replace or remove it.") from error


def _pictures(path: Path) -> Iterator[Image.Image]:
    with Image.open(path) as image:
        # A camera's JPEG may carry a preview as its second frame.
        for frame in itertools.islice(ImageSequence.Iterator(image), 1 if image.format == "MPO" else None):
            yield ImageOps.exif_transpose(frame).convert("RGB")


def _video(path: Path) -> Iterator[Image.Image]:
    try:
        import cv2
    except ImportError as error:
        raise TfrlError("Videos need OpenCV. In tfrl's checkout, run: pip install '.[video]'") from error
    capture = cv2.VideoCapture(str(path))
    if not capture.isOpened():
        raise ValueError("OpenCV cannot decode it")
    while (frame := capture.read()[1]) is not None:
        yield Image.fromarray(frame[..., ::-1])


def _bounce(place: float, last: int) -> int:
    """From 0 up to `last`, and back again."""
    return abs(int(place) % (2 * last) - last) if last else 0
