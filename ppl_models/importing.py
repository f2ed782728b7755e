"""Importing large libraries without waiting for Python's garbage collector."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A `with` block for a slow import.

    JAX, pandas and Matplotlib make many objects as they load, and no garbage. Yet the collector
    would spend a fifth of the time going through them.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # This pair makes the new objects count as old, so that they are not gone through next.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
