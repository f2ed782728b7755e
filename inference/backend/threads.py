"""Sharing a CPU's cores among threads. Compiled code releases the interpreter, so threads help."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import jax

from inference.backend.compiling import ceil_div, default_device

T = TypeVar("T")
Item = TypeVar("Item")

# In a thread of a pool, its share of the cores.
_own_cores: ContextVar[int | None] = ContextVar("own_cores", default=None)


def cores() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Threads(ThreadPoolExecutor):
    """A pool whose threads share the cores evenly, and compute on the device that its maker would.

    `jax.default_device` holds for one thread alone, so a plain pool would go back to the GPU.
    """

    def __init__(self, n_threads: int) -> None:
        super().__init__(n_threads)
        self._cores_each = ceil_div(cores(), n_threads)

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        device = default_device()

        def in_thread() -> T:
            _own_cores.set(self._cores_each)
            with jax.default_device(device):
                return function(*args, **kwargs)

        return super().submit(in_thread)


def map_on_spare_cores(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Apply a function to each item, in as many threads as the calling thread has cores."""
    n_threads = min(len(items), _own_cores.get() or cores())
    if n_threads < 2:
        return [function(item) for item in items]
    with Threads(n_threads) as pool:
        return list(pool.map(function, items))
