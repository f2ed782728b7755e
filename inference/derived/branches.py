"""What a choice reads, put back into the story's terms: which table, when, and at which indices.

A reading has only cell numbers. This finds, say, that "word" reads `topic_word[z, word]` if b is 0.
The names of axes and the written formulas both come from that. No sampler depends on it.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from inference.derived.reading import Reading

MAX_ENTRIES = 2_000_000  # items x values. Past this, evenly spaced items stand for the rest.
MAX_SWITCH_OUTCOMES = 4  # A site with so few may be shown case by case.


class Kind(enum.Enum):
    """What an index into a table is."""

    SITE = "the value of a latent site, plus an offset"
    OBSERVED = "the choice's own observed value"
    DOCUMENT = "the number of the item's document"
    NUMBER = "one fixed number, which is the offset"
    FUNCTION = "something else that the story computes"


class Index(NamedTuple):
    kind: Kind
    sites: tuple[str, ...] = ()  # the latent sites that it depends on
    offset: int = 0
    data: str | None = None  # A function may also depend on the "document" or the "item".


class Branch(NamedTuple):
    """One table that a choice may read. With no table, it reads a constant."""

    site: str
    table: str | None
    when: dict[str, tuple[int, ...]]  # the values of each parent, if not all lead here
    is_told_by_when: bool  # If not, the data decide too, or the parents do in combination.
    decided_by: tuple[str, ...]  # the parents that have any say in that
    indices: tuple[Index, ...]  # A constant has one: its cell, or what it depends on.


def distinct_items(reading: Reading, site: str) -> np.ndarray:
    """One item for each way of reading that a choice has, up to MAX_ENTRIES in all."""
    patterns = reading.factors[site].cells
    items = patterns.distinct_items()
    return items[:: len(items) * patterns.offsets.shape[1] // MAX_ENTRIES + 1]


def branches_of(reading: Reading) -> dict[str, list[Branch]]:
    """The branches of each choice."""
    cells = reading.cells
    table_of_cell = np.full(cells.n_cells, -1, np.int32)
    place_of_cell = np.arange(cells.n_cells, dtype=np.int32)
    for number, of_table in enumerate(cells.of_table.values()):
        table_of_cell[of_table] = number
        place_of_cell[of_table.ravel()] = np.arange(of_table.size)
    names = [*cells.of_table, None]

    found: dict[str, list[Branch]] = {}
    for site in reading.factors:
        examples = _Examples(reading, site)
        tables = table_of_cell[examples.cells]
        found[site] = []
        for number in sorted(pd.unique(tables.ravel()), key=lambda n: n % len(names)):
            name = names[number]
            shape = cells.of_table[name].shape if name else (cells.n_cells,)
            places = np.where(tables == number, place_of_cell[examples.cells], 0)
            found[site] += examples.branches(
                name, tables == number, np.unravel_index(places, shape)
            )
    return found


class _Examples:
    """What some items of a choice read. Arrays are (item, value)."""

    def __init__(self, reading: Reading, site: str) -> None:
        story = reading.survey
        self._site, self._choice = site, story.choices[site]
        self._sizes = story.sizes(self._choice.parents)
        # Neighbors show whether the items of one document differ.
        n_values = reading.factors[site].cells.offsets.shape[1]
        first_items = np.arange(min(story.n_items(site), MAX_ENTRIES // n_values // 20 + 2))
        items = np.union1d(first_items, distinct_items(reading, site))
        self.cells = reading.factors[site].cells.of_items(items)
        self._doc = story.documents.doc_of(self._choice.plate)[items]
        digits = np.indices(self._sizes).reshape(len(self._sizes), n_values)
        self._digits = dict(zip(self._choice.parents, digits, strict=True))

    def branches(
        self, table: str | None, where: np.ndarray, coordinates: tuple[np.ndarray, ...]
    ) -> Iterator[Branch]:
        """The branch for a table, or one for each value of a switch if that makes it plain."""
        whole = self._branch(table, where, coordinates)
        tangled = [i for i in whole.indices if i.kind is Kind.FUNCTION and len(i.sites) > 1]
        for switch in reversed(tangled[0].sites if tangled and table else ()):
            values = np.unique(self._digits[switch][where.any(0)])
            if len(values) <= MAX_SWITCH_OUTCOMES:
                cases = [
                    self._branch(table, where & (self._digits[switch] == value), coordinates)
                    for value in values
                ]
                indices = [index for case in cases for index in case.indices]
                if not any(index.kind is Kind.FUNCTION and index.sites for index in indices):
                    yield from cases
                    return
        yield whole

    def _branch(
        self, table: str | None, where: np.ndarray, coordinates: tuple[np.ndarray, ...]
    ) -> Branch:
        when = {}
        allowed = np.ones(where.shape[1], bool)
        for (parent, digits), size in zip(self._digits.items(), self._sizes, strict=True):
            values = np.unique(digits[where.any(0)])
            if len(values) < size:
                when[parent] = tuple(values.tolist())
                allowed &= np.isin(digits, values)
        decided_by = self._function(np.ones(where.shape, bool), where.astype(int)).sites
        indices = [self._index(where, along) for along in coordinates]
        if table is None:
            is_one_number = indices[0].kind is Kind.NUMBER
            indices = indices if is_one_number else [self._function(where, coordinates[0])]
        elif not self._choice.latent and self._choice.tables != {self._site}:
            indices[-1] = Index(Kind.OBSERVED)
        elif self._choice.latent and self._choice.outcomes > 1:
            indices[-1] = self._index(where, coordinates[-1], candidates=(self._site,))
        is_told = bool((where == allowed).all())
        return Branch(self._site, table, when, is_told, decided_by, tuple(indices))

    def _index(
        self, where: np.ndarray, along: np.ndarray, candidates: tuple[str, ...] | None = None
    ) -> Index:
        def constant(array: np.ndarray) -> int | None:
            values = array[where]
            return int(values[0]) if (values == values[0]).all() else None

        number = constant(along)
        for parent in candidates or self._digits:
            offset = constant(along - self._digits[parent])
            if offset is not None and (number is None or candidates):
                return Index(Kind.SITE, (parent,), offset)
        if constant(along - self._doc[:, None]) == 0 and number is None:
            return Index(Kind.DOCUMENT)
        if number is not None:
            return Index(Kind.NUMBER, offset=number)
        return self._function(where, along)

    def _function(self, where: np.ndarray, along: np.ndarray) -> Index:
        """Find what an index depends on."""
        shape = (len(along), *self._sizes)
        high = np.where(where, along, -1).reshape(shape)
        low = np.where(where, along, np.iinfo(np.int32).max).reshape(shape)
        varies = [(high.max(axis) > low.min(axis)).any() for axis in range(len(shape))]
        sites = tuple(site for site, used in zip(self._digits, varies[1:], strict=True) if used)
        data = None
        if varies[0]:
            same_doc = (self._doc[1:] == self._doc[:-1])[:, None] & where[1:] & where[:-1]
            data = "item" if (along[1:] != along[:-1])[same_doc].any() else "document"
        return Index(Kind.FUNCTION, sites, data=data)
