"""The statistics of simulation-based calibration and of Geweke's test.

Both give z-scores that are standard normal if the sampler is right: one for a quantity's location,
and one for its spread.
"""

import numpy as np
import scipy  # which loads `scipy.stats`, a slow import, only when that is used


def ranks(truth: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rank of each true value among its draws, scaled to lie between 0 and 1.

    `truth` is (simulation,), and `draws` is (simulation, draw). Ties are broken at random, and each
    rank is spread at random up to the next, so that a right sampler's ranks are exactly uniform.
    """
    tied = np.isclose(draws, truth[:, None], rtol=1e-9, atol=1e-12)
    n_below = ((draws < truth[:, None]) & ~tied).sum(1)
    jitter = rng.random(len(truth)) * (tied.sum(1) + 1)
    return (n_below + jitter) / (draws.shape[1] + 1)


def uniformity(values: np.ndarray) -> tuple[float, float]:
    """Neyman's smooth test that values are uniform from 0 to 1, as z-scores of location and spread.

    They are the means of the first two Legendre polynomials, in standard errors. The linear one
    detects a sloping histogram, and the quadratic one a histogram that is U-shaped or peaked.
    """
    x = 2 * values - 1
    linear = np.sqrt(3) * x
    quadratic = np.sqrt(5) * (3 * x**2 - 1) / 2
    return float(linear.sum() / np.sqrt(len(x))), float(quadratic.sum() / np.sqrt(len(x)))


def autocorrelation(draws: np.ndarray) -> float:
    """The correlation of successive draws of (simulation, draw), pooled over the simulations."""
    # Subtracting the first draw turns a constant into exact zeros, and not into rounding error.
    shifted = draws - draws[:, :1]
    centered = shifted - shifted.mean(1, keepdims=True)
    sum_of_squares = (centered**2).sum()
    if sum_of_squares > 0:
        return float((centered[:, 1:] * centered[:, :-1]).sum() / sum_of_squares)
    return 0.0


def drift(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """Paired tests that a quantity keeps its distribution, as z-scores of location and spread.

    The tests use ranks, so that a quantity with long tails does not upset them.
    """
    pooled_ranks = scipy.stats.rankdata(np.concatenate([before, after]).round(10))
    ranks_before, ranks_after = np.split(pooled_ranks, 2)
    middle = len(before) + 0.5
    location = _paired_z(ranks_after - ranks_before)
    spread = _paired_z(np.abs(ranks_after - middle) - np.abs(ranks_before - middle))
    return location, spread


def _paired_z(differences: np.ndarray) -> float:
    """The sum of the differences in standard errors, assuming that their mean is 0."""
    standard_error = np.sqrt((differences**2).sum())
    return float(differences.sum() / standard_error) if standard_error != 0 else 0.0


def threshold(n_quantities: int, false_alarm: float = 0.01) -> float:
    """The largest |z| allowed, by Bonferroni's correction for two two-sided tests a quantity."""
    return float(scipy.stats.norm.isf(false_alarm / (4 * n_quantities)))
