"""Keywords, which stand in for missing labels, and also speak for their class in any text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from inference.backend.sparse_rows import CSR
from inference.mixture.problem import UNLABELED

# Keywords bring a class up to this many rows to learn from. More would add little, and would drown
# the real labels, which are more to be trusted.
ROWS_PER_CLASS = 50

# Nor do they give a class more than this many times the rows that the poorer classes can have,
# since it would then claim nearly every document. One rare keyword among many does not set a limit.
MAX_IMBALANCE = 2
POORER_CLASSES = 0.25  # as a quantile


class Keywords(NamedTuple):
    """Each class's keywords. One may be a phrase, which a document has if it has all its words."""

    words: NDArray[np.integer]  # the words of all the phrases, as columns of the counts
    phrase: NDArray[np.integer]  # the number of the phrase that each of those belongs to
    of_class: NDArray[np.bool_]  # (phrases, C): the class of each phrase

    def phrases_in(self, counts: CSR) -> sparse.csr_array:
        """Whether each document has each phrase, as (D, phrases)."""
        n_words = np.bincount(self.phrase)
        has_word = sparse.csr_array(counts[:, self.words] > 0, dtype=int)
        found = has_word @ self._in_phrase()
        found.data = (found.data == n_words[found.indices]).astype(int)
        return found

    def hints(self, counts: CSR) -> NDArray[np.float64]:
        """1 where a document has a keyword of a class, and otherwise 0, as (D, C)."""
        return (self.phrases_in(counts) @ self.of_class > 0).astype(float)

    def words_for(self, counts: CSR, classes: NDArray[np.integer]) -> sparse.csr_array:
        """Each word's share in its document's hint for that document's class, as (D, V)."""
        of_own_class = self.phrases_in(counts).multiply(self.of_class.T[classes])
        doc, entry = sparse.csr_array(of_own_class @ self._in_phrase().T).nonzero()
        share = 1 / np.bincount(doc, minlength=1)[doc]
        return sparse.csr_array((share, (doc, self.words[entry])), shape=counts.shape)

    def _in_phrase(self) -> sparse.csr_array:
        """The matrix that adds up the words of each phrase."""
        entries = np.arange(len(self.words))
        return sparse.csr_array((np.ones(len(entries), int), (entries, self.phrase)))


def with_stand_ins(labels: NDArray[np.integer], hints: NDArray[np.float64]) -> NDArray[np.integer]:
    """The labels, and a class for some unlabeled rows that have that class's keywords alone."""
    taught = labels.copy()
    is_clear = (labels == UNLABELED) & (hints.sum(1) == 1)
    rng = np.random.default_rng(0)
    if not is_clear.any():
        return taught
    n_labeled = np.bincount(labels[labels != UNLABELED], minlength=hints.shape[1])
    n_available = n_labeled + np.count_nonzero(hints[is_clear], axis=0)
    of_poorer_classes = int(np.quantile(n_available, POORER_CLASSES, method="lower"))
    rows_per_class = min(ROWS_PER_CLASS, MAX_IMBALANCE * max(of_poorer_classes, 1))
    for label, has_keyword in enumerate(hints.T > 0):
        n_wanted = max(rows_per_class - n_labeled[label], 0)
        taught[rng.permutation(np.flatnonzero(is_clear & has_keyword))[:n_wanted]] = label
    return taught
