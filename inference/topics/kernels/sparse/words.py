"""Collapsed Gibbs for the topic of every word, at a cost that grows with the topics that it has.

With `factor` as in the dense kernel, the weight factor * (n_kv + beta) is the sum of two parts:

    listed:     factor * n_kv, over the word's own list of topics, which is short
    smoothing:  factor * beta, over all topics. Its sum is kept up to date, and few draws fall in it

This follows Yao, Mimno and McCallum (2009). Opening a document takes a pass over all the topics,
but most draws do not. A keyword's beta differs between topics, so its draws take such a pass too.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from inference.backend import categorical
from inference.backend.loops import INDEX, add, cell, get, one_kernel, put, when
from inference.backend.sparse_rows import row_of_entry
from inference.dirichlet.collapsed import entry
from inference.topics.kernels import words as dense
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse.lists import CHUNK_SIZE, Lists
from inference.topics.kernels.sparse.state import SparseState
from inference.topics.kernels.words import Document, WordPriors
from inference.topics.state import Documents, Priors, Sizes

# A sum that is kept up to date by differences has the rounding error of its largest value so far.
# Once it has shrunk from that value by more than this ratio, it is added up afresh.
MAX_SHRINKAGE = 256


class FactorSum(NamedTuple):
    """The sum of a document's factors, and the largest value that it has had."""

    value: Array
    peak: Array


class LoopState(NamedTuple):
    """The values that the loop over one document's words changes."""

    z: Array
    word_lists: Lists
    n_k: Array
    doc: Document
    factor_sum: FactorSum
    # A padded copy of the factors. While a word is being drawn, its present topic's is 0.
    move_factor: Array


class Weights(NamedTuple):
    """A word's weight of staying in its topic, and the two parts of its weight of moving."""

    stay: Array
    listed: Array
    smoothing: Array
    running: Array  # the running sums of the listed part, after each chunk of the word's list


def open_document(
    docs: Documents, prior: WordPriors, state: SparseState, d: Array, sizes: Sizes
) -> Document:
    """Expand document d's list into a dense n_dk, and compute its factors."""

    def set_count(_: Array, topic: Array, count: Array, n_dk: Array) -> Array:
        return put(n_dk, topic, count)

    first = get(state.doc_lists.start, d)
    end = get(state.doc_lists.end, d)
    n_dk = lists.fold(state.doc_lists, first, end, set_count, jnp.zeros(sizes.width, jnp.int32))
    return dense.document_from_counts(docs, prior, n_dk, state.n_k, state.y, d, sizes)


def new_loop_state(z: Array, word_lists: Lists, n_k: Array, doc: Document) -> LoopState:
    """Sum and copy a document's factors, after all of them have been computed anew."""
    factor_sum = categorical.total(doc.factor)
    move_factor = lists.pad_to_power_of_two(doc.factor)
    return LoopState(z, word_lists, n_k, doc, FactorSum(factor_sum, factor_sum), move_factor)


def other_factors(doc: Document, total: FactorSum, old: Array) -> tuple[Array, FactorSum]:
    """Return the sum of the factors of all topics but `old`, and `total`, corrected if need be."""
    own = get(doc.factor, old)
    others = total.value - own

    def add_up_afresh(_: tuple[Array, FactorSum]) -> tuple[Array, FactorSum]:
        others = categorical.total(doc.factor * categorical.all_but(old, doc.factor.size))
        return others, FactorSum(others + own, others + own)

    return when(others * MAX_SHRINKAGE < total.peak, add_up_afresh, (others, total))


