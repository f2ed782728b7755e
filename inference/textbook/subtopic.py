"""Collapsed Gibbs sampling for the subtopic mixture.

Letters name axes: d is a document, c a label, j a subtopic and v a word of the vocabulary. The
state of the chain is the subtopic of each document. A subtopic belongs to one label, so that
settles the label too. Call `sweep` again and again to run the chain.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, nn, random
from jax.scipy.special import gammaln


class Priors(NamedTuple):
    """The Dirichlets' concentrations. In the plainest model, all entries of a vector are equal."""

    alpha: Array  # one for each label
    beta: Array  # one for each of the V words of the vocabulary
    gamma: Array  # one for each subtopic
    label_of: Array  # the label that each subtopic belongs to


class Documents(NamedTuple):
    """The distinct words of all the documents, end to end."""

    starts: Array  # Document d has the entries from starts[d] up to starts[d + 1].
    word: Array  # each entry's place in the vocabulary
    times: Array  # how often its document uses it, which the formula calls x_v
    length: Array  # all the words of each document, which the formula calls N
    allowed: Array  # documents by subtopics: False where a known label rules one out


class Counts(NamedTuple):
    """The tables that the conditional reads."""

    d_j: Array  # the documents that have subtopic j
    n_jv: Array  # the uses of word v in those documents
    n_j: Array  # all the words in those documents


def recount(counts: Counts, docs: Documents, d: Array, j: Array, by: int) -> Counts:
    """Add document d to the counts of subtopic j, or with `by=-1` take it out."""

    def recount_word(entry: Array, n_jv: Array) -> Array:
        return n_jv.at[j, docs.word[entry]].add(by * docs.times[entry])

    # `lax.fori_loop` is JAX's for loop over a range. It passes its last argument along.
    return Counts(
        d_j=counts.d_j.at[j].add(by),
        n_jv=lax.fori_loop(docs.starts[d], docs.starts[d + 1], recount_word, counts.n_jv),
        n_j=counts.n_j.at[j].add(by * docs.length[d]),
    )


def count(priors: Priors, docs: Documents, subtopic: Array) -> Counts:
    """Count the whole corpus."""

    def add_document(d: Array, counts: Counts) -> Counts:
        return recount(counts, docs, d, subtopic[d], +1)

    J, V = len(priors.gamma), len(priors.beta)
    empty = Counts(d_j=jnp.zeros(J), n_jv=jnp.zeros((J, V)), n_j=jnp.zeros(J))
    return lax.fori_loop(0, len(subtopic), add_document, empty)


def log_rising(a: Array, x: Array) -> Array:
    """The log of rising(a, x) = a (a + 1) ... (a + x - 1). Each use of a word favors the next."""
    return gammaln(a + x) - gammaln(a)


def conditional(priors: Priors, counts: Counts, docs: Documents, d: Array) -> Array:
    """The probability of each subtopic for document d, from counts that leave that document out.

        P(j | rest) ∝ (d_c + alpha) * (d_j + gamma) / (d_c + S_c gamma)
                      * prod over v of rising(n_jv + beta, x_v) / rising(n_j + V beta, N)

    Here c is the label of subtopic j. It has d_c documents, and S_c subtopics.
    """

    def add_word(entry: Array, log_weights: Array) -> Array:
        v, x_v = docs.word[entry], docs.times[entry]
        return log_weights + log_rising(counts.n_jv[:, v] + priors.beta[v], x_v)

    same_label = priors.label_of[:, None] == priors.label_of
    d_c = same_label @ counts.d_j
    label = d_c + priors.alpha[priors.label_of]
    subtopic_in_label = (counts.d_j + priors.gamma) / (d_c + same_label @ priors.gamma)
    log_weights = jnp.log(label * subtopic_in_label)
    log_weights -= log_rising(counts.n_j + priors.beta.sum(), docs.length[d])
    log_weights = lax.fori_loop(docs.starts[d], docs.starts[d + 1], add_word, log_weights)
    return nn.softmax(log_weights, where=docs.allowed[d])


def sweep(key: Array, priors: Priors, docs: Documents, subtopic: Array) -> tuple[Array, Array]:
    """For each document in turn: take it out of the counts, draw its subtopic, and put it back.

    It returns the new subtopics, and the probabilities with which each was drawn.
    """

    def redraw(counts: Counts, document: tuple[Array, ...]) -> tuple[Counts, tuple[Array, Array]]:
        uniform, d, old = document
        others = recount(counts, docs, d, old, -1)
        probabilities = conditional(priors, others, docs, d)
        # The draw is the first outcome whose running total exceeds a uniform random number.
        running_total = probabilities.cumsum()
        new = (running_total <= uniform * running_total[-1]).sum(dtype=old.dtype)
        return recount(others, docs, d, new, +1), (new, probabilities)

    uniforms = random.uniform(key, subtopic.shape, jnp.float32)
    documents = uniforms, jnp.arange(len(subtopic)), subtopic
    # `lax.scan` is JAX's for loop over arrays. It passes the counts along, and collects the draws.
    _, drawn = lax.scan(redraw, count(priors, docs, subtopic), documents)
    return drawn
