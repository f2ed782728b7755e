"""A fifth family, written with public names alone: LDA with a background word distribution."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax, random
from scipy.special import gammaln

from ppl_models import CategoricalGiven, Model, Permutable, Routines, Schema, Variable

# The story, and the same with its discrete sites summed out.


def priors(model, corpus):
    alpha, beta = model.concentrations(corpus)
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(alpha))
    with numpyro.plate("topics", model.n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
    background_word = numpyro.sample("background_word", dist.Dirichlet(beta))
    share = numpyro.sample("background_share", dist.Beta(model.eta, model.eta))
    return doc_topic, topic_word, background_word, share


def story(model, corpus):
    doc, word = corpus.word_tokens
    doc_topic, topic_word, background_word, share = priors(model, corpus)
    with numpyro.plate("word_tokens", len(word)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, doc))
        b = numpyro.sample("b", dist.Bernoulli(share))
        table, source = jnp.vstack([topic_word, background_word]), jnp.where(b, model.n_topics, z)
        numpyro.sample("word", CategoricalGiven(table, source), obs=word)


def summed_out(model, corpus):
    doc, word = corpus.word_tokens
    doc_topic, topic_word, background_word, share = priors(model, corpus)
    topical = (doc_topic[doc] * topic_word.T[word]).sum(1)
    numpyro.factor("words", jnp.log((1 - share) * topical + share * background_word[word]).sum())


# Collapsed Gibbs. Source s is a topic, or the background, which is the last row of n_sv.


class State(NamedTuple):
    assignments: dict


def recount(counts, d, v, z, b, by):
    n_dk, n_sv, n_s = counts
    s = jnp.where(b, len(n_s) - 1, z)
    return n_dk.at[d, z].add(by), n_sv.at[s, v].add(by), n_s.at[s].add(by)


def topic_and_switch(alpha, beta, eta, others, d, v):
    """P(b, z | rest) ∝ (n_dk + alpha) (n_b + eta) (n_sv + beta) / (n_s + V beta), as (2, K)."""
    n_dk, n_sv, n_s = others
    word = (n_sv[:, v] + beta[v]) / (n_s + beta.sum())
    topical, background = (n_s[:-1].sum() + eta) * word[:-1], (n_s[-1] + eta) * word[-1]
    return (n_dk[d] + alpha) * jnp.stack(jnp.broadcast_arrays(topical, background))


@functools.partial(jax.jit, static_argnums=0)
def count(shape, *tokens):
    D, K, V = shape
    return recount([jnp.zeros(size, int) for size in ((D, K), (K + 1, V), K + 1)], *tokens, 1)


@jax.jit
def sweep(key, concentrations, counts, *tokens):
    def redraw(counts, token):
        key, d, v, z, b = token
        others = recount(counts, d, v, z, b, -1)
        weights = topic_and_switch(*concentrations, others, d, v)
        b, z = divmod(random.categorical(key, jnp.log(weights).ravel()), weights.shape[1])
        return recount(others, d, v, z, b, +1), {"z": z, "b": b}

    return State(lax.scan(redraw, counts, (random.split(key, len(tokens[0])), *tokens))[1])


class Gibbs:
    def __init__(self, model, corpus):
        self.words, self.priors = corpus.word_tokens, (*model.concentrations(corpus), model.eta)
        self.shape = len(corpus), model.n_topics, len(corpus.vocabulary)

    def tokens(self, state):
        return *self.words, state.assignments["z"], state.assignments["b"]

    def init(self, key, assignments=None):
        rng, size = np.random.default_rng(random.key_data(key).tolist()), len(self.words.id)
        drawn = {"z": rng.integers(self.shape[1], size=size), "b": rng.integers(2, size=size)}
        return State({site: np.asarray((assignments or drawn)[site], int) for site in drawn})

    def step(self, key, state):
        tokens = self.tokens(state)
        return sweep(key, self.priors, count(self.shape, *tokens), *tokens)

    def conditional(self, state, site, i):
        d, v, z, b = (column[i] for column in self.tokens(state))
        others = recount(count(self.shape, *self.tokens(state)), d, v, z, b, -1)
        weights = np.asarray(topic_and_switch(*self.priors, others, d, v))
        weights = weights[b] if site == "z" else weights[:, z]
        return weights / weights.sum()

    def counts_and_priors(self, state):
        n_dk, n_sv, n_s = map(np.asarray, count(self.shape, *self.tokens(state)))
        alpha, beta, eta = self.priors
        switch = np.array([n_s[-1], n_s[:-1].sum()]), np.full(2, eta)
        return (n_dk, alpha), (n_sv[:-1], beta), (n_sv[-1], beta), switch

    def log_joint(self, state):
        def log_beta(c):
            return gammaln(c).sum(-1) - gammaln(c.sum(-1))

        return sum(np.sum(log_beta(n + c) - log_beta(c)) for n, c in self.counts_and_priors(state))

    def draw_parameters(self, key, state):
        rng = np.random.default_rng(random.key_data(key).tolist())
        pairs = self.counts_and_priors(state)
        return named(*(np.apply_along_axis(rng.dirichlet, -1, n + c) for n, c in pairs))


def named(doc_topic, topic_word, background_word, switch):
    tables = {"doc_topic": doc_topic, "topic_word": topic_word, "background_word": background_word}
    return tables | {"background_share": switch[0]}


# EM. With no tags the E-step is exact, and `check` holds it to the summed-out program.


class ExactEM:
    exact = True

    def __init__(self, model, corpus):
        self.words, self.priors = corpus.word_tokens, (*model.concentrations(corpus), model.eta)
        self.shape = len(corpus), model.n_topics, len(corpus.vocabulary)

    def init(self, key):
        (D, K, V), frequency = self.shape, jnp.bincount(self.words.id, length=self.shape[2])
        topics = random.exponential(key, (K, V)) * (frequency + 1)
        return self.m_step((jnp.ones((D, K)), jnp.vstack([topics, frequency])))

    def joint(self, p):
        """P(source, word), for each token."""
        (doc, word), share = self.words, p["background_share"]
        topical = (1 - share) * p["doc_topic"][doc] * p["topic_word"].T[word]
        return jnp.column_stack([topical, share * p["background_word"][word]])

    def e_step(self, p):
        (doc, word), (D, _, V), joint = self.words, self.shape, self.joint(p)
        source = joint / joint.sum(1, keepdims=True)
        z = source[:, :-1] + source[:, -1:] * p["doc_topic"][doc]  # a background word has a z too
        return jax.ops.segment_sum(z, doc, D), jax.ops.segment_sum(source, word, V).T

    def m_step(self, expected):
        (n_dk, n_sv), (alpha, beta, eta) = expected, self.priors
        switch = jnp.array([n_sv[-1].sum(), n_sv[:-1].sum()]) + eta
        smoothed = n_dk + alpha, n_sv[:-1] + beta, n_sv[-1] + beta, switch
        return named(*(table / table.sum(-1, keepdims=True) for table in smoothed))

    def objective(self, p):
        (alpha, beta, eta), share = self.priors, p["background_share"]
        words = jnp.vstack([p["topic_word"], p["background_word"]])
        prior = (alpha * jnp.log(p["doc_topic"])).sum() + (beta * jnp.log(words)).sum()
        return jnp.log(self.joint(p).sum(1)).sum() + prior + eta * jnp.log(share * (1 - share))


# The model declares its variables and its routines. Everything else is inherited.


@dataclasses.dataclass(frozen=True)
class BackgroundLDA(Model):
    """LDA in which a word may come from a background that all documents share, as "the" does.

    background_share ~ Beta(eta, eta)
    z[d, n] ~ Categorical(doc_topic[d])
    b[d, n] ~ Bernoulli(background_share)
    word[d, n] ~ Categorical(background_word if b[d, n] else topic_word[z[d, n]])
    """

    n_topics: int
    alpha: float = 0.1
    beta: float = 0.1
    eta: float = 1.0

    schema = Schema(
        {
            "doc_topic": Variable(("doc", "topic"), prior="alpha"),
            "topic_word": Variable(("topic", "word"), prior="beta"),
            "background_word": Variable(("word",), prior="beta"),
            "background_share": Variable((), prior="eta"),
            "b": Variable(("word_token",)),
        },
        permutable={"topic": Permutable(match_by="topic_word", size="n_topics")},
        products={"doc_word": ("doc_topic", "topic_word")},
    )

    def concentrations(self, corpus):
        return np.full(self.n_topics, self.alpha), np.full(len(corpus.vocabulary), self.beta)

    def program(self, corpus):
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus):
        return functools.partial(summed_out, self, corpus)

    routines = Routines(
        program,
        marginal_program,
        sweeps={"textbook": Gibbs},
        textbook=(topic_and_switch, sweep),
        em=ExactEM,
    )
