"""Noticing a fit that runs far too slowly, as when a new JAX compiles the loops badly."""

import math
import sys

import jax

from ppl_models.errors import warn

# The newest release for each Python that `make bench-jax` has timed.
GOOD_JAX = "0.12.2" if sys.version_info >= (3, 12) else "0.10.2"
TOO_SLOW = 5  # times the expected cost; a loop that is not one kernel takes 10 to 25 times
LEAST_TIMINGS, LEAST_SECONDS = 3, 0.5  # the first timings may include compiling
CALL_SECONDS = 1e-3


class Pace:
    """Warns once, if even the fastest of a fit's steps so far was far slower than expected."""

    def __init__(self, step: str, expected_seconds: float) -> None:
        self._step, self._expected = step, expected_seconds + CALL_SECONDS
        self._fastest, self._timings, self._steps, self._warned = math.inf, 0, 0, False

    def observe(self, seconds: float, steps: int) -> None:
        """Take note that so many steps took so long."""
        self._fastest = min(self._fastest, seconds / steps)
        self._timings, self._steps = self._timings + 1, self._steps + steps
        sure = self._timings >= LEAST_TIMINGS and self._fastest * self._steps >= LEAST_SECONDS
        slow = self._fastest > TOO_SLOW * self._expected and jax.default_backend() == "cpu"
        if sure and slow and not self._warned:
            self._warned = True
            warn(
                f"Each {self._step} takes {self._fastest:.2g} s, about "
                f"{self._fastest / self._expected:.0f} times slower than expected at this size. "
                f"The results are not affected. {_advice()}"
            )


def _advice() -> str:
    if jax.__version__ == GOOD_JAX:
        return (
            f"JAX {GOOD_JAX} is known to be fast, so look for a slow or emulated processor, or for "
            "XLA_FLAGS or JAX settings that turn compiling down."
        )
    return (
        f"JAX {jax.__version__} may compile the loops badly; {GOOD_JAX} is known to be fast: "
        f"pip install jax=={GOOD_JAX} jaxlib=={GOOD_JAX}"
    )
