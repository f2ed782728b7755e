"""The topics of new documents, from their words alone, with `topic_word` held fixed.

This is the collapsed variational fixed point CVB0 (Asuncion et al. 2009): the Gibbs conditional
with expected counts in place of counts. It is deterministic, exact for a document of one word,
and otherwise an approximation, which is least accurate for short documents and a small alpha.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy import sparse

from inference.backend import devices
from inference.backend.compiling import bucket, compiled
from inference.backend.loops import INDEX, get, one_kernel, put
from inference.backend.sparse_rows import CSR, owners

MAX_SWEEPS = 200
TOLERANCE = 1e-6  # on the change in any topic's share of a document over one sweep

# Documents go through in batches of one shape, which only a very long document changes.
_BATCH_DOCS = 256
_BATCH_ENTRIES = 4096
_MANY_TOPICS = 1000  # above this a batch has a quarter of the entries, to spare memory
_ON_ACCELERATOR = 64  # times as many of both, where memory allows


class _Beliefs(NamedTuple):
    phi: Array  # (entries, K): the topic probabilities of each distinct word of each document
    topic_count: Array  # (K,): sum_w count[w] phi[w] in the current document


def word_topic(likelihood: Array, others: Array, alpha: Array) -> Array:
    """phi[k] ∝ topic_word[k, w] * (n_k + alpha), with n_k expected over the other words."""
    weight = likelihood * (jnp.maximum(others, 0) + alpha)  # rounding can leave n_k below 0
    return weight / weight.sum(-1, keepdims=True)


def fold_in(
    counts: CSR, topic_word: NDArray[np.floating], alpha: float | tuple[float, ...]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The posterior means of `doc_topic` and of n_dk / N_d, each (D, K).

    They are (n_dk + alpha) / (N_d + sum(alpha)) and n_dk / N_d at the expected n_dk. An empty
    document gets the prior mean in both. No document's result depends on another document.
    """
    prior = np.full(len(topic_word), alpha, np.float64)
    counts = sparse.csr_array(counts).sorted_indices()
    settle, scale = (
        (_settled_together, _ON_ACCELERATOR)
        if devices.accelerated()
        else (_expected_topic_counts, 1)
    )
    scale = max(min(scale, devices.in_batches(scale, 8 * _BATCH_ENTRIES * len(prior))[1]), 1)
    entries = scale * _BATCH_ENTRIES // (4 if len(prior) > _MANY_TOPICS else 1)
    capacity = bucket(max(entries, int(np.diff(counts.indptr).max(initial=0))))
    topic_count = np.zeros((counts.shape[0], len(prior)))
    with jax.enable_x64(True):
        for first, last in _batches(counts.indptr, capacity, scale * _BATCH_DOCS):
            batch = _padded(counts[first:last], topic_word, capacity, scale * _BATCH_DOCS)
            expected = compiled(settle)(*jax.device_put((*batch, prior)))
            topic_count[first:last] = np.asarray(expected)[: last - first]

    length = topic_count.sum(axis=1, keepdims=True)
    doc_topic = (topic_count + prior) / (length + prior.sum())
    return doc_topic, np.divide(topic_count, length, out=doc_topic.copy(), where=length > 0)


def _batches(start: NDArray[np.integer], capacity: int, docs: int) -> Iterator[tuple[int, int]]:
    """Ranges of consecutive documents that fit one batch."""
    first = 0
    while first < len(start) - 1:
        sizes = start[first + 1 : first + 1 + docs] - start[first]
        last = first + int(np.sum(sizes <= capacity))
        yield first, last
        first = last


def _padded(
    counts: CSR, topic_word: NDArray[np.floating], capacity: int, docs: int
) -> tuple[NDArray[np.uint32], NDArray[np.float64], NDArray[np.float64]]:
    """Where each document starts, and each entry's count and likelihood under every topic."""
    start = np.pad(counts.indptr, (0, docs - counts.shape[0]), mode="edge")
    count, likelihood = np.zeros(capacity), np.zeros((capacity, len(topic_word)))
    count[: counts.nnz] = counts.data
    # The floor makes a word that no topic can produce uninformative instead of 0 / 0.
    likelihood[: counts.nnz] = np.maximum(topic_word[:, counts.indices].T, 1e-200, dtype=float)
    return start.astype(np.uint32), count, likelihood


def _expected_topic_counts(start: Array, count: Array, likelihood: Array, alpha: Array) -> Array:
    """The expected n_dk of each document of a batch."""

    def update_word(i: Array, beliefs: _Beliefs) -> _Beliefs:
        old, times = get(beliefs.phi, i), get(count, i)
        others = beliefs.topic_count - jnp.minimum(times, 1) * old
        new = word_topic(get(likelihood, i), others, alpha)
        topic_count = beliefs.topic_count + times * (new - old)
        # The write waits for the reads of the old row, or XLA would copy phi for every word.
        new = jnp.where(topic_count[0] < jnp.inf, new, 0)
        return _Beliefs(put(beliefs.phi, i, new), topic_count)

    def settle_document(d: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        def sweep(state: tuple[_Beliefs, Array, Array]) -> tuple[_Beliefs, Array, Array]:
            before, sweeps, _ = state
            after = lax.fori_loop(get(start, d), get(start, d + 1), update_word, before)
            change = jnp.abs(after.topic_count - before.topic_count).max()
            moving = (change > TOLERANCE * after.topic_count.sum()) & (sweeps + 1 < MAX_SWEEPS)
            return after, sweeps + 1, moving

        out, phi = carry
        state = (_Beliefs(phi, jnp.zeros_like(alpha)), jnp.int32(0), jnp.bool_(True))
        beliefs, _, _ = lax.while_loop(lambda state: state[2], sweep, state)
        return put(out, d, jnp.maximum(beliefs.topic_count, 0)), beliefs.phi

    def settle_all() -> Array:
        out, phi = jnp.zeros((len(start) - 1, len(alpha))), jnp.zeros_like(likelihood)
        return lax.fori_loop(INDEX(0), INDEX(len(out)), settle_document, (out, phi))[0]

    return one_kernel(settle_all)


def _settled_together(start: Array, count: Array, likelihood: Array, alpha: Array) -> Array:
    """The same fixed point, with all words updated at once, for a GPU.

    Each goes only half of the way, or two words could swap their topics for ever.
    """
    doc, n_docs = owners(start, len(count)), len(start) - 1

    def topic_counts(phi: Array) -> Array:
        return jax.ops.segment_sum(count[:, None] * phi, doc, n_docs, indices_are_sorted=True)

    def sweep(state: tuple[_Beliefs, Array, Array]) -> tuple[_Beliefs, Array, Array]:
        (phi, before), sweeps, moving = state
        others = before[doc] - jnp.minimum(count, 1)[:, None] * phi
        halfway = (phi + word_topic(likelihood + (count == 0)[:, None], others, alpha)) / 2
        phi = jnp.where(moving[doc, None], halfway, phi)
        after = topic_counts(phi)
        moving &= jnp.abs(after - before).max(1) > TOLERANCE / 2 * after.sum(1)
        return _Beliefs(phi, after), sweeps + 1, moving & (sweeps + 1 < 3 * MAX_SWEEPS)

    phi = word_topic(likelihood + (count == 0)[:, None], jnp.zeros(()), alpha)
    state = _Beliefs(phi, topic_counts(phi)), jnp.int32(0), jnp.ones(n_docs, bool)
    return lax.while_loop(lambda state: state[2].any(), sweep, state)[0].topic_count
