"""The No-U-Turn Sampler, as a kernel for the driver of chains."""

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
from inference.programs.tracing import Program

_MAX_TREE_DEPTH = 10
_UNKNOWN_POTENTIAL = 1e300


class _Chain(NamedTuple):
    """All that a chain needs to go on. The last five fields serve warmup."""

    key: PyTree
    iteration: PyTree
    warmup: PyTree
    position: PyTree
    potential: PyTree
    gradient: PyTree
    step_size: PyTree
    inverse_mass: PyTree
    averaging: PyTree  # dual averaging of the log step size
    window_count: PyTree
    window_mean: PyTree
    window_squares: PyTree
    target_accept: PyTree


def _transition(
    apply: Callable[..., PyTree], chain: _Chain, depth: Array
) -> tuple[_Chain, Array, Array]:
    """One NUTS iteration with NumPyro's tree builder, whether it diverged, and its energy."""
    kinetic = hmc_util.euclidean_kinetic_energy
    _, leapfrog = hmc_util.velocity_verlet(lambda z: apply(z)[0], kinetic)
    key = jax.random.wrap_key_data(chain.key, impl="threefry2x32")
    momentum_key, tree_key = jax.random.split(jax.random.fold_in(key, chain.iteration))
    momentum = jax.random.normal(momentum_key, chain.position.shape) / jnp.sqrt(chain.inverse_mass)
    start = hmc_util.IntegratorState(chain.position, momentum, chain.potential, chain.gradient)
    tree = hmc_util.build_tree(
        leapfrog,
        kinetic,
        start,
        chain.inverse_mass,
        chain.step_size,
        tree_key,
        max_tree_depth=(depth, _MAX_TREE_DEPTH),
    )
    chain = chain._replace(
        position=tree.z_proposal, potential=tree.z_proposal_pe, gradient=tree.z_proposal_grad
    )
    accept = tree.sum_accept_probs / tree.num_proposals
    chain = lax.cond(chain.iteration < chain.warmup, _adapt, lambda c, _: c, chain, accept)
    return chain._replace(iteration=chain.iteration + 1), tree.diverging, tree.z_proposal_energy


def _adapt(chain: _Chain, accept: Array) -> _Chain:
    """NumPyro's own adapter compiles the length of warmup in, so its two parts are used apart."""
    averaging = hmc_util.dual_averaging()[1](chain.target_accept - accept, tuple(chain.averaging))
    log_step = jnp.where(chain.iteration == chain.warmup - 1, averaging[1], averaging[0])
    window = (chain.window_mean, chain.window_squares, chain.window_count)
    mean, squares, count = hmc_util.welford_covariance()[1](chain.position, window)
    return chain._replace(
        step_size=jnp.exp(jnp.clip(log_step, SMALLEST_LOG, -SMALLEST_LOG)),
        averaging=jnp.stack(averaging),
        window_count=count,
        window_mean=mean,
        window_squares=squares,
    )


def _open_window(chain: _Chain, learn_mass: bool) -> _Chain:
    """Begin a warmup window, with the mass matrix that the last one suggests, as Stan does."""
    if learn_mass:
        n = chain.window_count
        chain = chain._replace(
            inverse_mass=(n * chain.window_squares / (n - 1) + 5e-3) / (n + 5),
            averaging=np.array([0, 0, 0, 0, np.log(10 * chain.step_size)]),
        )
    zeros = np.zeros_like(chain.position)
    return chain._replace(window_count=np.zeros(()), window_mean=zeros, window_squares=zeros)


def _new_chain(seed: int, index: int, size: int, warmup: int, target_accept: float) -> _Chain:
    zeros = np.zeros(size)
    return _Chain(
        key=np.random.SeedSequence([seed, index]).generate_state(2),
        iteration=np.int64(0),
        warmup=np.int64(warmup),
        position=zeros,
        potential=np.float64(_UNKNOWN_POTENTIAL),
        gradient=zeros,
        step_size=np.float64(1),
        inverse_mass=np.ones(size),
        averaging=np.array([0, 0, 0, 0, np.log(10)]),
        window_count=np.zeros(()),
        window_mean=zeros,
        window_squares=zeros,
        target_accept=np.float64(target_accept),
    )


