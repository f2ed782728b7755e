"""Collapsed Gibbs for the source of every tag, among only the topics that its document has.

    relevant, in k: n_dk * P(relevant) * (m_ku + gamma) / (m_k + U gamma)
    noise, in k:    n_dk * P(noise) * (m_0u + noise_gamma) / (M0 + U noise_gamma)

One pass over the document's list records the running sums of these weights, and the draw then
searches them. There is one array of running sums for relevance. With relevance by topic there is a
second for noise, since a noise tag's topic then matters.
"""

import jax.numpy as jnp
from jax import Array, lax

from inference.backend.loops import INDEX, cell, get, one_kernel, put, when
from inference.backend.sparse_rows import row_of_each_entry, row_of_entry
from inference.dirichlet.collapsed import entry, total
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse.state import SparseState
from inference.topics.kernels.tags import reassign
from inference.topics.state import Documents, Priors, Sizes

# The positions of the two kinds of source, in a list that has a value for each.
RELEVANT, NOISE = 0, 1


def weights_per_word(
    priors: Priors, state: SparseState, tag: Array, old: Array, k: Array, sizes: Sizes
) -> list[Array]:
    """The weight that each of the document's words in topic k gives to the tag's being relevant.

    With relevance by topic, the list also has the weight that it gives to noise. `old` is the
    tag's present y, whose count is left out, and f_k counts the noise tags that point at k.
    """
    m_ku = cell(state.m_uk, tag, k) - (k == old)
    m_k = get(state.m_k, k) - (k == old)
    likelihood = (m_ku + entry(priors.gamma, tag)) / (m_k + total(priors.gamma, sizes.tags))
    if priors.eta is None or state.noise_k is None:
        return [likelihood]
    f_k = get(state.noise_k, k) - (k + sizes.topics == old)
    denominator = m_k + f_k + 2 * priors.eta
    return [likelihood * (m_k + priors.eta) / denominator, (f_k + priors.eta) / denominator]


def noise_factor(priors: Priors, state: SparseState, tag: Array, old: Array, sizes: Sizes) -> Array:
    """The factor of noise's weight that is the same for every topic.

    It is P(tag | noise). If all topics share one relevance, that is multiplied by the odds of
    noise, because the weights of the topics then leave P(relevant) out.
    """
    assert priors.eta is not None and priors.noise_gamma is not None
    K = INDEX(sizes.topics)
    m_0u = cell(state.m_uk, tag, K) - (old >= K)
    m_0 = get(state.m_k, K) - (old >= K)
    gamma = priors.noise_gamma
    likelihood = (m_0u + entry(gamma, tag)) / (m_0 + total(gamma, sizes.tags))
    odds = (m_0 + priors.eta) / (state.y.size - 1 - m_0 + priors.eta)
    return likelihood if sizes.by_topic else likelihood * odds


def empty_running_sums(priors: Priors, sizes: Sizes) -> list[Array]:
    """Make the arrays in which `tag_weights` records its running sums."""
    n_arrays = 2 if sizes.by_topic else 1
    return [jnp.zeros(sizes.topics, priors.gamma.dtype)] * n_arrays


