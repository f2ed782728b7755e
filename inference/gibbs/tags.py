"""Collapsed Gibbs for the tags: their topic y and, in NCTM, whether they are noise."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from inference.gibbs import categorical
from inference.gibbs.dirichlet import entry, total
from inference.gibbs.topic_state import Documents, Priors, Sizes, State, owners
from inference.gibbs.words import rates
from inference.loops import INDEX, add, get, one_kernel, put, shift, when


def source_weights(
    priors: Priors,
    n_dk: Int[Array, " sources"],
    m_0: Int[Array, ""],
    m_1: Int[Array, ""],
    sizes: Sizes,
) -> Float[Array, " sources"]:
    """Where a tag comes from, before looking at it. M0 and M1 count tags of the whole corpus.

    topic k: (M1 + eta) * n_dk / N_d        noise: M0 + eta        (CTM: n_dk / N_d alone)
    """
    share = n_dk.astype(priors.gamma.dtype) / n_dk.sum(dtype=jnp.int32)
    if priors.eta is None:
        return share
    is_noise = jnp.arange(sizes.width) == sizes.topics
    return jnp.where(is_noise, m_0 + priors.eta, (m_1 + priors.eta) * share)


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
        is_noise = jnp.arange(sizes.width) == sizes.topics
        gamma = jnp.where(is_noise, entry(priors.noise_gamma, tag), gamma)
        gamma_sum = jnp.where(is_noise, total(priors.noise_gamma, sizes.tags), gamma_sum)
    return (m_ku + gamma) / (m_k + gamma_sum)


def tag_weights(
    docs: Documents, priors: Priors, state: State, d: Array, j: Array, sizes: Sizes
) -> tuple[Array, Array]:
    """The weight of tag j's present source and those of the others, with its own count removed.

    Relevance and topic are one draw. Drawing r given a noise tag's stale topic would be biased.
    """
    tag, old = get(docs.tags, j), get(state.y, j)
    own = lax.iota(INDEX, sizes.width) == old
    m_ku, m_k = get(state.m_uk, tag) - own, state.m_k - own
    m_0 = m_k[sizes.outcomes - 1]
    sources = source_weights(priors, get(state.n_dk, d), m_0, state.y.size - 1 - m_0, sizes)
    weights = sources * tag_likelihood(priors, m_ku, m_k, tag, sizes)
    return get(weights, old), weights * categorical.all_but(old, sizes.width)


def recount_tag(state: State, tag: Array, k: Array, by: int) -> State:
    """Add a tag to source k's counts, or take it out."""
    return state._replace(m_uk=shift(state.m_uk, tag, k, by), m_k=add(state.m_k, k, by))


def reassign(state: State, j: Array, tag: Array, old: Array, new: Array) -> State:
    """Move tag j from source `old` to `new`."""
    state = recount_tag(recount_tag(state, tag, old, -1), tag, new, 1)
    return state._replace(y=put(state.y, j, new))


def sweep(docs: Documents, priors: Priors, state: State, uniforms: Array, sizes: Sizes) -> State:
    """Draw every tag's source once, in order."""
    tag_doc = owners(docs.tag_starts, state.y.size)

    def occurrence(j: Array, state: State) -> State:
        tag, old = get(docs.tags, j), get(state.y, j)
        stay, move = tag_weights(docs, priors, state, get(tag_doc, j), j, sizes)
        new = categorical.draw(get(uniforms, j), old, stay, move, size=sizes.outcomes)
        return when(new != old, lambda state: reassign(state, j, tag, old, new), state)

    end = docs.tag_starts[-1]
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), end, occurrence, state), state)


def conditional(docs: Documents, priors: Priors, state: State, j: Array, *, sizes: Sizes) -> Array:
    """P(y[j] = k | rest), with noise last in NCTM, by the function that `sweep` calls."""
    d = (jnp.searchsorted(docs.tag_starts, j, side="right") - 1).astype(INDEX)
    stay, move = tag_weights(docs, priors, state, d, j, sizes)
    return categorical.probabilities(state.y[j], stay, move)[: sizes.outcomes]


def lone_word_log_weights(
    docs: Documents, priors: Priors, state: State, d: Array, sizes: Sizes
) -> Array:
    """log P(the only word of document d and its relevant tags all take topic k), up to a constant.

    alpha * (n_kv + beta) / (n_k + V beta) * prod over tags (m_ku + gamma) / (m_k + U gamma)

    Counts leave out the document, and each tag then counts for the ones after it.
    """
    prior = rates(priors, sizes)
    i, first, end = get(docs.word_starts, d), get(docs.tag_starts, d), get(docs.tag_starts, d + 1)
    word, old = get(docs.words, i), get(state.z, i)
    own = lax.iota(INDEX, sizes.width) == old

    def with_tag(j: Array, log_weights: Array) -> Array:
        tag = get(docs.tags, j)

        def tally(other: Array, counts: Array) -> Array:
            change = (other < j).astype(jnp.int32) - own
            counted = (get(state.y, other) == old) & jnp.stack([get(docs.tags, other) == tag, True])
            return counts + counted[:, None] * change

        m_ku, m_k = lax.fori_loop(first, end, tally, jnp.stack([get(state.m_uk, tag), state.m_k]))
        likelihood = tag_likelihood(priors, m_ku, m_k, tag, sizes)
        return log_weights + jnp.where(get(state.y, j) == old, jnp.log(likelihood), 0)

    n_kv, n_k = get(state.n_vk, word) - own, state.n_k - own
    weights = prior.alpha * (n_kv + entry(prior.beta, word)) / (n_k + prior.beta_sum)
    return lax.fori_loop(first, end, with_tag, jnp.log(weights))


def sweep_lone_words(
    docs: Documents, priors: Priors, state: State, lone: Array, uniforms: Array, sizes: Sizes
) -> State:
    """Move the word of each tagged one-word document together with its tags.

    The word cannot leave its tags' topic, nor they the word's, so single moves would never do it.
    """

    def document(n: Array, state: State) -> State:
        d = get(lone, n)
        i = get(docs.word_starts, d)
        word, old = get(docs.words, i), get(state.z, i)
        log_weights = lone_word_log_weights(docs, priors, state, d, sizes)
        weights = jnp.exp(log_weights - log_weights.max())
        stay, move = get(weights, old), weights * categorical.all_but(old, sizes.width)
        new = categorical.draw(get(uniforms, n), old, stay, move, size=sizes.outcomes)

        def follow(j: Array, state: State) -> State:
            tag = get(docs.tags, j)
            return when(get(state.y, j) == old, lambda s: reassign(s, j, tag, old, new), state)

        def move_all(state: State) -> State:
            state = state._replace(
                z=put(state.z, i, new),
                n_dk=shift(shift(state.n_dk, d, old, -1), d, new, 1),
                n_vk=shift(shift(state.n_vk, word, old, -1), word, new, 1),
                n_k=add(add(state.n_k, old, -1), new, 1),
            )
            first, end = get(docs.tag_starts, d), get(docs.tag_starts, d + 1)
            return lax.fori_loop(first, end, follow, state)

        return when(new != old, move_all, state)

    end = INDEX(lone.size)
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), end, document, state), state)
