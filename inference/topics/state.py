"""What the samplers of CTM and NCTM know: the documents, the priors and a state.

Letters name axes: d a document, k a topic, v a word, u a tag. `n` counts words and `m` tags.
"""

from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import xlogy

from inference.backend.categorical import padded
from inference.backend.loops import INDEX
from inference.dirichlet.collapsed import log_evidence

Integers = TypeVar("Integers", Array, np.ndarray)


class Documents(NamedTuple):
    """Flat tokens. Document d has `words[word_starts[d]:word_starts[d + 1]]`, and tags likewise."""

    words: Array
    word_starts: Array
    tags: Array
    tag_starts: Array
    lone: Array  # the documents that have tags and only one word


class Priors(NamedTuple):
    """Concentrations, each a number or a vector. CTM has no `eta` and no `noise_gamma`."""

    alpha: Array
    beta: Array
    gamma: Array
    eta: Array | None = None
    noise_gamma: Array | None = None


class Sizes(NamedTuple):
    """What is fixed when a sweep is compiled."""

    topics: int
    words: int
    tags: int
    noisy: bool
    largest_count: int  # no cell of a table can pass this
    by_topic: bool = False  # whether each topic has a relevance of its own

    @property
    def sources(self) -> int:
        """What a tag can come from: the topics, and in NCTM one more for noise."""
        return self.topics + self.noisy

    @property
    def outcomes(self) -> int:
        """The values of y. Where relevance is by topic, a noise tag's topic matters and is kept."""
        return 2 * self.topics if self.by_topic else self.sources

    @property
    def width(self) -> int:
        """The columns of a table, padded with zeros to whole vectors."""
        return padded(self.sources)


class State(NamedTuple):
    """Assignments, and the tables that count them.

    In NCTM `y == n_topics` marks a noise tag; with relevance by topic, `y == n_topics + k` marks
    one that points at topic k, and `noise_k` counts those.
    """

    z: Array
    y: Array
    n_dk: Array
    n_vk: Array
    n_k: Array
    m_uk: Array
    m_k: Array
    noise_k: Array | None

    @property
    def assignments(self) -> dict[str, Array]:
        """The topic of each word and of each tag."""
        return {"z": self.z, "y": self.y}


def owners(starts: Array, size: int) -> Array:
    """The document of each of `size` tokens."""
    return jnp.zeros(size, INDEX).at[starts[1:-1]].add(1, mode="drop").cumsum(dtype=INDEX)


def tabulate(rows: Array, columns: Array, shape: tuple[int, int]) -> Array:
    """How often each (row, column) pair occurs."""
    table = jnp.zeros(shape, jnp.int32)
    return table.at[rows, columns].add(1) if rows.size else table


def count(docs: Documents, z: Array, y: Array, *, sizes: Sizes) -> State:
    """The state with these assignments."""
    n_docs, topics, width = docs.word_starts.size - 1, sizes.topics, sizes.width
    n_dk = tabulate(owners(docs.word_starts, z.size), z, (n_docs, width))
    n_vk = tabulate(docs.words, z, (sizes.words, width))
    m_uk = tabulate(docs.tags, jnp.minimum(y, topics), (sizes.tags, width))
    noise_k = tabulate(y // topics, y % topics, (2, width))[1] if sizes.by_topic else None
    n_k, m_k = (table.sum(0, dtype=jnp.int32) for table in (n_vk, m_uk))
    return State(z, y, n_dk, n_vk, n_k, m_uk, m_k, noise_k)


def pointing(y: Integers, sizes: Sizes) -> tuple[Integers, Integers]:
    """The topic that a tag points at, and whether it has one: noise usually has it summed out."""
    return y % sizes.topics, (y < sizes.topics) | sizes.by_topic


def relevance_counts(
    m_k: Integers, noise_k: Integers | None, sizes: Sizes
) -> tuple[Integers, Integers]:
    """The numbers of relevant tags and of noise tags: in the corpus, or in each topic."""
    if noise_k is None:
        return m_k[: sizes.topics].sum(), m_k[sizes.topics]
    return m_k[: sizes.topics], noise_k[: sizes.topics]


def from_logs(log_weights: Array) -> Array:
    """Probabilities along the last axis. An infinite weight takes all."""
    top = log_weights.max(-1, keepdims=True)
    weights = jnp.where(log_weights == top, 1, jnp.exp(log_weights - top))
    return weights / weights.sum(-1, keepdims=True)


def log_joint(docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> Array:
    """log P(words, tags, z, y), with every parameter summed out."""
    topics, most = sizes.topics, sizes.largest_count
    result = log_evidence(state.n_dk[:, :topics], priors.alpha, axis=1, most=most)
    result += log_evidence(state.n_vk[:, :topics], priors.beta, axis=0, most=most)
    if state.y.size:
        doc = owners(docs.tag_starts, state.y.size)
        topic, points = pointing(state.y, sizes)
        share = state.n_dk[doc, topic].astype(float) / jnp.diff(docs.word_starts)[doc]
        result += xlogy(points.astype(float), share).sum()
        result += log_evidence(state.m_uk[:, :topics], priors.gamma, axis=0, most=most)
    if priors.eta is not None and priors.noise_gamma is not None:
        split = jnp.stack(relevance_counts(state.m_k, state.noise_k, sizes), -1)
        result += log_evidence(split.reshape(-1, 2), priors.eta, axis=1, most=state.y.size)
        result += log_evidence(state.m_uk[:, topics, None], priors.noise_gamma, axis=0, most=most)
    return result