def tag_weights(
    docs: Documents,
    priors: Priors,
    state: SparseState,
    d: Array,
    j: Array,
    running: list,
    sizes: Sizes,
) -> tuple[Array, Array, list[Array]]:
    """Return tag j's total weight of relevance, its total weight of noise, and `running`.

    That is filled with the running sums of n_dk * `weights_per_word` over document d's list.
    """
    tag = get(docs.tags, j)
    old = get(state.y, j)

    def add_topic(offset: Array, k: Array, n_dk: Array, carry: tuple) -> tuple[list, list]:
        sums, running = carry
        weights = weights_per_word(priors, state, tag, old, k, sizes)
        sums = [before + n_dk * weight for before, weight in zip(sums, weights, strict=True)]
        running = [put(array, offset, value) for array, value in zip(running, sums, strict=True)]
        return sums, running

    first = get(state.doc_lists.start, d)
    end = get(state.doc_lists.end, d)
    sums = [jnp.zeros((), array.dtype) for array in running]
    sums, running = lists.fold(state.doc_lists, first, end, add_topic, (sums, running))
    if not sizes.noisy:
        return sums[RELEVANT], 0 * sums[RELEVANT], running
    if sizes.by_topic:
        noise_sum = sums[NOISE]
    else:
        # Every word gives noise the same weight, so the sum is the document's length.
        noise_sum = get(docs.word_starts, d + 1) - get(docs.word_starts, d)
    return sums[RELEVANT], noise_sum * noise_factor(priors, state, tag, old, sizes), running


def sweep(
    docs: Documents, priors: Priors, state: SparseState, uniforms: Array, sizes: Sizes
) -> SparseState:
    """Draw every tag's source once, in order, using one of the `uniforms` for each."""
    tag_doc = row_of_each_entry(docs.tag_starts, state.y.size)
    doc_lists = state.doc_lists

    def redraw_tag(j: Array, carry: tuple[dict, list]) -> tuple[dict, list]:
        changing, running = carry
        now = state._replace(**changing)
        d = get(tag_doc, j)
        relevant, noise, running = tag_weights(docs, priors, now, d, j, running, sizes)
        first = get(doc_lists.start, d)
        end = get(doc_lists.end, d)
        # A target below `relevant` falls on a topic, and any other falls on noise.
        target = get(uniforms, j) * (relevant + noise)
        old = get(now.y, j)

        def topic_at(running_sums: Array, target: Array) -> Array:
            found = first + lists.passing(running_sums, end - first, target)
            return get(doc_lists.topic, found).astype(INDEX)

        def draw_noise(_: Array) -> Array:
            if not sizes.by_topic:
                return INDEX(sizes.topics)
            fraction = (target - relevant) / noise
            noise_sum = get(running[NOISE], end - first - 1)
            return sizes.topics + topic_at(running[NOISE], fraction * noise_sum)

        new = topic_at(running[RELEVANT], target)
        if sizes.noisy:
            new = when(target >= relevant, draw_noise, new)

        def move(changing: dict) -> dict:
            moved = reassign(state._replace(**changing), j, get(docs.tags, j), old, new, sizes)
            return {name: getattr(moved, name) for name in changing}

        return when(new != old, move, changing), running

    def loop(changing: dict) -> dict:
        carry = (changing, empty_running_sums(priors, sizes))
        changing, _ = lax.fori_loop(INDEX(0), docs.tag_starts[-1], redraw_tag, carry)
        return changing

    changing = {"y": state.y, "m_uk": state.m_uk, "m_k": state.m_k, "noise_k": state.noise_k}
    return state._replace(**one_kernel(loop, changing))


def conditional(
    docs: Documents, priors: Priors, state: SparseState, j: Array, sizes: Sizes
) -> Array:
    """P(y[j] = k | rest), with noise last in NCTM, computed by the functions that `sweep` calls."""
    d = row_of_entry(docs.tag_starts, j)
    running = empty_running_sums(priors, sizes)
    *totals, _ = tag_weights(docs, priors, state, d, j, running, sizes)

    def share_among_topics(kind: int) -> Array:
        def weight(k: Array, n_dk: Array) -> Array:
            return n_dk * weights_per_word(priors, state, docs.tags[j], state.y[j], k, sizes)[kind]

        weights = lists.dense_weights(state.doc_lists, d, weight, sizes.topics)
        return totals[kind] * weights / weights.sum()

    relevant = share_among_topics(RELEVANT)
    noise = share_among_topics(NOISE) if sizes.by_topic else totals[NOISE]
    return jnp.append(relevant, noise)[: sizes.outcomes] / sum(totals)
