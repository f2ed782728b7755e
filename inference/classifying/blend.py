"""The classifier: a sum of its experts' scores, weighted by how well they predict held-out labels.

A fitted classifier holds only NumPy arrays, and predicting needs no JAX.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import entr, log_softmax

from inference.backend.sparse_rows import CSR
from inference.classifying import accuracy, folding
from inference.classifying.experts import Experts, Fold, Trained, cross_validate
from inference.classifying.features import Features, Floats, Integers, Space, fit_space
from inference.classifying.generative import EMRunner
from inference.classifying.keywords import Keywords, with_stand_ins
from inference.classifying.progress import OnProgress, Stage, ignore_progress
from inference.mixture.problem import UNLABELED

PRIOR_WEIGHTS = np.array([3.3, 0.65, 0.2, 8.0])  # of the experts, in the order of `Experts`
KEYWORD_WEIGHT = 3.0  # what a keyword adds to the log odds of its class
ENCODER_WEIGHTS = np.array([0.8, 6.0])  # of the regression on vectors, and of their centers
WORDS_BESIDE_ENCODER = 0.35  # the factor on the first four weights, if there is an encoder
EVENNESS_POWER = 5.0  # how fast the first weight falls as the classes' sizes grow unequal
PENALTY = 1.0  # on the square of the log factor by which one weight leaves its prior value
SHARED_PENALTY = 5.0  # on the square of the log factor that all the weights share
MAX_LOG_FACTOR = 20  # bounds the optimizer's search, in both directions


class Classifier(NamedTuple):
    """Everything that predicting needs.

    Saved files name each array by its path of fields, such as "experts.ridge.intercept", so the
    fields of this class and of those within it must keep their names.
    """

    space: Space
    experts: Experts
    blend: Floats  # the weight of each expert's scores

    def log_probability(self, features: Features) -> Floats:
        """log P(class | document), as (D, C)."""
        return blended(self.experts.scores(features), self.blend)


class Fitted(NamedTuple):
    """A classifier, with what fitting it found out about the training documents."""

    classifier: Classifier
    accuracy: accuracy.Accuracy
    trained: Trained
    features: Features
    labels: Integers
    taught: Integers  # the labels, with those that keywords stood in for
    cross_validated: Floats  # (D, C) log probabilities from the folds; NaN outside every fold

    @property
    def iterations(self) -> int:
        """The number of iterations in the longer run of EM."""
        return max(self.trained.even_run.iterations, self.trained.learned_run.iterations)

    def held_out_log_probability(self, on_progress: OnProgress = ignore_progress) -> Floats:
        """log P(class | document) of each training document as if it were new, as (D, C).

        A document that taught a class is judged by its fold. A labeled one has NaN if it was in
        none. Any other is judged without its own counts.
        """
        rows = np.flatnonzero((self.labels == UNLABELED) & np.isnan(self.cross_validated[:, 0]))
        stage = Stage("predicting the unlabeled rows", len(rows), on_progress)
        scores = self.trained.leave_one_out_scores(self.features, rows, stage.advance)
        log_p = self.cross_validated.copy()
        log_p[rows] = blended(scores, self.classifier.blend)
        return log_p


def blended(scores: Floats, weights: Floats) -> Floats:
    """Turn (D, C, experts) scores into (D, C) log probabilities."""
    return log_softmax(scores @ weights, axis=1)


def fit(
    counts: CSR,
    labels: Integers,
    *,
    catch_all: int | None,
    smoothing: float,
    max_iter: int,
    keywords: Keywords | None = None,
    vectors: Floats | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Fitted:
    """Fit the classifier to (D, V) counts, of which at least one must be positive.

    `labels` holds -1 for an unlabeled document, and otherwise a class from 0 to C - 1. Each class
    must occur, or have an unlabeled document with its `keywords` alone. `vectors` are an encoder's,
    as (D, E). `on_progress` may be called from other threads, but from one at a time.
    """
    stage = Stage("computing features", 3, on_progress)
    space = fit_space(counts, keywords, vectors)
    stage.advance()
    features = space.features(counts, vectors)
    stage.advance()
    runner = EMRunner(features.damped, smoothing, max_iter)
    stage.advance()

    taught = with_stand_ins(labels, features.hints)
    trained, folds = cross_validate(features, runner, labels, taught, catch_all, on_progress)

    stage = Stage("calibrating and estimating accuracy", 2, on_progress)
    real_folds = _without_stand_ins(folds, labels)
    weights = fit_weights(real_folds, labels, prior_weights(trained, keywords is not None))
    classifier = Classifier(space, trained.experts, weights)
    stage.advance()

    cross_validated = np.full((len(labels), taught.max() + 1), np.nan)
    for fold in folds:
        cross_validated[fold.rows] = blended(fold.scores, weights)
    predicted = classifier.log_probability(features).argmax(1)
    class_shares = np.bincount(np.where(taught == UNLABELED, predicted, taught)) / len(labels)
    samples = [(fold.rows, blended(fold.unlabeled_scores, weights)) for fold in real_folds]
    estimate = accuracy.estimate(
        cross_validated,
        labels,
        class_shares,
        samples,
        may_lack_classes=folding.are_few_and_random(taught),
    )
    stage.advance()
    return Fitted(classifier, estimate, trained, features, labels, taught, cross_validated)


def _without_stand_ins(folds: list[Fold], labels: Integers) -> list[Fold]:
    """The folds' real labels. To agree with a keyword says nothing about being right."""
    real_folds = []
    for fold in folds:
        is_real = labels[fold.rows] != UNLABELED
        if is_real.any():
            real_folds.append(fold._replace(rows=fold.rows[is_real], scores=fold.scores[is_real]))
    return real_folds


