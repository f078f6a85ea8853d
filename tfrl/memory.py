"""How much memory this process may still take."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # By controller, in versions 2 and 1.


def free_bytes() -> int:
    """What the machine has free, or less in a container or a cluster job, which is killed at a limit of its own."""
    used = psutil.Process().memory_info().rss
    return max(min([psutil.virtual_memory().available, *(limit - used for limit in _limits())]), 0)


def _limits() -> Iterator[int]:
    for _, controller, group in (line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()):
        for folder in (Path(group), *Path(group).parents) if controller in _LIMIT_FILES else ():
            path = _GROUPS / controller / folder.relative_to("/") / _LIMIT_FILES[controller]
            if path.is_file() and (limit := path.read_text().strip()).isdigit():
                yield int(limit)
