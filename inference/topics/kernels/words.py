"""Collapsed Gibbs for the topic z of every word.

    P(z = k | rest) ∝ (n_dk + alpha) / (n_k + V beta) * ((n_dk + 1) / n_dk) ** m_dk * (n_kv + beta)

Counts leave out the word being drawn. All but the last term is the same for every word of a
document, so that factor is cached, and a move refreshes the two topics that it changes.

The power in the formula is called the tags' pull, since it draws words to the topics of the tags.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, PyTree, UInt

from inference.backend import categorical
from inference.backend.loops import INDEX, add, cell, get, one_kernel, put, shift, when
from inference.backend.sparse_rows import row_of_entry
from inference.dirichlet.collapsed import entry, total
from inference.topics.priors import KeywordWeights, Priors
from inference.topics.state import Documents, Sizes, State, topic_of_tag

# The tags' pull can reach 2 ** m_dk, so it is computed directly only while m_dk fits in this many
# bits. The factors of a document with more tags are computed in log space, and scaled for float32.
PULL_BITS = 6
LOG_SPACE_MIN_TAGS = 1 << PULL_BITS
# The scaling brings the log of the largest pull down to this, which is half of float32's range.
MAX_LOG_PULL = 44.0


class WordPriors(NamedTuple):
    """The words' priors, in the form that the loop reads."""

    alpha: Array  # a vector over the padded topics, which is 0 so that padding gets no weight
    beta: Array
    beta_sum: Array  # with keywords, a vector over the padded topics
    keywords: KeywordWeights | None
    # With prevalence, `alpha` is a table until `of_document` has picked its row by this.
    alpha_row_of_doc: Array | None


class Document(NamedTuple):
    """The counts of the document that is being swept, and the factors that are cached from them.

    In a corpus with no tags, all but `n_dk` and `factor` are None.
    """

    n_dk: Array
    m_dk: Array | None
    factor: Array  # each topic's factor, for a word that is now in another topic
    in_log_space: Array | None  # whether the document has too many tags for `tag_pull`
    own_factor: Array | None  # only if it has: each topic's factor, for a word that is now in it


def word_priors(priors: Priors, sizes: Sizes) -> WordPriors:
    """Expand alpha to a padded vector, and sum beta over the vocabulary."""
    beta_sum = total(priors.beta, sizes.words)
    if priors.keywords is not None:
        beta_sum += priors.keywords.totals
    if priors.alpha_rows is None:
        return WordPriors(
            _padded(priors.alpha, sizes), priors.beta, beta_sum, priors.keywords, None
        )
    row_of_doc = priors.alpha_rows.of_doc
    return WordPriors(priors.alpha, priors.beta, beta_sum, priors.keywords, row_of_doc)


def _padded(alpha: Array, sizes: Sizes) -> Array:
    by_topic = jnp.broadcast_to(alpha, sizes.topics)
    return jnp.pad(by_topic, (0, sizes.width - sizes.topics))


def of_document(prior: WordPriors, d: Array, sizes: Sizes) -> WordPriors:
    """The priors of document d's words. Only with prevalence do they differ between documents."""
    if prior.alpha_row_of_doc is None:
        return prior
    alpha = _padded(get(prior.alpha, get(prior.alpha_row_of_doc, d)), sizes)
    return prior._replace(alpha=alpha, alpha_row_of_doc=None)


def beta_of_word(prior: WordPriors, word: Array) -> Array:
    """A word's beta. If the model has keywords, it is a vector over the padded topics."""
    beta = entry(prior.beta, word)
    if prior.keywords is None:
        return beta
    return beta + get(prior.keywords.by_row, get(prior.keywords.row_of_word, word))


def tag_pull(n_dk: Float[Array, ""], m_dk: Int[Array, ""]) -> Float[Array, ""]:
    """((n_dk + 1) / n_dk) ** m_dk: how much likelier one more word in k makes the tags in k.

    It is infinite for the last word of a topic that has tags, so that word must stay.
    """
    pull = jnp.ones_like(n_dk)
    power = (n_dk + 1) / n_dk
    # Repeated squaring is far cheaper than exp and log.
    for bit in range(PULL_BITS):
        pull = jnp.where(m_dk & (1 << bit), pull * power, pull)
        power = power * power
    return pull


