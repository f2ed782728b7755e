"""A semi-supervised scikit-learn classifier, and a splitter for partly labeled data."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from inference.classifying import blend
from inference.mixture.problem import UNLABELED
from ppl_models import arguments, limits
from ppl_models.classifier import inputs
from ppl_models.errors import InputError, warn
from ppl_models.forking import refuse_if_forked

Matrix = Any  # whatever scikit-learn takes: dense, sparse, or a DataFrame


class SemiSupervisedNB(ClassifierMixin, BaseEstimator):
    """Naive Bayes that also learns from the unlabeled rows of a matrix of counts.

    It blends four experts: two mixtures of multinomials that EM fits to all the rows, and naive
    Bayes and a ridge regression that are fitted to the labeled ones. Each counts by how well it
    predicts held-out labels. Fitting is deterministic, and a fitted estimator can be pickled.

    Parameters
    ----------
    catch_all : str or int, optional
        The label of a class that means "everything else". It is modeled by one mixture component
        for each of its labeled rows, up to 40. By default every class has one component.
    smoothing : float, default=0.5
        The pseudo-counts of each component in EM, as a share of an average component's words.
    max_iter : int, default=15
        The most iterations of each run of EM.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The sorted labels, in the order of the columns of `predict_proba`.
    blend_ : numpy.ndarray of shape (3,)
        The weights of EM with equal class sizes, of EM with learned ones, and of naive Bayes.
    ridge_weight_ : float
        The weight of the ridge regression.
    estimated_accuracy_ : Accuracy
        The accuracy from cross-validation: an ``estimate``, and the ends ``low`` and ``high`` of
        a 90% interval.
    n_iter_ : int
        The number of iterations in the longer run of EM.
    n_features_in_ : int
        The number of columns in the training matrix.

    See Also
    --------
    TextClassifier : The same classifier for raw texts, with explanations.
    LabeledKFold : The folds to use with it in cross-validation and grid searches.

    References
    ----------
    Nigam, McCallum, Thrun and Mitchell (2000). Text classification from labeled and unlabeled
    documents using EM. *Machine Learning* 39.

    Examples
    --------
    The second and the fourth word occur only in the last two rows, which are unlabeled.

    >>> from ppl_models import SemiSupervisedNB
    >>> X = [[3, 0, 0, 0], [2, 0, 0, 0], [0, 0, 3, 0], [0, 0, 2, 0], [2, 2, 0, 0], [0, 0, 2, 2]]
    >>> y = ["food", "food", "gadgets", "gadgets", None, None]
    >>> model = SemiSupervisedNB().fit(X, y)
    >>> model.predict([[0, 1, 0, 0], [0, 0, 0, 1]]).tolist()
    ['food', 'gadgets']
    """

    def __init__(self, catch_all: object = None, *, smoothing: float = 0.5, max_iter: int = 15):
        self.catch_all = catch_all
        self.smoothing = smoothing
        self.max_iter = max_iter

    def fit(self, X: Matrix, y: ArrayLike | None) -> Self:
        """Learn from labeled and unlabeled rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Non-negative numbers, such as the counts that ``CountVectorizer`` makes.
        y : array-like of shape (n_documents,)
            The labels, as strings or whole numbers. An unlabeled row has -1, "-1", None, NaN,
            ``pandas.NA`` or "", so -1 cannot be a class.

        Returns
        -------
        SemiSupervisedNB
            This estimator, fitted.

        Raises
        ------
        InputError
            If ``X`` is not a matrix of counts or has only zeros, if no row is labeled, or if
            ``catch_all`` is not one of the labels.
        """
        inputs.refuse_renumbering_wrapper()
        options = inputs.checked_options(self.smoothing, self.max_iter)
        counts = self._checked_counts(X, reset=True)
        entries = inputs.label_vector(y, counts.shape[0])
        classes, labels = inputs.encode_labels(entries)
        limits.require_classes(len(classes))
        refuse_if_forked()
        if counts.nnz == 0:
            raise InputError("X has no words: every count is 0.")
        if len(classes) == 1 and inputs.has_minus_one(entries):
            warn(
                f"-1 means unlabeled, which leaves {classes.tolist()[0]!r} as the only class. "
                "If -1 is a class, give it another name."
            )
        catch_all = inputs.catch_all_index(self.catch_all, classes.tolist())

        fitted = blend.fit(counts, labels, catch_all=catch_all, **options)
        self._classifier = fitted.classifier
        self.classes_ = classes
        self.blend_ = fitted.classifier.blend[:3].copy()
        self.ridge_weight_ = fitted.classifier.blend[3]
        self.estimated_accuracy_ = fitted.accuracy
        self.n_iter_ = fitted.iterations
        return self

    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        """Give the logarithm of each row's probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Counts of the same words as in training. Words that no training row has are skipped.

        Returns
        -------
        numpy.ndarray of shape (n_documents, n_classes)
            The log probabilities, with the columns in the order of ``classes_``.
        """
        check_is_fitted(self, "classes_")
        inputs.refuse_renumbering_wrapper()
        features = self._classifier.space.features(self._checked_counts(X, reset=False))
        return self._classifier.log_probability(features)

    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Give each row's probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Counts of the same words as in training. Words that no training row has are skipped.

        Returns
        -------
        numpy.ndarray of shape (n_documents, n_classes)
            The probabilities, with the columns in the order of ``classes_``.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Matrix) -> np.ndarray:
        """Give each row's most probable class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Counts of the same words as in training. Words that no training row has are skipped.

        Returns
        -------
        numpy.ndarray of shape (n_documents,)
            One of ``classes_`` for each row.
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(
        self, X: Matrix, y: ArrayLike | None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Measure the accuracy on the labeled rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Counts of the same words as in training.
        y : array-like of shape (n_documents,)
            The true labels. Unlabeled rows are marked as in `fit`, and are not counted.
        sample_weight : array-like of shape (n_documents,), optional
            How much each row counts. By default they all count equally.

        Returns
        -------
        float
            The share of the labeled rows that are predicted correctly.
        """
        predicted = self.predict(X)
        classes, labels = inputs.encode_labels(inputs.label_vector(y, len(predicted)))
        is_labeled = labels != UNLABELED
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight)
            inputs.require_length("sample_weight", len(sample_weight), len(predicted))
            sample_weight = sample_weight[is_labeled]
        truth = classes[labels[is_labeled]]
        return float(accuracy_score(truth, predicted[is_labeled], sample_weight=sample_weight))

    def __sklearn_clone__(self) -> Self:
        # A wrapper may call `fit` in another process, where nothing shows who called it.
        inputs.refuse_renumbering_wrapper()
        return super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        # scikit-learn's checks score it on Gaussian blobs, where MultinomialNB does poorly too.
        tags.classifier_tags.poor_score = True
        return tags

    def _checked_counts(self, X: Matrix, *, reset: bool) -> sparse.csr_array:
        """A sparse copy of X with no repeated or zero entries. `reset` records X's columns."""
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
    """Stratified folds of the labeled rows, with the unlabeled rows in every training fold.

    The labeled rows are split as scikit-learn's ``StratifiedKFold`` splits them.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, which is at least 2. Each class should have that many labeled rows.
    shuffle : bool, default=False
        Whether to shuffle the rows of each class before splitting them.
    random_state : int or numpy.random.RandomState, optional
        The seed of the shuffle, which needs ``shuffle=True``. By default each shuffle differs.

    Examples
    --------
    >>> from ppl_models import LabeledKFold
    >>> y = ["food", "food", "gadgets", "gadgets", None]
    >>> for train, test in LabeledKFold(2).split([[1], [2], [3], [4], [5]], y):
    ...     print(train, test)
    [1 3 4] [0 2]
    [0 2 4] [1 3]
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
        """Give the row numbers of each training fold and its test fold.

        Parameters
        ----------
        X : array-like, sparse matrix or list of texts
            The data. Only its number of rows is used.
        y : array-like of shape (n_documents,), optional
            The labels, with unlabeled rows marked as in `SemiSupervisedNB.fit`. They are needed:
            None is the default only to match scikit-learn, and is refused.
        groups : object, optional
            Ignored. scikit-learn passes it to every splitter.

        Yields
        ------
        train : numpy.ndarray
            The labeled rows of the other folds, and all the unlabeled rows.
        test : numpy.ndarray
            The labeled rows of this fold.

        Raises
        ------
        InputError
            If every class has fewer labeled rows than there are folds.
        """
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        _, labels = inputs.encode_labels(inputs.label_vector(y, n_rows))
        labeled_rows = np.flatnonzero(labels != UNLABELED)
        largest_class = np.bincount(labels[labeled_rows]).max()
        if self.n_splits > largest_class:
            raise InputError(
                f"n_splits is {self.n_splits}, but no class has more than {largest_class} labeled "
                "rows. Use fewer folds, or label more rows."
            )
        folds = StratifiedKFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        for _, positions in folds.split(labeled_rows, labels[labeled_rows]):
            test = labeled_rows[positions]
            yield np.delete(np.arange(n_rows), test), test

    def get_n_splits(
        self, X: object = None, y: ArrayLike | None = None, groups: object = None
    ) -> int:
        """Give the number of folds.

        Parameters
        ----------
        X, y, groups : object, optional
            Ignored. scikit-learn passes them to every splitter.

        Returns
        -------
        int
            ``n_splits``.
        """
        return self.n_splits
