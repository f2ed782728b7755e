"""`check` passes covariates, keywords and Gamma priors, and catches a planted error in each."""

import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import planted
import pytest
from hyperprior import Gibbs, HyperLDA, generator

from inference.topics import em, em_hyperparameters, sampler
from inference.topics.kernels import hyperparameters, words
from ppl_models import CTM, LDA, NCTM, Corpus, check, geweke, read_corpus, sbc
from ppl_models.checking import identities, replay, twins
from ppl_models.checking.hyperparameters import held_by
from ppl_models.datasets import bookmarks
from ppl_models.problem import Problem

GAMMAS = {"alpha": dist.Gamma(2, 4), "beta": dist.Gamma(2, 20)}


@functools.cache
def simulated():
    rng = np.random.default_rng(0)
    metadata = pd.DataFrame({"arm": np.arange(400) % 2, "age": rng.normal(size=400)})
    model = LDA(4, prevalence="arm + age", keywords={"named": ["key", "lock"]}, alpha=0.5, beta=0.1)
    return model.simulate(400, metadata=metadata, doc_length=20, n_words=100)[0]


MODELS = {
    "prevalence": LDA(4, prevalence="arm + age", alpha=0.5, beta=0.1),
    "keywords": LDA(4, keywords={"named": ["word50", "word60"], "other": ["word70", "key"]}),
    "gammas": LDA(4, **GAMMAS),
}


def faults(part, model, corpus, make_sampler=None):
    """What one part of the check finds wrong: the module `identities`, `replay` or `twins`."""
    model = model.settled(corpus)
    make_sampler = make_sampler or model.sampler
    problem = Problem(model, corpus)
    with jax.enable_x64(True):
        held = held_by(problem, make_sampler(corpus))
        if part is identities:
            found = identities.of_sampler(model, corpus, make_sampler(corpus), 0, held)
            return {identity.name for identity in found if not identity.holds}
        trials = part.of_sampler(problem, make_sampler, 0, held).trials
    assert trials
    return {trial.name for trial in trials if trial.fault}


def wrapped(module, name, wrapper):
    """A patch that calls `wrapper(original, *arguments)` in place of a module's function."""
    original = getattr(module, name)
    return lambda: mock.patch.object(module, name, functools.partial(wrapper, original))


def in_word_sweep(patch):
    return planted.in_sweep(words, lambda *_: patch())


def one_table_a_cell(_, uniform, prior, weight):
    return weight < prior + 0.5


def no_keyword_totals(original, priors, sizes):
    keywords = priors.keywords._replace(totals=0 * priors.keywords.totals)
    return original(priors._replace(keywords=keywords), sizes)


PLANTED = {
    "the sweep reads the first document's covariates": (
        "prevalence",
        replay,
        in_word_sweep(
            wrapped(words, "of_document", lambda f, prior, d, sizes: f(prior, 0 * d, sizes))
        ),
    ),
    "the covariates count for half": (
        "prevalence",
        identities,
        wrapped(sampler, "priors_at", lambda f, p, x: f(p, {"coefficient": x["coefficient"] / 2})),
    ),
    "each cell has one table": (
        "prevalence",
        twins,
        wrapped(hyperparameters, "from_prior_part", one_table_a_cell),
    ),
    "the coefficients' prior is far too narrow": (
        "prevalence",
        twins,
        wrapped(
            hyperparameters,
            "draw_coefficients",
            lambda f, uniform, regression, old: f(uniform, regression._replace(scale=0.05), old),
        ),
    ),
    "the coefficients never move": (
        "prevalence",
        twins,
        wrapped(hyperparameters, "draw_coefficients", lambda _, uniform, regression, old: old),
    ),
    "the sweep leaves the weights out of a topic's total": (
        "keywords",
        replay,
        in_word_sweep(wrapped(words, "word_priors", no_keyword_totals)),
    ),
    "the sweep leaves the weights out of a word's beta": (
        "keywords",
        replay,
        in_word_sweep(wrapped(words, "beta_of_word", lambda _, prior, word: prior.beta)),
    ),
    "the exposures are a tenth too large": (
        "gammas",
        twins,
        wrapped(hyperparameters, "exposures", lambda f, *arguments: 1.1 * f(*arguments)),
    ),
    "the log joint lacks the Gammas": (
        "gammas",
        identities,
        wrapped(sampler, "log_hyperprior", lambda *_: 0.0),
    ),
}


@pytest.mark.statistical
@pytest.mark.parametrize("option", MODELS)
def test_without_a_planted_error_no_part_finds_one(option):
    for part in identities, replay, twins:
        assert not faults(part, MODELS[option], simulated())


@pytest.mark.statistical
@pytest.mark.parametrize("error", PLANTED)
def test_a_planted_error_is_found(error):
    option, part, patch = PLANTED[error]
    with planted.compiled_afresh(patch()):
        assert faults(part, MODELS[option], simulated())


