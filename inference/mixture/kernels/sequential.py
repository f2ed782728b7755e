"""The mixtures' sweep as one CPU kernel. It writes to the tables only when a document moves."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from inference.backend import categorical
from inference.backend.loops import INDEX, add, get, one_kernel, put, shift, when
from inference.backend.uniforms import uniforms
from inference.dirichlet.collapsed import entry, log_rising, total
from inference.mixture.state import Documents, Priors, State, Tables

SHORT_RUN = 4  # up to this many repeats of a word are multiplied out, which is cheaper than gammaln


def log_repeats(start: Array, count: Array) -> Array:
    """log of start (start + 1) ... (start + count - 1): each use of a word favors the next."""

    def multiplied() -> Array:
        product = start
        for n in range(1, SHORT_RUN):
            product *= jnp.where(n < count, start + n, 1)
        return jnp.log(product)

    short = (count <= SHORT_RUN) & (count == jnp.floor(count))
    return lax.cond(short, multiplied, lambda: log_rising(start, count))


def subtopic_prior(priors: Priors, d_j: Array) -> Array:
    """(d_c + alpha) * (d_j + gamma) / (d_c + sum of c's gamma), where c is the label of j."""
    d_c = (priors.label_has * d_j).sum(1)
    per_label = (d_c + priors.alpha) / (d_c + (priors.label_has * priors.gamma).sum(1))
    return (priors.label_has * per_label[:, None]).sum(0) * (d_j + priors.gamma)


def document_conditional(
    docs: Documents, priors: Priors, tables: Tables, d: Array, old: Array
) -> Array:
    """P(subtopic of d = j | rest), with x the document's counts and N_d their sum.

    ∝ subtopic_prior * prod over v of rising(n_jv + beta, x_v) / rising(n_j + V beta, N_d)
    """
    own, length = lax.iota(INDEX, tables.d_j.size) == old, get(docs.lengths, d)

    def with_word(i: Array, log_weights: Array) -> Array:
        word, count = get(docs.words, i), get(docs.counts, i)
        n_jv = jnp.maximum(get(tables.n_vj, word) - own * count, 0)  # fractions leave rounding dust
        return log_weights + log_repeats(n_jv + entry(priors.beta, word), count)

    n_j = jnp.maximum(tables.n_j - own * length, 0)
    log_weights = jnp.log(subtopic_prior(priors, tables.d_j - own))
    log_weights -= log_rising(n_j + total(priors.beta, len(tables.n_vj)), length)
    log_weights = lax.fori_loop(
        get(docs.starts, d), get(docs.starts, d + 1), with_word, log_weights
    )
    return jax.nn.softmax(jnp.where(get(docs.allowed, d), log_weights, -jnp.inf))


def reassign(docs: Documents, tables: Tables, d: Array, old: Array, new: Array) -> Tables:
    """Move document d's counts from subtopic `old` to `new`."""

    def move_word(i: Array, n_vj: Array) -> Array:
        word, count = get(docs.words, i), get(docs.counts, i)
        return shift(shift(n_vj, word, old, -count), word, new, count)

    length = get(docs.lengths, d)
    return Tables(
        d_j=add(add(tables.d_j, old, -1), new, 1),
        n_vj=lax.fori_loop(get(docs.starts, d), get(docs.starts, d + 1), move_word, tables.n_vj),
        n_j=add(add(tables.n_j, old, -length), new, length),
    )


def sweep(key: Array, docs: Documents, priors: Priors, state: State) -> State:
    """Draw the subtopic of every document that has a choice, in order."""
    for_docs = uniforms(key, state.subtopic.size, float64=True)
    has_choice, size = docs.allowed.sum(1) > 1, docs.allowed.shape[1]

    def redraw(d: Array, state: State) -> State:
        old = get(state.subtopic, d)
        odds = document_conditional(docs, priors, state.tables, d, old)
        others = jnp.pad(
            odds * categorical.all_but(old, size), (0, categorical.padded(size) - size)
        )

        def move(state: State, new: Array) -> State:
            tables = reassign(docs, state.tables, d, old, new)
            return state._replace(subtopic=put(state.subtopic, d, new), tables=tables)

        state = state._replace(drawn_from=put(state.drawn_from, d, odds))
        uniform = get(for_docs, d)
        return categorical.draw(uniform, old, get(odds, old), others, move, state, size=size)

    def document(d: Array, state: State) -> State:
        return when(get(has_choice, d), lambda state: redraw(d, state), state)

    n_docs = INDEX(state.subtopic.size)
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), n_docs, document, state), state)


def conditional(docs: Documents, priors: Priors, state: State, d: Array) -> Array:
    """By the function that `sweep` calls."""
    return document_conditional(docs, priors, state.tables, d, state.subtopic[d])
