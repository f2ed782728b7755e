"""Joining topics, a pair at a time: always the two whose union raises the log joint most."""

import numpy as np
from scipy import special


def _gain_of_cells(table: np.ndarray, k: int, rising: np.ndarray) -> np.ndarray:
    """For each column, what joining it with column k adds to the sum of `rising[count]`."""
    rows = table[np.flatnonzero(table[:, k])]  # where k has nothing, nothing changes
    own = rows[:, k, None]
    return (rising[rows + own] - rising[rows] - rising[own]).sum(0)


def merged(
    n_dk: np.ndarray, n_vk: np.ndarray, n_topics: int, alpha: float, beta: float
) -> np.ndarray:
    """The new number of each topic, once so many are left. The largest comes first."""
    tables, n_k = [np.array(n_dk), np.array(n_vk)], n_vk.sum(0, dtype=float)
    rising = [
        special.gammaln(prior + np.arange(2 * table.sum(1).max() + 1)) - special.gammaln(prior)
        for table, prior in zip(tables, (alpha, beta), strict=True)
    ]
    home, alive, mass = np.arange(len(n_k)), np.ones(len(n_k), bool), beta * len(n_vk)

    def cost(n: np.ndarray) -> np.ndarray:
        return special.gammaln(n + mass) - special.gammaln(mass)

    def gains(k: int) -> np.ndarray:
        cells = sum(_gain_of_cells(t, k, r) for t, r in zip(tables, rising, strict=True))
        gain = cells - cost(n_k + n_k[k]) + cost(n_k) + cost(n_k[k])
        return np.where(alive & (np.arange(len(n_k)) != k), gain, -np.inf)

    gain = np.stack([gains(k) for k in range(len(n_k))])
    for _ in range(len(n_k) - n_topics):
        kept, gone = divmod(int(gain.argmax()), len(n_k))
        for table in *tables, n_k:
            table[..., kept] += table[..., gone]
        home[home == gone], alive[gone] = kept, False
        gain[gone] = gain[:, gone] = -np.inf
        gain[kept] = gain[:, kept] = gains(kept)  # no other pair's has changed
    by_size = np.argsort(np.where(alive, -n_k, np.inf), kind="stable")
    return np.argsort(by_size)[home]
