"""The No-U-Turn Sampler (Hoffman and Gelman 2014), as a kernel for the driver of chains.

NumPyro builds each trajectory. The warmup is written here, after Stan's, because NumPyro's own
adapter compiles the length of the warmup into its code, and so would compile anew for each length.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree
from numpyro.infer import hmc_util

from inference.contracts import Arrays
from inference.drivers.chains import Step
from inference.programs.densities import SMALLEST_LOG, flatten, place
from inference.programs.tracing import Program, Traced

_MAX_TREE_DEPTH = 10
_TRIES_FOR_A_START = 100
_UNKNOWN_POTENTIAL = 1e300  # It is so high that a chain leaves it for any finite one.

# One compiled call makes many iterations, and hands back a record of each.
_MAX_ITERATIONS_PER_CALL = 128
_MAX_RECORDED_NUMBERS_PER_CALL = 2**20


class _Chain(NamedTuple):
    """All that a chain needs to go on. Saved fits hold these fields under these names."""

    key: PyTree
    iteration: PyTree  # the number made so far
    warmup: PyTree  # the number of iterations that adapt
    position: PyTree  # all the latent sites as one unconstrained vector
    potential: PyTree  # minus the log density at the position
    gradient: PyTree  # of the potential
    step_size: PyTree
    inverse_mass: PyTree  # the diagonal of the matrix

    # The rest serve the warmup. The window's three are Welford's running variance of the position.
    averaging: PyTree  # NumPyro's state for the dual averaging of the log step size
    window_count: PyTree
    window_mean: PyTree
    window_squares: PyTree
    target_accept: PyTree


class _Record(NamedTuple):
    """What is kept of an iteration. Stacked, it holds a row for each iteration of a call."""

    potential: PyTree
    sites: PyTree
    diverged: PyTree
    energy: PyTree


def _transition(
    evaluate: Callable[..., PyTree], chain: _Chain, max_depth: Array
) -> tuple[_Chain, _Record]:
    """Make one iteration. `evaluate(position)` returns the potential and the sites' values."""
    kinetic_energy = hmc_util.euclidean_kinetic_energy
    _, leapfrog = hmc_util.velocity_verlet(lambda position: evaluate(position)[0], kinetic_energy)
    key = jax.random.wrap_key_data(chain.key, impl="threefry2x32")
    momentum_key, tree_key = jax.random.split(jax.random.fold_in(key, chain.iteration))
    momentum = jax.random.normal(momentum_key, chain.position.shape) / jnp.sqrt(chain.inverse_mass)
    start = hmc_util.IntegratorState(chain.position, momentum, chain.potential, chain.gradient)
    tree = hmc_util.build_tree(
        leapfrog,
        kinetic_energy,
        start,
        chain.inverse_mass,
        chain.step_size,
        tree_key,
        max_tree_depth=(max_depth, _MAX_TREE_DEPTH),
    )
    chain = chain._replace(
        position=tree.z_proposal, potential=tree.z_proposal_pe, gradient=tree.z_proposal_grad
    )

    acceptance_rate = tree.sum_accept_probs / tree.num_proposals
    in_warmup = chain.iteration < chain.warmup
    chain = lax.cond(in_warmup, _adapted, lambda chain, _: chain, chain, acceptance_rate)
    chain = chain._replace(iteration=chain.iteration + 1)
    _, sites = evaluate(chain.position)
    return chain, _Record(chain.potential, sites, tree.diverging, tree.z_proposal_energy)


def _adapted(chain: _Chain, acceptance_rate: Array) -> _Chain:
    """Move the step size toward the target rate, and add the position to the window's variance."""
    _, update_averaging = hmc_util.dual_averaging()
    averaging = update_averaging(chain.target_accept - acceptance_rate, tuple(chain.averaging))
    latest_log_step, averaged_log_step = averaging[:2]
    is_last = chain.iteration == chain.warmup - 1
    log_step = jnp.where(is_last, averaged_log_step, latest_log_step)

    _, update_window, _ = hmc_util.welford_covariance()
    window = (chain.window_mean, chain.window_squares, chain.window_count)
    mean, squares, count = update_window(chain.position, window)
    return chain._replace(
        step_size=jnp.exp(jnp.clip(log_step, SMALLEST_LOG, -SMALLEST_LOG)),
        averaging=jnp.stack(averaging),
        window_count=count,
        window_mean=mean,
        window_squares=squares,
    )


def _new_averaging(step_size: PyTree) -> np.ndarray:
    """Dual averaging from scratch. It leans to ten times this step size, since long steps pay."""
    return np.array([0, 0, 0, 0, np.log(10 * step_size)])


def _with_new_window(chain: _Chain, learn_mass: bool) -> _Chain:
    """Begin a window of the warmup, with the mass matrix that the last window suggests."""
    if learn_mass:
        # This is the window's variance, shrunk toward 0.001 as if by five more draws.
        n = chain.window_count
        chain = chain._replace(
            inverse_mass=(n * chain.window_squares / (n - 1) + 5e-3) / (n + 5),
            averaging=_new_averaging(chain.step_size),
        )
    zeros = np.zeros_like(chain.position)
    return chain._replace(window_count=np.zeros(()), window_mean=zeros, window_squares=zeros)


