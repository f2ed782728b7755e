"""Collapsed Gibbs for the tags: their topic y and, in NCTM, whether they are noise."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, PyTree

from inference.backend import categorical
from inference.backend.loops import INDEX, add, apart, cell, get, one_kernel, put, shift
from inference.backend.sparse_rows import owners
from inference.dirichlet.collapsed import entry, total
from inference.topics.state import Documents, Priors, Sizes, State


def noise_column(sizes: Sizes) -> np.ndarray:
    """1 for the source that is noise. To multiply by it is cheaper than to test."""
    return (np.arange(sizes.width) == sizes.topics).astype(np.float32)


def source_weights(
    priors: Priors, n_dk: Array, n_d: Array, m_0: Array, m_1: Array, is_noise: ArrayLike
) -> Array:
    """Where a tag comes from, before looking at it. M0 and M1 count tags of the whole corpus.

    topic k: (M1 + eta) * n_dk        noise: (M0 + eta) * N_d        (CTM: n_dk alone)
    """
    if priors.eta is None:
        return n_dk.astype(priors.gamma.dtype)
    return (m_1 + priors.eta) * n_dk + (m_0 + priors.eta) * n_d * is_noise  # whose n_dk is 0


def tag_likelihood(
    priors: Priors,
    m_ku: Int[Array, "*sources"],
    m_k: Int[Array, "*sources"],
    tag: Array,
    is_noise: ArrayLike,
    sizes: Sizes,
) -> Float[Array, "*sources"]:
    """(m_ku + gamma) / (m_k + U gamma), for topics and for noise."""
    gamma, gamma_sum = entry(priors.gamma, tag), total(priors.gamma, sizes.tags)
    if priors.noise_gamma is not None:
        gamma = gamma * (1 - is_noise) + entry(priors.noise_gamma, tag) * is_noise
        gamma_sum = gamma_sum * (1 - is_noise) + total(priors.noise_gamma, sizes.tags) * is_noise
    return (m_ku + gamma) / (m_k + gamma_sum)


def weights_by_topic(
    priors: Priors, state: State, d: Array, tag: Array, old: Array, sizes: Sizes
) -> Array:
    """The same draw when each topic has its own relevance. f_k counts its noise tags.

    relevant: n_dk * (m_k + eta) / (m_k + f_k + 2 eta) * (m_ku + gamma) / (m_k + U gamma)
    noise:    n_dk * (f_k + eta) / (m_k + f_k + 2 eta) * (m_0u + gamma) / (M0 + U gamma)
    """
    assert priors.eta is not None and state.noise_k is not None
    topics, column = sizes.topics, lax.iota(INDEX, sizes.width)
    own = column == jnp.minimum(old, topics)
    m_k, f_k = state.m_k - own, state.noise_k - (column + topics == old)
    likelihood = tag_likelihood(
        priors, get(state.m_uk, tag) - own, m_k, tag, noise_column(sizes), sizes
    )
    share = get(state.n_dk, d) / (m_k + f_k + 2 * priors.eta)
    relevant = share * (m_k + priors.eta) * likelihood
    noise = share * (f_k + priors.eta) * likelihood[topics]
    spare = jnp.zeros(categorical.padded(sizes.outcomes) - sizes.outcomes, noise.dtype)
    return jnp.concatenate([relevant[:topics], noise[:topics], spare])


def tag_weights(
    docs: Documents, priors: Priors, state: State, d: Array, j: Array, sizes: Sizes
) -> tuple[Array, Array]:
    """The weight of tag j's present source and those of the others, with its own count removed.

    Relevance and topic are one draw. Drawing r given a noise tag's stale topic would be biased.
    """
    tag, old = get(docs.tags, j), get(state.y, j)
    if sizes.by_topic:
        weights = weights_by_topic(priors, state, d, tag, old, sizes)
        return get(weights, old), weights * categorical.all_but(old, weights.size)
    n_d = get(docs.word_starts, d + 1) - get(docs.word_starts, d)
    m_0 = state.m_k[sizes.sources - 1] - (old == sizes.topics)

    def weights_of(n_dk: Array, m_ku: Array, m_k: Array, is_noise: ArrayLike) -> Array:
        sources = source_weights(priors, n_dk, n_d, m_0, state.y.size - 1 - m_0, is_noise)
        return sources * tag_likelihood(priors, m_ku, m_k, tag, is_noise, sizes)

    def others(n_dk: Array, m_uk: Array) -> Array:
        of_doc = lax.dynamic_index_in_dim(n_dk, d, keepdims=False)
        of_tag = lax.dynamic_index_in_dim(m_uk, tag, keepdims=False)
        weights = weights_of(of_doc, of_tag, state.m_k, noise_column(sizes))
        return weights * categorical.all_but(old, sizes.width)

    own = cell(state.n_dk, d, old), cell(state.m_uk, tag, old) - 1, get(state.m_k, old) - 1
    stay = weights_of(*own, (old == sizes.topics).astype(np.float32))
    return stay, apart(others, state.n_dk, state.m_uk)


def recount_tag(state: PyTree, tag: Array, y: Array, by: int, sizes: Sizes) -> PyTree:
    """Add a tag to the counts, or take it out."""
    source = jnp.minimum(y, sizes.topics)
    if state.noise_k is not None:
        noise_k = add(state.noise_k, y % sizes.topics, by * (y >= sizes.topics))
        state = state._replace(noise_k=noise_k)
    return state._replace(m_uk=shift(state.m_uk, tag, source, by), m_k=add(state.m_k, source, by))


def reassign(state: PyTree, j: Array, tag: Array, old: Array, new: Array, sizes: Sizes) -> PyTree:
    """Change tag j's y from `old` to `new`."""
    state = recount_tag(recount_tag(state, tag, old, -1, sizes), tag, new, 1, sizes)
    return state._replace(y=put(state.y, j, new))


def sweep(docs: Documents, priors: Priors, state: State, uniforms: Array, sizes: Sizes) -> State:
    """Draw every tag's source once, in order."""
    tag_doc = owners(docs.tag_starts, state.y.size)

    def occurrence(j: Array, state: State) -> State:
        tag, old = get(docs.tags, j), get(state.y, j)
        stay, move = tag_weights(docs, priors, state, get(tag_doc, j), j, sizes)

        def moved(state: State, new: Array) -> State:
            return reassign(state, j, tag, old, new, sizes)

        uniform = get(uniforms, j)
        return categorical.draw(uniform, old, stay, move, moved, state, size=sizes.outcomes)

    end = docs.tag_starts[-1]
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), end, occurrence, state), state)


def conditional(docs: Documents, priors: Priors, state: State, j: Array, sizes: Sizes) -> Array:
    """P(y[j] = k | rest), with noise last in NCTM, by the function that `sweep` calls."""
    d = (jnp.searchsorted(docs.tag_starts, j, side="right") - 1).astype(INDEX)
    stay, move = tag_weights(docs, priors, state, d, j, sizes)
    return categorical.probabilities(state.y[j], stay, move)[: sizes.outcomes]
