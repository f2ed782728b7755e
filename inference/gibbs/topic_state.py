"""What the samplers of CTM and NCTM know: the documents, the priors and a state.

Letters name axes: d a document, k a topic, v a word, u a tag. `n` counts words and `m` tags.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import xlogy

from inference.gibbs.categorical import padded
from inference.gibbs.dirichlet import log_evidence
from inference.loops import INDEX


class Documents(NamedTuple):
    """Flat tokens. Document d has `words[word_starts[d]:word_starts[d + 1]]`, and tags likewise."""

    words: Array
    word_starts: Array
    tags: Array
    tag_starts: Array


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

    @property
    def outcomes(self) -> int:
        """The values of y: the topics, and in NCTM one more for noise."""
        return self.topics + self.noisy

    @property
    def width(self) -> int:
        """The columns of a table, padded with zeros to whole vectors."""
        return padded(self.outcomes)


class State(NamedTuple):
    """Assignments, and the tables that count them. In NCTM, `y == n_topics` marks a noise tag."""

    z: Array
    y: Array
    n_dk: Array
    n_vk: Array
    n_k: Array
    m_uk: Array
    m_k: Array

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


def with_tags(docs: Documents, state: State, y: Array, *, sizes: Sizes) -> State:
    """The state with other tag topics."""
    m_uk = tabulate(docs.tags, y, (sizes.tags, sizes.width))
    return state._replace(y=y, m_uk=m_uk, m_k=m_uk.sum(0, dtype=jnp.int32))


def count(docs: Documents, z: Array, y: Array, *, sizes: Sizes) -> State:
    """The state with these assignments."""
    n_docs = docs.word_starts.size - 1
    n_dk = tabulate(owners(docs.word_starts, z.size), z, (n_docs, sizes.width))
    n_vk = tabulate(docs.words, z, (sizes.words, sizes.width))
    m_uk = tabulate(docs.tags, y, (sizes.tags, sizes.width))
    return State(z, y, n_dk, n_vk, n_vk.sum(0, dtype=jnp.int32), m_uk, m_uk.sum(0, dtype=jnp.int32))


def log_joint(docs: Documents, priors: Priors, state: State, *, sizes: Sizes) -> Array:
    """log P(words, tags, z, y), with every parameter summed out."""
    topics, most = sizes.topics, sizes.largest_count
    result = log_evidence(state.n_dk[:, :topics], priors.alpha, axis=1, most=most)
    result += log_evidence(state.n_vk[:, :topics], priors.beta, axis=0, most=most)
    if state.y.size:
        doc = owners(docs.tag_starts, state.y.size)
        share = state.n_dk[doc, state.y].astype(float) / jnp.diff(docs.word_starts)[doc]
        result += xlogy((state.y < topics).astype(float), share).sum()
        result += log_evidence(state.m_uk[:, :topics], priors.gamma, axis=0, most=most)
    if priors.eta is not None and priors.noise_gamma is not None:
        split = jnp.stack([state.m_k[:topics].sum(), state.m_k[topics]])
        result += log_evidence(split[None], priors.eta, axis=1, most=state.y.size)
        result += log_evidence(state.m_uk[:, topics, None], priors.noise_gamma, axis=0, most=most)
    return result
