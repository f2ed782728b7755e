"""What every model does by every method."""

import copy

import jax
import numpy as np
import pytest
from models.zoo import METHODS, MODELS, TRAIN, fitted, simulated, unigram_perplexity
from scipy.optimize import linear_sum_assignment
from tiers import quick_only

from ppl_models import Corpus

each_model = pytest.mark.parametrize("name", MODELS)
each_method = pytest.mark.parametrize("method", quick_only(METHODS, "gibbs", "em"))


def word_table(data):
    return next(t for t in ("topic_word", "subtopic_word", "label_word") if t in data)


def in_true_order(values, fit, truth):
    """Topics, and subtopics within a label, renumbered to match the truth. Labels stay."""
    table = word_table(truth)
    axis = truth[table].dims[0]
    if axis == "label" or axis not in values.dims:
        return values
    cost = np.abs(truth[table].values[:, None] - fit.mean(table).values).sum(-1)
    if axis == "subtopic":
        owner = truth["label_subtopic"].values.argmax(0)
        cost += 100 * (owner[:, None] != owner)
    return values.isel({axis: linear_sum_assignment(cost)[1]}).assign_coords({axis: truth[axis]})


@each_model
@each_method
@pytest.mark.statistical
def test_recovers_the_simulated_parameters(name, method):
    fit, reference, truth = fitted(name, method), fitted(name, "gibbs"), simulated(name)[2]
    posterior = reference.to_arviz().posterior
    parameters = set(truth) & set(posterior.data_vars) - {"doc_label"}
    assert word_table(truth) in parameters
    for variable in sorted(parameters):
        true = truth[variable].isel(doc=slice(TRAIN), missing_dims="ignore")
        spread = posterior[variable].sel(chain=reference.best_chain).var("draw")
        error = in_true_order(fit.mean(variable), fit, truth) - true
        # The truth is a draw from the posterior, so the ratio is 1 on average. It is chi-squared
        # over its degrees of freedom, taken here as a quarter of the entries: they are uneven.
        ratio = float((error**2).sum() / spread.sum())
        assert ratio < 1 + 5 * np.sqrt(2 / max(1, true.size / 4)), variable


@each_model
@each_method
def test_beats_a_unigram_model_on_new_documents(name, method):
    train, test, _ = simulated(name)
    assert 1 < fitted(name, method).perplexity(test) < 0.95 * unigram_perplexity(train, test)


@each_model
@each_method
def test_reports_by_name(name, method):
    fit, (train, _, truth) = fitted(name, method), simulated(name)
    table, posterior = word_table(truth), fit.to_arviz().posterior
    words = fit.mean(table)
    assert words.dims == truth[table].dims
    assert tuple(words["word"].values) == tuple(posterior["word"].values) == train.vocabulary
    assert list(posterior["doc"].values) == list(train.ids)
    assert posterior[table].dims == ("chain", "draw", *words.dims)
    assert posterior.sizes["draw"] == METHODS[method].get("draws", 1)
    assert "_dim_" not in "".join(posterior.dims)
    for variable in posterior.data_vars:
        mean = fit.mean(variable)
        assert (mean >= 0).all()
        if mean.ndim:
            np.testing.assert_allclose(mean.sum(mean.dims[-1]), 1, atol=1e-4)

    assert list(fit.top_words(3)[1]) == list(words.idxmax("word").values)
    summary = fit.summary()
    assert set(posterior.data_vars) < set(summary.index)
    assert ("r_hat" in summary) == (method in ("gibbs", "nuts"))
    assert fit.history.sizes["step"] > 1 and np.isfinite(fit.history).all()
    assert fit.stop_reason in (("converged", "max_iter") if method == "em" else ("finished",))
    assert type(fit.model).__name__ in repr(fit) and fit.stop_reason in repr(fit)


@each_model
@pytest.mark.parametrize("method", quick_only(["gibbs", "nuts"], "gibbs"))
def test_chains_are_aligned(name, method):
    fit, table = fitted(name, method), word_table(simulated(name)[2])
    draws = fit.to_arviz(var_names=[table]).posterior[table].mean("draw").values
    for chain in range(len(draws)):
        for means in (draws[chain], fit.mean(table, chain=chain).values):
            distance = np.abs(means[:, None] - draws[fit.best_chain]).sum(-1)
            assert list(distance.argmin(1)) == list(range(len(means)))


@each_model
def test_em_never_falls(name):
    history = fitted(name, "em").history.values
    assert history[-1] > history[0]
    assert np.diff(history).min() >= -1e-9 * abs(history[-1])


@each_model
@pytest.mark.long
def test_the_sampler_goes_a_step_at_a_time(name):
    train, _, truth = simulated(name)
    sampler = MODELS[name][0].sampler(train)
    first, *keys = jax.random.split(jax.random.key(0), 31)
    given = {site: np.array(values) for site, values in sampler.init(first).assignments.items()}
    if train.classes:  # a mixture may start at its mode, so spoil that
        for values in given.values():
            values[train.label_ids < 0] = 0
    start = state = sampler.init(first, given)
    before, log_joint = copy.deepcopy(dict(start.assignments)), float(sampler.log_joint(start))
    for key in keys:
        state = sampler.step(key, state)
    np.testing.assert_equal(jax.device_get(dict(start.assignments)), jax.device_get(before))
    assert float(sampler.log_joint(start)) == log_joint < float(sampler.log_joint(state))

    rebuilt = sampler.init(first, state.assignments)
    assert float(sampler.log_joint(rebuilt)) == pytest.approx(float(sampler.log_joint(state)))
    for site in {"z"} if name == "lda" else state.assignments:  # LDA has no tag to ask about.
        values = state.assignments[site]
        odds = np.asarray(sampler.conditional(state, site, len(values) - 1))
        assert odds.min() >= 0 and odds.sum() == pytest.approx(1, abs=1e-5)
    table = word_table(truth)
    assert sampler.draw_parameters(first, state)[table].shape == truth[table].shape


@pytest.mark.parametrize("method", ["nuts", "svi"])
@pytest.mark.statistical
def test_gradient_methods_do_not_swap_the_classes_of_a_mixture(method):
    """With one labeled document in each class, a random start often gets the names wrong."""
    model, train, test, truth = MODELS["mixture"][0], *simulated("mixture")
    labels = truth["assigned_label"].values
    known = np.unique(labels[:TRAIN], return_index=True)[1]
    few = [label if d in known else None for d, label in enumerate(labels[:TRAIN])]
    corpus = Corpus.from_counts(train.counts, train.vocabulary, labels=few)
    for seed in range(6):
        fit = model.fit(corpus, method=method, seed=seed, progress=False, **METHODS[method])
        odds = fit.predict_proba(test)
        assert np.mean([odds.loc[doc, labels[doc]] for doc in test.ids]) > 0.9
