"""NUTS, SVI and log densities for any NumPyro program that takes no arguments, in float64.

A program is traced on the calling thread, because NumPyro's handlers are not thread-safe. Its data
then become arguments: XLA does not fold them, and programs of one shape share compiled code.
"""

import functools
import hashlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array, lax
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.infer import hmc_util, util

from inference.compiling import remembered

Program = Callable[[], Any]
Progress = Callable[[int], Any] | None
Arrays = dict[str, np.ndarray]

_MAX_TREE_DEPTH = 10
_SECONDS_PER_CALL = 0.5  # compiled code cannot be interrupted, so it runs in short calls
_SMALLEST_LOG = -690.0  # keeps p and 1 / p finite
_UNKNOWN_POTENTIAL = 1e300


@dataclass(frozen=True)
class NutsRun:
    """Arrays are (chain, draw, ...). `log_density` is minus the unconstrained potential."""

    draws: Arrays
    log_density: np.ndarray
    diverging: np.ndarray
    states: list[Arrays]
    interrupted: bool


@dataclass(frozen=True)
class SviRun:
    """Draws from the guide, as (1, draw, ...), and a one-draw estimate of each step's ELBO."""

    draws: Arrays
    elbo: np.ndarray
    interrupted: bool


class _Traced(NamedTuple):
    """A function split from the arrays it closed over: call `apply(constants, *args)`."""

    apply: Callable[..., Any]
    constants: list[Array]
    fingerprint: tuple[Any, ...]
    result: Any  # shapes and types

    def compile(self, name: str, function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
        """Compile `function(apply, *args)`. The name must settle the function and its shapes."""
        apply, constants = self.apply, self.constants
        jitted = jax.jit(lambda c, *inner: function(functools.partial(apply, c), *inner))
        executable = remembered(
            (name, self.fingerprint), lambda: jitted.lower(constants, *args).compile()
        )

        def call(*inner: Any) -> Any:
            with jax.enable_x64(True):  # the setting belongs to one thread
                return jax.tree.map(np.asarray, executable(constants, *inner))

        return call


def _trace(function: Callable[..., Any], *args: Any) -> _Traced:
    # A new function object, since JAX would otherwise reuse a trace whose data have changed.
    closed, result = jax.make_jaxpr(functools.partial(function), return_shape=True)(*args)
    jaxpr, tree = closed.jaxpr, jax.tree.structure(result)

    def apply(constants: list[Array], *inner: Any) -> Any:
        return jax.tree.unflatten(
            tree, jax.core.eval_jaxpr(jaxpr, constants, *jax.tree.leaves(inner))
        )

    constants = jax.device_put(list(closed.consts))
    text = jax.jit(apply, keep_unused=True).lower(constants, *args).as_text()
    digest = hashlib.sha256(text.encode()).digest()
    return _Traced(apply, constants, (digest, jax.tree.structure(args), tree), result)


def jit_with_constants(function: Callable[..., Any], *example_args: Any) -> Callable[..., Any]:
    """`function` compiled in float64 for arguments like these. It returns NumPy arrays.

    Arrays that it closes over are passed as arguments, so a whole corpus is no burden to XLA.
    """
    with jax.enable_x64(True):
        traced = _trace(function, *example_args)
        return traced.compile("call", lambda apply, *args: apply(*args), *example_args)


def _run(program: Program, latent_value: Callable[[Any], Any]) -> tuple[Array, dict[str, Array]]:
    """The log density, and the latent and deterministic sites, given each latent site's value."""

    def substitute(site: Any) -> Any:
        return latent_value(site) if _is_latent(site) else None

    fixed = handlers.substitute(program, substitute_fn=substitute)
    density, trace = util.log_density(fixed, (), {}, {})
    kept = [s for s in trace.values() if _is_latent(s) or s["type"] == "deterministic"]
    return jnp.asarray(density, float), {s["name"]: jnp.asarray(s["value"]) for s in kept}


def _is_latent(site: Any) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


def _has_support(site: Any, constraint: Any) -> bool:
    support = site["fn"].support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return isinstance(support, type(constraint))


def _given(values: Mapping[str, Any], site: Any) -> Any:
    if site["name"] not in values:
        raise ValueError(f"No value was given for the site {site['name']!r}.")
    return values[site["name"]]


def _in_float64(values: Mapping[str, Any]) -> Arrays:
    arrays = {name: np.asarray(value) for name, value in values.items()}
    return {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in arrays.items()}


def log_density(program: Program, values: Mapping[str, Any]) -> float:
    """The log joint density, at constrained values of all the latent sites."""
    arrays = _in_float64(values)
    density = jit_with_constants(lambda v: _run(program, functools.partial(_given, v))[0], arrays)
    return float(density(arrays))


def unconstrained_log_density(program: Program, values: Mapping[str, Any]) -> tuple[float, Arrays]:
    """The log density in log-odds coordinates, and its gradient at each continuous site.

    A simplex adds sum(log p), and is differentiated in softmax logits. A unit interval adds
    log p + log(1 - p), and is differentiated in its logit. Other sites keep their own coordinates.
    """
    continuous: set[str] = set()

    def density(shifts: dict[str, Array], point: dict[str, Array]) -> Array:
        jacobians = []

        def shifted(site: Any) -> Array:
            p = _given(point, site)
            if site["fn"].support.is_discrete:
                return p
            continuous.add(site["name"])
            shift = shifts[site["name"]]
            if _has_support(site, constraints.simplex):
                p = p * jnp.exp(shift) / (p * jnp.exp(shift)).sum(-1, keepdims=True)
                jacobians.append(jnp.log(p).sum())
            elif _has_support(site, constraints.unit_interval):
                p = p * jnp.exp(shift) / (1 + p * jnp.expm1(shift))
                jacobians.append((jnp.log(p) + jnp.log1p(-p)).sum())
            else:
                p = p + shift
            return p

        return _run(program, shifted)[0] + sum(jacobians)

    def evaluate(point: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        zeros = {name: jnp.zeros(x.shape) for name, x in point.items()}
        value, gradient = jax.value_and_grad(density)(zeros, point)
        return value, {name: gradient[name] for name in continuous}

    arrays = _in_float64(values)
    value, gradient = jit_with_constants(evaluate, arrays)(arrays)
    return float(value), gradient


def _constrain(site: Any, x: Array) -> tuple[Array, Array]:
    """A site's value from its unconstrained coordinates, and the log Jacobian of that map."""
    if not _has_support(site, constraints.simplex):
        transform = biject_to(site["fn"].support)
        value = transform(x)
        return value, jnp.sum(transform.log_abs_det_jacobian(x, value))
    # NumPyro's stick breaking, but in log space: its cumulative product is slow to differentiate.
    breaks = x.shape[-1]
    x = x - np.log(breaks - np.arange(breaks))
    log_left, lead = -jax.nn.softplus(x), [(0, 0)] * (x.ndim - 1)
    if breaks <= 64:
        log_p = log_left @ np.triu(np.ones((breaks, breaks + 1)))
    else:
        log_p = jnp.cumsum(jnp.pad(log_left, [*lead, (0, 1)]), axis=-1)
    log_p = log_p + jnp.pad(x, [*lead, (0, 1)])
    return jnp.exp(jnp.maximum(log_p, _SMALLEST_LOG)), log_p.sum()


def _unconstrain(site: Any, value: np.ndarray) -> np.ndarray:
    if not _has_support(site, constraints.simplex):
        return np.asarray(biject_to(site["fn"].support).inv(value))
    p = np.maximum(value, math.exp(_SMALLEST_LOG))
    rest = np.cumsum(p[..., :0:-1], axis=-1)[..., ::-1]
    return np.log(p[..., :-1] / rest) + np.log(np.arange(rest.shape[-1], 0, -1))


class _Latent(NamedTuple):
    site: Any
    where: slice  # of the flat vector of unconstrained coordinates
    shape: tuple[int, ...]


def _flatten(program: Program) -> tuple[_Traced, dict[str, _Latent], int]:
    """The map from a flat position to (potential, sites), its layout, and its size."""
    layout: dict[str, _Latent] = {}
    size = 0

    def discover(site: Any) -> Array:
        nonlocal size
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"The site {site['name']!r} is discrete. NUTS and SVI need it summed out."
            )
        shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
        free = biject_to(site["fn"].support).inverse_shape(shape)
        layout[site["name"]] = _Latent(site, slice(size, size + math.prod(free)), free)
        size += math.prod(free)
        return jnp.zeros(shape)

    def evaluate(position: Array) -> tuple[Array, dict[str, Array]]:
        jacobians = []

        def constrained(site: Any) -> Array:
            latent = layout[site["name"]]
            value, jacobian = _constrain(site, position[latent.where].reshape(latent.shape))
            jacobians.append(jacobian)
            return value

        density, sites = _run(program, constrained)
        return -density - sum(jacobians), sites

    jax.eval_shape(lambda: _run(program, discover))
    with numpyro.validation_enabled(False):  # it would be repeated at every gradient
        return _trace(evaluate, np.zeros(size)), layout, size


def _next_count(count: int, started: float, most: int) -> int:
    """How many iterations the next compiled call can do without keeping Ctrl-C waiting."""
    affordable = count * _SECONDS_PER_CALL / (time.perf_counter() - started)
    return max(1, min(most, 4 * count, int(affordable)))


def _require(**bounds: tuple[int, int]) -> None:
    for name, (value, least) in bounds.items():
        if value < least:
            raise ValueError(f"{name} must be at least {least}, not {value}.")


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
        step_size=jnp.exp(jnp.clip(log_step, _SMALLEST_LOG, -_SMALLEST_LOG)),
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


def _place(chain: _Chain, advance: Callable[..., Any]) -> _Chain:
    """Put a new chain at a random position where the density and its gradient are finite."""
    rng = np.random.default_rng(chain.key)
    for _ in range(100):
        # One step of length zero evaluates the position, which saves compiling a second gradient.
        position = rng.uniform(-2, 2, chain.position.shape)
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
    on_progress: Progress = None,
    resume: Sequence[Mapping[str, Any]] | None = None,
) -> NutsRun:
    """Run NUTS, one thread per chain. Ctrl-C returns the draws that all chains have finished.

    `on_progress` gets the number of new iterations of one chain, warmup + draws * thin in all.
    `resume` takes an earlier run's `states`, which bring their own seed and finish their own
    warmup, if it was cut short.
    """
    _require(seed=(seed, 0), chains=(chains, 1), warmup=(warmup, 0))
    _require(draws=(draws, 0), thin=(thin, 1))
    if resume is not None and len(resume) != chains:
        raise ValueError(f"There are {len(resume)} states to resume, but chains is {chains}.")
    with jax.enable_x64(True):
        traced, _, size = _flatten(program)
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
        states = [_place(chain, advance) for chain in states]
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
            pace = _next_count(count, started, rows * thin)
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


