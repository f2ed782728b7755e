"""Folding in: finding the topics of new documents from their words, with `topic_word` fixed.

This is the collapsed variational fixed point CVB0 (Asuncion et al. 2009): the Gibbs conditional
with expected counts in place of counts. It is deterministic, exact for a document of one word,
and otherwise an approximation, which is least accurate for short documents and a small alpha.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from inference.backend import devices
from inference.backend.compiling import bucket, compiled
from inference.backend.loops import INDEX, get, one_kernel, put
from inference.backend.sparse_rows import CSR, row_of_each_entry

MAX_SWEEPS = 200
# A document has converged once no topic's share of it changes by more than this in a sweep.
TOLERANCE = 1e-6

# Documents go through in batches of one shape, which only a very long document changes. An entry
# is one distinct word of one document.
_BATCH_DOCS = 256
_BATCH_ENTRIES = 4096
# With more topics than this, a batch has a quarter of the entries, to save memory.
_MANY_TOPICS = 1000
# On an accelerator a batch has one of these times the documents and entries: the least that holds
# them all, where memory allows. Each has to be compiled, so there are few.
_ACCELERATOR_BATCH_FACTORS = (1, 8, 64)


class _Beliefs(NamedTuple):
    """The values that the fixed-point iteration updates."""

    phi: Array  # (entries, K): the topic probabilities of each distinct word of each document
    topic_count: Array  # sum_w count[w] phi[w], for the current document or for each document


def word_topic(likelihood: Array, others: Array, alpha: Array) -> Array:
    """phi[k] ∝ topic_word[k, w] * (n_k + alpha), with n_k expected over the other words."""
    # Rounding can leave an expected count just below 0.
    weight = likelihood * (jnp.maximum(others, 0) + alpha)
    return weight / weight.sum(-1, keepdims=True)


def fold_in(
    counts: CSR, topic_word: NDArray[np.floating], alpha: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Estimate the posterior means of `doc_topic` and of n_dk / N_d, each documents by topics.

    They are (n_dk + alpha) / (N_d + sum(alpha)) and n_dk / N_d at the expected n_dk. An empty
    document gets the prior mean in both. No document's result depends on another document.
    `alpha` is one number, one for each topic, or a row of them for each document.
    """
    n_topics = len(topic_word)
    prior = np.broadcast_to(np.asarray(alpha, np.float64), (counts.shape[0], n_topics))
    counts = sparse.csr_array(counts).sorted_indices()
    solve = _settled_together if devices.accelerated() else _settled_in_turn
    max_docs, max_entries = _batch_limits(counts, n_topics)
    topic_count = np.zeros((counts.shape[0], n_topics))
    with jax.enable_x64(True):
        for first, last in _batches(counts.indptr, max_entries, max_docs):
            batch = _padded(counts[first:last], topic_word, max_entries, max_docs)
            alphas = np.pad(prior[first:last], ((0, max_docs - (last - first)), (0, 0)), "edge")
            expected = compiled(solve)(*jax.device_put((*batch, alphas)))
            topic_count[first:last] = np.asarray(expected)[: last - first]

    length = topic_count.sum(axis=1, keepdims=True)
    doc_topic = (topic_count + prior) / (length + prior.sum(axis=1, keepdims=True))
    return doc_topic, np.divide(topic_count, length, out=doc_topic.copy(), where=length > 0)


def _batch_limits(counts: CSR, n_topics: int) -> tuple[int, int]:
    """The number of documents and the number of entries that each batch is padded to."""
    entries = _BATCH_ENTRIES // 4 if n_topics > _MANY_TOPICS else _BATCH_ENTRIES
    factor = 1
    if devices.accelerated():
        needed = max(counts.nnz / entries, counts.shape[0] / _BATCH_DOCS)
        *smaller, largest = _ACCELERATOR_BATCH_FACTORS
        wanted = next((factor for factor in smaller if factor >= needed), largest)
        # The iteration holds about eight arrays of entries by topics.
        _, factor = devices.batch_shape(wanted, 8 * entries * n_topics)
    longest_document = int(np.diff(counts.indptr).max(initial=0))
    return factor * _BATCH_DOCS, bucket(max(factor * entries, longest_document))


def _batches(
    start: NDArray[np.integer], max_entries: int, max_docs: int
) -> Iterator[tuple[int, int]]:
    """Yield ranges of consecutive documents that fit one batch, from where each document starts."""
    first = 0
    while first < len(start) - 1:
        cumulative_entries = start[first + 1 : first + 1 + max_docs] - start[first]
        last = first + int(np.sum(cumulative_entries <= max_entries))
        yield first, last
        first = last


