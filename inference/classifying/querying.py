"""Which documents to label next."""

import numpy as np

from inference.classifying.features import Floats, Integers

POOL = 4000  # documents that are weighed against each other
LIKENESS_POWER = 2


def most_telling(themes: Floats, doubt: Floats, labeled: Floats, n: int) -> Integers:
    """n rows of `themes`, which has unit rows, each the best given those before it.

    A document is covered as far as it is like a labeled or chosen one. A choice gains the doubt
    that it newly covers, so it is typical of doubtful documents, and a copy of another gains none.
    """
    pool = np.sort(np.random.default_rng(0).permutation(len(themes))[: max(POOL, n)])
    themes, doubt = themes[pool].astype(np.float32), doubt[pool].astype(np.float32)

    def likeness(rows: np.ndarray) -> np.ndarray:
        return np.maximum(rows.astype(np.float32) @ themes.T, 0) ** LIKENESS_POWER

    def gains(of: np.ndarray) -> np.ndarray:
        parts = np.array_split(of, len(of) // 500 + 1)
        newly = (doubt[p] @ np.maximum(likeness(themes[p]) - covered[p, None], 0) for p in parts)
        return sum(newly, np.zeros(len(pool)))

    covered, chosen = np.zeros(len(pool), np.float32), []
    for part in np.array_split(labeled, len(labeled) // 500 + 1):
        covered = np.maximum(covered, likeness(part).max(0))
    gain, free = gains(np.arange(len(pool))), np.ones(len(pool), bool)
    for _ in range(min(n, len(pool))):
        best = np.where(free, gain * doubt * (1 - covered), -np.inf).argmax()
        alike = likeness(themes[best])
        nearer = np.flatnonzero(alike > covered)
        gain -= gains(nearer)
        covered[nearer], free[best] = alike[nearer], False
        gain += gains(nearer)
        chosen.append(best)
    return pool[chosen]
