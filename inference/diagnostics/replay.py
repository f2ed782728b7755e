"""Statistical tests that a sweep's draws came from their exact conditional distributions.

An item is one assignment, such as the topic of one word token, and an outcome is a value that it
can take. For any test function f of the outcome, the sum of f(drawn) - E f over a sweep is a
martingale. That sum is called the excess here. Every f has a range of at most 1, so Bennett's
inequality bounds the excess exactly. This needs no normal approximation, which would fail where
few draws are in doubt, and the chain need not have mixed.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from inference.contracts import Conditionals

# Bennett's inequality has a free rate, whose best value depends on the variance. Each is tried.
RATES = np.geomspace(2e-3, 20, 21)

LOG_FACTOR_RANGE = 6.0  # A log factor is clipped to a range this wide around its mean.
UNLIKELY_PROBABILITY = 1e-4  # Outcomes that are less likely than this have a test of their own.

# A sampler that draws with float32 uniforms cannot make an outcome less likely than about this.
# It is added to the variance of every draw, so that such rounding is not taken for a fault.
FLOAT32_RESOLUTION = 2.0**-22

STAYING = "the chance of staying"  # The test of whether an item keeps its old value.
ALL_ITEMS = "all documents"  # The group that holds every item of a site.


def score(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The excess in standard errors, by Bennett's inequality.

    This is excess / sqrt(variance) where the variance is large, and is smaller where it is not.
    """
    # At each rate, exp(rate * excess - variance * penalty) has a mean of at most 1.
    penalty = np.expm1(RATES) - RATES
    log_evidence = (np.abs(excess)[..., None] * RATES - variance[..., None] * penalty).max(-1)
    return np.sign(excess) * np.sqrt(2 * np.maximum(log_evidence, 0))


def limit(n_tests: int, false_alarm: float) -> float:
    """The largest |score| allowed. A right sampler exceeds it with at most the given chance.

    The chance is shared among all the tests, both signs of the excess, and all the rates.
    """
    return float(np.sqrt(2 * np.log(2 * len(RATES) * max(n_tests, 1) / false_alarm)))


