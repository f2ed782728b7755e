"""The loop that runs any Markov chain: threads, warmup, thinning, the tally of draws, Ctrl-C."""

import contextlib
import dataclasses
import functools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import PyTree

from inference.backend.devices import cores
from inference.backend.stopwatch import Stopwatch
from inference.contracts import Arrays
from inference.drivers.sparse_mean import SparseMean

ROUND_SECONDS = 2.0  # chains meet this often, which bounds the wait after Ctrl-C
BACKLOG_BYTES = 2**27  # of states that wait to be tallied, since a stored draw takes a while
ROUND_GROWTH, ROUND_ON_HOSTS = 4, 10


class Step(NamedTuple):
    """Where one transition ended."""

    state: PyTree
    log_density: float
    diverged: bool = False
    energy: float = math.nan  # the Hamiltonian


class Kernel(Protocol):
    """What moves the chains: Gibbs sweeps or NUTS iterations.

    One with a `whole_round(plan, numbers, c, chain)` makes and tallies those steps itself.
    """

    @property
    def threaded_from(self) -> float:
        """The seconds that a step must take for threads to pay; infinite if they are not safe."""

    def steps(self, chain: int, numbers: range, state: PyTree) -> Iterator[Step]:
        """These steps of one chain. Each may use up the state of the one before."""

    def draw(self, chain: int, number: int, state: PyTree, stored: bool) -> tuple[Arrays, Arrays]:
        """What the state after this step adds to the means, and the draw, if it will be stored."""


@dataclasses.dataclass
class Tally:
    """`sums` adds up every draw; `stored` has those that memory allows."""

    sums: dict[str, PyTree] = dataclasses.field(default_factory=dict)
    stored: list[Arrays] = dataclasses.field(default_factory=list)

    def add(self, values: Arrays, to_store: Arrays | None) -> None:
        for name, value in values.items():
            if isinstance(value, SparseMean):
                self.sums[name] = value + self.sums[name] if name in self.sums else value
            elif name in self.sums:
                self.sums[name] = self.in_double_precision(name)
                self.sums[name] += value
            else:
                self.sums[name] = np.array(value, np.float64)
        if to_store is not None:
            self.stored.append(to_store)

    def in_double_precision(self, name: str) -> PyTree:
        """A sum that is fit to add to. One that was resumed from a large fit comes as float32."""
        return self.sums[name].astype(np.float64, copy=False)

    def means(self, draws: int) -> Arrays:
        sums = {n: np.asarray(x) if isinstance(x, jax.Array) else x for n, x in self.sums.items()}
        return {name: total / draws for name, total in sums.items()}


