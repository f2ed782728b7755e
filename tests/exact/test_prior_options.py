"""Chains with covariates, keywords and Gamma priors, against posteriors that are known exactly.

Every assignment of a tiny corpus is listed, and the hyperparameters are integrated out over a grid
of quasi-random draws from their priors.
"""

import dataclasses
import functools

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from enumeration import (
    assert_within_monte_carlo_error,
    coincidences,
    evidence,
    topic_states,
)
from scipy import special, stats
from tiers import quick_only

from ppl_models import CTM, LDA, NCTM, Corpus
from ppl_models.data.design import covariates

# It has a one-word tagged document, an empty one, and two documents with the same covariate.
CORPUS = Corpus.from_tokens(
    [["a", "a", "b", "a"], ["c"], [], ["b", "c"]],
    tags=[["x"], ["y"], [], []],
    metadata=pd.DataFrame({"dose": [0.0, 2.0, 1.0, 2.0]}),
)
KEYWORDS = {"first": {"b": 2.5}}
OPTIONS = {
    "prevalence": {"prevalence": "dose", "alpha": (0.5, 1.5), "beta": 0.4},
    "keywords": {"keywords": KEYWORDS, "alpha": 0.6, "beta": (0.3, 0.5, 0.9)},
    "gammas": {"alpha": dist.Gamma(2, 3), "beta": dist.Gamma(3, 2)},
    "all": {
        "prevalence": "dose",
        "coefficient_scale": 0.8,
        "keywords": KEYWORDS,
        "alpha": dist.Gamma(3, 3),
        "beta": dist.Gamma(2, 3),
    },
}
N_TOPICS = 2


def quantities(hyperparameters):
    """The numbers whose means are compared, along a last axis."""
    columns = []
    for name, values in sorted(hyperparameters.items()):
        flat = np.asarray(values, float).reshape(len(values), -1)
        columns += [flat, flat**2 / 2] if name == "coefficient" else [flat, np.log(flat)]
    return np.hstack(columns)


def prior_draws(model):
    """Quasi-random draws of each hyperparameter, and the priors of the two tables at each."""
    uniforms = stats.qmc.Sobol(6, seed=0).random(2**15)
    drawn, values = {}, {}
    for name, uniform in zip(("alpha", "beta"), uniforms.T, strict=False):
        prior = getattr(model, name)
        if hasattr(prior, "rate"):
            drawn[name] = stats.gamma(prior.concentration, scale=1 / prior.rate).ppf(uniform)
            values[name] = drawn[name][:, None, None]
        else:
            values[name] = np.ones((len(uniforms), 1, 1)) * prior
    alpha = values["alpha"] * np.ones((len(CORPUS), N_TOPICS))
    beta = values["beta"] * np.ones((N_TOPICS, 3))
    if model.prevalence:
        normals = special.ndtri(uniforms[:, 2:]).reshape(-1, 2, N_TOPICS)
        drawn["coefficient"] = model.coefficient_scale * normals
        alpha *= np.exp(covariates("dose", CORPUS) @ drawn["coefficient"])
    if model.keywords:
        beta[:, 0, CORPUS.vocabulary.index("b")] += 2.5
    return drawn, alpha, beta


def likelihoods(counts, priors):
    """The Dirichlet-multinomial of each state's table under each draw's prior."""
    distinct, which = np.unique(counts, axis=0, return_inverse=True)
    logs = []
    for table in distinct:
        cells = (special.gammaln(priors + table) - special.gammaln(priors)).sum(2)
        totals = special.gammaln(priors.sum(2) + table.sum(1)) - special.gammaln(priors.sum(2))
        logs.append((cells - totals).sum(1))
    return np.exp(logs), which.ravel()


