"""Compiling functions in float64, and calling them in pieces short enough to interrupt.

A program is traced on the calling thread, because NumPyro's handlers are not thread-safe. Its data
then become arguments: XLA does not fold them, and programs of one shape share compiled code.
"""

import functools
import hashlib
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from inference.backend.compiling import remembered

Program = Callable[[], Any]
Progress = Callable[[int], Any] | None
Arrays = dict[str, np.ndarray]

_SECONDS_PER_CALL = 0.5  # compiled code cannot be interrupted, so it runs in short calls


class Traced(NamedTuple):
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


def trace_function(function: Callable[..., Any], *args: Any) -> Traced:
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
    return Traced(apply, constants, (digest, jax.tree.structure(args), tree), result)


def jit_with_constants(function: Callable[..., Any], *example_args: Any) -> Callable[..., Any]:
    """`function` compiled in float64 for arguments like these. It returns NumPy arrays.

    Arrays that it closes over are passed as arguments, so a whole corpus is no burden to XLA.
    """
    with jax.enable_x64(True):
        traced = trace_function(function, *example_args)
        return traced.compile("call", lambda apply, *args: apply(*args), *example_args)


def next_count(count: int, started: float, most: int) -> int:
    """How many iterations the next compiled call can do without keeping Ctrl-C waiting."""
    affordable = count * _SECONDS_PER_CALL / (time.perf_counter() - started)
    return max(1, min(most, 4 * count, int(affordable)))


def require(**bounds: tuple[int, int]) -> None:
    for name, (value, least) in bounds.items():
        if value < least:
            raise ValueError(f"{name} must be at least {least}, not {value}.")
