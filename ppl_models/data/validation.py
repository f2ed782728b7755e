"""Tests of what kind a value is, and checks of arguments that have an entry for each document."""

import re
from collections.abc import Iterable, Mapping, Set
from typing import Any, Literal, TypeGuard

import numpy as np
import pandas as pd

from ppl_models.errors import InputError, warn

# A corpus's ids come from the positions of its rows, a pandas index, or a list or column of ids.
IdSource = Literal["position", "index", "list"]

_SURROGATE = re.compile("[\ud800-\udfff]")


def without_surrogates(value: Any) -> Any:
    """Put � in place of each lone surrogate in a string. Any other value is passed on.

    A lone surrogate is half of a character, such as a cut emoji. No file or table can hold one.
    """
    if isinstance(value, str) and not value.isascii():
        return _SURROGATE.sub("\ufffd", value)
    return value


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN or one of pandas' own marks for a missing value."""
    return not isinstance(value, str) and pd.api.types.is_scalar(value) and bool(pd.isna(value))


def is_integer(value: object) -> TypeGuard[int]:
    """Whether a value is an integer of Python or NumPy. True and False do not count."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def is_collection(value: object) -> TypeGuard[Iterable[object]]:
    """Whether iterating gives entries, rather than characters, keys or column names."""
    return isinstance(value, Iterable) and not isinstance(
        value, str | bytes | Mapping | pd.DataFrame
    )


def require_ordered(values: object, name: str) -> Iterable[object]:
    """Return the argument called `name`, after checking that it has entries in a fixed order."""
    if isinstance(values, str):
        raise InputError(f"{name} is a single string. Wrap it in a list: [{values[:30]!r}].")
    if not is_collection(values) or isinstance(values, Set):
        raise InputError(f"{name} must be a list, array or Series, not {type(values).__name__}.")
    return values


def per_document(values: object, name: str, n_docs: int) -> list[object]:
    """The argument called `name` as a list, which must have an entry for each document."""
    entries = list(require_ordered(values, name))
    _require_length(len(entries), name, n_docs)
    return entries


def is_row_numbers(index: pd.Index) -> bool:
    """Whether an index is 0, 1, 2 and so on, as pandas' default index is."""
    return index.equals(pd.RangeIndex(len(index)))


def id_source(ids: object, documents: object) -> IdSource:
    """Where the ids that `document_ids` returns come from.

    An index of 0, 1, 2 and so on is taken for mere positions, unless the documents are a named
    Series. That is a column of a table, whose other columns have the same index.
    """
    if ids is not None:
        return "index" if isinstance(ids, pd.Index) else "list"
    if not isinstance(documents, pd.Series | pd.DataFrame) or not documents.index.is_unique:
        return "position"
    is_column = isinstance(documents, pd.Series) and documents.name is not None
    return "index" if is_column or not is_row_numbers(documents.index) else "position"


def document_ids(ids: object, documents: object, n_docs: int) -> pd.Index:
    """The given ids, or else the documents' pandas index if it is unique, or else row numbers."""
    if ids is None:
        if isinstance(documents, pd.Series | pd.DataFrame) and documents.index.is_unique:
            return documents.index.to_flat_index()
        return pd.RangeIndex(n_docs)
    entries = list(map(without_surrogates, per_document(ids, "ids", n_docs)))
    for row, entry in enumerate(entries):
        if not (pd.api.types.is_scalar(entry) or isinstance(entry, tuple)):
            raise InputError(f"ids[{row}] is {entry!r}. An id must be a string or a number.")
    index = pd.Index(entries, tupleize_cols=False)
    if not index.is_unique:
        warn(
            f"The id {index[index.duplicated()][0]!r} belongs to several documents, so results "
            "cannot be joined back by id. They are still in the order of the documents."
        )
    return index


def metadata_table(metadata: object, n_docs: int) -> pd.DataFrame | None:
    """Check the argument `metadata`, and return it as a table, or None if it has no columns."""
    if metadata is None:
        return None
    if isinstance(metadata, dict):
        metadata = {
            name: list(map(without_surrogates, column)) if isinstance(column, list) else column
            for name, column in metadata.items()
        }
    try:
        table = pd.DataFrame(metadata)
    except (TypeError, ValueError) as error:
        raise InputError(f"metadata must be a DataFrame or a dict of columns: {error}") from error
    if table.columns.empty:
        return None
    _require_length(len(table), "metadata", n_docs)
    return table


def row_numbers(rows: object, n_docs: int) -> np.ndarray:
    """The positions that a number, a slice, a list of numbers or a mask selects."""
    if isinstance(rows, slice):
        return np.arange(n_docs)[rows]
    chosen = np.atleast_1d(np.asarray(rows))
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise InputError(
            "Select documents by position, slice or boolean mask. "
            "To select by id, use corpus[corpus.ids.isin(ids)]."
        )
    if chosen.dtype.kind == "b":
        _require_length(len(chosen), "The mask", n_docs)
        return np.flatnonzero(chosen)
    chosen = chosen.astype(np.int64)
    outside = chosen[(chosen < -n_docs) | (chosen >= n_docs)]
    if outside.size:
        raise InputError(f"There is no row {outside[0]} in a corpus of {n_docs} documents.")
    return np.where(chosen < 0, chosen + n_docs, chosen)


def _require_length(length: int, name: str, n_docs: int) -> None:
    if length != n_docs:
        raise InputError(
            f"{name} has {length} entries but there are {n_docs} documents. "
            "Give one for each document."
        )
