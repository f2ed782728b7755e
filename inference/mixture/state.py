"""The arrays that the mixtures' Gibbs samplers work on: the documents, the priors and the state.

Letters name axes: c a label, j a subtopic, v a word; `d_` counts documents and `n_` words. Counts
may be fractional and their log factorials are large, so they are all kept in float64.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from inference.dirichlet.collapsed import log_rising, total


class Documents(NamedTuple):
    """The corpus as a sparse matrix of counts, stored by rows.

    `doc`, `words` and `counts` have an entry for each distinct word of each document. They end in
    entries whose count is 0, so that corpora of similar sizes share compiled code.
    """

    starts: Array  # Document d has the entries from starts[d] up to starts[d + 1].
    doc: Array
    words: Array
    counts: Array
    lengths: Array  # The sum of each document's counts.
    allowed: Array  # (documents, subtopics): whether the document's label allows the subtopic.


class Priors(NamedTuple):
    """The Dirichlet concentrations, and the grouping of subtopics into labels."""

    alpha: Array  # One for each label.
    beta: Array  # One number, or one for each word.
    gamma: Array  # One for each subtopic.
    label_has: Array  # (labels, subtopics): 1 where the label has the subtopic, and 0 elsewhere.


class Tables(NamedTuple):
    """The counts that follow from the assignments."""

    d_j: Array  # The documents in subtopic j.
    n_vj: Array  # The uses of word v in subtopic j.
    n_j: Array  # All the words in subtopic j.


class State(NamedTuple):
    """The state of one chain."""

    subtopic: Array  # Of each document.
    tables: Tables
    drawn_from: Array  # (documents, subtopics): the probabilities of each document's last draw.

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
    """Count the tables of these assignments from scratch."""
    zeros = jnp.zeros((n_words, docs.allowed.shape[1]))
    n_vj = zeros.at[docs.words, subtopic[docs.doc]].add(docs.counts)
    return Tables(zeros[0].at[subtopic].add(1), n_vj, n_vj.sum(0))


def log_joint(docs: Documents, priors: Priors, state: State) -> Array:
    """Compute log P(words, labels, subtopics), with every parameter summed out."""
    d_j, n_vj, n_j = state.tables
    d_c = priors.label_has @ d_j
    labels = log_rising(priors.alpha, d_c).sum() - log_rising(priors.alpha.sum(), d_c.sum())
    subtopics = log_rising(priors.gamma, d_j).sum()
    subtopics -= log_rising(priors.label_has @ priors.gamma, d_c).sum()
    # Most cells of n_vj are empty and add nothing. So this sums over the documents' entries, each
    # of which adds its own share, count / cell, of its cell's term.
    cell = n_vj[docs.words, state.subtopic[docs.doc]]
    beta = priors.beta[docs.words] if priors.beta.ndim else priors.beta
    words = jnp.where(docs.counts > 0, docs.counts / cell * log_rising(beta, cell), 0).sum()
    return labels + subtopics + words - log_rising(total(priors.beta, len(n_vj)), n_j).sum()
