"""Derived samplers, summed-out programs and EM, against the stories' own densities."""

from collections import OrderedDict

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from derived_stories import (
    GALLERY,
    SMALL,
    TINY,
    assert_matches,
    bookmarks,
    chain_states,
    every_assignment,
    exact_posterior,
    gallery,
    lda,
    random_parameters,
    random_story,
    summed_by_brute_force,
    table,
)
from enumeration import assert_within_monte_carlo_error
from scipy import stats

from inference.backend import compiling
from inference.derived.kernels import at_once, in_turn
from ppl_models import (
    CTM,
    CategoricalGiven,
    Corpus,
    InputError,
    SubtopicMixture,
    check,
    derive,
    read_corpus,
    topic_shares,
)
from ppl_models.checking import identities, replay
from ppl_models.checking.hyperparameters import held_by
from ppl_models.data.corpus import copy_with
from ppl_models.problem import Problem

statistical = pytest.mark.statistical


def two_draws_from_one_row(corpus):
    doc, word = corpus.word_tokens
    doc_topic = table("doc_topic", (len(corpus), 2))
    pair_word = table("pair_word", (3, len(corpus.vocabulary)))
    first = numpyro.sample("first", CategoricalGiven(doc_topic, doc))
    second = numpyro.sample("second", CategoricalGiven(doc_topic, doc))
    numpyro.sample("word", CategoricalGiven(pair_word, first + second), obs=word)


def cluster_over_topics(corpus):
    doc, word = corpus.word_tokens
    cluster = numpyro.sample("cluster", dist.Bernoulli(0.3).expand([len(corpus)]))
    z = numpyro.sample("z", CategoricalGiven(table("cluster_topic", (2, 3)), cluster[doc]))
    topic_word = table("topic_word", (3, len(corpus.vocabulary)), jnp.array([[0.3], [1], [2]]))
    numpyro.sample("word", CategoricalGiven(topic_word, z), obs=word)


def one_source_for_all_tags(corpus):
    words, tags = corpus.word_tokens, corpus.tag_tokens
    z = numpyro.sample("z", CategoricalGiven(table("doc_topic", (len(corpus), 2)), words.doc))
    numpyro.sample("word", CategoricalGiven(table("topic_word", (2, 2)), z), obs=words.id)
    y = numpyro.sample("y", dist.Categorical(topic_shares(corpus, z, 2)))
    numpyro.sample("tag", CategoricalGiven(table("topic_tag", (2, 2)), y[tags.doc]), obs=tags.id)


PARTLY_LABELED = Corpus.from_tokens(
    [["a", "a", "b"], ["b"], ["a", "b"], []], labels=["p", "q", None, None]
)


# Under their sparse priors these mix slowly on a tiny corpus, and need more sweeps to be judged.
LONGER_CHAINS = {"author_topic": 40_000, "noise_by_document": 120_000}


def tiny_gallery(name):
    sizes = {"n_topics": 2} | ({"n_themes": 2} if name == "pachinko" else {})
    return derive(gallery(name, **sizes))


CASES = {
    "lda": (derive(lda), TINY),
    "ctm": (derive(CTM(2, alpha=(0.5, 1), beta=0.5, gamma=0.5)), TINY),
    "subtopics": (derive(SubtopicMixture({"p": 2})), PARTLY_LABELED),
    "two draws from one row": (derive(two_draws_from_one_row), TINY),
    "cluster over topics": (derive(cluster_over_topics), TINY),
    "one source for all tags": (derive(one_source_for_all_tags), TINY),
    **{name: (tiny_gallery(name), TINY) for name in GALLERY},
}


@pytest.mark.parametrize(
    "case",
    [
        case if case == "ctm" else pytest.param(case, marks=statistical)
        for case in CASES
        if case not in GALLERY
    ],
)
def test_a_long_chain_matches_enumeration(case):
    model, corpus = CASES[case]
    program = model.program(corpus)
    states = every_assignment(program)
    chains = chain_states(model.sampler(corpus), 1000 if case == "ctm" else 3000)
    assert_matches(chains, states, exact_posterior(program, states)[0])


@statistical
@pytest.mark.parametrize("name", [name for name in GALLERY if name != "pachinko"])
def test_the_gallery_matches_enumeration(name):
    model = tiny_gallery(name)
    program = model.program(TINY)
    states = every_assignment(program)
    chains = chain_states(model.sampler(TINY), LONGER_CHAINS.get(name, 10_000))
    assert_matches(chains, states, exact_posterior(program, states)[0])


@statistical
def test_pachinko_matches_enumeration_with_its_concentrations_integrated_out():
    model = tiny_gallery("pachinko")
    program, sampler = model.program(TINY), model.sampler(TINY)
    states = every_assignment(program)
    prior = stats.gamma(2, scale=1 / 20)
    grid = prior.ppf(stats.qmc.Sobol(4, seed=0).random(4096)).reshape(-1, 2, 2)
    draws = [{"theme_topic": x, "log_prior": prior.logpdf(x).sum()} for x in grid]
    probability = exact_posterior(program, states, draws)

    chains = chain_states(sampler, 10_000)
    quadrature_error = 1e-3
    assert_matches(chains, states, probability.sum(0), quadrature_error)
    logs = np.array([[state.position for state in chain] for chain in chains])
    expected = probability.sum(1) @ np.log(grid).reshape(-1, 4)
    assert_within_monte_carlo_error(logs, expected, rounding=quadrature_error)