class Evidence:
    """Running sums over the draws of one site, for each test function and each group of items.

    Parameters
    ----------
    groups : mapping of str to ndarray
        Named masks over the site's items. The first must be `ALL_ITEMS`.

    Attributes
    ----------
    n_draws : int
        The number of draws that have been added.
    expected_moves : float
        How many of those draws should have changed their item's value.
    impossible_draw : tuple of int, or None
        The first item that was given a value of probability 0, and that value.
    probability_error : float
        The largest difference between the right probabilities and the sampler's own, if the
        sampler keeps those that it drew with.
    """

    def __init__(self, groups: Mapping[str, np.ndarray]) -> None:
        self.n_draws = 0
        self.expected_moves = 0.0
        self.impossible_draw: tuple[int, int] | None = None
        self.probability_error = 0.0
        self._group_names = list(groups)
        self._group_masks = np.stack(list(groups.values()))
        # Each test has an array with a column for each group. Its rows are the excess, its
        # variance, and the bias, which is the excess that the sampler's own probabilities imply.
        self._sums: dict[str, np.ndarray] = {}
        # These count the moves to each outcome. They take on their length at the first `add`.
        self._arrivals = np.zeros(1)
        self._expected_arrivals = np.zeros(1)

    def add(
        self,
        exact: Conditionals,
        old: np.ndarray,
        new: np.ndarray,
        sampler_probabilities: np.ndarray | None,
    ) -> None:
        """Add a batch of draws, which took the items of `exact` from the values `old` to `new`."""
        if self.impossible_draw is None:
            self.impossible_draw = _first_impossible_draw(exact, new)
        probabilities = _probabilities(exact.log_weights)
        n_items, n_outcomes = probabilities.shape
        is_old_value = (np.arange(n_outcomes) == old[:, None]).astype(probabilities.dtype)
        errors = None
        if sampler_probabilities is not None:
            errors = np.nan_to_num(sampler_probabilities - probabilities, nan=1.0)
            self.probability_error = max(self.probability_error, float(np.abs(errors).max()))

        in_group = self._group_masks[:, exact.items].T.astype(float)
        for test, f in _test_functions(exact, probabilities, is_old_value).items():
            centered = f - _weighted_sum(probabilities, f)[:, None]
            excess = centered[np.arange(n_items), new]
            variance = _weighted_sum(probabilities * centered, centered) + FLOAT32_RESOLUTION
            bias = np.zeros_like(excess) if errors is None else _weighted_sum(errors, centered)
            sums = self._sums.setdefault(test, np.zeros((3, len(self._group_names))))
            sums += np.stack([excess, variance, bias]) @ in_group

        expected = (probabilities * (1 - is_old_value)).sum(0, dtype=float)
        self._arrivals = self._arrivals + np.bincount(new[new != old], minlength=n_outcomes)
        self._expected_arrivals = self._expected_arrivals + (
            expected + FLOAT32_RESOLUTION * n_items
        )
        self.n_draws += n_items
        self.expected_moves += float(expected.sum())

    def scores(self) -> dict[tuple[str, str], float]:
        """The score of each pair of a test and a group of items."""
        scores = {}
        for test, (excess, variance, _) in self._sums.items():
            for group, value in zip(self._group_names, score(excess, variance), strict=True):
                scores[test, group] = float(value)
        # The variance of a count is at most its mean, so the mean can stand in for it.
        of_arrivals = score(self._arrivals - self._expected_arrivals, self._expected_arrivals)
        for outcome, value in enumerate(of_arrivals):
            scores[f"the moves to value {outcome}", ALL_ITEMS] = float(value)
        return scores

    def unreached_values(self, limit: float) -> list[int]:
        """The values to which no item ever moved, though too many should have for it to be luck."""
        score_if_none = score(self._expected_arrivals, self._expected_arrivals)
        return np.flatnonzero((self._arrivals == 0) & (score_if_none > limit)).tolist()

    @property
    def variance_of_moves(self) -> float:
        """The variance of the number of moves. If it is small, the tests have little power."""
        if not self._sums:  # An impossible draw elsewhere can end a replay before this site.
            return 0.0
        _, variance, _ = self._sums[STAYING][:, 0]
        return float(variance)

    def most_biased_test(self) -> str:
        """The test that best explains how the sampler's own probabilities are wrong."""
        explained = {}
        for test, sums in self._sums.items():
            _, variance, bias = sums[:, 0]
            variance_without_rounding = variance - FLOAT32_RESOLUTION * self.n_draws
            explained[test] = float(bias**2 / max(variance_without_rounding, 1e-12))
        return max(explained, key=lambda test: explained[test])


def _first_impossible_draw(exact: Conditionals, new: np.ndarray) -> tuple[int, int] | None:
    """The first item whose new value has probability 0, and that value."""
    drawn_log_weight = exact.log_weights[np.arange(len(new)), new]
    # An outcome with an infinite weight is forced, and rules out all those with finite weights.
    is_forced = np.isposinf(exact.log_weights).any(1)
    is_possible = np.where(is_forced, np.isposinf(drawn_log_weight), drawn_log_weight > -np.inf)
    if is_possible.all():
        return None
    first = is_possible.argmin()
    return int(exact.items[first]), int(new[first])


