"""Whether a sweep's draws came from the conditionals that they should have come from.

For any function f of an outcome, the sum of f(drawn) - E f over a sweep is a martingale. Every f
here has a range of at most 1, so Bennett's inequality bounds that sum exactly: with no normal
limit, which fails where few draws are in doubt, and with no need for the chain to have mixed.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy import special

from inference.contracts import Conditionals

RATES = np.geomspace(2e-3, 20, 21)  # of the exponential martingales
LOG_RANGE = 6.0  # of a log factor, around its mean; it is cut off beyond
UNLIKELY = 1e-4
RESOLUTION = 2.0**-22  # a float32 uniform cannot make an outcome less likely than about this

STAYING = "the chance of staying"
ALL = "all documents"


def score(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """excess / sqrt(variance) where the variance is large, and less where it is not."""
    growth = np.expm1(RATES) - RATES
    log_evidence = (np.abs(excess)[..., None] * RATES - variance[..., None] * growth).max(-1)
    return np.sign(excess) * np.sqrt(2 * np.maximum(log_evidence, 0))


def limit(tests: int, false_alarm: float) -> float:
    """The |score| that any of so many tests of a right sampler passes with at most this chance."""
    return float(np.sqrt(2 * np.log(2 * len(RATES) * max(tests, 1) / false_alarm)))


@dataclasses.dataclass
class Evidence:
    """What one site's draws add up to, for each test function and each kind of item."""

    kinds: Mapping[str, np.ndarray]  # masks over the site's items
    draws: int = 0
    moves: float = 0.0  # expected
    impossible: tuple[int, int] | None = None  # the first item, and what was drawn for it
    odds_gap: float = 0.0  # between the sampler's own odds, if it keeps them, and the right ones

    def __post_init__(self) -> None:
        self._masks = np.stack(list(self.kinds.values()))
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((3, len(self.kinds))))
        self._arrivals = np.zeros((2, 1))

    def add(
        self, right: Conditionals, old: np.ndarray, new: np.ndarray, own_odds: np.ndarray | None
    ) -> None:
        """Count these draws, which took the items from `old` to `new`."""
        rows, odds = np.arange(len(new)), _normalized(right.log_weights)
        drawn, forced = right.log_weights[rows, new], np.isposinf(right.log_weights).any(1)
        possible = np.where(forced, np.isposinf(drawn), drawn > -np.inf)
        if self.impossible is None and not possible.all():
            self.impossible = int(right.items[possible.argmin()]), int(new[possible.argmin()])
        stays = (np.arange(odds.shape[1]) == old[:, None]).astype(odds.dtype)
        logs = {"the likelier outcomes": right.log_weights, **right.log_factors}
        tests = {name: _bounded(values, odds) for name, values in logs.items()}
        tests |= {**right.shares, STAYING: stays, "unlikely outcomes": odds < UNLIKELY}
        masks, off = self._masks[:, right.items].T.astype(float), None
        if own_odds is not None:
            off = np.nan_to_num(own_odds - odds, nan=1.0)
            self.odds_gap = max(self.odds_gap, float(np.abs(off).max()))
        for name, f in tests.items():
            mean = _mean(odds, f)
            centered = f - mean[:, None]
            variance = _mean(odds * centered, centered) + RESOLUTION
            lean = 0 * mean if off is None else _mean(off, centered)
            self._sums[name] += np.stack([centered[rows, new], variance, lean]) @ masks
        expected = (odds * (1 - stays)).sum(0, dtype=float)
        arrived = np.bincount(new[new != old], minlength=len(expected))
        self._arrivals = self._arrivals + np.stack([arrived, expected + RESOLUTION * len(new)])
        self.draws, self.moves = self.draws + len(new), self.moves + float(expected.sum())

    def scores(self) -> dict[tuple[str, str], float]:
        """By what is tested, and in which items."""
        found = {
            (name, kind): float(value)
            for name, sums in self._sums.items()
            for kind, value in zip(self.kinds, score(sums[0], sums[1]), strict=True)
        }
        arrived, expected = self._arrivals  # a count's variance is at most its mean
        by_outcome = enumerate(score(arrived - expected, expected).tolist())
        return found | {(f"the moves to value {k}", ALL): value for k, value in by_outcome}

    def shunned(self, limit: float) -> list[int]:
        """The values to which nothing ever moved, though so much should have."""
        arrived, expected = self._arrivals
        return np.flatnonzero((arrived == 0) & (score(expected, expected) > limit)).tolist()

    @property
    def doubt(self) -> float:
        """The variance of the number of moves. With little, the draws can show little."""
        return float(self._sums[STAYING][1, 0])

    @property
    def leaning(self) -> str:
        """The test that best explains how the sampler's own odds differ from the right ones."""

        def explained(name: str) -> float:
            _, variance, lean = self._sums[name][:, 0]
            return float(lean**2 / max(variance - RESOLUTION * self.draws, 1e-12))

        return max(self._sums, key=explained)


