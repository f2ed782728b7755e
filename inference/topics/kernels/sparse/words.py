"""A word's topic, at a cost that follows the topics that the word has.

With `factor` as in the dense kernel, the weight factor * (n_kv + beta) is the sum of

    factor * n_kv    over the word's own list, which is short
    factor * beta    over all topics, whose sum is kept up, and which few draws fall in

After Yao, Mimno and McCallum (2009). Only opening a document takes a pass over all the topics.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from inference.backend import categorical
from inference.backend.loops import INDEX, add, get, one_kernel, put, when
from inference.dirichlet.collapsed import entry
from inference.topics.kernels import words as dense
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse.lists import CHUNK, Lists
from inference.topics.kernels.sparse.state import SparseState
from inference.topics.kernels.words import Document, Rates
from inference.topics.state import Documents, Priors, Sizes

MOST_CANCELLED = 256  # a running sum that has shrunk by more is added up afresh


class Total(NamedTuple):
    """The sum of a document's factors, and the most that it has been, which sets its rounding."""

    now: Array
    peak: Array


class Progress(NamedTuple):
    """What the loop over one document's words changes."""

    z: Array
    of_words: Lists
    n_k: Array
    doc: Document
    total: Total
    visible: Array  # the factors again, but 0 for the present topic of the word in hand


class Weights(NamedTuple):
    """Of staying, and of the two ways to another topic."""

    stay: Array
    listed: Array
    smoothing: Array
    running: Array  # the sum of `listed` up to each chunk


def open_document(
    docs: Documents, prior: Rates, state: SparseState, d: Array, sizes: Sizes
) -> Document:
    def with_entry(_: Array, topic: Array, count: Array, n_dk: Array) -> Array:
        return put(n_dk, topic, count)

    first, end = get(state.of_docs.start, d), get(state.of_docs.end, d)
    n_dk = lists.fold(state.of_docs, first, end, with_entry, jnp.zeros(sizes.width, jnp.int32))
    return dense.document(docs, prior, n_dk, state.n_k, state.y, d, sizes)


def begun(z: Array, of_words: Lists, n_k: Array, doc: Document) -> Progress:
    whole = categorical.total(doc.factor)
    return Progress(z, of_words, n_k, doc, Total(whole, whole), lists.for_chunks(doc.factor))


def other_factors(doc: Document, total: Total, old: Array) -> tuple[Array, Total]:
    """The sum of the factors of all topics but `old`."""

    def afresh(_: tuple[Array, Total]) -> tuple[Array, Total]:
        others = categorical.total(doc.factor * categorical.all_but(old, doc.factor.size))
        return others, Total(others + own, others + own)

    own = get(doc.factor, old)
    others = total.now - own
    return when(others * MOST_CANCELLED < total.peak, afresh, (others, total))


def _sum(a: Array, b: Array, c: Array, d: Array) -> Array:
    return (a + b) + (c + d)