def _padded(
    counts: CSR, topic_word: NDArray[np.floating], max_entries: int, max_docs: int
) -> tuple[NDArray[np.uint32], NDArray[np.float64], NDArray[np.float64]]:
    """Lay a batch out in arrays of a fixed size.

    They hold where each document starts, each entry's count, and its likelihood under each topic.
    """
    start = np.pad(counts.indptr, (0, max_docs - counts.shape[0]), mode="edge")
    count = np.zeros(max_entries)
    likelihood = np.zeros((max_entries, len(topic_word)))
    count[: counts.nnz] = counts.data
    # The floor makes a word that no topic can produce uninformative instead of 0 / 0.
    likelihood[: counts.nnz] = np.maximum(topic_word[:, counts.indices].T, 1e-200, dtype=float)
    return start.astype(np.uint32), count, likelihood


# The state of an iteration: the beliefs, the number of sweeps made, and whether to make another.
_Iteration = tuple[_Beliefs, Array, Array]


def _settled_in_turn(start: Array, count: Array, likelihood: Array, alpha: Array) -> Array:
    """Find the expected n_dk of each document of a batch, updating one word at a time on a CPU."""

    def update_word(own_alpha: Array, i: Array, beliefs: _Beliefs) -> _Beliefs:
        old = get(beliefs.phi, i)
        occurrences = get(count, i)
        others = beliefs.topic_count - jnp.minimum(occurrences, 1) * old
        new = word_topic(get(likelihood, i), others, own_alpha)
        topic_count = beliefs.topic_count + occurrences * (new - old)
        # This changes nothing. It makes the write wait for the reads of the old row, or XLA would
        # copy phi for every word.
        new = jnp.where(topic_count[0] < jnp.inf, new, 0)
        return _Beliefs(put(beliefs.phi, i, new), topic_count)

    def settle_document(d: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        update = functools.partial(update_word, get(alpha, d))

        def sweep(state: _Iteration) -> _Iteration:
            before, n_sweeps, _ = state
            after = lax.fori_loop(get(start, d), get(start, d + 1), update, before)
            change = jnp.abs(after.topic_count - before.topic_count).max()
            moving = (change > TOLERANCE * after.topic_count.sum()) & (n_sweeps + 1 < MAX_SWEEPS)
            return after, n_sweeps + 1, moving

        n_dk, phi = carry
        state = (_Beliefs(phi, jnp.zeros(alpha.shape[1])), jnp.int32(0), jnp.bool_(True))
        beliefs, _, _ = lax.while_loop(lambda state: state[2], sweep, state)
        return put(n_dk, d, jnp.maximum(beliefs.topic_count, 0)), beliefs.phi

    def settle_all() -> Array:
        n_dk = jnp.zeros_like(alpha)
        phi = jnp.zeros_like(likelihood)
        n_dk, _ = lax.fori_loop(INDEX(0), INDEX(len(n_dk)), settle_document, (n_dk, phi))
        return n_dk

    return one_kernel(settle_all)


def _settled_together(start: Array, count: Array, likelihood: Array, alpha: Array) -> Array:
    """Find the expected n_dk of each document of a batch, updating all words at once on a GPU.

    Each word goes only half of the way to its update, or two words could swap their topics for
    ever. To make up for the shorter steps, the tolerance is halved and more sweeps are allowed.
    """
    doc = row_of_each_entry(start, len(count))
    n_docs = len(start) - 1

    def topic_counts(phi: Array) -> Array:
        return jax.ops.segment_sum(count[:, None] * phi, doc, n_docs, indices_are_sorted=True)

    def likelihood_or_one() -> Array:
        """The likelihoods, with 1 in place of the padding's 0, which would give 0 / 0."""
        return likelihood + (count == 0)[:, None]

    def sweep(state: _Iteration) -> _Iteration:
        (phi, before), n_sweeps, moving = state
        others = before[doc] - jnp.minimum(count, 1)[:, None] * phi
        halfway = (phi + word_topic(likelihood_or_one(), others, alpha[doc])) / 2
        # A document that has converged is left as it is, so that it does not depend on the others.
        phi = jnp.where(moving[doc, None], halfway, phi)
        after = topic_counts(phi)
        moving &= jnp.abs(after - before).max(1) > TOLERANCE / 2 * after.sum(1)
        return _Beliefs(phi, after), n_sweeps + 1, moving & (n_sweeps + 1 < 3 * MAX_SWEEPS)

    phi = word_topic(likelihood_or_one(), jnp.zeros(()), alpha[doc])
    state = (_Beliefs(phi, topic_counts(phi)), jnp.int32(0), jnp.ones(n_docs, bool))
    beliefs, _, _ = lax.while_loop(lambda state: state[2].any(), sweep, state)
    return beliefs.topic_count
