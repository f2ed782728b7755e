"""A topic model and its documents, in the form that every routine of this package is given."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Keywords(NamedTuple):
    """Entry i says that `weight[i]` is added to the prior of `word[i]` in `topic[i]`.

    The topics that have keywords come first.
    """

    topic: np.ndarray
    word: np.ndarray
    weight: np.ndarray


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
        ``noise_gamma``. For one that has a Gamma prior, this is where it starts.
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
    covariates : ndarray or None
        The design matrix, with a row for each document. Its first column is all ones.
    coefficient_scale : float
        The standard deviation of the Normal prior on each coefficient of those covariates.
    keywords : Keywords or None
        What keywords add to ``beta``.
    gamma_priors : mapping of str to (float, float)
        The shape and the rate of the Gamma prior on ``alpha`` or ``beta``, if it has one.
    """

    words: tuple[np.ndarray, np.ndarray]
    tags: tuple[np.ndarray, np.ndarray]
    priors: Mapping[str, ArrayLike]
    n_docs: int
    n_topics: int
    n_words: int
    n_tags: int
    by_topic: bool = False
    covariates: np.ndarray | None = None
    coefficient_scale: float = 1.0
    keywords: Keywords | None = None
    gamma_priors: Mapping[str, tuple[float, float]] = {}

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:
        """The parameters of the priors that are themselves inferred."""
        if self.covariates is None:
            return tuple(self.gamma_priors)
        return (*self.gamma_priors, "coefficient")

    @property
    def n_keyword_topics(self) -> int:
        """The number of topics that have keywords, and so keep their places."""
        return 0 if self.keywords is None else int(self.keywords.topic.max()) + 1

    def words_alone(self, alpha: ArrayLike, beta: ArrayLike) -> "Topics":
        """The problem with no tags and no hyperparameters, from which to start. Keywords stay.

        Parameters
        ----------
        alpha : array_like
            Its concentration for `doc_topic`.
        beta : array_like
            Its concentration for `topic_word`.

        Returns
        -------
        Topics
            The same words and sizes, under those priors.
        """
        no_tags = np.zeros(0, int)
        return Topics(
            words=self.words,
            tags=(no_tags, no_tags),
            priors={"alpha": alpha, "beta": beta, "gamma": 1.0},
            n_docs=self.n_docs,
            n_topics=self.n_topics,
            n_words=self.n_words,
            n_tags=0,
            keywords=self.keywords,
        )

    @property
    def relevance(self) -> str:
        """The name of NCTM's relevance parameter: ``"relevance"`` or ``"topic_relevance"``."""
        return "topic_relevance" if self.by_topic else "relevance"
