"""The state of the sparse sweep, and its log joint.

Its size grows with the number of tokens, and not with the documents and words times the topics.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from inference.backend.loops import INDEX, get, one_kernel, put
from inference.backend.sparse_rows import row_of_each_entry
from inference.dirichlet.collapsed import sum_log_rising
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse.lists import Lists
from inference.topics.priors import Hyperparameters, Priors
from inference.topics.state import (
    Documents,
    Sizes,
    log_denominators,
    log_gain_of_keywords,
    log_joint_of_tags,
    log_numerators_with_prevalence,
    topic_of_tag,
)


class ByWord(NamedTuple):
    """An index of the tokens by their word, from which the words' lists are built."""

    tokens: Array  # the numbers of all the tokens, sorted by word
    position: Array  # where each token is in `tokens`
    starts: Array  # where each word's tokens start in `tokens`
    lone_row: Array  # for each document with a lone word, where that word is in `lone_words`
    lone_words: Array  # the distinct words that are the only word of some tagged document


class SparseState(NamedTuple):
    """The fields of the dense `State`, with lists in place of the tables n_dk and n_vk."""

    z: Array
    y: Array
    doc_lists: Lists  # n_dk
    word_lists: Lists  # n_vk
    entry: Array  # for each token, the entry of its word's list that counts it
    n_k: Array
    m_uk: Array
    m_k: Array
    noise_k: Array | None
    hyperparameters: Hyperparameters | None = None

    @property
    def assignments(self) -> dict[str, Array]:
        """The topic of each word and of each tag."""
        return {"z": self.z, "y": self.y}


def rebuild_lists(
    docs: Documents, by_word: ByWord, state: SparseState, *, sizes: Sizes
) -> SparseState:
    """Build the documents' lists and the words' lists anew from z."""
    z_by_word = state.z.at[by_word.tokens].get(mode="promise_in_bounds")
    doc_lists, _ = lists.build(state.doc_lists, docs.word_starts, state.z, sizes.topics)
    word_lists, entry = lists.build(state.word_lists, by_word.starts, z_by_word, sizes.topics)
    entry = entry.at[by_word.position].get(mode="promise_in_bounds")
    return state._replace(doc_lists=doc_lists, word_lists=word_lists, entry=entry)


def dense_rows(word_lists: Lists, word_ids: Array, sizes: Sizes) -> Array:
    """Expand the lists of some words into rows of the dense table n_vk."""
    word_column = word_ids[:, None]
    # No list is longer than the number of topics. What is read beyond a list's end counts as 0.
    entries = word_lists.start[word_column] + jnp.arange(sizes.topics, dtype=INDEX)
    counts = word_lists.count.take(entries, mode="clip") * (entries < word_lists.end[word_column])
    rows = jnp.arange(len(word_ids))[:, None]
    topics = word_lists.topic.take(entries, mode="clip")
    return jnp.zeros((len(word_ids), sizes.width), jnp.int32).at[rows, topics].add(counts)


def log_joint(docs: Documents, priors: Priors, state: SparseState, *, sizes: Sizes) -> Array:
    """log P(words, tags, z, y), with every parameter summed out."""
    word_of_entry = row_of_each_entry(state.word_lists.start, state.word_lists.count.size)
    if priors.alpha_rows is not None:
        result = log_numerators_with_prevalence(docs, priors, state.z, sizes)
    else:
        alpha = priors.alpha[state.doc_lists.topic] if priors.alpha.ndim else priors.alpha
        result = sum_log_rising(state.doc_lists.count, alpha, sizes.largest_count)
    beta = priors.beta[word_of_entry] if priors.beta.ndim else priors.beta
    result += sum_log_rising(state.word_lists.count, beta, sizes.largest_count)
    if priors.keywords is not None:
        n_vk_of_keywords = dense_rows(state.word_lists, priors.keywords.words, sizes)
        result += log_gain_of_keywords(priors, n_vk_of_keywords)
    result -= log_denominators(docs, priors, state.n_k, sizes)
    if state.y.size == 0:
        return result
    n_dk_of_tags = _n_dk_of_tags(docs, state, sizes)
    return result + log_joint_of_tags(docs, priors, state, n_dk_of_tags, sizes)


def _n_dk_of_tags(docs: Documents, state: SparseState, sizes: Sizes) -> Array:
    """Look up, for each tag, n_dk of its document and its topic."""
    doc_lists = state.doc_lists
    tag_doc = row_of_each_entry(docs.tag_starts, state.y.size)
    topic, has_topic = topic_of_tag(state.y, sizes)

    def look_up(j: Array, n_dk: Array) -> Array:
        first = get(doc_lists.start, get(tag_doc, j))
        end = get(doc_lists.end, get(tag_doc, j))
        # The value for a tag that has no topic is not used, so its search is empty.
        search_end = jnp.where(get(has_topic, j), end, first)
        entry = lists.find_topic(doc_lists, first, search_end, get(topic, j))
        return put(n_dk, j, get(doc_lists.count, entry) * (entry < end))

    def loop(n_dk: Array) -> Array:
        return lax.fori_loop(INDEX(0), INDEX(tag_doc.size), look_up, n_dk)

    return one_kernel(loop, jnp.zeros(tag_doc.size, jnp.int32))
