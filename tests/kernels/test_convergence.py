import numpy as np
import pytest
import xarray as xr

from inference.diagnostics import arviz_compat
from inference.diagnostics.convergence import convergence, rhat_limit


@pytest.fixture
def x():
    return np.random.default_rng(0).normal(size=(4, 500, 3))


def test_healthy_chains_pass_at_any_scale(x):
    result = convergence({"x": x, "tiny": 1e-200 * np.exp(x[..., 0])}, diverging=np.zeros((4, 500)))
    assert result.ok and result.ess["tiny"] > 1000 and result.rhat["x"] < 1.01


@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda x: x[:1], "One chain"),
        (lambda x: x[:, :3], "too few"),
        (lambda x: x[:, :0], "too few"),
        (lambda x: np.where(x > 3, np.nan, x), "NaN"),
        (lambda x: np.where(x > 3, np.inf, x), "infinite"),
        (lambda x: x * np.array([1, 1, 0, 1])[:, None, None], "frozen"),
        (lambda x: x + np.array([0, 0, 0, 1])[:, None, None], "R-hat"),
        (lambda x: x[:, :50].repeat(10, axis=1), "ESS"),
    ],
)
def test_each_fault_is_named(x, spoil, words):
    result = convergence({"x": spoil(x)})
    assert not result.ok and words in " ".join(result.problems)


def test_divergences(x):
    assert "4 divergences" in convergence({"x": x}, diverging=np.eye(4, 500)).problems[0]


def test_only_declared_constants_may_stand_still(x):
    x[..., 1] = 1
    assert not convergence({"x": x}).ok
    assert convergence({"x": x}, constant={"x": np.array([False, True, False])}).ok


def test_the_limit_allows_for_many_cells():
    assert 1.01 == rhat_limit(1, 4, 4e3) < rhat_limit(1, 4, 1e3) < rhat_limit(500, 4, 1e3) < 1.03


def test_standard_errors_of_independent_draws(x):
    np.testing.assert_allclose(arviz_compat.mcse(x), 2000**-0.5, rtol=0.15)
    np.testing.assert_allclose(arviz_compat.mcse(x, "sd"), 4000**-0.5, rtol=0.2)


def test_groups_survive_the_arviz_container(x):
    posterior = xr.Dataset({"x": (("chain", "draw", "cell"), x)})
    container = arviz_compat.to_arviz({"posterior": posterior})
    for data in (container, posterior, xr.DataTree.from_dict({"posterior": posterior})):
        xr.testing.assert_equal(arviz_compat.posterior_of(data), posterior)
        assert arviz_compat.group_of(data, "sample_stats") is None
    with pytest.raises(TypeError, match="not dict"):
        arviz_compat.posterior_of({})
