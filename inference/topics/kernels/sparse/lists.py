"""A table of counts with only its non-zero cells: for each row, a list of (topic, count)."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree
from scipy import sparse

from inference.backend.compiling import bucket
from inference.backend.loops import INDEX, add, apart, get, one_kernel, put

T = TypeVar("T")

TOPIC = jnp.uint16
CHUNK = 4  # each row starts at a multiple of this


class Lists(NamedTuple):
    """Row r has the entries from start[r] up to end[r], and room up to start[r + 1].

    Spare entries have a count of 0, as do those that have been emptied since it was `counted`.
    """

    start: PyTree
    end: PyTree
    topic: PyTree
    count: PyTree


def empty(most_entries: np.ndarray, n_topics: int) -> Lists:
    """With room for so many in each row."""
    room = -(-np.minimum(most_entries, n_topics) // CHUNK) * CHUNK
    start = np.append(0, room.cumsum()).astype(np.uint32)
    size = bucket(int(start[-1]) + 64)
    return Lists(start, start[:-1], np.zeros(size, TOPIC), np.zeros(size, np.int32))


def counted(like: Lists, token_starts: Array, z: Array, n_topics: int) -> tuple[Lists, Array]:
    """The lists of the topics `z` of each row's tokens, and the entry of each token.

    Topics are in the order that they turn up. That depends on nothing else, so a resumed chain
    makes the same draws. And it tends to put the large counts first, which shortens a search.
    """

    def row(r: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        first = get(like.start, r)

        def token(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            end, after, topic, count, entry = (
                carry  # `after` is one past where each topic last went
            )
            k = get(z, i)
            last = get(after, k)
            at = (
                last - 1 + (end + 1 - last) * (last <= first)
            )  # no branch: it could not be foreseen
            end += at == end
            return (
                end,
                put(after, k, at + 1),
                put(topic, at, k),
                add(count, at, 1),
                put(entry, i, at),
            )

        ends, *rest = carry
        end, *rest = lax.fori_loop(
            get(token_starts, r), get(token_starts, r + 1), token, (first, *rest)
        )
        return put(ends, r, end), *rest

    def loop(*arrays: Array) -> tuple[Array, ...]:
        return lax.fori_loop(INDEX(0), INDEX(len(like.end)), row, arrays)

    end, topic, count = map(jnp.zeros_like, like[1:])
    blank = end, jnp.zeros(n_topics, INDEX), topic, count
    end, _, topic, count, entry = one_kernel(loop, *blank, jnp.zeros_like(z))
    return Lists(like.start, end, topic, count), entry


def chunk(lists: Lists, at: Array, factor: Array, then: Callable[..., Array]) -> Array:
    """`then(*weights)`, with factor[topic] * count for a few entries. See `for_chunks`."""

    def weighed(topics: Array, counts: Array) -> Array:
        topics, counts = (lax.dynamic_slice(array, (at,), (CHUNK,)) for array in (topics, counts))
        ks = [topics[i].astype(INDEX) & (factor.size - 1) for i in range(CHUNK)]
        return then(*(get(factor, k) * counts[i] for i, k in enumerate(ks)))

    return apart(weighed, lists.topic, lists.count)


def for_chunks(factor: Array) -> Array:
    """Padded to a power of two, so that a mask shows the compiler that no index needs clamping."""
    return jnp.pad(factor, (0, (1 << (factor.size - 1).bit_length()) - factor.size))


def fold(
    lists: Lists, first: Array, end: Array, step: Callable[[Array, Array, Array, T], T], value: T
) -> T:
    """`value = step(offset, topic, count, value)` for each entry."""

    def entry(at: Array, value: T) -> T:
        return step(at - first, get(lists.topic, at).astype(INDEX), get(lists.count, at), value)

    # A bound that the compiler can see spares it from clamping each index.
    return lax.fori_loop(first, jnp.minimum(end, lists.count.size - 1), entry, value)


def place_of(lists: Lists, first: Array, end: Array, topic: Array) -> Array:
    """Where a row has this topic, or `end` if it has not."""

    def elsewhere(at: Array) -> Array:
        return (at < end) & (get(lists.topic, at) != topic)

    return lax.while_loop(elsewhere, lambda at: at + 1, first)


def passing(running: Array, length: Array, target: Array) -> Array:
    """The first of `length` running sums that is over `target`, or the last."""

    def short(i: Array) -> Array:
        return (get(running, i) <= target) & (i + 1 < length)

    return lax.while_loop(short, lambda i: i + 1, INDEX(0))


def by_topic(lists: Lists, row: Array, weight: Callable[[Array, Array], Array], size: int) -> Array:
    """`weight(topic, count)` of each of a row's entries, as a vector over all topics."""

    def spread(_: Array, topic: Array, count: Array, vector: Array) -> Array:
        return put(vector, topic, weight(topic, count))

    return fold(lists, get(lists.start, row), get(lists.end, row), spread, jnp.zeros(size))


def moved(lists: Lists, row: Array, source: Array, goal: Array, topic: Array) -> Lists:
    """Move one count from entry `source` to entry `goal`, which is new if it is the row's end."""
    end = get(lists.end, row)
    # Always -1. The write waits for the reads that found the goal, or XLA would copy the counts.
    count = add(lists.count, source, -(goal <= end).astype(jnp.int32))
    reused = (goal == end) & (get(count, source) == 0)  # which keeps the list short
    goal, end = jnp.where(reused, source, goal), end + ((goal == end) & ~reused)
    topics = put(lists.topic, goal, topic)
    return Lists(lists.start, put(lists.end, row, end), topics, add(count, goal, 1))


def as_matrix(lists: Lists, n_topics: int) -> sparse.csr_array:
    """(rows, topics)."""
    start, end, topic, count = map(np.asarray, lists)
    filled, bounds = count > 0, np.append(0, (end - start[:-1]).cumsum(dtype=np.int64))
    return sparse.csr_array((count[filled], topic[filled], bounds), (len(end), n_topics))
