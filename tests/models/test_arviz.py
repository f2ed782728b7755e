"""Every ArviZ call in the docs works, for every model and method."""

import dataclasses
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from models.zoo import METHODS, MODELS, fitted, simulated
from tiers import quick_only

from inference.diagnostics.arviz_compat import arviz, group_of
from ppl_models import InputError, MultinomialMixture, compare, load

SIMULATED = ["prior", "prior_predictive", "posterior_predictive"]

# This ignores ArviZ's own deprecations, and its remarks on short chains and discrete data.
pytestmark = pytest.mark.filterwarnings("ignore:::arviz.*", "ignore:::xarray.*", "ignore:::scipy.*")


def one_entry(data):
    """ArviZ's arguments that select one entry of one variable, since each panel takes a while."""
    if "label_weight" in data.posterior:
        return {
            "var_names": ["label_weight"],
            "coords": {"label": data.posterior["label"].values[:1]},
        }
    return {
        "var_names": ["topic_word"],
        "coords": {"topic": [0], "word": data.posterior["word"].values[:1]},
    }


# ArviZ 0.23 asks NumPy for the spread of EM's one draw.
@pytest.mark.filterwarnings("ignore:Degrees of freedom <= 0", "ignore:invalid value.* in .*divide")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", quick_only(MODELS, "mixture", "nctm", otherwise="statistical"))
@pytest.mark.long
def test_every_documented_call_runs_fresh_and_after_load(name, method, tmp_path):
    az = arviz()
    fit = fitted(name, method)
    fit.save(tmp_path / "fit.nc")
    fresh = fit.to_arviz(groups=SIMULATED)
    data = load(tmp_path / "fit.nc").to_arviz(groups=SIMULATED)
    for group in "posterior", "sample_stats", "log_likelihood", "observed_data", *SIMULATED:
        if group_of(fresh, group) is not None:
            xr.testing.assert_equal(group_of(fresh, group), group_of(data, group))
    chosen = one_entry(data)
    table = az.summary(data, **chosen, kind="stats" if method == "em" else "all", round_to="none")
    expected = data.posterior[chosen["var_names"][0]].sel(chosen["coords"]).mean()
    assert table["mean"].item() == pytest.approx(float(expected))
    if method != "em":
        az.plot_trace(data, **chosen)
        az.plot_forest(data, **chosen)
    if method in ("gibbs", "nuts"):  # A rank plot needs several chains.
        az.plot_rank(data, **chosen)
    if method == "nuts":
        az.plot_energy(data)
    statistics = ["repeats", "rarity"]
    if az.__version__.startswith("0."):
        az.plot_ppc(data, var_names=statistics, num_pp_samples=1)
        az.plot_ppc(data, num_pp_samples=1, group="prior")
    else:
        az.plot_ppc_dist(data, var_names=statistics, num_samples=1)
        az.plot_ppc_dist(data, num_samples=1, group="prior_predictive")
    if method == "gibbs" and "label_weight" in data.posterior:
        az.plot_parallel(data, var_names=["label_weight"])
    plt.close("all")
    if name in ("mixture", "subtopic") and method != "em":
        assert az.loo(data).n_data_points == len(fit.corpus)
        assert len(az.compare({"fresh": fresh, "loaded": data})) == 2
    else:
        with pytest.raises(InputError, match="no log_likelihood: "):
            fit.to_arviz(groups="log_likelihood")


