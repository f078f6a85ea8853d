"""The least time that each part of a run could take on this machine."""

import functools
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfrl import device
from tfrl.envs.environment import Environment


def seconds(call: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(times))


@functools.cache
def empty_call() -> float:
    """Of a TensorFlow program, from Python."""
    call = device.flat_caller(device.program(lambda x: x + x, [tf.TensorSpec([])]))
    return seconds(lambda: call(1.0)[0].numpy(), 200)


def arithmetic(program: Any, period: int = 1) -> float:
    """A call, and its products at the rate of a large one. Branches are taken once in a `period`."""
    return empty_call() + _products(program.get_concrete_function().graph, period)


def simulator(env: Environment) -> float:
    """An agent step's physics and frame, one after another with warm caches."""

    def step() -> None:
        if any(env.source.step(action).last for _ in range(env.config.action_repeat)):
            env.source.reset(0)
        env.source.render(env.config.image_size) if env.observer.renders else env.source.observe()

    action = env.middle_action().astype(env.source.action_spec.dtype)
    env.source.reset(0)
    return seconds(step, 40)


def writing(folder: Path) -> float:
    """The folder's bytes, as one file that survives a power cut."""
    data = os.urandom(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()))

    def write() -> None:
        with tempfile.TemporaryFile(dir=folder.parent, buffering=0) as file:
            file.write(data)
            os.fsync(file.fileno())

    return seconds(write, 3)


def _products(graph: tf.Graph, period: int) -> float:
    total = 0.0
    for op in graph.get_operations():
        if op.type in ("If", "StatelessIf"):
            total += _products(op._true_graph, period) / period
        elif count := _multiplications(op):
            total += count / _rate(op.outputs[0].dtype)
    return total


def _multiplications(op: tf.Operation) -> int:
    if op.type == "MatMul":
        rows, inner = op.inputs[0].shape[:: -1 if op.get_attr("transpose_a") else 1]
        return rows * inner * op.outputs[0].shape[1]
    if op.type not in ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"):
        return 0
    maps = op.outputs[0] if op.type == "Conv2D" else op.inputs[2]
    kernel = op.outputs[0] if op.type == "Conv2DBackpropFilter" else op.inputs[1]
    return math.prod(maps.shape[:3]) * math.prod(kernel.shape)


@functools.cache
def _rate(dtype: tf.DType) -> float:
    """Multiplications a second."""
    x = tf.ones([1536, 1536], dtype)
    return 1536**3 / min(seconds(lambda: tf.matmul(x, x)[0, 0].numpy(), 1) for _ in range(5))
