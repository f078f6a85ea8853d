"""What the learner's device is, and how to compile for it."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.client import device_lib
from tensorflow.python.ops import control_flow_util

from tfrl import memory
from tfrl.runtime import quiet

PRECISIONS = ("auto", "float32", "bfloat16")


def start(pixels: bool) -> None:
    """Start TensorFlow's runtime. Its threads are fixed from then on, for the rest of the process."""
    if not pixels and len(os.sched_getaffinity(0)) <= 2:
        # Two Q heads already fill two cores, and splitting their small products costs more than it gains.
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(1)
    with quiet():  # XLA announces its first compilation, whatever the log level.
        _double(tf.zeros([]))


@tf.function(jit_compile=True, autograph=False)
def _double(x: tf.Tensor) -> tf.Tensor:
    return x + x


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def shares_cores() -> bool:
    """Whether the learner is on a CPU that could do something else at the same time."""
    return not has_gpu() and len(os.sched_getaffinity(0)) > 1


def describe() -> str:
    return _gpu_details().get("device_name", "GPU") if has_gpu() else "CPU"


def wants_aligned_channels(dtype: tf.DType) -> bool:
    """Tensor cores convolve only channel counts that 8 divides. Without them a stack of 9 takes three times as long."""
    return dtype == tf.bfloat16 and has_gpu()


def free_bytes() -> int:
    """Memory that the device can still give to this process."""
    limits = [d.memory_limit for d in device_lib.list_local_devices() if d.device_type == "GPU"] if has_gpu() else []
    return limits[0] if limits else memory.free_bytes()


def compute_dtype(precision: str) -> tf.DType:
    """The type that convolutions learn in. `auto` means bfloat16 where the hardware multiplies it natively."""
    if precision == "auto":
        precision = "bfloat16" if _has_bfloat16() else "float32"
    return tf.as_dtype(precision)


def program(function: Callable[..., Any], signature: Sequence[Any] | None, tiny: bool = False) -> Any:
    """Make one graph of `function`: an XLA program on a GPU, and oneDNN kernels, which are faster, on a CPU.

    A `tiny` network's operations take less time than dispatching them does, so there XLA wins on a CPU too.
    """
    return tf.function(function, input_signature=signature, jit_compile=tiny or has_gpu(), autograph=False)


def materialized(x: tf.Tensor) -> tf.Tensor:
    """`x`, which XLA must compute in full and not fuse into what follows. The barrier has no gradient."""
    if x.dtype.is_floating or not control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()):
        return x
    return tf.ensure_shape(xla.optimization_barrier(x)[0], x.shape)


def flat_caller(function: Any) -> Callable[..., list[tf.Tensor]]:
    """Call a program on flat arrays, without the argument binding that costs more than a small network does."""
    concrete = function.get_concrete_function()
    inference, captured = concrete._inference_function, concrete.captured_inputs  # TensorFlow is pinned.
    return lambda *arrays: inference.call_flat(*map(tf.constant, arrays), *captured)


def _gpu_details() -> dict[str, Any]:
    return tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0])


@functools.cache
def _has_bfloat16() -> bool:
    if has_gpu():
        return _gpu_details().get("compute_capability", (0, 0)) >= (8, 0)
    from tensorflow.python.util import _pywrap_util_port

    return _pywrap_util_port.IsMklEnabled() and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
