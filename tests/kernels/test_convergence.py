"""`convergence` passes healthy chains and names each fault, with either version of ArviZ."""

import numpy as np
import pytest
import xarray as xr

from inference.diagnostics import arviz_compat
from inference.diagnostics.convergence import convergence, most_disputed, rhat_limit


@pytest.fixture
def draws():
    """Independent normal draws, of shape (chain, draw, cell)."""
    return np.random.default_rng(0).normal(size=(4, 500, 3))


def test_healthy_chains_pass_at_any_scale(draws):
    tiny = 1e-200 * np.exp(draws[..., 0])
    result = convergence({"x": draws, "tiny": tiny}, diverging=np.zeros((4, 500)))
    assert result.ok
    assert result.ess["tiny"] > 1000
    assert result.rhat["x"] < 1.01


@pytest.mark.parametrize(
    ("spoil", "expected_words"),
    [
        (lambda draws: draws[:1], "One chain"),
        (lambda draws: draws[:, :3], "too few"),
        (lambda draws: draws[:, :0], "too few"),
        (lambda draws: np.where(draws > 3, np.nan, draws), "NaN"),
        (lambda draws: np.where(draws > 3, np.inf, draws), "infinite"),
        (lambda draws: draws * np.array([1, 1, 0, 1])[:, None, None], "frozen"),
        (lambda draws: draws + np.array([0, 0, 0, 1])[:, None, None], "R-hat"),
        (lambda draws: draws[:, :50].repeat(10, axis=1), "ESS"),
    ],
)
def test_each_fault_is_named(draws, spoil, expected_words):
    result = convergence({"x": spoil(draws)})
    assert not result.ok
    assert expected_words in " ".join(result.problems)


def test_divergences_are_counted(draws):
    one_in_each_chain = np.eye(4, 500)
    assert "4 divergences" in convergence({"x": draws}, diverging=one_in_each_chain).problems[0]


def test_only_declared_constants_may_stand_still(draws):
    draws[..., 1] = 1
    assert not convergence({"x": draws}).ok
    assert convergence({"x": draws}, constant={"x": np.array([False, True, False])}).ok


def test_the_rhat_limit_allows_for_fewer_draws_and_more_cells():
    strictest = rhat_limit(n_cells=1, n_chains=4, ess=4000)
    with_fewer_draws = rhat_limit(n_cells=1, n_chains=4, ess=1000)
    with_more_cells = rhat_limit(n_cells=500, n_chains=4, ess=1000)
    assert strictest == 1.01
    assert strictest < with_fewer_draws < with_more_cells < 1.03


def test_the_most_disputed_cells_include_the_highest_rhat_however_small_they_are():
    cells = np.random.default_rng(0).gamma(0.5, size=(4, 60, 5000))
    cells[..., 4000:] *= 1e-9
    cells[0, :, 4321] *= 50
    assert arviz_compat.rhat(cells).argmax() == 4321
    assert 4321 in most_disputed(cells, 5)


def test_picking_the_worst_of_many_healthy_cells_raises_no_alarm():
    cells = np.random.default_rng(0).normal(size=(4, 200, 20_000))
    worst = {"x": cells[..., most_disputed(cells, 20)]}
    assert "R-hat" not in " ".join(convergence(worst, n_searched=20_000).problems)


def test_standard_errors_of_independent_draws(draws):
    np.testing.assert_allclose(arviz_compat.mcse(draws), 2000**-0.5, rtol=0.15)
    np.testing.assert_allclose(arviz_compat.mcse(draws, "sd"), 4000**-0.5, rtol=0.2)


def test_groups_survive_the_arviz_container(draws):
    posterior = xr.Dataset({"x": (("chain", "draw", "cell"), draws)})
    container = arviz_compat.to_arviz({"posterior": posterior})
    for data in (container, posterior, xr.DataTree.from_dict({"posterior": posterior})):
        xr.testing.assert_equal(arviz_compat.posterior_of(data), posterior)
        assert arviz_compat.group_of(data, "sample_stats") is None
    with pytest.raises(TypeError, match="not dict"):
        arviz_compat.posterior_of({})
