"""The collapsed conditionals of all the topic models at once, which the replay of `check` uses.

To learn one model's sampler, read its own file in `inference/textbook/`.

Letters name axes: d a document, k a topic, v a word, u a tag, and y a tag's source. `n_` counts
words and `m_` counts tags, so n_kv is the number of times that word v has topic k.

There are K topics. A source below K is a topic, and any other is noise. NCTM has one noise source,
or one for each topic if relevance is by topic. Each conditional is given counts that leave out the
item that is being drawn.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from inference.topics.priors import Priors, alpha_of, beta_of
from inference.topics.state import Sizes


class Counts(NamedTuple):
    """The tables that the conditionals read."""

    n_dk: Array  # the words of document d that have topic k
    n_kv: Array  # the uses of word v that have topic k
    n_k: Array  # all the words that have topic k
    m_dy: Array  # the tags of document d that have source y
    m_yu: Array  # the uses of tag u that have source y
    m_y: Array  # all the tags that have source y


def word_given_topic(priors: Priors, counts: Counts, v: Array) -> Array:
    """P(v | k) = (n_kv + beta) / (n_k + V beta), for each topic k."""
    K, V = counts.n_kv.shape
    beta, V_beta = beta_of(priors, v, K, V)
    return (counts.n_kv[:, v] + beta) / (counts.n_k + V_beta)


def word_topic(priors: Priors, counts: Counts, d: Array, v: Array, sizes: Sizes) -> Array:
    """P(z = k | rest) ∝ (n_dk + alpha) * P(v | k) * ((n_dk + 1) / n_dk) ** m_dk, in logs.

    The last factor is the pull of the document's m_dk tags that point at topic k:
    one more word in that topic makes each of them more probable.
    """
    K = sizes.topics
    n_dk = counts.n_dk[d].astype(priors.alpha.dtype)
    m_dk = counts.m_dy[d, :K]
    if sizes.by_topic:  # Noise tags then point at topics too.
        m_dk += counts.m_dy[d, K:]
    log_pull = jnp.where(m_dk > 0, m_dk * jnp.log1p(1 / n_dk), 0)
    return jnp.log((n_dk + alpha_of(priors, d)) * word_given_topic(priors, counts, v)) + log_pull


def tag_source(priors: Priors, counts: Counts, d: Array, u: Array, sizes: Sizes) -> Array:
    """P(y | rest) ∝ n_dk * P(relevant, or noise) * P(u | topic k, or noise), in logs."""
    K = sizes.topics
    n_dk = counts.n_dk[d]
    gamma = jnp.broadcast_to(priors.gamma, sizes.tags)
    tag_given_topic = (counts.m_yu[:K, u] + gamma[u]) / (counts.m_y[:K] + gamma.sum())
    if priors.eta is None or priors.noise_gamma is None:  # CTM has no noise.
        return jnp.log(n_dk * tag_given_topic)

    gamma = jnp.broadcast_to(priors.noise_gamma, sizes.tags)
    tag_given_noise = (counts.m_yu[K:, u].sum() + gamma[u]) / (counts.m_y[K:].sum() + gamma.sum())
    # M1 counts the relevant tags and M0 the noise tags, of the corpus or of each topic.
    M1 = counts.m_y[:K] if sizes.by_topic else counts.m_y[:K].sum()
    M0 = counts.m_y[K:]
    relevant = n_dk * (M1 + priors.eta) / (M0 + M1 + 2 * priors.eta) * tag_given_topic
    noise = n_dk * (M0 + priors.eta) / (M0 + M1 + 2 * priors.eta) * tag_given_noise
    return jnp.log(jnp.append(relevant, noise if sizes.by_topic else noise.sum()))


def recount_word(counts: Counts, d: Array, v: Array, k: Array, by: int) -> Counts:
    """Add a word to the counts, or with `by=-1` take it out."""
    return counts._replace(
        n_dk=counts.n_dk.at[d, k].add(by),
        n_kv=counts.n_kv.at[k, v].add(by),
        n_k=counts.n_k.at[k].add(by),
    )


def recount_tag(counts: Counts, d: Array, u: Array, y: Array, by: int) -> Counts:
    """Add a tag to the counts, or with `by=-1` take it out."""
    return counts._replace(
        m_dy=counts.m_dy.at[d, y].add(by),
        m_yu=counts.m_yu.at[y, u].add(by),
        m_y=counts.m_y.at[y].add(by),
    )
