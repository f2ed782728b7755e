"""Drawing a token's sites when each of its choices reads a table of its own.

    P(value | rest) ∝ the product over the choices of (cell's count + prior) / (row's count + prior)

All values are weighed at once, as vectors. The token stays in the counts, and its own cell and row
are corrected by one, so that nothing is written unless it moves.
"""

import enum
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend import categorical
from inference.backend.loops import INDEX, cell, get, in_separate_call, one_kernel
from inference.derived.blocks import Block
from inference.derived.counts import Counts, Layout, Priors, layout_of
from inference.derived.kernels.common import (
    Changing,
    Digit,
    Lookup,
    Values,
    as_index,
    assigned,
    counted,
    digits_of,
    joint_value,
    lookup_of,
    n_values,
)
from inference.derived.patterns import Patterns
from inference.derived.reading import MAX_OFFSETS, Reading
from inference.derived.shares import SHARES


class Form(enum.Enum):
    """How the places that a choice reads depend on the block's value."""

    SAME = "they do not, so they cancel"
    ADJACENT = "they lie side by side, and are read as one slice"
    SCATTERED = "in any other way"


class Term(NamedTuple):
    """What is fixed about a choice when the kernel is compiled."""

    others: tuple[Digit, ...]  # its parents outside the block
    cells: Form
    rows: Form
    is_plain: bool
    adds_to_shares: bool
    prior: float | None  # If all its cells have this one, their priors need not be fetched.


class Plan(NamedTuple):
    digits: tuple[Digit, ...]
    terms: tuple[Term, ...]
    layout: Layout


class Inputs(NamedTuple):
    doc: Array | None  # of each item, if it reads a site of its document
    lookups: tuple[tuple[Lookup, Lookup], ...]  # of each term's cells and rows


def suits(reading: Reading, block: Block) -> bool:
    """Whether this kernel can draw a block."""
    story = reading.survey
    choices = [story.choices[name] for name in block.factors]
    tables = [table for choice in choices for table in choice.tables]
    if block.follower or len(tables) > len(set(tables)):
        return False
    for name, choice in zip(block.factors, choices, strict=True):
        n_patterns = len(reading.factors[name].cells.offsets)
        sizes = story.sizes(tuple({*choice.parents, *block.sites}))
        if choice.plate != block.plate or n_patterns * math.prod(sizes) > MAX_OFFSETS:
            return False
    return True


def prepare(reading: Reading, block: Block) -> tuple[Plan, Inputs, int]:
    """The kernel's fixed and variable inputs, and the number of items that it draws."""
    story = reading.survey
    digits = digits_of(story, block.sites, block.plate)
    terms, lookups = [], []
    for name in block.factors:
        factor = reading.factors[name]
        parents = digits_of(story, story.choices[name].parents, block.plate)
        others = tuple(parent for parent in parents if parent not in digits)
        cell_form, of_cells = _lookup(factor.cells, parents, others, digits)
        row_form, of_rows = _lookup(factor.rows, parents, others, digits)
        prior = _only_prior(reading, name)
        terms.append(Term(others, cell_form, row_form, factor.is_plain, name == SHARES, prior))
        lookups.append((of_cells, of_rows))
    reads_document = any(other.by_document for term in terms for other in term.others)
    doc = as_index(story.documents.doc_of(block.plate)) if reads_document else None
    plan = Plan(digits, tuple(terms), layout_of(reading))
    return plan, Inputs(doc, tuple(lookups)), story.documents.size(block.plate)


def _only_prior(reading: Reading, site: str) -> float | None:
    """The fixed concentration that every cell which a choice reads has, if there is one."""
    story = reading.survey
    tables = story.choices[site].tables
    if not reading.factors[site].is_plain or any(story.tables[t].depends_on for t in tables):
        return None
    cells = np.concatenate([reading.cells.of_table[table].ravel() for table in tables])
    priors = reading.priors[cells]
    return float(priors[0]) if priors.min() == priors.max() else None


def _lookup(
    patterns: Patterns,
    parents: tuple[Digit, ...],
    others: tuple[Digit, ...],
    digits: tuple[Digit, ...],
) -> tuple[Form, Lookup]:
    """Rearrange a choice's patterns by the values of the block, and see what form they have.

    The offsets get a row for each pattern and value of the others, and a column for each value of
    the block. Unless the form is SCATTERED, the first column is enough.
    """
    wanted = (*others, *digits)
    grid = dict(zip(wanted, np.indices([digit.size for digit in wanted]), strict=True))
    columns = np.ravel_multi_index([grid[p] for p in parents], [p.size for p in parents])
    size = n_values(digits)
    offsets = patterns.offsets[:, columns.ravel()].reshape(-1, size)
    first = offsets[:, :1]
    if (offsets == first).all():
        form, offsets = Form.SAME, first
    elif (offsets == first + np.arange(size)).all():
        form, offsets = Form.ADJACENT, first
    else:
        form = Form.SCATTERED
        offsets = np.pad(offsets, [(0, 0), (0, categorical.padded(size) - size)], "edge")
    return form, lookup_of(patterns)._replace(offsets=as_index(offsets))


