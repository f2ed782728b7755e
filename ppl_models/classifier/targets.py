"""scikit-learn's `y`, in which several values mean unlabeled."""

import sys
from types import FrameType

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from inference.mixture.problem import UNLABELED
from ppl_models.errors import InputError

MINUS_ONE = (-1, "-1", "-1.0")  # NumPy turns the numbers of a mixed list into strings


def as_entries(y: ArrayLike | None, n_rows: int) -> np.ndarray:
    """`y` as a vector of objects, so that NaN among strings does not become the label "nan"."""
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    entries = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if entries.shape[1:] == (1,):
        column_or_1d(np.zeros(entries.shape), warn=True)  # scikit-learn's own warning
        entries = entries.ravel()
    if entries.ndim != 1:
        raise InputError(f"y should be a 1d array of labels, but has the shape {entries.shape}.")
    require_length("y", len(entries), n_rows)
    return entries.astype(object)


def encoded(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them, or -1 if it is unlabeled."""
    known = np.array([not _means_unlabeled(row, entry) for row, entry in enumerate(entries)])
    names = entries[known].tolist()
    if not names:
        raise InputError("y has no labeled row. Label at least one row of each class.")
    if len({isinstance(name, str) for name in names}) > 1:
        raise InputError("y mixes strings and numbers. Use one kind of label.")
    labels = np.full(len(entries), UNLABELED)
    classes, labels[known] = np.unique(names, return_inverse=True)
    return classes, labels


def _is_mark(entry: object) -> bool:
    if isinstance(entry, str):
        return entry.strip() in ("", *MINUS_ONE)
    return pd.api.types.is_scalar(entry) and bool(pd.isna(entry) or entry == UNLABELED)


def _means_unlabeled(row: int, entry: ArrayLike | None) -> bool:
    if _is_mark(entry):
        return True
    is_number = isinstance(entry, int | float | np.number | np.bool_)
    if isinstance(entry, str) or (is_number and float(entry).is_integer()):  # type: ignore[arg-type]
        return False
    raise InputError(
        f"Unknown label type: y[{row}] is {entry!r:.60}. A label is a string or a whole number."
    )


def require_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(f"{name} has {length} entries but X has {n_rows} rows. Give one for each.")


def refuse_renumbering() -> None:
    """Stop any of scikit-learn's wrappers that has taken the unlabeled rows for a class.

    They renumber `y` before an estimator sees it, so only the callers' frames show this.
    """
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if not frame.f_globals.get("__name__", "").startswith("sklearn."):
            continue
        own = frame.f_locals
        found = [getattr(value, "__dict__", {}).get("classes_") for value in own.values()]
        for classes in (*found, own.get("classes")):  # a job in another process has only the last
            if isinstance(classes, np.ndarray | list) and any(map(_is_mark, classes)):
                raise InputError(
                    "scikit-learn's wrapper around SemiSupervisedNB takes the mark of unlabeled "
                    "rows for a class. Give it only the labeled rows, or use SemiSupervisedNB "
                    "alone: it takes many classes, calibrates itself and has estimated_accuracy_, "
                    "and GridSearchCV and cross_val_score work with cv=LabeledKFold()."
                )
