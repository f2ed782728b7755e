"""Parquet files. One can be tiny and unpack to any size, so that size is found before reading."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from ppl_models import limits
from ppl_models.data.headers import Layout, Parsed
from ppl_models.errors import InputError

# A number takes this much memory, and so does the place of a text, however little its file stores.
_BYTES_PER_VALUE = 8
# In this encoding a text is stored as what it adds to the one before it.
_SHARED_BEGINNINGS = "DELTA_BYTE_ARRAY"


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
    metadata = file.metadata
    total = 0
    chunks = []
    for position, leaf in enumerate(file.schema):
        bytes_per_value = max(_BYTES_PER_VALUE, leaf.length or 0)
        is_plain_text = leaf.logical_type.type in ("STRING", "NONE")
        for group in range(metadata.num_row_groups):
            chunk = metadata.row_group(group).column(position)
            total += max(chunk.total_uncompressed_size, chunk.num_values * bytes_per_value)
            if chunk.physical_type == "BYTE_ARRAY":
                chunks.append((group, chunk, is_plain_text))

    # No text is longer than its chunk. If even such texts would fit, nothing need be measured.
    most = sum(chunk.num_values * chunk.total_uncompressed_size for _, chunk, _ in chunks)
    if total + most <= limit:
        return total
    numbered_columns = defaultdict(list)
    for group, chunk, is_plain_text in chunks:
        if total > limit:
            return total
        if _SHARED_BEGINNINGS in chunk.encodings or not is_plain_text:
            total += _bytes_in_batches(file, group, chunk, limit)
        elif chunk.has_dictionary_page:
            numbered_columns[group].append(chunk.path_in_schema)
    return total + _bytes_of_repeated_texts(data, numbered_columns)


def _bytes_in_batches(file: Any, group: int, chunk: Any, limit: int) -> int:
    """The size of a column, from batches of rows so few that none can be over the limit."""
    rows_per_batch = max(1, limit // chunk.total_uncompressed_size)
    total = 0
    for batch in file.iter_batches(rows_per_batch, [group], [chunk.path_in_schema]):
        total += batch.nbytes
        if total > limit:
            break
    return max(0, total - int(chunk.total_uncompressed_size))


def _bytes_of_repeated_texts(data: bytes, columns_by_group: dict[int, list[str]]) -> int:
    """What repeats add to columns that store each text once, and refer to it by its number."""
    from pyarrow import compute, parquet  # These are slow to import.

    all_columns = list(set().union(*columns_by_group.values()))
    file = parquet.ParquetFile(pa.BufferReader(data), read_dictionary=all_columns)
    total = 0
    for group, columns in columns_by_group.items():
        table = file.read_row_group(group, columns)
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
