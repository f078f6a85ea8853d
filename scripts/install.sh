#!/bin/sh
# Sets up .venv in the checkout, and the system packages that it needs.
set -eu

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_library() {
    PATH="$PATH:/sbin:/usr/sbin" ldconfig -p | grep -qE "$1"
}

# Outside the checkout, where pyenv does not insist on the version in .python-version.
any_python() {
    (cd / && python3 "$@")
}

# EGL draws through a vendor's library: NVIDIA's on a GPU, or Mesa's in software.
if ! { has_library 'libEGL\.so\.1' && has_library 'libEGL_(mesa|nvidia)' && has_library 'libOpenGL\.so' &&
    any_python -c 'import ensurepip' 2>/dev/null; }; then
    echo "Installing OpenGL and Python's venv module from the system's packages."
    if command -v apt-get >/dev/null; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
            libegl1 libegl-mesa0 libgl1 libopengl0 libgl1-mesa-dri python3-venv
    elif command -v dnf >/dev/null; then
        as_root dnf install -y mesa-libEGL mesa-libGL mesa-dri-drivers libglvnd-opengl python3
    else
        echo "Install Mesa's EGL library and Python 3 with your package manager, then run this again." >&2
        exit 1
    fi
fi

# uv finds the Python that .python-version names, or downloads it.
any_python -m venv "$PWD/.tools"
.tools/bin/pip install --quiet --disable-pip-version-check uv
.tools/bin/uv venv --quiet --allow-existing --seed .venv
.tools/bin/uv pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt --editable '.[all,dev]'