@functools.cache
def exact(kind, option):
    """The model, and the exact means of the assignments' coincidences and of `quantities`."""
    model = kind(N_TOPICS, **OPTIONS[option])
    # The tags' terms do not depend on the options, so they are taken from the plain model.
    plain = (CTM if kind is LDA else kind)(N_TOPICS, alpha=1.0, beta=1.0)
    assignments, log_joint, _ = topic_states(plain, CORPUS)
    in_topic = np.eye(N_TOPICS)[assignments["z"]]
    words = CORPUS.word_tokens
    n_dk = np.einsum("snk,nd->sdk", in_topic, np.eye(len(CORPUS))[words.doc])
    n_kv = np.einsum("snk,nv->skv", in_topic, np.eye(3)[words.id])
    of_tags = np.exp(log_joint - evidence(n_dk, 1.0) - evidence(n_kv, 1.0))
    if kind is LDA:
        of_tags, assignments = np.ones(len(of_tags)), {"z": assignments["z"]}

    drawn, alpha, beta = prior_draws(model)
    (of_docs, doc_table), (of_words, word_table) = likelihoods(n_dk, alpha), likelihoods(n_kv, beta)
    by_state = of_tags * (of_docs @ of_words.T)[doc_table, word_table]
    of_assignments = by_state @ coincidences(assignments, model) / by_state.sum()
    if not drawn:
        return model, of_assignments, None
    by_tables = np.zeros((len(of_docs), len(of_words)))
    np.add.at(by_tables, (doc_table, word_table), of_tags)
    by_draw = (of_docs * (by_tables @ of_words)).sum(0)
    return model, of_assignments, by_draw @ quantities(drawn) / by_draw.sum()


def assert_chain_matches(sampler, model, of_assignments, of_hyperparameters, sweeps=180_000):
    def sweep(state, key):
        state = sampler.step(key, state)
        return state, (state.assignments, state.hyperparameters)

    keys = jax.random.split(jax.random.key(0), sweeps + 100)
    visited, values = jax.lax.scan(sweep, sampler.init(jax.random.key(1)), keys)[1]
    seen = {"assignments": (coincidences(visited, model), of_assignments)}
    if values:
        seen["hyperparameters"] = (quantities(values), of_hyperparameters)
    for name, (draws, expected) in seen.items():
        batches = draws[100:].reshape(4, -1, 20, draws.shape[-1]).mean(2)
        # The grid's own error is about 1e-4.
        assert_within_monte_carlo_error(batches, expected, name, rounding=1e-3)


SWEEPS = ("sequential", "sparse", "parallel", "textbook")
CASES = [(NCTM, "all", sweep) for sweep in SWEEPS] + [(LDA, "all", "textbook")]
CASES += [(CTM, option, "sequential") for option in ("prevalence", "keywords", "gammas")]
CASES += [(LDA, "keywords", "sparse"), (LDA, "prevalence", "sequential")]


@pytest.mark.parametrize(
    ("kind", "option", "sweep"),
    quick_only(CASES, (NCTM, "all", "sequential"), otherwise="statistical"),
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_long_chain_has_the_exact_posterior(kind, option, sweep):
    model, *expected = exact(kind, option)
    # CTM's tags hold its words in their topics, and the coefficients then seldom change sign.
    sweeps = 1_200_000 if (kind, option) == (CTM, "prevalence") else 180_000
    assert_chain_matches(model.sampler(CORPUS, sweep=sweep), model, *expected, sweeps)


@pytest.mark.statistical
@pytest.mark.parametrize(
    "change",
    [{"coefficient_scale": 0.9}, {"keywords": {"first": {"b": 3.5}}}, {"beta": dist.Gamma(2, 2.6)}],
)
def test_that_test_tells_a_slightly_different_prior(change):
    model, *expected = exact(NCTM, "all")
    other = dataclasses.replace(model, **change)
    with pytest.raises(AssertionError, match="off by"):
        assert_chain_matches(other.sampler(CORPUS), model, *expected)


@pytest.mark.statistical
def test_nuts_on_the_summed_out_story_has_it_too():
    model, _, expected = exact(NCTM, "gammas")
    fit = model.fit(CORPUS, method="nuts", draws=6000, target_accept=0.95, progress=False)
    draws = {name: fit.posterior.draws[name].values.ravel() for name in ("alpha", "beta")}
    assert_within_monte_carlo_error(quantities(draws).reshape(4, 6000, -1), expected, rounding=1e-3)
