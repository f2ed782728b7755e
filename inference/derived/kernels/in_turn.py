"""Drawing any block, such as a document's label, which all the document's words read.

Reads that fall in one row are not independent: each makes the next likelier, which is where a
mixture's rising factorials come from. So a value is weighed by making its reads one at a time, each
with the weight (cell's count + prior) / (row's count + prior) and each then counted. They are taken
out again before the next value is tried.

A *unit* is what is drawn at once: a document, or a token.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend.loops import INDEX, get, one_kernel, put, when
from inference.derived.blocks import Block, lone_words
from inference.derived.counts import Counts, Layout, Priors, layout_of
from inference.derived.documents import DOCS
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
from inference.derived.reading import Reading
from inference.derived.shares import SHARES

# Weights are multiplied, which is cheaper than adding logs, until the product is this small.
SMALL_PRODUCT = 1e-150


class Term(NamedTuple):
    """What is fixed about a choice when the kernel is compiled."""

    parents: tuple[Digit, ...]
    is_plain: bool
    adds_to_shares: bool


class Plan(NamedTuple):
    digits: tuple[Digit, ...]
    terms: tuple[Term, ...]
    layout: Layout
    follower: Digit | None


class Span(NamedTuple):
    """For each unit, the first of its items on some plate, and one past the last."""

    first: Array
    end: Array


class Reads(NamedTuple):
    """What the units read through one choice."""

    items: Span
    doc: Array | None  # of each item, if it reads a site of its document
    cells: Lookup
    rows: Lookup


class Inputs(NamedTuple):
    units: Array  # the item of each unit, on the block's own plate
    reads: tuple[Reads, ...]
    followers: Span | None


def prepare(reading: Reading, block: Block) -> tuple[Plan, Inputs, int]:
    """The kernel's fixed and variable inputs, and the number of units that it draws."""
    story, documents = reading.survey, reading.survey.documents
    units = np.arange(documents.size(block.plate))
    if block.follower:
        units = lone_words(reading, block.follower)
    doc_of_unit = documents.doc_of(block.plate)[units]

    def span(plate: str) -> Span:
        if plate == block.plate:
            return Span(as_index(units), as_index(units + 1))
        starts = documents.starts(plate)
        return Span(as_index(starts[doc_of_unit]), as_index(starts[doc_of_unit + 1]))

    terms, reads = [], []
    for name in block.factors:
        choice, factor = story.choices[name], reading.factors[name]
        parents = digits_of(story, choice.parents, choice.plate)
        terms.append(Term(parents, factor.is_plain, name == SHARES))
        doc = None if choice.plate == DOCS else as_index(documents.doc_of(choice.plate))
        of_cells, of_rows = lookup_of(factor.cells), lookup_of(factor.rows)
        reads.append(Reads(span(choice.plate), doc, of_cells, of_rows))
    follower, followers = None, None
    if block.follower:
        choice = story.choices[block.follower]
        follower, followers = Digit(block.follower, choice.outcomes), span(choice.plate)
    digits = digits_of(story, block.sites, block.plate)
    plan = Plan(digits, tuple(terms), layout_of(reading), follower)
    return plan, Inputs(as_index(units), tuple(reads), followers), len(units)


class _Weight(NamedTuple):
    """The number product * exp(log)."""

    product: Array
    log: Array

    def times(self, factor: Array) -> "_Weight":
        weight = self._replace(product=self.product * factor)
        return when(
            weight.product < SMALL_PRODUCT, lambda w: _Weight(jnp.ones(()), w.total), weight
        )

    @property
    def total(self) -> Array:
        return self.log + jnp.log(self.product)