@dataclasses.dataclass
class Chain:
    """One chain so far. The lists have an entry for each step, warmup included."""

    state: PyTree
    log_density: list[float] = dataclasses.field(default_factory=list)
    diverged: list[bool] = dataclasses.field(default_factory=list)
    tally: Tally = dataclasses.field(default_factory=Tally)
    energy: list[float] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Which steps are draws, and which of those are stored (every `stride`-th; 0 for none)."""

    warmup: int
    thin: int
    stride: int
    to_store: Callable[[Arrays], Arrays]

    def draws_in(self, steps: int) -> int:
        """How many draws the first `steps` steps give."""
        return max(steps - self.warmup, 0) // self.thin

    def is_draw(self, number: int) -> bool:
        return self.draws_in(number + 1) > self.draws_in(number)

    def is_stored(self, number: int) -> bool:
        return self.is_draw(number) and self.stride > 0 and not self.draws_in(number) % self.stride

    def by_draw(self, by_step: np.ndarray) -> np.ndarray:
        """(chain, step) values as (chain, draw, the steps that led to it)."""
        draws = self.draws_in(by_step.shape[1])
        kept = by_step[:, self.warmup : self.warmup + draws * self.thin]
        return kept.reshape(len(by_step), draws, self.thin)


def run(
    kernel: Kernel,
    plan: Plan,
    chains: list[Chain],
    until: int,
    *,
    on_progress: Callable[[int], object] = lambda steps: None,
    on_timing: Callable[[float, int], object] = lambda seconds, steps: None,
) -> None:
    """Advance the chains, in place, until each has made `until` steps.

    Compiled code releases the interpreter, so threads use all cores. Ctrl-C is held back until
    the end of a round, so that the chains are whole and equally long when it arrives.
    """
    round_size, per_step = 1, math.inf
    while (done := len(chains[0].log_density)) < until:
        goal, began = min(done + round_size, until), time.perf_counter()
        threaded = per_step > kernel.threaded_from
        advance = functools.partial(
            _advance, kernel, plan, range(done, goal), threaded and len(chains) < cores()
        )
        with _interrupt_deferred(), ThreadPoolExecutor(cores()) as pool:
            each = pool.map if threaded and len(chains) > 1 else map
            seconds = sum(each(advance, range(len(chains)), chains))
        made = (goal - done) * len(chains)
        per_step = (time.perf_counter() - began) / made
        affordable = int(ROUND_SECONDS / per_step / len(chains))
        round_size = max(1, min(ROUND_GROWTH * round_size, affordable))
        if jax.process_count() > 1:  # hosts must keep in step, whatever their clocks say
            round_size = ROUND_ON_HOSTS
        on_progress(made)
        on_timing(seconds, made)


def stop_reason(work: Callable[[], object], chains: list[Chain]) -> str:
    """Do the work on these chains: "finished", or "interrupted" if Ctrl-C left them whole."""
    try:
        work()
    except KeyboardInterrupt:
        if len({len(chain.log_density) for chain in chains}) > 1:
            raise  # a second Ctrl-C cut a round short
        return "interrupted"
    return "finished"


def _advance(
    kernel: Kernel, plan: Plan, numbers: range, spare_core: bool, c: int, chain: Chain
) -> float:
    """Make these steps of one chain, and return the seconds that the steps alone took.

    With a spare core, each draw is tallied there while the next step runs.
    """

    def record(number: int, state: PyTree) -> None:
        stored = plan.is_stored(number)
        values, drawn = kernel.draw(c, number, state, stored)
        chain.tally.add(values, plan.to_store(drawn) if stored else None)

    watch, seconds = Stopwatch(), 0.0
    if whole_round := getattr(kernel, "whole_round", None):
        whole_round(plan, numbers, c, chain)
        return watch.lap()
    tallying: list[Future[None]] = []
    state_bytes = sum(getattr(x, "nbytes", 0) for x in jax.tree.leaves(chain.state))
    backlog = max(BACKLOG_BYTES // (state_bytes + 1), 1)
    with ThreadPoolExecutor(1) as aside:
        for number, step in zip(numbers, kernel.steps(c, numbers, chain.state), strict=True):
            seconds += watch.lap()
            chain.state = step.state
            chain.log_density.append(step.log_density)
            chain.diverged.append(step.diverged)
            chain.energy.append(step.energy)
            if plan.is_draw(number):
                while len(tallying) >= backlog:
                    tallying.pop(0).result()
                if spare_core:  # a copy, since the next step may write over the state
                    copy = jax.tree.map(np.array, step.state)
                    tallying.append(aside.submit(record, number, copy))
                else:
                    record(number, step.state)
                watch.lap()
    for waiting in tallying:
        waiting.result()
    return seconds


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Raise a first Ctrl-C only once the block is done. A second one is not held back.

    So too for SIGTERM, where a program has given it Ctrl-C's handler.
    """
    usual, arrived = signal.default_int_handler, []
    held = [
        number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) is usual
    ]
    if threading.current_thread() is not threading.main_thread():
        held = []

    def note(number: int, frame: object) -> None:
        arrived.append(number)
        signal.signal(number, usual)

    for number in held:
        signal.signal(number, note)
    try:
        yield
    finally:
        for number in held:
            signal.signal(number, usual)
    if arrived:
        raise KeyboardInterrupt
