"""The discriminative expert: ridge regression of the labels on a document's words and themes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from inference.classifying.features import Features, Floats, Integers, one_hot
from inference.classifying.progress import Stage

PENALTY = 0.6  # on the sum of the squared coefficients
INTERCEPT_VARIANCE = 2.0  # the intercept's prior variance, where each coefficient's is 1


class Ridge(NamedTuple):
    """The coefficients of one linear regression for each class."""

    of_words: Floats  # (V, C)
    of_themes: Floats  # (themes, C)
    intercept: Floats  # (C,)

    def scores(self, features: Features) -> Floats:
        """(D, C) scores, which are near 1 for a document's class and near 0 for the others."""
        return features.tfidf @ self.of_words + features.themes @ self.of_themes + self.intercept


def fit(labeled: Features, labels: Integers, stage: Stage) -> Ridge:
    """Fit the regression to labeled documents.

    It solves the dual problem, (kernel + PENALTY * identity) @ dual = centered targets, by
    conjugate gradients. Those need only products with the kernel, so that matrix of documents by
    documents is never built.
    """
    targets = one_hot(labels, labels.max() + 1)
    class_shares = targets.mean(0)
    words = labeled.tfidf[:, np.unique(labeled.tfidf.indices)]
    themes = labeled.themes

    def multiply(flat_dual: Floats) -> Floats:
        stage.raise_if_stopped()
        dual = flat_dual.reshape(targets.shape)
        through_features = words @ (words.T @ dual) + themes @ (themes.T @ dual)
        return (through_features + INTERCEPT_VARIANCE * dual.sum(0) + PENALTY * dual).ravel()

    system = LinearOperator((targets.size, targets.size), multiply, dtype=float)
    solution, _ = cg(system, (targets - class_shares).ravel(), rtol=1e-5)
    dual = solution.reshape(targets.shape)
    return Ridge(
        of_words=labeled.tfidf.T @ dual,
        of_themes=themes.T @ dual,
        intercept=class_shares + INTERCEPT_VARIANCE * dual.sum(0),
    )
