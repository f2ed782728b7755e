"""How much memory this process may use, which in a container is less than the machine has."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

# Linux limits memory by control groups, as Docker, Kubernetes, Slurm and JupyterHub all use. The
# first path lists this process's groups, and the second holds their settings.
OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS_FOLDER = Path("/sys/fs/cgroup")


class Room(NamedTuple):
    """An amount of memory, and the words for whose it is."""

    n_bytes: int
    holder: str


def on_host() -> Room:
    """The machine's memory, or its container's limit if that is less."""
    rooms = [Room(psutil.virtual_memory().total, "the machine has")]
    for file in _limit_files():
        # A group that has no limit has no such file, or has the word "max" in it.
        with contextlib.suppress(OSError, ValueError):
            rooms.append(Room(int(file.read_text()), "its container allows"))
    return min(rooms)


def _limit_files() -> Iterator[Path]:
    """Where the limits of this process's group, and of all the groups around it, may be."""
    try:
        lines = OWN_GROUPS.read_text().splitlines()
    except OSError:  # Only Linux has them.
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:  # version 2 of control groups
                yield GROUPS_FOLDER / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield GROUPS_FOLDER / "memory" / folder / "memory.limit_in_bytes"
