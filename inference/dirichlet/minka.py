"""Learning a Dirichlet's concentration from tables of counts (Minka 2000)."""

from collections.abc import Iterable

import numpy as np
from scipy.special import digamma

ITERATIONS = 100
BOUNDS = 1e-6, 1e4  # the likelihood can rise without end, as when every row has one count


def fitted_concentration(tables: Iterable[np.ndarray], prior: np.ndarray) -> np.ndarray:
    """Scale `prior` towards the maximum of the rows' Dirichlet-multinomial likelihood.

    With a = the prior and A = its sum, the fixed point multiplies a by

        sum over cells of a * (digamma(n + a) - digamma(a))
        ---------------------------------------------------
        sum over rows of A * (digamma(N + A) - digamma(A))

    A vector keeps its proportions: chains number their topics differently, and share only a scale.
    """
    tables = [np.atleast_2d(table) for table in tables]
    base = np.broadcast_to(prior, tables[0].shape[1])
    filled = [np.nonzero(table) for table in tables]  # empty cells add nothing
    counts = np.concatenate([table[at] for table, at in zip(tables, filled, strict=True)])
    if counts.size == 0:
        return prior
    weights, kind = np.unique(base, return_inverse=True)
    kinds = np.concatenate([kind[columns] for _, columns in filled])
    cells, repeats = np.unique(counts.astype(np.int64) * len(weights) + kinds, return_counts=True)
    counts, weights = cells // len(weights), weights[cells % len(weights)]
    totals, rows = np.unique(np.concatenate([t.sum(1) for t in tables]), return_counts=True)
    scale = 1.0
    for _ in range(ITERATIONS):
        a, a_sum = scale * weights, scale * base.sum()
        of_cells = repeats @ (a * (digamma(counts + a) - digamma(a)))
        scale *= of_cells / (rows @ (a_sum * (digamma(totals + a_sum) - digamma(a_sum))))
    return np.clip(scale * prior, *BOUNDS)