def log_tag_pull(n_dk: Float[Array, "*k"], m_dk: Int[Array, "*k"]) -> Float[Array, "*k"]:
    """The log of the tags' pull, for any number of tags."""
    return jnp.where(m_dk > 0, m_dk * jnp.log1p(1 / n_dk), 0)


def factor_without_pull(n_dk: Array, n_k: Array, alpha: Array, beta_sum: Array) -> Array:
    """(n_dk + alpha) / (n_k + V beta), for one topic or for all."""
    return (n_dk + alpha) / (n_k + beta_sum)


def topic_factor(prior: WordPriors, doc: Document, n_k: Array, k: Array, left_out: int) -> Array:
    """Compute topic k's factor, with the tags' pull, and with 0 or 1 of its words left out."""
    n_dk = (get(doc.n_dk, k) - left_out).astype(prior.alpha.dtype)
    beta_sum = entry(prior.beta_sum, k)
    factor = factor_without_pull(n_dk, get(n_k, k) - left_out, get(prior.alpha, k), beta_sum)
    if doc.m_dk is None:
        return factor
    return factor * tag_pull(n_dk, get(doc.m_dk, k))


def refresh(prior: WordPriors, doc: Document, n_k: Array, k: Array) -> Document:
    """Bring topic k's cached factor up to date with the counts."""
    return doc._replace(factor=put(doc.factor, k, topic_factor(prior, doc, n_k, k, left_out=0)))


def own_factor(prior: WordPriors, doc: Document, n_k: Array, old: Array) -> Array:
    """The factor of a word's present topic, `old`, with the word itself left out of the counts."""
    factor = topic_factor(prior, doc, n_k, old, left_out=1)
    if doc.in_log_space is None or doc.own_factor is None:
        return factor
    return jnp.where(doc.in_log_space, get(doc.own_factor, old), factor)


def word_weights(
    prior: WordPriors,
    doc: Document,
    n_vk: Int[Array, "words topics"],
    n_k: Int[Array, " topics"],
    word: UInt[Array, ""],
    old: UInt[Array, ""],
) -> tuple[Float[Array, ""], Float[Array, " topics"]]:
    """Compute factor * (n_kv + beta) for staying in topic `old`, and for moving to each other one.

    The tables still count the word itself, so only its present topic needs a correction.
    """
    beta = beta_of_word(prior, word)

    def move_weights(n_kv: Array) -> Array:
        return doc.factor * (n_kv + beta) * categorical.all_but(old, len(n_kv))

    stay = own_factor(prior, doc, n_k, old) * (cell(n_vk, word, old) - 1 + entry(beta, old))
    return stay, get(n_vk, word, then=move_weights)


def refresh_in_log_space(prior: WordPriors, doc: Document, n_k: Array) -> Document:
    """Compute all of a document's factors anew, divided by enough to keep the largest finite."""
    m_dk = doc.m_dk
    assert m_dk is not None
    n_dk = doc.n_dk.astype(prior.alpha.dtype)
    log_scale = jnp.maximum(log_tag_pull(n_dk, m_dk).max() - MAX_LOG_PULL, 0)

    def scaled_factors(left_out: int) -> Array:
        factor = factor_without_pull(n_dk - left_out, n_k - left_out, prior.alpha, prior.beta_sum)
        return factor * jnp.exp(log_tag_pull(n_dk - left_out, m_dk) - log_scale)

    return doc._replace(factor=scaled_factors(0), own_factor=scaled_factors(1))


def document_from_counts(
    docs: Documents, prior: WordPriors, n_dk: Array, n_k: Array, y: Array, d: Array, sizes: Sizes
) -> Document:
    """Count the tags of document d, whose words have the counts n_dk, and compute its factors."""
    factor = factor_without_pull(n_dk, n_k, prior.alpha, prior.beta_sum)
    if y.size == 0:
        return Document(n_dk, m_dk=None, factor=factor, in_log_space=None, own_factor=None)

    def count_tag(j: Array, doc: Document) -> Document:
        assert doc.m_dk is not None
        topic, has_topic = topic_of_tag(get(y, j), sizes)
        doc = doc._replace(m_dk=add(doc.m_dk, topic, has_topic))
        return refresh(prior, doc, n_k, topic)

    first = get(docs.tag_starts, d)
    end = get(docs.tag_starts, d + 1)
    in_log_space = end - first >= LOG_SPACE_MIN_TAGS
    doc = Document(n_dk, jnp.zeros_like(n_dk), factor, in_log_space, jnp.zeros_like(factor))
    doc = lax.fori_loop(first, end, count_tag, doc)
    return when(in_log_space, lambda doc: refresh_in_log_space(prior, doc, n_k), doc)


