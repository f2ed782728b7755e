"""The base class of the zoo's own samplers, and the helpers that they share.

Any sampler has the five methods of `inference.contracts.Sampler`. A `CollapsedSampler` also offers
the driver faster ways to the same results.
"""

import abc
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import PyTree

from inference.backend.uniforms import key_words
from inference.contracts import Arrays, Key


class Program(NamedTuple):
    """A sampler as pure functions, for a driver to compile into one loop.

    Attributes
    ----------
    inputs : PyTree
        The arrays that do not change, such as the documents and the priors.
    step : callable
        `step(key, inputs, state, **static)` returns the state after a sweep, and its log joint.
    values : callable
        `values(of_dirichlets, inputs, state, **static)` returns the parameters, and any other
        values that a fit averages. `of_dirichlets` turns the concentrations of the parameters'
        conditionals into their means, or into a draw.
    static : mapping
        The keyword arguments of both functions, which are fixed when they are compiled.
    """

    inputs: PyTree
    step: Callable
    values: Callable
    static: Mapping[str, Hashable]


class CollapsedSampler(abc.ABC):
    """A sampler whose parameters are Dirichlet or Beta given its assignments."""

    # How many of this sampler's sweeps get as far as one sweep of collapsed Gibbs.
    warmup_factor = 1

    # Whether `init(key, state.assignments)` gives the same state again. A sampler that also holds
    # continuous values must set this to False, so that they are saved and checked too.
    state_follows_from_assignments = True

    @abc.abstractmethod
    def sweeps(self, keys: Sequence[np.ndarray], state: PyTree) -> Iterator[tuple[PyTree, float]]:
        """Make one sweep for each key, and yield the state and the log joint after each.

        The results are those of `step` and `log_joint`, but come faster. A state may be overwritten
        by the sweep that follows it, and that includes the one that is passed in.
        """

    @abc.abstractmethod
    def parameters(self, state: PyTree, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        """Compute each parameter by applying `of_dirichlet` to its conditional's concentration."""

    @abc.abstractmethod
    def tables(self, state: PyTree) -> Arrays:
        """The counts behind each parameter, as dense NumPy arrays."""

    def draw_parameters(self, key: Key, state: PyTree) -> Arrays:
        """One draw of the parameters from their Dirichlet and Beta conditionals."""
        rng = generator(key)
        return self.parameters(state, lambda concentration: _sample(rng, concentration))

    def expectations(self, state: PyTree) -> Arrays:
        """The parameters' means given the assignments. They vary less than draws do."""
        return self.parameters(state, mean)

    @property
    def draws_in_batches(self) -> bool:
        """Whether it has `expectations_and_draws`, as is worth while only for tiny states."""
        return False

    def expectations_and_draws(
        self, keys: Sequence[Key], states: Sequence[PyTree]
    ) -> Iterator[tuple[Arrays, Arrays]]:
        """The results of `expectations` and `draw_parameters` for each state, computed together."""
        raise NotImplementedError

    def counts(self, state: PyTree) -> dict[str, PyTree]:
        """The counts of `tables` in their cheapest form, which may be sparse or on the device."""
        return self.tables(state)

    def drawn_first(self, key: Key, state: PyTree) -> Arrays:
        """The values that the sweep with this key draws before it draws the assignments.

        Parameters are given as their logs. A collapsed sweep draws nothing first.
        """
        return {}

    def drawn_from(self, state: PyTree) -> Arrays:
        """For each site, the weights that the last sweep drew each item with, if it kept them."""
        return {}

    @property
    def early_warmup_sampler(self) -> Self | None:
        """A variant for the start of the warmup, if there is one. Its `sweeps` are not exact."""
        return None

    @property
    def program(self) -> Program | None:
        """The sampler as pure functions, if a whole fit by it should be made on the device."""
        return None

    @property
    def expected_seconds(self) -> float:
        """About how long a sweep and its log joint take on one core of a server.

        It is infinite if that is not known.
        """
        return math.inf

    @property
    def threadsafe(self) -> bool:
        """Whether several chains may sweep at once."""
        return True

    @property
    def intact(self) -> bool:
        """Whether `step`, `log_joint` and `draw_parameters` are those that `sweeps` stands for.

        If a user has replaced one, in a subclass or on the instance, the driver must not use
        `sweeps` and the other shortcuts, since they would never call the replacement.
        """
        class_with_sweeps = next(cls for cls in type(self).__mro__ if "sweeps" in vars(cls))
        for name in ("step", "log_joint", "draw_parameters"):
            function_in_use = getattr(getattr(self, name), "__func__", None)
            if function_in_use is not getattr(class_with_sweeps, name):
                return False
        return True


def mean(concentration: np.ndarray) -> np.ndarray:
    """The mean of a Dirichlet along the last axis. It overwrites `concentration`."""
    if concentration.size:  # A table is empty if the corpus has no tags.
        concentration *= 1 / concentration.sum(-1, keepdims=True)
    return concentration


def generator(key: Key) -> np.random.Generator:
    """Make a NumPy generator from a JAX key. Its gamma variates are many times faster on a CPU."""
    return np.random.default_rng(np.asarray(key_words(key)))


def seed_of(key: Key) -> int:
    """The integer n for which `jax.random.key(n)` gives this key."""
    high, low = key_words(key).tolist()
    return int(high << 32 | low)


def _sample(rng: np.random.Generator, concentration: np.ndarray) -> np.ndarray:
    """Draw a Dirichlet along the last axis. An entry is 0 only if its concentration is."""
    if concentration.size == 0:
        return concentration
    gammas = rng.standard_gamma(concentration)
    smallest = concentration.min()
    if smallest < 1:
        may_underflow = concentration.max(-1) < 1
        if may_underflow.any():
            gammas[may_underflow] = _scaled_gammas(rng, concentration[may_underflow])
    gammas /= gammas.sum(-1, keepdims=True)
    is_positive = True if smallest else concentration > 0
    return np.maximum(gammas, np.finfo(float).tiny, out=gammas, where=is_positive)


def sample_each(keys: Sequence[Key], concentrations: Arrays) -> Arrays:
    """Draw tables of Dirichlets whose first axis has an entry for each key.

    The draws are those that `draw_parameters` makes one at a time, but most take one call of NumPy.
    """
    tables = {name: table for name, table in concentrations.items() if table.size}
    flat = np.hstack([table.reshape(len(keys), -1) for table in tables.values()])
    is_plain = flat.min(1) > 0
    for table in tables.values():
        is_plain &= table.max(-1).reshape(len(keys), -1).min(1) >= 1

    gammas = np.ones_like(flat)
    for i in np.flatnonzero(is_plain).tolist():
        gammas[i] = generator(keys[i]).standard_gamma(flat[i])
    ends = np.cumsum([table[0].size for table in tables.values()])
    drawn = dict(concentrations)
    for (name, table), part in zip(tables.items(), np.split(gammas, ends[:-1], 1), strict=True):
        rows = part.reshape(table.shape)
        drawn[name] = np.maximum(rows / rows.sum(-1, keepdims=True), np.finfo(float).tiny)

    for i in np.flatnonzero(
        ~is_plain
    ).tolist():  # These have a row that might underflow, or a zero.
        rng = generator(keys[i])
        for name, table in tables.items():
            drawn[name][i] = _sample(rng, table[i])
    return drawn


def _scaled_gammas(rng: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    """Draw gamma variates in log space, and scale each row so that its largest is 1.

    This is for rows whose shapes are all below 1, where every variate could underflow to 0.
    """
    with np.errstate(divide="ignore"):
        logs = np.log(rng.standard_gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape
    return np.exp(logs - logs.max(-1, keepdims=True))


def checked_values(site: str, values: ArrayLike, length: int, outcomes: int) -> np.ndarray:
    """Return a site's assignments as integers, or raise if their number or range is wrong.

    JAX would silently clamp a value that is out of range.
    """
    array = np.asarray(values)
    if array.shape != (length,):
        raise ValueError(
            f"assignments[{site!r}] needs {length} values, but has shape {array.shape}"
        )
    if not ((array >= 0) & (array < outcomes) & (array % 1 == 0)).all():
        raise ValueError(f"assignments[{site!r}] must be whole numbers from 0 to {outcomes - 1}")
    return array.astype(np.int64)


def checked_index(assignments: Mapping[str, jax.Array], site: str, i: int) -> np.uint32:
    """Return `i` as an index for compiled code, or raise if the site has no such item."""
    if site not in assignments:
        raise ValueError(f"site must be one of {list(assignments)}, not {site!r}")
    if not 0 <= i < len(assignments[site]):
        raise ValueError(f"site {site!r} has {len(assignments[site])} items, so no item {i}")
    return np.uint32(i)
