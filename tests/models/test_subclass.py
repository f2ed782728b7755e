"""A model of the user's own: NCTM in which each user has a relevance."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from derived_stories import random_parameters

from inference.programs import stories
from ppl_models import (
    NCTM,
    CategoricalGiven,
    Corpus,
    InputError,
    check,
    log_likelihood,
    topic_shares,
)
from ppl_models.problem import Problem


class UserNCTM(NCTM):
    def parameters(self, corpus):
        def dirichlet(name, prior, size):
            return numpyro.sample(name, dist.Dirichlet(np.full(size, prior)))

        user, users = pd.factorize(corpus.metadata["user"], sort=True)
        with numpyro.plate("docs", len(corpus)):
            doc_topic = dirichlet("doc_topic", self.alpha, self.n_topics)
        with numpyro.plate("topics", self.n_topics):
            topic_word = dirichlet("topic_word", self.beta, len(corpus.vocabulary))
            topic_tag = dirichlet("topic_tag", self.gamma, len(corpus.tag_vocabulary))
        noise_tag = dirichlet("noise_tag", self.gamma, len(corpus.tag_vocabulary))
        with numpyro.plate("users", len(users)):
            relevance = numpyro.sample("relevance", dist.Beta(self.eta, self.eta))
        return doc_topic, topic_word, topic_tag, noise_tag, relevance[user[corpus.tag_tokens.doc]]

    def program(self, corpus):
        def story():
            words, tags = corpus.word_tokens, corpus.tag_tokens
            doc_topic, topic_word, topic_tag, noise_tag, relevance = self.parameters(corpus)
            with numpyro.plate("word_tokens", len(words.id)):
                z = numpyro.sample("z", CategoricalGiven(doc_topic, words.doc))
                numpyro.sample("word", CategoricalGiven(topic_word, z), obs=words.id)
            shares = topic_shares(corpus, z, self.n_topics)
            with numpyro.plate("tag_tokens", len(tags.id)):
                y = numpyro.sample("y", CategoricalGiven(shares, tags.doc))
                r = numpyro.sample("r", dist.Bernoulli(relevance))
                sources = jnp.vstack([topic_tag, noise_tag])
                numpyro.sample("tag", CategoricalGiven(sources, jnp.where(r, y, -1)), obs=tags.id)

        return story

    def marginal_program(self, corpus):
        def summed_out():
            doc_topic, topic_word, topic_tag, noise_tag, relevance = self.parameters(corpus)
            tag = corpus.tag_tokens.id
            either = relevance * topic_tag[:, tag] + (1 - relevance) * noise_tag[tag]
            numpyro.factor("documents", log_likelihood(corpus, doc_topic, topic_word, either.T))

        return summed_out


MODEL = UserNCTM(2, alpha=0.5, beta=0.5, gamma=0.5)
RELEVANCE = np.array([0.9, 0.3])


@pytest.fixture(scope="module")
def simulation():
    tags = [["s", "t"], ["u", "s"]] * 30
    like = Corpus.from_counts(np.full((60, 4), 2), tags=tags, metadata={"user": ["a", "b"] * 30})
    params = {
        "relevance": RELEVANCE,
        "topic_word": [[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]],
        "topic_tag": np.eye(3)[:2],
        "noise_tag": np.eye(3)[2],
    }
    return MODEL.simulate(like=like, params=params)


def test_it_simulates_from_its_own_program(simulation):
    corpus, truth = simulation
    assert truth["relevance"].dims == ("users",)
    noise = np.array([tags.count("u") for tags in corpus.tags]) / 2
    by_user = pd.Series(noise).groupby(corpus.metadata["user"]).mean()
    assert (abs(1 - by_user - RELEVANCE) < 4 * np.sqrt(RELEVANCE * (1 - RELEVANCE) / 60)).all()


@pytest.mark.parametrize(
    "options",
    [{"method": "nuts", "chains": 1, "warmup": 100, "draws": 100}, {"method": "svi"}],
    ids=["nuts", "svi"],
)
@pytest.mark.statistical
def test_it_is_fitted_by_its_own_marginal_program(simulation, options):
    corpus, _ = simulation
    fit = MODEL.fit(corpus, progress=False, **options)
    draws = fit.to_arviz().posterior["relevance"]
    assert (abs(fit.mean("relevance") - RELEVANCE) < 4 * draws.std(["chain", "draw"])).all()
    assert fit.mean("relevance")[0] > fit.mean("relevance")[1] + 0.3
    assert set(fit.top_tags(1)[1]) == {"s", "t"}
    assert "UserNCTM" in repr(fit) and fit.summary().loc["relevance", "shape"] == "2 users"
    with pytest.raises(InputError, match="UserNCTM has a program of its own"):
        fit.noise_tags()


@pytest.mark.statistical
def test_restarts_keep_svi_from_swapping_the_noise_with_a_topic(simulation):
    def swapped(seed, **options):
        fit = MODEL.fit(simulation[0], method="svi", seed=seed, progress=False, **options)
        return set(fit.top_tags(1)[1]) != {"s", "t"}

    assert not any(swapped(seed) for seed in range(6))
    assert any(swapped(seed, restarts=1) for seed in range(20))


class OnlyStory(NCTM):
    parameters, program = UserNCTM.parameters, UserNCTM.program


@pytest.mark.parametrize("method", ["gibbs", "em"])
@pytest.mark.statistical
def test_its_routines_are_derived_from_its_own_story(simulation, method):
    corpus, _ = simulation
    # About half of all starts end in a far worse mode, where the noise has swapped with a topic.
    options = {"warmup": 100, "draws": 20, "chains": 10} if method == "gibbs" else {"restarts": 10}
    fit = OnlyStory(**vars(MODEL)).fit(corpus, method=method, progress=False, **options)
    relevance = fit.mean("relevance", chain=fit.best_chain)
    assert relevance[0] > relevance[1] + 0.3
    assert set(fit.top_tags(1)[1]) == {"s", "t"}


@pytest.mark.statistical
def test_a_new_story_gets_its_own_marginal_program_and_not_the_old(simulation):
    corpus, _ = simulation
    by_hand = MODEL.marginal_program(corpus)
    derived = Problem(OnlyStory(**vars(MODEL)), corpus).summed_out()
    point = random_parameters(by_hand, np.random.default_rng(0))
    found, expected = (stories.log_probs(program, point) for program in (derived, by_hand))
    np.testing.assert_allclose(found["documents"], expected["documents"])


@pytest.mark.statistical
def test_it_passes_check_and_its_scores_follow_its_story(simulation):
    corpus, _ = simulation
    assert check(MODEL, corpus).verdict == "agree"
    fit = MODEL.fit(corpus, warmup=100, draws=20, progress=False)
    words, users = [list(corpus.vocabulary)] * 2, {"user": ["a", "b"]}
    noisy = Corpus.from_tokens(words, tags=[["u"], ["u"]], metadata=users)
    assert fit.tag_perplexity(noisy[:1]) > 2 * fit.tag_perplexity(noisy[1:])
    assert 1 < fit.perplexity(noisy) < 8
    with pytest.raises(InputError, match="In a story, draw the concentration"):
        MODEL.fit(corpus, learn_priors=True)
