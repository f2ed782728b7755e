"""Collapsed Gibbs for the topic z of every word.

    P(z = k | rest) ∝ (n_dk + alpha) / (n_k + V beta) * ((n_dk + 1) / n_dk) ** m_dk * (n_kv + beta)

Counts leave out the word being drawn. All but the last term is the same for every word of a
document, so that factor is cached, and a move refreshes the two topics that it changes.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, UInt

from inference.backend import categorical
from inference.backend.loops import INDEX, add, cell, get, one_kernel, put, shift, when
from inference.dirichlet.collapsed import entry, total
from inference.topics.state import Documents, Priors, Sizes, State, pointing

# The tags' pull can reach 2 ** m_dk. A document with more tags than fit in so many bits is
# "steep": its factors are computed in log space, and scaled to fit float32.
PULL_BITS = 6
LOG_CEILING = 44.0


class Rates(NamedTuple):
    """The priors in the form that the loop reads."""

    alpha: Array  # a vector over the padded topics, so that padding gets no weight
    beta: Array
    beta_sum: Array


class Document(NamedTuple):
    """The counts of the document in hand, and what is cached from them."""

    n_dk: Array
    m_dk: Array | None  # None in a corpus with no tags
    factor: Array  # of each topic, for a word that is in another one now
    steep: Array | None  # whether it has too many tags for `tag_pull`
    own_factor: Array | None  # only if steep: the same for a word that is in the topic


def rates(priors: Priors, sizes: Sizes) -> Rates:
    """Spell the priors out for the loop."""
    alpha = jnp.zeros(sizes.width, priors.alpha.dtype).at[: sizes.topics].set(priors.alpha)
    return Rates(alpha, priors.beta, total(priors.beta, sizes.words))


def tag_pull(n_dk: Float[Array, ""], m_dk: Int[Array, ""]) -> Float[Array, ""]:
    """((n_dk + 1) / n_dk) ** m_dk: how much likelier one more word in k makes the tags in k.

    It is infinite for the last word of a topic that has tags: that word must stay.
    """
    pull, square = jnp.ones_like(n_dk), (n_dk + 1) / n_dk
    for bit in range(PULL_BITS):  # repeated squaring is far cheaper than exp and log
        pull, square = jnp.where(m_dk & (1 << bit), pull * square, pull), square * square
    return pull


def log_tag_pull(n_dk: Float[Array, "*k"], m_dk: Int[Array, "*k"]) -> Float[Array, "*k"]:
    """Its logarithm, for any number of tags."""
    return jnp.where(m_dk > 0, m_dk * jnp.log1p(1 / n_dk), 0)


def topic_factor(n_dk: Array, n_k: Array, alpha: Array, beta_sum: Array) -> Array:
    """(n_dk + alpha) / (n_k + V beta), for one topic or all."""
    return (n_dk + alpha) / (n_k + beta_sum)


def one_factor(prior: Rates, doc: Document, n_k: Array, k: Array, own: int) -> Array:
    """Topic k's factor with the tags' pull, when `own` of its words are left out."""
    n_dk = (get(doc.n_dk, k) - own).astype(prior.alpha.dtype)
    factor = topic_factor(n_dk, get(n_k, k) - own, get(prior.alpha, k), prior.beta_sum)
    return factor if doc.m_dk is None else factor * tag_pull(n_dk, get(doc.m_dk, k))


def refresh(prior: Rates, doc: Document, n_k: Array, k: Array) -> Document:
    """Compute topic k's factor again."""
    return doc._replace(factor=put(doc.factor, k, one_factor(prior, doc, n_k, k, own=0)))


def own_factor(prior: Rates, doc: Document, n_k: Array, old: Array) -> Array:
    """The factor of a word's present topic."""
    factor = one_factor(prior, doc, n_k, old, own=1)
    if doc.steep is None or doc.own_factor is None:
        return factor
    return jnp.where(doc.steep, get(doc.own_factor, old), factor)


def word_weights(
    prior: Rates,
    doc: Document,
    n_vk: Int[Array, "words topics"],
    n_k: Int[Array, " topics"],
    word: UInt[Array, ""],
    old: UInt[Array, ""],
) -> tuple[Float[Array, ""], Float[Array, " topics"]]:
    """factor * (n_kv + beta): the weight of the word's present topic, and those of the others.

    The tables still count the word itself, so only its present topic needs a correction.
    """
    beta = entry(prior.beta, word)

    def move(n_kv: Array) -> Array:
        return doc.factor * (n_kv + beta) * categorical.all_but(old, len(n_kv))

    stay = own_factor(prior, doc, n_k, old) * (cell(n_vk, word, old) - 1 + beta)
    return stay, get(n_vk, word, then=move)