@pytest.mark.long
def test_arviz_alone_reads_a_saved_mixture(tmp_path):
    fitted("mixture", "gibbs").save(tmp_path / "fit.nc")
    script = """import arviz as az
data = az.from_netcdf("fit.nc")
print(len(az.summary(data, var_names=["label_weight"])), az.loo(data).n_data_points)"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert run.stdout.split() == [b"3", b"60"]


def test_a_likelihood_of_other_data_is_not_exported_and_the_advice_ranks_the_fits():
    """The advice is to compare such fits by `compare`."""
    train, test, _ = simulated("mixture")
    fits = {}
    for model in MultinomialMixture(normalize_length=0.01), MultinomialMixture(n_clusters=3):
        fit = model.fit(train, warmup=10, draws=10, progress=False)
        assert group_of(fit.to_arviz(), "log_likelihood") is None
        with pytest.raises(InputError, match="rescaled counts|the corpus's labels"):
            fit.to_arviz(groups=["log_likelihood"])
        fits[model.n_clusters] = fit
    assert compare(fits, test).index[0] == 3


def test_each_documents_repeats_and_rarity_are_those_of_its_tokens():
    fit = fitted("mixture", "em")
    data = fit.to_arviz(groups=["posterior_predictive"])
    counts = fit.corpus.counts.toarray().sum(0) + 1
    for group in data.observed_data, data.posterior_predictive.isel(chain=0, draw=0):
        documents = group["word"].values.reshape(len(fit.corpus), -1)
        assert group["repeats"].values.tolist() == [len(d) - len(set(d)) for d in documents]
        rarity = -np.log(counts / counts.sum())[documents].mean(1)
        np.testing.assert_allclose(group["rarity"], rarity)


@pytest.mark.long
def test_the_simulated_groups_have_the_means_that_their_parameters_give():
    data = fitted("mixture", "gibbs").to_arviz(groups=SIMULATED)
    for source in "prior", "posterior":
        drawn = group_of(data, source)
        words = group_of(data, f"{source}_predictive")["word"]
        expected = (drawn["label_weight"] * drawn["label_word"]).sum("label").isel(word=0)
        found = (words == 0).mean("word_token")
        gap = (found - expected).values.ravel()
        assert abs(gap.mean()) < 4 * gap.std() / np.sqrt(gap.size)
        assert xr.corr(found, expected) > 0.3  # So each corpus goes with its own draw.


@pytest.mark.filterwarnings("ignore:To stay within max_memory")
def test_a_thinned_fit_keeps_its_groups_in_step_and_within_the_budget(tmp_path):
    model, _ = MODELS["mixture"]
    corpus, _, _ = simulated("mixture")
    budget = 100_000  # bytes
    fit = model.fit(corpus, warmup=10, draws=100, max_memory=budget, progress=False)
    data = fit.to_arviz(groups=SIMULATED)
    assert 0 < data.posterior_predictive["word"].nbytes <= budget
    assert 0 < data.prior_predictive["word"].nbytes <= budget
    assert set(data.posterior_predictive["draw"].values) < set(data.posterior["draw"].values)
    fit.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        draws = [tree[g]["draw"].values for g in ("posterior", "sample_stats", "log_likelihood")]
    assert len(draws[0]) < 100
    assert np.ptp(draws, axis=0).max() == 0  # The groups have the same draws.
    xr.testing.assert_equal(load(tmp_path / "fit.nc").posterior.stats, fit.posterior.stats)


@pytest.mark.long
def test_energy_exceeds_the_potential_by_half_the_number_of_parameters():
    fit = fitted("mixture", "nuts")
    kinetic = (fit.posterior.stats["energy"] + fit.posterior.stats["lp"]).values
    # A distribution over n outcomes has n - 1 free parameters. There are 3 labels and 20 words.
    n_parameters = 2 + 3 * 19
    assert abs(kinetic.mean() - n_parameters / 2) < 4 * np.sqrt(n_parameters / 2 / kinetic.size)


@pytest.mark.long
def test_a_nuts_fit_without_energy_resumes_without_it():
    fit = fitted("mixture", "nuts")
    older = dataclasses.replace(fit.posterior, stats=fit.posterior.stats.drop_vars("energy"))
    resumed = type(fit)(fit.model, older).resume(2, progress=False)
    assert set(resumed.posterior.stats) == {"lp", "diverging"}
