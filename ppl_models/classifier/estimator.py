"""A semi-supervised scikit-learn classifier, and a splitter for partly labeled data."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_is_fitted,
    check_non_negative,
    validate_data,
)

from inference.classifying import blend
from inference.mixture.problem import UNLABELED
from ppl_models import arguments, limits
from ppl_models.classifier import recipe
from ppl_models.classifier.targets import (
    MINUS_ONE,
    as_entries,
    encoded,
    refuse_renumbering,
    require_length,
)
from ppl_models.errors import InputError, warn
from ppl_models.forking import refuse_if_forked

Matrix = Any  # whatever scikit-learn takes: dense, sparse, or a DataFrame


class SemiSupervisedNB(ClassifierMixin, BaseEstimator):
    """Naive Bayes that also learns from unlabeled rows of a count matrix.

    It blends two mixtures fitted by EM to all rows, naive Bayes and a ridge regression, by how well
    each predicts labels that are held out. In `y`, -1, None, NaN and "" mean unlabeled.

    Args:
        catch_all: The label of a class that means "everything else". It is modeled by one
            component for each of its labeled rows, up to 40.
        smoothing: The pseudo-counts of each EM component, as a share of an average one's words.
        max_iter: The most EM iterations.

    Attributes:
        classes_: The sorted labels, in the order of `predict_proba`'s columns.
        blend_: The weights of EM with equal class weights, EM with learned ones, and naive Bayes.
        ridge_weight_: That of the ridge regression.
        estimated_accuracy_: Its `estimate`, and the 90% bounds `low` and `high`.
        n_iter_: The iterations of the longer EM run.
    """

    def __init__(self, catch_all: object = None, *, smoothing: float = 0.5, max_iter: int = 15):
        self.catch_all = catch_all
        self.smoothing = smoothing
        self.max_iter = max_iter

    def fit(self, X: Matrix, y: ArrayLike | None) -> Self:
        """Fit to non-negative numbers, documents by words, dense or sparse."""
        refuse_renumbering()
        options = recipe.options(self.smoothing, self.max_iter)
        counts = self._counts(X, reset=True)
        entries = as_entries(y, counts.shape[0])
        classes, labels = encoded(entries)
        limits.require_classes(len(classes))
        refuse_if_forked()
        if counts.nnz == 0:
            raise InputError("X has no words: every count is 0.")
        if len(classes) == 1 and any(entry in MINUS_ONE for entry in entries[pd.notna(entries)]):
            warn(
                f"-1 means unlabeled, which leaves {classes.tolist()[0]!r} as the only class. "
                "If -1 is a class, give it another name."
            )
        catch_all = recipe.class_number(self.catch_all, classes.tolist())
        fitted = blend.fit(counts, labels, catch_all=catch_all, **options)
        self._classifier, self.classes_ = fitted.classifier, classes
        self.blend_, self.ridge_weight_ = (
            fitted.classifier.blend[:3].copy(),
            fitted.classifier.blend[3],
        )
        self.estimated_accuracy_, self.n_iter_ = fitted.accuracy, fitted.iterations
        return self

    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        check_is_fitted(self, "classes_")
        refuse_renumbering()
        features = self._classifier.space.features(self._counts(X, reset=False))
        return self._classifier.log_probability(features)

    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Matrix) -> np.ndarray:
        """Each row's most probable class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(
        self, X: Matrix, y: ArrayLike | None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The accuracy on the labeled rows."""
        predicted = self.predict(X)
        classes, labels = encoded(as_entries(y, len(predicted)))
        known = labels != UNLABELED
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight)
            require_length("sample_weight", len(sample_weight), len(predicted))
            sample_weight = sample_weight[known]
        truth = classes[labels[known]]
        return float(accuracy_score(truth, predicted[known], sample_weight=sample_weight))

    def __sklearn_clone__(self) -> Self:
        refuse_renumbering()  # `fit` may be called in another process, with no trace of its caller
        return super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # on Gaussian blobs, like MultinomialNB
        return tags

    def _counts(self, X: Matrix, *, reset: bool) -> sparse.csr_array:
        try:
            X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64)
            check_non_negative(X, type(self).__name__)
        except ValueError as error:
            raise InputError(
                f"X must be a matrix of counts, such as CountVectorizer makes of texts. {error}"
            ) from error
        counts = sparse.csr_array(X, copy=True)
        counts.sum_duplicates()
        counts.eliminate_zeros()
        return counts


class LabeledKFold(BaseCrossValidator):
    """Stratified folds of the labeled rows. Unlabeled rows are in every training fold.

    The arguments are those of scikit-learn's `StratifiedKFold`.
    """

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: object = None):
        self.n_splits = arguments.whole_number("n_splits", n_splits, least=2)
        if random_state is not None and not shuffle:
            raise InputError("random_state has no effect without shuffle=True.")
        self.shuffle = shuffle
        self.random_state = random_state

    def split(
        self, X: Matrix, y: ArrayLike | None = None, groups: object = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The row numbers of each training and test fold. `groups` is not used."""
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        _, labels = encoded(as_entries(y, n_rows))
        known = np.flatnonzero(labels != UNLABELED)
        if self.n_splits > (largest := np.bincount(labels[known]).max()):
            raise InputError(
                f"n_splits is {self.n_splits}, but no class has more than {largest} labeled rows. "
                "Use fewer folds, or label more rows."
            )
        folds = StratifiedKFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        for _, test in folds.split(known, labels[known]):
            yield np.delete(np.arange(n_rows), known[test]), known[test]

    def get_n_splits(
        self, X: object = None, y: ArrayLike | None = None, groups: object = None
    ) -> int:
        """The number of folds."""
        return self.n_splits
