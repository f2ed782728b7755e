"""Collapsed Gibbs for CTM and NCTM, written to be read.

Letters name axes: d a document, k a topic, v a word, u a tag, y a tag's source; `n_` counts words
and `m_` tags. A source under K is a topic, and the others are noise: one, or one for each topic
if relevance is by topic. Each conditional is given counts that leave its own item out.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, random

from inference.backend.sparse_rows import owners
from inference.backend.uniforms import threefry, uniforms
from inference.topics.kernels import lone_words
from inference.topics.state import Documents, Priors, Sizes, State, count, from_logs


class Counts(NamedTuple):
    n_dk: Array
    n_kv: Array
    n_k: Array
    m_dy: Array
    m_yu: Array
    m_y: Array


def word_given_topic(p: Priors, c: Counts, v: Array) -> Array:
    """(n_kv + beta) / (n_k + V beta), for each k."""
    beta = jnp.broadcast_to(p.beta, c.n_kv.shape[1])
    return (c.n_kv[:, v] + beta[v]) / (c.n_k + beta.sum())


def word_topic(p: Priors, c: Counts, d: Array, v: Array, sizes: Sizes) -> Array:
    """P(z = k | rest) ∝ (n_dk + alpha) * P(v | k) * ((n_dk + 1) / n_dk) ** m_dk, in logs.

    The last factor is the pull of the tags that point at k: one more word there suits them.
    """
    K, n_dk = sizes.topics, c.n_dk[d].astype(p.alpha.dtype)
    m_dk = c.m_dy[d, :K] + (c.m_dy[d, K:] if sizes.by_topic else 0)
    log_pull = jnp.where(m_dk > 0, m_dk * jnp.log1p(1 / n_dk), 0)
    return jnp.log((n_dk + p.alpha) * word_given_topic(p, c, v)) + log_pull


def tag_source(p: Priors, c: Counts, d: Array, u: Array, sizes: Sizes) -> Array:
    """P(y | rest) ∝ n_dk * P(relevant, or noise) * P(u | topic k, or noise), in logs."""
    K, n_dk, gamma = sizes.topics, c.n_dk[d], jnp.broadcast_to(p.gamma, sizes.tags)
    tag_given_topic = (c.m_yu[:K, u] + gamma[u]) / (c.m_y[:K] + gamma.sum())
    if p.eta is None or p.noise_gamma is None:  # CTM
        return jnp.log(n_dk * tag_given_topic)
    gamma = jnp.broadcast_to(p.noise_gamma, sizes.tags)
    tag_given_noise = (c.m_yu[K:, u].sum() + gamma[u]) / (c.m_y[K:].sum() + gamma.sum())
    M1, M0 = c.m_y[:K] if sizes.by_topic else c.m_y[:K].sum(), c.m_y[K:]
    relevant = n_dk * (M1 + p.eta) / (M0 + M1 + 2 * p.eta) * tag_given_topic
    noise = n_dk * (M0 + p.eta) / (M0 + M1 + 2 * p.eta) * tag_given_noise
    return jnp.log(jnp.append(relevant, noise if sizes.by_topic else noise.sum()))


def recount_word(c: Counts, d: Array, v: Array, k: Array, by: int) -> Counts:
    """Add a word to the counts, or with `by=-1` take it out."""
    n_dk, n_kv, n_k = c.n_dk.at[d, k].add(by), c.n_kv.at[k, v].add(by), c.n_k.at[k].add(by)
    return c._replace(n_dk=n_dk, n_kv=n_kv, n_k=n_k)


def recount_tag(c: Counts, d: Array, u: Array, y: Array, by: int) -> Counts:
    m_dy, m_yu, m_y = c.m_dy.at[d, y].add(by), c.m_yu.at[y, u].add(by), c.m_y.at[y].add(by)
    return c._replace(m_dy=m_dy, m_yu=m_yu, m_y=m_y)


def draw(key: Array, log_weights: Array) -> Array:
    """An infinite weight always wins: the last word of a topic that has tags must stay."""
    return random.categorical(key, log_weights).astype(jnp.uint32)


def sweep(key: Array, docs: Documents, p: Priors, state: State, *, sizes: Sizes) -> State:
    """For each word, and then each tag: take it out, draw it anew, and put it back."""

    def word(c: Counts, item: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, v, z = item
        c = recount_word(c, d, v, z, -1)
        z = draw(key, word_topic(p, c, d, v, sizes))
        return recount_word(c, d, v, z, +1), z

    def tag(c: Counts, item: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, u, y = item
        c = recount_tag(c, d, u, y, -1)
        y = draw(key, tag_source(p, c, d, u, sizes))
        return recount_tag(c, d, u, y, +1), y

    (c, words, tags), keys, y = counted(docs, state, sizes), random.split(threefry(key), 3), state.y
    c, z = lax.scan(word, c, (random.split(keys[0], state.z.size), *words))
    if y.size:
        c, y = lax.scan(tag, c, (random.split(keys[1], y.size), *tags))
    state = count(docs, z, y, sizes=sizes)
    if docs.lone.size:  # the one blind spot of single moves, which all sequential sweeps share
        return lone_words.sweep(docs, p, state, uniforms(keys[2], docs.lone.size), sizes)
    return state


def counted(docs: Documents, state: State, sizes: Sizes) -> tuple[Counts, tuple, tuple]:
    """The counts of a state, its (d, v, z) of every word, and its (d, u, y) of every tag."""
    D, K, Y = len(state.n_dk), sizes.topics, sizes.outcomes
    words = owners(docs.word_starts, state.z.size), docs.words, state.z
    tags = owners(docs.tag_starts, state.y.size), docs.tags, state.y
    shapes = (D, K), (K, sizes.words), K, (D, Y), (Y, sizes.tags), Y
    c = recount_word(Counts(*(jnp.zeros(shape, jnp.int32) for shape in shapes)), *words, 1)
    return recount_tag(c, *tags, 1) if state.y.size else c, words, tags


def conditional(
    docs: Documents, p: Priors, state: State, i: Array, *, site: str, sizes: Sizes
) -> Array:
    """The distribution that `sweep` draws item i of "z" or "y" from."""
    c, words, tags = counted(docs, state, sizes)
    d, name, old = (column[i] for column in (words if site == "z" else tags))
    if site == "z":
        return from_logs(word_topic(p, recount_word(c, d, name, old, -1), d, name, sizes))
    return from_logs(tag_source(p, recount_tag(c, d, name, old, -1), d, name, sizes))
