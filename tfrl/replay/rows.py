"""The unit of storage: one row for each observation, so that each frame is stored once.

A row holds a frame, its age in the episode, and the action, reward and discount that led to it.
An episode's first row has age 0, and nothing led to it. Every other row ends one transition.
"""

from collections.abc import Mapping

import numpy as np
from dm_env import specs

FRAME = "frame/"  # Before the name of each entry of the observation.


def row_dtype(frame_spec: Mapping[str, specs.Array], action_spec: specs.Array) -> np.dtype:
    return np.dtype(
        [
            ("age", np.int64),
            ("reward", np.float32),
            ("discount", np.float32),
            ("action", action_spec.dtype, action_spec.shape),
            *((FRAME + name, spec.dtype, spec.shape) for name, spec in frame_spec.items()),
        ]
    )


def as_bytes(rows: np.ndarray) -> np.ndarray:
    """[R] rows as uint8 [R, row size]: one array to send to Reverb and to the device, however many fields there are."""
    return rows.view(np.uint8).reshape(len(rows), rows.dtype.itemsize)
