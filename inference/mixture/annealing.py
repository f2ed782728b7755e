"""Deterministic annealing for the mixture (Nigam, McCallum and Mitchell 2006, section 3.5).

Each document's responsibilities are made proportional to joint ** b, where b is the inverse
temperature. At a small b the objective has few maxima, and EM follows one of them as b rises to 1.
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

# The inverse temperatures are the paper's: they begin at 0.02, and grow by 1% while below 1.
_FIRST, _GROWTH = 0.02, 1.01
SCHEDULE = _FIRST * _GROWTH ** np.arange(np.ceil(-np.log(_FIRST) / np.log(_GROWTH)))

# A component that keeps its place scores this fraction of a document more, which only breaks ties.
_BONUS_FOR_STAYING = 1e-9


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
        iteration, params = state
        expected = em.e_step(params, SCHEDULE[iteration])
        improved = em.m_step(expected)
        return float(expected.objective), Iterate(em, improved, expected), (iteration + 1, improved)

    cooling = driver.climb(
        cool, (0, start), max_iter=len(SCHEDULE) - 1, tol=0, on_progress=on_progress
    )
    interrupted = cooling.stop_reason == "interrupted"
    ordinary = driver.run(
        em,
        _matched_to_labels(em, cooling.estimate),
        max_iter=0 if interrupted else max_iter,
        tol=tol,
        on_progress=on_progress,
    )
    inverse_temperatures = SCHEDULE[: len(cooling.objective)], np.ones(len(ordinary.objective))
    return Climb(
        estimate=ordinary.estimate,
        objective=np.concatenate([cooling.objective, ordinary.objective]),
        stop_reason="interrupted" if interrupted else ordinary.stop_reason,
        inverse_temperature=np.concatenate(inverse_temperatures),
    )


def _matched_to_labels(em: MixtureEM, cooled: Iterate) -> dict[str, PyTree]:
    """The cooled variables, reordered, since components drift from their labels while it is hot."""
    mixture = em.mixture
    # Each document is left out of the counts that score it. Otherwise its rare words would tie it
    # to whichever component had counted it.
    log_probabilities = leave_one_out.log_subtopics(
        mixture, cooled.expected.responsibilities, em.unlabeled_weight
    )
    reordered = rematch(
        mixture.to_tables(cooled.variables),
        np.exp(log_probabilities),
        mixture.labels[mixture.labels != UNLABELED],
        mixture.subtopic_label,
    )
    return mixture.to_variables(reordered)


def rematch(
    parameters: Parameters,
    probabilities: NDArray[np.float64],
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
) -> Parameters:
    """Reorder the components so that the most labeled documents are predicted rightly.

    `probabilities` is P(component | words) for the documents that have these `labels`.
    """
    # Entry (i, j) is the number of documents that component j would get right in place i.
    n_right = np.equal.outer(subtopic_label, labels) @ probabilities
    score = n_right + _BONUS_FOR_STAYING * np.eye(len(n_right))
    _, order = linear_sum_assignment(score, maximize=True)

    component_weight = (parameters.label_weight[subtopic_label] * parameters.subtopic_weight)[order]
    label_weight = np.bincount(subtopic_label, component_weight)
    subtopic_weight = component_weight / label_weight[subtopic_label]
    return Parameters(label_weight, subtopic_weight, parameters.subtopic_word[order])
