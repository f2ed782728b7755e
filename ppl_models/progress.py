"""A line that says what is being done, and whose clock runs on while JAX compiles."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from tqdm import tqdm

TICK_SECONDS = 0.5


@contextlib.contextmanager
def status_line(shown: bool | None = None) -> Iterator[Callable[[str], None]]:
    """Gives a function that sets the line's text. By default, terminals and notebooks show it."""
    if shown is None:
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        shown = in_notebook or bool(sys.stderr and sys.stderr.isatty())
    line = tqdm(bar_format="[{elapsed}] {desc}", disable=not shown, leave=False)
    done = threading.Event()

    def tick() -> None:
        while not done.wait(TICK_SECONDS):
            line.refresh()

    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield line.set_description_str
    finally:
        done.set()
        clock.join()
        line.close()
