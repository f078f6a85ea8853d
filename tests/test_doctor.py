import ctypes.util
import importlib.metadata
import json

import pytest
from test_runs import ROOT, run_python

from tfrl import TfrlError, checkup, device, runtime


def test_a_broken_renderer_is_named_and_the_rest_is_still_checked():
    done = run_python(ROOT / "launch/doctor.py", MUJOCO_GL="pencil")
    result = json.loads(done.stdout)
    assert (done.returncode, result["failed"]) == (1, ["renderer"])
    assert "apt-get install libegl1" in done.stderr
    assert "tensorflow 2.15" in result["versions"]["detail"]


@pytest.mark.parametrize(("backend", "library"), [("egl", "EGL"), ("osmesa", "OSMesa")])
def test_each_backend_draws_with_tensorflow_loaded(backend, library):
    if not ctypes.util.find_library(library):
        pytest.skip(f"{library} is not installed.")
    result = json.loads(run_python("-m", "tfrl.checkup", "Renderer", MUJOCO_GL=backend).stdout)
    assert result["ok"]
    assert result["detail"].startswith(backend)


@pytest.mark.parametrize(
    ("package", "found"), [("tensorflow", "2.16.1"), ("numpy", "2.1.0"), ("mujoco", "4.20.0"), ("dm-reverb", "missing")]
)
def test_a_wrong_version_comes_with_the_command_that_repairs_it(monkeypatch, package, found):
    real = importlib.metadata.version

    def version(name):
        return real(name) if name != package else real("no-such-package") if found == "missing" else found

    monkeypatch.setattr(importlib.metadata, "version", version)
    with pytest.raises(TfrlError, match=f"(?s)work with {package} {found}.*pip install .*'{package}=="):
        runtime.check_versions()


def test_a_gpu_that_tensorflow_cannot_use_is_named(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Some card'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(device, "has_gpu", lambda: False)
    with pytest.raises(TfrlError, match=r"pip install '\.\[gpu\]'"):
        checkup.gpu()


def test_a_crash_is_reported(tmp_path, monkeypatch):
    (tmp_path / "tensorflow.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGILL)")
    monkeypatch.syspath_prepend(tmp_path)
    assert "AVX" in checkup._in_a_child("GPU")["detail"]
