"""Writing a file so that a failure loses neither the earlier file nor the new one."""

import contextlib
import glob
import itertools
import os
import shutil
import time
import uuid
from pathlib import Path

from ppl_models.errors import InputError

# A partial file that is older than this was abandoned, whatever process has its number now.
LONGEST_SAVE_SECONDS = 3600

# A virus scanner or a backup program holds a file for a moment, so a refused rename is tried again.
SECONDS_BEFORE_RETRIES = (0.05, 0.15, 0.3, 0.5)


class ReplaceRefusedError(PermissionError):
    """A new file was written whole, but could not take the place of the old one. It is `kept`."""

    kept: Path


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
        _replace(partial, target)
    except ReplaceRefusedError:
        raise
    except OSError as error:  # which names no file, or only the partial one
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _replace(partial: Path, target: Path) -> None:
    """Windows refuses to replace a file that another program has open, as Excel does."""
    for seconds in SECONDS_BEFORE_RETRIES:
        with contextlib.suppress(OSError):
            partial.replace(target)
            return
        time.sleep(seconds)
    try:
        partial.replace(target)
    except OSError as error:
        kept = _free_name_beside(target)
        shutil.copy(partial, kept)  # a copy, in case it is the partial file that is being held
        refused = ReplaceRefusedError(
            f"{target} could not be replaced ({error.strerror or error}), so the new file is "
            f"{kept}. Close any program that has the old one open, and give the new one its name"
        )
        refused.kept = kept
        raise refused from error


def _free_name_beside(target: Path) -> Path:
    """For fit.nc, the first of fit.new.nc, fit.new-2.nc and so on that is not taken."""
    endings = itertools.chain(["new"], (f"new-{number}" for number in itertools.count(2)))
    names = (beside(target, ending) for ending in endings)
    return next(name for name in names if not name.exists())


def beside(path: str | os.PathLike[str], ending: str) -> Path:
    """The name of a companion file: fit.nc with the ending "new" gives fit.new.nc."""
    path = Path(path)
    return path.with_name(f"{path.stem}.{ending}{path.suffix}")


def _remove_abandoned(folder: Path, stem: str) -> None:
    """Remove the partial files that killed saves to this name left behind."""
    for partial in folder.glob(f"{glob.escape(stem)}.*.{'[0-9a-f]' * 12}.partial"):
        import psutil  # seldom needed

        with contextlib.suppress(OSError, ValueError):
            writer_is_alive = psutil.pid_exists(int(partial.name.split(".")[-3]))
            if not writer_is_alive or time.time() - partial.stat().st_mtime > LONGEST_SAVE_SECONDS:
                partial.unlink()


def is_same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    """Whether two names lead to one file. They can differ in case, or be links, and still do."""
    one, other = (os.path.realpath(os.path.expanduser(name)) for name in (one, other))
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return one == other
