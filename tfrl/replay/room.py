"""Refusing a replay that cannot fit in memory, before the run begins."""

from collections.abc import Callable

import numpy as np

from tfrl import device, memory
from tfrl.errors import TfrlError
from tfrl.replay.items import ITEM_BYTES, stored_bytes


def check_room(steps: int, row_bytes: int, mirror_bytes: int, some_rows: Callable[[], np.ndarray]) -> None:
    """`some_rows` gives real ones, to see how well they compress."""

    def refuse(needed: float, free: int, kind: str) -> None:
        if needed > free:
            raise TfrlError(
                f"A replay of {steps:,} steps needs about {needed / 1e9:,.1f} GB of {kind}, at "
                f"{needed / steps / 1e3:,.1f} kB each, and {free / 1e9:,.1f} GB are free. Lower Replay.capacity "
                "or Environment.image_size" + (", or set Replay.mirror = False." if mirror_bytes else ".")
            )

    free = memory.free_bytes()
    if mirror_bytes and device.has_gpu():
        refuse(mirror_bytes, device.free_bytes(), "the GPU's memory")
    beside_the_table = row_bytes if mirror_bytes and not device.has_gpu() else 0
    if steps * (beside_the_table + row_bytes + ITEM_BYTES) > free:  # Only then is it worth stepping the environment.
        refuse(steps * (beside_the_table + stored_bytes(some_rows()) + ITEM_BYTES), free, "memory")
