"""The loop in which EM and SVI climb their objective, and the choice among several climbs."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray

from inference.contracts import EM, Arrays
from inference.drivers import interrupts

State = TypeVar("State")
Estimate = TypeVar("Estimate")
Choice = TypeVar("Choice")

StopReason = Literal["converged", "max_iter", "interrupted"]
Progress = Callable[[int], object]  # is told how many more iterations have been made


@dataclasses.dataclass(frozen=True)
class Climb(Generic[Estimate]):
    """The result of one climb from one start."""

    estimate: Estimate  # at the last iteration that was finished
    objective: NDArray[np.float64]  # at the start and after each iteration
    stop_reason: StopReason
    inverse_temperature: NDArray[np.float64] | None = None  # beside each objective, if annealed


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
    stop = interrupts.current()
    stop.has_unsaved_work = True
    try:
        for _ in range(max_iter):
            if stop.made:
                reason = "interrupted"
                break
            value, estimate, state = step(state)
            history.append(float(value))  # waits for the device
            finished = (estimate, len(history))
            if on_progress is not None:
                on_progress(1)
            if tol > 0 and abs(history[-1] - history[-2]) <= tol * abs(history[-2]):
                reason = "converged"
                break
    except KeyboardInterrupt:  # one that was not deferred: no iterate is changed in place
        reason = "interrupted"
    estimate, length = finished
    return Climb(estimate, np.array(history[:length]), reason)


class Iterate(NamedTuple):
    """Parameters, and the routine's E-step at them."""

    em: EM
    params: Mapping[str, PyTree]
    expected: PyTree

    @property
    def variables(self) -> Arrays:
        """Copies of what a fit holds: the routine's `estimates` or else its parameters."""
        estimates = self.params
        if hasattr(self.em, "estimates"):
            estimates = self.em.estimates(self.params, self.expected)
        return {name: np.array(value) for name, value in estimates.items()}


def run(
    em: EM,
    start: Mapping[str, PyTree],
    *,
    max_iter: int,
    tol: float,
    on_progress: Progress | None = None,
) -> Climb[Iterate]:
    """Alternate a routine's E-step and M-step, in float64. `max_iter=0` only scores the start."""

    def step(params: Mapping[str, PyTree]) -> tuple[float, Iterate, Mapping[str, PyTree]]:
        expected = em.e_step(params)
        value = expected.objective if hasattr(expected, "objective") else em.objective(params)
        return value, Iterate(em, params, expected), em.m_step(expected)

    with jax.enable_x64(True):
        return climb(step, start, max_iter=max_iter, tol=tol, on_progress=on_progress)


def _last_objective(found: Climb[Estimate]) -> tuple[float, ...]:
    return (found.objective[-1],)


def best_of(
    attempt: Callable[[Choice], Climb[Estimate]],
    choices: Iterable[Choice],
    score: Callable[[Climb[Estimate]], tuple[float, ...]] = _last_objective,
) -> Climb[Estimate]:
    """Climb once for each choice, and return the first climb that has the highest score.

    Ctrl-C gives the best climb so far, if there is one.
    """
    best: Climb[Estimate] | None = None
    best_score: tuple[float, ...] = ()
    interrupted = False
    try:
        for choice in choices:
            found = attempt(choice)
            found_score = score(found)
            if best is None or found_score > best_score:
                best, best_score = found, found_score
            if found.stop_reason == "interrupted":
                interrupted = True
                break
    except KeyboardInterrupt:
        if best is None:
            raise
        interrupted = True
    assert best is not None
    return dataclasses.replace(best, stop_reason="interrupted") if interrupted else best
