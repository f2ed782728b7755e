"""The loop that runs any sampler: chains, threads, warmup, thinning and the tally of draws."""

import contextlib
import dataclasses
import functools
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from inference.backend.stopwatch import Stopwatch
from inference.contracts import Sampler

Arrays = dict[str, np.ndarray]
Sweeps = Callable[[Sequence[np.ndarray], Any], Iterator[tuple[Any, float]]]

ROUND_SECONDS = 2.0  # chains meet this often, which bounds the wait after Ctrl-C
THREADED_SWEEP_SECONDS = 3e-3  # shorter sweeps would only contend for the interpreter

INIT, STEP, DRAW = range(3)


def key_for(seed: int, chain: int, sweep: int, purpose: int) -> np.ndarray:
    """A JAX key that depends on nothing else, so neither threads nor a pause change a draw."""
    return np.random.SeedSequence(seed, spawn_key=(chain, sweep, purpose)).generate_state(2)


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclasses.dataclass
class Chain:
    """One chain so far. `sums` adds up every draw; `stored` has those that memory allows."""

    state: Any
    log_joint: list[float] = dataclasses.field(default_factory=list)
    sums: Arrays = dataclasses.field(default_factory=dict)
    stored: list[Arrays] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Which sweeps are draws, and which of those are stored (every `stride`-th; 0 for none)."""

    seed: int
    warmup: int
    thin: int
    stride: int
    to_store: Callable[[Mapping[str, Any]], Arrays]

    def draws_in(self, sweeps: int) -> int:
        """How many draws the first `sweeps` sweeps give."""
        return max(sweeps - self.warmup, 0) // self.thin


def start(sampler: Sampler, seed: int, n_chains: int) -> list[Chain]:
    """Chains in their first states."""
    return [Chain(sampler.init(key_for(seed, c, 0, INIT))) for c in range(n_chains)]


def _record(sampler: Sampler, plan: Plan, chain: Chain, c: int, sweep: int, state: Any) -> None:
    key, number = key_for(plan.seed, c, sweep, DRAW), plan.draws_in(sweep)
    store = plan.stride > 0 and number % plan.stride == 0
    # Conditional means have less Monte Carlo error than draws, where a sampler offers them.
    expectations = getattr(sampler, "expectations", None) if is_built_in(sampler) else None
    drawn = sampler.draw_parameters(key, state) if store or not expectations else {}
    for name, value in (expectations(state) if expectations else drawn).items():
        if name in chain.sums:
            chain.sums[name] += value
        else:
            chain.sums[name] = np.array(value, np.float64)
    if store:
        chain.stored.append(plan.to_store(drawn))


def _one_by_one(sampler: Sampler, keys: Sequence[np.ndarray], state: Any) -> Iterator[Any]:
    for key in keys:
        state = sampler.step(key, state)
        yield state, float(sampler.log_joint(state))


def is_built_in(sampler: Any) -> bool:
    """Whether this is one of the zoo's samplers as it comes, with no method replaced."""
    replaced = {"step", "log_joint", "draw_parameters"} & set(getattr(sampler, "__dict__", ()))
    return type(sampler).__module__.startswith("inference.") and not replaced


def sweeps_of(sampler: Any) -> Sweeps:
    """A function of (keys, state) that yields each sweep's state and log joint."""
    # The shortcut would pass over a `step` that a user has put in the place of the sampler's own.
    return sampler.sweeps if is_built_in(sampler) else functools.partial(_one_by_one, sampler)


def _advance(
    sampler: Sampler, sweeps: Sweeps, plan: Plan, chain: Chain, c: int, until: int, spare_core: bool
) -> float:
    """Take one chain to sweep `until`. Returns the seconds that the sweeps alone took.

    With a spare core, each draw is tallied there while the next sweep runs.
    """
    numbers = range(len(chain.log_joint), until)
    keys = [key_for(plan.seed, c, sweep, STEP) for sweep in numbers]
    watch, seconds = Stopwatch(), 0.0
    with ThreadPoolExecutor(1) as aside:
        tallying: list[Future[None]] = []
        for sweep, (state, log_joint) in zip(numbers, sweeps(keys, chain.state), strict=True):
            seconds += watch.lap()
            chain.state = state
            chain.log_joint.append(log_joint)
            if plan.draws_in(sweep + 1) > plan.draws_in(sweep):
                record = functools.partial(_record, sampler, plan, chain, c, sweep)
                if tallying:
                    tallying.pop().result()
                if spare_core:  # a copy, since the sweep writes over the state
                    tallying.append(aside.submit(record, jax.tree.map(np.array, state)))
                else:
                    record(state)
            watch.lap()
        if tallying:
            tallying.pop().result()
    return seconds


def _on_this_thread(jobs: list[Callable[[], float]]) -> list[float]:
    return [job() for job in jobs]


def _on_all_cores(jobs: list[Callable[[], float]]) -> list[float]:
    with ThreadPoolExecutor(cores()) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def run(
    sampler: Sampler,
    plan: Plan,
    chains: list[Chain],
    until: int,
    *,
    sweeps: Sweeps | None = None,
    on_progress: Callable[[int], Any] = lambda sweeps: None,
    on_timing: Callable[[float, int], Any] = lambda seconds, sweeps: None,
    threads: bool = True,
) -> None:
    """Advance the chains, in place, until each has made `until` sweeps.

    Compiled code releases the interpreter, so threads use all cores. Ctrl-C is held back until
    the end of a round, so that the chains are whole and equally long when it arrives.
    """
    advance = functools.partial(_advance, sampler, sweeps or sweeps_of(sampler), plan)
    round_size, per_sweep = 1, math.inf
    while (done := len(chains[0].log_joint)) < until:
        goal, began = min(done + round_size, until), time.perf_counter()
        threaded = threads and per_sweep > THREADED_SWEEP_SECONDS
        worth_it, spare = threaded and len(chains) > 1, threaded and len(chains) < cores()
        jobs: list[Any] = [
            functools.partial(advance, chain, c, goal, spare) for c, chain in enumerate(chains)
        ]
        with _interrupt_deferred():
            seconds = (_on_all_cores if worth_it else _on_this_thread)(jobs)
        made = (goal - done) * len(chains)
        per_sweep = (time.perf_counter() - began) / made
        round_size = max(1, min(16 * round_size, int(ROUND_SECONDS / per_sweep / len(chains))))
        if jax.process_count() > 1:  # hosts must keep in step, whatever their clocks say
            round_size = 1
        on_progress(made)
        on_timing(sum(seconds), made)


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Raise a first Ctrl-C only once the block is done. A second one is not held back."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(
        signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler)
    )
    try:
        yield
    finally:
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    if handler is signal.default_int_handler:
        raise KeyboardInterrupt
