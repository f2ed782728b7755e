"""Noticing a fit that runs far too slowly, as when a new JAX compiles the loops badly."""

import math

import jax

from inference.backend import devices
from inference.backend.loops import GOOD_JAX
from ppl_models.errors import warn

SLOWDOWN_TO_WARN_OF = 5  # times the expected cost; a badly compiled loop takes 10 to 25 times
CALL_OVERHEAD_SECONDS = 1e-3

# The first timings may include compiling, so no warning comes before there is this much evidence.
MIN_TIMINGS = 3
MIN_SECONDS_TIMED = 0.5


class Pace:
    """Warns once, if even the fastest of a fit's steps so far was far slower than expected."""

    def __init__(self, step_name: str, expected_seconds: float) -> None:
        self._step_name = step_name
        self._expected = expected_seconds + CALL_OVERHEAD_SECONDS
        self._fastest = math.inf
        self._timings = 0
        self._steps = 0
        self._warned = False

    def observe(self, seconds: float, steps: int) -> None:
        """Take note that so many steps took so long."""
        self._fastest = min(self._fastest, seconds / steps)
        self._timings += 1
        self._steps += steps
        sure = self._timings >= MIN_TIMINGS and self._fastest * self._steps >= MIN_SECONDS_TIMED
        slowdown = self._fastest / self._expected
        slow = slowdown > SLOWDOWN_TO_WARN_OF and not devices.accelerated()
        if sure and slow and not self._warned:
            self._warned = True
            warn(
                f"Each {self._step_name} takes {self._fastest:.2g} s, about {slowdown:.0f} times "
                f"slower than expected at this size. The results are not affected. {_advice()}"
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
