"""A table of counts that stores only its non-zero cells, as a list of (topic, count) for each row.

All the lists lie end to end in two arrays. An entry is one (topic, count), and is named by its
index in those arrays.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree
from scipy import sparse

from inference.backend.compiling import bucket
from inference.backend.loops import INDEX, add, get, in_separate_call, one_kernel, put

T = TypeVar("T")

TOPIC_DTYPE = jnp.uint16
# Lists are read in chunks of this many entries, and each row starts at a multiple of it.
CHUNK_SIZE = 4


class Lists(NamedTuple):
    """Row r has the entries from start[r] up to end[r], and room up to start[r + 1].

    Spare entries have a count of 0, as do those that have been emptied since the lists were built.
    """

    start: PyTree
    end: PyTree
    topic: PyTree
    count: PyTree


def empty(max_entries: np.ndarray, n_topics: int) -> Lists:
    """Make empty lists, with room in row r for `max_entries[r]` entries or for all the topics."""
    n_chunks = (np.minimum(max_entries, n_topics) + CHUNK_SIZE - 1) // CHUNK_SIZE
    start = np.append(0, (n_chunks * CHUNK_SIZE).cumsum()).astype(np.uint32)
    size = bucket(int(start[-1]) + 64)
    return Lists(start, start[:-1], np.zeros(size, TOPIC_DTYPE), np.zeros(size, np.int32))


def _count_token(z: Array, first: Array, i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
    """Count token i in the list that is being built, which starts at entry `first`.

    `past_latest[k]` is one past the entry that topic k was last counted in, in any row.
    """
    end, past_latest, topic, count, entry_of_token = carry
    k = get(z, i)
    past = get(past_latest, k)
    # This is `end` if the topic is new to the row, and otherwise `past - 1`. It is written without
    # a branch, because the processor could not predict one.
    entry = past - 1 + (end + 1 - past) * (past <= first)
    end += entry == end
    return (
        end,
        put(past_latest, k, entry + 1),
        put(topic, entry, k),
        add(count, entry, 1),
        put(entry_of_token, i, entry),
    )


def build(like: Lists, token_starts: Array, z: Array, n_topics: int) -> tuple[Lists, Array]:
    """Count the topics `z` of each row's tokens, and return the lists and each token's entry.

    The new lists have the same room as `like`. Topics are listed in the order that they turn up.
    That depends on nothing else, so a resumed chain makes the same draws. It also tends to put the
    large counts first, which shortens a search.
    """

    def build_row(r: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        ends, *arrays = carry
        first = get(like.start, r)
        first_token = get(token_starts, r)
        end_token = get(token_starts, r + 1)
        count_token = functools.partial(_count_token, z, first)
        end, *arrays = lax.fori_loop(first_token, end_token, count_token, (first, *arrays))
        return put(ends, r, end), *arrays

    def loop(*arrays: Array) -> tuple[Array, ...]:
        return lax.fori_loop(INDEX(0), INDEX(len(like.end)), build_row, arrays)

    ends = jnp.zeros_like(like.end)
    topic = jnp.zeros_like(like.topic)
    count = jnp.zeros_like(like.count)
    past_latest = jnp.zeros(n_topics, INDEX)
    entry_of_token = jnp.zeros_like(z)
    ends, _, topic, count, entry_of_token = one_kernel(
        loop, ends, past_latest, topic, count, entry_of_token
    )
    return Lists(like.start, ends, topic, count), entry_of_token


def weigh_chunk(lists: Lists, first: Array, factor: Array, then: Callable[..., Array]) -> Array:
    """Compute factor[topic] * count for each entry of the chunk at `first`, and call `then`.

    `factor` must come from `pad_to_power_of_two`.
    """

    def weigh(all_topics: Array, all_counts: Array) -> Array:
        topics = lax.dynamic_slice(all_topics, (first,), (CHUNK_SIZE,))
        counts = lax.dynamic_slice(all_counts, (first,), (CHUNK_SIZE,))
        # The mask changes no topic. It shows the compiler that no index needs clamping.
        masked = [topics[i].astype(INDEX) & (factor.size - 1) for i in range(CHUNK_SIZE)]
        weights = [get(factor, k) * counts[i] for i, k in enumerate(masked)]
        return then(*weights)

    return in_separate_call(weigh, lists.topic, lists.count)


def pad_to_power_of_two(factor: Array) -> Array:
    """Pad a vector with zeros, so that `weigh_chunk` can keep an index in range by a bit mask."""
    size = 1 << (factor.size - 1).bit_length()
    return jnp.pad(factor, (0, size - factor.size))


def fold(
    lists: Lists, first: Array, end: Array, step: Callable[[Array, Array, Array, T], T], value: T
) -> T:
    """Apply `value = step(offset, topic, count, value)` to each entry from `first` up to `end`."""

    def visit(entry: Array, value: T) -> T:
        offset = entry - first
        return step(offset, get(lists.topic, entry).astype(INDEX), get(lists.count, entry), value)

    # A bound that the compiler can see spares it from clamping each index.
    return lax.fori_loop(first, jnp.minimum(end, lists.count.size - 1), visit, value)


def find_topic(lists: Lists, first: Array, end: Array, topic: Array) -> Array:
    """The entry from `first` up to `end` that has this topic, or `end` if there is none."""

    def is_other_topic(entry: Array) -> Array:
        return (entry < end) & (get(lists.topic, entry) != topic)

    return lax.while_loop(is_other_topic, lambda entry: entry + 1, first)


def passing(running: Array, length: Array, target: Array) -> Array:
    """The index of the first of `length` running sums that passes `target`, or else the last."""

    def falls_short(i: Array) -> Array:
        return (get(running, i) <= target) & (i + 1 < length)

    return lax.while_loop(falls_short, lambda i: i + 1, INDEX(0))


def dense_weights(
    lists: Lists, row: Array, weight: Callable[[Array, Array], Array], size: int
) -> Array:
    """Compute `weight(topic, count)` for each of a row's entries, as a vector over all topics."""

    def set_weight(_: Array, topic: Array, count: Array, vector: Array) -> Array:
        return put(vector, topic, weight(topic, count))

    return fold(lists, get(lists.start, row), get(lists.end, row), set_weight, jnp.zeros(size))


def move_count(lists: Lists, row: Array, old_entry: Array, new_entry: Array, topic: Array) -> Lists:
    """Move one count of a row from `old_entry` to `new_entry`, which is the entry of `topic`.

    If the row does not have that topic yet, `new_entry` must be the row's end.
    """
    end = get(lists.end, row)
    # The change is always -1. Written so, it makes the write wait for the reads that found the new
    # entry. Otherwise XLA would copy the counts.
    count = add(lists.count, old_entry, -(new_entry <= end).astype(jnp.int32))
    # A new topic takes over the old entry if that is now empty, which keeps the list short.
    reuses_old = (new_entry == end) & (get(count, old_entry) == 0)
    entry = jnp.where(reuses_old, old_entry, new_entry)
    end = end + ((new_entry == end) & ~reuses_old)
    topics = put(lists.topic, entry, topic)
    return Lists(lists.start, put(lists.end, row, end), topics, add(count, entry, 1))


def as_matrix(lists: Lists, n_topics: int) -> sparse.csr_array:
    """Convert newly built lists, which have no emptied entry, to a matrix of rows by topics."""
    start, end, topic, count = map(np.asarray, lists)
    filled = count > 0
    row_starts = np.append(0, (end - start[:-1]).cumsum(dtype=np.int64))
    return sparse.csr_array((count[filled], topic[filled], row_starts), (len(end), n_topics))
