"""Collapsed Gibbs for the source y of every tag: a topic or, in NCTM, noise.

A source's weight is the product of `source_weights` and `tag_likelihood`. In the formulas, N_d is
the length of document d, U is the number of distinct tags, and M0 and M1 count the noise tags and
the relevant tags of the whole corpus.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, PyTree

from inference.backend import categorical
from inference.backend.loops import INDEX, add, cell, get, in_separate_call, one_kernel, put, shift
from inference.backend.sparse_rows import row_of_each_entry, row_of_entry
from inference.dirichlet.collapsed import entry, total
from inference.topics.state import Documents, Priors, Sizes, State


def noise_mask(sizes: Sizes) -> np.ndarray:
    """A vector that is 1 in the column of noise and 0 elsewhere.

    To multiply by it is cheaper than to test each column.
    """
    return (np.arange(sizes.width) == sizes.topics).astype(np.float32)


def source_weights(
    priors: Priors, n_dk: Array, n_d: Array, m_0: Array, m_1: Array, is_noise: ArrayLike
) -> Array:
    """The weight of each source before the tag itself is looked at.

    In NCTM it is (M1 + eta) * n_dk for topic k, and (M0 + eta) * N_d for noise. In CTM it is n_dk.
    """
    if priors.eta is None:
        return n_dk.astype(priors.gamma.dtype)
    # The first term is 0 in the column of noise, since no word is counted there.
    return (m_1 + priors.eta) * n_dk + (m_0 + priors.eta) * n_d * is_noise


def tag_likelihood(
    priors: Priors,
    m_ku: Int[Array, "*sources"],
    m_k: Int[Array, "*sources"],
    tag: Array,
    is_noise: ArrayLike,
    sizes: Sizes,
) -> Float[Array, "*sources"]:
    """P(tag | source) = (m_ku + gamma) / (m_k + U gamma). Noise has `noise_gamma` as its gamma."""
    gamma = entry(priors.gamma, tag)
    gamma_sum = total(priors.gamma, sizes.tags)
    if priors.noise_gamma is not None:
        gamma = gamma * (1 - is_noise) + entry(priors.noise_gamma, tag) * is_noise
        gamma_sum = gamma_sum * (1 - is_noise) + total(priors.noise_gamma, sizes.tags) * is_noise
    return (m_ku + gamma) / (m_k + gamma_sum)


def weights_by_topic(
    priors: Priors, state: State, d: Array, tag: Array, old: Array, sizes: Sizes
) -> Array:
    """The weights of all values of y when each topic has its own relevance.

    With f_k for the number of noise tags that point at topic k, they are

        relevant: n_dk * (m_k + eta) / (m_k + f_k + 2 eta) * (m_ku + gamma) / (m_k + U gamma)
        noise:    n_dk * (f_k + eta) / (m_k + f_k + 2 eta) * (m_0u + gamma) / (M0 + U gamma)
    """
    assert priors.eta is not None and state.noise_k is not None
    K = sizes.topics
    column = lax.iota(INDEX, sizes.width)
    # The tag's own count is taken out of each table.
    own_count = column == jnp.minimum(old, K)
    m_k = state.m_k - own_count
    f_k = state.noise_k - (column + K == old)
    m_ku = get(state.m_uk, tag) - own_count

    likelihood = tag_likelihood(priors, m_ku, m_k, tag, noise_mask(sizes), sizes)
    common_factor = get(state.n_dk, d) / (m_k + f_k + 2 * priors.eta)
    relevant = common_factor * (m_k + priors.eta) * likelihood
    noise = common_factor * (f_k + priors.eta) * likelihood[K]
    padding = jnp.zeros(categorical.padded(sizes.outcomes) - sizes.outcomes, noise.dtype)
    return jnp.concatenate([relevant[:K], noise[:K], padding])


def tag_weights(
    docs: Documents, priors: Priors, state: State, d: Array, j: Array, sizes: Sizes
) -> tuple[Array, Array]:
    """The weights for tag j of staying with its source, and of moving to each other one.

    They leave the tag's own count out. Relevance and topic are a single draw, because to draw
    relevance given a noise tag's stale topic would be biased.
    """
    tag = get(docs.tags, j)
    old = get(state.y, j)
    if sizes.by_topic:
        weights = weights_by_topic(priors, state, d, tag, old, sizes)
        return get(weights, old), weights * categorical.all_but(old, weights.size)

    n_d = get(docs.word_starts, d + 1) - get(docs.word_starts, d)
    # In NCTM the last source is noise. CTM does not use this count.
    m_0 = state.m_k[sizes.sources - 1] - (old == sizes.topics)

    def weights_of(n_dk: Array, m_ku: Array, m_k: Array, is_noise: ArrayLike) -> Array:
        m_1 = state.y.size - 1 - m_0
        sources = source_weights(priors, n_dk, n_d, m_0, m_1, is_noise)
        return sources * tag_likelihood(priors, m_ku, m_k, tag, is_noise, sizes)

    def move_weights(n_dk: Array, m_uk: Array) -> Array:
        row_of_document = lax.dynamic_index_in_dim(n_dk, d, keepdims=False)
        row_of_tag = lax.dynamic_index_in_dim(m_uk, tag, keepdims=False)
        weights = weights_of(row_of_document, row_of_tag, state.m_k, noise_mask(sizes))
        return weights * categorical.all_but(old, sizes.width)

    stay = weights_of(
        n_dk=cell(state.n_dk, d, old),
        m_ku=cell(state.m_uk, tag, old) - 1,
        m_k=get(state.m_k, old) - 1,
        is_noise=(old == sizes.topics).astype(np.float32),
    )
    return stay, in_separate_call(move_weights, state.n_dk, state.m_uk)


def recount_tag(state: PyTree, tag: Array, y: Array, by: int, sizes: Sizes) -> PyTree:
    """Add a tag to the counts, or with `by=-1` take it out."""
    source = jnp.minimum(y, sizes.topics)
    if state.noise_k is not None:
        noise_k = add(state.noise_k, y % sizes.topics, by * (y >= sizes.topics))
        state = state._replace(noise_k=noise_k)
    return state._replace(m_uk=shift(state.m_uk, tag, source, by), m_k=add(state.m_k, source, by))


def reassign(state: PyTree, j: Array, tag: Array, old: Array, new: Array, sizes: Sizes) -> PyTree:
    """Change tag j's y from `old` to `new`, and update the counts."""
    state = recount_tag(state, tag, old, -1, sizes)
    state = recount_tag(state, tag, new, 1, sizes)
    return state._replace(y=put(state.y, j, new))


def sweep(docs: Documents, priors: Priors, state: State, uniforms: Array, sizes: Sizes) -> State:
    """Draw every tag's source once, in order, using one of the `uniforms` for each."""
    tag_doc = row_of_each_entry(docs.tag_starts, state.y.size)

    def redraw_tag(j: Array, state: State) -> State:
        tag = get(docs.tags, j)
        old = get(state.y, j)
        stay, move = tag_weights(docs, priors, state, get(tag_doc, j), j, sizes)

        def move_to(state: State, new: Array) -> State:
            return reassign(state, j, tag, old, new, sizes)

        uniform = get(uniforms, j)
        return categorical.draw(uniform, old, stay, move, move_to, state, size=sizes.outcomes)

    # This is the number of tags, except in the early warmup, where no document owns any.
    end = docs.tag_starts[-1]
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), end, redraw_tag, state), state)


def conditional(docs: Documents, priors: Priors, state: State, j: Array, sizes: Sizes) -> Array:
    """P(y[j] = k | rest), with noise last in NCTM, computed by the function that `sweep` calls."""
    stay, move = tag_weights(docs, priors, state, row_of_entry(docs.tag_starts, j), j, sizes)
    return categorical.probabilities(state.y[j], stay, move)[: sizes.outcomes]
