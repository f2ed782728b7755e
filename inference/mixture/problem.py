"""A mixture model and its documents as arrays: the input of every routine in this package.

There are D documents, V words, C labels and J subtopics. The multinomial mixture is the case of
one subtopic for each label.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from inference.backend.sparse_rows import CSR

UNLABELED = -1  # The label number of a document that has no label.


class Parameters(NamedTuple):
    """The mixture's three tables, in JAX or NumPy arrays. They hold probabilities or counts."""

    label_weight: PyTree  # (C,)
    subtopic_weight: PyTree  # (J,): P(subtopic | its label)
    subtopic_word: PyTree  # (J, V)


class Priors(NamedTuple):
    """Dirichlet concentrations, each a scalar or a vector."""

    alpha: PyTree  # of label_weight; (C,)
    beta: PyTree  # of subtopic_word; (V,)
    gamma: PyTree  # of subtopic_weight; (J,)


class Mixture(NamedTuple):
    """A mixture model and its documents, as the Gibbs samplers and EM read them.

    Attributes
    ----------
    counts : sparse matrix of shape (documents, words)
        The word counts, which may be fractional.
    labels : numpy.ndarray of shape (documents,)
        Each document's label number, or `UNLABELED`.
    subtopic_label : numpy.ndarray of shape (subtopics,)
        The label that each subtopic belongs to. Every label has at least one subtopic.
    priors : Priors
        The Dirichlet concentrations.
    site : str
        The name of the documents' assignments. It is "subtopic", or "label" in the multinomial
        mixture, whose variables have other names too.
    """

    counts: CSR
    labels: np.ndarray
    subtopic_label: np.ndarray
    priors: Priors
    site: str = "subtopic"

    @property
    def label_has(self) -> np.ndarray:
        """A Boolean (labels, subtopics) matrix that is true where the label has the subtopic."""
        return np.arange(self.subtopic_label.max() + 1)[:, None] == self.subtopic_label

    @property
    def allowed(self) -> np.ndarray:
        """A Boolean (documents, subtopics) matrix: true where the document's label allows it."""
        return (self.labels[:, None] == UNLABELED) | (self.labels[:, None] == self.subtopic_label)

    def to_variables(self, tables: Parameters) -> dict[str, PyTree]:
        """Convert the three tables to the model's variables.

        Parameters
        ----------
        tables : Parameters
            Probabilities or counts.

        Returns
        -------
        dict of str to array
            `label_weight` and `label_word` for the multinomial mixture. Otherwise `label_weight`,
            `label_subtopic` and `subtopic_word`.
        """
        labels, subtopics, words = tables
        if self.site == "label":
            return {"label_weight": labels, "label_word": words}
        by_label = self.label_has * np.asarray(subtopics)
        return {"label_weight": labels, "label_subtopic": by_label, "subtopic_word": words}

    def to_tables(self, variables: Mapping[str, PyTree]) -> Parameters:
        """Convert the model's variables to the three tables.

        Parameters
        ----------
        variables : mapping of str to array
            The variables, with the names that `to_variables` gives. They must be probabilities.

        Returns
        -------
        Parameters
            The tables. In the multinomial mixture, every `subtopic_weight` is 1.
        """
        labels = variables["label_weight"]
        if self.site == "label":
            return Parameters(labels, np.ones(len(labels)), variables["label_word"])
        subtopics = np.asarray(variables["label_subtopic"]).sum(0)
        return Parameters(labels, subtopics, variables["subtopic_word"])
