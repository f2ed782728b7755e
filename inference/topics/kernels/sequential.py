"""The sweep for a CPU. It is three serial loops, each compiled as one function."""

from jax import Array

from inference.backend.uniforms import uniforms
from inference.topics.kernels import lone_words, tags, words
from inference.topics.state import Documents, Priors, Sizes, State


def sweep(key: Array, docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> State:
    """Draw every word's topic, then every tag's source, and then move the lone words."""
    n_words = state.z.size
    n_tags = state.y.size
    # The three loops take consecutive parts of the key's one sequence of uniform numbers.
    state = words.sweep(docs, priors, state, uniforms(key, n_words), sizes)
    if n_tags:
        state = tags.sweep(docs, priors, state, uniforms(key, n_tags, first=n_words), sizes)
    if docs.lone.size:
        lone_uniforms = uniforms(key, docs.lone.size, first=n_words + n_tags)
        state = lone_words.sweep(docs, priors, state, lone_uniforms, sizes)
    return state


def conditional(
    docs: Documents, priors: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The distribution that `sweep` draws item i of the site "z" or "y" from."""
    if site == "z":
        return words.conditional(docs, priors, state, i, sizes)
    return tags.conditional(docs, priors, state, i, sizes)
