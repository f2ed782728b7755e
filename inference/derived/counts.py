"""The count tables of a derived sampler, as two flat arrays: one for cells and one for rows.

Every cell has a weight of (count + prior) / (its row's count + prior), as a Dirichlet's cells do.
The other two kinds of cell are made to fit that form:

    a constant p     has the prior p, in a row whose prior is 1, and is never counted
    a share          has the prior 0, in a row whose prior is the document's length, and counts
                     the document's words in that topic

The reads of a share, by tags, are counted apart, after all the cells.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from jax import Array
from scipy.special import gammaln, xlogy

from inference.contracts import Arrays
from inference.derived.reading import Reading
from inference.derived.shares import SHARES

Index = TypeVar("Index", np.ndarray, Array)

# The kernels read a few entries past the last one that they use.
PADDING = 512

# The last word of a topic that has tags must stay. Its pull is this, as a log, and not infinity.
LOG_PULL_OF_LAST_WORD = 700.0


class Layout(NamedTuple):
    """Where things are in the arrays of counts."""

    n_table_cells: int
    n_share_cells: int
    n_cells: int
    n_table_rows: int
    n_rows: int

    @property
    def to_reads_of_share(self) -> int:
        """How far the count of a share's reads is from the share's own cell."""
        return self.n_cells - self.n_table_cells

    def counted_cell(self, cell: Index) -> Index:
        """Where a read of a cell is counted. Constants all go to a place that nothing reads."""
        unread = self.n_cells + self.n_share_cells
        moved = cell + (cell >= self.n_table_cells).astype(cell.dtype) * self.to_reads_of_share
        return moved.clip(0, unread)

    def counted_row(self, row: Index) -> Index:
        """Where a read of a row is counted. Only the rows of tables have a count that is read."""
        is_other = (row >= self.n_table_rows).astype(row.dtype)
        return row + is_other * (self.n_rows - row)


class Counts(NamedTuple):
    cells: Array
    rows: Array


class Priors(NamedTuple):
    cells: Array
    rows: Array
    log_pulls: Array  # log((n + 1) / n), for each number n of words


def layout_of(reading: Reading) -> Layout:
    cells = reading.cells
    return Layout(
        cells.n_table_cells, cells.n_share_cells, cells.n_cells, cells.n_table_rows, cells.n_rows
    )


def priors_of(reading: Reading, of_tables: np.ndarray) -> Arrays:
    """The fields of `Priors`, from the concentrations of the tables' cells."""
    cells = reading.cells
    lengths = reading.survey.documents.lengths
    of_share_rows = np.maximum(lengths, 1) if cells.n_share_cells else np.zeros(0)
    constants = np.array(cells.constants)
    of_cells = [of_tables, np.zeros(cells.n_share_cells), constants, np.zeros(PADDING)]
    of_rows = [cells.row_sums(of_tables), of_share_rows, np.ones(1 + PADDING)]
    log_pulls = np.log1p(1 / np.arange(1, lengths.max() + 1 if cells.n_share_cells else 2))
    return {
        "cells": np.concatenate(of_cells),
        "rows": np.concatenate(of_rows),
        "log_pulls": np.append(LOG_PULL_OF_LAST_WORD, log_pulls),
    }


def count(reading: Reading, assignments: Arrays) -> Arrays:
    """The fields of `Counts`, for some assignments."""
    layout = layout_of(reading)
    of_cells = np.zeros(layout.n_cells + layout.n_share_cells + PADDING, np.int32)
    for site in reading.factors:
        read = reading.cells_read(site, assignments)
        counted = read if site == SHARES else layout.counted_cell(read)
        of_cells += np.bincount(counted, minlength=len(of_cells)).astype(np.int32)
    of_rows = np.zeros(layout.n_rows + PADDING, np.int32)
    of_rows[: layout.n_table_rows] = reading.cells.row_sums(of_cells)
    return {"cells": of_cells, "rows": of_rows}


def log_rising(start: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The log of start (start + 1) ... (start + count - 1)."""
    return gammaln(start + count) - gammaln(start)


def log_joint(reading: Reading, assignments: Arrays, counts: Counts, priors: Priors) -> float:
    """log P(data, assignments | concentrations), with the tables summed out."""
    layout = layout_of(reading)
    n, prior = np.asarray(counts.cells), np.asarray(priors.cells)
    row_n, row_prior = np.asarray(counts.rows), np.asarray(priors.rows)
    total = sum(_sum_log_rising(prior[span], n[span]) for span in reading.cells.spans)
    table_rows = slice(layout.n_table_rows)
    total -= _sum_log_rising(row_prior[table_rows], row_n[table_rows])

    n_reads = n[layout.n_cells : layout.n_cells + layout.n_share_cells]
    was_read = np.flatnonzero(n_reads)
    shares = layout.n_table_cells + was_read
    total += xlogy(n_reads[was_read], n[shares] / row_prior[reading.cells.row_of(shares)]).sum()

    first_constant = reading.cells.first_constant
    for site, factor in reading.factors.items():
        if reading.cells.constants and not factor.is_plain:
            read = reading.cells_read(site, assignments)
            times = np.bincount(read[read >= first_constant] - first_constant)
            total += xlogy(times, reading.cells.constants[: len(times)]).sum()
    return float(total)


def _sum_log_rising(priors: np.ndarray, counts: np.ndarray) -> float:
    """The sum of `log_rising`, which is 0 wherever the count is."""
    if priors.size and priors.min() == priors.max() and counts.max() < counts.size:
        times = np.bincount(counts)  # With one prior, equal counts have equal terms.
        return float(np.sum(times * log_rising(priors[0], np.arange(len(times)))))
    used = np.flatnonzero(counts)
    return float(log_rising(priors[used], counts[used]).sum())
