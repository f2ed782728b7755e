"""The collapsed conditional of both mixtures at once, which the replay of `check` uses.

To learn one model's sampler, read its own file in `inference/textbook/`.

Letters name axes: c a label, j a subtopic, v a word; `d_` counts documents and `n_` words. With
one subtopic for each label, this is the multinomial mixture, and `within_label` is 1.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln

from inference.mixture.state import Documents, Priors, State, Tables


def log_rising(start: Array, count: Array) -> Array:
    """log of start (start + 1) ... (start + count - 1): each use of a word favors the next."""
    return gammaln(start + count) - gammaln(start)


def subtopic_given_rest(docs: Documents, priors: Priors, others: Tables, d: Array) -> Array:
    """P(subtopic of document d = j | everything else), from the counts of the other documents."""
    d_j, n_vj, n_j = others
    beta = jnp.broadcast_to(priors.beta, len(n_vj))
    d_c = priors.label_has @ d_j
    label = (d_c + priors.alpha) @ priors.label_has
    within_label = (d_j + priors.gamma) / (
        (d_c + priors.label_has @ priors.gamma) @ priors.label_has
    )

    def with_word(i: Array, log_words: Array) -> Array:
        v, times = docs.words[i], docs.counts[i]
        return log_words + log_rising(n_vj[v] + beta[v], times)

    log_words = -log_rising(n_j + beta.sum(), docs.lengths[d])
    log_words = lax.fori_loop(docs.starts[d], docs.starts[d + 1], with_word, log_words)
    return jax.nn.softmax(jnp.log(label * within_label) + log_words, where=docs.allowed[d])


def recount(docs: Documents, tables: Tables, d: Array, j: Array, by: int) -> Tables:
    """Add document d to subtopic j's counts, or with `by=-1` take it out."""

    def with_word(i: Array, n_vj: Array) -> Array:
        return n_vj.at[docs.words[i], j].add(by * docs.counts[i])

    n_vj = lax.fori_loop(docs.starts[d], docs.starts[d + 1], with_word, tables.n_vj)
    return Tables(tables.d_j.at[j].add(by), n_vj, tables.n_j.at[j].add(by * docs.lengths[d]))


def conditional(docs: Documents, priors: Priors, state: State, d: Array) -> Array:
    """Take document d out, and weigh every subtopic for it."""
    others = recount(docs, state.tables, d, state.subtopic[d], -1)
    return subtopic_given_rest(docs, priors, others, d)
