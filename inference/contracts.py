"""The contracts by which a model's hand-written routines meet the rest of the library."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from inference.backend import devices

Arrays = dict[str, np.ndarray]
Key = Array | np.ndarray  # a JAX key, or the two 32-bit words that it holds
Order = Sequence[tuple[str, np.ndarray]]  # each site with its items, in the order of a sweep


class Sampler(Protocol):
    """A Markov chain over a model's latent variables, as five functions of a state.

    A state may be any object with an `assignments` mapping, from the names of the story's discrete
    sites to their values. It may hold continuous values too, such as a hyperparameter that `step`
    draws. Every number and array in it is saved with a fit, and restored on `resume`. So keep all
    that changes in the state, and nothing in the sampler itself.

    `geweke` and `sbc` must start a chain at given values of such a hyperparameter. They can if the
    state's field has the name of the story's site. Otherwise let `init` take a keyword argument
    `parameters`, in which they pass the values of all the story's continuous sites.

    If `step` draws each item once from its `conditional`, the sampler may declare an `order`, and
    `check` then replays its sweeps. It lists sites, such as `("z", "y")`, whose items are drawn
    from first to last. An entry `(site, items)` gives other items, or another order of them. Any
    hyperparameters must be drawn after all the items, or before them all.

    Examples
    --------
    >>> import jax
    >>> from ppl_models import CTM, datasets
    >>> sampler = CTM(4).sampler(datasets.bookmarks())
    >>> state = sampler.step(jax.random.key(1), sampler.init(jax.random.key(0)))
    >>> sorted(state.assignments)
    ['y', 'z']
    >>> sampler.conditional(state, "z", 0).shape
    (4,)
    """

    def init(self, key: Key, assignments: Mapping[str, ArrayLike] | None = None) -> PyTree:
        """Make a first state.

        Parameters
        ----------
        key : JAX key
            The source of any random choice.
        assignments : mapping, optional
            Values of the discrete sites, by name. By default they are drawn at random.

        Returns
        -------
        state
            A state with those assignments.
        """

    def step(self, key: Key, state: PyTree) -> PyTree:
        """Make one sweep.

        Parameters
        ----------
        key : JAX key
            The source of all of the sweep's random choices.
        state : state
            Where the chain is.

        Returns
        -------
        state
            Where the chain is after the sweep.
        """

    def log_joint(self, state: PyTree) -> float:
        """Score a state, with the parameters that it does not hold summed out.

        Parameters
        ----------
        state : state
            The state to score.

        Returns
        -------
        float
            log P(data, assignments, any continuous values in the state).
        """

    def conditional(self, state: PyTree, site: str, i: int) -> np.ndarray:
        """Give the distribution of one assignment, given the rest of the state.

        Parameters
        ----------
        state : state
            The values of everything else.
        site : str
            The name of a discrete site, such as "z".
        i : int
            The item of that site, such as the number of a word token.

        Returns
        -------
        array
            The probability of each outcome.
        """

    def draw_parameters(self, key: Key, state: PyTree) -> Arrays:
        """Draw the parameters given a state.

        Parameters
        ----------
        key : JAX key
            The source of the draw.
        state : state
            The state to condition on.

        Returns
        -------
        dict
            An array for each continuous site of the story, those that the state holds included.
        """


@runtime_checkable
class Counting(Protocol):
    """A sampler that can show its counts, which `learn_priors` and one identity of `check` read."""

    def tables(self, state: PyTree) -> Arrays:
        """The counts behind each parameter."""


class EM(Protocol):
    """Expectation-maximization as four pure functions.

    A routine may also have:

    - `exact = True`, if its objective is the density itself and not a bound on it;
    - `smoothed_counts(expected)`, count + prior by variable, for `check` to test them too;
    - `posteriors(params)`, the concentration of each Dirichlet variable that it averages over;
    - `estimates(params, expected)`, if a fit should hold other variables than `params`;
    - an `objective` in what its E-step returns, which saves computing that twice.

    Examples
    --------
    >>> import jax
    >>> from ppl_models import CTM, datasets
    >>> em = CTM(4).em(datasets.bookmarks())
    >>> start = em.init(jax.random.key(0))
    >>> bool(em.objective(em.m_step(em.e_step(start))) > em.objective(start))
    True
    """

    def init(self, key: Key) -> dict[str, PyTree]:
        """Choose parameters to start from.

        Parameters
        ----------
        key : JAX key
            The source of any random choice.

        Returns
        -------
        dict
            An array for each variable, by name.
        """

    def e_step(self, params: Mapping[str, PyTree]) -> PyTree:
        """Work out the expected counts under some parameters.

        Parameters
        ----------
        params : mapping
            An array for each variable, by name.

        Returns
        -------
        expected
            The expected counts, in any form that `m_step` takes.
        """

    def m_step(self, expected: PyTree) -> dict[str, PyTree]:
        """Find the parameters that best explain some expected counts.

        Parameters
        ----------
        expected : expected
            What `e_step` returned.

        Returns
        -------
        dict
            An array for each variable, by name.
        """

    def objective(self, params: Mapping[str, PyTree]) -> float:
        """Evaluate what EM maximizes, which no iteration lowers.

        Parameters
        ----------
        params : mapping
            An array for each variable, by name.

        Returns
        -------
        float
            The log likelihood, or a lower bound on it, plus sum(prior * log p) over the parameters.
        """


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
    """Walks through a sweep that has been made, by the textbook's formulas.

    If the model has hyperparameters, `at(values)` must give the oracle for those values. A slow
    oracle may have `max_tokens`, the size of the largest corpus that should be replayed.
    """

    outcomes: dict[str, int]  # by site

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        """The conditionals that the sweep from `before` to `after` should have drawn from.

        `given` has anything that the sweep drew before the assignments. Parameters are logs there.
        """

    def concentrations(self, assignments: Arrays) -> Arrays:
        """The Dirichlets, along the last axis, that such parameters should come from."""


@dataclasses.dataclass(frozen=True)
class Routines:
    """A model's hand-written routines, and the programs that they were derived for.

    Each function here, apart from those of `textbook`, takes the model and a corpus first. A
    subclass that replaces either program loses its parent's `sweeps`, `textbook`, `oracle`,
    `search`, `em`, `latent_odds` and `log_likelihood`, since they would be wrong for it.

    Parameters
    ----------
    program : function
        The model's method `program`.
    marginal_program : function
        The model's method `marginal_program`.
    sweeps : mapping, optional
        For each name that `sweep=` may take, a function that builds that `Sampler`. The first is
        the default, but on an accelerator the one named "parallel" is.
    fastest : function, optional
        Gives the name of the default on a CPU, where that depends on the problem.
    textbook : tuple of functions or modules, default=()
        The parts of a sampler that is written to be read, whose source `story` shows.
    oracle : function, optional
        Builds what the replay of `check` takes its exact conditionals from. Without one, the
        replay asks the sampler's own `conditional`.
    search : function, optional
        Given a seed and a number of sweeps too, builds the search for `start="merged"`.
    em : function, optional
        Builds the `EM` routine.
    learnable : tuple of str, default=()
        The priors that `learn_priors` may fit to a sampler's `tables(state)`.
    start : function, optional
        Given a NumPy generator too, gives values of variables for NUTS and SVI to start from.
    story_values : function, optional
        For a sampler whose assignments are not the story's discrete sites. Given the assignments
        too, it gives values of those sites, and the log density that they add.
    latent_odds : function, optional
        Builds a function from one NUTS or SVI draw to the probabilities of summed-out sites.
    log_likelihood : function, optional
        Given one draw of the variables too, gives each document's log density for `az.loo`, for a
        model in which leaving one document out makes sense.
    gradient_cost : function, optional
        Gives roughly how many numbers a gradient of the summed-out program holds.
    """

    program: Callable[..., object]
    marginal_program: Callable[..., object]
    _: dataclasses.KW_ONLY
    sweeps: Mapping[str, Callable[..., Sampler]] = dataclasses.field(default_factory=dict)
    fastest: Callable[..., str] | None = None
    textbook: tuple[Callable[..., object] | ModuleType, ...] = ()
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
        """Say which of `sweeps` the name "auto" stands for on this machine.

        Parameters
        ----------
        model : Model
            The model that has these routines.
        corpus : Corpus
            The documents to be fitted.

        Returns
        -------
        str
            The name of a sweep, or "auto" if there are none.
        """
        if "parallel" in self.sweeps and devices.accelerated():
            return "parallel"
        if self.fastest is not None and (fastest := self.fastest(model, corpus)) in self.sweeps:
            return fastest
        return next(iter(self.sweeps), "auto")

    def derived_for(self, model: type) -> bool:
        """Say whether these routines are right for a class of model.

        Parameters
        ----------
        model : class
            The class that declared them, or a subclass of it.

        Returns
        -------
        bool
            Whether the class still has the two programs that they were derived for.
        """
        its_programs = tuple(getattr(model, name) for name in ("program", "marginal_program"))
        return its_programs == (self.program, self.marginal_program)
