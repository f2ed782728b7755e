"""The sweep for many topics on a CPU.

With many topics, most cells of n_dk and n_vk are 0. This sweep keeps only the others, in a list for
each document and each word, so that a draw need not visit every topic.
"""

import jax.numpy as jnp
from jax import Array

from inference.backend.loops import computed_once
from inference.backend.uniforms import uniforms
from inference.topics.kernels import lone_words
from inference.topics.kernels.sparse import tags, words
from inference.topics.kernels.sparse.state import (
    ByWord,
    SparseState,
    dense_rows,
    log_joint,
    rebuild_lists,
)
from inference.topics.state import Documents, Priors, Sizes, State

__all__ = ["conditional", "log_joint", "sweep"]


def sweep(
    key: Array,
    docs: Documents,
    by_word: ByWord,
    priors: Priors,
    state: SparseState,
    *,
    sizes: Sizes,
) -> SparseState:
    """Draw every word's topic, then move the lone words, and then draw every tag's source."""
    n_words = state.z.size
    n_tags = state.y.size
    state = words.sweep(docs, priors, state, uniforms(key, n_words), sizes)
    if docs.lone.size:
        lone_uniforms = uniforms(key, docs.lone.size, first=n_words + n_tags)
        state = _move_lone_words(docs, by_word, priors, state, lone_uniforms, sizes)
    state = rebuild_lists(docs, by_word, state, sizes=sizes)
    if n_tags:
        state = tags.sweep(docs, priors, state, uniforms(key, n_tags, first=n_words), sizes)
    return state


def _move_lone_words(
    docs: Documents,
    by_word: ByWord,
    priors: Priors,
    state: SparseState,
    uniforms: Array,
    sizes: Sizes,
) -> SparseState:
    """Make the dense kernel's move of the lone words, on a table with rows for just those words.

    The lists are left out of date.
    """
    n_vk = dense_rows(state.word_lists, by_word.lone_words, sizes)
    # The move writes to n_dk but draws nothing from it, so one row can stand in for the table.
    dummy_n_dk = jnp.zeros((1, sizes.width), jnp.int32)
    dense = State(
        state.z, state.y, dummy_n_dk, n_vk, state.n_k, state.m_uk, state.m_k, state.noise_k
    )
    dense = lone_words.sweep(docs, priors, dense, uniforms, sizes, rows=by_word.lone_row)
    # Without this, the dummy would be an input that the compiled loop never uses, at which
    # JAX 0.10 aborts.
    dense = computed_once(dense)
    return state._replace(
        z=dense.z, y=dense.y, n_k=dense.n_k, m_uk=dense.m_uk, m_k=dense.m_k, noise_k=dense.noise_k
    )


def conditional(
    docs: Documents, priors: Priors, state: SparseState, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The distribution that `sweep` draws item i of the site "z" or "y" from."""
    if site == "z":
        return words.conditional(docs, priors, state, i, sizes)
    return tags.conditional(docs, priors, state, i, sizes)
