"""What both kernels need: a block's sites as one joint value, and the state that they change."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.backend.loops import INDEX, add, cell, get, put
from inference.derived.counts import Counts, Layout
from inference.derived.patterns import Patterns
from inference.derived.survey import Survey

Values = Mapping[str, Array]  # of latent sites, by name


class Digit(NamedTuple):
    """A latent site as one digit of a joint value."""

    site: str
    size: int
    by_document: bool = False  # Whether a token reads its document's item, and not its own.


class Changing(NamedTuple):
    """The arrays that a sweep of a block updates."""

    values: dict[str, Array]
    counts: Counts


class Lookup(NamedTuple):
    """`Patterns` for a kernel. `which` is None if there is one pattern."""

    base: Array
    which: Array | None
    offsets: Array

    def at(self, item: Array, value: Array) -> Array:
        pattern = INDEX(0) if self.which is None else get(self.which, item)
        return get(self.base, item) + cell(self.offsets, pattern, value)


def lookup_of(patterns: Patterns) -> Lookup:
    which = as_index(patterns.which) if len(patterns.offsets) > 1 else None
    return Lookup(as_index(patterns.base), which, as_index(patterns.offsets))


def counted(
    counts: Counts,
    layout: Layout,
    at_cell: Array,
    at_row: Array,
    by: int,
    *,
    is_plain: bool,
    adds_to_shares: bool,
) -> Counts:
    """The counts after one read of a cell and its row is added (`by` is 1) or taken out (-1)."""
    if not (is_plain or adds_to_shares):
        at_cell = layout.counted_cell(at_cell)
    if not is_plain:
        at_row = layout.counted_row(at_row)
    return Counts(add(counts.cells, at_cell, by), add(counts.rows, at_row, by))


def digits_of(story: Survey, sites: tuple[str, ...], plate: str) -> tuple[Digit, ...]:
    """These sites, as an item of a plate reads them."""
    return tuple(
        Digit(site, story.choices[site].outcomes, story.choices[site].plate != plate)
        for site in sites
    )


def n_values(digits: tuple[Digit, ...]) -> int:
    return math.prod(digit.size for digit in digits)


def joint_value(digits: tuple[Digit, ...], values: Values, item: Array, doc: Array | None) -> Array:
    """The joint value that some sites have for an item. `doc` has each item's document."""
    joint = INDEX(0)
    for site, size, by_document in digits:
        place = get(doc, item) if by_document and doc is not None else item
        joint = joint * size + get(values[site], place).astype(INDEX)
    return joint


def assigned(digits: tuple[Digit, ...], values: Values, item: Array, joint: Array) -> dict:
    """The values after an item's sites are set to a joint value."""
    changed = dict(values)
    for site, size, _ in reversed(digits):
        changed[site] = put(changed[site], item, joint % size)
        joint = joint // size
    return changed


def as_index(array: np.ndarray) -> Array:
    """An array of indices for a kernel. A negative offset wraps around, and so still adds up."""
    return jnp.asarray(array.astype(np.uint32))
