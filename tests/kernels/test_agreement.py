"""`compare` keeps to its false-alarm rate, and catches draws from different distributions."""

import numpy as np
import pytest
from scipy import signal, special, stats

from inference.diagnostics.agreement import compare


def normals(rng, cells, correlation, draws=1000):
    """Four AR(1) chains of standard normal cells, after 50 draws of warmup."""
    noise = rng.normal(size=(4, draws + 50, cells)) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)[:, 50:]


def skewed(rng, cells, correlation):
    """Autocorrelated Dirichlet(1) cells, and probabilities near 0 and near 1."""
    for_simplex, for_rare, for_sure = np.split(normals(rng, cells, correlation), 3, axis=-1)
    gamma = -special.log_ndtr(for_simplex)  # Minus the log of a uniform is Gamma(1).
    return {
        "simplex": gamma / gamma.sum(-1, keepdims=True),
        "rare": special.expit(3 * for_rare - 12),
        "sure": special.expit(2 * for_sure + 5),
    }


@pytest.fixture
def pair():
    """Two sets of draws from the same distribution, of which the second is autocorrelated."""
    rng = np.random.default_rng(0)
    return normals(rng, 6, 0.0), normals(rng, 6, 0.5)


@pytest.mark.long
def test_false_alarms_on_skewed_cells_stay_within_the_stated_rate():
    rng = np.random.default_rng(0)
    runs = [compare(skewed(rng, 30, 0.0), skewed(rng, 30, 0.6)) for _ in range(12)]
    verdicts = [run.verdict for run in runs]
    assert verdicts.count("disagree") <= stats.binom.ppf(0.99, 12, 0.01)
    assert verdicts.count("agree") >= stats.binom.ppf(0.01, 12, 0.95)


def test_z_scores_are_standard_normal():
    rng = np.random.default_rng(0)
    independent = normals(rng, cells=200, correlation=0.0)
    correlated = normals(rng, cells=200, correlation=0.6)
    cells = compare({"x": independent}, {"x": correlated}).cells["x"]
    for z in (cells.z_mean, cells.z_sd):
        assert z.std() == pytest.approx(1, abs=4 / np.sqrt(2 * 200))


@pytest.mark.parametrize("scale", [1, 1e-200])
def test_one_shifted_mean_is_caught(pair, scale):
    a, b = pair
    healthy = compare({"x": a * scale}, {"x": b * scale})
    assert healthy.verdict == "agree"
    # The 4,000 draws of b are worth a third as many independent ones, so 1/ESS sums to 4/4000.
    assert healthy.detectable == pytest.approx(healthy.threshold * np.sqrt(4 / 4000), rel=0.2)
    b[..., 4] += 2 * healthy.detectable
    result = compare({"x": a * scale}, {"x": b * scale})
    assert result.verdict == "disagree"
    assert "mean of x[4]" in result.reasons[0]


def test_the_p_value_is_the_false_alarm_rate_whose_threshold_the_gap_just_reaches(pair):
    a, b = pair
    b[..., 4] += 0.12
    result = compare({"x": a}, {"x": b})
    assert result.gap == abs(result.cells["x"].z_mean[4])
    at_the_edge = compare({"x": a}, {"x": b}, false_alarm=result.p_value)
    assert at_the_edge.threshold == pytest.approx(result.gap)


def test_one_wider_spread_is_caught(pair):
    a, b = pair
    result = compare({"x": a[..., 0]}, {"x": 1.25 * b[..., 0]})
    assert result.verdict == "disagree"
    assert "standard deviation of x is" in result.reasons[0]


def test_a_difference_means_nothing_without_convergence(pair):
    a, b = pair
    one_chain = b[:1]
    no_draws = b[:, :0]
    few_draws = b[:, :50]
    frozen = b * 0
    for spoiled in (one_chain, no_draws, few_draws, b * np.nan, b * np.inf, frozen):
        result = compare({"x": a}, {"x": spoiled + 1})
        assert result.verdict == "inconclusive"
        assert result.convergence[0].ok
    assert compare({"x": a}, {"x": b}, diverging=(None, np.ones(1))).verdict == "inconclusive"


@pytest.mark.parametrize("constant", [None, {"x": np.arange(6) == 0}])
def test_constant_cells_must_be_equal(pair, constant):
    a, b = pair
    a[..., 0] = b[..., 0] = 0.25
    assert compare({"x": a}, {"x": b}, constant=constant).verdict == "agree"
    b[..., 0] = 0.26
    assert compare({"x": a}, {"x": b}, constant=constant).verdict == "disagree"


def test_two_frozen_paths_do_not_agree_unless_certain():
    ones = np.ones((4, 100, 2))
    assert compare({"x": ones / 2}, {"x": ones / 2}).verdict == "inconclusive"
    assert compare({"x": ones}, {"x": ones}).verdict == "agree"


def test_mismatched_draws_are_refused(pair):
    a, b = pair
    with pytest.raises(ValueError, match="Only one"):
        compare({"x": a}, {"y": b})
    with pytest.raises(ValueError, match="shapes"):
        compare({"x": a}, {"x": b[..., :2]})