@pytest.mark.statistical
def test_a_gamma_read_by_its_scale_is_found_by_the_comparison_with_nuts():
    patch = wrapped(
        hyperparameters,
        "draw_concentration",
        lambda f, uniform, prior, *rest: f(uniform, jnp.stack([prior[0], 1 / prior[1]]), *rest),
    )
    with planted.compiled_afresh(patch()):
        verdict = check(MODELS["gammas"], bookmarks())
    assert verdict.verdict == "disagree" and verdict.table.loc["alpha", "result"] == "differs"


PLANTED_IN_EM = {
    "prevalence": wrapped(
        em_hyperparameters, "alpha_of", lambda f, priors: jnp.roll(f(priors), 1, axis=0)
    ),
    "keywords": wrapped(em, "beta_table", lambda f, *arguments: 2 * f(*arguments)),
    "gammas": lambda: mock.patch.object(
        em_hyperparameters.HyperparameterEM, "_climbed", lambda self, values, counts: values
    ),
}


@pytest.mark.statistical
@pytest.mark.parametrize("option", MODELS)
def test_em_follows_the_story_and_a_planted_error_does_not(option):
    def holds():
        return all(identity.holds for identity in identities.of_em(MODELS[option], simulated(), 0))

    assert holds()
    with planted.compiled_afresh(PLANTED_IN_EM[option]()):
        assert not holds()


@pytest.mark.statistical
@pytest.mark.parametrize("sweep", ["sparse", "parallel", "textbook"])
def test_the_other_sweeps_pass_with_every_option(sweep):
    plain = bookmarks()
    corpus = Corpus.from_counts(
        plain.counts,
        plain.vocabulary,
        tags=plain.tags,
        metadata=pd.DataFrame({"x": np.arange(len(plain)) % 3}),
    )
    model = NCTM(4, prevalence="C(x)", keywords={"baking": {"flour": 5}}, **GAMMAS)
    for part in identities, replay, twins:
        assert not faults(part, model, corpus, functools.partial(model.sampler, sweep=sweep))


@pytest.mark.statistical
def test_the_whole_check_agrees_on_a_real_survey(data_folder):
    corpus = read_corpus(data_folder / "survey.jsonl.gz", stop_words="english")
    model = LDA(3, prevalence="treatment * pid_rep", keywords={"jobs": ["jobs"]}, **GAMMAS)
    verdict = check(model, corpus)
    assert verdict.verdict == "agree"
    rows = {"EM objective", "replay of z", "twins of coefficient", "twins of beta", "alpha"}
    assert rows | {"sorted coefficient"} <= set(verdict.table.index)


@pytest.mark.statistical
def test_a_very_vague_gamma_raises_no_false_alarm():
    assert not faults(twins, LDA(3, alpha=dist.Gamma(0.05, 0.05)), bookmarks())


@pytest.mark.statistical
def test_the_calibration_tests_agree():
    like = CTM(2).simulate(
        24, doc_length=3, n_words=4, n_tags=3, metadata=pd.DataFrame({"x": range(24)})
    )[0]
    model = CTM(2, prevalence="x", keywords={"named": ["word0"]}, **GAMMAS)
    result = geweke(model, like=like)
    assert result.verdict == "agree" and "coefficient, mean square" in result.table.index
    assert sbc(LDA(2, keywords={"named": ["key"]}, **GAMMAS), simulations=60).verdict == "agree"


class InOrder(Gibbs):
    order = ("z",)


class AlphaFirst(Gibbs):
    order = ("z",)

    def step(self, key, state):
        rng = generator(jax.random.fold_in(jax.random.wrap_key_data(jax.random.key_data(key)), 1))
        alpha = state.alpha
        for _ in range(20):
            alpha = Gibbs.next_alpha(self, rng, state.n_dk, alpha)
        return Gibbs.step(self, key, state._replace(alpha=alpha))

    def next_alpha(self, rng, n_dk, alpha):
        return alpha


class IgnoringAlpha(InOrder):
    """It holds a large alpha and draws with a small one.

    The error is gross because the replay of a user's sampler has only a few hundred draws.
    """

    def init(self, key, assignments=None):
        return super().init(key, assignments)._replace(alpha=50.0)

    def step(self, key, state):
        return super().step(key, state._replace(alpha=0.01))._replace(alpha=state.alpha)

    order = ("z",)


@pytest.mark.statistical
def test_a_users_own_sampler_of_a_gamma_site_gets_every_part():
    model, corpus = HyperLDA(2), bookmarks()[:20]
    for part in identities, replay, twins:
        assert not faults(part, model, corpus, functools.partial(InOrder, model))
    assert not faults(replay, model, corpus, functools.partial(AlphaFirst, model))
    assert faults(replay, model, corpus, functools.partial(IgnoringAlpha, model))
    assert "alpha" in faults(twins, model, corpus, functools.partial(IgnoringAlpha, model))
