"""The replay table's copy on the learner's device, sampled inside the compiled update."""

import tensorflow as tf

from tfrl.batch import Batch, Horizon
from tfrl.replay.rows import FRAME
from tfrl.replay.windows import Windows
from tfrl.rng import Rng, counter


class Mirror:
    """A ring of the newest `capacity` rows, and an index of the rows that end a transition.

    Rows and transitions are numbered from the first one inserted, and stored at their number modulo the capacity.
    """

    def __init__(self, windows: Windows, capacity: int) -> None:
        self._windows, self._capacity = windows, capacity
        self._ring = {}
        for name in windows.fields:
            shape, dtype = [capacity, *windows.row[name].shape], windows.row[name].base
            # Frames are only read once written, and memory that is never touched costs nothing.
            empty = tf.raw_ops.Empty(shape=shape, dtype=dtype, init=not name.startswith(FRAME))
            self._ring[name] = tf.Variable(empty, trainable=False)
        self._rows, self._transitions = counter(), counter()
        # For each row, the transitions up to it; for each transition, its row. A spare slot takes unwanted writes.
        self._transitions_through = tf.Variable(tf.zeros(capacity, tf.int64), trainable=False)
        self._row_of_transition = tf.Variable(tf.zeros(capacity + 1, tf.int64), trainable=False)

    def insert(self, data: tf.Tensor) -> None:
        """Append at most `capacity` rows, given as uint8 [R, row size]."""
        fields = self._windows.unpack(data)
        count = tf.shape(data, tf.int64)[0]
        rows = self._rows + tf.range(count)
        ends_transition = fields["age"] > 0
        through = self._transitions + tf.cumsum(tf.cast(ends_transition, tf.int64))
        slots = rows % self._capacity
        for name, values in fields.items():
            write(self._ring[name], slots, values)
        write(self._transitions_through, slots, through)
        write(self._row_of_transition, tf.where(ends_transition, (through - 1) % self._capacity, self._capacity), rows)
        self._rows.assign_add(count)
        self._transitions.assign(through[-1])

    def clear(self) -> None:
        self._rows.assign(0)
        self._transitions.assign(0)

    def start_at(self, row: int) -> None:
        """Before any insert: give the first row this number."""
        self._rows.assign(row)

    def span(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The first transition whose whole window is in the ring, and the one after the last."""
        rows, stack = self._rows.read_value(), self._windows.frame_stack
        first = tf.where(rows > self._capacity, self._through(rows - self._capacity + stack - 1), 0)
        return first, self._through(rows - self._windows.ahead)

    def rows_of(self, transitions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._row_of_transition, transitions % self._capacity)

    def draw(self, batch_size: int, rng: Rng) -> tf.Tensor:
        """The numbers of the rows that end some uniformly drawn transitions."""
        first, end = self.span()
        return self.rows_of(rng.integers([batch_size], first, tf.maximum(end, first + 1), tf.int64))

    def batch(self, rows: tf.Tensor, horizon: Horizon) -> Batch:
        starts = rows[:, None] - self._windows.frame_stack
        return self._windows.assemble(
            lambda name, at: tf.gather(self._ring[name], (starts + at) % self._capacity), rows.shape[0], horizon
        )

    def _through(self, row: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._transitions_through, row % self._capacity)


def write(variable: tf.Variable, slots: tf.Tensor, values: tf.Tensor) -> None:
    """Set some entries in place, without reading the variable back."""
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=slots, updates=values)