class _Unit:
    """The steps of drawing one unit. `fixed` has the sites of other blocks."""

    def __init__(
        self, plan: Plan, inputs: Inputs, priors: Priors, fixed: Values, unit: Array
    ) -> None:
        self.plan, self.inputs, self.priors, self.fixed = plan, inputs, priors, fixed
        self.unit = unit
        self.item = get(inputs.units, unit)
        self.spans = [
            (get(reads.items.first, unit), get(reads.items.end, unit)) for reads in inputs.reads
        ]

    def _read(self, k: int, values: Values, item: Array) -> tuple[Array, Array]:
        """The cell and the row that an item of term k reads."""
        reads = self.inputs.reads[k]
        joint = joint_value(self.plan.terms[k].parents, {**self.fixed, **values}, item, reads.doc)
        return reads.cells.at(item, joint), reads.rows.at(item, joint)

    def _counted(self, k: int, counts: Counts, at_cell: Array, at_row: Array, by: int) -> Counts:
        term, layout = self.plan.terms[k], self.plan.layout
        return counted(
            counts,
            layout,
            at_cell,
            at_row,
            by,
            is_plain=term.is_plain,
            adds_to_shares=term.adds_to_shares,
        )

    def recount(self, now: Changing, by: int, ends: list[Array] | None = None) -> Changing:
        """Add the unit's reads to the counts or take them out, all of them or up to `ends`."""
        counts = now.counts
        for k, (first, end) in enumerate(self.spans):

            def one(item: Array, counts: Counts, k: int = k) -> Counts:
                return self._counted(k, counts, *self._read(k, now.values, item), by)

            counts = lax.fori_loop(first, end if ends is None else ends[k], one, counts)
        return now._replace(counts=counts)

    def set_to(self, now: Changing, value: Array) -> Changing:
        """Give the unit's sites a joint value, and any followers the topic that goes with it."""
        values = assigned(self.plan.digits, now.values, self.item, value)
        if self.plan.follower and self.inputs.followers:
            site, n_topics, _ = self.plan.follower
            k = next(k for k, term in enumerate(self.plan.terms) if term.adds_to_shares)
            share, _ = self._read(k, values, self.item)
            topic = (share - self.plan.layout.n_table_cells) % n_topics
            first, end = (get(bound, self.unit) for bound in self.inputs.followers)
            values[site] = lax.fori_loop(first, end, lambda m, y: put(y, m, topic), values[site])
        return now._replace(values=values)

    def _weigh_read(
        self, k: int, values: Values, item: Array, so_far: tuple[Counts, _Weight]
    ) -> tuple[Counts, _Weight]:
        """Count one more read, and multiply its weight in.

        The counts are read after they are written, since XLA would otherwise copy them.
        """
        counts, weight = so_far
        term, layout, priors = self.plan.terms[k], self.plan.layout, self.priors
        at_cell, at_row = self._read(k, values, item)
        counts = self._counted(k, counts, at_cell, at_row, 1)
        n = get(counts.cells, at_cell)
        if term.adds_to_shares:
            n_tags = get(counts.cells, at_cell + layout.to_reads_of_share)
            log_pull = n_tags * get(priors.log_pulls, (n - 1).astype(INDEX))
            return counts, weight._replace(log=weight.log + log_pull)
        above = n - (at_cell < layout.n_table_cells) + get(priors.cells, at_cell)
        n_in_row = get(counts.rows, at_row) - (at_row < layout.n_table_rows)
        return counts, weight.times(above / (n_in_row + get(priors.rows, at_row)))

    def log_weights(self, without_unit: Changing) -> tuple[Changing, Array]:
        """Try every value, given counts that leave the unit out."""

        def try_value(value: Array, so_far: tuple[Changing, Array]) -> tuple[Changing, Array]:
            now, log_weights = so_far
            now = self.set_to(now, value)
            counts, weight = now.counts, _Weight(jnp.ones(()), jnp.zeros(()))
            ends = []
            for k, (first, end) in enumerate(self.spans):
                # Once a value is impossible, its other reads need not be made.
                ends.append(jnp.where(weight.log > -jnp.inf, end, first))

                def one(item: Array, carry: tuple, k: int = k) -> tuple[Counts, _Weight]:
                    return self._weigh_read(k, now.values, item, carry)

                counts, weight = lax.fori_loop(first, ends[k], one, (counts, weight))
            without = self.recount(now._replace(counts=counts), -1, ends)
            return without, put(log_weights, value, weight.total)

        size = n_values(self.plan.digits)
        return lax.fori_loop(INDEX(0), INDEX(size), try_value, (without_unit, jnp.zeros(size)))


def _own_values(plan: Plan, now: Changing) -> Changing:
    """The state with only the sites that this block changes."""
    sites = [digit.site for digit in (*plan.digits, plan.follower) if digit]
    return now._replace(values={site: now.values[site] for site in sites})


def weights(inputs: Inputs, priors: Priors, now: Changing, i: Array, *, plan: Plan) -> Array:
    """The weight of each joint value of unit i, given everything else."""
    unit = _Unit(plan, inputs, priors, now.values, i)
    _, log_weights = unit.log_weights(unit.recount(_own_values(plan, now), -1))
    return jnp.exp(log_weights - log_weights.max())


def _draw(log_weights: Array, uniform: Array) -> Array:
    """The first value at which the running sum of the weights passes a uniform share of it all."""
    weight = jnp.exp(log_weights - log_weights.max())
    target = uniform * weight.sum()

    def look_at(value: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        chosen, before = so_far
        is_reached = (before <= target) & (get(weight, value) > 0)
        return jnp.where(is_reached, value, chosen), before + get(weight, value)

    return lax.fori_loop(INDEX(0), INDEX(len(weight)), look_at, (INDEX(0), jnp.zeros(())))[0]


def sweep(
    inputs: Inputs, priors: Priors, start: Changing, uniforms: Array, *, plan: Plan
) -> Changing:
    """Draw every unit once, in order, using one of the `uniforms` for each."""

    def redraw(i: Array, now: Changing) -> Changing:
        unit = _Unit(plan, inputs, priors, start.values, i)
        now, log_weights = unit.log_weights(unit.recount(now, -1))
        return unit.recount(unit.set_to(now, _draw(log_weights, get(uniforms, i))), 1)

    def loop(now: Changing) -> Changing:
        return lax.fori_loop(INDEX(0), INDEX(len(uniforms)), redraw, now)

    return one_kernel(loop, _own_values(plan, start))
