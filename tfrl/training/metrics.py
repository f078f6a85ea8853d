"""Averaging what updates report, and stopping at the first value that is not finite."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.errors import TfrlError


class Means:
    """A program returns its metrics as one vector, which is read late so that nothing waits for the device."""

    def __init__(self, updates: tf.Variable) -> None:
        self._updates = updates
        self._names: list[str] = []
        self._unread: list[tf.Tensor] = []
        self._totals: Any = 0.0
        self._counted = 0

    def pack(self, metrics: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Inside the program: the vector to return, and then to `add`."""
        self._names = list(metrics)
        return tf.stack([tf.cast(value, tf.float32) for value in metrics.values()])

    def add(self, packed: tf.Tensor) -> None:
        self._unread.append(packed)

    def read(self) -> None:
        unread, self._unread = self._unread, []
        for values in (tensor.numpy() for tensor in unread):
            if not np.isfinite(values).all():
                raise _diverged(self._names[np.argmin(np.isfinite(values))], self._updates)
            self._totals, self._counted = self._totals + values.astype(np.float64), self._counted + 1

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        self.read()
        means = dict(zip(self._names, self._totals / self._counted, strict=True)) if self._counted else {}
        self._totals, self._counted = 0.0, 0
        return means


def take_returns(finished: list[float]) -> dict[str, float]:
    """The mean return of the episodes that ended since the last call."""
    returns = finished[:]
    del finished[: len(returns)]  # Another thread may have added more.
    return {"train/return": float(np.mean(returns))} if returns else {}


def check_finite(variables: Iterable[tf.Variable], updates: tf.Variable) -> None:
    """A finite loss can still have a gradient that is not. Such weights must never be saved."""
    for variable in variables:
        if not np.isfinite(variable.numpy()).all():
            raise _diverged(f"The weight {variable.name}", updates)


def _diverged(what: str, updates: tf.Variable) -> TfrlError:
    return TfrlError(
        f"{what} is not finite at update {int(updates)}. Nothing was saved after that. "
        "Check the scale of the rewards and observations, or lower the learning rate."
    )