def rescaled(prior: Rates, doc: Document, n_k: Array) -> Document:
    """All the factors of a steep document, divided by as much as keeps the largest finite."""
    assert doc.m_dk is not None
    n_dk = doc.n_dk.astype(prior.alpha.dtype)
    log_scale = jnp.maximum(log_tag_pull(n_dk, doc.m_dk).max() - LOG_CEILING, 0)
    factor, if_own = (
        topic_factor(n_dk - own, n_k - own, prior.alpha, prior.beta_sum)
        * jnp.exp(log_tag_pull(n_dk - own, doc.m_dk) - log_scale)
        for own in (0, 1)
    )
    return doc._replace(factor=factor, own_factor=if_own)


def document(
    docs: Documents, prior: Rates, n_dk: Array, n_k: Array, y: Array, d: Array, sizes: Sizes
) -> Document:
    """Document d, which has these counts, with the factor of every topic."""
    factor = topic_factor(n_dk, n_k, prior.alpha, prior.beta_sum)
    if y.size == 0:
        return Document(n_dk, None, factor, None, None)

    def with_tag(j: Array, doc: Document) -> Document:
        assert doc.m_dk is not None
        topic, points = pointing(get(y, j), sizes)
        return refresh(prior, doc._replace(m_dk=add(doc.m_dk, topic, points)), n_k, topic)

    first, end = get(docs.tag_starts, d), get(docs.tag_starts, d + 1)
    steep = end - first >= 1 << PULL_BITS
    doc = Document(n_dk, jnp.zeros_like(n_dk), factor, steep, jnp.zeros_like(factor))
    doc = lax.fori_loop(first, end, with_tag, doc)
    return when(steep, lambda doc: rescaled(prior, doc, n_k), doc)


def open_document(docs: Documents, prior: Rates, state: State, d: Array, sizes: Sizes) -> Document:
    return document(docs, prior, get(state.n_dk, d), state.n_k, state.y, d, sizes)


class Progress(NamedTuple):
    """What the loop over one document's words changes."""

    z: Array
    n_vk: Array
    n_k: Array
    doc: Document


def reassign(
    prior: Rates, now: Progress, i: Array, word: Array, old: Array, new: Array
) -> Progress:
    """Move word i from topic `old` to `new`."""
    n_vk = shift(shift(now.n_vk, word, old, -1), word, new, 1)
    n_k = add(add(now.n_k, old, -1), new, 1)
    doc = now.doc._replace(n_dk=add(add(now.doc.n_dk, old, -1), new, 1))
    doc = refresh(prior, refresh(prior, doc, n_k, old), n_k, new)
    return Progress(put(now.z, i, new), n_vk, n_k, doc)


def sweep(docs: Documents, priors: Priors, state: State, uniforms: Array, sizes: Sizes) -> State:
    """Draw every word's topic once, in order."""

    def rescale(now: Progress) -> Progress:
        return now._replace(doc=rescaled(prior, now.doc, now.n_k))

    def visit(d: Array, changing: dict[str, Array]) -> dict[str, Array]:
        before = state._replace(**changing)
        doc = open_document(docs, prior, before, d, sizes)

        def token(i: Array, now: Progress) -> Progress:
            word, old = get(docs.words, i), get(now.z, i)
            stay, move = word_weights(prior, now.doc, now.n_vk, now.n_k, word, old)

            def moved(now: Progress, new: Array) -> Progress:
                now = reassign(prior, now, i, word, old, new)
                return now if doc.steep is None else when(doc.steep, rescale, now)

            uniform = get(uniforms, i)
            return categorical.draw(uniform, old, stay, move, moved, now, size=sizes.sources)

        first, end = get(docs.word_starts, d), get(docs.word_starts, d + 1)
        now = lax.fori_loop(first, end, token, Progress(before.z, before.n_vk, before.n_k, doc))
        n_dk = put(before.n_dk, d, now.doc.n_dk)
        return {"z": now.z, "n_dk": n_dk, "n_vk": now.n_vk, "n_k": now.n_k}

    prior = rates(priors, sizes)
    loop = functools.partial(lax.fori_loop, INDEX(0), INDEX(len(state.n_dk)), visit)
    changing = {name: getattr(state, name) for name in ("z", "n_dk", "n_vk", "n_k")}
    return state._replace(**one_kernel(loop, changing))


def conditional(docs: Documents, priors: Priors, state: State, i: Array, sizes: Sizes) -> Array:
    """P(z[i] = k | rest), by the functions that `sweep` calls."""
    prior, old = rates(priors, sizes), state.z[i]
    d = (jnp.searchsorted(docs.word_starts, i, side="right") - 1).astype(INDEX)
    doc = open_document(docs, prior, state, d, sizes)
    stay, move = word_weights(prior, doc, state.n_vk, state.n_k, docs.words[i], old)
    return categorical.probabilities(old, stay, move)[: sizes.topics]
