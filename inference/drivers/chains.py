"""Moving Markov chains along a round at a time, in threads, and tallying their draws.

A round is as many steps of every chain as take about a second. Between two rounds all the chains
are equally long and nothing is half done, so that is when a run can be saved or stopped.
"""

import dataclasses
import functools
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, cast

import jax
import numpy as np
from jaxtyping import PyTree

from inference.backend.stopwatch import Stopwatch
from inference.backend.threads import Threads, cores
from inference.contracts import Arrays
from inference.drivers.sparse_mean import SparseMean

ROUND_SECONDS = 1.0  # which bounds the wait after Ctrl-C
ROUND_GROWTH = 4  # a round has at most this many times the steps of the one before it
STEPS_A_ROUND_ON_HOSTS = 10  # several hosts must keep in step, whatever their clocks say
STEPS_A_BATCH = 64  # whose draws are made together, if the states are tiny
BACKLOG_BYTES = 2**27  # of copied states that may wait to be tallied on a spare core


class Step(NamedTuple):
    """Where one transition of a chain ended."""

    state: PyTree
    log_density: float
    diverged: bool = False
    energy: float = math.nan  # the Hamiltonian, under NUTS


@dataclasses.dataclass
class Tally:
    """What is kept of a chain's draws: the `sums` of all, and as many `stored` as memory allows."""

    sums: dict[str, PyTree] = dataclasses.field(default_factory=dict)
    stored: list[Arrays] = dataclasses.field(default_factory=list)

    def add(self, values: Arrays, to_store: Arrays | None) -> None:
        """Add one draw's values to the sums, and store a draw if one is given."""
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
        """A sum as float64. One that was resumed from a large fit comes as float32."""
        return self.sums[name].astype(np.float64, copy=False)

    def means(self, draws: int) -> Arrays:
        """The sums divided by the number of draws, on the host."""
        return {
            name: (np.asarray(total) if isinstance(total, jax.Array) else total) / draws
            for name, total in self.sums.items()
        }


