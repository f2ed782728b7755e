"""LDA with a Gamma prior on alpha, and samplers that draw it, as a user would write them."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import gammaln

from ppl_models import (
    CategoricalGiven,
    Model,
    Permutable,
    Routines,
    Schema,
    Variable,
    log_likelihood,
)

SHAPE, RATE = 4.0, 2.0  # of alpha's prior


def priors(model, corpus):
    alpha = numpyro.sample("alpha", dist.Gamma(SHAPE, RATE))
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(alpha * jnp.ones(model.n_topics)))
    with numpyro.plate("topics", model.n_topics):
        beta = np.full(len(corpus.vocabulary), model.beta)
        return doc_topic, numpyro.sample("topic_word", dist.Dirichlet(beta))


def story(model, corpus):
    doc_topic, topic_word = priors(model, corpus)
    with numpyro.plate("word_tokens", len(corpus.word_tokens.id)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, corpus.word_tokens.doc))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=corpus.word_tokens.id)


def summed_out(model, corpus):
    numpyro.factor("documents", log_likelihood(corpus, *priors(model, corpus)))


def generator(key):
    return np.random.default_rng(jax.random.key_data(key).tolist())


def log_dirichlet_multinomial(counts, prior):
    total = prior * counts.shape[1]
    by_row = gammaln(total) - gammaln(total + counts.sum(1))
    return by_row.sum() + (gammaln(counts + prior) - gammaln(prior)).sum()


class State(NamedTuple):
    assignments: dict
    n_dk: np.ndarray
    n_kv: np.ndarray
    alpha: float


class Gibbs:
    """It has only the five methods, and declares nothing about its alpha."""

    def __init__(self, model, corpus):
        self.doc, self.word = corpus.word_tokens
        self.shape, self.beta = (len(corpus), model.n_topics, len(corpus.vocabulary)), model.beta

    def state(self, z, alpha):
        docs, topics, words = self.shape
        n_dk, n_kv = np.zeros((docs, topics)), np.zeros((topics, words))
        np.add.at(n_dk, (self.doc, z), 1)
        np.add.at(n_kv, (z, self.word), 1)
        return State({"z": z}, n_dk, n_kv, alpha)

    def alpha(self, state):
        return state.alpha

    def init(self, key, assignments=None):
        z = generator(key).integers(self.shape[1], size=len(self.word))
        return self.state(np.array(assignments["z"] if assignments else z, int), 0.5)

    def weights(self, n_dk, n_kv, alpha, i):
        topic_word = (n_kv[:, self.word[i]] + self.beta) / (n_kv.sum(1) + self.shape[2] * self.beta)
        weights = (n_dk[self.doc[i]] + alpha) * topic_word
        return weights / weights.sum()

    def count(self, n_dk, n_kv, i, topic, change):
        n_dk[self.doc[i], topic] += change
        n_kv[topic, self.word[i]] += change

    def step(self, key, state):
        rng, z = generator(key), state.assignments["z"].copy()
        n_dk, n_kv, alpha = state.n_dk.copy(), state.n_kv.copy(), self.alpha(state)
        for i, uniform in enumerate(rng.random(len(z))):
            self.count(n_dk, n_kv, i, z[i], -1)
            z[i] = (self.weights(n_dk, n_kv, alpha, i).cumsum()[:-1] < uniform).sum()
            self.count(n_dk, n_kv, i, z[i], +1)
        return self.state(z, self.next_alpha(rng, n_dk, alpha))

    def next_alpha(self, rng, n_dk, alpha):
        """A Metropolis step on log alpha."""
        proposed = alpha * np.exp(0.5 * rng.normal())
        log_ratio = self.log_target(n_dk, proposed) - self.log_target(n_dk, alpha)
        return float(proposed) if np.log(rng.random()) < log_ratio else alpha

    def log_target(self, n_dk, alpha):
        return log_dirichlet_multinomial(n_dk, alpha) + SHAPE * np.log(alpha) - RATE * alpha

    def conditional(self, state, site, i):
        n_dk, n_kv = state.n_dk.copy(), state.n_kv.copy()
        self.count(n_dk, n_kv, i, state.assignments["z"][i], -1)
        return self.weights(n_dk, n_kv, self.alpha(state), i)

    def log_joint(self, state):
        alpha = self.alpha(state)
        prior = (SHAPE - 1) * np.log(alpha) - RATE * alpha + SHAPE * np.log(RATE) - gammaln(SHAPE)
        of_words = log_dirichlet_multinomial(state.n_kv, self.beta)
        return prior + log_dirichlet_multinomial(state.n_dk, alpha) + of_words

    def draw_parameters(self, key, state):
        rng, alpha = generator(key), self.alpha(state)
        return {
            "alpha": np.array(alpha),
            "doc_topic": np.array([rng.dirichlet(row) for row in state.n_dk + alpha]),
            "topic_word": np.array([rng.dirichlet(row) for row in state.n_kv + self.beta]),
        }


@dataclasses.dataclass(frozen=True)
class LogState:
    assignments: dict
    n_dk: np.ndarray
    n_kv: np.ndarray
    log_alpha: float


class GibbsOnLogScale(Gibbs):
    """Its state is no pytree, and has no field that is named after the story's site."""

    def state(self, z, alpha):
        return LogState(*super().state(z, alpha)[:3], np.log(alpha))

    def alpha(self, state):
        return np.exp(state.log_alpha)


@dataclasses.dataclass(frozen=True)
class HyperLDA(Model):
    n_topics: int
    beta: float = 1.0

    schema = Schema(
        {
            "alpha": Variable(()),
            "doc_topic": Variable(("doc", "topic")),
            "topic_word": Variable(("topic", "word"), prior="beta"),
        },
        permutable={"topic": Permutable(match_by="topic_word", size="n_topics")},
    )

    def program(self, corpus):
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus):
        return functools.partial(summed_out, self, corpus)

    routines = Routines(program, marginal_program, sweeps={"plain": Gibbs, "log": GibbsOnLogScale})