def _normalized(log_weights: np.ndarray) -> np.ndarray:
    """An infinite weight takes all. Weights that are not numbers are those of a broken state."""
    finite = np.nan_to_num(log_weights, nan=-1e30, posinf=1e30, neginf=-1e30)
    weights = np.exp(finite - finite.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def _mean(odds: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("nk,nk->n", odds, values)


def _bounded(logs: np.ndarray, odds: np.ndarray) -> np.ndarray:
    finite = np.fmin(np.fmax(logs, -1e6), 1e6)
    return np.clip((finite - _mean(odds, finite)[:, None]) / LOG_RANGE, -0.5, 0.5)


def of_ranks(rank: np.ndarray, choices: np.ndarray) -> dict[str, np.ndarray]:
    """(excess, variance) of tests that each rank is even among its choices. None may be -1."""
    centered, variance = (rank + 0.5) / choices - 0.5, (1 - 1 / choices**2) / 12
    first = (rank == 0) - 1 / choices
    return {
        "its place among the choices": np.array([centered.sum(), variance.sum()]),
        "its first choice": np.array([first.sum(), ((1 - 1 / choices) / choices).sum()]),
        "its being allowed": np.array([1e3 * (rank < 0).sum(), 0]),
    }


@np.errstate(invalid="ignore", divide="ignore")  # at concentrations of 0, which are left out
def of_dirichlet(logs: np.ndarray, concentration: np.ndarray) -> dict[str, np.ndarray]:
    """(excess, variance) of tests that the logs are a draw from Dirichlets along the last axis.

    Each entry's share of itself and the later ones is an independent Beta, and so has a uniform
    quantile. It is found from the log odds, since small priors underflow.
    """
    logs, concentration = (np.atleast_2d(x).astype(float) for x in (logs, concentration))
    a, b = concentration[:, :-1], concentration[:, :0:-1].cumsum(1)[:, ::-1]
    log_odds = logs[:, :-1] - np.logaddexp.accumulate(logs[:, :0:-1], axis=1)[:, ::-1]
    flipped, small = log_odds > 0, -np.abs(log_odds)
    low, high = np.where(flipped, b, a), np.where(flipped, a, b)
    far = np.exp(np.minimum(low * small - np.log(low) - special.betaln(low, high), 0))
    tail = np.where(small < -500, far, special.betainc(low, high, special.expit(small)))
    quantile, sums = np.nan_to_num(np.where(flipped, 1 - tail, tail)), {}
    for kind, mask in {"small entries": a < 1, "large entries": a >= 1}.items():
        u = quantile[mask & (a > 0) & (b > 0)]
        sums[f"the size of its {kind}"] = np.array([(u - 0.5).sum(), u.size / 12])
        spread = ((2 * u - 1) ** 2 - 1 / 3).sum()
        sums[f"the spread of its {kind}"] = np.array([spread, u.size * 4 / 45])
    return sums
