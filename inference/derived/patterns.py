"""A table of items x values, stored without taking that much memory.

Under topic k, a word token reads the cell `word + k * V`, or the like. So tokens differ in where
they start, and share the offsets from there. Such a row of offsets is a pattern.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Patterns(NamedTuple):
    """The table whose entry (item, value) is `base[item] + offsets[which[item], value]`."""

    base: np.ndarray
    which: np.ndarray
    offsets: np.ndarray

    def at(self, values: np.ndarray | int) -> np.ndarray:
        """Each item's entry for a value of its own, or for one value."""
        return self.base + self.offsets[self.which, values]

    def of_items(self, items: np.ndarray) -> np.ndarray:
        """The whole rows of some items."""
        return self.base[items, None] + self.offsets[self.which[items]]

    def distinct_items(self) -> np.ndarray:
        """The first item of each set that has the same base and pattern, and so the same row."""
        kinds = self.which.astype(np.int64) << 32 | self.base
        return np.flatnonzero(~pd.Index(kinds).duplicated())


class PatternFinder:
    """Builds `Patterns` from the table's columns, which it is shown one at a time.

    Items start in one group. A column splits any group whose items it moves by different amounts.
    """

    def __init__(self, n_values: int) -> None:
        self._n_values = n_values
        self._found: Patterns | None = None
        self._examples = np.zeros(1, int)  # one item of each pattern

    @property
    def patterns(self) -> Patterns:
        assert self._found is not None
        return self._found

    def add(self, value: int, column: np.ndarray, max_size: int) -> bool:
        """Take in one value's column, unless that would need more than `max_size` offsets."""
        if self._found is None:
            offsets = np.zeros((1, self._n_values), np.int32)
            self._found = Patterns(column, np.zeros(len(column), np.int32), offsets)
        base, which, offsets = self._found
        if len(column) == 0:
            return True
        moved = column - base
        expected = moved[self._examples]
        if (moved != (expected[which] if len(expected) > 1 else expected[0])).any():
            pairs = which.astype(np.int64) << 32 | moved.view(np.uint32)
            new_which, distinct = pd.factorize(pairs)
            if len(distinct) * self._n_values > max_size:
                return False
            self._examples = np.empty(len(distinct), int)
            self._examples[new_which] = np.arange(len(column))
            offsets = offsets[which[self._examples]]
            self._found = Patterns(base, new_which.astype(np.int32), offsets)
        offsets[:, value] = moved[self._examples]
        return True
