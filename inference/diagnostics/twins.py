"""Whether sweeps that start at an exact posterior draw leave its distribution unchanged."""

import numpy as np
from scipy import special

ROUNDING = 1e-9


def paired_t(before: np.ndarray, after: np.ndarray) -> float:
    """The mean change over its standard error. Changes within rounding count as none."""
    if not (np.isfinite(before).all() and np.isfinite(after).all()):
        return np.inf
    change = np.where(np.isclose(after, before, rtol=ROUNDING, atol=ROUNDING), 0, after - before)
    error = change.std(ddof=1) / np.sqrt(len(change))
    with np.errstate(divide="ignore"):
        return float(change.mean() / error) if change.any() else 0.0


def limit(pairs: int, tests: int, false_alarm: float) -> float:
    """The |t| that any of so many tests of a right sampler passes with this chance."""
    return float(-special.stdtrit(pairs - 1, false_alarm / (2 * tests)))


def company(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each item, how many of its group have its value, itself included."""
    cells = group.astype(np.int64) * (int(values.max(initial=0)) + 1) + values
    _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return counts[cell]
