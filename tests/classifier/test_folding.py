"""Few labels drawn at random from many classes get folds that do not flatter the classifier."""

import numpy as np
import pytest
from scipy import stats

from inference.classifying import accuracy, folding


def drawn(n_labels, n_classes, rng):
    return np.unique(rng.integers(n_classes, size=n_labels), return_inverse=True)[1]


def test_labels_drawn_at_random_are_told_from_labels_that_were_evened_out():
    rng = np.random.default_rng(0)
    n_mistaken = sum(not folding.are_few_and_random(drawn(300, 50, rng)) for _ in range(200))
    assert n_mistaken <= stats.binom.isf(0.001, 200, folding.FALSE_ALARM)
    assert not folding.are_few_and_random(np.arange(302) % 50)
    assert not folding.are_few_and_random(drawn(3000, 50, rng))
    assert not folding.are_few_and_random(drawn(20, 4, rng))


def advantage(labels, fold):
    """How many more training labels a held-out row's class has than the average class."""
    n_classes, by_row = labels.max() + 1, np.zeros(len(labels))
    for number in range(folding.NO_FOLD, fold.max() + 1):
        sizes = np.bincount(labels[fold != number], minlength=n_classes)
        by_row[fold == number] = sizes[labels[fold == number]] - sizes.mean()
    return by_row.mean()


def test_stratified_folds_favor_a_held_out_rows_class_and_random_ones_do_not():
    samples = np.random.default_rng(0).integers(50, size=(200, 300))
    at_random = [advantage(labels, folding.at_random(labels)) for labels in samples]
    stratified = [advantage(labels, folding.stratified(labels)) for labels in samples]
    assert abs(np.mean(at_random)) < 3.3 * stats.sem(at_random)
    assert np.mean(stratified) > 0.5


@pytest.mark.parametrize("seed", range(20))
def test_every_class_can_be_learned_without_any_one_fold_and_no_fold_is_empty(seed):
    labels = np.append(drawn(16, 14, np.random.default_rng(seed)), [-1, -1])
    fold = folding.at_random(labels)
    assert (fold[labels == -1] == folding.NO_FOLD).all()
    for number in range(fold.max() + 1):
        assert (fold == number).any()
        assert set(labels[fold != number]) == set(labels)


def test_classes_too_rare_to_test_stand_for_those_that_the_labels_lack():
    labels = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 3])
    always_right = np.log(np.eye(4)[labels] + 1e-9)
    arguments = always_right, labels, np.bincount(labels) / 10, [(np.arange(8), np.zeros((0, 4)))]
    assert accuracy.estimate(*arguments).estimate == pytest.approx(1)
    assert accuracy.estimate(*arguments, may_lack_classes=True).estimate == pytest.approx(0.8)
