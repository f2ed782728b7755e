"""How often a classifier will be right, estimated from labels that it was not trained on."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from inference.classifying import folding
from inference.classifying.features import Floats, Integers
from inference.mixture.problem import UNLABELED

Z_90 = ndtri(0.95)  # standard errors on each side of a 90% interval
Z_HARDER = ndtri(0.01)  # the critical value of a one-sided test at the 1% level


class Accuracy(NamedTuple):
    """An estimate of a classifier's accuracy, with a 90% interval.

    It comes from five-fold cross-validation of the labeled rows, and the interval is Wilson's. If
    the labels are out of proportion to the classes' sizes, they are reweighted. Printing it gives a
    sentence.

    Attributes
    ----------
    estimate : float
        The share of texts that the classifier is expected to get right, among texts like those
        that it was fitted to. It is NaN if no class has two labeled rows.
    low : float
        The lower end of the interval.
    high : float
        The upper end of the interval. A class with one label cannot be tested, and widens it.
    labels : int
        The number of labels that were held out.
    pessimistic : bool
        Whether the labeled rows are harder than the others, as those chosen by ``label_next``
        are. The estimate is then too low.
    """

    estimate: float
    low: float
    high: float
    labels: int
    pessimistic: bool

    def __str__(self) -> str:
        if not self.labels:
            return "Accuracy cannot be estimated until a class has two labeled rows."
        text = (
            f"Estimated accuracy: {self.estimate:.0%} (90% interval {self.low:.0%} to "
            f"{self.high:.0%}), from {self.labels:,} labels that were held out in turn."
        )
        if self.pessimistic:
            text += (
                " That is pessimistic: the labeled rows are harder than the rest, as those chosen "
                "by label_next are. Labels on rows picked at random bring it nearer the truth."
            )
        return text


def estimate(
    held_out: Floats,
    labels: Integers,
    class_shares: Floats,
    folds: list[tuple[Integers, Floats]],
    *,
    may_lack_classes: bool = False,
) -> Accuracy:
    """Estimate accuracy, counting each class by its share of the corpus.

    `class_shares` has the classes' shares of all the documents, as they were predicted.
    `held_out` has (D, C) log probabilities, which are NaN where a document was not held out.
    `folds` has each fold's rows, and that fold's log probabilities of some unlabeled documents.

    Labels drawn at random from many classes `may_lack_classes`, whose documents are all wrong. By
    Good and Turing's rule, those have about the share of the classes that were too rare to test.
    """
    if not folds:
        return Accuracy(estimate=np.nan, low=0.0, high=1.0, labels=0, pessimistic=False)
    rows = np.concatenate([fold_rows for fold_rows, _ in folds])
    truth = labels[rows]
    shares = class_shares
    if folding.are_random_among_many(labels):
        shares = _true_shares(labels[labels != UNLABELED], class_shares)
    weight = shares[truth] / np.bincount(truth)[truth]
    tested_share = min(weight.sum(), 1.0)  # of the corpus, in classes with a held-out label
    weight = weight / weight.sum()
    effective_size = 1 / float(weight @ weight)
    share_right = float(weight @ (held_out[rows].argmax(1) == truth))

    # A class with one label is not tested. It may be always right, or never.
    # The trials are not independent either: two rows of a small class teach each other, and are
    # right or wrong together. That adds about one part in the class's size to the variance.
    dependence = 1 + len(np.unique(truth)) / len(truth)
    low, high = wilson(min(share_right, 1.0), effective_size / dependence)
    low = float(tested_share * low)
    high = float(tested_share * high + 1 - tested_share)
    if may_lack_classes:
        share_right *= tested_share
    return Accuracy(
        estimate=float(np.clip(share_right, low, high)),
        low=low,
        high=high,
        labels=len(rows),
        pessimistic=_labeled_are_harder(held_out, folds, weight, effective_size),
    )


def _true_shares(labels: Integers, predicted_shares: Floats) -> Floats:
    """Estimate the classes' shares of the corpus, from those of the labels and of the predictions.

    Among many classes the predictions alone would flatter the classifier, since those that drew
    most labels are both recognized best and predicted most. The labels alone mislead if they were
    not drawn at random. So this moves from the labels' shares toward the predicted ones only as far
    as the two differ by more than chance, in the manner of James and Stein.
    """
    label_shares = np.bincount(labels, minlength=len(predicted_shares)) / len(labels)
    gaps = predicted_shares - label_shares
    chi_square = len(labels) * np.sum(gaps**2 / predicted_shares)
    by_chance = len(gaps) - 1
    return label_shares + gaps * (1 - by_chance / chi_square if chi_square > by_chance else 0)


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's (1927) 90% interval for a proportion that was seen in `size` trials."""
    center = share + Z_90**2 / (2 * size)
    spread = np.sqrt(share * (1 - share) / size + (Z_90 / size) ** 2 / 4)
    ends = (center + Z_90 * spread * np.array([-1, 1])) / (1 + Z_90**2 / size)
    low, high = np.clip(ends, 0, 1)
    return low, high


def _labeled_are_harder(
    held_out: Floats, folds: list[tuple[Integers, Floats]], weight: Floats, effective_size: float
) -> bool:
    """Whether a Mann-Whitney test finds smaller margins in labeled than in unlabeled documents."""
    _, first_sample = folds[0]
    n_unlabeled = len(first_sample)
    if n_unlabeled == 0:
        return False
    ranks = np.concatenate([_margin_ranks(held_out[rows], sample) for rows, sample in folds])
    standard_error = np.sqrt((1 / effective_size + 1 / n_unlabeled) / 12)
    return bool(weight @ ranks - 0.5 < Z_HARDER * standard_error)


def _margin_ranks(log_p: Floats, sample_log_p: Floats) -> Floats:
    """For each document, the share of the sample of which the classifier is less sure."""
    comparisons = np.sign(margins(log_p)[:, None] - margins(sample_log_p))
    return (1 + comparisons.mean(1)) / 2


def margins(scores: Floats) -> Floats:
    """How far each row's largest score is ahead of its second largest, or 0 with one class."""
    best_two = np.sort(scores)[:, -2:]
    return np.diff(best_two).sum(1)
