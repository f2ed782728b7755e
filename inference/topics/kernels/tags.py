"""Collapsed Gibbs for the tags: their topic y and, in NCTM, whether they are noise."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int, PyTree

from inference.backend import categorical
from inference.backend.loops import INDEX, add, get, one_kernel, put, shift
from inference.backend.sparse_rows import owners
from inference.dirichlet.collapsed import entry, total
from inference.topics.state import Documents, Priors, Sizes, State


def noise_column(sizes: Sizes) -> np.ndarray:
    """Which of the sources is noise."""
    return np.arange(sizes.width) == sizes.topics


def source_weights(
    priors: Priors,
    n_dk: Int[Array, " sources"],
    m_0: Int[Array, ""],
    m_1: Int[Array, ""],
    sizes: Sizes,
) -> Float[Array, " sources"]:
    """Where a tag comes from, before looking at it. M0 and M1 count tags of the whole corpus.

    topic k: (M1 + eta) * n_dk        noise: (M0 + eta) * N_d        (CTM: n_dk alone)
    """
    if priors.eta is None:
        return n_dk.astype(priors.gamma.dtype)
    noise = (m_0 + priors.eta) * n_dk.sum(dtype=jnp.int32)
    return jnp.where(noise_column(sizes), noise, (m_1 + priors.eta) * n_dk)


def tag_likelihood(
    priors: Priors,
    m_ku: Int[Array, " sources"],
    m_k: Int[Array, " sources"],
    tag: Array,
    sizes: Sizes,
) -> Float[Array, " sources"]:
    """(m_ku + gamma) / (m_k + U gamma), for each topic and for noise."""
    gamma, gamma_sum = entry(priors.gamma, tag), total(priors.gamma, sizes.tags)
    if priors.noise_gamma is not None:
        is_noise = noise_column(sizes)
        gamma = jnp.where(is_noise, entry(priors.noise_gamma, tag), gamma)
        gamma_sum = jnp.where(is_noise, total(priors.noise_gamma, sizes.tags), gamma_sum)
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
    likelihood = tag_likelihood(priors, get(state.m_uk, tag) - own, m_k, tag, sizes)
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
    else:
        own = lax.iota(INDEX, sizes.width) == old
        m_ku, m_k = get(state.m_uk, tag) - own, state.m_k - own
        m_0 = m_k[sizes.sources - 1]
        sources = source_weights(priors, get(state.n_dk, d), m_0, state.y.size - 1 - m_0, sizes)
        weights = sources * tag_likelihood(priors, m_ku, m_k, tag, sizes)
    return get(weights, old), weights * categorical.all_but(old, weights.size)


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
