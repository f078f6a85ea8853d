"""Recording an episode as a GIF."""

import io
import math
import time

import numpy as np
from PIL import Image

from tfrl.envs.environment import Environment

_SIDE = 160
_MOST_FRAMES = 128


class Video:
    """Keeps evenly spaced frames, so that a long episode takes no more memory than a short one."""

    def __init__(self) -> None:
        self.frames: list[Image.Image] = []
        self.seconds = 0.0  # Spent on capturing.
        self._stride, self._seen = 1, 0

    def capture(self, env: Environment) -> None:
        start = time.perf_counter()
        if self._seen == 0:  # With a known length, no frame is drawn only to be dropped.
            self._stride = max(math.ceil(env.agent_steps_in(env.source.episode_steps) / _MOST_FRAMES), 1)
        if self._seen % self._stride == 0 and (picture := picture_of(env)) is not None:
            frame = Image.fromarray(picture)
            frame.thumbnail((2 * _SIDE, _SIDE))
            self.frames.append(frame)
            if len(self.frames) > _MOST_FRAMES:
                self.frames, self._stride = self.frames[::2], 2 * self._stride
        self._seen += 1
        self.seconds += time.perf_counter() - start

    def gif(self) -> bytes:
        first, *rest = (frame.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE) for frame in self.frames)
        data = io.BytesIO()
        first.save(data, "GIF", save_all=True, append_images=rest, duration=80, loop=0, optimize=False)
        return data.getvalue()


def picture_of(env: Environment) -> np.ndarray | None:
    scene = env.source.render(_SIDE)
    if scene is not None:
        return scene
    camera = next((frame for frame in env.frame.values() if frame.ndim == 3), None)
    return None if camera is None else as_rgb(camera)


def as_rgb(frames: np.ndarray) -> np.ndarray:
    """Frames of 1, 3 or 4 channels, with 3."""
    return frames[..., :3] if frames.shape[-1] >= 3 else np.repeat(frames, 3, axis=-1)