def _sum_of_chunk(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Add a chunk's four weights in pairs, so that two of the additions can run at once."""
    return (a + b) + (c + d)


def _n_chunks(first: Array, end: Array) -> Array:
    """The number of chunks that hold the entries from `first` up to `end`."""
    return (end - first + CHUNK_SIZE - 1) // CHUNK_SIZE


def smoothing_by_topic(prior: WordPriors, doc: Document, word: Array, old: Array) -> Array:
    """The smoothing part of a word's weight of moving to each topic.

    Without keywords, beta is the same in every topic and is left out.
    """
    move = doc.factor * categorical.all_but(old, doc.factor.size)
    return move if prior.keywords is None else move * dense.beta_of_word(prior, word)


def word_weights(
    prior: WordPriors, now: LoopState, word: Array, old: Array, old_entry: Array, running: Array
) -> tuple[LoopState, Weights]:
    """Compute the weights of a word that is in topic `old`, recording running sums in `running`.

    `old_entry` of the word's list still counts the word itself, so only its present topic needs a
    correction. In the state that is returned, that topic's `move_factor` is 0.
    """
    others, factor_sum = other_factors(now.doc, now.factor_sum, old)
    first = get(now.word_lists.start, word)
    end = get(now.word_lists.end, word)
    # To set this factor to 0 is cheaper than to test each entry's topic.
    move_factor = put(now.move_factor, old, 0)

    def add_chunk(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        n, listed, running = carry
        chunk_start = first + CHUNK_SIZE * n
        listed += lists.weigh_chunk(now.word_lists, chunk_start, move_factor, _sum_of_chunk)
        return n + 1, listed, put(running, n, listed)

    start = (INDEX(0), jnp.zeros_like(others), running)
    n_chunks = _n_chunks(first, end)
    _, listed, running = lax.while_loop(lambda carry: carry[0] < n_chunks, add_chunk, start)

    beta = entry(prior.beta, word)
    n_kv = get(now.word_lists.count, old_entry) - 1
    smoothing = beta * others
    if prior.keywords is not None:
        row = get(prior.keywords.row_of_word, word)
        beta += cell(prior.keywords.by_row, row, old)

        def for_keyword(_: Array) -> Array:
            return categorical.total(smoothing_by_topic(prior, now.doc, word, old))

        smoothing = when(row > 0, for_keyword, smoothing)
    stay = dense.own_factor(prior, now.doc, now.n_k, old) * (n_kv + beta)
    weights = Weights(stay, listed, smoothing, running)
    return now._replace(factor_sum=factor_sum, move_factor=move_factor), weights


def find_new_topic(
    prior: WordPriors,
    now: LoopState,
    weights: Weights,
    word: Array,
    old: Array,
    old_entry: Array,
    target: Array,
    sizes: Sizes,
) -> tuple[Array, Array]:
    """Find the topic that a moving word goes to, and that topic's entry in the word's list.

    `target` is uniform over the weight of moving, of which the listed part comes first.
    """
    word_lists = now.word_lists
    first = get(word_lists.start, word)
    end = get(word_lists.end, word)
    is_listed = target < weights.listed

    def search_list(_: tuple[Array, Array]) -> tuple[Array, Array]:
        n = lists.passing(weights.running, _n_chunks(first, end), target)
        sum_before_chunk = get(weights.running, jnp.maximum(n, 1) - 1) * (n > 0)
        remainder = target - sum_before_chunk

        def offset_in_chunk(*chunk_weights: Array) -> Array:
            return categorical.search(chunk_weights, remainder)[0]

        found = first + CHUNK_SIZE * n
        found += lists.weigh_chunk(word_lists, found, now.move_factor, offset_in_chunk)
        # Rounding can carry the search on to an empty entry. The word then stays.
        found = jnp.where(get(word_lists.count, found) > 0, found, old_entry)
        return get(word_lists.topic, found).astype(INDEX), found

    def search_all_topics(_: tuple[Array, Array]) -> tuple[Array, Array]:
        uniform = (target - weights.listed) / weights.smoothing
        move = smoothing_by_topic(prior, now.doc, word, old)
        stay = 0 * uniform
        new = categorical.draw(uniform, old, stay, move, lambda _, k: k, old, size=sizes.sources)
        return new, lists.find_topic(word_lists, first, end, new)

    # Exactly one of the two searches runs.
    return when(~is_listed, search_all_topics, when(is_listed, search_list, (old, old_entry)))


def reassign(
    prior: WordPriors,
    now: LoopState,
    word: Array,
    old: Array,
    new: Array,
    entries: tuple[Array, Array],
) -> LoopState:
    """Move a word's count from topic `old` to topic `new`, and refresh the factors of both.

    `entries` has the entries of those two topics in the word's list.
    """
    n_k = add(add(now.n_k, old, -1), new, 1)
    doc = now.doc._replace(n_dk=add(add(now.doc.n_dk, old, -1), new, 1))
    total = now.factor_sum.value
    move_factor = now.move_factor
    for k in (old, new):
        before = get(doc.factor, k)
        factor = dense.topic_factor(prior, doc, n_k, k, left_out=0)
        total = total + (factor - before)
        # Adding 0 * before makes each write wait for the read, or XLA would copy the factors.
        move_factor = put(move_factor, k, factor + 0 * before)
        doc = doc._replace(factor=put(doc.factor, k, factor + 0 * before))
    factor_sum = FactorSum(total, jnp.maximum(now.factor_sum.peak, total))
    word_lists = lists.move_count(now.word_lists, word, *entries, new)
    return LoopState(now.z, word_lists, n_k, doc, factor_sum, move_factor)


def sweep(
    docs: Documents, priors: Priors, state: SparseState, uniforms: Array, sizes: Sizes
) -> SparseState:
    """Draw every word's topic once, in order, using one of the `uniforms` for each.

    The documents' lists and the tokens' entries are left out of date, for `rebuild_lists` to renew.
    """
    of_corpus = dense.word_priors(priors, sizes)

    def redraw_word(
        prior: WordPriors, i: Array, carry: tuple[LoopState, Array]
    ) -> tuple[LoopState, Array]:
        now, running = carry
        uniform = get(uniforms, i)
        word = get(docs.words, i)
        old = get(now.z, i)
        old_entry = get(state.entry, i)
        now, weights = word_weights(prior, now, word, old, old_entry, running)
        # As in `categorical.draw`, a negative target means that the word stays.
        target = uniform * (weights.listed + weights.smoothing) - (1 - uniform) * weights.stay

        def refresh_all(now: LoopState) -> LoopState:
            doc = dense.refresh_in_log_space(prior, now.doc, now.n_k)
            return new_loop_state(now.z, now.word_lists, now.n_k, doc)

        def move(now: LoopState) -> LoopState:
            new, new_entry = find_new_topic(
                prior, now, weights, word, old, old_entry, target, sizes
            )
            now = reassign(prior, now, word, old, new, (old_entry, new_entry))
            now = now._replace(z=put(now.z, i, new))
            if now.doc.in_log_space is None:
                return now
            return when(now.doc.in_log_space, refresh_all, now)

        now = when(target >= 0, move, now)
        # Restore the factor that `word_weights` set to 0.
        move_factor = put(now.move_factor, old, get(now.doc.factor, old))
        return now._replace(move_factor=move_factor), weights.running

    def sweep_document(d: Array, changing: tuple) -> tuple:
        n_k, word_lists, z = changing
        prior = dense.of_document(of_corpus, d, sizes)
        doc = open_document(docs, prior, state._replace(n_k=n_k), d, sizes)
        now = new_loop_state(z, word_lists, n_k, doc)
        first = get(docs.word_starts, d)
        end = get(docs.word_starts, d + 1)
        redraw = functools.partial(redraw_word, prior)
        now, _ = lax.fori_loop(first, end, redraw, (now, jnp.zeros_like(doc.factor)))
        return now.n_k, now.word_lists, now.z

    n_docs = len(state.doc_lists.end)
    loop = functools.partial(lax.fori_loop, INDEX(0), INDEX(n_docs), sweep_document)
    n_k, word_lists, z = one_kernel(loop, (state.n_k, state.word_lists, state.z))
    return state._replace(z=z, word_lists=word_lists, n_k=n_k)


def conditional(
    docs: Documents, priors: Priors, state: SparseState, i: Array, sizes: Sizes
) -> Array:
    """P(z[i] = k | rest), computed by the functions that `sweep` calls."""
    d = row_of_entry(docs.word_starts, i)
    prior = dense.of_document(dense.word_priors(priors, sizes), d, sizes)
    word = docs.words[i]
    old = state.z[i]
    doc = open_document(docs, prior, state, d, sizes)
    now = new_loop_state(state.z, state.word_lists, state.n_k, doc)
    now, weights = word_weights(prior, now, word, old, state.entry[i], jnp.zeros_like(doc.factor))

    def listed_weight(k: Array, n_kv: Array) -> Array:
        return now.move_factor[k] * n_kv

    # The weights by topic are scaled to the totals that the sweep uses, so that a fault in those
    # totals shows here too.
    move = smoothing_by_topic(prior, doc, word, old)
    move *= weights.smoothing / jnp.where(move.any(), move.sum(), 1)
    move += lists.dense_weights(now.word_lists, word, listed_weight, move.size)
    move *= (weights.listed + weights.smoothing) / jnp.where(move.any(), move.sum(), 1)
    return categorical.probabilities(old, weights.stay, move)[: sizes.topics]
