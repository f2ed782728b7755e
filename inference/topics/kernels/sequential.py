"""The sweep for a CPU: every word, every tag, then the lone words, each loop one kernel."""

from jax import Array

from inference.backend.uniforms import uniforms
from inference.topics.kernels import lone_words, tags, words
from inference.topics.state import Documents, Priors, Sizes, State


def sweep(key: Array, docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> State:
    n_words, n_tags = state.z.size, state.y.size
    state = words.sweep(docs, priors, state, uniforms(key, n_words), sizes)
    if n_tags:
        state = tags.sweep(docs, priors, state, uniforms(key, n_tags, first=n_words), sizes)
    if docs.lone.size:
        for_lone = uniforms(key, docs.lone.size, first=n_words + n_tags)
        state = lone_words.sweep(docs, priors, state, for_lone, sizes)
    return state


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    return (words if site == "z" else tags).conditional(docs, priors, state, i, sizes)
