"""Timing work on a machine that may be busy with other things."""

import time


class Stopwatch:
    """Wall time counts other processes and CPU time other threads, so it gives the lesser."""

    def __init__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def lap(self) -> float:
        """The seconds since the last lap, or since it was made."""
        wall, cpu = self._wall, self._cpu
        self._wall, self._cpu = time.perf_counter(), time.process_time()
        return min(self._wall - wall, self._cpu - cpu)
