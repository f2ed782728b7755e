"""The four experts, trained together, and what they say of labels that they never saw."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from inference.backend.devices import cores
from inference.classifying import generative, ridge
from inference.classifying.features import Features, Floats, Integers
from inference.classifying.generative import Components, Learner, Manner, Run
from inference.mixture.problem import UNLABELED

FOLDS = 5
GUESS_SHARPNESS = 10.0  # from ridge's scores to the probabilities that EM starts with
EVEN_SHARPNESS = 0.5
SOFTNESS = 0.25  # log odds beyond this count by their logarithm
COMPARED = 200  # unlabeled documents that each fold scores too
NEVER = -1  # the fold of a document that is not held out


class Experts(NamedTuple):
    even: Components  # EM for classes of like size
    learned: Components  # EM that learns their sizes
    bayes: Components
    ridge: ridge.Ridge

    def scores(self, rows: Features) -> Floats:
        """(D, C, experts)."""
        return _side_by_side([expert.scores(rows) for expert in self])


def softened(log_p: Floats) -> Floats:
    """A mixture takes a text's words to be independent, so its large log odds say little more."""
    return -SOFTNESS * np.log1p((log_p.max(axis=1, keepdims=True) - log_p) / SOFTNESS)


def _side_by_side(scores: list[Floats]) -> Floats:
    return np.stack([*map(softened, scores[:-1]), scores[-1]], axis=-1)


class Trained(NamedTuple):
    experts: Experts
    runs: tuple[Run, Run]

    def left_out(self, features: Features, rows: Integers) -> Floats:
        """The scores of unlabeled training documents, as if they were new."""
        by_em = [run.left_out(features, rows) for run in self.runs]
        return _side_by_side(by_em + [e.scores(features.of(rows)) for e in self.experts[2:]])


class Fold(NamedTuple):
    """What experts that were trained without some labels say."""

    rows: Integers
    scores: Floats  # of those rows
    of_unlabeled: Floats  # of a sample


def train(features: Features, learner: Learner, labels: Integers, catch_all: int | None) -> Trained:
    known = np.flatnonzero(labels != UNLABELED)
    labeled = features.of(known), labels[known]
    regression = ridge.fit(*labeled)
    guesses = softmax(GUESS_SHARPNESS * regression.scores(features), axis=1)
    start = generative.start(labels, guesses, catch_all)
    even = learner.run(labels, *start, Manner(False, catch_all is None, EVEN_SHARPNESS))
    learned = learner.run(labels, *start, Manner(True, False, 1.0))
    experts = Experts(even.model, learned.model, generative.supervised(*labeled), regression)
    return Trained(experts, (even, learned))


def dealt(labels: Integers) -> Integers:
    """Each document's fold, with every class spread evenly. A class's only label is in none."""
    known = np.flatnonzero(labels != UNLABELED)
    known = known[np.bincount(labels[known])[labels[known]] > 1]
    known = np.random.default_rng(0).permutation(known)
    fold = np.full(len(labels), NEVER)
    fold[known[np.argsort(labels[known], kind="stable")]] = np.arange(len(known)) % FOLDS
    return fold


def cross_validated(
    features: Features, learner: Learner, labels: Integers, catch_all: int | None
) -> tuple[Trained, list[Fold]]:
    """Train on all labels, and again without each fold's.

    To subtract a labeled document's counts would not do: it has drawn its neighbors to its class.
    """
    fold = dealt(labels)
    sample = np.random.default_rng(0).permutation(np.flatnonzero(labels == UNLABELED))[:COMPARED]

    def without(number: int) -> Fold:
        rows = np.flatnonzero(fold == number)
        trained = train(features, learner, np.where(fold == number, UNLABELED, labels), catch_all)
        return Fold(rows, trained.left_out(features, rows), trained.left_out(features, sample))

    with ThreadPoolExecutor(min(cores(), FOLDS + 1)) as pool:
        whole = pool.submit(train, features, learner, labels, catch_all)
        folds = list(pool.map(without, range(fold.max() + 1)))
    return whole.result(), folds
