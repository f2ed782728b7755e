"""Parquet files. One can be tiny and unpack to any size, so that size is found before reading."""

from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ppl_models import limits
from ppl_models.data.headers import Layout, Parsed
from ppl_models.errors import InputError

# A number takes this much memory, and so does the place of a text, however little its file stores.
_BYTES_PER_VALUE = 8
# In this encoding a text is stored as what it adds to the one before it.
_SHARED_BEGINNINGS = "DELTA_BYTE_ARRAY"


class _TextColumn(NamedTuple):
    """Arrow's description of a column of texts, and of its chunk in each group of rows."""

    leaf: Any
    chunks: list[Any]
    max_bytes: int


def parse_parquet(data: bytes, path: Path, layout: Layout) -> Parsed:
    """Read a Parquet file. An index that was saved with a name becomes a column."""
    from pyarrow import parquet  # This is slow to import.

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        limit = limits.max_unpacked_bytes(len(data))
        limits.require_unpacked(path, len(data), _unpacked_bytes(file, data, limit))
        table = file.read()
        table.validate(full=True)
        frame = table.to_pandas(integer_object_nulls=True)
    except InputError:
        raise
    except Exception as error:  # Damage surfaces as errors of Arrow or any built-in kind.
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    if index_names:
        frame = frame.reset_index(index_names)
    return frame, []


def _unpacked_bytes(file: Any, data: bytes, limit: int) -> int:
    """About how much memory the table takes. Counting stops once that is over the limit.

    The size that a file states counts a repeated text once, so texts are measured here.
    """
    groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
    total = 0
    text_columns = []
    for position, leaf in enumerate(file.schema):
        chunks = [group.column(position) for group in groups]
        bytes_per_value = max(_BYTES_PER_VALUE, leaf.length or 0)
        for chunk in chunks:
            total += max(chunk.total_uncompressed_size, chunk.num_values * bytes_per_value)
        if leaf.physical_type == "BYTE_ARRAY":
            # No text is longer than the chunk in which it is stored.
            at_most = sum(chunk.num_values * chunk.total_uncompressed_size for chunk in chunks)
            text_columns.append(_TextColumn(leaf, chunks, at_most))

    # The columns that could be largest are measured first, until the others cannot matter.
    unmeasured = sum(column.max_bytes for column in text_columns)
    for column in sorted(text_columns, key=lambda column: -column.max_bytes):
        if total > limit or total + unmeasured <= limit:
            break
        total += _bytes_of_repeats(column, data, limit)
        unmeasured -= column.max_bytes
    return total


def _bytes_of_repeats(column: _TextColumn, data: bytes, limit: int) -> int:
    """What a column's repeats add to its stated size, found without unpacking them all."""
    from pyarrow import parquet  # This is slow to import.

    # Arrow can keep plain texts as they are stored: each once, with numbers that refer to them.
    path = column.leaf.path
    is_plain_text = column.leaf.logical_type.type in ("STRING", "NONE")
    can_stay_packed = is_plain_text and not any(
        _SHARED_BEGINNINGS in chunk.encodings for chunk in column.chunks
    )
    packed = [path] if can_stay_packed else None
    file = parquet.ParquetFile(pa.BufferReader(data), read_dictionary=packed)
    total = 0
    for group, chunk in enumerate(column.chunks):
        if total > limit:
            break
        if not can_stay_packed:
            total += _bytes_in_batches(file, group, chunk, limit)
        elif chunk.has_dictionary_page:
            total += _bytes_saved_by_numbering(file.read_row_group(group, [path]))
    return total


def _bytes_in_batches(file: Any, group: int, chunk: Any, limit: int) -> int:
    """The size of a column, from batches of rows so few that none can be over the limit."""
    rows_per_batch = max(1, limit // max(1, chunk.total_uncompressed_size))
    total = 0
    for batch in file.iter_batches(rows_per_batch, [group], [chunk.path_in_schema]):
        total += batch.nbytes
        if total > limit:
            break
    return max(0, total - int(chunk.total_uncompressed_size))


def _bytes_saved_by_numbering(table: Any) -> int:
    from pyarrow import compute  # This is slow to import.

    total = 0
    for values in _dictionaries_in([part for column in table for part in column.chunks]):
        lengths = compute.binary_length(values.dictionary)
        unpacked = compute.sum(lengths.take(values.indices), min_count=0).as_py()
        total += max(0, unpacked - values.dictionary.nbytes)
    return total


def _dictionaries_in(arrays: list[Any]) -> list[Any]:
    """The arrays of numbered texts in some columns, however deep in lists or records they are."""
    found = []
    for array in arrays:
        if pa.types.is_dictionary(array.type):
            found.append(array)
        elif pa.types.is_struct(array.type):
            found += _dictionaries_in(array.flatten())
        elif pa.types.is_nested(array.type):
            found += _dictionaries_in([array.values])
    return found
