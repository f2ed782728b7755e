"""Checks of the arguments that hold one entry for each document."""

import re
from collections.abc import Iterable, Mapping, Set
from typing import Any, Literal, TypeGuard

import numpy as np
import pandas as pd

from ppl_models.errors import InputError, warn

# Where a corpus's ids came from: its rows' positions, a pandas index, or a list or column of ids.
IdSource = Literal["position", "index", "list"]

_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(value: Any) -> Any:
    """With � for half a character, as of an emoji that was cut. No file or table can hold that."""
    if isinstance(value, str) and not value.isascii():
        return _SURROGATE.sub("\ufffd", value)
    return value


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN or one of pandas' own marks for a missing value."""
    return not isinstance(value, str) and pd.api.types.is_scalar(value) and bool(pd.isna(value))


def is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def is_collection(value: object) -> TypeGuard[Iterable[object]]:
    """Whether iterating gives entries, rather than characters, keys or column names."""
    return isinstance(value, Iterable) and not isinstance(
        value, str | bytes | Mapping | pd.DataFrame
    )


def ordered(values: object, name: str) -> Iterable[object]:
    """`values`, if they are entries in a fixed order."""
    if isinstance(values, str):
        raise InputError(f"{name} is a single string. Wrap it in a list: [{values[:30]!r}].")
    if not is_collection(values) or isinstance(values, Set):
        raise InputError(f"{name} must be a list, array or Series, not {type(values).__name__}.")
    return values


def per_document(values: object, name: str, n_docs: int) -> list[object]:
    entries = list(ordered(values, name))
    _require_length(len(entries), name, n_docs)
    return entries


def is_row_numbers(index: pd.Index) -> bool:
    """Whether an index is 0, 1, 2 and so on, as pandas makes one up."""
    return index.equals(pd.RangeIndex(len(index)))


def id_source(ids: object, documents: object) -> IdSource:
    """Where the ids come from. Row numbers count as an index only on a table's named column."""
    if ids is not None:
        return "index" if isinstance(ids, pd.Index) else "list"
    if not isinstance(documents, pd.Series | pd.DataFrame) or not documents.index.is_unique:
        return "position"
    is_column = isinstance(documents, pd.Series) and documents.name is not None
    return "index" if is_column or not is_row_numbers(documents.index) else "position"


def document_ids(ids: object, documents: object, n_docs: int) -> pd.Index:
    """The given ids, else the index that pandas documents came with, else row numbers."""
    if ids is None:
        if isinstance(documents, pd.Series | pd.DataFrame) and documents.index.is_unique:
            return documents.index.to_flat_index()
        return pd.RangeIndex(n_docs)
    entries = list(map(encodable, per_document(ids, "ids", n_docs)))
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
    if metadata is None:
        return None
    if isinstance(metadata, dict):
        lists = {name: column for name, column in metadata.items() if isinstance(column, list)}
        metadata = metadata | {name: list(map(encodable, column)) for name, column in lists.items()}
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
