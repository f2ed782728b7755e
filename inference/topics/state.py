"""What the samplers of CTM and NCTM know: the documents, the priors and a state.

Letters name axes: d a document, k a topic, v a word, u a tag. `n` counts words and `m` tags.
"""

from collections import OrderedDict
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from inference.backend.categorical import padded
from inference.backend.loops import INDEX
from inference.backend.sparse_rows import owners
from inference.dirichlet.collapsed import log_cells, log_evidence, log_rising, total

Integers = TypeVar("Integers", Array, np.ndarray)

PRIOR_OF = {
    "doc_topic": "alpha",
    "topic_word": "beta",
    "topic_tag": "gamma",
    "noise_tag": "noise_gamma",
    "relevance": "eta",
    "topic_relevance": "eta",
}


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
    def relevance(self) -> str:
        """The name of NCTM's relevance parameter."""
        return "topic_relevance" if self.by_topic else "relevance"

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


def tag_counts(state: PyTree, sizes: Sizes) -> dict[str, PyTree]:
    """The counts behind the tags' parameters. Those of relevance are (relevant, noise)."""
    K, m_ku, m_k = sizes.topics, state.m_uk.T, state.m_k
    if not sizes.noisy:
        return {"topic_tag": m_ku[:K]}
    split = (m_k[:K], state.noise_k[:K]) if sizes.by_topic else (m_k[:K].sum(), m_k[K])
    relevance = m_k.__array_namespace__().stack(split, axis=-1)
    return {"topic_tag": m_ku[:K], "noise_tag": m_ku[K], sizes.relevance: relevance}


def counts(state: State, sizes: Sizes) -> dict[str, PyTree]:
    """The counts behind each parameter, in the state's own kind of array."""
    of_words = state.n_dk[:, : sizes.topics], state.n_vk.T[: sizes.topics]
    return OrderedDict(doc_topic=of_words[0], topic_word=of_words[1], **tag_counts(state, sizes))


def concentrations(priors: Priors, state: State, sizes: Sizes) -> dict[str, Array]:
    """Of each parameter's Dirichlet or Beta, given the assignments."""
    tables = counts(state, sizes).items()
    return OrderedDict((name, n + getattr(priors, PRIOR_OF[name])) for name, n in tables)


def reported(parameters: dict[str, PyTree], sizes: Sizes) -> dict[str, PyTree]:
    """With relevance as one number, and not with its complement."""
    if not sizes.noisy:
        return parameters
    return parameters | {sizes.relevance: parameters[sizes.relevance][..., 0]}


def extras(state: PyTree, sizes: Sizes) -> dict[str, PyTree]:
    """What a fit averages beside the parameters: in NCTM, which tags are noise."""
    return {"tag_noise": state.y >= sizes.topics} if sizes.noisy else {}


def from_logs(log_weights: Array) -> Array:
    """Probabilities along the last axis. An infinite weight takes all."""
    top = log_weights.max(-1, keepdims=True)
    weights = jnp.where(log_weights == top, 1, jnp.exp(log_weights - top))
    return weights / weights.sum(-1, keepdims=True)


def log_joint(docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> Array:
    """log P(words, tags, z, y), with every parameter summed out."""
    topics, most, (alpha, beta, *_) = sizes.topics, sizes.largest_count, priors
    # Padding adds nothing, and to cut it off would copy the table.
    result = log_cells(state.n_dk[:, :topics] if alpha.ndim else state.n_dk, alpha, most)
    result += log_cells(state.n_vk, beta[:, None] if beta.ndim else beta, most)
    result -= log_totals(docs, priors, state.n_k, sizes)
    if state.y.size == 0:
        return result
    pointed_at = state.n_dk[owners(docs.tag_starts, state.y.size), state.y % topics]
    return result + log_of_tags(docs, priors, state, pointed_at, sizes)


def log_totals(docs: Documents, priors: Priors, n_k: Array, sizes: Sizes) -> Array:
    """The denominators of P(z) and P(words | z)."""
    of_docs = log_rising(total(priors.alpha, sizes.topics), jnp.diff(docs.word_starts))
    return of_docs.sum() + log_rising(total(priors.beta, sizes.words), n_k).sum()


def _looked_up(table: Array, counts: Array) -> Array:
    """Behind a barrier, or XLA would compute the table's entry anew for each count."""
    return lax.optimization_barrier(table).at[counts.astype(INDEX)].get(mode="promise_in_bounds")


def log_of_tags(
    docs: Documents, priors: Priors, state: PyTree, pointed_at: Array, sizes: Sizes
) -> Array:
    """log P(tags, y | z). `pointed_at` has, for each tag, n_dk of its document and topic."""
    topics, most = sizes.topics, sizes.largest_count
    n, doc = jnp.arange(most + 1), owners(docs.tag_starts, state.y.size)
    counts = jnp.stack([pointed_at, jnp.diff(docs.word_starts)[doc].astype(pointed_at.dtype)])
    shares = jnp.subtract(*_looked_up(jnp.log(n.astype(float)), counts))
    result = jnp.where(pointing(state.y, sizes)[1], shares, 0).sum()
    result -= log_rising(total(priors.gamma, sizes.tags), state.m_k[:topics]).sum()
    # A cell is shared out among the tags in it, so that the many empty ones cost nothing.
    cell = state.m_uk[docs.tags, jnp.minimum(state.y, topics)] * (state.y < topics)
    if priors.gamma.ndim:
        result += (log_rising(priors.gamma[docs.tags], cell) / jnp.maximum(cell, 1)).sum()
    else:
        result += _looked_up(log_rising(priors.gamma, n) / jnp.maximum(n, 1), cell).sum()
    if priors.eta is not None and priors.noise_gamma is not None:
        split = tag_counts(state, sizes)[sizes.relevance]
        result += log_evidence(split.reshape(-1, 2), priors.eta, axis=1, most=state.y.size)
        result += log_evidence(state.m_uk[:, topics, None], priors.noise_gamma, axis=0, most=most)
    return result