@dataclasses.dataclass
class Chain:
    """One chain so far. The lists have an entry for each step, warmup included."""

    state: PyTree
    log_density: list[float] = dataclasses.field(default_factory=list)
    diverged: list[bool] = dataclasses.field(default_factory=list)
    energy: list[float] = dataclasses.field(default_factory=list)
    tally: Tally = dataclasses.field(default_factory=Tally)

    @property
    def length(self) -> int:
        """The number of steps that it has made."""
        return len(self.log_density)

    def append(self, step: Step) -> None:
        self.state = step.state
        self.log_density.append(step.log_density)
        self.diverged.append(step.diverged)
        self.energy.append(step.energy)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Which steps of a chain give draws, and which draws are stored. Steps are numbered from 0."""

    warmup: int  # steps
    thin: int  # steps for each draw
    stride: int  # one draw in so many is stored; with 0, none is
    to_store: Callable[[Arrays], Arrays]  # from a draw of the parameters to what is stored of it

    def draws_in(self, steps: int) -> int:
        """How many draws the first `steps` steps give."""
        return max(steps - self.warmup, 0) // self.thin

    def is_draw(self, number: int) -> bool:
        return self.draws_in(number + 1) > self.draws_in(number)

    def is_stored(self, number: int) -> bool:
        return self.is_draw(number) and self.stride > 0 and self.draws_in(number) % self.stride == 0

    def by_draw(self, by_step: np.ndarray) -> np.ndarray:
        """Arrange (chain, step) values as (chain, draw, the steps that led to that draw)."""
        draws = self.draws_in(by_step.shape[1])
        kept = by_step[:, self.warmup : self.warmup + draws * self.thin]
        return kept.reshape(len(by_step), draws, self.thin)


class Kernel(Protocol):
    """What moves the chains: Gibbs sweeps, a search's sweeps, or NUTS iterations.

    A kernel that keeps a whole round on a GPU also has `whole_round(plan, numbers, index, chain)`,
    which makes and tallies those steps itself. One with tiny states, which no step overwrites, may
    have `draw_together(chain, numbers, states)`, which yields the results of `draw` for each.
    """

    @property
    def threaded_from(self) -> float:
        """Chains run in threads if a step takes more seconds than this. Infinity forbids it."""

    def steps(self, chain: int, numbers: range, state: PyTree) -> Iterator[Step]:
        """Make these steps of one chain. Each may overwrite the state of the one before."""

    def draw(self, chain: int, number: int, state: PyTree, stored: bool) -> tuple[Arrays, Arrays]:
        """What the state after this step adds to the means, and the draw, if it will be stored."""


class Round(NamedTuple):
    """The work of one round, summed over the chains. The seconds leave out the tallying."""

    steps: int
    seconds: float


class Rounds:
    """Takes chains up to a given length under one kernel, in rounds that it sizes as it goes."""

    def __init__(self, kernel: Kernel, plan: Plan, chains: list[Chain], until: int) -> None:
        self._kernel = kernel
        self._plan = plan
        self._chains = chains
        self._until = until
        self._next_size = 1
        self._seconds_a_step = math.inf

    @property
    def finished(self) -> bool:
        return self._chains[0].length >= self._until

    def advance(self, round_seconds: float = ROUND_SECONDS) -> Round:
        """Make one round, in place, and size the next one to take about `round_seconds`.

        Compiled code releases the interpreter, so threads help.
        """
        chains = self._chains
        numbers = range(chains[0].length, min(chains[0].length + self._next_size, self._until))
        threaded = self._seconds_a_step > self._kernel.threaded_from
        spare_core = threaded and len(chains) < cores()
        advance_one = functools.partial(self._advance_chain, numbers, spare_core)

        began = time.perf_counter()
        if threaded and len(chains) > 1:
            with Threads(min(cores(), len(chains))) as pool:
                seconds = sum(pool.map(advance_one, range(len(chains))))
        else:
            seconds = sum(map(advance_one, range(len(chains))))
        steps = len(numbers) * len(chains)
        self._seconds_a_step = (time.perf_counter() - began) / steps

        affordable = int(round_seconds / self._seconds_a_step / len(chains))
        self._next_size = max(1, min(ROUND_GROWTH * self._next_size, affordable))
        if jax.process_count() > 1:
            self._next_size = STEPS_A_ROUND_ON_HOSTS
        return Round(steps, seconds)

    def _advance_chain(self, numbers: range, spare_core: bool, index: int) -> float:
        """Make these steps of one chain, and return the seconds that the steps alone took.

        With a spare core, each draw is tallied there while the next step runs.
        """
        chain = self._chains[index]
        watch = Stopwatch()
        whole_round = getattr(self._kernel, "whole_round", None)
        if whole_round is not None:
            whole_round(self._plan, numbers, index, chain)
            return watch.lap()

        if getattr(self._kernel, "draw_together", None) is not None:
            return self._advance_in_batches(numbers, index)

        state_bytes = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(chain.state))
        longest_backlog = max(BACKLOG_BYTES // (state_bytes + 1), 1)
        backlog: deque[Future[None]] = deque()
        seconds = 0.0
        with Threads(1) as other_core:
            steps = self._kernel.steps(index, numbers, chain.state)
            for number, step in zip(numbers, steps, strict=True):
                seconds += watch.lap()
                chain.append(step)
                if not self._plan.is_draw(number):
                    continue
                if spare_core:
                    while len(backlog) >= longest_backlog:
                        backlog.popleft().result()
                    copy = jax.tree.map(np.array, step.state)  # the next step may overwrite it
                    backlog.append(other_core.submit(self._tally, index, number, copy))
                else:
                    self._tally(index, number, step.state)
                watch.lap()  # the time of tallying is not counted
        for tallied in backlog:
            tallied.result()  # which raises any error of the other thread
        return seconds

    def _advance_in_batches(self, numbers: range, index: int) -> float:
        """The same as `_advance_chain`, for a kernel that has `draw_together`."""
        chain, kernel = self._chains[index], cast(Any, self._kernel)
        steps = zip(numbers, kernel.steps(index, numbers, chain.state), strict=True)
        watch, seconds = Stopwatch(), 0.0
        while batch := dict(itertools.islice(steps, STEPS_A_BATCH)):
            seconds += watch.lap()
            for step in batch.values():
                chain.append(step)
            if draws := list(filter(self._plan.is_draw, batch)):
                results = kernel.draw_together(index, draws, [batch[n].state for n in draws])
                for number, (values, drawn) in zip(draws, results, strict=True):
                    stored = self._plan.is_stored(number)
                    chain.tally.add(values, self._plan.to_store(drawn) if stored else None)
            watch.lap()
        return seconds

    def _tally(self, index: int, number: int, state: PyTree) -> None:
        stored = self._plan.is_stored(number)
        values, drawn = self._kernel.draw(index, number, state, stored)
        self._chains[index].tally.add(values, self._plan.to_store(drawn) if stored else None)
