"""Collapsed Gibbs for the topic z of every word.

    P(z = k | rest) ∝ (n_dk + alpha) / (n_k + V beta) * ((n_dk + 1) / n_dk) ** m_dk * (n_kv + beta)

Counts leave out the word being drawn. All but the last term is the same for every word of a
document, so it is kept as `factor`, and a move refreshes the two entries that it changes.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, UInt

from inference.gibbs import categorical
from inference.gibbs.dirichlet import entry, total
from inference.gibbs.topic_state import Documents, Priors, Sizes, State, pointing
from inference.loops import INDEX, add, get, one_kernel, put, shift, when

# The tags' pull can reach 2 ** m_dk. Past this many tags in a topic it is rescaled to fit float32.
STEEP = 63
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
    factor: Array
    log_scale: Array  # what `factor` was divided by


def rates(priors: Priors, sizes: Sizes) -> Rates:
    """Spell the priors out for the loop."""
    alpha = jnp.zeros(sizes.width, priors.alpha.dtype).at[: sizes.topics].set(priors.alpha)
    return Rates(alpha, priors.beta, total(priors.beta, sizes.words))


def log_tag_pull(n_dk: Float[Array, "*k"], m_dk: Int[Array, "*k"]) -> Float[Array, "*k"]:
    """log ((n_dk + 1) / n_dk) ** m_dk: how much likelier one more word in k makes the tags in k.

    It is infinite for the last word of a topic that has tags: that word must stay.
    """
    return jnp.where(m_dk > 0, m_dk * jnp.log1p(1 / n_dk), 0)


def topic_factor(
    n_dk: Array, m_dk: Array | None, n_k: Array, alpha: Array, beta_sum: Array, log_scale: Array
) -> Array:
    """(n_dk + alpha) / (n_k + V beta) * ((n_dk + 1) / n_dk) ** m_dk, for one topic or all."""
    n_dk = n_dk.astype(alpha.dtype)
    factor = (n_dk + alpha) / (n_k + beta_sum)
    return factor if m_dk is None else factor * jnp.exp(log_tag_pull(n_dk, m_dk) - log_scale)


def one_factor(prior: Rates, doc: Document, n_k: Array, k: Array, less: int) -> Array:
    """The factor of topic k, with `less` words left out of it."""
    m_dk = None if doc.m_dk is None else get(doc.m_dk, k)
    n_dk, alpha = get(doc.n_dk, k) - less, get(prior.alpha, k)
    return topic_factor(n_dk, m_dk, get(n_k, k) - less, alpha, prior.beta_sum, doc.log_scale)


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
    n_kv, beta = get(n_vk, word), entry(prior.beta, word)
    stay = one_factor(prior, doc, n_k, old, less=1) * (get(n_kv, old) - 1 + beta)
    return stay, doc.factor * (n_kv + beta) * categorical.all_but(old, n_k.size)


def open_document(prior: Rates, n_dk: Array, m_dk: Array | None, n_k: Array) -> Document:
    """Compute the factor of every topic."""
    log_scale = jnp.zeros((), prior.alpha.dtype)
    if m_dk is not None:
        pull = log_tag_pull(n_dk.astype(log_scale.dtype), m_dk)
        log_scale = jnp.maximum(pull.max() - LOG_CEILING, 0)
    factor = topic_factor(n_dk, m_dk, n_k, prior.alpha, prior.beta_sum, log_scale)
    return Document(n_dk, m_dk, factor, log_scale)


def relevant_tags(docs: Documents, y: Array, d: Array, sizes: Sizes) -> Array | None:
    """m_dk: how many of the document's tags each topic has."""
    if y.size == 0:
        return None

    def tally(j: Array, m_dk: Array) -> Array:
        return add(m_dk, *pointing(get(y, j), sizes))

    first, end = get(docs.tag_starts, d), get(docs.tag_starts, d + 1)
    return lax.fori_loop(first, end, tally, jnp.zeros(sizes.width, jnp.int32))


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
    factor = put(doc.factor, old, one_factor(prior, doc, n_k, old, less=0))
    factor = put(factor, new, one_factor(prior, doc, n_k, new, less=0))
    return Progress(put(now.z, i, new), n_vk, n_k, doc._replace(factor=factor))


def sweep(docs: Documents, priors: Priors, state: State, uniforms: Array, sizes: Sizes) -> State:
    """Draw every word's topic once, in order."""

    def document(d: Array, state: State) -> State:
        m_dk = relevant_tags(docs, state.y, d, sizes)
        steep = None if m_dk is None else m_dk.max() > STEEP

        def rescale(now: Progress) -> Progress:
            return now._replace(doc=open_document(prior, now.doc.n_dk, m_dk, now.n_k))

        def token(i: Array, now: Progress) -> Progress:
            word, old = get(docs.words, i), get(now.z, i)
            stay, move = word_weights(prior, now.doc, now.n_vk, now.n_k, word, old)
            new = categorical.draw(get(uniforms, i), old, stay, move, size=sizes.sources)
            now = when(new != old, lambda now: reassign(prior, now, i, word, old, new), now)
            return now if steep is None else when(steep, rescale, now)

        doc = open_document(prior, get(state.n_dk, d), m_dk, state.n_k)
        first, end = get(docs.word_starts, d), get(docs.word_starts, d + 1)
        now = lax.fori_loop(first, end, token, Progress(state.z, state.n_vk, state.n_k, doc))
        n_dk = put(state.n_dk, d, now.doc.n_dk)
        return state._replace(z=now.z, n_dk=n_dk, n_vk=now.n_vk, n_k=now.n_k)

    prior = rates(priors, sizes)
    n_docs = INDEX(len(state.n_dk))
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), n_docs, document, state), state)


def conditional(docs: Documents, priors: Priors, state: State, i: Array, *, sizes: Sizes) -> Array:
    """P(z[i] = k | rest), by the functions that `sweep` calls."""
    prior, old = rates(priors, sizes), state.z[i]
    d = (jnp.searchsorted(docs.word_starts, i, side="right") - 1).astype(INDEX)
    doc = open_document(prior, state.n_dk[d], relevant_tags(docs, state.y, d, sizes), state.n_k)
    stay, move = word_weights(prior, doc, state.n_vk, state.n_k, docs.words[i], old)
    return categorical.probabilities(old, stay, move)[: sizes.topics]
