"""Choosing the documents to label next, by greedy coverage of those that are in doubt."""

from collections.abc import Callable

import numpy as np

from inference.classifying.features import Floats, Integers

POOL_SIZE = 4000  # documents that are compared with each other; a larger corpus is sampled
SIMILARITY_POWER = 2  # of the cosine, so that only close neighbors count for much
BATCH_ROWS = 500  # documents whose similarities to the whole pool are in memory at once


def most_informative(
    themes: Floats,
    doubt: Floats,
    labeled_themes: Floats,
    n: int,
    after_choice: Callable[[], None] = lambda: None,
) -> Integers:
    """Choose up to n rows of `themes`, which have length 1, each the best given those before it.

    A document is covered as far as it is similar to a labeled or chosen one. The gain of a choice
    is the doubt that it newly covers. So a good choice is typical of doubtful documents, and a
    copy of an earlier choice gains nothing.
    """
    pool = np.sort(np.random.default_rng(0).permutation(len(themes))[: max(POOL_SIZE, n)])
    themes = themes[pool].astype(np.float32)
    doubt = doubt[pool].astype(np.float32)

    coverage = np.zeros(len(pool), np.float32)
    for batch in _batches(labeled_themes):
        coverage = np.maximum(coverage, _similarity(batch, themes).max(0, initial=0))
    gain = _gain_from(np.arange(len(pool)), themes, doubt, coverage)

    chosen = []
    is_available = np.ones(len(pool), bool)
    for _ in range(min(n, len(pool))):
        # The choice itself should also be in doubt, and not yet covered.
        best = np.where(is_available, gain * doubt * (1 - coverage), -np.inf).argmax()
        chosen.append(best)
        is_available[best] = False
        # Only the documents whose coverage rises change their terms in the gains.
        similarity = _similarity(themes[best], themes)
        raised = np.flatnonzero(similarity > coverage)
        gain -= _gain_from(raised, themes, doubt, coverage)
        coverage[raised] = similarity[raised]
        gain += _gain_from(raised, themes, doubt, coverage)
        after_choice()
    return pool[chosen]


def _gain_from(rows: Integers, themes: np.ndarray, doubt: Floats, coverage: np.ndarray) -> Floats:
    """For each candidate in the pool, how much of these rows' doubt it would newly cover."""
    gain = np.zeros(len(themes))
    for batch in _batches(rows):
        similarity = _similarity(themes[batch], themes)
        already_covered = coverage[batch, None]
        newly_covered = np.maximum(similarity - already_covered, 0)
        gain += doubt[batch] @ newly_covered
    return gain


def _similarity(themes: np.ndarray, pool_themes: np.ndarray) -> np.ndarray:
    """The similarity of each document to each one in the pool, from 0 to 1."""
    return np.maximum(themes.astype(np.float32) @ pool_themes.T, 0) ** SIMILARITY_POWER


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // BATCH_ROWS + 1)
