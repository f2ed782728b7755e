"""JSON that keeps Python's types, for the names, ids and metadata in a saved file.

netCDF alone would lose the types, and the id 7 is not the id "7". A value of a type that JSON lacks
is written as an object with one key, which is a dollar sign and a tag: `{"$tuple": [1, 2]}`.
"""

import dataclasses
import datetime
import decimal
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models.arguments import GammaPrior
from ppl_models.errors import warn


class _Codec(NamedTuple):
    """How values of one type are turned into simpler ones, and back."""

    python_type: type
    encode: Callable[..., object]
    decode: Callable[..., object]


# The codecs by their tags, which saved files hold and so must not change. The first that fits a
# value is used, so subclasses come before their bases.
_CODECS = {
    "na": _Codec(type(pd.NA), lambda _: None, lambda _: pd.NA),
    "nat": _Codec(type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "timestamp": _Codec(pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "timedelta": _Codec(datetime.timedelta, lambda span: pd.Timedelta(span).value, pd.Timedelta),
    "datetime": _Codec(
        datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat
    ),
    "date": _Codec(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": _Codec(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "decimal": _Codec(decimal.Decimal, str, decimal.Decimal),
    "bytes": _Codec(bytes, bytes.hex, bytes.fromhex),
    "gamma": _Codec(GammaPrior, dataclasses.astuple, lambda pair: GammaPrior(*pair)),
    "tuple": _Codec(tuple, list, tuple),
    "set": _Codec(set, list, set),
    "array": _Codec(np.ndarray, np.ndarray.tolist, np.array),
    "dict": _Codec(Mapping, lambda mapping: [list(item) for item in mapping.items()], dict),
}


def dumps(value: object) -> str:
    """Write a value as ASCII JSON. Values of a type without a codec become text, with a warning."""
    unknown_types: set[str] = set()
    text = json.dumps(_encode(value, unknown_types))
    if unknown_types:
        warn(f"Values of the type {', '.join(sorted(unknown_types))} are saved as text.")
    return text


def loads(text: str) -> Any:
    """Read a value that `dumps` wrote. This runs no code that the text names."""
    return json.loads(text, object_hook=_decode)


def _encode(value: object, unknown_types: set[str]) -> object:
    """Rewrite a value in JSON's own types, adding any type without a codec to `unknown_types`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, unknown_types) for item in value]
    if isinstance(value, Mapping) and all(map(_is_plain_key, value)):
        return {key: _encode(item, unknown_types) for key, item in value.items()}
    for tag, codec in _CODECS.items():
        if isinstance(value, codec.python_type):
            return {f"${tag}": _encode(codec.encode(value), unknown_types)}
    unknown_types.add(type(value).__name__)
    return str(value)


def _is_plain_key(key: object) -> bool:
    """Whether a JSON object can have this key, without its being mistaken for a tag."""
    return isinstance(key, str) and not key.startswith("$")


def _decode(json_object: dict[str, object]) -> object:
    """Restore the value that a tagged object stands for. Any other object stays a dictionary."""
    first_key = next(iter(json_object), "")
    if _is_plain_key(first_key):
        return json_object
    return _CODECS[first_key.removeprefix("$")].decode(json_object[first_key])


def from_column(column: pd.Series | pd.Index) -> dict[str, object]:
    """Describe a column or an index by its name, dtype and values, which `dumps` can write."""
    plain = {"name": column.name, "dtype": str(column.dtype), "values": column.tolist()}
    if isinstance(column.dtype, pd.CategoricalDtype):
        plain["categories"] = column.dtype.categories.tolist()
        plain["ordered"] = column.dtype.ordered
    return plain


def to_column(plain: Mapping[str, Any]) -> pd.Series:
    """Rebuild the column that `from_column` described."""
    dtype = plain["dtype"]
    if "categories" in plain:
        dtype = pd.CategoricalDtype(plain["categories"], plain["ordered"])
    column = pd.Series(plain["values"], dtype=object, name=plain["name"])
    try:
        if dtype == "str":
            # pandas 2 takes this for Python's `str`, and would turn a missing value into "nan".
            return column.infer_objects()
        return column.astype(dtype)
    except (TypeError, ValueError, NotImplementedError):
        return column  # The installed pandas does not know this dtype, so the values stay objects.
