"""Training the experts, and scoring by cross-validation the labels that they never saw.

An expert is a simple classifier that gives each document a score for each class. Four read its
words. Keywords add one more, and an encoder two, whose scores follow in that order.
"""

from collections.abc import Callable
from concurrent.futures import Future, as_completed
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from inference.backend.threads import Threads, cores
from inference.classifying import encoded, folding, generative, ridge
from inference.classifying.encoded import Encoded
from inference.classifying.features import Features, Floats, Integers
from inference.classifying.generative import Components, EMResult, EMRunner, EMSettings
from inference.classifying.progress import OnProgress, Stage
from inference.mixture.problem import UNLABELED

GUESS_INVERSE_TEMPERATURE = 10.0  # turns the regression's scores into EM's first probabilities
EVEN_INVERSE_TEMPERATURE = 0.5  # of the E-step, in the run of EM with equal class sizes
SOFTENING_SCALE = 0.25  # a mixture's log odds beyond this count by their logarithm
UNLABELED_SAMPLE_SIZE = 200  # documents that each fold also scores, to compare with its own
LEAVE_ONE_OUT_BATCH_ROWS = 10_000  # between two reports of progress, or two chances to stop


class Experts(NamedTuple):
    """The experts that are trained. The first three are mixtures of multinomials."""

    even: Components  # fitted by EM, with classes of equal size
    learned: Components  # fitted by EM, which learns the classes' sizes
    bayes: Components  # naive Bayes, from the labeled documents alone
    ridge: ridge.Ridge
    encoded: Encoded | None = None

    def scores(self, features: Features) -> Floats:
        """Each expert's score of each class for each document, as (D, C, experts)."""
        by_mixtures = [mixture.scores(features) for mixture in self.mixtures]
        return self.stacked(by_mixtures, features)

    def stacked(
        self, by_mixtures: list[Floats], features: Features, own: Floats | float = 0.0
    ) -> Floats:
        """Soften the mixtures' scores, and stack the other experts' with them.

        `own` has the weights with which these documents are in the encoder's centers.
        """
        scores = [*map(softened, by_mixtures), self.ridge.scores(features)]
        if features.hints.shape[1]:
            scores.append(features.hints)
        if self.encoded is not None:
            scores.append(self.encoded.log_probability(features.vectors))
            scores.append(self.encoded.cosines(features.vectors, own))
        return np.stack(scores, axis=-1)

    @property
    def mixtures(self) -> tuple[Components, Components, Components]:
        return self.even, self.learned, self.bayes


def softened(log_p: Floats) -> Floats:
    """Shrink a mixture's log odds against each document's best class, the large ones most.

    A mixture takes a text's words to be independent, so its large log odds are overstated.
    """
    log_odds = log_p.max(axis=1, keepdims=True) - log_p
    return -SOFTENING_SCALE * np.log1p(log_odds / SOFTENING_SCALE)


