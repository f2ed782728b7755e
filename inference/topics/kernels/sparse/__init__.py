"""The sweep for many topics on a CPU: every word, the lone words, then every tag."""

import jax.numpy as jnp
from jax import Array, lax

from inference.backend.loops import INDEX
from inference.backend.uniforms import uniforms
from inference.topics.kernels import lone_words
from inference.topics.kernels.sparse import tags, words
from inference.topics.kernels.sparse.state import ByWord, SparseState, log_joint, relisted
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
    n_words, n_tags = state.z.size, state.y.size
    state = words.sweep(docs, priors, state, uniforms(key, n_words), sizes)
    if docs.lone.size:
        for_lone = uniforms(key, docs.lone.size, first=n_words + n_tags)
        state = _move_lone_words(docs, by_word, priors, state, for_lone, sizes)
    state = relisted(docs, by_word, state, sizes=sizes)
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
    """The dense kernel's move, on a table with a row for each of just those words."""
    of_words, words = state.of_words, by_word.lone_words[:, None]
    at = of_words.start[words] + jnp.arange(sizes.topics, dtype=INDEX)
    counts = of_words.count.take(at, mode="clip") * (at < of_words.end[words])
    rows, topics = jnp.arange(len(words))[:, None], of_words.topic.take(at, mode="clip")
    n_vk = jnp.zeros((len(words), sizes.width), jnp.int32).at[rows, topics].add(counts)
    unread = jnp.zeros((1, sizes.width), jnp.int32)
    moved = State(state.z, state.y, unread, n_vk, *state[5:])
    moved = lone_words.sweep(docs, priors, moved, uniforms, sizes, rows=by_word.lone_row)
    # Or `unread` becomes an input that the kernel never uses, at which JAX 0.10 aborts.
    moved = lax.optimization_barrier(moved)
    return SparseState(moved.z, moved.y, state.of_docs, of_words, state.entry, *moved[4:])


def conditional(
    docs: Documents, priors: Priors, state: SparseState, i: Array, *, site: str, sizes: Sizes
) -> Array:
    return (words if site == "z" else tags).conditional(docs, priors, state, i, sizes)
