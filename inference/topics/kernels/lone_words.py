"""A joint move for the word of a tagged one-word document, and its tags.

The word cannot leave its tags' topic, nor they the word's, so single moves would never shift them.
"""

import jax.numpy as jnp
from jax import Array, lax

from inference.backend import categorical
from inference.backend.loops import INDEX, add, get, one_kernel, put, shift, when
from inference.dirichlet.collapsed import entry
from inference.topics.kernels.tags import noise_column, reassign, tag_likelihood
from inference.topics.kernels.words import rates
from inference.topics.state import Documents, Priors, Sizes, State, pointing


def lone_word_log_weights(
    docs: Documents, priors: Priors, state: State, d: Array, row: Array, sizes: Sizes
) -> Array:
    """log P(the only word of document d and its relevant tags all take topic k), up to a constant.

    alpha * (n_kv + beta) / (n_k + V beta) * prod over tags (m_ku + gamma) / (m_k + U gamma)

    Counts leave out the document, and each tag then counts for the ones after it. With relevance
    by topic, each tag also has the chance of its being relevant or noise in k.
    """
    prior = rates(priors, sizes)
    i, first, end = get(docs.word_starts, d), get(docs.tag_starts, d), get(docs.tag_starts, d + 1)
    word, old = get(docs.words, i), get(state.z, i)
    own = lax.iota(INDEX, sizes.width) == old

    noise_k = jnp.zeros_like(state.m_k) if state.noise_k is None else state.noise_k

    def with_tag(j: Array, log_weights: Array) -> Array:
        tag = get(docs.tags, j)

        def tally(other: Array, counts: Array) -> Array:
            is_relevant = get(state.y, other) == old
            counted = jnp.stack(
                [is_relevant & (get(docs.tags, other) == tag), is_relevant, ~is_relevant]
            )
            return counts + counted[:, None] * ((other < j).astype(jnp.int32) - own)

        with_own = jnp.stack([get(state.m_uk, tag), state.m_k, noise_k])
        m_ku, m_k, f_k = lax.fori_loop(first, end, tally, with_own)
        relevant = get(state.y, j) == old
        likelihood = tag_likelihood(priors, m_ku, m_k, tag, noise_column(sizes), sizes)
        factor = jnp.where(relevant, likelihood, 1)
        if sizes.by_topic and priors.eta is not None:
            factor *= (jnp.where(relevant, m_k, f_k) + priors.eta) / (m_k + f_k + 2 * priors.eta)
        return log_weights + jnp.log(factor)

    n_kv, n_k = get(state.n_vk, row) - own, state.n_k - own
    weights = prior.alpha * (n_kv + entry(prior.beta, word)) / (n_k + prior.beta_sum)
    return lax.fori_loop(first, end, with_tag, jnp.log(weights))


def sweep(
    docs: Documents,
    priors: Priors,
    state: State,
    uniforms: Array,
    sizes: Sizes,
    rows: Array | None = None,
) -> State:
    """Make that move in each such document. `rows` says where n_vk has its word, if elsewhere."""

    def document(n: Array, state: State) -> State:
        d = get(docs.lone, n)
        i = get(docs.word_starts, d)
        row, old = get(docs.words, i) if rows is None else get(rows, n), get(state.z, i)
        log_weights = lone_word_log_weights(docs, priors, state, d, row, sizes)
        weights = jnp.exp(log_weights - log_weights.max())
        stay, move = get(weights, old), weights * categorical.all_but(old, sizes.width)

        def move_all(state: State, new: Array) -> State:
            def follow(j: Array, state: State) -> State:
                tag, y = get(docs.tags, j), get(state.y, j)
                _, points = pointing(y, sizes)
                return when(points, lambda s: reassign(s, j, tag, y, y - old + new, sizes), state)

            state = state._replace(
                z=put(state.z, i, new),
                n_dk=shift(shift(state.n_dk, d, old, -1), d, new, 1),
                n_vk=shift(shift(state.n_vk, row, old, -1), row, new, 1),
                n_k=add(add(state.n_k, old, -1), new, 1),
            )
            first, end = get(docs.tag_starts, d), get(docs.tag_starts, d + 1)
            return lax.fori_loop(first, end, follow, state)

        uniform = get(uniforms, n)
        return categorical.draw(uniform, old, stay, move, move_all, state, size=sizes.sources)

    end = INDEX(docs.lone.size)
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), end, document, state), state)