class Trained(NamedTuple):
    """The experts, with the two runs of EM, which know what each training document added."""

    experts: Experts
    even_run: EMResult
    learned_run: EMResult
    center_weights: Floats | None  # (D, C): what each document adds to the encoder's centers

    def leave_one_out_scores(
        self, features: Features, rows: Integers, after_batch: Callable[[int], None]
    ) -> Floats:
        """The (rows, C, experts) scores of unlabeled training documents, as if they were new.

        `after_batch` is given the number of rows in each batch that has been scored.
        """
        by_even, by_learned = [], []
        for batch in np.array_split(rows, len(rows) // LEAVE_ONE_OUT_BATCH_ROWS + 1):
            by_even.append(self.even_run.leave_one_out_scores(features, batch))
            by_learned.append(self.learned_run.leave_one_out_scores(features, batch))
            after_batch(len(batch))
        # Naive Bayes and the regressions learned from the labeled documents alone.
        chosen = features.take(rows)
        by_bayes = self.experts.bayes.scores(chosen)
        by_mixtures = [np.concatenate(by_even), np.concatenate(by_learned), by_bayes]
        own = 0.0 if self.center_weights is None else self.center_weights[rows]
        return self.experts.stacked(by_mixtures, chosen, own)


class Fold(NamedTuple):
    """The scores from experts that were trained without one fold's labels."""

    rows: Integers  # the documents whose labels were held out
    scores: Floats  # of those documents, as (rows, C, experts)
    unlabeled_scores: Floats  # of a sample of the unlabeled documents, the same in every fold


def train(
    features: Features, runner: EMRunner, labels: Integers, catch_all: int | None, stage: Stage
) -> Trained:
    """Train the experts. Both runs of EM start from the regressions' guesses."""
    labeled_rows = np.flatnonzero(labels != UNLABELED)
    labeled = features.take(labeled_rows)
    regression = ridge.fit(labeled, labels[labeled_rows], stage)
    stage.advance()

    guesses = softmax(GUESS_INVERSE_TEMPERATURE * regression.scores(features), axis=1)
    of_vectors, center_weights = None, None
    if features.vectors.shape[1]:
        of_vectors, center_weights = encoded.fit(features.vectors, labels, stage)
        guesses = (guesses + np.exp(of_vectors.log_probability(features.vectors))) / 2
    component_class, start = generative.starting_point(labels, guesses, catch_all)
    equal_sizes = EMSettings(
        learn_weights=False,
        balance=catch_all is None,
        inverse_temperature=EVEN_INVERSE_TEMPERATURE,
    )
    learned_sizes = EMSettings(learn_weights=True, balance=False, inverse_temperature=1.0)
    even_run = runner.run(labels, component_class, start, equal_sizes, stage)
    learned_run = runner.run(labels, component_class, start, learned_sizes, stage)

    bayes = generative.fit_naive_bayes(labeled, labels[labeled_rows])
    experts = Experts(even_run.mixture(), learned_run.mixture(), bayes, regression, of_vectors)
    stage.advance()
    return Trained(experts, even_run, learned_run, center_weights)


def cross_validate(
    features: Features,
    runner: EMRunner,
    labels: Integers,
    taught: Integers,
    catch_all: int | None,
    on_progress: OnProgress,
) -> tuple[Trained, list[Fold]]:
    """Train on all the labels, and again without each fold's labels, in parallel threads.

    `taught` has the labels, and any that keywords stand in for. Those are held out too, so that
    their rows can be judged as if they were new.

    It would be cheaper to subtract a labeled document's counts than to train again, but that would
    flatter EM, because the document has drawn its neighbors to its class.
    """
    doc_fold = folding.of_documents(labels, taught)
    n_folds = int(doc_fold.max()) + 1
    unlabeled = np.flatnonzero(labels == UNLABELED)
    sample = np.random.default_rng(0).permutation(unlabeled)[:UNLABELED_SAMPLE_SIZE]
    steps_per_fit = 2 * runner.max_iter + 2  # two runs of EM, the regression and naive Bayes
    stage = Stage("fitting and cross-validating", (n_folds + 1) * steps_per_fit, on_progress)

    def stop_if_asked(n_rows: int) -> None:
        stage.raise_if_stopped()

    def hold_out(number: int) -> Fold:
        rows = np.flatnonzero(doc_fold == number)
        other_labels = np.where(doc_fold == number, UNLABELED, taught)
        trained = train(features, runner, other_labels, catch_all, stage)
        scores = trained.leave_one_out_scores(features, rows, stop_if_asked)
        return Fold(rows, scores, trained.leave_one_out_scores(features, sample, stop_if_asked))

    pool = Threads(min(cores(), n_folds + 1))
    try:
        whole = pool.submit(train, features, runner, taught, catch_all, stage)
        folds = [pool.submit(hold_out, number) for number in range(n_folds)]
        jobs: list[Future] = [whole, *folds]
        for finished in as_completed(jobs):
            finished.result()  # raises a worker's error without waiting for the others
    finally:
        # After Ctrl-C or an error, running fits end at their next iteration, and no other begins.
        stage.stop()
        pool.shutdown(cancel_futures=True)
    return whole.result(), [fold.result() for fold in folds]
