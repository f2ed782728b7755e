"""One EM climb's settings and outcome, and the best of several."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ppl_models.schema import Arrays

T = TypeVar("T")


class Run(NamedTuple):
    """The settings of one climb."""

    seed: int
    max_iter: int
    tol: float
    on_progress: Callable[[int], Any] | None = None


class Estimate(NamedTuple):
    """Where a climb ended, and the objective on the way. The rest is for mixtures."""

    variables: Arrays
    objective: np.ndarray
    stop_reason: str
    unlabeled_weight: float | None = None
    responsibilities: np.ndarray | None = None
    inverse_temperature: np.ndarray | None = None


def best_of(
    attempt: Callable[[T], Estimate],
    choices: Iterable[T],
    score: Callable[[Estimate], Any] = lambda estimate: estimate.objective[-1],
) -> Estimate:
    """The first estimate with the highest score. Ctrl-C gives the best so far, if there is one."""
    best: tuple[Any, Estimate] | None = None
    try:
        for choice in choices:
            estimate = attempt(choice)
            value = score(estimate)
            if best is None or value > best[0]:
                best = value, estimate
            if estimate.stop_reason == "interrupted":
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        if best is None:
            raise
        return best[1]._replace(stop_reason="interrupted")
    assert best is not None
    return best[1]