def word_weights(
    prior: Rates, now: Progress, word: Array, old: Array, own: Array, running: Array
) -> tuple[Progress, Weights]:
    """Entry `own` still counts the word itself, so only its present topic needs a correction."""
    others, total = other_factors(now.doc, now.total, old)
    first, end = get(now.of_words.start, word), get(now.of_words.end, word)

    visible = put(now.visible, old, 0)  # which is cheaper than to test each entry

    def with_chunk(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        n, listed, running = carry
        listed += lists.chunk(now.of_words, first + CHUNK * n, visible, _sum)
        return n + 1, listed, put(running, n, listed)

    start, chunks = (INDEX(0), jnp.zeros_like(others), running), (end - first + CHUNK - 1) // CHUNK
    _, listed, running = lax.while_loop(lambda carry: carry[0] < chunks, with_chunk, start)
    beta, n_kv = entry(prior.beta, word), get(now.of_words.count, own) - 1
    stay = dense.own_factor(prior, now.doc, now.n_k, old) * (n_kv + beta)
    return now._replace(total=total, visible=visible), Weights(stay, listed, beta * others, running)


def arrival(
    now: Progress,
    weights: Weights,
    word: Array,
    old: Array,
    own: Array,
    target: Array,
    sizes: Sizes,
) -> tuple[Array, Array]:
    """The topic that a moving word goes to, and its entry in the word's list."""
    first, end = get(now.of_words.start, word), get(now.of_words.end, word)
    is_listed = target < weights.listed

    def from_list(_: tuple[Array, Array]) -> tuple[Array, Array]:
        n = lists.passing(weights.running, (end - first + CHUNK - 1) // CHUNK, target)
        rest = target - get(weights.running, jnp.maximum(n, 1) - 1) * (n > 0)
        at = first + CHUNK * n
        at += lists.chunk(now.of_words, at, now.visible, lambda *w: categorical.search(w, rest)[0])
        at = jnp.where(get(now.of_words.count, at) > 0, at, own)  # rounding can overshoot
        return get(now.of_words.topic, at).astype(INDEX), at

    def from_all(_: tuple[Array, Array]) -> tuple[Array, Array]:
        uniform = (target - weights.listed) / weights.smoothing
        move = now.doc.factor * categorical.all_but(old, sizes.width)
        new = categorical.draw(
            uniform, old, 0 * uniform, move, lambda _, k: k, old, size=sizes.sources
        )
        return new, lists.place_of(now.of_words, first, end, new)

    return when(~is_listed, from_all, when(is_listed, from_list, (old, own)))


def reassign(
    prior: Rates, now: Progress, word: Array, old: Array, new: Array, entries: tuple[Array, Array]
) -> Progress:
    """Count the word in topic `new`, and no longer in `old`."""
    n_k = add(add(now.n_k, old, -1), new, 1)
    doc = now.doc._replace(n_dk=add(add(now.doc.n_dk, old, -1), new, 1))
    whole, visible = now.total.now, now.visible
    for k in old, new:
        before, factor = get(doc.factor, k), dense.one_factor(prior, doc, n_k, k, own=0)
        whole, visible = whole + (factor - before), put(visible, k, factor + 0 * before)
        # The write waits for the read, or XLA would copy the factors.
        doc = doc._replace(factor=put(doc.factor, k, factor + 0 * before))
    total = Total(whole, jnp.maximum(now.total.peak, whole))
    return Progress(now.z, lists.moved(now.of_words, word, *entries, new), n_k, doc, total, visible)


def sweep(
    docs: Documents, priors: Priors, state: SparseState, uniforms: Array, sizes: Sizes
) -> SparseState:
    """Draw every word's topic once, in order. The documents' lists are left out of date."""

    def rescale(now: Progress) -> Progress:
        return begun(now.z, now.of_words, now.n_k, dense.rescaled(prior, now.doc, now.n_k))

    def token(i: Array, carry: tuple[Progress, Array]) -> tuple[Progress, Array]:
        (now, running), uniform = carry, get(uniforms, i)
        word, old = get(docs.words, i), get(now.z, i)
        own = get(state.entry, i)
        now, weights = word_weights(prior, now, word, old, own, running)
        target = uniform * (weights.listed + weights.smoothing) - (1 - uniform) * weights.stay

        def move(now: Progress) -> Progress:
            new, goal = arrival(now, weights, word, old, own, target, sizes)
            now = reassign(prior, now, word, old, new, (own, goal))
            now = now._replace(z=put(now.z, i, new))
            return now if now.doc.steep is None else when(now.doc.steep, rescale, now)

        now = when(target >= 0, move, now)
        visible = put(now.visible, old, get(now.doc.factor, old))
        return now._replace(visible=visible), weights.running

    def document(d: Array, changing: dict) -> dict:
        before = state._replace(**changing)
        doc = open_document(docs, prior, before, d, sizes)
        now = begun(before.z, before.of_words, before.n_k, doc)
        first, end = get(docs.word_starts, d), get(docs.word_starts, d + 1)
        now, _ = lax.fori_loop(first, end, token, (now, jnp.zeros_like(doc.factor)))
        return {name: getattr(now, name) for name in changing}

    prior = dense.rates(priors, sizes)
    loop = functools.partial(lax.fori_loop, INDEX(0), INDEX(len(state.of_docs.end)), document)
    changing = {name: getattr(state, name) for name in ("z", "of_words", "n_k")}
    return state._replace(**one_kernel(loop, changing))


def conditional(
    docs: Documents, priors: Priors, state: SparseState, i: Array, sizes: Sizes
) -> Array:
    """P(z[i] = k | rest), by the functions that `sweep` calls."""
    prior, word, old = dense.rates(priors, sizes), docs.words[i], state.z[i]
    d = (jnp.searchsorted(docs.word_starts, i, side="right") - 1).astype(INDEX)
    doc = open_document(docs, prior, state, d, sizes)
    now = begun(state.z, state.of_words, state.n_k, doc)
    now, weights = word_weights(prior, now, word, old, state.entry[i], jnp.zeros_like(doc.factor))
    move = doc.factor * categorical.all_but(old, sizes.width)
    move *= weights.smoothing / jnp.where(move.any(), move.sum(), 1)
    move += lists.by_topic(now.of_words, word, lambda k, n_kv: now.visible[k] * n_kv, move.size)
    move *= (weights.listed + weights.smoothing) / jnp.where(move.any(), move.sum(), 1)
    return categorical.probabilities(old, weights.stay, move)[: sizes.topics]
