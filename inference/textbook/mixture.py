"""Collapsed Gibbs sampling for the multinomial mixture.

Letters name axes: d is a document, c a label and v a word of the vocabulary. The state of the chain
is the label of each document. Call `sweep` again and again to run the chain.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, nn, random
from jax.scipy.special import gammaln


class Priors(NamedTuple):
    """The Dirichlets' concentrations. In the plainest model, all entries of a vector are equal."""

    alpha: Array  # one for each label
    beta: Array  # one for each of the V words of the vocabulary


class Documents(NamedTuple):
    """The distinct words of all the documents, end to end."""

    starts: Array  # Document d has the entries from starts[d] up to starts[d + 1].
    word: Array  # each entry's place in the vocabulary
    times: Array  # how often its document uses it, which the formula calls x_v
    length: Array  # all the words of each document, which the formula calls N
    allowed: Array  # documents by labels: False where a known label rules one out


class Counts(NamedTuple):
    """The tables that the conditional reads."""

    d_c: Array  # the documents that have label c
    n_cv: Array  # the uses of word v in those documents
    n_c: Array  # all the words in those documents


def recount(counts: Counts, docs: Documents, d: Array, c: Array, by: int) -> Counts:
    """Add document d to the counts of label c, or with `by=-1` take it out."""

    def recount_word(entry: Array, n_cv: Array) -> Array:
        return n_cv.at[c, docs.word[entry]].add(by * docs.times[entry])

    # `lax.fori_loop` is JAX's for loop over a range. It passes its last argument along.
    return Counts(
        d_c=counts.d_c.at[c].add(by),
        n_cv=lax.fori_loop(docs.starts[d], docs.starts[d + 1], recount_word, counts.n_cv),
        n_c=counts.n_c.at[c].add(by * docs.length[d]),
    )


def count(priors: Priors, docs: Documents, label: Array) -> Counts:
    """Count the whole corpus."""

    def add_document(d: Array, counts: Counts) -> Counts:
        return recount(counts, docs, d, label[d], +1)

    C, V = len(priors.alpha), len(priors.beta)
    empty = Counts(d_c=jnp.zeros(C), n_cv=jnp.zeros((C, V)), n_c=jnp.zeros(C))
    return lax.fori_loop(0, len(label), add_document, empty)


def log_rising(a: Array, x: Array) -> Array:
    """The log of rising(a, x) = a (a + 1) ... (a + x - 1). Each use of a word favors the next."""
    return gammaln(a + x) - gammaln(a)


def conditional(priors: Priors, counts: Counts, docs: Documents, d: Array) -> Array:
    """The probability of each label for document d, from counts that leave that document out.

    P(c | rest) ∝ (d_c + alpha) * prod over v of rising(n_cv + beta, x_v) / rising(n_c + V beta, N)
    """

    def add_word(entry: Array, log_weights: Array) -> Array:
        v, x_v = docs.word[entry], docs.times[entry]
        return log_weights + log_rising(counts.n_cv[:, v] + priors.beta[v], x_v)

    log_weights = jnp.log(counts.d_c + priors.alpha)
    log_weights -= log_rising(counts.n_c + priors.beta.sum(), docs.length[d])
    log_weights = lax.fori_loop(docs.starts[d], docs.starts[d + 1], add_word, log_weights)
    return nn.softmax(log_weights, where=docs.allowed[d])


def sweep(key: Array, priors: Priors, docs: Documents, label: Array) -> tuple[Array, Array]:
    """For each document in turn: take it out of the counts, draw its label anew, and put it back.

    It returns the new labels, and the probabilities with which each was drawn.
    """

    def redraw(counts: Counts, document: tuple[Array, ...]) -> tuple[Counts, tuple[Array, Array]]:
        uniform, d, old = document
        others = recount(counts, docs, d, old, -1)
        probabilities = conditional(priors, others, docs, d)
        # The draw is the first outcome whose running total exceeds a uniform random number.
        running_total = probabilities.cumsum()
        new = (running_total <= uniform * running_total[-1]).sum(dtype=old.dtype)
        return recount(others, docs, d, new, +1), (new, probabilities)

    uniforms = random.uniform(key, label.shape, jnp.float32)
    documents = uniforms, jnp.arange(len(label)), label
    # `lax.scan` is JAX's for loop over arrays. It passes the counts along, and collects the draws.
    _, drawn = lax.scan(redraw, count(priors, docs, label), documents)
    return drawn