def open_document(
    docs: Documents, prior: WordPriors, state: State, d: Array, sizes: Sizes
) -> Document:
    """Read document d's counts from a state, and compute its factors."""
    return document_from_counts(docs, prior, get(state.n_dk, d), state.n_k, state.y, d, sizes)


class LoopState(NamedTuple):
    """The values that the loop over one document's words changes."""

    z: Array
    n_vk: Array
    n_k: Array
    doc: Document


def reassign(
    prior: WordPriors, now: LoopState, i: Array, word: Array, old: Array, new: Array
) -> LoopState:
    """Move token i from topic `old` to topic `new`, and refresh the factors of both."""
    n_vk = shift(shift(now.n_vk, word, old, -1), word, new, 1)
    n_k = add(add(now.n_k, old, -1), new, 1)
    doc = now.doc._replace(n_dk=add(add(now.doc.n_dk, old, -1), new, 1))
    doc = refresh(prior, doc, n_k, old)
    doc = refresh(prior, doc, n_k, new)
    return LoopState(put(now.z, i, new), n_vk, n_k, doc)


def redraw_word(
    docs: Documents,
    prior: WordPriors,
    uniforms: Array,
    in_log_space: Array | None,
    sizes: Sizes,
    i: Array,
    now: LoopState,
) -> LoopState:
    """Draw the topic of token i, and update the counts and the factors if it moves."""
    word = get(docs.words, i)
    old = get(now.z, i)
    stay, move = word_weights(prior, now.doc, now.n_vk, now.n_k, word, old)

    def refresh_all(now: LoopState) -> LoopState:
        return now._replace(doc=refresh_in_log_space(prior, now.doc, now.n_k))

    def move_to(now: LoopState, new: Array) -> LoopState:
        now = reassign(prior, now, i, word, old, new)
        if in_log_space is None:
            return now
        return when(in_log_space, refresh_all, now)

    uniform = get(uniforms, i)
    return categorical.draw(uniform, old, stay, move, move_to, now, size=sizes.sources)


def sweep(docs: Documents, priors: Priors, state: State, uniforms: Array, sizes: Sizes) -> State:
    """Draw every word's topic once, in order, using one of the `uniforms` for each."""
    of_corpus = word_priors(priors, sizes)

    def sweep_document(d: Array, changing: dict[str, PyTree]) -> dict[str, PyTree]:
        prior = of_document(of_corpus, d, sizes)
        before = state._replace(**changing)
        doc = open_document(docs, prior, before, d, sizes)
        first = get(docs.word_starts, d)
        end = get(docs.word_starts, d + 1)
        redraw = functools.partial(redraw_word, docs, prior, uniforms, doc.in_log_space, sizes)
        after = lax.fori_loop(first, end, redraw, LoopState(before.z, before.n_vk, before.n_k, doc))
        n_dk = put(before.n_dk, d, after.doc.n_dk)
        return {"z": after.z, "n_dk": n_dk, "n_vk": after.n_vk, "n_k": after.n_k}

    loop = functools.partial(lax.fori_loop, INDEX(0), INDEX(len(state.n_dk)), sweep_document)
    changing = {"z": state.z, "n_dk": state.n_dk, "n_vk": state.n_vk, "n_k": state.n_k}
    return state._replace(**one_kernel(loop, changing))


def conditional(docs: Documents, priors: Priors, state: State, i: Array, sizes: Sizes) -> Array:
    """P(z[i] = k | rest), computed by the functions that `sweep` calls."""
    d = row_of_entry(docs.word_starts, i)
    prior = of_document(word_priors(priors, sizes), d, sizes)
    old = state.z[i]
    doc = open_document(docs, prior, state, d, sizes)
    stay, move = word_weights(prior, doc, state.n_vk, state.n_k, docs.words[i], old)
    return categorical.probabilities(old, stay, move)[: sizes.topics]
