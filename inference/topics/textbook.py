"""Collapsed Gibbs for CTM and NCTM, written to be read.

Letters name axes: d a document, k a topic, v a word, u a tag, and y a tag's source. `n_` counts
words and `m_` counts tags, so n_kv is the number of times that word v has topic k.

There are K topics. A source below K is a topic, and any other is noise. NCTM has one noise source,
or one for each topic if relevance is by topic. Each conditional is given counts that leave out the
item that is being drawn.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, random

from inference.backend.sparse_rows import row_of_each_entry
from inference.backend.uniforms import threefry, uniforms
from inference.topics import textbook_hyperparameters
from inference.topics.kernels import lone_words
from inference.topics.priors import Priors, alpha_of, beta_of
from inference.topics.state import (
    Documents,
    Sizes,
    State,
    probabilities_from_logs,
    state_from_assignments,
)

redraw_hyperparameters = textbook_hyperparameters.redraw


class Counts(NamedTuple):
    """The tables that the conditionals read."""

    n_dk: Array  # the words of document d that have topic k
    n_kv: Array  # the uses of word v that have topic k
    n_k: Array  # all the words that have topic k
    m_dy: Array  # the tags of document d that have source y
    m_yu: Array  # the uses of tag u that have source y
    m_y: Array  # all the tags that have source y


def word_given_topic(priors: Priors, counts: Counts, v: Array) -> Array:
    """P(v | k) = (n_kv + beta) / (n_k + V beta), for each topic k."""
    K, V = counts.n_kv.shape
    beta, V_beta = beta_of(priors, v, K, V)
    return (counts.n_kv[:, v] + beta) / (counts.n_k + V_beta)


def word_topic(priors: Priors, counts: Counts, d: Array, v: Array, sizes: Sizes) -> Array:
    """P(z = k | rest) ∝ (n_dk + alpha) * P(v | k) * ((n_dk + 1) / n_dk) ** m_dk, in logs.

    The last factor is the pull of the document's m_dk tags that point at topic k:
    one more word in that topic makes each of them more probable.
    """
    K = sizes.topics
    n_dk = counts.n_dk[d].astype(priors.alpha.dtype)
    m_dk = counts.m_dy[d, :K]
    if sizes.by_topic:  # Noise tags then point at topics too.
        m_dk += counts.m_dy[d, K:]
    log_pull = jnp.where(m_dk > 0, m_dk * jnp.log1p(1 / n_dk), 0)
    return jnp.log((n_dk + alpha_of(priors, d)) * word_given_topic(priors, counts, v)) + log_pull


def tag_source(priors: Priors, counts: Counts, d: Array, u: Array, sizes: Sizes) -> Array:
    """P(y | rest) ∝ n_dk * P(relevant, or noise) * P(u | topic k, or noise), in logs."""
    K = sizes.topics
    n_dk = counts.n_dk[d]
    gamma = jnp.broadcast_to(priors.gamma, sizes.tags)
    tag_given_topic = (counts.m_yu[:K, u] + gamma[u]) / (counts.m_y[:K] + gamma.sum())
    if priors.eta is None or priors.noise_gamma is None:  # CTM has no noise.
        return jnp.log(n_dk * tag_given_topic)

    gamma = jnp.broadcast_to(priors.noise_gamma, sizes.tags)
    tag_given_noise = (counts.m_yu[K:, u].sum() + gamma[u]) / (counts.m_y[K:].sum() + gamma.sum())
    # M1 counts the relevant tags and M0 the noise tags, of the corpus or of each topic.
    M1 = counts.m_y[:K] if sizes.by_topic else counts.m_y[:K].sum()
    M0 = counts.m_y[K:]
    relevant = n_dk * (M1 + priors.eta) / (M0 + M1 + 2 * priors.eta) * tag_given_topic
    noise = n_dk * (M0 + priors.eta) / (M0 + M1 + 2 * priors.eta) * tag_given_noise
    return jnp.log(jnp.append(relevant, noise if sizes.by_topic else noise.sum()))


def recount_word(counts: Counts, d: Array, v: Array, k: Array, by: int) -> Counts:
    """Add a word to the counts, or with `by=-1` take it out."""
    return counts._replace(
        n_dk=counts.n_dk.at[d, k].add(by),
        n_kv=counts.n_kv.at[k, v].add(by),
        n_k=counts.n_k.at[k].add(by),
    )


def recount_tag(counts: Counts, d: Array, u: Array, y: Array, by: int) -> Counts:
    """Add a tag to the counts, or with `by=-1` take it out."""
    return counts._replace(
        m_dy=counts.m_dy.at[d, y].add(by),
        m_yu=counts.m_yu.at[y, u].add(by),
        m_y=counts.m_y.at[y].add(by),
    )


def draw(key: Array, log_weights: Array) -> Array:
    """Draw an index in proportion to the weights.

    An infinite weight always wins, so the last word of a topic that has tags stays in it.
    """
    return random.categorical(key, log_weights).astype(jnp.uint32)


def sweep(key: Array, docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> State:
    """For each word, and then each tag: take it out, draw it anew, and put it back."""

    def redraw_word(counts: Counts, item: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, v, z = item
        counts = recount_word(counts, d, v, z, -1)
        z = draw(key, word_topic(priors, counts, d, v, sizes))
        return recount_word(counts, d, v, z, +1), z

    def redraw_tag(counts: Counts, item: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, u, y = item
        counts = recount_tag(counts, d, u, y, -1)
        y = draw(key, tag_source(priors, counts, d, u, sizes))
        return recount_tag(counts, d, u, y, +1), y

    counts, words, tags = counts_and_tokens(docs, state, sizes)
    keys = random.split(threefry(key), 3)
    # `lax.scan` is JAX's for loop. It passes the counts along, and collects the draws.
    counts, z = lax.scan(redraw_word, counts, (random.split(keys[0], state.z.size), *words))
    y = state.y
    if y.size:
        counts, y = lax.scan(redraw_tag, counts, (random.split(keys[1], y.size), *tags))
    state = state_from_assignments(docs, z, y, sizes=sizes)
    # A document's only word can never leave its tags' topic by single moves,
    # so every sequential sweep also moves such a word together with its tags.
    if docs.lone.size:
        return lone_words.sweep(docs, priors, state, uniforms(keys[2], docs.lone.size), sizes)
    return state


def counts_and_tokens(docs: Documents, state: State, sizes: Sizes) -> tuple[Counts, tuple, tuple]:
    """Return a state's counts, the (d, v, z) of all its words, and the (d, u, y) of its tags."""
    words = (row_of_each_entry(docs.word_starts, state.z.size), docs.words, state.z)
    tags = (row_of_each_entry(docs.tag_starts, state.y.size), docs.tags, state.y)
    n_docs = len(state.n_dk)
    counts = Counts(
        n_dk=jnp.zeros((n_docs, sizes.topics), jnp.int32),
        n_kv=jnp.zeros((sizes.topics, sizes.words), jnp.int32),
        n_k=jnp.zeros(sizes.topics, jnp.int32),
        m_dy=jnp.zeros((n_docs, sizes.outcomes), jnp.int32),
        m_yu=jnp.zeros((sizes.outcomes, sizes.tags), jnp.int32),
        m_y=jnp.zeros(sizes.outcomes, jnp.int32),
    )
    counts = recount_word(counts, *words, 1)
    if state.y.size:
        counts = recount_tag(counts, *tags, 1)
    return counts, words, tags


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The distribution that `sweep` draws item i of the site "z" or "y" from."""
    counts, words, tags = counts_and_tokens(docs, state, sizes)
    if site == "z":
        d, v, z = (column[i] for column in words)
        others = recount_word(counts, d, v, z, -1)
        return probabilities_from_logs(word_topic(priors, others, d, v, sizes))
    d, u, y = (column[i] for column in tags)
    others = recount_tag(counts, d, u, y, -1)
    return probabilities_from_logs(tag_source(priors, others, d, u, sizes))
