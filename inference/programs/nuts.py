"""The No-U-Turn Sampler, in chains that can be interrupted and resumed."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.infer import hmc_util

from inference.programs.densities import SMALLEST_LOG, Latent, flatten, place
from inference.programs.tracing import Arrays, Program, Progress, next_count, require

_MAX_TREE_DEPTH = 10
_UNKNOWN_POTENTIAL = 1e300


@dataclass(frozen=True)
class NutsRun:
    """Arrays are (chain, draw, ...). `log_density` is minus the unconstrained potential."""

    draws: Arrays
    log_density: np.ndarray
    diverging: np.ndarray
    states: list[Arrays]
    interrupted: bool


class _Chain(NamedTuple):
    """All that a chain needs to go on. The last five fields serve warmup."""

    key: Any
    iteration: Any
    warmup: Any
    position: Any
    potential: Any
    gradient: Any
    step_size: Any
    inverse_mass: Any
    averaging: Any  # dual averaging of the log step size
    window_count: Any
    window_mean: Any
    window_squares: Any
    target_accept: Any


def _transition(apply: Callable[..., Any], chain: _Chain, depth: Array) -> tuple[_Chain, Array]:
    """One NUTS iteration with NumPyro's tree builder, and whether it diverged."""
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
    return chain._replace(iteration=chain.iteration + 1), tree.diverging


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


def _start(
    chain: _Chain, advance: Callable[..., Any], layout: Mapping[str, Latent], init: Arrays
) -> _Chain:
    """Put a new chain at `init`, and elsewhere at random, where the density is finite."""
    rng = np.random.default_rng(chain.key)
    for _ in range(100):
        position = rng.uniform(-2, 2, chain.position.shape)
        place(layout, init, position)
        # One step of length zero evaluates the position, which saves compiling a second gradient.
        probe = advance(chain._replace(position=position, step_size=np.float64(0)), 1, 1, 1)[0]
        if abs(probe.potential) < _UNKNOWN_POTENTIAL and np.isfinite(probe.gradient).all():
            return chain._replace(
                position=position, potential=probe.potential, gradient=probe.gradient
            )
    raise ValueError("The program's density is not finite at any of 100 random starting points.")


def _restore(state: Mapping[str, Any], like: _Chain) -> _Chain:
    fields = like._asdict()
    if any(name not in state or np.size(state[name]) != x.size for name, x in fields.items()):
        raise ValueError("The states to resume come from another program.")
    return _Chain(
        *(np.asarray(state[name], x.dtype).reshape(x.shape) for name, x in fields.items())
    )


def run_nuts(
    program: Program,
    *,
    seed: int,
    chains: int,
    warmup: int,
    draws: int,
    thin: int = 1,
    target_accept: float = 0.9,
    init: Sequence[Arrays] | None = None,
    on_progress: Progress = None,
    resume: Sequence[Mapping[str, Any]] | None = None,
) -> NutsRun:
    """Run NUTS, one thread per chain. Ctrl-C returns the draws that all chains have finished.

    `init` gives each chain constrained starting values; other sites start at random.
    `on_progress` gets the number of new iterations of one chain, warmup + draws * thin in all.
    `resume` takes an earlier run's `states`, which bring their own seed and finish their own
    warmup, if it was cut short.
    """
    require(seed=(seed, 0), chains=(chains, 1), warmup=(warmup, 0))
    require(draws=(draws, 0), thin=(thin, 1))
    if resume is not None and len(resume) != chains:
        raise ValueError(f"There are {len(resume)} states to resume, but chains is {chains}.")
    with jax.enable_x64(True):
        traced, layout, size = flatten(program)
        record = (*traced.result, jax.ShapeDtypeStruct((), bool))
        rows = max(1, min(128, 2**20 // sum(x.size for x in jax.tree.leaves(record))))

        def iterate(apply: Any, chain: _Chain, count: Array, every: Array, depth: Array) -> Any:
            def step(i: Array, carry: Any) -> Any:
                chain, table = carry
                chain, diverged = _transition(apply, chain, depth)
                # Thinning must not hide a divergence.
                row = (chain.potential, apply(chain.position)[1], diverged | table[2][i // every])
                return chain, jax.tree.map(lambda t, x: t.at[i // every].set(x), table, row)

            table = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), record)
            return lax.fori_loop(0, count, step, (chain, table))

        states = [_new_chain(seed, c, size, warmup, target_accept) for c in range(chains)]
        advance = traced.compile("nuts", iterate, states[0], 1, 1, 1)
    if resume is None:
        starts = zip(states, init or [{}] * chains, strict=True)
        states = [_start(chain, advance, layout, values) for chain, values in starts]
    else:
        states = [_restore(state, states[0]) for state in resume]

    kept = jax.tree.map(lambda x: np.empty((chains, draws, *x.shape), x.dtype), record)
    states, done, interrupted = _sample(advance, states, kept, rows, thin, on_progress)
    potential, sites, diverging = jax.tree.map(lambda x: x[:, :done], kept)
    saved = [{name: np.array(x) for name, x in chain._asdict().items()} for chain in states]
    return NutsRun(sites, -potential, diverging, saved, interrupted)


def _sample(
    advance: Callable[..., Any],
    states: list[_Chain],
    kept: Any,
    rows: int,
    thin: int,
    on_progress: Progress,
) -> tuple[list[_Chain], int, bool]:
    """Fill `kept`. Chains move in step, so that after Ctrl-C their states match their draws."""
    warmup, draws = int(states[0].warmup), kept[0].shape[1]
    ends = [window.end + 1 for window in hmc_util.build_adaptation_schedule(warmup)]
    done, pace, interrupted = 0, 1, False
    pool = ThreadPoolExecutor(len(states))
    try:
        while (now := int(states[0].iteration)) < warmup or done < draws:
            if now < warmup:
                end = min(end for end in ends if end > now)
                new, count = 0, min(pace, end - now)
            else:
                new = min(max(1, pace // thin), rows, draws - done)
                count = new * thin
            started = time.perf_counter()
            every = thin if new else count
            jobs = [pool.submit(advance, c, count, every, _MAX_TREE_DEPTH) for c in states]
            moved, tables = zip(*(job.result() for job in jobs), strict=True)
            pace = next_count(count, started, rows * thin)
            if now + count in ends[:-1]:
                moved = tuple(_open_window(chain, now + count > ends[0]) for chain in moved)
            for c, table in enumerate(tables):
                for out, x in zip(jax.tree.leaves(kept), jax.tree.leaves(table), strict=True):
                    out[c, done : done + new] = x[:new]
            states, done = list(moved), done + new
            if on_progress:
                on_progress(count)
    except KeyboardInterrupt:
        interrupted = True
    finally:
        pool.shutdown(wait=not interrupted)
    return states, done, interrupted
