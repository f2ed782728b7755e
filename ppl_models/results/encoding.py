"""Names, ids and metadata as JSON that keeps their types. netCDF alone would not: 7 is not "7"."""

import datetime
import decimal
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.errors import warn

# kind: (type, to JSON, from JSON). Subclasses come before their bases.
_KINDS: dict[str, tuple[type, Callable[..., object], Callable[..., object]]] = {
    "na": (type(pd.NA), lambda _: None, lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "timedelta": (datetime.timedelta, lambda x: pd.Timedelta(x).value, pd.Timedelta),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "array": (np.ndarray, np.ndarray.tolist, np.array),
    "dict": (Mapping, lambda x: [list(item) for item in x.items()], dict),
}


def _packed(value: object, lossy: set[str]) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_packed(item, lossy) for item in value]
    if isinstance(value, Mapping) and all(isinstance(k, str) and k[:1] != "$" for k in value):
        return {key: _packed(item, lossy) for key, item in value.items()}
    for kind, (cls, pack, _) in _KINDS.items():
        if isinstance(value, cls):
            return {f"${kind}": _packed(pack(value), lossy)}
    lossy.add(type(value).__name__)
    return str(value)


def _unpacked(packed: dict[str, object]) -> object:
    key = next(iter(packed), "")
    return _KINDS[key[1:]][2](packed[key]) if key.startswith("$") else packed


def dumps(value: object) -> str:
    """ASCII JSON, in which `{"$tuple": [1, 2]}` and the like stand for what JSON lacks."""
    lossy: set[str] = set()
    text = json.dumps(_packed(value, lossy))
    if lossy:
        warn(f"Values of the type {', '.join(sorted(lossy))} are saved as text.")
    return text


def loads(text: str) -> Any:
    """The reverse of `dumps`. It runs no code that the text names."""
    return json.loads(text, object_hook=_unpacked)


def from_column(column: pd.Series | pd.Index) -> dict[str, object]:
    """A column or an index as plain values."""
    plain = {"name": column.name, "dtype": str(column.dtype), "values": column.tolist()}
    if isinstance(column.dtype, pd.CategoricalDtype):
        plain |= {"categories": column.dtype.categories.tolist(), "ordered": column.dtype.ordered}
    return plain


def to_column(plain: Mapping[str, Any]) -> pd.Series:
    """The reverse of `from_column`."""
    dtype = plain["dtype"]
    if "categories" in plain:
        dtype = pd.CategoricalDtype(plain["categories"], plain["ordered"])
    column = pd.Series(plain["values"], dtype=object, name=plain["name"])
    try:
        # pandas 2 takes "str" for Python's, and would turn a gap into "nan".
        return column.infer_objects() if dtype == "str" else column.astype(dtype)
    except (TypeError, ValueError, NotImplementedError):  # a dtype that this pandas cannot parse
        return column
