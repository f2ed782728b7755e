"""Timing work on a machine that may be busy with other things."""

import time


class Stopwatch:
    """Measures a piece of work by wall time or by CPU time, whichever is less.

    Each can only overstate it: wall time includes other processes, and CPU time other threads.
    """

    def __init__(self) -> None:
        self._start_lap()

    def _start_lap(self) -> None:
        self._wall_seconds = time.perf_counter()
        self._cpu_seconds = time.process_time()

    def lap(self) -> float:
        """Return the seconds since the last lap, or since the stopwatch was made."""
        wall_before = self._wall_seconds
        cpu_before = self._cpu_seconds
        self._start_lap()
        return min(self._wall_seconds - wall_before, self._cpu_seconds - cpu_before)
