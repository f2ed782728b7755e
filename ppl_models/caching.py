"""Keeping compiled code between runs, in JAX's persistent cache."""

import atexit
import contextlib
import os
import warnings
import zlib
from pathlib import Path

import platformdirs

# Past this size the oldest entries are dropped. A check of all four models takes about a twentieth.
MAX_CACHE_BYTES = 2**28


def keep_compiled(folder: str | os.PathLike[str] | None = None) -> Path | None:
    """From now on, keep what JAX compiles on disk, so that later processes need not compile it.

    This sets JAX's options for the whole process. The cache is held to 256 MB, and damaged entries
    are dropped. Whoever can write to it can run code as you, so do not share it.

    Parameters
    ----------
    folder : str or path, optional
        The folder under which the cache goes. By default it is the environment variable
        PPL_MODELS_CACHE. Without that, a cache that JAX already has is left in place, and
        otherwise your user's cache folder is used.

    Returns
    -------
    Path or None
        The cache's own folder, or None if it cannot be used. Everything then works as before.
    """
    import jax  # here, since the command imports this module before it has read its options
    from jax.experimental.compilation_cache import compilation_cache

    # JAX then compiles for itself, so nothing is lost but time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    folder = folder or os.environ.get("PPL_MODELS_CACHE")
    if not folder and (existing := jax.config.values["jax_compilation_cache_dir"]):
        return Path(existing)
    path = Path(folder or platformdirs.user_cache_dir("ppl-models")).expanduser() / "compiled"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)  # whoever can write here can run code
        _drop_old_and_damaged(path)
    except OSError:
        return None
    atexit.register(_seal_new_entries, path)
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()
    return path


def _seal_of(entry: Path) -> Path:
    """The file with an entry's checksum. JAX's own format has none if zstandard is installed."""
    return entry.with_name(f"{entry.name}.crc")


def _checksum(content: bytes) -> bytes:
    # Earlier releases wrote the bare number, also of entries that were cut short.
    return b"whole %d" % zlib.crc32(content)


def _seal_if_whole(entry: Path) -> None:
    """Seal an entry or drop it. JAX writes in place, so a full disk or a kill leaves a part."""
    from jax._src.compilation_cache import decompress_executable  # JAX has no public reader

    content = entry.read_bytes()
    try:
        is_whole = bool(decompress_executable(content))
    except Exception:  # zlib, zstd and zstandard each have an error of their own
        is_whole = False
    if is_whole:
        _seal_of(entry).write_bytes(_checksum(content))
    else:
        _drop(entry)


def _seal_new_entries(path: Path) -> None:
    for entry in path.glob("*-cache"):
        # The disk may be read-only or full, and another process may have dropped the entry.
        with contextlib.suppress(OSError, ImportError):
            if not _seal_of(entry).exists():
                _seal_if_whole(entry)


def _drop_old_and_damaged(path: Path) -> None:
    """JAX would never replace a damaged entry, and would compile that code in every run."""
    room = MAX_CACHE_BYTES
    for entry in sorted(path.glob("*-cache"), key=lambda entry: -entry.stat().st_mtime):
        room -= entry.stat().st_size
        seal = _seal_of(entry)
        if room < 0 or (seal.exists() and seal.read_bytes() != _checksum(entry.read_bytes())):
            _drop(entry)
    _seal_new_entries(path)  # those of a process that was killed before it could seal them


def _drop(entry: Path) -> None:
    entry.unlink(missing_ok=True)
    _seal_of(entry).unlink(missing_ok=True)
