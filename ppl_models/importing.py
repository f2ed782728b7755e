"""Importing large libraries without waiting for Python's garbage collector."""

import contextlib
import gc
from collections.abc import Iterator

# More than a quick import makes, and more than Python itself may have frozen as it started.
MANY_OBJECTS = 10_000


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
        # This pair makes the new objects count as old, so that they are not gone through next. It
        # would also thaw any that the program has frozen for itself.
        if gc.get_count()[0] > MANY_OBJECTS and gc.get_freeze_count() < MANY_OBJECTS:
            gc.freeze()
            gc.unfreeze()
        gc.enable()
