"""Collapsed Gibbs sampling for the noisy correspondence topic model (Iwata and others 2009).

Letters name axes: d is a document, k one of the K topics, v a word, u a tag, and s a tag's source.
The sources 0 to K - 1 are the topics, and source K is the noise. The state of the chain is z, which
holds the topic of each word token, and y, which holds the source of each tag. A chain must start
with every tag in the noise, or in a topic that some word of its document has.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, random


class Priors(NamedTuple):
    """The Dirichlets' concentrations. In the plainest model, all entries of a table are equal."""

    alpha: Array  # documents by topics
    beta: Array  # topics by the V words of the vocabulary
    beta_sum: Array  # the sum of each row of beta, which the formulas call V beta
    gamma: Array  # one for each of the U distinct tags
    noise_gamma: Array  # the same, for the noise's distribution of tags
    eta: Array  # both parameters of the Beta prior on relevance


class Tokens(NamedTuple):
    """The words of all the documents, end to end, or likewise their tags."""

    doc: Array  # the document that each is in
    id: Array  # its place in the vocabulary of words, or of tags


class Counts(NamedTuple):
    """The tables that the conditionals read. `n_` counts words, and `m_` counts tags."""

    n_dk: Array  # the words of document d that have topic k
    n_kv: Array  # the uses of word v that have topic k
    n_k: Array  # all the words that have topic k
    m_ds: Array  # the tags of document d that have source s
    m_su: Array  # the uses of tag u that have source s
    m_s: Array  # all the tags that have source s


def recount_word(counts: Counts, d: Array, v: Array, k: Array, by: int) -> Counts:
    """Add a word to the counts, or with `by=-1` take it out."""
    return counts._replace(
        n_dk=counts.n_dk.at[d, k].add(by),
        n_kv=counts.n_kv.at[k, v].add(by),
        n_k=counts.n_k.at[k].add(by),
    )


def recount_tag(counts: Counts, d: Array, u: Array, s: Array, by: int) -> Counts:
    """Add a tag to the counts, or with `by=-1` take it out."""
    return counts._replace(
        m_ds=counts.m_ds.at[d, s].add(by),
        m_su=counts.m_su.at[s, u].add(by),
        m_s=counts.m_s.at[s].add(by),
    )


def count(priors: Priors, words: Tokens, tags: Tokens, z: Array, y: Array) -> Counts:
    """Count the whole corpus."""
    D, K = priors.alpha.shape
    empty = Counts(
        n_dk=jnp.zeros((D, K), int),
        n_kv=jnp.zeros(priors.beta.shape, int),
        n_k=jnp.zeros(K, int),
        m_ds=jnp.zeros((D, K + 1), int),
        m_su=jnp.zeros((K + 1, len(priors.gamma)), int),
        m_s=jnp.zeros(K + 1, int),
    )
    of_words = recount_word(empty, words.doc, words.id, z, +1)
    return recount_tag(of_words, tags.doc, tags.id, y, +1)


def word_log_weights(priors: Priors, counts: Counts, d: Array, v: Array) -> Array:
    """The conditional of a word's topic, in logs, from counts that leave that word out.

        P(z = k | rest) ∝ (n_dk + alpha) * (n_kv + beta) / (n_k + V beta)
                          * ((n_dk + 1) / n_dk) ** m_dk

    The last factor is the pull of the document's m_dk relevant tags that have topic k.
    One more word in that topic makes each of them more probable. If the topic has no other word,
    the factor is infinite, and the word must stay.
    """
    n_dk, m_dk = counts.n_dk[d], counts.m_ds[d, :-1]  # Noise pulls on no word.
    topic_in_document = n_dk + priors.alpha[d]
    word_in_topic = (counts.n_kv[:, v] + priors.beta[:, v]) / (counts.n_k + priors.beta_sum)
    log_pull = jnp.where(m_dk > 0, m_dk * jnp.log1p(1.0 / n_dk), 0)
    return jnp.log(topic_in_document * word_in_topic) + log_pull


def tag_log_weights(priors: Priors, counts: Counts, d: Array, u: Array) -> Array:
    """The conditional of a tag's source, in logs, from counts that leave that tag out.

        P(topic k | rest) ∝ (M1 + eta) * n_dk / N_d * (m_ku + gamma) / (m_k + U gamma)
        P(noise | rest)   ∝ (M0 + eta) * (m_0u + noise_gamma) / (M0 + U noise_gamma)

    The corpus has M1 relevant tags and M0 noise tags, of which m_0u are uses of tag u.
    """
    n_dk = counts.n_dk[d]
    m_ku, m_k = counts.m_su[:-1, u], counts.m_s[:-1]
    m_0u, M0, M1 = counts.m_su[-1, u], counts.m_s[-1], m_k.sum()
    tag_in_topic = (m_ku + priors.gamma[u]) / (m_k + priors.gamma.sum())
    tag_in_noise = (m_0u + priors.noise_gamma[u]) / (M0 + priors.noise_gamma.sum())
    relevant = (M1 + priors.eta) * n_dk / n_dk.sum() * tag_in_topic
    noise = (M0 + priors.eta) * tag_in_noise
    return jnp.log(jnp.append(relevant, noise))


def sweep(
    key: Array, priors: Priors, words: Tokens, tags: Tokens, z: Array, y: Array
) -> tuple[Array, Array]:
    """For each word, and then each tag: take it out of the counts, draw it anew, and put it back.

    In a document of one word, the word and its relevant tags hold each other in place, so its topic
    seldom changes in this way. After each sweep, `fit` therefore also moves such documents whole.
    """

    def redraw_word(counts: Counts, token: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, v, old = token
        others = recount_word(counts, d, v, old, -1)
        new = random.categorical(key, word_log_weights(priors, others, d, v))
        return recount_word(others, d, v, new, +1), new

    def redraw_tag(counts: Counts, token: tuple[Array, ...]) -> tuple[Counts, Array]:
        key, d, u, old = token
        others = recount_tag(counts, d, u, old, -1)
        new = random.categorical(key, tag_log_weights(priors, others, d, u))
        return recount_tag(others, d, u, new, +1), new

    counts = count(priors, words, tags, z, y)
    keys = random.split(key, len(z) + len(y))
    # `lax.scan` is JAX's for loop. It passes the counts along, and collects the draws.
    counts, z = lax.scan(redraw_word, counts, (keys[: len(z)], words.doc, words.id, z))
    counts, y = lax.scan(redraw_tag, counts, (keys[len(z) :], tags.doc, tags.id, y))
    return z, y
