"""The collapsed conditional of each latent site, written out in the story's own names."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from inference.derived import notation as write
from inference.derived.axes import Axes
from inference.derived.branches import Branch, Index, Kind
from inference.derived.documents import DOCS
from inference.derived.notation import Formula
from inference.derived.reading import Reading
from inference.derived.shares import SHARES

_COUNTS = (
    "n_table[row, outcome] counts the draws from a table, leaving out those of the item that is "
    "being drawn, and a colon sums over the outcomes. d is that item's document."
)
_VOCABULARIES = {"word": "V", "tag": "T"}
_NOTES = {
    "V": "V is the number of distinct words.",
    "T": "T is the number of distinct tags.",
    "if": 'A factor with an "if" is 1 in any other case.',
    "a": "a_table is the table's concentration.",
    "rising": (
        "m_table counts the item's own draws from a table when its value is k, and "
        "rising(x, m) is x (x + 1) ... (x + m - 1)."
    ),
    "p": "p(...) is a fixed probability that the story gives.",
    "function": "An index such as group(d) is what the story computes there, and i is the item.",
}


class Written(NamedTuple):
    by_site: dict[str, Formula]
    legend: list[str]


def conditionals(reading: Reading, branches: dict[str, list[Branch]], axes: Axes) -> Written:
    """Write P(site = k | rest) for each latent site, with the factors that depend on k."""
    notes = {"counts": _COUNTS}
    by_site = {}
    for site in reading.survey.latent:
        factors = list(_Writer(reading, branches, axes, site, notes).factors())
        by_site[site] = write.conditional(site, factors)
    return Written(by_site, list(notes.values()))


class _Writer:
    """Writes the factors of one site's conditional, and adds to `notes` what they need said."""

    def __init__(
        self,
        reading: Reading,
        branches: dict[str, list[Branch]],
        axes: Axes,
        site: str,
        notes: dict[str, str],
    ) -> None:
        self.reading, self.axes, self.site, self.notes = reading, axes, site, notes
        self.choices = reading.survey.choices
        self.all_branches = branches
        readers = [name for name, choice in self.choices.items() if site in choice.parents]
        self.branches = [branch for name in readers for branch in branches[name]]

    def _note(self, key: str) -> None:
        self.notes[key] = _NOTES[key]

    def _is_repeated(self, branch: Branch) -> bool:
        """Whether the site is a document's, and the choice is made by each of its tokens."""
        return self.choices[branch.site].plate != self.choices[self.site].plate

    def _depends(self, branch: Branch, indices: Iterable[Index]) -> bool:
        return self.site in branch.decided_by or any(self.site in index.sites for index in indices)

    def factors(self) -> Iterator[Formula]:
        # Draws from one table affect each other, unless they are cases of one token's choice.
        of_tokens = {(b.site, b.table) for b in self.branches if not self._is_repeated(b)}
        draws = Counter(table for _, table in of_tokens)
        draws.update(b.table for b in self.branches if self._is_repeated(b))
        done = set()
        for branch in self.branches:
            table = branch.table
            if table not in (None, SHARES) and draws[table] > 1:
                if table not in done:
                    yield self._of_many_draws(str(table))
                done.add(table)
            elif self._depends(branch, branch.indices):
                yield self._with_condition(branch, self._of_branch(branch))

    def _of_branch(self, branch: Branch) -> Formula:
        if branch.table is None:
            factor = self._constant(branch)
        elif branch.table == SHARES:
            factor = self._of_shares(branch)
        else:
            return self._of_table(branch)
        return write.product([write.name("i")], factor) if self._is_repeated(branch) else factor

    def _value(self, site: str) -> Formula:
        return write.name("k" if site == self.site else site)

    def _index(self, branch: Branch, axis: int) -> Formula:
        index = branch.indices[axis]
        if index.kind is Kind.SITE:
            return write.shifted(self._value(index.sites[0]), index.offset)
        if index.kind is Kind.OBSERVED:
            return write.name(branch.site)
        if index.kind is Kind.DOCUMENT:
            return write.name("d")
        if index.kind is Kind.NUMBER:
            return write.number(index.offset)
        self._note("function")
        axis_names = (*self.axes.of_sites[str(branch.table)], "outcome")
        return write.call(write.name(axis_names[axis]), self._arguments(index, index.sites))

    def _arguments(self, index: Index, sites: Iterable[str]) -> list[Formula]:
        data = {"document": [write.name("d")], "item": [write.name("i")], None: []}[index.data]
        return [*data, *map(self._value, sites)]

    def _constant(self, branch: Branch) -> Formula:
        (index,) = branch.indices
        if index.kind is Kind.NUMBER:
            cells = self.reading.cells
            return write.number(cells.constants[index.offset - cells.first_constant])
        self._note("p")
        given = self._arguments(index, (site for site in index.sites if site != branch.site))
        return write.probability(self._value(branch.site), given)

    def _smoothed(self, table: str, indices: list[Formula], whole_row: bool) -> Formula:
        """A count plus its prior, of one cell or of its row."""
        at = [*indices[:-1], write.EVERY] if whole_row else indices
        cells = self.reading.cells.of_table[table]
        priors = self.reading.priors[cells]
        if priors.min() < priors.max() or self.reading.survey.tables[table].depends_on:
            self._note("a")
            prior = write.entry("a", table, at)
        elif whole_row:
            width = write.number(cells.shape[-1])
            is_beta = self.reading.survey.tables[table].is_beta
            if not is_beta and (letter := _VOCABULARIES.get(self.axes.of_sites[table][-1])):
                self._note(letter)
                width = write.name(letter)
            prior = write.times(width, priors.min())
        else:
            prior = write.number(priors.min())
        return write.plus(write.entry("n", table, at), prior)

    def _rising(self, table: str, indices: list[Formula], whole_row: bool) -> Formula:
        self._note("rising")
        own = write.entry("m", table, [*indices[:-1], write.EVERY] if whole_row else indices)
        return write.call(write.name("rising"), [self._smoothed(table, indices, whole_row), own])

    def _of_many_draws(self, table: str) -> Formula:
        """The general form, for an item that draws from a table in several ways."""
        row, outcome = write.name("row"), write.name("outcome")
        above = write.product([outcome], self._rising(table, [row, outcome], False))
        below = self._rising(table, [row, outcome], True)
        return write.product([row], write.ratio(write.bracketed(above), below))

    def _of_table(self, branch: Branch) -> Formula:
        table = str(branch.table)
        indices = [self._index(branch, axis) for axis in range(len(branch.indices))]
        row_depends = self._depends(branch, branch.indices[:-1])
        if not self._is_repeated(branch):
            above = self._smoothed(table, indices, False)
            if not row_depends:
                return write.bracketed(above)
            return write.ratio(above, self._smoothed(table, indices, True), brackets=True)

        # The product runs over each index that differs between the document's tokens.
        axis_names = (*self.axes.of_sites[table], "outcome")
        varying = [axis for axis, index in enumerate(branch.indices) if self._varies(index)]
        for axis in varying:
            indices[axis] = write.name(axis_names[axis])
        factor = self._rising(table, indices, False)
        if len(indices) - 1 in varying:
            factor = write.bracketed(write.product(indices[-1:], factor))
        if row_depends:
            factor = write.ratio(factor, self._rising(table, indices, True))
        rows = [indices[axis] for axis in varying if axis < len(indices) - 1]
        return write.product(rows, factor) if rows else factor

    def _varies(self, index: Index) -> bool:
        of_token = any(self.choices[site].plate != DOCS for site in index.sites)
        return of_token or index.kind is Kind.OBSERVED or index.data == "item"

    def _of_shares(self, branch: Branch) -> Formula:
        """A tag is drawn in proportion to its topic's words, and so pulls words to that topic."""
        topic = self.all_branches[SHARES][0].indices[-1]
        is_plain = len(self.all_branches[SHARES]) == 1 and topic.kind is Kind.SITE
        words = topic.sites[0] if is_plain and not topic.offset else SHARES
        readers = [name for name, c in self.choices.items() if SHARES in c.tables - {name}]
        at = [write.name("d"), self._index(branch, 1)]
        n_words = write.entry("n", words, at)
        self.notes[SHARES] = (
            f"n_{words}[d, k] counts the words of d in topic k, which topic_shares divides by "
            "their number."
        )
        if not readers:
            return write.number(1)
        self.notes[SHARES] += f" n_{readers[0]}[d, k] counts the draws of k from those shares."
        if branch.site == SHARES:
            growth = write.ratio(write.plus(n_words, write.number(1)), n_words, brackets=True)
            return write.power(growth, write.entry("n", readers[0], at))
        if self.site in branch.decided_by:
            return write.ratio(n_words, write.entry("n", words, [at[0], write.EVERY]))
        return n_words

    def _with_condition(self, branch: Branch, factor: Formula) -> Formula:
        """Add the case in which a factor applies. A token's own sites only decide what m counts."""
        counted_in_m = self._is_repeated(branch) and branch.table not in (None, SHARES)
        cases = [
            write.among(self._value(site), values)
            for site, values in branch.when.items()
            if not (counted_in_m and self.choices[site].plate != DOCS)
        ]
        if not (branch.is_told_by_when or counted_in_m):
            picked = "that table" if branch.table else "no table"
            cases.append(write.words(f"{branch.site} is drawn from {picked}"))
        if cases:
            self._note("if")
        return write.provided(factor, cases)
