"""From windows of rows to a batch. The mirror and the Reverb stream both come through here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfrl.batch import Batch, Future, Horizon, Observation
from tfrl.envs.environment import unwrap
from tfrl.losses.returns import n_step_return, steps_reached
from tfrl.replay.rows import FRAME

# Given a field and positions [..., B, T] within each window, returns the values [..., B, T, ...].
Reader = Callable[[str, tf.Tensor], tf.Tensor]


@dataclass(frozen=True)
class Windows:
    """A transition's window: the `frame_stack` rows up to its observation, then `ahead` rows.

    Rows from other episodes may lie at either end. Their ages give them away, and they are never read into a batch.

    Args:
        ahead: The most steps that a target or an objective looks ahead.
        future_steps: K, the steps whose observations and actions a batch carries.
        blank_start: Zeros stand in for frames before an episode's first. Otherwise that frame does.
    """

    row: np.dtype
    frame_stack: int
    ahead: int
    future_steps: int = 0
    blank_start: bool = False

    @property
    def length(self) -> int:
        return self.frame_stack + self.ahead

    @property
    def fields(self) -> tuple[str, ...]:
        return self.row.names or ()

    def unpack(self, data: tf.Tensor) -> dict[str, tf.Tensor]:
        """Split rows given as uint8 [..., row size] into their fields."""
        fields = {}
        for name in self.fields:
            field, start = self.row[name], self.row.fields[name][1]  # type: ignore[index]
            raw, width = data[..., start : start + field.itemsize], field.base.itemsize
            shape = [*(-1 if size is None else size for size in data.shape[:-1]), *field.shape]
            fields[name] = (
                tf.bitcast(tf.reshape(raw, [*shape, width]), field.base) if width > 1 else tf.reshape(raw, shape)
            )
        return fields

    def assemble(self, read: Reader, batch_size: int, horizon: Horizon) -> Batch:
        now = tf.fill([batch_size, 1], tf.constant(self.frame_stack - 1, tf.int64))
        ahead = now + 1 + tf.range(self.ahead, dtype=tf.int64)
        ages, discounts = read("age", ahead), read("discount", ahead)
        reward, discount, steps = n_step_return(read("reward", ahead), discounts, ages > 0, *horizon)
        age, steps = ages[:, :1] - 1, steps[:, None]
        future = None
        if self.future_steps:
            reached = steps_reached(discounts, ages > 0)[:, : self.future_steps]
            # A masked step repeats the last one that counts.
            offsets = tf.unstack(tf.cumsum(tf.cast(reached, tf.int64), axis=1)[..., None], axis=1)
            future = Future(
                self._stacks(read, [(now + offset, age + offset) for offset in offsets]),
                tf.stack([read("action", now + offset)[:, 0] for offset in offsets]),
                tf.transpose(reached),
            )
        return Batch(
            observation=self._stacks(read, [(now, age)]),
            action=read("action", now + 1)[:, 0],
            reward=reward,
            discount=discount,
            next_observation=self._stacks(read, [(now + steps, age + steps)]),
            weight=tf.ones(batch_size),
            future=future,
        )

    def assemble_packed(self, data: tf.Tensor, horizon: Horizon) -> Batch:
        """The batch for whole windows, given as uint8 [B, length, row size]."""
        fields = self.unpack(data)

        def read(name: str, at: tf.Tensor) -> tf.Tensor:
            members = tf.broadcast_to(tf.range(data.shape[0], dtype=tf.int64)[:, None], tf.shape(at))
            return tf.gather_nd(fields[name], tf.stack([members, at], axis=-1))

        return self.assemble(read, data.shape[0], horizon)

    def _stacks(self, read: Reader, moments: list[tuple[tf.Tensor, tf.Tensor]]) -> Observation:
        """The observations at some moments, one batch after the other. Each is a position and an age, both [B, 1]."""
        newest, age = (tf.stack(part) for part in zip(*moments, strict=True))
        back = tf.range(self.frame_stack - 1, -1, -1, dtype=tf.int64)
        positions, shown = newest - tf.minimum(back, age), back <= age if self.blank_start else None
        names = [name for name in self.fields if name.startswith(FRAME)]
        return unwrap({name.removeprefix(FRAME): _join(read(name, positions), shown) for name in names})


def _join(frames: tf.Tensor, shown: tf.Tensor | None) -> tf.Tensor:
    """From [K, B, T, ..., C] to [K * B, ..., T * C], with zeros where `shown`, [K, B, T], is false."""
    moments, batch, count, *inner, channels = frames.shape
    frames = (_frames_inside_pixels if inner else _blanked)(frames, shown)
    return tf.reshape(frames, [moments * batch, *inner, count * channels])


def _blanked(frames: tf.Tensor, shown: tf.Tensor | None) -> tf.Tensor:
    if shown is None:
        return frames
    return tf.where(
        tf.reshape(shown, [*shown.shape, *[1] * (frames.shape.rank - 3)]), frames, tf.zeros([], frames.dtype)
    )


@tf.function(jit_compile=True, autograph=False)  # On a CPU, XLA's transpose is four times as fast as TensorFlow's.
def _frames_inside_pixels(frames: tf.Tensor, shown: tf.Tensor | None) -> tf.Tensor:
    return tf.transpose(_blanked(frames, shown), [0, 1, 3, 4, 2, 5])
