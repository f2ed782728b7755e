"""The three views of a document that the classifier's experts take."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from inference.backend.sparse_rows import CSR

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer]

LONGEST_MEAN_LENGTH = 20.0
THEMES = 150


class Features(NamedTuple):
    damped: CSR  # log(1 + count), as long as a short text
    tfidf: CSR  # of length 1
    themes: Floats  # TF-IDF along the corpus's main directions, of length 1
    theme_scale: Floats  # (D,): what brought it to that length

    def of(self, rows: np.ndarray) -> "Features":
        return Features(*(view[rows] for view in self))


class Space(NamedTuple):
    """What all the documents say of the words, labeled or not."""

    words: Integers  # the columns that they use; the others are skipped
    scale: float
    idf: Floats
    basis: NDArray[np.float32]  # (V, themes)

    def features(self, counts: CSR) -> Features:
        logs = sparse.csr_array(counts[:, self.words]).log1p()
        tfidf = unit_rows(logs @ sparse.diags_array(self.idf))
        themes = (tfidf.astype(np.float32) @ self.basis).astype(float)
        # A row that the themes miss is left short, or rounding errors would become its themes.
        scale = 1 / np.maximum(np.linalg.norm(themes, axis=1), 1e-3)
        return Features(self.scale * unit_rows(logs), tfidf, themes * scale[:, None], scale)


def space_of(counts: CSR) -> Space:
    """Some count must be positive."""
    words = np.unique(counts.indices)
    counts = sparse.csr_array(counts[:, words])
    # An entry below 1, as in TF-IDF, still stands for a word that occurred.
    n_tokens, n_docs = np.maximum(counts.data, 1).sum(), np.count_nonzero(np.diff(counts.indptr))
    scale = min(n_tokens, LONGEST_MEAN_LENGTH * n_docs) / unit_rows(counts.log1p()).sum()
    idf = 1 + np.log((1 + n_docs) / (1 + np.bincount(counts.indices)))
    tfidf = unit_rows(counts.log1p() @ sparse.diags_array(idf)).astype(np.float32)
    _, strength, directions = randomized_svd(tfidf, THEMES, n_iter=3, random_state=0)
    return Space(words, scale, idf, np.ascontiguousarray(directions.T * np.sqrt(strength)))


def unit_rows(matrix: CSR) -> sparse.csr_array:
    """Each row that is not empty, scaled to Euclidean length 1."""
    scaled = sparse.csr_array(matrix, dtype=float, copy=True)
    length = np.sqrt(scaled.power(2).sum(axis=1))
    scaled.data /= np.repeat(np.where(length > 0, length, 1), np.diff(scaled.indptr))
    return scaled
