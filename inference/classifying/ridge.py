"""The discriminative expert: ridge regression of the labels on a document's words and themes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from inference.classifying.features import Features, Floats, Integers

PENALTY, INTERCEPT_VARIANCE = 0.6, 2.0


class Ridge(NamedTuple):
    of_words: Floats  # (V, C)
    of_themes: Floats  # (themes, C)
    intercept: Floats

    def scores(self, rows: Features) -> Floats:
        """Near 1 for a document's label, and near 0 for the others."""
        return rows.tfidf @ self.of_words + rows.themes @ self.of_themes + self.intercept


def fit(labeled: Features, labels: Integers) -> Ridge:
    """By conjugate gradients on the dual, which needs no matrix of documents by documents."""
    targets = np.equal.outer(labels, np.arange(labels.max() + 1)).astype(float)
    words, themes = labeled.tfidf[:, np.unique(labeled.tfidf.indices)], labeled.themes

    def times_kernel(flat: Floats) -> Floats:
        dual = flat.reshape(targets.shape)
        alike = words @ (words.T @ dual) + themes @ (themes.T @ dual)
        return (alike + INTERCEPT_VARIANCE * dual.sum(0) + PENALTY * dual).ravel()

    kernel = LinearOperator((targets.size, targets.size), times_kernel, dtype=float)
    dual = cg(kernel, (targets - targets.mean(0)).ravel(), rtol=1e-5)[0].reshape(targets.shape)
    intercept = targets.mean(0) + INTERCEPT_VARIANCE * dual.sum(0)
    return Ridge(labeled.tfidf.T @ dual, themes.T @ dual, intercept)
