"""What the mixtures' samplers know: the documents, the priors and a state.

Letters name axes: c a label, j a subtopic, v a word. `d` counts documents and `n` words. Counts
may be fractional and their log factorials are large, so everything here is float64.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from inference.dirichlet.collapsed import log_rising, total


class Documents(NamedTuple):
    """A sparse count matrix by rows, and the subtopics that each document's label allows."""

    starts: Array
    doc: Array
    words: Array
    counts: Array
    lengths: Array
    allowed: Array


class Priors(NamedTuple):
    """`alpha` by label, `gamma` by subtopic, and the 0/1 matrix of which label has which."""

    alpha: Array
    beta: Array
    gamma: Array
    label_has: Array


class Tables(NamedTuple):
    """Documents in each subtopic, and words."""

    d_j: Array
    n_vj: Array
    n_j: Array


class State(NamedTuple):
    """Each document's subtopic, the tables that count them, and the odds it was drawn with."""

    subtopic: Array
    tables: Tables
    drawn_from: Array

    @property
    def assignments(self) -> dict[str, Array]:
        """The subtopic of each document."""
        return {"subtopic": self.subtopic}


class LabelState(State):
    """The state of a mixture whose subtopics are its labels."""

    @property
    def assignments(self) -> dict[str, Array]:
        """The label of each document."""
        return {"label": self.subtopic}


def count(docs: Documents, subtopic: Array, *, n_words: int) -> Tables:
    """The tables of these assignments."""
    zeros = jnp.zeros((n_words, docs.allowed.shape[1]))
    n_vj = zeros.at[docs.words, subtopic[docs.doc]].add(docs.counts)
    return Tables(zeros[0].at[subtopic].add(1), n_vj, n_vj.sum(0))


def log_joint(docs: Documents, priors: Priors, state: State) -> Array:
    """log P(words, labels, subtopics), with every parameter summed out."""
    d_j, n_vj, n_j = state.tables
    d_c = priors.label_has @ d_j
    labels = log_rising(priors.alpha, d_c).sum() - log_rising(priors.alpha.sum(), d_c.sum())
    subtopics = log_rising(priors.gamma, d_j).sum()
    subtopics -= log_rising(priors.label_has @ priors.gamma, d_c).sum()
    # A cell of n_vj is shared out among the counts in it, so that empty cells cost nothing.
    cell = n_vj[docs.words, state.subtopic[docs.doc]]
    beta = priors.beta[docs.words] if priors.beta.ndim else priors.beta
    words = jnp.where(docs.counts > 0, docs.counts / cell * log_rising(beta, cell), 0).sum()
    return labels + subtopics + words - log_rising(total(priors.beta, len(n_vj)), n_j).sum()
