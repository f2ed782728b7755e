"""A topic model and its documents, as every routine of the family is given them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Topics(NamedTuple):
    """Words and tags are each (document, id) arrays. Only documents with words have tags."""

    words: tuple[np.ndarray, np.ndarray]  # sorted by document
    tags: tuple[np.ndarray, np.ndarray]  # likewise for Gibbs; in any order for EM
    priors: Mapping[str, ArrayLike]  # alpha, beta, gamma and, in NCTM, eta and noise_gamma
    n_docs: int
    n_topics: int
    n_words: int
    n_tags: int
    by_topic: bool = False  # whether each topic has a relevance of its own

    @property
    def relevance(self) -> str:
        """The name of NCTM's relevance parameter."""
        return "topic_relevance" if self.by_topic else "relevance"
