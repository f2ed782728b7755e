"""What each draw of a derived sweep should have come from, for the replay of `check`.

It shares no code with the kernels. From the assignments before and after a sweep it knows every
count at every moment, and so can weigh all the draws of a block at once, in NumPy.

A block's sites are drawn jointly, which is the same as drawing the first from its marginal, the
second given the first, and so on. Those are the distributions that it gives.
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp, xlogy

from inference.contracts import Arrays, Conditionals, Order
from inference.derived.blocks import Block
from inference.derived.reading import Reading
from inference.derived.shares import SHARES

MAX_TOKENS_TIMES_VALUES = 2_000_000


class _Reads(NamedTuple):
    """Reads of cells or rows, each by a unit: the token or document that is being drawn."""

    place: np.ndarray
    unit: np.ndarray

    def where(self, mask: np.ndarray) -> "_Reads":
        return _Reads(self.place[mask], self.unit[mask])

    @property
    def keys(self) -> np.ndarray:
        """Numbers that sort the reads by place and then by unit."""
        return self.place.astype(np.int64) << 32 | self.unit


class _History:
    """How often each place had been read by the others, at the time that a unit was drawn."""

    def __init__(self, fixed: np.ndarray, before: _Reads, after: _Reads) -> None:
        self._fixed = np.sort(fixed)
        self._before, self._after = np.sort(before.keys), np.sort(after.keys)

    def count(self, reads: _Reads) -> np.ndarray:
        """Earlier units have their new values, and later ones their old."""
        start, keys = reads.place.astype(np.int64) << 32, reads.keys
        earlier = self._after.searchsorted(keys) - self._after.searchsorted(start)
        later = self._before.searchsorted(start + 2**32) - self._before.searchsorted(keys + 1)
        fixed = self._fixed.searchsorted(reads.place + 1) - self._fixed.searchsorted(reads.place)
        return earlier + later + fixed

    def count_in_turn(self, reads: _Reads) -> np.ndarray:
        """The same, with each unit's own earlier reads of a place counted too."""
        return self.count(reads) + pd.Series(reads.keys).groupby(reads.keys).cumcount().to_numpy()


class DerivedOracle:
    """The oracle of a sweep over these blocks."""

    def __init__(self, reading: Reading, blocks: list[Block]) -> None:
        self._reading, self._blocks = reading, blocks
        self._priors = reading.priors
        story = reading.survey
        self.outcomes = {site: choice.outcomes for site, choice in story.latent.items()}
        most_values = max(math.prod(story.sizes(block.sites)) for block in blocks)
        self.max_tokens = MAX_TOKENS_TIMES_VALUES // most_values

    def at(self, hyperparameters: Arrays) -> Self:
        """The oracle of a sweep that was made with these values of the hyperparameters."""
        position = self._reading.position_of(hyperparameters)
        other = copy.copy(self)
        other._priors = self._reading.priors_at(position)
        return other

    def concentrations(self, assignments: Arrays) -> Arrays:
        """A collapsed sweep draws no parameters first."""
        return {}

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        for block in self._blocks:
            drawn = before | {site: after[site] for site in block.sites}
            log_weights = self._log_weights(block, before, drawn)
            items = np.arange(len(log_weights))
            for site in block.sites:
                by_value = log_weights.reshape(len(items), self.outcomes[site], -1)
                yield Conditionals(site, items, logsumexp(by_value, 2))
                log_weights = by_value[items, after[site]]
            before = drawn

    def _reads(self, block: Block, sites: list[str], assignments: Arrays) -> _Reads:
        """The cells that some choices read."""
        story = self._reading.survey
        cells, units = [np.zeros(0, int)], [np.zeros(0, int)]
        for site in sites:
            plate = story.choices[site].plate
            cells.append(self._reading.cells_read(site, assignments))
            is_own = plate == block.plate
            units.append(np.arange(len(cells[-1])) if is_own else story.documents.doc_of(plate))
        return _Reads(np.concatenate(cells), np.concatenate(units))

    def _history(
        self, block: Block, sites: list[str], before: Arrays, after: Arrays, by_row: bool = False
    ) -> _History:
        own = [site for site in sites if site in block.factors]
        others = [site for site in sites if site not in block.factors]
        parts = [self._reads(block, *x) for x in ((others, before), (own, before), (own, after))]
        fixed, old, new = (self._rows(part) if by_row else part for part in parts)
        return _History(fixed.place, old, new)

    def _rows(self, reads: _Reads) -> _Reads:
        return reads._replace(place=self._reading.cells.row_of(reads.place))

    def _log_weights(self, block: Block, before: Arrays, after: Arrays) -> np.ndarray:
        """The log weight of each joint value, for each unit as it was when it was drawn."""
        story, cells = self._reading.survey, self._reading.cells
        draws = [site for site in story.choices if site != SHARES]
        counted = [site for site in story.choices if site == SHARES]
        of_cells = self._history(block, draws, before, after)
        of_rows = self._history(block, draws, before, after, by_row=True)
        of_words = self._history(block, counted, before, after)
        row_priors = cells.row_sums(self._priors)
        n_units = story.documents.size(block.plate)

        def log_terms(assignments: Arrays) -> Iterator[tuple[_Reads, np.ndarray]]:
            reads = self._reads(block, [s for s in draws if s in block.factors], assignments)
            tables = reads.where(reads.place < cells.n_table_cells)
            rows = self._rows(tables)
            yield tables, np.log(of_cells.count_in_turn(tables) + self._priors[tables.place])
            yield rows, -np.log(of_rows.count_in_turn(rows) + row_priors[rows.place])

            constants = reads.where(reads.place >= cells.first_constant)
            yield constants, np.log(cells.constants)[constants.place - cells.first_constant]

            others = reads.where(reads.place >= cells.n_table_cells)
            shares = others.where(others.place < cells.first_constant)
            lengths = story.documents.lengths[cells.row_of(shares.place) - cells.n_table_rows]
            yield shares, np.log(of_words.count(shares) / lengths)

            words = self._reads(block, [s for s in counted if s in block.factors], assignments)
            n_words, n_tags = of_words.count(words), of_cells.count(words)
            tiny = np.finfo(float).tiny  # The last word of a topic that has tags must stay.
            yield words, xlogy(n_tags, n_words + 1) - xlogy(n_tags, n_words + tiny)

        columns = []
        for digits in np.ndindex(story.sizes(block.sites)):
            tried = {s: np.full(n_units, x) for s, x in zip(block.sites, digits, strict=True)}
            with np.errstate(divide="ignore"):
                terms = [
                    np.bincount(r.unit, logs, n_units) for r, logs in log_terms(before | tried)
                ]
            columns.append(np.sum(terms, 0))
        return np.stack(columns, 1)
