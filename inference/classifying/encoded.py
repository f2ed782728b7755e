"""The two experts that read an encoder's vectors: logistic regression, and the classes' centers.

The regression learns from the labels alone. The centers start from its guesses, and then move to
the middle of the unlabeled documents that are nearest to them.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from inference.classifying.features import Floats, Integers, one_hot
from inference.classifying.progress import Stage
from inference.mixture.problem import UNLABELED

PENALTY = 0.01  # on the sum of the squared coefficients, for vectors of length 1
MAX_ITERATIONS = 200  # of the regression's optimizer

CENTER_ROUNDS = 3  # With more, the centers drift from the classes to the corpus's own clusters.
CENTER_INVERSE_TEMPERATURE = 20.0  # turns cosines into probabilities
LABELED_WEIGHT = 5.0  # what a labeled document counts for in its center

_TINY = 1e-12


class Encoded(NamedTuple):
    """The fitted experts, for vectors with E entries."""

    coefficients: Floats  # (E, C)
    intercept: Floats  # (C,)
    totals: Floats  # (E, C): the weighted sum of each class's vectors, which points at its center

    def log_probability(self, vectors: Floats) -> Floats:
        """The regression's log P(class | document), as (D, C)."""
        return log_softmax(vectors @ self.coefficients + self.intercept, axis=1)

    def cosines(self, vectors: Floats, own: Floats | float = 0.0) -> Floats:
        """Each document's cosine with each center, without the weight `own` that it has in it."""
        products = vectors @ self.totals
        squared_lengths = (self.totals**2).sum(0) - 2 * own * products + own**2
        return (products - own) / np.sqrt(np.maximum(squared_lengths, _TINY))


def fit(vectors: Floats, labels: Integers, stage: Stage) -> tuple[Encoded, Floats]:
    """Fit both experts. Also return the (D, C) weights with which the documents are in `totals`."""
    is_labeled = labels != UNLABELED
    targets = one_hot(labels[is_labeled], labels.max() + 1)
    coefficients, intercept = _regression(vectors[is_labeled], targets, stage)
    guesses = softmax(vectors @ coefficients + intercept, axis=1)
    for _ in range(CENTER_ROUNDS):
        stage.raise_if_stopped()
        weights = guesses
        weights[is_labeled] = LABELED_WEIGHT * targets
        encoded = Encoded(coefficients, intercept, vectors.T @ weights)
        guesses = softmax(CENTER_INVERSE_TEMPERATURE * encoded.cosines(vectors), axis=1)
    return encoded, weights


def _regression(vectors: Floats, targets: Floats, stage: Stage) -> tuple[Floats, Floats]:
    """The coefficients and the intercept of a multinomial logistic regression."""
    inputs = np.column_stack([vectors, np.ones(len(vectors))])
    shape = inputs.shape[1], targets.shape[1]

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        stage.raise_if_stopped()
        log_p = log_softmax(inputs @ flat.reshape(shape), axis=1)
        gradient = inputs.T @ (np.exp(log_p) - targets)
        loss = PENALTY * flat @ flat - np.vdot(log_p, targets)
        return loss, gradient.ravel() + 2 * PENALTY * flat

    start = np.zeros(shape).ravel()
    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    best = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    weights = best.x.reshape(shape)
    return weights[:-1], weights[-1]
