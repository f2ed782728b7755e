"""Reporting how far a slow stage has come, and stopping the threads that work on it."""

import threading
from collections.abc import Callable
from typing import TypeAlias

# A function that is given the name of a stage, and the share of it that is done, from 0 to 1.
OnProgress: TypeAlias = Callable[[str, float], None]


def ignore_progress(stage: str, share_done: float) -> None:
    """The `on_progress` of a caller that shows nothing."""


class Stopped(Exception):
    """Ends a worker thread whose result is no longer wanted."""


class Stage:
    """Counts the finished steps of one stage, which several threads may share.

    `on_progress` is called at once and after each step, by one thread at a time.
    """

    def __init__(self, name: str, n_steps: int, on_progress: OnProgress) -> None:
        self._name = name
        self._n_steps = max(n_steps, 1)
        self._on_progress = on_progress
        self._steps_done = 0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        on_progress(name, 0.0)

    def advance(self, steps: int = 1) -> None:
        """Count finished steps, or raise `Stopped` if the stage has been stopped."""
        self.raise_if_stopped()
        with self._lock:
            self._steps_done += steps
            self._on_progress(self._name, self._steps_done / self._n_steps)

    def stop(self) -> None:
        """Ask the workers to end. Ctrl-C reaches only the main thread, which has to pass it on."""
        self._stopped.set()

    def raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise Stopped
