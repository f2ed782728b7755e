"""Finding which entries of an axis may be renumbered, as topics may, without changing the story.

That is so if their priors are the same and no data tell them apart. It is not assumed but tested:
after the renumbering, every item must read the renumbered cell, and every prior must be the same.
"""

from typing import NamedTuple

import numpy as np

from inference.contracts import Arrays
from inference.derived.axes import Axes
from inference.derived.branches import distinct_items
from inference.derived.reading import Reading

# If not all entries are alike, each is tried against its neighbor, on an axis up to this long.
MAX_ENTRIES_TRIED = 300


class Symmetry(NamedTuple):
    groups: tuple[int, ...]  # for each entry. Those of one group may change places.
    followers: dict[str, int]  # Entry i of the axis is entry i + n of each of these other axes.


def follower_order(order: np.ndarray, offset: int, size: int) -> np.ndarray:
    """Carry an order, along its last axis, over to an axis whose entry i + offset is entry i."""
    carried = np.tile(np.arange(size), (*order.shape[:-1], 1))
    shared = np.arange(max(-offset, 0), min(order.shape[-1], size - offset))
    carried[..., shared + offset] = order[..., shared] + offset
    return carried


def symmetries(reading: Reading, axes: Axes, preferred: str | None) -> dict[str, Symmetry]:
    """The axes that have entries to renumber. The `preferred` one comes first, and follows none."""
    story = reading.survey
    of_latent = [axes.of_sites[site][0] for site in story.latent]
    tester = _Tester(reading, axes)
    found, seen = {}, set()
    for axis in dict.fromkeys([preferred, *axes.chosen, *of_latent]):
        if axis is None or axis in seen:
            continue
        followers = _followers(axes, axis)
        related = {axis, *followers}
        seen |= related
        in_tables = any(axis in axes.of_sites[table] for table in story.tables)
        if not (in_tables and related & set(of_latent) and related & set(axes.chosen)):
            continue
        groups = tester.groups(axis, followers)
        if len(set(groups)) < len(groups):
            found[axis] = Symmetry(groups, followers)
    return found


def _followers(axes: Axes, axis: str) -> dict[str, int]:
    """All the axes that share entries with this one, and their offsets from it."""
    offsets = {axis: 0}
    for _ in axes.offsets:
        for (a, b), n in axes.offsets.items():
            if a in offsets:
                offsets.setdefault(b, offsets[a] + n)
            if b in offsets:
                offsets.setdefault(a, offsets[b] - n)
    del offsets[axis]
    return offsets


class _Tester:
    def __init__(self, reading: Reading, axes: Axes) -> None:
        self._reading, self._axes = reading, axes
        self._read = {
            site: factor.cells.of_items(distinct_items(reading, site))
            for site, factor in reading.factors.items()
        }
        # At their start, hyperparameters may be equal where the story does not treat them alike.
        jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(reading.start))
        self._position = reading.start + jitter
        self._priors = reading.priors_at(self._position)

    def groups(self, axis: str, followers: dict[str, int]) -> tuple[int, ...]:
        """Number the runs of neighboring entries that may change places."""
        size = self._axes.sizes[axis]

        def may_swap(i: int) -> bool:
            order = np.arange(size)
            order[[i, i + 1]] = i + 1, i
            return self._allows(axis, order, followers)

        # One swap and one rotation together generate every order.
        if size > 1 and may_swap(0) and self._allows(axis, np.roll(range(size), 1), followers):
            return (0,) * size
        if size > MAX_ENTRIES_TRIED:
            return tuple(range(size))
        return tuple(np.cumsum([0, *(not may_swap(i) for i in range(size - 1))]).tolist())

    def _allows(self, axis: str, order: np.ndarray, followers: dict[str, int]) -> bool:
        orders = {axis: order}
        for other, offset in followers.items():
            size = self._axes.sizes[other]
            orders[other] = follower_order(order, offset, size)
            if not np.array_equal(np.sort(orders[other]), np.arange(size)):
                return False

        def reordered(name: str, array: np.ndarray) -> np.ndarray:
            for position, own_axis in enumerate(self._axes.of_sites[name]):
                if own_axis in orders:
                    array = array.take(orders[own_axis], position)
            return array

        reading = self._reading
        new_cell = np.arange(reading.cells.n_cells, dtype=np.int32)
        for name, cells in reading.cells.of_table.items():
            new_cell[cells] = reordered(name, cells)
        priors = self._priors
        if hyperparameters := reading.hyperparameters:
            before = hyperparameters.at(self._position)
            values: Arrays = {name: reordered(name, x) for name, x in before.values.items()}
            position = hyperparameters.position_of(values)
            if not np.isclose(hyperparameters.at(position).log_prior, before.log_prior, rtol=1e-9):
                return False
            priors = reading.priors_at(position)
        if not np.allclose(priors, self._priors[new_cell[: len(priors)]], rtol=1e-9, atol=0):
            return False

        for site, read in self._read.items():
            parents = reading.survey.choices[site].parents
            by_parent = read.reshape(len(read), *reading.survey.sizes(parents))
            for along, parent in enumerate(parents, 1):
                if (own_axis := self._axes.of_sites[parent][0]) in orders:
                    by_parent = by_parent.take(orders[own_axis], along)
            if not np.array_equal(by_parent.ravel(), new_cell[read].ravel()):
                return False
        return True