def _probabilities(log_weights: np.ndarray) -> np.ndarray:
    """Normalize each row of log weights.

    An infinite weight takes all of the probability. A NaN, which only a broken state gives,
    counts as a weight of 0.
    """
    finite = np.nan_to_num(log_weights, nan=-1e30, posinf=1e30, neginf=-1e30)
    weights = np.exp(finite - finite.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def _test_functions(
    exact: Conditionals, probabilities: np.ndarray, is_old_value: np.ndarray
) -> dict[str, np.ndarray]:
    """Each test function as an (item, outcome) array, under the name that messages give it."""
    functions = {"the likelier outcomes": _clipped_to_unit_range(exact.log_weights, probabilities)}
    for name, log_factor in exact.log_factors.items():
        functions[name] = _clipped_to_unit_range(log_factor, probabilities)
    functions.update(exact.shares)
    functions[STAYING] = is_old_value
    functions["unlikely outcomes"] = probabilities < UNLIKELY_PROBABILITY
    return functions


def _weighted_sum(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of weights * values in each row. With probabilities, this is the expected value."""
    return np.einsum("nk,nk->n", weights, values)


def _clipped_to_unit_range(logs: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Center and scale a log factor, and clip it to the range of 1 that the inequality needs."""
    finite = np.fmin(np.fmax(logs, -1e6), 1e6)
    centered = finite - _weighted_sum(probabilities, finite)[:, None]
    return np.clip(centered / LOG_FACTOR_RANGE, -0.5, 0.5)


def uniform_choice_tests(rank: np.ndarray, n_choices: np.ndarray) -> dict[str, np.ndarray]:
    """Tests that each rank is uniform from 0 to its `n_choices` - 1, as (excess, variance) by name.

    A rank of -1 stands for a choice that was not allowed. A single one fails the last test.
    """
    centered_rank = (rank + 0.5) / n_choices - 0.5
    rank_variance = (1 - 1 / n_choices**2) / 12
    centered_first = (rank == 0) - 1 / n_choices
    first_variance = (1 - 1 / n_choices) / n_choices
    return {
        "its place among the choices": np.array([centered_rank.sum(), rank_variance.sum()]),
        "its first choice": np.array([centered_first.sum(), first_variance.sum()]),
        "its being allowed": np.array([1e3 * (rank < 0).sum(), 0]),
    }


@np.errstate(invalid="ignore", divide="ignore")  # Concentrations may be 0, and are then left out.
def dirichlet_tests(log_draw: np.ndarray, concentration: np.ndarray) -> dict[str, np.ndarray]:
    """Tests that a draw is from Dirichlets along the last axis, as (excess, variance) by name.

    By stick-breaking, each entry divided by the sum of itself and the later entries is an
    independent Beta(a, b), where a is its concentration and b the sum of the later ones. Its
    quantile in that Beta is therefore uniform.
    """
    log_draw = np.atleast_2d(log_draw).astype(float)
    concentration = np.atleast_2d(concentration).astype(float)
    # Sums over the later entries are running sums from the last entry back to the second.
    a = concentration[:, :-1]
    b = concentration[:, :0:-1].cumsum(1)[:, ::-1]
    log_of_later = np.logaddexp.accumulate(log_draw[:, :0:-1], axis=1)[:, ::-1]
    quantiles = _beta_cdf(log_draw[:, :-1] - log_of_later, a, b)

    tests = {}
    for group, in_group in (("small entries", a < 1), ("large entries", a >= 1)):
        u = quantiles[in_group & (a > 0) & (b > 0)]
        # A uniform u has mean 1/2 and variance 1/12; (2u - 1)**2 has mean 1/3 and variance 4/45.
        tests[f"the size of its {group}"] = np.array([(u - 0.5).sum(), u.size / 12])
        spread = ((2 * u - 1) ** 2 - 1 / 3).sum()
        tests[f"the spread of its {group}"] = np.array([spread, u.size * 4 / 45])
    return tests


def _beta_cdf(log_odds: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distribution function of Beta(a, b) at x, from log(x / (1 - x)).

    It takes the log odds because draws under small priors underflow to exactly 0 or 1.
    """
    # Above 1/2 the upper tail is computed, as the lower tail of Beta(b, a) at 1 - x.
    is_upper = log_odds > 0
    tail_log_odds = -np.abs(log_odds)
    p = np.where(is_upper, b, a)
    q = np.where(is_upper, a, b)
    # Where x itself would underflow, the tail is the first term of its series, x**p / (p B(p, q)).
    far_tail = np.exp(np.minimum(p * tail_log_odds - np.log(p) - special.betaln(p, q), 0))
    near_tail = special.betainc(p, q, special.expit(tail_log_odds))
    tail = np.where(tail_log_odds < -500, far_tail, near_tail)
    return np.nan_to_num(np.where(is_upper, 1 - tail, tail))
