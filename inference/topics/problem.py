"""A topic model and its documents, in the form that every routine of this package is given."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Topics(NamedTuple):
    """A topic model's priors and sizes, together with its corpus as arrays.

    Attributes
    ----------
    words : tuple of two ndarrays
        The document and the word id of each word token, sorted by document.
    tags : tuple of two ndarrays
        The document and the tag id of each tag occurrence. Gibbs sampling needs them sorted by
        document, and EM takes them in any order. Only documents that have words may have tags.
    priors : mapping of str to array_like
        The concentrations ``alpha``, ``beta`` and ``gamma`` and, in NCTM, ``eta`` and
        ``noise_gamma``.
    n_docs : int
        The number of documents.
    n_topics : int
        The number of topics.
    n_words : int
        The number of distinct words.
    n_tags : int
        The number of distinct tags.
    by_topic : bool
        Whether each topic has a relevance of its own, in NCTM.
    """

    words: tuple[np.ndarray, np.ndarray]
    tags: tuple[np.ndarray, np.ndarray]
    priors: Mapping[str, ArrayLike]
    n_docs: int
    n_topics: int
    n_words: int
    n_tags: int
    by_topic: bool = False

    @property
    def relevance(self) -> str:
        """The name of NCTM's relevance parameter: ``"relevance"`` or ``"topic_relevance"``."""
        return "topic_relevance" if self.by_topic else "relevance"