def prior_weights(trained: Trained, has_keywords: bool) -> Floats:
    """The experts' weights before any held-out label is seen.

    The expert that assumes equal class sizes counts for less, the more unequal the sizes that the
    other run of EM learned. Their evenness is the effective number of classes over the real one.
    """
    run = trained.learned_run
    class_shares = np.bincount(run.component_class, run.sizes) / run.sizes.sum()
    evenness = np.exp(entr(class_shares).sum()) / len(class_shares)
    of_words = PRIOR_WEIGHTS * [evenness**EVENNESS_POWER, 1, 1, 1]
    of_keywords = [KEYWORD_WEIGHT] if has_keywords else []
    if trained.experts.encoded is None:
        return np.concatenate([of_words, of_keywords])
    return np.concatenate([WORDS_BESIDE_ENCODER * of_words, of_keywords, ENCODER_WEIGHTS])


def fit_weights(folds: list[Fold], labels: Integers, prior: Floats) -> Floats:
    """The experts' weights that best predict the held-out labels.

    Expert m has the weight prior_m exp(u_m + g). The log factors u_m and g minimize the labels'
    cross-entropy, plus penalties on each u_m^2 and on g^2.
    """
    if not folds:
        return prior
    scores = np.concatenate([fold.scores for fold in folds])
    truth = np.concatenate([labels[fold.rows] for fold in folds])
    rows = np.arange(len(truth))
    penalty = np.append(np.full_like(prior, PENALTY), SHARED_PENALTY)

    def weights_at(log_factors: Floats) -> Floats:
        return prior * np.exp(log_factors[:-1] + log_factors[-1])  # g comes last

    def loss_and_gradient(log_factors: Floats) -> tuple[float, Floats]:
        weights = weights_at(log_factors)
        log_p = blended(scores, weights)
        loss = -log_p[rows, truth].sum() + penalty @ log_factors**2
        expected_scores = np.einsum("dc,dcm->m", np.exp(log_p), scores)
        slope = (expected_scores - scores[rows, truth].sum(0)) * weights
        return loss, np.append(slope, slope.sum()) + 2 * penalty * log_factors

    start = np.zeros_like(penalty)
    bounds = [(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)] * len(start)
    best = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds)
    return weights_at(best.x)
