"""A sparse matrix times a dense one.

On a CPU, loops over rows are several times faster than the gather and segment sum that a GPU gets,
and need no array of non-zeros x columns.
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
from inference.backend.loops import INDEX, apart, get, one_kernel, put

CSR: TypeAlias = sparse.csr_array | sparse.csr_matrix

_ENTRIES_PER_TRIP = 4  # so that their rows of the table are fetched from memory together


class SparseRows(NamedTuple):
    """Compressed sparse rows: row r owns the entries from start[r] up to start[r + 1]."""

    start: PyTree
    column: PyTree
    value: PyTree


def sparse_rows(matrix: CSR, entries: int = 0) -> SparseRows:
    """A SciPy matrix's arrays, with room for at least `entries`."""
    # Spare entries that no row owns let similar matrices, such as folds, share compiled code.
    # There is at least one: a loop cannot be traced over an empty array.
    spare = (0, bucket(max(len(matrix.data), entries) + 1) - len(matrix.data))
    return SparseRows(
        start=matrix.indptr.astype(INDEX),
        column=np.pad(matrix.indices.astype(INDEX), spare),
        value=np.pad(matrix.data.astype(np.float64), spare),
    )


def stacked_rows(matrices: Sequence[CSR]) -> SparseRows:
    """Several matrices of one shape, along a new first axis."""
    entries = max(len(matrix.data) for matrix in matrices)
    each = [sparse_rows(matrix, entries) for matrix in matrices]
    return SparseRows(*map(np.stack, zip(*each, strict=True)))


def owners(starts: Array, size: int) -> Array:
    """The row of each of `size` entries, such as the document of each token."""
    return jnp.zeros(size, INDEX).at[starts[1:-1]].add(1, mode="drop").cumsum(dtype=INDEX)


def product(matrix: SparseRows, table: Array) -> Array:
    """out[r] = sum_c matrix[r, c] table[c], where 0 times anything is 0."""
    if not devices.accelerated():
        return one_kernel(lambda: _product(matrix, table))
    value = matrix.value[:, None]
    terms = jnp.where(value != 0, value * table[matrix.column], 0)
    row = owners(matrix.start, len(value))
    return jax.ops.segment_sum(terms, row, len(matrix.start) - 1, indices_are_sorted=True)


def _at(array: Array, i: Array) -> Array:
    return lax.dynamic_index_in_dim(array, i, keepdims=False)


def _product(matrix: SparseRows, table: Array) -> Array:
    def fill_row(r: Array, out: Array) -> Array:
        end = get(matrix.start, r + 1)

        def add_entries(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            def total(values: Array, columns: Array, table: Array) -> Array:
                i, row = carry
                for _ in range(_ENTRIES_PER_TRIP):
                    value = _at(values, i)
                    term = value * _at(table, _at(columns, i))
                    i, row = i + 1, row + jnp.where((i < end) & (value != 0), term, 0)
                return row

            # One call for all the reads: with one for each, the loop is five times slower.
            return carry[0] + _ENTRIES_PER_TRIP, apart(total, matrix.value, matrix.column, table)

        first = (get(matrix.start, r), jnp.zeros(table.shape[1]))
        _, row = lax.while_loop(lambda carry: carry[0] < end, add_entries, first)
        return put(out, r, row)

    out = jnp.zeros((len(matrix.start) - 1, table.shape[1]))
    return lax.fori_loop(INDEX(0), INDEX(len(out)), fill_row, out)
