"""Deterministic annealing for the mixture (Nigam, McCallum and Mitchell 2006, section 3.5).

Responsibilities are proportional to joint ** b. At a small b the objective has few maxima, and EM
follows one of them as b rises to 1.
"""

from collections.abc import Mapping

import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from inference.drivers import em as driver
from inference.drivers.em import Climb, Iterate, Progress
from inference.mixture import leave_one_out
from inference.mixture.em import MixtureEM
from inference.mixture.problem import UNLABELED, Parameters

_FIRST, _GROWTH = 0.02, 1.01
SCHEDULE = _FIRST * _GROWTH ** np.arange(np.ceil(-np.log(_FIRST) / np.log(_GROWTH)))  # all below 1

_STAYING_PUT = 1e-9  # in documents: enough to break a tie


def run(
    em: MixtureEM,
    start: Mapping[str, PyTree],
    *,
    max_iter: int,
    tol: float,
    on_progress: Progress | None = None,
) -> Climb[Iterate]:
    """Anneal, match the components back to the labels, then run `max_iter` of ordinary EM.

    The objective is the ordinary one throughout, so it may fall while b is below 1. Ctrl-C cuts
    the schedule short, but not the matching.
    """

    def cool(state: tuple[int, Mapping[str, PyTree]]) -> tuple[float, Iterate, PyTree]:
        i, params = state
        expected = em.e_step(params, SCHEDULE[i])
        improved = em.m_step(expected)
        return float(expected.objective), Iterate(em, improved, expected), (i + 1, improved)

    last = len(SCHEDULE) - 1
    cooling = driver.climb(cool, (0, start), max_iter=last, tol=0, on_progress=on_progress)
    mixture, shares = em.mixture, cooling.estimate.expected.responsibilities
    # Left out, because a document's rare words tie it to whichever component counted it.
    odds = np.exp(leave_one_out.log_subtopics(mixture, shares, em.unlabeled_weight))
    known = mixture.labels[mixture.labels != UNLABELED]
    cooled = mixture.unnamed(cooling.estimate.variables)
    matched = mixture.named(rematch(cooled, odds, known, mixture.subtopic_label))
    interrupted = cooling.stop_reason == "interrupted"
    steps = 0 if interrupted else max_iter
    end = driver.run(em, matched, max_iter=steps, tol=tol, on_progress=on_progress)
    b = np.concatenate([SCHEDULE[: len(cooling.objective)], np.ones(len(end.objective))])
    objective = np.concatenate([cooling.objective, end.objective])
    return Climb(end.estimate, objective, "interrupted" if interrupted else end.stop_reason, b)


def rematch(
    parameters: Parameters,
    odds: NDArray[np.float64],
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
) -> Parameters:
    """Deal the components out to the labels so that the most labeled documents are right.

    `odds` is P(component | words) for the documents that have these `labels`.
    """
    right = np.equal.outer(subtopic_label, labels) @ odds  # were component j to take place i
    _, order = linear_sum_assignment(right + _STAYING_PUT * np.eye(len(right)), maximize=True)
    weight = (parameters.label_weight[subtopic_label] * parameters.subtopic_weight)[order]
    label_weight = np.bincount(subtopic_label, weight)
    return Parameters(
        label_weight, weight / label_weight[subtopic_label], parameters.subtopic_word[order]
    )
