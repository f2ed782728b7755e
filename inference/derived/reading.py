"""What is known of a story once it has been read: its cells, and which of them each item reads."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike

from inference.contracts import Arrays
from inference.derived.cells import Cells
from inference.derived.hyperparameters import Hyperparameters
from inference.derived.patterns import Patterns
from inference.derived.shares import SHARES
from inference.derived.survey import Survey

# Limits on one choice: the joint values of its parents, those times its items, and its offsets.
MAX_VALUES = 50_000
MAX_ITEMS_TIMES_VALUES = 5_000_000_000
MAX_OFFSETS = 50_000_000


class Factor(NamedTuple):
    """What a choice reads. Its values are the joint values of its parents, the last one fastest."""

    cells: Patterns
    rows: Patterns
    is_plain: bool  # Whether it reads only Dirichlet and Beta tables: no shares and no constants.


@dataclasses.dataclass(frozen=True, eq=False)
class Reading:
    """A story as cells and factors. Its density is the product of the cells that are read.

    `priors` has the concentration of each cell of a table, at the hyperparameters' start.
    `log_density` evaluates the story itself, and gives the sum for each site.
    """

    survey: Survey
    cells: Cells
    factors: dict[str, Factor]
    priors: np.ndarray
    hyperparameters: Hyperparameters | None
    log_density: Callable[[Arrays], Arrays]

    def priors_at(self, position: np.ndarray) -> np.ndarray:
        """The concentration of each cell of a table, at a position of the hyperparameters."""
        if self.hyperparameters is None:
            return self.priors
        priors = self.priors.copy()
        for name, concentration in self.hyperparameters.at(position).concentrations.items():
            priors[self.cells.of_table[name]] = concentration
        return priors

    @property
    def start(self) -> np.ndarray:
        """The position from which the hyperparameters start."""
        return np.zeros(0) if self.hyperparameters is None else self.hyperparameters.start

    def position_of(self, values: Mapping[str, ArrayLike]) -> np.ndarray:
        """The position at which the hyperparameters have these values."""
        return self.hyperparameters.position_of(values) if self.hyperparameters else self.start

    def cells_read(self, site: str, assignments: Mapping[str, np.ndarray]) -> np.ndarray:
        """The cell that each item of a choice reads, under some values of its parents."""
        return self.factors[site].cells.at(joint_values(self.survey, site, assignments))

    def with_shares(self, by_table_cell: np.ndarray, assignments: Arrays) -> np.ndarray:
        """Extend the tables' probabilities to all cells, with the shares of these assignments."""
        return all_probabilities(
            self.survey,
            self.cells,
            by_table_cell,
            self.cells_read(SHARES, assignments) if SHARES in self.factors else None,
        )


def joint_values(story: Survey, site: str, assignments: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each item of a choice, the number of the joint value that its parents have."""
    choice = story.choices[site]
    joint = np.zeros(story.n_items(site), np.int64)
    for parent in choice.parents:
        values = np.asarray(assignments[parent])
        if story.choices[parent].plate != choice.plate:
            values = values[story.documents.doc_of(choice.plate)]
        joint = joint * story.choices[parent].outcomes + values
    return joint


def random_assignments(story: Survey, rng: np.random.Generator) -> Arrays:
    """Values of the latent sites, uniformly at random, whether or not they are possible."""
    return {
        site: rng.integers(choice.outcomes, size=story.n_items(site))
        for site, choice in story.latent.items()
    }


def random_probabilities(cells: Cells, rng: np.random.Generator) -> np.ndarray:
    """A probability for each cell of the tables, such that every row sums to 1."""
    return cells.normalized(rng.uniform(0.2, 1, cells.n_table_cells))


def all_probabilities(
    story: Survey, cells: Cells, by_table_cell: np.ndarray, counted: np.ndarray | None
) -> np.ndarray:
    """The probabilities of all cells. `counted` has each word's cell among the shares."""
    shares: np.ndarray = np.zeros(0)
    if counted is not None:
        weights = 1 / story.documents.lengths[story.documents.word_doc]
        shares = np.bincount(counted - cells.n_table_cells, weights, cells.n_share_cells)
    return np.concatenate([by_table_cell, shares, cells.constants])
