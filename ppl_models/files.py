"""Writing a file so that a failure leaves the earlier one intact."""

import os
import shutil
import uuid
from pathlib import Path

from ppl_models.errors import InputError


def write_atomically(path: str | os.PathLike[str], data: bytes | memoryview) -> None:
    """Write beside `path` and then rename, which either happens whole or not at all."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: give the name of an ordinary file")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
