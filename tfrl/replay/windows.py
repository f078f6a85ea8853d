"""From windows of rows to a batch. The mirror and the Reverb stream both come through here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfrl.batch import Batch, Observation
from tfrl.envs.environment import unwrap
from tfrl.losses.returns import n_step_return
from tfrl.replay.rows import FRAME

# Given a field and positions [B, T] within each window, returns the values [B, T, ...].
Reader = Callable[[str, tf.Tensor], tf.Tensor]


@dataclass(frozen=True)
class Windows:
    """A transition's window: the `frame_stack` rows up to its observation, then `n_step` rows.

    Rows from other episodes may lie at either end. Their ages give them away, and they are never read into a batch.
    """

    row: np.dtype
    frame_stack: int
    n_step: int
    discount: float

    @property
    def length(self) -> int:
        return self.frame_stack + self.n_step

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

    def assemble(self, read: Reader, batch_size: int) -> Batch:
        now = tf.fill([batch_size, 1], tf.constant(self.frame_stack - 1, tf.int64))
        ahead = now + 1 + tf.range(self.n_step, dtype=tf.int64)
        ages = read("age", ahead)
        reward, discount, steps = n_step_return(read("reward", ahead), read("discount", ahead), ages > 0, self.discount)
        age, steps = ages[:, :1] - 1, steps[:, None]
        return Batch(
            observation=self._stack(read, now, age),
            action=read("action", now + 1)[:, 0],
            reward=reward,
            discount=discount,
            next_observation=self._stack(read, now + steps, age + steps),
            weight=tf.ones(batch_size),
        )

    def assemble_packed(self, data: tf.Tensor) -> Batch:
        """The batch for whole windows, given as uint8 [B, length, row size]."""
        fields = self.unpack(data)
        return self.assemble(lambda name, at: tf.gather(fields[name], at, batch_dims=1), data.shape[0])

    def _stack(self, read: Reader, newest: tf.Tensor, age: tf.Tensor) -> Observation:
        # Early in an episode its first frame fills the stack.
        positions = newest - tf.minimum(tf.range(self.frame_stack - 1, -1, -1, dtype=tf.int64), age)
        names = [name for name in self.fields if name.startswith(FRAME)]
        return unwrap({name.removeprefix(FRAME): _join(read(name, positions)) for name in names})


def _join(frames: tf.Tensor) -> tf.Tensor:
    """From [B, T, ..., C] to [B, ..., T * C]."""
    batch, count, *inner, channels = frames.shape
    return tf.reshape(_frames_inside_pixels(frames) if inner else frames, [batch, *inner, count * channels])


@tf.function(jit_compile=True, autograph=False)  # On a CPU, XLA's transpose is four times as fast as TensorFlow's.
def _frames_inside_pixels(frames: tf.Tensor) -> tf.Tensor:
    return tf.transpose(frames, [0, 2, 3, 1, 4])