def _compile_iterations(traced: Traced, example: _Chain) -> tuple[Callable[..., PyTree], int]:
    """Compile `iterate(chain, count, max_depth)`. Return it, and the largest count it takes."""
    potential, sites = traced.result
    diverged, energy = jax.ShapeDtypeStruct((), bool), jax.ShapeDtypeStruct((), float)
    record = _Record(potential, sites, diverged, energy)
    records_that_fit = _MAX_RECORDED_NUMBERS_PER_CALL // sum(
        x.size for x in jax.tree.leaves(record)
    )
    max_count = max(1, min(_MAX_ITERATIONS_PER_CALL, records_that_fit))

    def iterate(
        evaluate: Callable[..., PyTree], chain: _Chain, count: Array, max_depth: Array
    ) -> tuple[_Chain, _Record]:
        def step(i: Array, before: tuple[_Chain, _Record]) -> tuple[_Chain, _Record]:
            chain, records = before
            chain, new = _transition(evaluate, chain, max_depth)
            return chain, jax.tree.map(lambda rows, x: rows.at[i].set(x), records, new)

        empty = jax.tree.map(lambda x: jnp.zeros((max_count, *x.shape), x.dtype), record)
        return lax.fori_loop(0, count, step, (chain, empty))

    return traced.compile("nuts", iterate, example, 1, 1), max_count


class State(NamedTuple):
    """The sites after an iteration, and the chain as it was at the end of that compiled call."""

    chain: _Chain
    sites: Arrays

    @property
    def saved(self) -> Arrays:
        """The arrays from which `Nuts.restore` makes this state again."""
        return {name: np.array(x) for name, x in self.chain._asdict().items()}


class Nuts:
    """NUTS on a program with no discrete site. `derive` adds variables to a draw's sites."""

    threaded_from = 0.0  # One compiled call makes many iterations, so threads always help.

    def __init__(
        self,
        program: Program,
        *,
        seed: int,
        warmup: int,
        target_accept: float,
        derive: Callable[[Arrays], Arrays] = dict,
    ) -> None:
        self._seed = seed
        self._warmup = warmup
        self._target_accept = target_accept
        self._derive = derive
        windows = hmc_util.build_adaptation_schedule(warmup)
        self._window_ends = [window.end + 1 for window in windows]
        with jax.enable_x64(True):
            traced, self._layout, self._dimension = flatten(program)
            self._iterate, self._max_count = _compile_iterations(traced, self._new_chain(0))

    def start(self, index: int, init: Arrays) -> State:
        """A new chain where the density is finite. Sites that `init` lacks begin at random."""
        chain = self._new_chain(index)
        rng = np.random.default_rng(chain.key)
        for _ in range(_TRIES_FOR_A_START):
            position = rng.uniform(-2, 2, chain.position.shape)
            place(self._layout, init, position)
            chain = chain._replace(position=position)
            # A step of length zero evaluates the position, which saves compiling a second gradient.
            probe, _ = self._iterate(chain._replace(step_size=np.float64(0)), 1, 1)
            if abs(probe.potential) < _UNKNOWN_POTENTIAL and np.isfinite(probe.gradient).all():
                return State(chain._replace(potential=probe.potential, gradient=probe.gradient), {})
        raise ValueError(
            f"The program's density is not finite at any of {_TRIES_FOR_A_START} random starting "
            "points."
        )

    def restore(self, saved: Mapping[str, np.ndarray]) -> State:
        """A chain where it stopped. It brings its own key and length of warmup."""
        fields = {}
        for name, example in self._new_chain(0)._asdict().items():
            if name not in saved or np.size(saved[name]) != example.size:
                raise ValueError("The states to resume come from another program.")
            fields[name] = np.asarray(saved[name], example.dtype).reshape(example.shape)
        return State(_Chain(**fields), {})

    def steps(self, chain: int, numbers: range, state: State) -> Iterator[Step]:
        """Make the iterations with these numbers. A compiled call never spans two windows."""
        first, latest = numbers.start, state.chain
        while first < numbers.stop:
            later_window_ends = [end for end in self._window_ends if end > first]
            end = min(numbers.stop, first + self._max_count, *later_window_ends)
            latest, records = self._iterate(latest, end - first, _MAX_TREE_DEPTH)
            if end in self._window_ends[:-1]:
                # In the first window the chain is still on its way to the posterior.
                latest = _with_new_window(latest, learn_mass=end > self._window_ends[0])
            for i in range(end - first):
                sites = {name: np.array(rows[i]) for name, rows in records.sites.items()}
                log_density, diverged = -float(records.potential[i]), bool(records.diverged[i])
                yield Step(State(latest, sites), log_density, diverged, records.energy[i])
            first = end

    def draw(self, chain: int, number: int, state: State, stored: bool) -> tuple[Arrays, Arrays]:
        """The values to average and the values to store, which for NUTS are the same."""
        values = self._derive(state.sites)
        return values, values

    def _new_chain(self, index: int) -> _Chain:
        zeros = np.zeros(self._dimension)
        return _Chain(
            key=np.random.SeedSequence([self._seed, index]).generate_state(2),
            iteration=np.int64(0),
            warmup=np.int64(self._warmup),
            position=zeros,
            potential=np.float64(_UNKNOWN_POTENTIAL),
            gradient=zeros,
            step_size=np.float64(1),
            inverse_mass=np.ones(self._dimension),
            averaging=_new_averaging(step_size=1),
            window_count=np.zeros(()),
            window_mean=zeros,
            window_squares=zeros,
            target_accept=np.float64(self._target_accept),
        )
