"""Finding an OpenGL backend that renders without a display."""

import functools
import os
import subprocess
import sys
from typing import NamedTuple

from tfrl.errors import TfrlError

_BACKENDS = ("egl", "osmesa")
_PROBE = """
import mujoco
from OpenGL import GL
with mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 16, 16) as renderer:
    renderer.render()
    print(GL.glGetString(GL.GL_RENDERER).decode())
"""


class Renderer(NamedTuple):
    backend: str | None  # None if nothing works.
    detail: str  # The device that draws, or why each backend failed.


@functools.cache
def find() -> Renderer:
    """The backend that MUJOCO_GL names, or else the first that works."""
    chosen = os.environ.get("MUJOCO_GL")
    failures = []
    for backend in [chosen] if chosen else _BACKENDS:
        # In a child process, because a broken driver may crash or hang, and a process cannot change its backend.
        command, variables = [sys.executable, "-P", "-c", _PROBE], {**os.environ, "MUJOCO_GL": backend}
        try:
            probe = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)
        except subprocess.TimeoutExpired:
            failures.append(f"  {backend}: no frame within a minute")
            continue
        if probe.returncode == 0:
            return Renderer(backend, probe.stdout.strip())
        failures.append(f"  {backend}: " + (probe.stderr.strip() or "crashed").splitlines()[-1])
    return Renderer(None, "\n".join(failures))


def activate() -> None:
    """Tell MuJoCo and dm_control which backend to load. Call it before importing either."""
    os.environ["MUJOCO_GL"] = find().backend or "off"
    # dm_control would hand every frame to a thread of its own, and wait for it.
    os.environ.setdefault("DISABLE_RENDER_THREAD_OFFLOADING", "1")


def require() -> None:
    if find().backend is None:
        raise TfrlError(
            f"No renderer works on this machine:\n{find().detail}\n"
            "Leave MUJOCO_GL unset and install one. On Debian or Ubuntu: apt-get install libegl1 libgl1-mesa-dri"
        )
