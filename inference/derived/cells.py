"""One numbering for the entries of all of a story's tables, which are called its cells.

The cells of the Dirichlet and Beta tables come first, then those of `topic_shares`, and then one
for each constant probability that the story uses. Rows are numbered in the same order, and all the
constants share the last one.
"""

import functools
import math

import numpy as np
import pandas as pd

from inference.contracts import Arrays
from inference.derived.refusals import refusal
from inference.derived.shares import SHARES
from inference.derived.survey import Survey

MAX_CELLS = 100_000_000

# In place of a probability, a story is given its cell's number plus this. The result can be told
# from a constant probability, and so can one minus it, which is the other cell of a Beta's row.
FIRST_CODE = 2


class Cells:
    """The cell and row numbers of a story's tables.

    Attributes
    ----------
    of_table : dict
        For each table, and for the shares, an array of its shape that holds its cells' numbers.
    spans : list of slice
        Ranges of cells that cover the tables, each with one table or several of the same width.
    constants : list of float
        The constant probabilities that `decode` has met so far.
    """

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.of_table: Arrays = {}
        self.spans: list[slice] = []
        self.constants: list[float] = []
        self._cell_of_constant: dict[float, int] = {}
        self._rows: list[np.ndarray] = []
        self._n_numbered = 0
        self._n_rows = 0

        # An observed outcome is known and its row is not, so one outcome's cells lie side by side.
        # Tables that a site may stack are numbered as if they were stacked.
        observed_widths = {c.outcomes for c in survey.choices.values() if not c.latent}
        by_width: dict[int, dict[str, tuple[int, ...]]] = {}
        for name, table in survey.tables.items():
            if not table.is_beta and table.shape[-1] in observed_widths:
                by_width.setdefault(table.shape[-1], {})[name] = table.shape
            else:
                self._number({name: table.table_shape}, by_column=False)
        for shapes in by_width.values():
            self._number(shapes, by_column=True)
        self.n_table_cells, self.n_table_rows = self._n_numbered, self._n_rows

        if SHARES in survey.choices:
            shape = (survey.documents.n_docs, survey.choices[SHARES].outcomes)
            self._number({SHARES: shape}, by_column=False)
            self.spans.pop()
        self.n_share_cells = self._n_numbered - self.n_table_cells
        self._row_of_cell = np.concatenate([*self._rows, [self._n_rows]]).astype(np.int32)
        del self._rows

    def _number(self, shapes: dict[str, tuple[int, ...]], by_column: bool) -> None:
        """Give the next numbers to some tables of one width, row by row or column by column."""
        width = next(iter(shapes.values()))[-1]
        heights = {name: math.prod(shape[:-1]) for name, shape in shapes.items()}
        height = sum(heights.values())
        first, end = self._n_numbered, self._n_numbered + height * width
        if end > MAX_CELLS:
            reason = f"brings the tables to {end:,} entries, and the limit is {MAX_CELLS:,}"
            largest = max(heights, key=lambda name: heights[name])
            raise refusal(largest, reason, "Give it fewer rows, or drop rare words with min_df.")
        numbers = np.arange(first, end, dtype=np.int32)
        rows = np.arange(self._n_rows, self._n_rows + height, dtype=np.int32)
        stacked = numbers.reshape(width, height).T if by_column else numbers.reshape(height, width)
        self._rows.append(np.tile(rows, width) if by_column else rows.repeat(width))
        tables = np.split(stacked, np.cumsum(list(heights.values()))[:-1])
        for (name, shape), table in zip(shapes.items(), tables, strict=True):
            self.of_table[name] = np.ascontiguousarray(table).reshape(shape)
        self.spans.append(slice(first, end))
        self._n_numbered = end
        self._n_rows += height

    @property
    def first_constant(self) -> int:
        return self._n_numbered

    @property
    def n_cells(self) -> int:
        return self.first_constant + len(self.constants)

    @property
    def n_rows(self) -> int:
        return self._n_rows + 1

    def row_of(self, cells: np.ndarray) -> np.ndarray:
        """The row of each of these cells."""
        return self._row_of_cell.take(cells, mode="clip")

    def row_sums(self, by_cell: np.ndarray) -> np.ndarray:
        """For each row of the Dirichlet and Beta tables, the sum of a value over its cells."""
        n_cells = self.n_table_cells
        return np.bincount(self._row_of_cell[:n_cells], by_cell[:n_cells], self.n_table_rows)

    def normalized(self, weights: np.ndarray) -> np.ndarray:
        """A weight for each cell of the tables, divided by the sum of its row."""
        return weights / self.row_sums(weights)[self._row_of_cell[: self.n_table_cells]]

    def codes(self) -> Arrays:
        """What to give the story in place of each table, so that probabilities name their cells."""
        return self.site_values(np.arange(self.first_constant, dtype=float) + FIRST_CODE)

    def site_values(self, by_cell: np.ndarray) -> Arrays:
        """Arrange a number for each cell as the story's sites: a Beta has only its outcome 1."""
        values = {}
        for name, cells in self.of_table.items():
            of_site = cells if name == SHARES else self._survey.tables[name].as_value(cells)
            values[name] = by_cell[of_site]
        return values

    def decode(self, picked: np.ndarray) -> np.ndarray | None:
        """The cell that each number stands for, or None if one is neither a code nor a constant."""
        if picked.size == 0:
            return np.zeros(0, np.int32)
        lowest, highest = picked.min(), picked.max()
        last_code = self.first_constant + FIRST_CODE - 1
        if not (lowest >= 1 - last_code and highest <= max(last_code, 1)):  # or if it is NaN
            return None
        cells = picked.astype(np.int32) - FIRST_CODE
        if lowest >= FIRST_CODE:
            return cells
        is_complement = picked < 0
        coded = (1 - picked[is_complement]).astype(np.int32) - FIRST_CODE
        cells[is_complement] = self._other_of_pair[coded]
        is_constant = (picked >= 0) & (picked <= 1)
        which, values = pd.factorize(picked[is_constant])
        known = np.array([self._cell_for(value) for value in values.tolist()], np.int32)
        cells[is_constant] = known[which]
        return cells if cells.min() >= 0 else None

    @functools.cached_property
    def _other_of_pair(self) -> np.ndarray:
        """For each cell in a row of two, the other one, which holds 1 - p. For the rest, -1."""
        other = np.full(self.first_constant, -1, np.int32)
        for cells in self.of_table.values():
            if cells.shape[-1] == 2:
                other[cells] = cells[..., ::-1]
        return other

    def _cell_for(self, constant: float) -> int:
        if constant not in self._cell_of_constant:
            self._cell_of_constant[constant] = self.n_cells
            self.constants.append(constant)
        return self._cell_of_constant[constant]
