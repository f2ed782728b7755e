"""A mixture and its documents, as every routine of the family is given them.

There are D documents, V words, C labels and J subtopics. The multinomial mixture is the case of
one subtopic for each label.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from inference.backend.sparse_rows import CSR

UNLABELED = -1


class Parameters(NamedTuple):
    """The three tables, of probabilities or of counts, in JAX or NumPy arrays."""

    label_weight: PyTree  # (C,)
    subtopic_weight: PyTree  # (J,): P(subtopic | its label)
    subtopic_word: PyTree  # (J, V)


class Priors(NamedTuple):
    """Dirichlet concentrations, each a scalar or a vector."""

    alpha: PyTree  # of label_weight; (C,)
    beta: PyTree  # of subtopic_word; (V,)
    gamma: PyTree  # of subtopic_weight; (J,)


class Mixture(NamedTuple):
    """Every label has at least one subtopic."""

    counts: CSR  # (D, V), which may be fractional
    labels: np.ndarray  # (D,), or UNLABELED
    subtopic_label: np.ndarray  # (J,)
    priors: Priors
    site: str = "subtopic"  # "label" in the multinomial mixture, whose variables have other names

    @property
    def label_has(self) -> np.ndarray:
        """Which label has which subtopic: (C, J)."""
        return np.arange(self.subtopic_label.max() + 1)[:, None] == self.subtopic_label

    @property
    def allowed(self) -> np.ndarray:
        """The subtopics that each document's label allows: (D, J)."""
        return (self.labels[:, None] == UNLABELED) | (self.labels[:, None] == self.subtopic_label)

    def named(self, tables: Parameters) -> dict[str, PyTree]:
        """The tables, as the model's variables."""
        labels, subtopics, words = tables
        if self.site == "label":
            return {"label_weight": labels, "label_word": words}
        by_label = self.label_has * np.asarray(subtopics)
        return {"label_weight": labels, "label_subtopic": by_label, "subtopic_word": words}

    def unnamed(self, variables: Mapping[str, PyTree]) -> Parameters:
        """The reverse, for probabilities."""
        labels = variables["label_weight"]
        if self.site == "label":
            return Parameters(labels, np.ones(len(labels)), variables["label_word"])
        subtopics = np.asarray(variables["label_subtopic"]).sum(0)
        return Parameters(labels, subtopics, variables["subtopic_word"])
