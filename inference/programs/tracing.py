"""Compiling functions in float64.

A program is traced once, under a lock, because NumPyro's handlers are not thread-safe. Its data
then become arguments: XLA does not fold them, and programs of one shape share compiled code.
"""

import functools
import hashlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from inference.backend.compiling import lock, remembered

Program = Callable[[], object]


class Traced(NamedTuple):
    """A function split from the arrays it closed over: call `apply(constants, *args)`."""

    apply: Callable[..., PyTree]
    constants: list[Array]
    lowered: jax.stages.Lowered
    fingerprint: Hashable
    result: PyTree  # shapes and types

    def compile(
        self, name: str, function: Callable[..., PyTree], *args: PyTree
    ) -> Callable[..., PyTree]:
        """Compile `function(apply, *args)`. The name must settle the function and its shapes."""
        apply, constants = self.apply, self.constants
        jitted = jax.jit(lambda c, *inner: function(functools.partial(apply, c), *inner))
        return self.bound(name, lambda: jitted.lower(constants, *args).compile())

    def bound(self, name: str, build: Callable[[], jax.stages.Compiled]) -> Callable[..., PyTree]:
        """What `build` compiles, as a function of NumPy arrays with the constants filled in."""
        executable, constants = remembered((name, self.fingerprint), build), self.constants

        def call(*inner: PyTree) -> PyTree:
            with jax.enable_x64(True):  # the setting belongs to one thread
                return jax.tree.map(np.asarray, executable(constants, *inner))

        return call


def trace_function(function: Callable[..., PyTree], *args: PyTree) -> Traced:
    # A new function object, since JAX would otherwise reuse a trace whose data have changed.
    with lock:
        closed, result = jax.make_jaxpr(functools.partial(function), return_shape=True)(*args)
    jaxpr, tree = closed.jaxpr, jax.tree.structure(result)

    def apply(constants: list[Array], *inner: PyTree) -> PyTree:
        return jax.tree.unflatten(
            tree, jax.core.eval_jaxpr(jaxpr, constants, *jax.tree.leaves(inner))
        )

    constants = jax.device_put(list(closed.consts))
    lowered = jax.jit(apply, keep_unused=True).lower(constants, *args)
    digest = hashlib.sha256(lowered.as_text().encode()).digest()
    return Traced(apply, constants, lowered, (digest, jax.tree.structure(args), tree), result)


def jit_with_constants(
    function: Callable[..., PyTree], *example_args: PyTree
) -> Callable[..., PyTree]:
    """`function` compiled in float64 for arguments like these. It returns NumPy arrays.

    Arrays that it closes over are passed as arguments, so a whole corpus is no burden to XLA.
    """
    with jax.enable_x64(True):
        traced = trace_function(function, *example_args)
        return traced.bound("call", traced.lowered.compile)