def run_svi(
    program: Program,
    *,
    seed: int,
    steps: int,
    draws: int,
    init: Mapping[str, Any] | None = None,
    on_progress: Progress = None,
) -> SviRun:
    """Fit independent normals to the unconstrained coordinates, the family of `AutoNormal`.

    `init` gives constrained starting values. Other sites start at random, which breaks the
    symmetry between topics. Ctrl-C returns draws from the guide as it stands.
    """
    _require(seed=(seed, 0), steps=(steps, 0), draws=(draws, 1))
    rng, rows = np.random.default_rng(seed), 128
    key = np.random.SeedSequence(seed).generate_state(2)

    def descend(apply: Any, state: Any, key: Array, count: Array, total: Array) -> Any:
        adam = numpyro.optim.Adam(lambda i: 0.1 * 0.03 ** ((i / total) ** 2), b2=0.99)

        def loss(guide: Any, noise: Array) -> Array:
            loc, log_scale = guide
            entropy = jnp.sum(log_scale + 0.5 * math.log(2 * math.pi * math.e))
            return apply(loc + jnp.exp(log_scale) * noise)[0] - entropy

        def step(i: Array, carry: Any) -> Any:
            state, elbo = carry
            step_key = jax.random.wrap_key_data(key, impl="threefry2x32")
            noise = jax.random.normal(jax.random.fold_in(step_key, state[0]), (size,))
            value, gradient = jax.value_and_grad(loss)(adam.get_params(state), noise)
            # One draw in an overflowing tail must not ruin the guide.
            gradient = jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), gradient)
            return adam.update(gradient, state), elbo.at[i].set(-value)

        return lax.fori_loop(0, count, step, (state, jnp.zeros(rows)))

    with jax.enable_x64(True):
        traced, layout, size = _flatten(program)
        loc = rng.normal(0, 0.1, size)
        for name, value in (init or {}).items():
            if name not in layout:
                raise ValueError(f"init names {name!r}, but the latent sites are {list(layout)}.")
            start = _unconstrain(layout[name].site, np.asarray(value, float))
            if start.shape != layout[name].shape or not np.isfinite(start).all():
                raise ValueError(f"init[{name!r}] does not fit the site's shape or support.")
            loc[layout[name].where] = start.ravel()
        storage = numpyro.optim.Adam(0.0)
        state = storage.init((loc, np.full(size, math.log(0.05))))
        advance = traced.compile("svi", descend, state, key, 1, 1)
        sites_at = traced.compile("sites", lambda apply, z: apply(z)[1], loc)

    elbo, done, count, interrupted = np.empty(steps), 0, 1, False
    try:
        while done < steps:
            count, started = min(count, steps - done), time.perf_counter()
            moved, values = advance(state, key, count, steps)
            elbo[done : done + count] = values[:count]
            state, done = moved, done + count
            if on_progress:
                on_progress(count)
            count = _next_count(count, started, rows)
    except KeyboardInterrupt:
        interrupted = True
    if done and not np.isfinite(elbo[:done]).any():
        raise ValueError("The program's density was not finite at any step of SVI.")

    loc, log_scale = storage.get_params(state)
    kept = {name: np.empty((1, draws, *x.shape), x.dtype) for name, x in traced.result[1].items()}
    for i in range(draws):
        for name, value in sites_at(rng.normal(loc, np.exp(log_scale))).items():
            kept[name][0, i] = value
    return SviRun(kept, elbo[:done], interrupted)