class _Places:
    """The cells or the rows that one token's choice reads, under each value of the block."""

    def __init__(self, form: Form, lookup: Lookup, i: Array, others: Array, n_others: int) -> None:
        self.form = form
        self._offsets = lookup.offsets
        self._base = get(lookup.base, i)
        self._row = others if lookup.which is None else get(lookup.which, i) * n_others + others

    def at(self, value: Array) -> Array:
        """The place under one value."""
        if self.form is Form.SCATTERED:
            return self._base + cell(self._offsets, self._row, value)
        first = self._base + cell(self._offsets, self._row, INDEX(0))
        return first + value if self.form is Form.ADJACENT else first

    def all(self, size: int) -> Array:
        """The places under every value."""
        if self.form is Form.SCATTERED:
            return self._base + get(self._offsets, self._row)
        return self.at(lax.iota(INDEX, size)) + jnp.zeros(size, INDEX)

    def read(self, array: Array, size: int, further: int = 0) -> Array:
        """An array's entries at all the places, or a given way further on."""
        if self.form is Form.ADJACENT:
            first = self.at(INDEX(further))
            return in_separate_call(lambda x: lax.dynamic_slice(x, (first,), (size,)), array)
        return _gather(array, self.all(size) + further)


def _gather(array: Array, places: Array) -> Array:
    return in_separate_call(lambda x: x.at[places].get(mode="promise_in_bounds"), array)


def _places(plan: Plan, inputs: Inputs, values: Values, i: Array) -> list[tuple[_Places, _Places]]:
    """Each term's cells and rows, for token i."""
    places = []
    for term, (of_cells, of_rows) in zip(plan.terms, inputs.lookups, strict=True):
        others = joint_value(term.others, values, i, inputs.doc)
        cells = _Places(term.cells, of_cells, i, others, n_values(term.others))
        rows = _Places(term.rows, of_rows, i, others, n_values(term.others))
        places.append((cells, rows))
    return places


def _weights(
    plan: Plan, priors: Priors, counts: Counts, places: list[tuple[_Places, _Places]], old: Array
) -> Array:
    """The weight of each value, with zeros after them as `categorical.draw` needs."""
    layout = plan.layout
    size = categorical.padded(n_values(plan.digits))
    is_value = np.arange(size) < n_values(plan.digits)

    def without_own(array: Array, at: _Places, n_counted: int | None) -> Array:
        own = at.at(old)
        is_own = at.all(size) == own
        if n_counted is not None:  # A read of a constant or of a share was not counted there.
            is_own &= own < n_counted
        return at.read(array, size) - is_own

    above = below = jnp.ones(size)
    for term, (cells, rows) in zip(plan.terms, places, strict=True):
        if term.adds_to_shares:
            n_words = without_own(counts.cells, cells, None)
            n_tags = cells.read(counts.cells, size, layout.to_reads_of_share)
            log_pull = _gather(priors.log_pulls, jnp.where(is_value, n_words, 0).astype(INDEX))
            log_pull = jnp.where(is_value, n_tags * log_pull, 0)
            above *= jnp.exp(log_pull - log_pull.max())
            continue
        if term.cells is not Form.SAME:
            n = without_own(counts.cells, cells, None if term.is_plain else layout.n_table_cells)
            above *= n + (term.prior or cells.read(priors.cells, size))
        if term.rows is not Form.SAME:
            n = without_own(counts.rows, rows, None if term.is_plain else layout.n_table_rows)
            below *= n + rows.read(priors.rows, size)
    return jnp.where(is_value, above / below, 0)


def weights(inputs: Inputs, priors: Priors, now: Changing, i: Array, *, plan: Plan) -> Array:
    """The weight of each joint value of token i, given everything else."""
    old = joint_value(plan.digits, now.values, i, None)
    places = _places(plan, inputs, now.values, i)
    return _weights(plan, priors, now.counts, places, old)[: n_values(plan.digits)]


def _recount(
    plan: Plan, counts: Counts, places: list[tuple[_Places, _Places]], value: Array, by: int
) -> Counts:
    for term, (cells, rows) in zip(plan.terms, places, strict=True):
        at_cell, at_row = cells.at(value), rows.at(value)
        counts = counted(
            counts,
            plan.layout,
            at_cell,
            at_row,
            by,
            is_plain=term.is_plain,
            adds_to_shares=term.adds_to_shares,
        )
    return counts


def sweep(
    inputs: Inputs, priors: Priors, start: Changing, uniforms: Array, *, plan: Plan
) -> Changing:
    """Draw every token once, in order, using one of the `uniforms` for each."""

    def redraw(i: Array, now: Changing) -> Changing:
        places = _places(plan, inputs, start.values, i)  # Only other blocks' sites are read.
        old = joint_value(plan.digits, now.values, i, None)
        weight = _weights(plan, priors, now.counts, places, old)

        def move_to(now: Changing, new: Array) -> Changing:
            counts = _recount(plan, _recount(plan, now.counts, places, old, -1), places, new, 1)
            return Changing(assigned(plan.digits, now.values, i, new), counts)

        stay, move = get(weight, old), weight * categorical.all_but(old, len(weight))
        size = n_values(plan.digits)
        return categorical.draw(get(uniforms, i), old, stay, move, move_to, now, size=size)

    def loop(now: Changing) -> Changing:
        return lax.fori_loop(INDEX(0), INDEX(len(uniforms)), redraw, now)

    own = {digit.site: start.values[digit.site] for digit in plan.digits}
    return one_kernel(loop, Changing(own, start.counts))
