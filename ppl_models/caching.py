"""Keeping compiled code between runs, in JAX's persistent cache."""

import atexit
import os
import warnings
import zlib
from pathlib import Path

import platformdirs

MOST_BYTES = 2**28  # older entries are dropped; a check of all four models takes about a twentieth


def keep_compiled(folder: str | os.PathLike[str] | None = None) -> Path | None:
    """From now on, keep what JAX compiles on disk, so that later processes need not compile it.

    It goes under `folder`, or else under PPL_MODELS_CACHE or your user's cache folder. Without
    either of the first two, a cache that JAX already has is left in place. This sets JAX's options
    for the whole process. It returns the cache's folder, or None if that cannot be used, and then
    everything works as before.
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
        _weed(path)
    except OSError:
        return None
    atexit.register(_seal, path)
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()
    return path


def _checksum(entry: Path) -> bytes:
    return b"%d" % zlib.crc32(entry.read_bytes())


def _seal(path: Path) -> None:
    """Note a checksum for each new entry. JAX's own has none if zstandard is installed."""
    try:
        for entry in path.glob("*-cache"):
            if not (seal := entry.with_name(f"{entry.name}.crc")).exists():
                seal.write_bytes(_checksum(entry))
    except OSError:  # read-only, or full
        return


def _weed(path: Path) -> None:
    """Drop old entries, and damaged ones, which JAX would never replace."""
    room = MOST_BYTES
    for entry in sorted(path.glob("*-cache"), key=lambda entry: -entry.stat().st_mtime):
        room -= entry.stat().st_size
        seal = entry.with_name(f"{entry.name}.crc")
        if room < 0 or (seal.exists() and seal.read_bytes() != _checksum(entry)):
            entry.unlink(missing_ok=True)
            seal.unlink(missing_ok=True)
