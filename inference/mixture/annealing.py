"""Deterministic annealing for the mixture (Nigam, McCallum and Mitchell 2006, section 3.5).

Responsibilities are proportional to joint ** b. At a small b the objective has few maxima, and EM
follows one of them as b rises to 1.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from inference.backend.sparse_rows import CSR
from inference.drivers.em import Progress, climb
from inference.mixture import em as mixture
from inference.mixture.em import UNLABELED, Parameters, Priors, Result
from inference.mixture.leave_one_out import leave_one_out

_FIRST, _GROWTH = 0.02, 1.01
SCHEDULE = _FIRST * _GROWTH ** np.arange(np.ceil(-np.log(_FIRST) / np.log(_GROWTH)))  # all below 1

_STAYING_PUT = 1e-9  # in documents: enough to break a tie


def fit(
    counts: CSR,
    labels: NDArray[np.integer],
    subtopic_label: NDArray[np.integer],
    priors: Priors,
    *,
    seed: int,
    max_iter: int,
    tol: float,
    on_progress: Progress | None = None,
    unlabeled_weight: float = 1.0,
) -> tuple[Result, NDArray[np.float64]]:
    """Anneal, match the components back to the labels, then run `max_iter` of ordinary EM.

    Also returns b for each entry of the objective. That is the ordinary objective throughout, so
    it may fall while b is below 1. Ctrl-C cuts the schedule short, but not the matching.
    """
    data = counts, labels, subtopic_label, priors
    with jax.enable_x64(True):
        problem, start = mixture.prepare(*data, unlabeled_weight, seed)

        def step(
            state: tuple[int, Parameters],
        ) -> tuple[float, tuple[Parameters, Array], tuple[int, Parameters]]:
            i, parameters = state
            value, responsibilities, improved = mixture.iterate(problem, parameters, SCHEDULE[i])
            return value, (improved, responsibilities), (i + 1, improved)

        cooling = climb(
            step, (0, start), max_iter=len(SCHEDULE) - 1, tol=0, on_progress=on_progress
        )
        parameters, responsibilities = jax.tree.map(np.asarray, cooling.estimate)
        # Left out, because a document's rare words tie it to whichever component counted it.
        odds = np.exp(leave_one_out(*data, responsibilities, unlabeled_weight))
        matched = rematch(parameters, odds, labels[labels != UNLABELED], subtopic_label)
        interrupted = cooling.stop_reason == "interrupted"
        result = mixture.converge(
            problem,
            jax.tree.map(jnp.asarray, matched),
            max_iter=0 if interrupted else max_iter,
            tol=tol,
            on_progress=on_progress,
        )
    b = np.concatenate([SCHEDULE[: len(cooling.objective)], np.ones(len(result.objective))])
    return result._replace(
        objective=np.concatenate([cooling.objective, result.objective]),
        stop_reason="interrupted" if interrupted else result.stop_reason,
    ), b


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
