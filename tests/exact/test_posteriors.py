"""Gibbs and NUTS against posteriors that are known exactly."""

import itertools
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from enumeration import (
    CASES,
    assert_chain_matches_enumeration,
    assert_within_monte_carlo_error,
    exact,
)
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs
from planted import planted
from tiers import quick_only

import ppl_models
from inference.diagnostics.arviz_compat import posterior_of
from ppl_models import Corpus
from ppl_models.problem import Problem
from ppl_models.schema import as_dataset, product

# Means of four tiny corpora to five decimals, from an enumeration made apart from this project's.
REFERENCE = {
    case["model"]: case
    for case in json.loads(Path(__file__).with_name("posteriors.json").read_text())
}

# A short run of NUTS can miss a tail of the posterior, and then understates its own error.
DRAWS = {"gibbs": 1500, "nuts": 6000}


def reference_problem(name):
    case = REFERENCE[name]
    corpus = Corpus.from_tokens(case["docs"], labels=case.get("labels"), tags=case.get("tags"))
    return getattr(ppl_models, name)(**case["arguments"]), corpus


def assert_fit_matches(fit, means, coords=None, rounding=1e-9):
    draws = posterior_of(fit.to_arviz(var_names=list(means))).sel(coords or {})
    for name, expected in means.items():
        assert_within_monte_carlo_error(draws[name].values, expected, name, rounding)


def assert_method_matches(model, corpus, method, *expected, **options):
    fit = model.fit(corpus, method=method, draws=DRAWS[method], progress=False)
    assert_fit_matches(fit, *expected, **options)


@pytest.mark.parametrize(
    ("name", "method"),
    quick_only(
        itertools.product(REFERENCE, DRAWS),
        ("MultinomialMixture", "nuts"),
        otherwise="statistical",
    ),
)
def test_matches_the_reference_posterior(name, method):
    means, coords = REFERENCE[name]["means"], REFERENCE[name]["coords"]
    assert_method_matches(*reference_problem(name), method, means, coords, rounding=1e-5)


@pytest.mark.parametrize("name", ["MultinomialMixture", "CTM", "NCTM"])
@pytest.mark.statistical
def test_numpyros_own_sampler_on_the_unmodified_story_is_a_third_path(name):
    (model, corpus), case = reference_problem(name), REFERENCE[name]
    kernel = DiscreteHMCGibbs(NUTS(model.program(corpus), target_accept_prob=0.9))
    mcmc = MCMC(kernel, num_warmup=500, num_samples=20_000, progress_bar=False)
    start = {"label": corpus.label_ids.clip(0)} if corpus.classes else None
    with jax.enable_x64(True):
        mcmc.run(jax.random.key(0), init_params=start)
        sites = {
            n: np.asarray(x).reshape(4, -1, *x.shape[1:]) for n, x in mcmc.get_samples().items()
        }
    problem = Problem(model, corpus)
    draws = as_dataset(problem.variables(sites), problem.coords, ("chain", "draw"), problem.dims)
    for variable, expected in case["means"].items():
        factors = model.schema.products.get(variable)
        values = product(*(draws[n] for n in factors)) if factors else draws[variable]
        values = values.sel({axis: c for axis, c in case["coords"].items() if axis in values.dims})
        assert_within_monte_carlo_error(values.values, expected, variable, 1e-5)


@pytest.mark.parametrize("name", REFERENCE)
def test_the_enumeration_reproduces_the_reference(name):
    means = exact(*reference_problem(name)).means
    for variable, expected in REFERENCE[name]["means"].items():
        np.testing.assert_allclose(means[variable], expected, atol=1e-5)


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.statistical
def test_matches_enumeration_on_awkward_corpora(case, method):
    model, corpus = CASES[case]
    assert_method_matches(model, corpus, method, exact(model, corpus).means)


@pytest.mark.parametrize("case", quick_only(CASES, "tempered", "nctm"))
def test_a_long_chain_visits_states_as_often_as_it_should(case):
    assert_chain_matches_enumeration(*CASES[case])


@pytest.mark.parametrize(
    ("case", "sweep"),
    quick_only(
        [(c, "parallel") for c in CASES] + [(c, "sparse") for c in ("ctm", "nctm", "by_topic")],
        ("tempered", "parallel"),
        ("nctm", "parallel"),
        ("nctm", "sparse"),
    ),
)
def test_so_does_a_long_chain_of_another_kernel(case, sweep):
    model, corpus = CASES[case]
    assert_chain_matches_enumeration(model, corpus, model.sampler(corpus, sweep=sweep))


@pytest.mark.parametrize(
    ("name", "sweep"),
    [(name, "parallel") for name in REFERENCE] + [("CTM", "sparse"), ("NCTM", "sparse")],
)
@pytest.mark.statistical
def test_another_kernel_matches_the_reference_posterior(name, sweep):
    model, corpus = reference_problem(name)
    fit = model.fit(corpus, sweep=sweep, draws=3000, progress=False)
    assert fit.settings["sweep"] == sweep
    assert_fit_matches(fit, REFERENCE[name]["means"], REFERENCE[name]["coords"], rounding=1e-5)


@pytest.mark.parametrize(
    ("bug", "case"), [(1, "ctm"), (2, "nctm"), (3, "nctm"), (4, "ctm"), (5, "mixture"), (6, "ctm")]
)
@pytest.mark.statistical
def test_a_planted_bug_fails_that_test(bug, case):
    with planted(bug), pytest.raises(AssertionError, match="assignments: off by"):
        assert_chain_matches_enumeration(*CASES[case])
