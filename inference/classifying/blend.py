"""The classifier: its experts' scores, weighed by how well they predict held-out labels.

What comes out is NumPy arrays, and predicting needs no JAX.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import entr, log_softmax

from inference.backend.sparse_rows import CSR
from inference.classifying import accuracy
from inference.classifying.experts import Experts, Fold, Trained, cross_validated
from inference.classifying.features import Features, Floats, Integers, Space, space_of
from inference.classifying.generative import Learner
from inference.mixture.problem import UNLABELED

USUAL_BLEND = np.array([3.3, 0.65, 0.2, 8.0])  # in the order of `Experts`
EVENNESS_POWER = 5.0
PENALTY, SHARED_PENALTY = 1.0, 5.0


class Classifier(NamedTuple):
    """All that predicting needs."""

    space: Space
    experts: Experts
    blend: Floats  # the weight of each expert's scores

    def log_probability(self, rows: Features) -> Floats:
        """log P(label | document), as (D, C)."""
        return blended(self.experts.scores(rows), self.blend)


class Fitted(NamedTuple):
    classifier: Classifier
    accuracy: accuracy.Accuracy
    iterations: int
    # log P(label) of the training documents: by its fold for a labeled one, or NaN if it had none.
    of_training: Callable[[], Floats]


def blended(scores: Floats, blend: Floats) -> Floats:
    return log_softmax(scores @ blend, axis=1)


def fit(
    counts: CSR, labels: Integers, *, catch_all: int | None, smoothing: float, max_iter: int
) -> Fitted:
    """`labels` holds -1 or 0 to C - 1, each of the latter at least once. Some count is positive."""
    space = space_of(counts)
    features = space.features(counts)
    learner = Learner(features.damped, smoothing, max_iter)
    trained, folds = cross_validated(features, learner, labels, catch_all)
    blend = blend_weights(folds, labels, usual_blend(trained))
    classifier = Classifier(space, trained.experts, blend)
    held_out = np.full((len(labels), labels.max() + 1), np.nan)
    for fold in folds:
        held_out[fold.rows] = blended(fold.scores, blend)

    def of_training() -> Floats:
        rows, found = np.flatnonzero(labels == UNLABELED), held_out.copy()
        found[rows] = blended(trained.left_out(features, rows), blend)
        return found

    best = np.where(labels == UNLABELED, classifier.log_probability(features).argmax(1), labels)
    others = [(fold.rows, blended(fold.of_unlabeled, blend)) for fold in folds]
    estimate = accuracy.estimated(held_out, labels, np.bincount(best) / len(best), others)
    return Fitted(classifier, estimate, max(run.iterations for run in trained.runs), of_training)


def usual_blend(trained: Trained) -> Floats:
    """The weights before any label is held out. Even classes count as far as EM finds them so."""
    run = trained.runs[1]
    shares = np.bincount(run.owner, run.sizes) / run.sizes.sum()
    evenness = np.exp(entr(shares).sum()) / len(shares)
    return USUAL_BLEND * [evenness**EVENNESS_POWER, 1, 1, 1]


def blend_weights(folds: list[Fold], labels: Integers, usual: Floats) -> Floats:
    """The weights usual_m exp(u_m + g) that best predict the held-out labels.

    Minimizes their cross-entropy, plus penalties on each u_m^2 and on g^2.
    """
    if not folds:
        return usual
    scores = np.concatenate([fold.scores for fold in folds])
    right = np.arange(len(scores)), np.concatenate([labels[fold.rows] for fold in folds])
    penalty = np.append(np.full_like(usual, PENALTY), SHARED_PENALTY)

    def weights(point: Floats) -> Floats:
        return usual * np.exp(point[:-1] + point[-1])

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        log_p = blended(scores, weights(point))
        excess = np.einsum("dc,dcm->m", np.exp(log_p), scores) - scores[right].sum(0)
        slope = excess * weights(point)
        loss = -log_p[right].sum() + penalty @ point**2
        return loss, np.append(slope, slope.sum()) + 2 * penalty * point

    start = np.zeros_like(penalty)
    best = optimize.minimize(loss_and_gradient, start, jac=True, bounds=[(-20, 20)] * len(start))
    return weights(best.x)
