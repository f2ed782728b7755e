"""The statistics of simulation-based calibration and of Geweke's test.

Both give z-scores that are standard normal if the sampler is right: one for a quantity's location,
and one for its spread.
"""

import numpy as np
from scipy import stats


def ranks(truth: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where each truth (simulation,) falls among its draws (simulation, draw), from 0 to 1.

    Ties and the steps between ranks are spread at random, so a right sampler's are exactly uniform.
    """
    tied = np.isclose(draws, truth[:, None], rtol=1e-9, atol=1e-12)
    below = ((draws < truth[:, None]) & ~tied).sum(1)
    return (below + rng.random(len(truth)) * (tied.sum(1) + 1)) / (draws.shape[1] + 1)


def uniformity(values: np.ndarray) -> tuple[float, float]:
    """Neyman's smooth test: the mean of the first two Legendre polynomials, in standard errors."""
    x = 2 * values - 1
    slope, bowl = np.sqrt(3) * x, np.sqrt(5) * (3 * x**2 - 1) / 2
    return float(slope.sum() / np.sqrt(len(x))), float(bowl.sum() / np.sqrt(len(x)))


def autocorrelation(draws: np.ndarray) -> float:
    """Between successive draws of (simulation, draw), pooled over the simulations."""
    shifted = draws - draws[:, :1]  # so that a constant leaves zeros, and not rounding error
    centered = shifted - shifted.mean(1, keepdims=True)
    spread = (centered**2).sum()
    return float((centered[:, 1:] * centered[:, :-1]).sum() / spread) if spread > 0 else 0.0


def drift(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """Paired tests that a quantity has one distribution before and after. Ranks tame long tails."""
    first, second = np.split(stats.rankdata(np.concatenate([before, after]).round(10)), 2)
    middle = len(before) + 0.5
    return _paired(second - first), _paired(np.abs(second - middle) - np.abs(first - middle))


def _paired(differences: np.ndarray) -> float:
    scale = np.sqrt((differences**2).sum())
    return float(differences.sum() / scale) if scale != 0 else 0.0


def threshold(n_quantities: int, false_alarm: float = 0.01) -> float:
    """The largest |z| allowed: Bonferroni's, for two two-sided tests of each quantity."""
    return float(stats.norm.isf(false_alarm / (4 * n_quantities)))
