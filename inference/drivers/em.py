"""The loop that every EM routine runs in, and SVI: it records the objective, and when to stop."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray

from inference.contracts import EM, Arrays

State = TypeVar("State")
Estimate = TypeVar("Estimate")
Choice = TypeVar("Choice")

StopReason = Literal["converged", "max_iter", "interrupted"]
Progress = Callable[[int], object]


@dataclasses.dataclass(frozen=True)
class Climb(Generic[Estimate]):
    """The last finished iterate, the objective from the start up to it, and why it is the last."""

    estimate: Estimate
    objective: NDArray[np.float64]
    stop_reason: StopReason
    inverse_temperature: NDArray[np.float64] | None = None  # at each entry, under annealing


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


class Iterate(NamedTuple):
    """Parameters, and the routine's E-step at them."""

    em: EM
    params: Mapping[str, PyTree]
    expected: PyTree

    @property
    def variables(self) -> Arrays:
        """What a fit holds, in arrays of its own."""
        estimates = getattr(self.em, "estimates", lambda params, expected: params)
        return {name: np.array(x) for name, x in estimates(self.params, self.expected).items()}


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


def best_of(
    attempt: Callable[[Choice], Climb[Estimate]],
    choices: Iterable[Choice],
    score: Callable[[Climb[Estimate]], tuple[float, ...]] = lambda run: (run.objective[-1],),
) -> Climb[Estimate]:
    """The first climb with the highest score. Ctrl-C gives the best so far, if there is one."""
    best: tuple[tuple[float, ...], Climb[Estimate]] | None = None
    try:
        for choice in choices:
            found = attempt(choice)
            value = score(found)
            if best is None or value > best[0]:
                best = value, found
            if found.stop_reason == "interrupted":
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        if best is None:
            raise
        return dataclasses.replace(best[1], stop_reason="interrupted")
    assert best is not None
    return best[1]
