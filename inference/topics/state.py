"""The documents and the state of the samplers of topic models, and a state's log joint.

Letters name axes: d a document, k a topic, v a word, u a tag. `n` counts words and `m` tags, so
n_dk is the number of words of document d that are in topic k. A tag's source is what produced it:
a topic or, in NCTM, noise.

Tables by parameter are `OrderedDict`s, because JAX would sort the keys of a plain dictionary.
"""

from collections import OrderedDict
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from inference.backend.categorical import padded
from inference.backend.loops import INDEX, computed_once
from inference.backend.sparse_rows import row_of_each_entry
from inference.dirichlet.collapsed import log_evidence, log_gamma, log_rising, sum_log_rising, total
from inference.dirichlet.urns import earlier_alike
from inference.topics.priors import Hyperparameters, Priors, alpha_of, alpha_of_tokens, beta_table
from inference.topics.problem import Topics

Integers = TypeVar("Integers", Array, np.ndarray)

# The name of each parameter's prior.
PRIOR_OF = {
    "doc_topic": "alpha",
    "topic_word": "beta",
    "topic_tag": "gamma",
    "noise_tag": "noise_gamma",
    "relevance": "eta",
    "topic_relevance": "eta",
}


class Documents(NamedTuple):
    """The tokens of all documents, end to end.

    Document d has the words `words[word_starts[d]:word_starts[d + 1]]`, and its tags likewise.
    """

    words: Array
    word_starts: Array
    tags: Array
    tag_starts: Array
    lone: Array  # the documents that have tags and only one word, which is called a lone word


class Sizes(NamedTuple):
    """The sizes and switches that are fixed when a sweep is compiled."""

    topics: int
    words: int  # in the vocabulary
    tags: int  # in the vocabulary
    noisy: bool  # whether a tag can be noise, as in NCTM
    largest_count: int  # no cell of a table of counts can be larger
    by_topic: bool = False  # whether each topic has a relevance of its own

    @property
    def sources(self) -> int:
        """The number of sources of a tag: the topics, and in NCTM one more for noise."""
        return self.topics + 1 if self.noisy else self.topics

    @property
    def outcomes(self) -> int:
        """The number of values of y. With relevance by topic, y also holds a noise tag's topic."""
        return 2 * self.topics if self.by_topic else self.sources

    @property
    def relevance(self) -> str:
        """The name of NCTM's relevance parameter."""
        return "topic_relevance" if self.by_topic else "relevance"

    @property
    def width(self) -> int:
        """The number of columns of a table: one a source, padded with zeros to whole vectors."""
        return padded(self.sources)


def sizes_of(problem: Topics, largest_count: int) -> Sizes:
    """The sizes of a problem. Its model is NCTM if its priors have an `eta`."""
    return Sizes(
        topics=problem.n_topics,
        words=problem.n_words,
        tags=problem.n_tags,
        noisy="eta" in problem.priors,
        largest_count=largest_count,
        by_topic=problem.by_topic,
    )


class State(NamedTuple):
    """The assignments, and the tables that count them. Each table has `Sizes.width` columns.

    With K topics, `y < K` is the topic of a relevant tag, and in NCTM `y == K` marks a noise tag.
    With relevance by topic, `y == K + k` marks a noise tag that points at topic k.
    """

    z: Array  # the topic of each word token
    y: Array  # the source of each tag occurrence
    n_dk: Array
    n_vk: Array
    n_k: Array
    m_uk: Array  # column K counts the noise tags
    m_k: Array  # entry K counts the noise tags
    noise_k: Array | None  # the noise tags that point at each topic, with relevance by topic
    hyperparameters: Hyperparameters | None = None  # in float32, if the model has any

    @property
    def assignments(self) -> dict[str, Array]:
        """The topic of each word and of each tag."""
        return {"z": self.z, "y": self.y}


def _count_pairs(rows: Array, columns: Array, shape: tuple[int, int]) -> Array:
    """Count how often each (row, column) pair occurs."""
    table = jnp.zeros(shape, jnp.int32)
    return table.at[rows, columns].add(1) if rows.size else table


