"""The mixtures' collapsed sweep, compiled as one CPU kernel.

It has the same conditional as `formulas.py`. But it subtracts a document's own counts as it reads
them, and so writes to the tables only when a document moves.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from inference.backend import categorical
from inference.backend.loops import INDEX, add, get, one_kernel, put, shift, when
from inference.backend.uniforms import uniforms
from inference.dirichlet.collapsed import entry, log_rising, total
from inference.mixture.state import Documents, Priors, State, Tables

# Up to this many repeats of a word are multiplied out, which is cheaper than using log gamma.
MAX_MULTIPLIED_REPEATS = 4


def log_repeats(start: Array, count: Array) -> Array:
    """Compute the log of the rising factorial, start (start + 1) ... (start + count - 1).

    It rises because each use of a word makes the next use more likely.
    """

    def multiplied() -> Array:
        product = start
        for n in range(1, MAX_MULTIPLIED_REPEATS):
            product *= jnp.where(n < count, start + n, 1)
        return jnp.log(product)

    can_multiply = (count <= MAX_MULTIPLIED_REPEATS) & (count == jnp.floor(count))
    return lax.cond(can_multiply, multiplied, lambda: log_rising(start, count))


def subtopic_prior(priors: Priors, d_j: Array) -> Array:
    """Compute each subtopic's weight before the document's words are seen.

    With c the label of j, it is (d_c + alpha) * (d_j + gamma) / (d_c + the sum of c's gammas).
    """
    d_c = (priors.label_has * d_j).sum(1)
    per_label = (d_c + priors.alpha) / (d_c + (priors.label_has * priors.gamma).sum(1))
    return (priors.label_has * per_label[:, None]).sum(0) * (d_j + priors.gamma)


def document_conditional(
    docs: Documents, priors: Priors, tables: Tables, d: Array, old: Array
) -> Array:
    """Compute P(subtopic of d = j | everything else). The tables still count d in subtopic `old`.

    With x_v the document's counts and N_d their sum, it is proportional to

        subtopic_prior * prod over v of rising(n_jv + beta, x_v) / rising(n_j + V beta, N_d)
    """
    is_old = lax.iota(INDEX, tables.d_j.size) == old
    length = get(docs.lengths, d)

    def with_word(i: Array, log_weights: Array) -> Array:
        word, count = get(docs.words, i), get(docs.counts, i)
        # With fractional counts, rounding can make the difference slightly negative.
        n_jv = jnp.maximum(get(tables.n_vj, word) - is_old * count, 0)
        return log_weights + log_repeats(n_jv + entry(priors.beta, word), count)

    n_j = jnp.maximum(tables.n_j - is_old * length, 0)
    log_weights = jnp.log(subtopic_prior(priors, tables.d_j - is_old))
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
    doc_uniforms = uniforms(key, state.subtopic.size, float64=True)
    has_choice = docs.allowed.sum(1) > 1
    n_subtopics = docs.allowed.shape[1]
    padding = (0, categorical.padded(n_subtopics) - n_subtopics)

    def redraw(d: Array, state: State) -> State:
        old = get(state.subtopic, d)
        probabilities = document_conditional(docs, priors, state.tables, d, old)
        move_weights = jnp.pad(probabilities * categorical.all_but(old, n_subtopics), padding)

        def move(state: State, new: Array) -> State:
            tables = reassign(docs, state.tables, d, old, new)
            return state._replace(subtopic=put(state.subtopic, d, new), tables=tables)

        state = state._replace(drawn_from=put(state.drawn_from, d, probabilities))
        uniform = get(doc_uniforms, d)
        stay_weight = get(probabilities, old)
        return categorical.draw(
            uniform, old, stay_weight, move_weights, move, state, size=n_subtopics
        )

    def document(d: Array, state: State) -> State:
        return when(get(has_choice, d), lambda state: redraw(d, state), state)

    n_docs = INDEX(state.subtopic.size)
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), n_docs, document, state), state)


def conditional(docs: Documents, priors: Priors, state: State, d: Array) -> Array:
    """Compute document d's conditional, by the same function that `sweep` draws from."""
    return document_conditional(docs, priors, state.tables, d, state.subtopic[d])
