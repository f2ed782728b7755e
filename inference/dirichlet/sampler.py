"""What the zoo's own samplers share, and what they offer the driver beyond the five methods."""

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
    """A sampler as pure functions, for a driver to compile into one loop."""

    inputs: PyTree
    step: Callable  # (key, inputs, state, **static) -> the state after a sweep, its log joint
    values: Callable  # (of_dirichlets, inputs, state, **static) -> parameters, other means
    static: Mapping[str, Hashable]


class CollapsedSampler(abc.ABC):
    """A sampler whose parameters are Dirichlet or Beta given its assignments."""

    warmup_factor = 1  # its sweeps that get as far as one of a collapsed sampler

    @abc.abstractmethod
    def sweeps(self, keys: Sequence[np.ndarray], state: PyTree) -> Iterator[tuple[PyTree, float]]:
        """`step` and `log_joint` for each key in turn, but faster. It may use up `state`."""

    @abc.abstractmethod
    def parameters(self, state: PyTree, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        """Each parameter, as this function of its conditional's concentration."""

    @abc.abstractmethod
    def tables(self, state: PyTree) -> Arrays:
        """The counts behind each parameter."""

    def draw_parameters(self, key: Key, state: PyTree) -> Arrays:
        """One draw of the parameters from their Dirichlet and Beta conditionals."""
        rng = generator(key)
        return self.parameters(state, lambda concentration: _sample(rng, concentration))

    def expectations(self, state: PyTree) -> Arrays:
        """The means of those conditionals, which have less Monte Carlo error than draws."""
        return self.parameters(state, mean)

    def counts(self, state: PyTree) -> dict[str, PyTree]:
        """`tables`, in the form that is cheapest to come by: maybe sparse, or on the device."""
        return self.tables(state)

    def drawn_first(self, key: Key, state: PyTree) -> Arrays:
        """What the sweep with this key draws before the assignments; parameters as their logs."""
        return {}

    def drawn_from(self, state: PyTree) -> Arrays:
        """By site, the odds that the last sweep drew each item with, if it keeps them."""
        return {}

    @property
    def early_warmup_sampler(self) -> Self | None:
        """A sampler whose `sweeps` are not exact, but begin a warmup well."""
        return None

    @property
    def program(self) -> Program | None:
        """With one, a whole fit is made on the device."""
        return None

    @property
    def expected_seconds(self) -> float:
        """About how long a sweep and its log joint take on one core of a server, if known."""
        return math.inf

    @property
    def threadsafe(self) -> bool:
        """Whether several chains may sweep at once."""
        return True

    @property
    def intact(self) -> bool:
        """Whether the shortcuts are sound. They would pass over a method that a user replaced."""
        author = next(cls for cls in type(self).__mro__ if "sweeps" in vars(cls))
        return all(
            getattr(getattr(self, name), "__func__", None) is getattr(author, name)
            for name in ("step", "log_joint", "draw_parameters")
        )


def mean(concentration: np.ndarray) -> np.ndarray:
    """Of a Dirichlet along the last axis, in place."""
    if concentration.size:  # a corpus may have no tags
        concentration *= 1 / concentration.sum(-1, keepdims=True)
    return concentration


def generator(key: Key) -> np.random.Generator:
    """A NumPy generator from a JAX key. Its gamma variates are many times faster on a CPU."""
    return np.random.default_rng(np.asarray(key_words(key)))


def seed_of(key: Key) -> int:
    """The n of `jax.random.key(n)`."""
    high, low = key_words(key).tolist()
    return int(high << 32 | low)


def _sample(rng: np.random.Generator, concentration: np.ndarray) -> np.ndarray:
    """A Dirichlet draw along the last axis. Entries whose concentration is 0 stay 0."""
    if concentration.size == 0:
        return concentration
    gammas = rng.standard_gamma(concentration)
    least = concentration.min()
    if least < 1 and (faint := concentration.max(-1) < 1).any():
        # A whole row of such gammas can underflow, so draw these in log space instead.
        small = concentration[faint]
        with np.errstate(divide="ignore"):
            logs = np.log(rng.standard_gamma(small + 1)) - rng.exponential(size=small.shape) / small
        gammas[faint] = np.exp(logs - logs.max(-1, keepdims=True))
    gammas /= gammas.sum(-1, keepdims=True)
    return np.maximum(
        gammas, np.finfo(float).tiny, out=gammas, where=bool(least) or concentration > 0
    )


def checked_values(site: str, values: ArrayLike, length: int, outcomes: int) -> np.ndarray:
    """`values` as integers, once they are known to be in range: JAX would clamp them silently."""
    array = np.asarray(values)
    if array.shape != (length,):
        raise ValueError(
            f"assignments[{site!r}] needs {length} values, but has shape {array.shape}"
        )
    if not ((array >= 0) & (array < outcomes) & (array % 1 == 0)).all():
        raise ValueError(f"assignments[{site!r}] must be whole numbers from 0 to {outcomes - 1}")
    return array.astype(np.int64)


def checked_index(assignments: Mapping[str, jax.Array], site: str, i: int) -> np.uint32:
    """`i`, once it is known to be an item of the site."""
    if site not in assignments:
        raise ValueError(f"site must be one of {list(assignments)}, not {site!r}")
    if not 0 <= i < len(assignments[site]):
        raise ValueError(f"site {site!r} has {len(assignments[site])} items, so no item {i}")
    return np.uint32(i)
