"""Dividing the labeled documents into the folds of a cross-validation.

Folds are usually stratified, so that each has an even part of every class. That flatters the
classifier when there are many classes with a few labels each, drawn at random. Most labels are then
in the classes that chance favored, and stratifying lets a held-out document keep that advantage: it
leaves the document's class all of its other labels, but takes a fifth of its rivals'. A new
document has no such luck. So these labels get folds that take no notice of the classes.
"""

import numpy as np
from scipy.special import chdtri

from inference.classifying.features import Integers
from inference.mixture.problem import UNLABELED

NO_FOLD = -1  # the fold of a document that is never held out
N_FOLDS = 5

MANY_CLASSES = 10
FEW_LABELS = 10  # of one class
FALSE_ALARM = 0.01  # the chance of taking labels drawn at random for labels that were evened out


def are_random_among_many(labels: Integers) -> bool:
    """Whether there are many classes, whose numbers of labels vary at least as by chance."""
    sizes = _class_sizes(labels)
    if len(sizes) < MANY_CLASSES:
        return False
    chi_square = np.sum((sizes - sizes.mean()) ** 2) / sizes.mean()
    return bool(chi_square > chdtri(len(sizes) - 1, 1 - FALSE_ALARM))


def are_few_and_random(labels: Integers) -> bool:
    """Whether the labels look drawn at random from many classes, and most are in small ones."""
    sizes = _class_sizes(labels)
    are_few = bool(sizes[sizes < FEW_LABELS].sum() >= sizes.sum() / 2)
    return are_few and are_random_among_many(labels)


def _class_sizes(labels: Integers) -> Integers:
    return np.unique(labels[labels != UNLABELED], return_counts=True)[1]


def of_documents(labels: Integers, taught: Integers) -> Integers:
    """Each document's fold. `taught` has the labels, and any that keywords stand in for."""
    if are_few_and_random(taught):
        return at_random(taught)
    stand_ins = np.where(labels == UNLABELED, taught, UNLABELED)
    return np.where(labels == UNLABELED, stratified(stand_ins), stratified(labels))


def stratified(labels: Integers) -> Integers:
    """Each document's fold, with every class spread evenly over the folds.

    Unlabeled documents get `NO_FOLD`, and so does one that is the only example of its class.
    """
    rows = np.flatnonzero(labels != UNLABELED)
    class_sizes = np.bincount(labels[rows])
    rows = rows[class_sizes[labels[rows]] > 1]
    shuffled = np.random.default_rng(0).permutation(rows)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    doc_fold = np.full(len(labels), NO_FOLD)
    doc_fold[by_class] = np.arange(len(by_class)) % N_FOLDS
    return doc_fold


def at_random(labels: Integers) -> Integers:
    """Each document's fold, whatever its class.

    A class that falls wholly in one fold could not be learned without it, so it gets `NO_FOLD`.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != UNLABELED))
    row_fold = np.arange(len(rows)) % N_FOLDS
    class_in_fold = np.zeros((labels.max() + 1, N_FOLDS), bool)
    class_in_fold[labels[rows], row_fold] = True
    can_be_tested = class_in_fold.sum(1)[labels[rows]] > 1
    doc_fold = np.full(len(labels), NO_FOLD)
    # Numbering the folds anew skips any that is left empty.
    doc_fold[rows[can_be_tested]] = np.unique(row_fold[can_be_tested], return_inverse=True)[1]
    return doc_fold
