"""Checking the classifiers' options, and reading scikit-learn's `y` with its unlabeled rows."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from inference.mixture.problem import UNLABELED
from ppl_models import arguments
from ppl_models.errors import InputError

MINUS_ONE_SPELLINGS = (-1, "-1", "-1.0")  # NumPy turns the numbers of a mixed list into strings


class EMOptions(TypedDict):
    """The options that both classifiers pass on to their runs of EM."""

    smoothing: float
    max_iter: int


def checked_options(smoothing: float, max_iter: int) -> EMOptions:
    return EMOptions(
        smoothing=arguments.number(
            "smoothing", smoothing, least=arguments.SMALLEST_PRIOR, most=arguments.LARGEST_PRIOR
        ),
        max_iter=arguments.whole_number("max_iter", max_iter, least=0),
    )


def catch_all_index(catch_all: object, classes: Sequence[object]) -> int | None:
    """The position of the catch-all class among the classes, if one was named."""
    if catch_all is None:
        return None
    arguments.one_of("catch_all", catch_all, classes)
    return classes.index(catch_all)


def label_vector(y: ArrayLike | None, n_rows: int) -> np.ndarray:
    """`y` as a vector of objects, so that NaN among strings does not become the label "nan"."""
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    entries = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if entries.shape[1:] == (1,):
        column_or_1d(np.zeros(entries.shape), warn=True)  # gives scikit-learn's own warning
        entries = entries.ravel()
    if entries.ndim != 1:
        raise InputError(f"y should be a 1d array of labels, but has the shape {entries.shape}.")
    require_length("y", len(entries), n_rows)
    return entries.astype(object)


def require_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(f"{name} has {length} entries but X has {n_rows} rows. Give one for each.")


def encode_labels(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them, or -1 if it is unlabeled."""
    is_labeled = np.array([not _means_unlabeled(entry) for entry in entries], bool)
    for row in np.flatnonzero(is_labeled).tolist():
        _require_label(row, entries[row])
    names = entries[is_labeled].tolist()
    if not names:
        raise InputError("y has no labeled row. Label at least one row of each class.")
    if len({isinstance(name, str) for name in names}) > 1:
        raise InputError("y mixes strings and numbers. Use one kind of label.")
    classes, positions = np.unique(names, return_inverse=True)
    labels = np.full(len(entries), UNLABELED)
    labels[is_labeled] = positions
    return classes, labels


def has_minus_one(entries: np.ndarray) -> bool:
    """Whether any row is marked by -1, which its author may have meant as a class."""
    return any(entry in MINUS_ONE_SPELLINGS for entry in entries[pd.notna(entries)])


def _means_unlabeled(entry: object) -> bool:
    """Whether an entry of `y` is -1, an empty string, or a missing value such as None or NaN."""
    if isinstance(entry, str):
        return entry.strip() in ("", *MINUS_ONE_SPELLINGS)
    return pd.api.types.is_scalar(entry) and bool(pd.isna(entry) or entry == UNLABELED)


def _require_label(row: int, entry: object) -> None:
    if isinstance(entry, str):
        return
    if isinstance(entry, int | float | np.number | np.bool_) and float(entry).is_integer():
        return
    raise InputError(
        f"Unknown label type: y[{row}] is {entry!r:.60}. A label is a string or a whole number."
    )


def refuse_renumbering_wrapper() -> None:
    """Stop any of scikit-learn's wrappers that has taken the unlabeled rows for a class.

    A wrapper such as `VotingClassifier` renumbers the labels from 0 before the estimator sees them,
    so that -1 arrives as an ordinary class. No argument shows this. Only the wrapper's own list of
    classes does, which is why this looks at the variables of the calling functions.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("sklearn.") and _has_false_class(frame):
            raise InputError(
                "scikit-learn's wrapper around SemiSupervisedNB takes the mark of unlabeled "
                "rows for a class. Give it only the labeled rows, or use SemiSupervisedNB "
                "alone: it takes many classes, calibrates itself and has estimated_accuracy_, "
                "and GridSearchCV and cross_val_score work with cv=LabeledKFold()."
            )
        frame = frame.f_back


def _has_false_class(frame: FrameType) -> bool:
    """Whether a function's variables list a mark of unlabeled rows among some classes."""
    variables = frame.f_locals
    class_lists = [getattr(value, "__dict__", {}).get("classes_") for value in variables.values()]
    class_lists.append(variables.get("classes"))  # a job in another process has only this
    return any(
        isinstance(classes, np.ndarray | list) and any(map(_means_unlabeled, classes))
        for classes in class_lists
    )
