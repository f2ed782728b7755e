"""Sparse matrices as JAX arrays, and the product of a sparse matrix with a dense one.

On a CPU the product is a loop over rows. That is several times faster than the gather and segment
sum that a GPU gets, and needs no array of non-zeros by columns.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree
from scipy import sparse

from inference.backend import devices
from inference.backend.compiling import bucket
from inference.backend.loops import INDEX, get, in_separate_call, one_kernel, put

CSR: TypeAlias = sparse.csr_array | sparse.csr_matrix

# The product takes several entries at a time, so that their rows of the dense table are fetched
# from memory together.
_ENTRIES_PER_ITERATION = 4


class SparseRows(NamedTuple):
    """Compressed sparse rows: row r owns the entries from start[r] up to start[r + 1]."""

    start: PyTree
    column: PyTree
    value: PyTree


def sparse_rows(matrix: CSR, entries: int = 0) -> SparseRows:
    """Convert a SciPy matrix, padding its arrays to hold at least `entries` entries."""
    # Spare entries that no row owns let similar matrices, such as folds, share compiled code.
    # There is at least one, because a loop cannot be traced over an empty array.
    n_stored = len(matrix.data)
    padding = (0, bucket(max(n_stored, entries) + 1) - n_stored)
    return SparseRows(
        start=matrix.indptr.astype(INDEX),
        column=np.pad(matrix.indices.astype(INDEX), padding),
        value=np.pad(matrix.data.astype(np.float64), padding),
    )


def stacked_rows(matrices: Sequence[CSR]) -> SparseRows:
    """Convert several matrices of one shape, and stack their arrays along a new first axis."""
    entries = max(len(matrix.data) for matrix in matrices)
    converted = [sparse_rows(matrix, entries) for matrix in matrices]
    return SparseRows(
        start=np.stack([rows.start for rows in converted]),
        column=np.stack([rows.column for rows in converted]),
        value=np.stack([rows.value for rows in converted]),
    )


def row_of_each_entry(starts: Array, n_entries: int) -> Array:
    """The row that owns each entry, such as each token's document, from where the rows start."""
    rows_starting_here = jnp.zeros(n_entries, INDEX).at[starts[1:-1]].add(1, mode="drop")
    return rows_starting_here.cumsum(dtype=INDEX)


def row_of_entry(starts: Array, i: Array) -> Array:
    """The row that owns entry i, from where the rows start."""
    return (jnp.searchsorted(starts, i, side="right") - 1).astype(INDEX)


def product(matrix: SparseRows, table: Array) -> Array:
    """The matrix product out[r] = sum_c matrix[r, c] table[c], in which 0 times infinity is 0."""
    if not devices.accelerated():
        return one_kernel(lambda: _product_by_rows(matrix, table))
    value = matrix.value[:, None]
    terms = jnp.where(value != 0, value * table[matrix.column], 0)
    row = row_of_each_entry(matrix.start, len(value))
    return jax.ops.segment_sum(terms, row, len(matrix.start) - 1, indices_are_sorted=True)


def _read(array: Array, i: Array) -> Array:
    """Read `array[i]` without the separate call that `get` may make."""
    return lax.dynamic_index_in_dim(array, i, keepdims=False)


def _add_next_entries(matrix: SparseRows, table: Array, i: Array, end: Array, row: Array) -> Array:
    """Add to `row` the terms of one iteration's entries, which start at i and stop before `end`."""

    def with_terms(values: Array, columns: Array, table: Array) -> Array:
        entry = i
        result = row
        for _ in range(_ENTRIES_PER_ITERATION):
            value = _read(values, entry)
            term = value * _read(table, _read(columns, entry))
            next_entry = entry + 1
            result = result + jnp.where((entry < end) & (value != 0), term, 0)
            entry = next_entry
        return result

    # All the reads share one call. With a call for each, the loop is five times slower.
    return in_separate_call(with_terms, matrix.value, matrix.column, table)


def _product_by_rows(matrix: SparseRows, table: Array) -> Array:
    """Compute `product` in a serial loop."""

    def fill_row(r: Array, out: Array) -> Array:
        end = get(matrix.start, r + 1)

        def add_entries(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            i, row = carry
            return i + _ENTRIES_PER_ITERATION, _add_next_entries(matrix, table, i, end, row)

        start = (get(matrix.start, r), jnp.zeros(table.shape[1]))
        _, row = lax.while_loop(lambda carry: carry[0] < end, add_entries, start)
        return put(out, r, row)

    out = jnp.zeros((len(matrix.start) - 1, table.shape[1]))
    return lax.fori_loop(INDEX(0), INDEX(len(out)), fill_row, out)
