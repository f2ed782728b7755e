"""The views of a document that the classifier's experts take.

They are damped counts, TF-IDF, and "themes": the coordinates of the TF-IDF vector along the
corpus's main singular directions, as in latent semantic analysis. There may also be hints from
keywords, and the vectors of an encoder.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from inference.backend.sparse_rows import CSR
from inference.classifying.keywords import Keywords

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer]

MAX_MEAN_LENGTH = 20.0  # words that an average document counts for, in the damped counts
N_THEMES = 150
# A shorter vector of themes is left short, or its rounding errors would be scaled up into themes.
MIN_THEME_LENGTH = 1e-3


class Features(NamedTuple):
    """The views of some documents, with a row for each document."""

    damped: CSR  # log(1 + count), scaled to the length of a short text
    tfidf: CSR  # of Euclidean length 1
    themes: Floats  # (D, themes), of Euclidean length 1
    theme_scale: Floats  # (D,): the factor that brought the themes to that length
    hints: Floats  # (D, C): 1 where the document has a keyword of the class; or (D, 0)
    vectors: Floats  # (D, E): the encoder's, centered and of Euclidean length 1; or (D, 0)

    def take(self, rows: np.ndarray) -> "Features":
        """The features of these documents alone."""
        return Features(*(view[rows] for view in self))


class Space(NamedTuple):
    """The map from counts to features. It is learned from all documents, labeled or not."""

    words: Integers  # the columns that the training documents use; the others are skipped
    scale: float  # the Euclidean length of each document's damped counts
    idf: Floats  # (V,)
    basis: NDArray[np.float32]  # (V, themes)
    keywords: Keywords | None = None  # whose words are numbered by their place in `words`
    mean_vector: Floats | None = None  # of the encoder's vectors, if there is an encoder

    def features(self, counts: CSR, vectors: Floats | None = None) -> Features:
        """The views of some documents. Without their `vectors`, only their words can be scored."""
        absent = np.zeros((counts.shape[0], 0))
        if vectors is None or self.mean_vector is None:
            vectors = absent
        else:
            vectors = normalize(vectors - self.mean_vector)
        log_counts = sparse.csr_array(counts[:, self.words]).log1p()
        tfidf = unit_rows(log_counts @ sparse.diags_array(self.idf))
        themes = (tfidf.astype(np.float32) @ self.basis).astype(float)
        theme_scale = 1 / np.maximum(np.linalg.norm(themes, axis=1), MIN_THEME_LENGTH)
        return Features(
            damped=self.scale * unit_rows(log_counts),
            tfidf=tfidf,
            themes=themes * theme_scale[:, None],
            theme_scale=theme_scale,
            hints=absent if self.keywords is None else self.keywords.hints(log_counts),
            vectors=vectors,
        )


def fit_space(
    counts: CSR, keywords: Keywords | None = None, vectors: Floats | None = None
) -> Space:
    """Learn the map to features from (D, V) counts, of which at least one must be positive.

    Every word of the `keywords` must occur.
    """
    words = np.unique(counts.indices)
    if keywords is not None:
        keywords = keywords._replace(words=np.searchsorted(words, keywords.words))
    counts = sparse.csr_array(counts[:, words])
    # An entry below 1, as in TF-IDF, still stands for a word that occurred.
    n_tokens = np.maximum(counts.data, 1).sum()
    n_docs = np.count_nonzero(np.diff(counts.indptr))  # that are not empty
    scale = min(n_tokens, MAX_MEAN_LENGTH * n_docs) / unit_rows(counts.log1p()).sum()
    idf = 1 + np.log((1 + n_docs) / (1 + np.bincount(counts.indices)))
    tfidf = unit_rows(counts.log1p() @ sparse.diags_array(idf)).astype(np.float32)
    _, singular_values, directions = randomized_svd(tfidf, N_THEMES, n_iter=3, random_state=0)
    basis = np.ascontiguousarray(directions.T * np.sqrt(singular_values))
    return Space(words, scale, idf, basis, keywords, None if vectors is None else vectors.mean(0))


def unit_rows(matrix: CSR) -> sparse.csr_array:
    """A copy in which each row that is not empty has Euclidean length 1."""
    scaled = sparse.csr_array(matrix, dtype=float, copy=True)
    length = np.sqrt(scaled.power(2).sum(axis=1))
    scaled.data /= np.repeat(np.where(length > 0, length, 1), np.diff(scaled.indptr))
    return scaled


def one_hot(indices: Integers, n_columns: int) -> Floats:
    """A row for each index, with 1 in that column and 0 in the others."""
    return np.equal.outer(indices, np.arange(n_columns)).astype(float)
