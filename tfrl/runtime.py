"""Getting the process ready: the renderer, the libraries and the memory allocator."""

import contextlib
import ctypes
import functools
import importlib
import importlib.metadata
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tfrl import renderer
from tfrl.errors import TfrlError

# Reverb's wheel is linked against one TensorFlow minor version, and dm_control needs one MuJoCo. Neither says so.
_COMPATIBLE = {"tensorflow": "2.15", "tensorflow-probability": "0.23", "tf-agents": "0.19", "dm-reverb": "0.14"}
_COMPATIBLE |= {"numpy": "1", "dm-control": "1.0.54", "mujoco": "4.2"}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@functools.cache
def prepare() -> None:
    """Import the libraries quietly, and in an order that works."""
    check_versions()
    _reuse_freed_memory()
    with quiet(), ThreadPoolExecutor(1) as pool:
        probe = pool.submit(renderer.find)
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        importlib.import_module("absl.logging").set_verbosity("error")
        # TF-Agents may import dm_control, which settles on a renderer as it loads.
        probe.result()
        renderer.activate()
        importlib.import_module("tf_agents")


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hold back what Python and native code write to standard error, unless the block fails."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as held, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)


def import_path() -> dict[str, str]:
    """The variable that lets a child process import what this one can."""
    return {"PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path)}


def check_versions() -> dict[str, str]:
    """Returns the versions of the libraries that only work together."""
    found = {name: _version(name) for name in _COMPATIBLE}
    wrong = [
        f"{name} {version}" for name, version in found.items() if not f"{version}.".startswith(f"{_COMPATIBLE[name]}.")
    ]
    if wrong:
        pins = " ".join(f"'{name}=={prefix}.*'" for name, prefix in _COMPATIBLE.items())
        raise TfrlError(f"tfrl does not work with {', '.join(wrong)}. Repair it with:\n  pip install {pins}")
    return found


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "missing"


def _reuse_freed_memory() -> None:
    # glibc hands large blocks back to the kernel, so each update would fault its activations in again.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
