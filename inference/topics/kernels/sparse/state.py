"""A state whose size follows the tokens, and not documents and words times topics."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from inference.backend.loops import INDEX, get, one_kernel, put
from inference.backend.sparse_rows import owners
from inference.dirichlet.collapsed import log_cells
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse.lists import Lists
from inference.topics.state import Documents, Priors, Sizes, log_of_tags, log_totals, pointing


class ByWord(NamedTuple):
    """The tokens in the order of their words, and those that the move of lone words reads."""

    tokens: Array
    place: Array  # of each token, in that order
    starts: Array
    lone_row: Array  # for each lone document, its word's place among the lone words
    lone_words: Array


class SparseState(NamedTuple):
    """`State`, with lists in place of the tables n_dk and n_vk."""

    z: Array
    y: Array
    of_docs: Lists
    of_words: Lists
    entry: Array  # of each token, in its word's list
    n_k: Array
    m_uk: Array
    m_k: Array
    noise_k: Array | None

    @property
    def assignments(self) -> dict[str, Array]:
        """The topic of each word and of each tag."""
        return {"z": self.z, "y": self.y}


def relisted(docs: Documents, by_word: ByWord, state: SparseState, *, sizes: Sizes) -> SparseState:
    """With both lists made anew from z."""
    z_by_word = state.z.at[by_word.tokens].get(mode="promise_in_bounds")
    of_docs, _ = lists.counted(state.of_docs, docs.word_starts, state.z, sizes.topics)
    of_words, entry = lists.counted(state.of_words, by_word.starts, z_by_word, sizes.topics)
    entry = entry.at[by_word.place].get(mode="promise_in_bounds")
    return state._replace(of_docs=of_docs, of_words=of_words, entry=entry)


def log_joint(docs: Documents, priors: Priors, state: SparseState, *, sizes: Sizes) -> Array:
    """log P(words, tags, z, y), with every parameter summed out."""
    of_docs, of_words, alpha, beta = state.of_docs, state.of_words, priors.alpha, priors.beta
    word = owners(of_words.start, of_words.count.size)
    result = log_cells(
        of_docs.count, alpha[of_docs.topic] if alpha.ndim else alpha, sizes.largest_count
    )
    result += log_cells(of_words.count, beta[word] if beta.ndim else beta, sizes.largest_count)
    result -= log_totals(docs, priors, state.n_k, sizes)
    if state.y.size == 0:
        return result
    return result + log_of_tags(docs, priors, state, _pointed_at(docs, state, sizes), sizes)


def _pointed_at(docs: Documents, state: SparseState, sizes: Sizes) -> Array:
    """For each tag, n_dk of its document and topic."""
    doc, of_docs = owners(docs.tag_starts, state.y.size), state.of_docs
    topic, points = pointing(state.y, sizes)

    def tag(j: Array, found: Array) -> Array:
        first, end = (get(bound, get(doc, j)) for bound in (of_docs.start, of_docs.end))
        at = lists.place_of(of_docs, first, jnp.where(get(points, j), end, first), get(topic, j))
        return put(found, j, get(of_docs.count, at) * (at < end))

    def loop(found: Array) -> Array:
        return lax.fori_loop(INDEX(0), INDEX(doc.size), tag, found)

    return one_kernel(loop, jnp.zeros(doc.size, jnp.int32))