class State(NamedTuple):
    """A chain, and its sites after an iteration. Within a compiled call the chain is ahead."""

    chain: _Chain
    sites: Arrays

    @property
    def saved(self) -> Arrays:
        """What `Nuts.restore` takes."""
        return {name: np.array(x) for name, x in self.chain._asdict().items()}


class Nuts:
    """NUTS on a program with no discrete site. `derive` adds variables to a draw's sites."""

    threaded_from = 0.0  # one compiled call makes many iterations

    def __init__(
        self,
        program: Program,
        *,
        seed: int,
        warmup: int,
        target_accept: float,
        derive: Callable[[Arrays], Arrays] = dict,
    ) -> None:
        self._derive = derive
        self._ends = [window.end + 1 for window in hmc_util.build_adaptation_schedule(warmup)]
        with jax.enable_x64(True):
            traced, self._layout, size = flatten(program)
            self._new = lambda index: _new_chain(seed, index, size, warmup, target_accept)
            record = (
                *traced.result,
                jax.ShapeDtypeStruct((), bool),
                jax.ShapeDtypeStruct((), float),
            )
            rows = max(1, min(128, 2**20 // sum(x.size for x in jax.tree.leaves(record))))

            def iterate(
                apply: Callable[..., PyTree], chain: _Chain, count: Array, depth: Array
            ) -> PyTree:
                def step(i: Array, carry: PyTree) -> PyTree:
                    chain, *stats = _transition(apply, carry[0], depth)
                    row = chain.potential, apply(chain.position)[1], *stats
                    return chain, jax.tree.map(lambda t, x: t.at[i].set(x), carry[1], row)

                table = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), record)
                return lax.fori_loop(0, count, step, (chain, table))

            self._rows, self._advance = rows, traced.compile("nuts", iterate, self._new(0), 1, 1)

    def start(self, index: int, init: Arrays) -> State:
        """A new chain at `init`, and elsewhere at random, where the density is finite."""
        chain = self._new(index)
        rng = np.random.default_rng(chain.key)
        for _ in range(100):
            position = rng.uniform(-2, 2, chain.position.shape)
            place(self._layout, init, position)
            chain = chain._replace(position=position)
            # A step of length zero evaluates the position, which saves compiling a second gradient.
            probe = self._advance(chain._replace(step_size=np.float64(0)), 1, 1)[0]
            if abs(probe.potential) < _UNKNOWN_POTENTIAL and np.isfinite(probe.gradient).all():
                return State(chain._replace(potential=probe.potential, gradient=probe.gradient), {})
        raise ValueError(
            "The program's density is not finite at any of 100 random starting points."
        )

    def restore(self, saved: Mapping[str, np.ndarray]) -> State:
        """A chain where it stopped. It brings its own key and warmup."""
        like = self._new(0)._asdict().items()
        if any(name not in saved or np.size(saved[name]) != x.size for name, x in like):
            raise ValueError("The states to resume come from another program.")
        return State(_Chain(*(np.asarray(saved[n], x.dtype).reshape(x.shape) for n, x in like)), {})

    def steps(self, chain: int, numbers: range, state: State) -> Iterator[Step]:
        now, moved = numbers.start, state.chain
        while now < numbers.stop:
            end = min(numbers.stop, now + self._rows, *(end for end in self._ends if end > now))
            moved, table = self._advance(moved, end - now, _MAX_TREE_DEPTH)
            potential, sites, diverged, energy = table
            if end in self._ends[:-1]:
                moved = _open_window(moved, learn_mass=end > self._ends[0])
            for i in range(end - now):
                drawn = {name: np.array(x[i]) for name, x in sites.items()}
                yield Step(State(moved, drawn), -float(potential[i]), bool(diverged[i]), energy[i])
            now = end

    def draw(self, chain: int, number: int, state: State, stored: bool) -> tuple[Arrays, Arrays]:
        values = self._derive(state.sites)
        return values, values
