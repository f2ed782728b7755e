"""Compiling functions that run NumPyro programs, in float64.

A function is traced once, under a lock, because NumPyro's handlers are not thread-safe. The arrays
that it closes over, such as a corpus, then become arguments. So XLA spends no time folding them as
constants, and programs that differ only in their data share compiled code.
"""

import functools
import hashlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from inference.backend.compiling import effort_options, lock, remembered

Program = Callable[[], object]  # A NumPyro model that takes no arguments.


class Traced(NamedTuple):
    """A traced function, split from the arrays that it closed over."""

    apply: Callable[..., PyTree]  # Call it as `apply(constants, *args)`.
    constants: list[Array]  # The arrays that the function closed over.
    lowered: jax.stages.Lowered  # `apply`, ready to be compiled.
    fingerprint: Hashable  # Equal for two functions that can share compiled code.
    result: PyTree  # The shapes and types of what the function returns.

    def compile(
        self, name: str, function: Callable[..., PyTree], *args: PyTree
    ) -> Callable[..., PyTree]:
        """Compile `function(traced_function, *args)`, and return it as a function of the `args`.

        Compiled code is reused by `name`, so one name must always mean one function and one set
        of shapes.
        """
        apply = self.apply

        def with_constants(constants: list[Array], *arguments: PyTree) -> PyTree:
            return function(functools.partial(apply, constants), *arguments)

        jitted = jax.jit(with_constants, compiler_options=effort_options((self.constants, args)))
        return self.bind_constants(name, lambda: jitted.lower(self.constants, *args).compile())

    def bind_constants(
        self, name: str, build: Callable[[], jax.stages.Compiled]
    ) -> Callable[..., PyTree]:
        """Wrap the code that `build` compiles, so that it is given the constants and returns NumPy.

        `build` is called only if no code with this name and fingerprint is in the cache.
        """
        executable = remembered((name, self.fingerprint), build)
        constants = self.constants

        def call(*arguments: PyTree) -> PyTree:
            with jax.enable_x64(True):  # The setting is per thread, and any thread may call this.
                return jax.tree.map(np.asarray, executable(constants, *arguments))

        return call


def trace_function(function: Callable[..., PyTree], *args: PyTree) -> Traced:
    """Trace a function for arguments like these, and split off the arrays that it closes over."""
    # `partial` makes a new function object, or JAX would reuse a trace whose data have changed.
    with lock:
        closed, result = jax.make_jaxpr(functools.partial(function), return_shape=True)(*args)
    jaxpr = closed.jaxpr
    result_structure = jax.tree.structure(result)

    def apply(constants: list[Array], *arguments: PyTree) -> PyTree:
        leaves = jax.core.eval_jaxpr(jaxpr, constants, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(result_structure, leaves)

    constants = jax.device_put(list(closed.consts))
    lowered = jax.jit(apply, keep_unused=True).lower(constants, *args)
    digest = hashlib.sha256(lowered.as_text().encode()).digest()
    fingerprint = (digest, jax.tree.structure(args), result_structure)
    return Traced(apply, constants, lowered, fingerprint, result)


def jit_with_constants(
    function: Callable[..., PyTree], *example_args: PyTree, runs_often: bool = True
) -> Callable[..., PyTree]:
    """Compile a function in float64 for arguments like these. It then returns NumPy arrays.

    Arrays that it closes over are passed as arguments, so a whole corpus is no burden to XLA.
    A small function that does not run often is compiled in haste.
    """
    with jax.enable_x64(True):
        traced = trace_function(function, *example_args)
        options = effort_options((traced.constants, example_args, traced.result), runs_often)
        return traced.bind_constants(
            f"call with {options}", lambda: traced.lowered.compile(options)
        )
