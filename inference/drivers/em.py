"""The loop that every EM routine runs in: it records the objective and decides when to stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

State = TypeVar("State")
Estimate = TypeVar("Estimate")

StopReason = Literal["converged", "max_iter", "interrupted"]
Progress = Callable[[int], object]


@dataclass(frozen=True)
class Climb(Generic[Estimate]):
    """The last finished iterate, the objective from the start up to it, and why it is the last."""

    estimate: Estimate
    objective: NDArray[np.float64]
    stop_reason: StopReason


def climb(
    step: Callable[[State], tuple[float, Estimate, State]],
    state: State,
    *,
    max_iter: int,
    tol: float,
    on_progress: Progress | None = None,
) -> Climb[Estimate]:
    """Iterate until the objective changes by less than the share `tol`, or `max_iter` times.

    `step(state)` returns the objective at `state`, the estimate that this objective belongs to,
    and the next state. With `tol=0` every iteration runs. Ctrl-C returns the last finished
    iterate; while the start is being scored there is none, and the interrupt is passed on.
    """
    value, estimate, state = step(state)
    history = [float(value)]
    finished = (estimate, 1)  # one assignment, so that Ctrl-C cannot part the two
    reason: StopReason = "max_iter"
    try:
        for _ in range(max_iter):
            value, estimate, state = step(state)
            history.append(float(value))  # waits for the device
            finished = (estimate, len(history))
            if on_progress is not None:
                on_progress(1)
            if tol > 0 and abs(history[-1] - history[-2]) <= tol * abs(history[-2]):
                reason = "converged"
                break
    except KeyboardInterrupt:
        reason = "interrupted"
    estimate, length = finished
    return Climb(estimate, np.array(history[:length]), reason)