@statistical
def test_a_concentration_that_the_data_move_matches_quadrature():
    def story(corpus):
        doc, word = corpus.word_tokens
        beta = numpyro.sample("beta", dist.LogNormal(0.0, 1.0))
        doc_word = table("doc_word", (len(corpus), 2), beta)
        numpyro.sample("word", CategoricalGiven(doc_word, doc), obs=word)

    counts = np.array([[9, 1], [1, 7], [10, 1], [2, 8], [1, 12], [6, 1]])
    log_beta = np.linspace(-6, 6, 2001)
    beta = np.exp(log_beta)[:, None]
    log_density = stats.betabinom.logpmf(counts[:, 0], counts.sum(1), beta, beta).sum(1)
    weights = np.exp(log_density + stats.norm.logpdf(log_beta))
    fit = derive(story).fit(Corpus.from_counts(counts), draws=4000, progress=False)
    logs = np.log(fit.to_arviz().posterior["beta"].values)
    for power in (1, 2):
        expected = np.average(log_beta**power, weights=weights)
        assert_within_monte_carlo_error(logs**power, expected)


def assert_sums_out(model, corpus):
    program = model.program(corpus)
    parameters = random_parameters(program, np.random.default_rng(0))
    expected = summed_by_brute_force(program, every_assignment(program, 400_000), parameters)
    summed_out = model.marginal_program(corpus)
    with jax.enable_x64(True):
        density = jax.jit(lambda x: numpyro.infer.util.log_density(summed_out, (), {}, x)[0])
        np.testing.assert_allclose(density(parameters), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "case", [c if c == "subtopics" else pytest.param(c, marks=statistical) for c in CASES]
)
def test_the_summed_out_program_is_the_sum_over_all_assignments(case):
    assert_sums_out(*CASES[case])


def failed_identities(model, corpus):
    with jax.enable_x64(True):
        sampler = model.sampler(corpus)
        held = held_by(Problem(model, corpus), sampler)
        found = list(identities.of_sampler(model, corpus, sampler, 0, held))
    assert any(identity.name.startswith("conditional") for identity in found)
    return [identity for identity in found if not identity.holds]


@pytest.mark.parametrize(
    "seed", [seed if seed < 1 else pytest.param(seed, marks=statistical) for seed in range(50)]
)
def test_a_random_story_has_the_conditionals_of_its_own_density(seed):
    model = derive(random_story(seed)).settled(SMALL)
    assert failed_identities(model, SMALL) == []
    assert model.story(SMALL).conditionals.text.count("| rest) ∝") >= 1


THREE_WORDS = Corpus.from_tokens(
    [["a", "b"], ["b"]], tags=[["x"], ["y"]], metadata={"group": ["g", "h"]}
)


@statistical
@pytest.mark.parametrize("seed", range(50, 62))
def test_a_random_story_is_summed_out_and_climbed_by_em(seed):
    model = derive(random_story(seed)).settled(THREE_WORDS)
    assert_sums_out(model, THREE_WORDS)
    try:
        found = list(identities.of_em(model, SMALL, 0))
    except InputError as error:
        assert "which EM cannot estimate" in str(error) and "'scale'" in str(error)
    else:
        assert [identity for identity in found if not identity.holds] == []


@statistical
def test_ems_bound_for_many_tags_never_falls_and_is_a_bound():
    tags = [["x", "y", "z", "x", "w"], ["y"], ["w", "z", "z", "y"]]
    corpus = Corpus.from_tokens([["a", "a", "b"], ["c"], ["b", "c"]], tags=tags)
    model = derive(CTM(2, alpha=1, beta=1, gamma=1)).settled(corpus)
    (identity,) = identities.of_em(model, corpus, 0)
    assert identity.name == "EM bound" and identity.holds


@statistical
@pytest.mark.parametrize("name", GALLERY)
def test_the_gallery_passes_check_on_real_text(name, data_folder):
    corpus = read_corpus(data_folder / "reuters.jsonl.gz", stop_words="english")[:150]
    corpus = corpus[np.unique(corpus.tag_tokens.doc)].pruned(min_df=3)
    corpus = copy_with(corpus, other_columns=corpus.metadata.assign(group=corpus.lengths % 2))
    verdict = check(derive(gallery(name, n_topics=4)), corpus)
    assert verdict.verdict == "agree", verdict
    assert set(verdict.table["part"]) == {"identity", "replay", "twins", "posterior"}, verdict


def forgets_to_leave_itself_out(monkeypatch):
    """The token is weighed as if it were in the last value, so its own count stays in."""
    right = at_once._weights
    monkeypatch.setattr(at_once, "_weights", lambda *args: right(*args[:-1], args[-1] * 0))


def favors_early_values(monkeypatch):
    right = in_turn._draw
    monkeypatch.setattr(in_turn, "_draw", lambda weights, uniform: right(weights, uniform**2))


@statistical
@pytest.mark.parametrize(
    ("name", "plant"),
    [("background_words", forgets_to_leave_itself_out), ("short_texts", favors_early_values)],
)
def test_the_replay_catches_a_fault_in_either_kernel(name, plant, monkeypatch):
    plant(monkeypatch)
    monkeypatch.setattr(compiling, "_cache", OrderedDict())
    corpus = bookmarks()
    model = derive(gallery(name, n_topics=3)).settled(corpus)
    with jax.enable_x64(True):
        part = replay.of_sampler(Problem(model, corpus), model.sampler, seed=0)
    assert any(trial.fault for trial in part.trials)
