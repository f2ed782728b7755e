"""Writing a file so that a failure leaves the earlier one intact."""

import contextlib
import glob
import os
import shutil
import time
import uuid
from pathlib import Path

from ppl_models.errors import InputError

LONGEST_SAVE = 3600  # seconds


def write_atomically(path: str | os.PathLike[str], *parts: bytes | memoryview) -> None:
    """Write beside `path` and then rename, which either happens whole or not at all."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: give the name of an ordinary file")
    stem = f".{target.name[:50]}"
    _remove_abandoned(target.parent, stem)
    partial = target.with_name(f"{stem}.{os.getpid()}.{uuid.uuid4().hex[:12]}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _remove_abandoned(folder: Path, stem: str) -> None:
    """What killed saves to this name left behind."""
    for partial in folder.glob(f"{glob.escape(stem)}.*.{'[0-9a-f]' * 12}.partial"):
        import psutil  # seldom needed

        with contextlib.suppress(OSError, ValueError):
            writing = psutil.pid_exists(int(partial.name.split(".")[-3]))
            if not writing or time.time() - partial.stat().st_mtime > LONGEST_SAVE:
                partial.unlink()


def is_same_file(one: str, other: str) -> bool:
    """By the files themselves where both exist, since names can differ in case or be links."""
    one, other = (os.path.realpath(os.path.expanduser(name)) for name in (one, other))
    return os.path.samefile(one, other) if all(map(os.path.exists, (one, other))) else one == other
