"""A tag's source, among only the topics that its document has.

relevant, in k: n_dk * P(relevant) * (m_ku + gamma) / (m_k + U gamma)
noise, in k:    n_dk * P(noise) * (m_0u + noise_gamma) / (M0 + U noise_gamma)
"""

import jax.numpy as jnp
from jax import Array, lax

from inference.backend.loops import INDEX, cell, get, one_kernel, put, when
from inference.backend.sparse_rows import owners
from inference.dirichlet.collapsed import entry, total
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse.state import SparseState
from inference.topics.kernels.tags import reassign
from inference.topics.state import Documents, Priors, Sizes


def topic_weight(
    priors: Priors, state: SparseState, tag: Array, old: Array, k: Array, sizes: Sizes
) -> list[Array]:
    """Of one word in topic k, as the source of a relevant tag and, if that matters, of noise."""
    m_ku, m_k = cell(state.m_uk, tag, k) - (k == old), get(state.m_k, k) - (k == old)
    relevant = (m_ku + entry(priors.gamma, tag)) / (m_k + total(priors.gamma, sizes.tags))
    if priors.eta is None or state.noise_k is None:
        return [relevant]
    f_k = get(state.noise_k, k) - (k + sizes.topics == old)
    both = m_k + f_k + 2 * priors.eta
    return [relevant * (m_k + priors.eta) / both, (f_k + priors.eta) / both]


def noise_weight(priors: Priors, state: SparseState, tag: Array, old: Array, sizes: Sizes) -> Array:
    """What the weights of noise have in common, as against those of the topics."""
    assert priors.eta is not None and priors.noise_gamma is not None
    K = INDEX(sizes.topics)
    m_0u, m_0 = cell(state.m_uk, tag, K) - (old >= K), get(state.m_k, K) - (old >= K)
    noise = (m_0u + entry(priors.noise_gamma, tag)) / (m_0 + total(priors.noise_gamma, sizes.tags))
    odds = (m_0 + priors.eta) / (state.y.size - 1 - m_0 + priors.eta)
    return noise if sizes.by_topic else noise * odds


def tag_weights(
    docs: Documents,
    priors: Priors,
    state: SparseState,
    d: Array,
    j: Array,
    running: list,
    sizes: Sizes,
) -> tuple[Array, Array, list[Array]]:
    """The total weights of relevance and of noise, and running sums of `topic_weight`."""
    tag, old = get(docs.tags, j), get(state.y, j)

    def with_entry(offset: Array, k: Array, n_dk: Array, carry: tuple) -> tuple[list, list]:
        weights = topic_weight(priors, state, tag, old, k, sizes)
        sums = [before + n_dk * w for before, w in zip(carry[0], weights, strict=True)]
        return sums, [put(kind, offset, x) for kind, x in zip(carry[1], sums, strict=True)]

    first, end = get(state.of_docs.start, d), get(state.of_docs.end, d)
    sums = [jnp.zeros((), kind.dtype) for kind in running]
    sums, running = lists.fold(state.of_docs, first, end, with_entry, (sums, running))
    if not sizes.noisy:
        return sums[0], 0 * sums[0], running
    words = sums[1] if sizes.by_topic else get(docs.word_starts, d + 1) - get(docs.word_starts, d)
    return sums[0], words * noise_weight(priors, state, tag, old, sizes), running


def scratch(priors: Priors, sizes: Sizes) -> list[Array]:
    return [jnp.zeros(sizes.topics, priors.gamma.dtype)] * (1 + sizes.by_topic)


def sweep(
    docs: Documents, priors: Priors, state: SparseState, uniforms: Array, sizes: Sizes
) -> SparseState:
    """Draw every tag's source once, in order."""
    tag_doc, of_docs = owners(docs.tag_starts, state.y.size), state.of_docs

    def occurrence(j: Array, carry: tuple[dict, list]) -> tuple[dict, list]:
        now, d = state._replace(**carry[0]), get(tag_doc, j)
        relevant, noise, running = tag_weights(docs, priors, now, d, j, carry[1], sizes)
        first, end = get(of_docs.start, d), get(of_docs.end, d)
        target = get(uniforms, j) * (relevant + noise)

        def topic_at(running: Array, target: Array) -> Array:
            at = first + lists.passing(running, end - first, target)
            return get(of_docs.topic, at).astype(INDEX)

        def as_noise(_: Array) -> Array:
            if not sizes.by_topic:
                return INDEX(sizes.topics)
            share, whole = (target - relevant) / noise, get(running[1], end - first - 1)
            return sizes.topics + topic_at(running[1], share * whole)

        def move(changing: dict) -> dict:
            moved = reassign(state._replace(**changing), j, get(docs.tags, j), old, new, sizes)
            return {name: getattr(moved, name) for name in changing}

        old, new = get(now.y, j), topic_at(running[0], target)
        if sizes.noisy:
            new = when(target >= relevant, as_noise, new)
        return when(new != old, move, carry[0]), running

    def loop(changing: dict) -> dict:
        carry = changing, scratch(priors, sizes)
        return lax.fori_loop(INDEX(0), docs.tag_starts[-1], occurrence, carry)[0]

    changing = {name: getattr(state, name) for name in ("y", "m_uk", "m_k", "noise_k")}
    return state._replace(**one_kernel(loop, changing))


def conditional(
    docs: Documents, priors: Priors, state: SparseState, j: Array, sizes: Sizes
) -> Array:
    """P(y[j] = k | rest), with noise last in NCTM, by the function that `sweep` calls."""
    d = (jnp.searchsorted(docs.tag_starts, j, side="right") - 1).astype(INDEX)
    *totals, _ = tag_weights(docs, priors, state, d, j, scratch(priors, sizes), sizes)

    def by_topic(kind: int) -> Array:
        def weight(k: Array, n_dk: Array) -> Array:
            return n_dk * topic_weight(priors, state, docs.tags[j], state.y[j], k, sizes)[kind]

        weights = lists.by_topic(state.of_docs, d, weight, sizes.topics)
        return totals[kind] * weights / weights.sum()

    odds = jnp.append(by_topic(0), by_topic(1) if sizes.by_topic else totals[1])
    return odds[: sizes.outcomes] / sum(totals)
