"""A joint move for a lone word, which is the only word of a tagged document, and its tags.

The word cannot leave its tags' topic, and they cannot leave the word's. Moves of one item at a time
would therefore never change the topic of such a document.
"""

import jax.numpy as jnp
from jax import Array, lax

from inference.backend import categorical
from inference.backend.loops import INDEX, add, get, one_kernel, put, shift, when
from inference.topics.kernels.tags import noise_mask, reassign, tag_likelihood
from inference.topics.kernels.words import beta_of_word, of_document, word_priors
from inference.topics.state import Documents, Priors, Sizes, State, topic_of_tag


def lone_word_log_weights(
    docs: Documents, priors: Priors, state: State, d: Array, row: Array, sizes: Sizes
) -> Array:
    """log P(the only word of document d and its relevant tags all take topic k), up to a constant.

        alpha * (n_kv + beta) / (n_k + V beta) * prod over tags (m_ku + gamma) / (m_k + U gamma)

    Counts leave out the document, and each tag then counts for the ones after it. With relevance
    by topic, each tag also has the chance of its being relevant or noise in k, for which f_k counts
    the noise tags that point at k. `row` is the word's row of n_vk.
    """
    prior = of_document(word_priors(priors, sizes), d, sizes)
    i = get(docs.word_starts, d)
    first = get(docs.tag_starts, d)
    end = get(docs.tag_starts, d + 1)
    word = get(docs.words, i)
    old = get(state.z, i)
    is_old_topic = lax.iota(INDEX, sizes.width) == old
    noise_k = jnp.zeros_like(state.m_k) if state.noise_k is None else state.noise_k

    def counts_seen_by(j: Array, tag: Array) -> Array:
        """The rows m_ku, m_k and f_k for tag j, as they would be if the document had topic k."""

        def recount(other: Array, counts: Array) -> Array:
            is_relevant = get(state.y, other) == old
            is_same_tag = is_relevant & (get(docs.tags, other) == tag)
            is_counted = jnp.stack([is_same_tag, is_relevant, ~is_relevant])
            # Every tag leaves the old topic, and those before j join each candidate topic.
            return counts + is_counted[:, None] * ((other < j).astype(jnp.int32) - is_old_topic)

        counts = jnp.stack([get(state.m_uk, tag), state.m_k, noise_k])
        return lax.fori_loop(first, end, recount, counts)

    def add_tag_term(j: Array, log_weights: Array) -> Array:
        tag = get(docs.tags, j)
        m_ku, m_k, f_k = counts_seen_by(j, tag)
        relevant = get(state.y, j) == old
        likelihood = tag_likelihood(priors, m_ku, m_k, tag, noise_mask(sizes), sizes)
        factor = jnp.where(relevant, likelihood, 1)
        if sizes.by_topic and priors.eta is not None:
            factor *= (jnp.where(relevant, m_k, f_k) + priors.eta) / (m_k + f_k + 2 * priors.eta)
        return log_weights + jnp.log(factor)

    n_kv = get(state.n_vk, row) - is_old_topic
    n_k = state.n_k - is_old_topic
    word_term = prior.alpha * (n_kv + beta_of_word(prior, word)) / (n_k + prior.beta_sum)
    return lax.fori_loop(first, end, add_tag_term, jnp.log(word_term))


def _move_document(
    docs: Documents,
    state: State,
    d: Array,
    i: Array,
    row: Array,
    old: Array,
    new: Array,
    sizes: Sizes,
) -> State:
    """Move token i, the word of document d, to topic `new`, with the tags that have a topic."""

    def move_tag(j: Array, state: State) -> State:
        tag = get(docs.tags, j)
        y = get(state.y, j)
        _, has_topic = topic_of_tag(y, sizes)
        # To shift y, and not to set it, keeps a noise tag noise.
        return when(has_topic, lambda s: reassign(s, j, tag, y, y - old + new, sizes), state)

    state = state._replace(
        z=put(state.z, i, new),
        n_dk=shift(shift(state.n_dk, d, old, -1), d, new, 1),
        n_vk=shift(shift(state.n_vk, row, old, -1), row, new, 1),
        n_k=add(add(state.n_k, old, -1), new, 1),
    )
    first = get(docs.tag_starts, d)
    end = get(docs.tag_starts, d + 1)
    return lax.fori_loop(first, end, move_tag, state)


def sweep(
    docs: Documents,
    priors: Priors,
    state: State,
    uniforms: Array,
    sizes: Sizes,
    rows: Array | None = None,
) -> State:
    """Draw a topic for each lone word together with its tags.

    If `state.n_vk` does not have a row for every word, `rows` gives the row of each lone word.
    """

    def redraw_document(n: Array, state: State) -> State:
        d = get(docs.lone, n)
        i = get(docs.word_starts, d)
        row = get(docs.words, i) if rows is None else get(rows, n)
        old = get(state.z, i)
        log_weights = lone_word_log_weights(docs, priors, state, d, row, sizes)
        weights = jnp.exp(log_weights - log_weights.max())
        stay = get(weights, old)
        move = weights * categorical.all_but(old, sizes.width)

        def move_to(state: State, new: Array) -> State:
            return _move_document(docs, state, d, i, row, old, new, sizes)

        uniform = get(uniforms, n)
        return categorical.draw(uniform, old, stay, move, move_to, state, size=sizes.sources)

    end = INDEX(docs.lone.size)
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), end, redraw_document, state), state)
