"""`tfrl doctor`. Each check has a process of its own, since a broken library may crash the one that loads it."""

import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tfrl import renderer, runtime
from tfrl.errors import TfrlError
from tfrl.training.console import say

_SECONDS = 300  # A GPU's driver may first have to compile TensorFlow's kernels.
_EXTRAS = {"atari": "ale_py", "video": "cv2", "plots": "matplotlib", "reports": "rliable", "cluster": "ray"}
_REINSTALL = "Install tfrl again, into a fresh Python 3.11 environment."


def versions() -> str:
    found = ", ".join(f"{name} {version}" for name, version in runtime.check_versions().items())
    if not importlib.util.find_spec("pkg_resources"):
        raise TfrlError("TensorBoard cannot start without pkg_resources. Run: pip install 'setuptools<81'")
    return found


def extras() -> str:
    missing = ",".join(extra for extra, module in _EXTRAS.items() if not importlib.util.find_spec(module))
    return (
        f"Optional features are off. To add them, run in tfrl's checkout: pip install '.[{missing}]'"
        if missing
        else "All installed"
    )


def gpu() -> str:
    runtime.prepare()
    import tensorflow as tf

    from tfrl import device

    if not device.has_gpu() and _driver_lists_a_gpu() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        raise TfrlError(
            "The driver has a GPU that TensorFlow cannot use. In tfrl's checkout, run: pip install '.[gpu]'"
        )
    dtype = device.compute_dtype("auto")
    device.program(lambda x: tf.nn.conv2d(x, x, 1, "SAME"), None)(tf.ones([8, 8, 8, 8], dtype)).numpy()
    found = device.describe() if device.has_gpu() else "None, so prefer the _small configs"
    return f"{found}. {device.free_bytes() / 1e9:.1f} GB are free, and convolutions learn in {dtype.name}"


def rendering() -> str:
    runtime.prepare()  # Mesa and TensorFlow each bring an LLVM, so draw with both loaded.
    from tfrl.envs.environment import Environment, EnvironmentConfig

    with contextlib.closing(Environment("dmc:cartpole-swingup", EnvironmentConfig(pixels=True))) as env:
        env.reset(0)
        start = time.perf_counter()
        for _ in range(10):
            env.step(env.middle_action())
        milliseconds = (time.perf_counter() - start) * 100
        if not env.observation.any():
            raise TfrlError("Frames come out black. Install libosmesa6, and set MUJOCO_GL=osmesa.")
    return "{}, {}, {:.1f} ms for a frame of 84x84".format(*renderer.find(), milliseconds)


def reverb() -> str:
    runtime.prepare()
    import numpy as np
    from dm_env import specs

    from tfrl.replay.rows import row_dtype
    from tfrl.replay.table import Table
    from tfrl.replay.windows import Windows

    number = specs.Array((1,), np.float32)
    rows = np.zeros(4, row_dtype({"state": number}, number))
    rows["age"] = range(len(rows))
    with contextlib.closing(Table(Windows(rows.dtype, 1, 1), 10, deadline_seconds=20)) as table:
        table.insert(rows)
        next(table.stream(2))
    return "A server starts, keeps to loopback, and gives back what it is sent"


_CHECKS = {"Versions": versions, "Extras": extras, "GPU": gpu, "Renderer": rendering, "Reverb": reverb}


def run() -> dict[str, Any]:
    results = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for name, result in zip(_CHECKS, pool.map(_in_a_child, _CHECKS), strict=True):
            say(f"{name:10}{'ok' if result['ok'] else 'FAILED':8}" + result["detail"].replace("\n", "\n" + " " * 18))
            results[name.lower()] = result
    return {"failed": [name for name, result in results.items() if not result["ok"]], **results}


def _in_a_child(name: str) -> dict[str, Any]:
    command, variables = [sys.executable, "-P", "-m", __name__, name], {**os.environ, **runtime.import_path()}
    try:
        child = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return {"ok": False, "detail": f"It gave no answer in {_SECONDS} s. {_REINSTALL}"}
    if child.returncode == 0:
        return json.loads(child.stdout.splitlines()[-1])
    if child.returncode == -signal.SIGILL:
        return {
            "ok": False,
            "detail": "TensorFlow needs a processor with AVX. In a virtual machine, pass that through.",
        }
    cause = signal.strsignal(-child.returncode) if child.returncode < 0 else child.stderr.strip().rpartition("\n")[2]
    return {"ok": False, "detail": f"{cause}\n{_REINSTALL}"}


def _driver_lists_a_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and subprocess.run([tool, "-L"], capture_output=True).stdout.startswith(b"GPU")


def _report(name: str) -> dict[str, Any]:
    try:
        return {"ok": True, "detail": _CHECKS[name]()}
    except TfrlError as error:
        return {"ok": False, "detail": error.message}


if __name__ == "__main__":
    print(json.dumps(_report(sys.argv[1])))
