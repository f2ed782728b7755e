"""Collapsed Gibbs sampling for LDA (Griffiths and Steyvers 2004).

Letters name axes: d is a document, k a topic and v a word of the vocabulary. The state of the chain
is z, which holds the topic of each word token. Call `sweep` again and again to run the chain.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, random


class Priors(NamedTuple):
    """The Dirichlets' concentrations. In the plainest model, all entries of a table are equal."""

    alpha: Array  # documents by topics
    beta: Array  # topics by the V words of the vocabulary
    beta_sum: Array  # the sum of each row of beta, which the formulas call V beta


class Tokens(NamedTuple):
    """The words of all the documents, end to end."""

    doc: Array  # the document that each is in
    id: Array  # its place in the vocabulary


class Counts(NamedTuple):
    """The tables that the conditional reads."""

    n_dk: Array  # the words of document d that have topic k
    n_kv: Array  # the uses of word v that have topic k
    n_k: Array  # all the words that have topic k


def recount_word(counts: Counts, d: Array, v: Array, k: Array, by: int) -> Counts:
    """Add a word to the counts, or with `by=-1` take it out."""
    return Counts(
        n_dk=counts.n_dk.at[d, k].add(by),
        n_kv=counts.n_kv.at[k, v].add(by),
        n_k=counts.n_k.at[k].add(by),
    )


def count(priors: Priors, words: Tokens, z: Array) -> Counts:
    """Count the whole corpus."""
    empty = Counts(
        n_dk=jnp.zeros(priors.alpha.shape, int),
        n_kv=jnp.zeros(priors.beta.shape, int),
        n_k=jnp.zeros(priors.beta_sum.shape, int),
    )
    return recount_word(empty, words.doc, words.id, z, +1)


def word_log_weights(priors: Priors, counts: Counts, d: Array, v: Array) -> Array:
    """P(z = k | rest) ∝ (n_dk + alpha) * (n_kv + beta) / (n_k + V beta), in logs, for each k.

    The counts leave out the word that is being drawn.
    """
    topic_in_document = counts.n_dk[d] + priors.alpha[d]
    word_in_topic = (counts.n_kv[:, v] + priors.beta[:, v]) / (counts.n_k + priors.beta_sum)
    return jnp.log(topic_in_document * word_in_topic)


def sweep(key: Array, priors: Priors, words: Tokens, z: Array) -> Array:
    """For each word in turn: take it out of the counts, draw its topic anew, and put it back."""

    def redraw_word(counts: Counts, token: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, v, old = token
        others = recount_word(counts, d, v, old, -1)
        new = random.categorical(key, word_log_weights(priors, others, d, v))
        return recount_word(others, d, v, new, +1), new

    keys = random.split(key, len(z))
    # `lax.scan` is JAX's for loop. It passes the counts along, and collects the draws.
    _, z = lax.scan(redraw_word, count(priors, words, z), (keys, words.doc, words.id, z))
    return z
