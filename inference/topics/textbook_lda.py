"""Collapsed Gibbs for LDA (Griffiths and Steyvers 2004), written to be read.

Letters name axes: d a document, k a topic and v a word. There are K topics and V distinct words.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, random

from inference.backend.sparse_rows import row_of_each_entry
from inference.backend.uniforms import threefry
from inference.topics import textbook_hyperparameters
from inference.topics.priors import Priors, alpha_of, beta_of
from inference.topics.state import Documents, Sizes, State, state_from_assignments

redraw_hyperparameters = textbook_hyperparameters.redraw


class Counts(NamedTuple):
    """The tables that the conditional reads."""

    n_dk: Array  # the words of document d that have topic k
    n_kv: Array  # the uses of word v that have topic k
    n_k: Array  # all the words that have topic k


def recount(counts: Counts, d: Array, v: Array, k: Array, by: int) -> Counts:
    """Add a word to the counts, or with `by=-1` take it out."""
    return Counts(
        n_dk=counts.n_dk.at[d, k].add(by),
        n_kv=counts.n_kv.at[k, v].add(by),
        n_k=counts.n_k.at[k].add(by),
    )


def word_topic(priors: Priors, counts: Counts, d: Array, v: Array) -> Array:
    """P(z = k | rest) ∝ (n_dk + alpha) * (n_kv + beta) / (n_k + V beta), for each topic k.

    The counts leave out the word that is being drawn.
    """
    K, V = counts.n_kv.shape
    alpha = alpha_of(priors, d)
    beta, V_beta = beta_of(priors, v, K, V)
    weights = (counts.n_dk[d] + alpha) * (counts.n_kv[:, v] + beta) / (counts.n_k + V_beta)
    return weights / weights.sum()


def sweep(key: Array, docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> State:
    """For each word in turn: take it out of the counts, draw its topic anew, and put it back."""

    def redraw_word(counts: Counts, word: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, v, z = word
        counts = recount(counts, d, v, z, -1)
        z = random.categorical(key, jnp.log(word_topic(priors, counts, d, v))).astype(z.dtype)
        return recount(counts, d, v, z, +1), z

    counts, words = counts_and_words(docs, state, sizes)
    keys = random.split(threefry(key), state.z.size)
    # `lax.scan` is JAX's for loop. It passes the counts along, and collects the draws.
    _, z = lax.scan(redraw_word, counts, (keys, *words))
    return state_from_assignments(docs, z, state.y, sizes=sizes)


def counts_and_words(docs: Documents, state: State, sizes: Sizes) -> tuple[Counts, tuple]:
    """Return a state's counts, and the (d, v, z) of all its words."""
    words = (row_of_each_entry(docs.word_starts, state.z.size), docs.words, state.z)
    empty = Counts(
        n_dk=jnp.zeros((len(state.n_dk), sizes.topics), jnp.int32),
        n_kv=jnp.zeros((sizes.topics, sizes.words), jnp.int32),
        n_k=jnp.zeros(sizes.topics, jnp.int32),
    )
    return recount(empty, *words, +1), words


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The distribution that `sweep` draws the topic of word token i from."""
    counts, words = counts_and_words(docs, state, sizes)
    d, v, z = (column[i] for column in words)
    return word_topic(priors, recount(counts, d, v, z, -1), d, v)
