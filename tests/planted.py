"""Six easy mistakes in a collapsed sampler, each planted in the real one for a `with` block."""

import contextlib
from unittest import mock

import jax.numpy as jnp
from jax import lax

from inference.backend import compiling
from inference.backend.loops import INDEX, get
from inference.dirichlet.collapsed import entry
from inference.mixture.kernels import sequential as mixture
from inference.topics.kernels import lone_words, tags, words


def no_tag_pull():
    """1. The factor ((n_dk + 1) / n_dk) ** m_dk is left out."""
    return mock.patch.object(words, "tag_pull", lambda n_dk, m_dk: jnp.ones_like(n_dk))


def stale_topic():
    """2. A noise tag keeps the y that it drew before the words moved, and r is drawn given that.

    The stale y is drawn here from the words' topics as they were before their sweep. Because the
    words ignored it, it may be a topic that the document no longer has.
    """
    before = {}
    word_sweep, tag_weights = words.sweep, tags.tag_weights

    def remembering(docs, priors, state, uniforms, sizes):
        before["n_dk"] = state.n_dk
        return word_sweep(docs, priors, state, uniforms, sizes)

    def weights(docs, priors, state, d, j, sizes):
        stale = state._replace(n_dk=before["n_dk"])
        was_noise = get(state.y, j) == sizes.topics
        options = (tag_weights(docs, priors, s, d, j, sizes) for s in (stale, state))
        return tuple(jnp.where(was_noise, a, b) for a, b in zip(*options, strict=True))

    patches = contextlib.ExitStack()
    patches.enter_context(mock.patch.object(words, "sweep", remembering))
    patches.enter_context(mock.patch.object(tags, "tag_weights", weights))
    return patches


def relevance_by_document():
    """3. M0 and M1 count the document's tags, not the corpus's."""
    tag_weights, source_weights = tags.tag_weights, tags.source_weights

    def weights(docs, priors, state, d, j, sizes):
        first, end = get(docs.tag_starts, d), get(docs.tag_starts, d + 1)

        def tally(i, m_0):
            return m_0 + ((get(state.y, i) == sizes.topics) & (i != j))

        m_0 = lax.fori_loop(first, end, tally, jnp.int32(0))
        m_1 = (end - first).astype(jnp.int32) - 1 - m_0

        def sources(priors, n_dk, _m_0, _m_1, sizes):
            return source_weights(priors, n_dk, m_0, m_1, sizes)

        with mock.patch.object(tags, "source_weights", sources):
            return tag_weights(docs, priors, state, d, j, sizes)

    return mock.patch.object(tags, "tag_weights", weights)


def own_count_kept():
    """4. The word's own count is not removed."""

    def weights(prior, doc, n_vk, n_k, word, old):
        every = doc.factor * (get(n_vk, word) + entry(prior.beta, word))
        return get(every, old), jnp.where(lax.iota(INDEX, every.size) == old, 0, every)

    return mock.patch.object(words, "word_weights", weights)


def power_for_rising_factorial():
    """5. A repeated word counts (n + beta) ** x."""
    return mock.patch.object(mixture, "log_repeats", lambda start, count: count * jnp.log(start))


def lone_words_stuck():
    """6. A tagged one-word document gets single-site moves only."""
    return mock.patch.object(lone_words, "sweep", lambda docs, priors, state, *rest: state)


BUGS = {
    1: no_tag_pull,
    2: stale_topic,
    3: relevance_by_document,
    4: own_count_kept,
    5: power_for_rising_factorial,
    6: lone_words_stuck,
}


def forget_compiled_sweeps():
    for key in list(compiling._cache):
        if getattr(key[0], "__module__", "").startswith(
            ("inference.topics", "inference.mixture", "inference.backend")
        ):
            del compiling._cache[key]


@contextlib.contextmanager
def compiled_afresh(patch):
    forget_compiled_sweeps()
    try:
        with patch:
            yield
    finally:
        forget_compiled_sweeps()


def planted(number):
    return compiled_afresh(BUGS[number]())


def patched(module, name, replacement):
    return compiled_afresh(mock.patch.object(module, name, replacement))
