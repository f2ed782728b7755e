"""A status line on stderr that says what is being done, and for how long it has gone on."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from tqdm import tqdm

# How often the line's clock is redrawn.
TICK_SECONDS = 0.5


@contextlib.contextmanager
def status_line(shown: bool | None = None) -> Iterator[Callable[[str], None]]:
    """Show a status line during a `with` block, which is given a function that sets its text.

    By default it is shown only in terminals and notebooks. A thread redraws it, so that its clock
    runs on even while JAX compiles.
    """
    if shown is None:
        shown = _is_terminal_or_notebook()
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


def _is_terminal_or_notebook() -> bool:
    """Whether stderr is where a person would see it as it is written."""
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return True
    return sys.stderr is not None and sys.stderr.isatty()
