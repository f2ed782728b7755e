"""The shapes in which a model's hand-written routines meet the machinery."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from inference.backend import devices

Arrays = dict[str, np.ndarray]
Key = Array | np.ndarray  # a JAX key, or its two words
Order = Sequence[tuple[str, np.ndarray]]  # sites, each with items, as a sweep draws them


class Sampler(Protocol):
    """A Markov chain over a model's discrete assignments. States have an `assignments` mapping.

    If `step` draws each item once from its `conditional`, the sampler may declare an `order`, and
    `check` then replays its sweeps. It lists sites, such as `("z", "y")`, whose items are drawn
    from first to last; an entry `(site, items)` gives other items, or another order of them.
    """

    def init(self, key: Key, assignments: Mapping[str, ArrayLike] | None = None) -> PyTree:
        """A state with random assignments, or with the given ones."""

    def step(self, key: Key, state: PyTree) -> PyTree:
        """The state after one sweep."""

    def log_joint(self, state: PyTree) -> float:
        """log P(data, assignments), with the parameters summed out."""

    def conditional(self, state: PyTree, site: str, i: int) -> np.ndarray:
        """The distribution of assignment i of a site, given all the others."""

    def draw_parameters(self, key: Key, state: PyTree) -> Arrays:
        """One draw of the parameters given the assignments."""


@runtime_checkable
class Counting(Protocol):
    """A sampler that can show its counts, which `learn_priors` and one identity of `check` read."""

    def tables(self, state: PyTree) -> Arrays:
        """The counts behind each parameter."""


class EM(Protocol):
    """Expectation-maximization as four pure functions. `params` maps variables' names to arrays.

    A routine may also have:

    - `exact = True`, if its objective is the density itself and not a bound on it;
    - `smoothed_counts(expected)`, count + prior by variable, for `check` to test them too;
    - `estimates(params, expected)`, if a fit should hold other variables than `params`;
    - an `objective` in what its E-step returns, which saves computing that twice.
    """

    def init(self, key: Key) -> dict[str, PyTree]:
        """Parameters to start from."""

    def e_step(self, params: Mapping[str, PyTree]) -> PyTree:
        """The expected counts under these parameters."""

    def m_step(self, expected: PyTree) -> dict[str, PyTree]:
        """The parameters that best explain those counts."""

    def objective(self, params: Mapping[str, PyTree]) -> float:
        """The log likelihood, or a lower bound on it, plus sum(prior * log p)."""


class Conditionals(NamedTuple):
    """What some items of one site should have been drawn from. Arrays are (items, outcomes).

    The terms of the formula are named, so that a fault can be traced to one.
    """

    site: str
    items: np.ndarray
    log_weights: np.ndarray
    log_factors: Mapping[str, np.ndarray] = {}
    shares: Mapping[str, np.ndarray] = {}  # from 0 to 1, such as a prior's part in its factor


class Oracle(Protocol):
    """Walks through a sweep that has been made, by the textbook's formulas."""

    outcomes: dict[str, int]  # by site

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        """`given` has what the sweep drew first, if anything; parameters as their logs."""

    def concentrations(self, assignments: Arrays) -> Arrays:
        """The Dirichlets, along the last axis, that such parameters should come from."""


@dataclasses.dataclass(frozen=True)
class Routines:
    """A model's hand-written routines, and the programs that they were derived for.

    A subclass that replaces either program loses its `sweeps`, `textbook`, `oracle`, `search`,
    `em`, `latent_odds` and `log_likelihood`. Each function but the textbook's takes the model and a
    corpus first.

    Attributes:
        program, marginal_program: The model's methods of these names.
        sweeps: What builds each Gibbs sampler, by name. The first is the default; on an
            accelerator, the one named "parallel" is.
        fastest: The name of the default on a CPU, where that depends on the problem.
        textbook: The functions of a sampler that is written to be read, for `story` to show.
        oracle: What builds an `Oracle`. Without one, the replay asks a sampler's `conditional`.
        search: From a seed and a number of sweeps too, what builds the search for `start="merged"`.
        em: What builds the EM routine.
        learnable: The priors that `learn_priors` may fit to a sampler's `tables(state)`.
        start: From a NumPy generator, values of variables for NUTS and SVI to start from.
        story_values: From a sampler's assignments, where they differ from the story's discrete
            sites: values for those, and the log density that they add.
        latent_odds: Builds a function from one NUTS or SVI draw to the probabilities of sites
            that were summed out.
        log_likelihood: From the variables, each document's, where leaving one out makes sense.
        gradient_cost: Roughly how many numbers a gradient of the summed-out program holds.
    """

    program: Callable[..., object]
    marginal_program: Callable[..., object]
    _: dataclasses.KW_ONLY
    sweeps: Mapping[str, Callable[..., Sampler]] = dataclasses.field(default_factory=dict)
    fastest: Callable[..., str] | None = None
    textbook: tuple[Callable[..., object], ...] = ()
    oracle: Callable[..., Oracle] | None = None
    search: Callable[..., PyTree] | None = None
    em: Callable[..., EM] | None = None
    learnable: tuple[str, ...] = ()
    start: Callable[..., Arrays] | None = None
    story_values: Callable[..., tuple[Arrays, float]] | None = None
    latent_odds: Callable[..., Callable[[Arrays], Arrays]] | None = None
    log_likelihood: Callable[..., np.ndarray] | None = None
    gradient_cost: Callable[..., int] | None = None

    def default_sweep(self, model: object, corpus: object) -> str:
        """What "auto" stands for on this machine."""
        if "parallel" in self.sweeps and devices.accelerated():
            return "parallel"
        fastest = self.fastest and self.fastest(model, corpus)
        return fastest if fastest and fastest in self.sweeps else next(iter(self.sweeps), "auto")

    def derived_for(self, model: type) -> bool:
        """Whether this class of model still has the programs that the routines were derived for."""
        own = (getattr(model, name) for name in ("program", "marginal_program"))
        return tuple(own) == (self.program, self.marginal_program)
