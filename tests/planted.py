"""Easy mistakes in a collapsed sampler, each planted in the real one for a `with` block."""

import contextlib
from unittest import mock

import jax.numpy as jnp
from jax import lax

from inference.backend import categorical, compiling
from inference.backend.loops import INDEX, get
from inference.dirichlet.collapsed import entry
from inference.mixture.kernels import sequential as mixture
from inference.topics.kernels import lone_words, parallel, tags, words
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse import tags as sparse_tags
from inference.topics.kernels.sparse import words as sparse_words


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

        def sources(priors, n_dk, n_d, _m_0, _m_1, is_noise):
            return source_weights(priors, n_dk, n_d, m_0, m_1, is_noise)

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


# These are in force only while a sweep is traced, so that `conditional` stays right.


def in_sweep(module, patch):
    sweep = module.sweep

    def faulty(*args, **kwargs):
        with patch(*args):
            return sweep(*args, **kwargs)

    return lambda: mock.patch.object(module, "sweep", faulty)


def prior_too_large(module, name):
    sweep = module.sweep

    def enlarged(x):
        return x._replace(**{name: 1.1 * getattr(x, name)}) if hasattr(x, name) else x

    return lambda: mock.patch.object(module, "sweep", lambda *a, **k: sweep(*map(enlarged, a), **k))


def not_refreshed(*_):
    reassign = words.reassign

    def without_refresh(*args):
        with mock.patch.object(words, "refresh", lambda prior, doc, n_k, k: doc):
            return reassign(*args)

    return mock.patch.object(words, "reassign", without_refresh)


def never_drawn(which):
    draw = categorical.draw

    def masked(uniform, current, stay, move, *rest, size):
        move = jnp.where(which(jnp.arange(move.size), size), 0, move)
        return draw(uniform, current, stay, move, *rest, size=size)

    return lambda *_: mock.patch.object(categorical, "draw", masked)


def stale_words(docs, priors, state, *_):
    weights = words.word_weights

    def stale(prior, doc, n_vk, *rest):
        return weights(prior, doc, state.n_vk, *rest)

    return mock.patch.object(words, "word_weights", stale)


def stale_tables(key, docs, priors, state):
    odds = mixture.document_conditional

    def stale(docs, priors, tables, d, old):
        return odds(docs, priors, state.tables, d, old)

    return mock.patch.object(mixture, "document_conditional", stale)


def own_document_kept(*_):
    odds = mixture.document_conditional

    def kept(docs, priors, tables, d, old):
        return odds(docs, priors, tables, d, old + tables.d_j.size)

    return mock.patch.object(mixture, "document_conditional", kept)


def half_pull(module):
    pull = module.log_tag_pull
    return lambda *_: mock.patch.object(module, "log_tag_pull", lambda *a: pull(*a) / 2)


def flat_parameters(module=parallel):
    draw = module.log_dirichlets
    return mock.patch.object(
        module, "log_dirichlets", lambda k, c: draw(k, {name: x / 2 for name, x in c.items()})
    )


def half_pointed_pull(*_):
    weights = parallel.word_log_weights
    return mock.patch.object(parallel, "word_log_weights", lambda *a: weights(*a[:3], a[3] / 2))


def first_word_pointed_at():
    pointers = parallel.pointers
    return mock.patch.object(parallel, "pointers", lambda u, *rest: pointers(0 * u, *rest))


def no_smoothing(*_):
    others = sparse_words.other_factors
    return mock.patch.object(
        sparse_words, "other_factors", lambda *a: (0 * others(*a)[0], others(*a)[1])
    )


def first_chunk_only(*_):
    passing = lists.passing
    return mock.patch.object(lists, "passing", lambda w, n, at: passing(w, jnp.minimum(n, 8), at))


LAST_OF_8 = never_drawn(lambda k, size: k % 8 == 7)
OF_TOPICS = {
    "the tags' pull left out": in_sweep(words, lambda *_: no_tag_pull()),
    "the word's own count kept": in_sweep(words, lambda *_: own_count_kept()),
    "relevance counted by document": in_sweep(tags, lambda *_: relevance_by_document()),
    "a cached factor not refreshed": in_sweep(words, not_refreshed),
    "beta 10% too large": prior_too_large(words, "beta"),
    "alpha 10% too large": prior_too_large(words, "alpha"),
    "the last of each 8 topics never drawn": in_sweep(words, LAST_OF_8),
    "counts stale for a whole sweep": in_sweep(words, stale_words),
    "above 32 topics, topic 32 never drawn": in_sweep(words, never_drawn(lambda k, size: k == 32)),
    "from 64 tags on, half the pull": in_sweep(words, half_pull(words)),
}
OF_PARALLEL = {
    "half the pull": in_sweep(parallel, half_pointed_pull),
    "tags point at the first word that they may": first_word_pointed_at,
    "parameters drawn from half the counts": flat_parameters,
}
OF_SPARSE = {
    "the tags' pull left out": in_sweep(sparse_words, lambda *_: no_tag_pull()),
    "beta's part left out": in_sweep(sparse_words, no_smoothing),
    "only a list's first 8 topics drawn": in_sweep(sparse_tags, first_chunk_only),
}
OF_MIXTURES = {
    "a power for the rising factorial": in_sweep(mixture, lambda *_: power_for_rising_factorial()),
    "the document's own counts kept": in_sweep(mixture, own_document_kept),
    "beta 10% too large": prior_too_large(mixture, "beta"),
    "alpha 10% too large": prior_too_large(mixture, "alpha"),
    "the last of each 8 never drawn": in_sweep(mixture, LAST_OF_8),
    "counts stale for a whole sweep": in_sweep(mixture, stale_tables),
}


def forget_compiled_sweeps():
    for key in list(compiling._cache):
        if getattr(key[0], "__module__", "").startswith(
            ("inference.topics", "inference.mixture", "inference.backend", "inference.drivers")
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