def state_from_assignments(docs: Documents, z: Array, y: Array, *, sizes: Sizes) -> State:
    """Count the assignments, and return the state that has them."""
    K = sizes.topics
    n_docs = docs.word_starts.size - 1
    word_doc = row_of_each_entry(docs.word_starts, z.size)
    n_dk = _count_pairs(word_doc, z, (n_docs, sizes.width))
    n_vk = _count_pairs(docs.words, z, (sizes.words, sizes.width))
    m_uk = _count_pairs(docs.tags, jnp.minimum(y, K), (sizes.tags, sizes.width))
    noise_k = None
    if sizes.by_topic:
        # Row 0 counts the relevant tags of each topic, and row 1 the noise tags.
        noise_k = _count_pairs(y // K, y % K, (2, sizes.width))[1]
    n_k = n_vk.sum(0, dtype=jnp.int32)
    m_k = m_uk.sum(0, dtype=jnp.int32)
    return State(z, y, n_dk, n_vk, n_k, m_uk, m_k, noise_k)


def topic_of_tag(y: Integers, sizes: Sizes) -> tuple[Integers, Integers]:
    """Return the topic that a tag points at, and whether it has one.

    A noise tag has none, since its topic is summed out, unless relevance is by topic.
    """
    return y % sizes.topics, (y < sizes.topics) | sizes.by_topic


def tag_counts(state: PyTree, sizes: Sizes) -> dict[str, PyTree]:
    """The counts behind the tags' parameters. Those of relevance are (relevant, noise)."""
    K = sizes.topics
    m_ku = state.m_uk.mT
    if not sizes.noisy:
        return {"topic_tag": m_ku[..., :K, :]}
    if sizes.by_topic:
        relevant = state.m_k[..., :K]
        noise = state.noise_k[..., :K]
    else:
        relevant = state.m_k[..., :K].sum(-1)
        noise = state.m_k[..., K]
    numpy_or_jax = state.m_k.__array_namespace__()
    relevance = numpy_or_jax.stack((relevant, noise), axis=-1)
    return {"topic_tag": m_ku[..., :K, :], "noise_tag": m_ku[..., K, :], sizes.relevance: relevance}


def parameter_counts(state: State, sizes: Sizes) -> dict[str, PyTree]:
    """The counts behind each parameter, as NumPy or JAX arrays, whichever the state holds.

    Its arrays may have a first axis of several states.
    """
    return OrderedDict(
        doc_topic=state.n_dk[..., : sizes.topics],
        topic_word=state.n_vk.mT[..., : sizes.topics, :],
        **tag_counts(state, sizes),
    )


def prior_of(name: str, priors: Priors, sizes: Sizes) -> PyTree:
    """The prior of a parameter, in a shape that can be added to its counts."""
    if name == "doc_topic":
        return alpha_of(priors)
    if name == "topic_word":
        return beta_table(priors, sizes.topics)
    return getattr(priors, PRIOR_OF[name])


def concentrations(priors: Priors, state: State, sizes: Sizes) -> dict[str, Array]:
    """The concentration of each parameter's Dirichlet or Beta, given the assignments."""
    return OrderedDict(
        (name, counts + prior_of(name, priors, sizes))
        for name, counts in parameter_counts(state, sizes).items()
    )


def without_relevance_complement(parameters: dict[str, PyTree], sizes: Sizes) -> dict[str, PyTree]:
    """Replace the pair (relevance, 1 - relevance) by the relevance alone, as a fit reports it."""
    if not sizes.noisy:
        return parameters
    return parameters | {sizes.relevance: parameters[sizes.relevance][..., 0]}


def noise_indicators(state: PyTree, sizes: Sizes) -> dict[str, PyTree]:
    """Which tags are noise, in NCTM. A fit averages this beside the parameters."""
    return {"tag_noise": state.y >= sizes.topics} if sizes.noisy else {}


def probabilities_from_logs(log_weights: Array) -> Array:
    """Normalize log weights along the last axis. An infinite weight gets all the probability."""
    largest = log_weights.max(-1, keepdims=True)
    weights = jnp.where(log_weights == largest, 1, jnp.exp(log_weights - largest))
    return weights / weights.sum(-1, keepdims=True)


def log_joint(docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> Array:
    """log P(words, tags, z, y), with every parameter summed out."""
    alpha = priors.alpha
    beta = priors.beta
    if priors.alpha_rows is not None:
        result = log_numerators_with_prevalence(docs, priors, state.z, sizes)
    else:
        # Padding adds nothing, and to cut it off copies the table, so only a vector alpha cuts it.
        n_dk = state.n_dk[:, : sizes.topics] if alpha.ndim else state.n_dk
        result = sum_log_rising(n_dk, alpha, sizes.largest_count)
    result += sum_log_rising(state.n_vk, beta[:, None] if beta.ndim else beta, sizes.largest_count)
    if priors.keywords is not None:
        result += log_gain_of_keywords(priors, state.n_vk[priors.keywords.words])
    result -= log_denominators(docs, priors, state.n_k, sizes)
    if state.y.size == 0:
        return result
    tag_doc = row_of_each_entry(docs.tag_starts, state.y.size)
    n_dk_of_tags = state.n_dk[tag_doc, state.y % sizes.topics]
    return result + log_joint_of_tags(docs, priors, state, n_dk_of_tags, sizes)


def log_numerators_with_prevalence(
    docs: Documents, priors: Priors, z: Array, sizes: Sizes
) -> Array:
    """The log of the numerators of P(z), where alpha differs between documents.

    Their terms cannot be looked up then, and a log for each token costs less than two log gamma
    functions for each cell of n_dk.
    """
    earlier = earlier_alike(docs.word_starts, z, sizes.width)
    weights = alpha_of_tokens(priors, z) + earlier
    # Logs are the dearest part, and a product of eight weights is far within float64's range.
    by_eights = jnp.pad(weights, (0, -weights.size % 8), constant_values=1).reshape(8, -1)
    return jnp.log(by_eights.prod(0)).sum()


def log_gain_of_keywords(priors: Priors, n_vk_of_keywords: Array) -> Array:
    """What the keywords' weights add to the log of the numerators of P(words | z)."""
    assert priors.keywords is not None
    beta = priors.beta[priors.keywords.words, None] if priors.beta.ndim else priors.beta
    with_weights = log_rising(beta + priors.keywords.by_row[1:], n_vk_of_keywords)
    return (with_weights - log_rising(beta, n_vk_of_keywords)).sum()


def log_denominators(docs: Documents, priors: Priors, n_k: Array, sizes: Sizes) -> Array:
    """The log of the denominators of P(z) and P(words | z)."""
    if priors.alpha_rows is None:
        alpha_sum = total(priors.alpha, sizes.topics)
    else:
        alpha_sum = priors.alpha.sum(1)[priors.alpha_rows.of_doc]
    beta_sum = total(priors.beta, sizes.words)
    if priors.keywords is not None:
        beta_sum += priors.keywords.totals
    of_documents = log_rising(alpha_sum, jnp.diff(docs.word_starts))
    return of_documents.sum() + log_rising(beta_sum, n_k).sum()


def log_hyperprior(priors: Priors, values: Hyperparameters) -> Array:
    """The log density of the hyperparameters' priors: Gammas, and Normals for the coefficients."""
    assert priors.hyperpriors is not None
    result = jnp.zeros((), priors.gamma.dtype)
    for name, value in values.items():
        x = jnp.asarray(value, result.dtype)
        if name == "coefficient":
            variance = priors.hyperpriors.coefficient_scale**2
            result -= (x**2 / variance + jnp.log(2 * np.pi * variance)).sum() / 2
        else:
            shape, rate = getattr(priors.hyperpriors, name)
            result += shape * jnp.log(rate) - log_gamma(shape) + (shape - 1) * jnp.log(x) - rate * x
    return result


def _look_up(table: Array, counts: Array) -> Array:
    """Read `table[counts]`. Each entry is computed once, and not for each count that reads it."""
    return computed_once(table).at[counts.astype(INDEX)].get(mode="promise_in_bounds")


def log_joint_of_tags(
    docs: Documents, priors: Priors, state: PyTree, n_dk_of_tags: Array, sizes: Sizes
) -> Array:
    """log P(tags, y | z). `n_dk_of_tags` has, for each tag, n_dk of its document and its topic."""
    K = sizes.topics
    every_count = jnp.arange(sizes.largest_count + 1)

    # A tag that has a topic chose it with probability n_dk / N_d.
    tag_doc = row_of_each_entry(docs.tag_starts, state.y.size)
    n_d_of_tags = jnp.diff(docs.word_starts)[tag_doc].astype(n_dk_of_tags.dtype)
    n_dk_and_n_d = jnp.stack([n_dk_of_tags, n_d_of_tags])
    log_n_dk, log_n_d = _look_up(jnp.log(every_count.astype(float)), n_dk_and_n_d)
    log_share = jnp.subtract(log_n_dk, log_n_d)
    _, has_topic = topic_of_tag(state.y, sizes)
    result = jnp.where(has_topic, log_share, 0).sum()

    # The relevant tags of each topic are Dirichlet-multinomial. The term of a cell of m_uk is
    # shared out among the tags in that cell, so that the many empty cells cost nothing.
    result -= log_rising(total(priors.gamma, sizes.tags), state.m_k[:K]).sum()
    m_ku = state.m_uk[docs.tags, jnp.minimum(state.y, K)] * (state.y < K)
    if priors.gamma.ndim:
        result += (log_rising(priors.gamma[docs.tags], m_ku) / jnp.maximum(m_ku, 1)).sum()
    else:
        term_by_count = log_rising(priors.gamma, every_count) / jnp.maximum(every_count, 1)
        result += _look_up(term_by_count, m_ku).sum()

    # NCTM also has a term for which tags are relevant, and one for the noise tags themselves.
    if priors.eta is not None and priors.noise_gamma is not None:
        relevant_and_noise = tag_counts(state, sizes)[sizes.relevance].reshape(-1, 2)
        result += log_evidence(relevant_and_noise, priors.eta, axis=1, max_count=state.y.size)
        m_0u = state.m_uk[:, K, None]
        result += log_evidence(m_0u, priors.noise_gamma, axis=0, max_count=sizes.largest_count)
    return result
