"""Building blocks for serial loops that XLA compiles to tight machine code.

Two habits keep such a loop fast: index with unsigned integers, and never read an array's old
value after writing to it, since XLA then copies the whole array on every trip.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxpr_as_fun
from jax.typing import ArrayLike
from jaxtyping import PyTree

from inference.backend import devices

T = TypeVar("T")

INDEX = jnp.uint32  # unsigned: no wrap-around code for negative indices

NEW_CODE_GENERATOR = jax.__version_info__ >= (0, 12, 2)  # of XLA, for loops on a CPU
LARGE_BYTES = 2**16  # a quarter of what XLA calls heavy, since it adds up an operation's arrays


def apart(access: Callable[..., Array], *arrays: Array) -> Array:
    """`access(*arrays)`, as a call of its own if an array is large.

    From JAX 0.12.2, a loop is not made one kernel if two of its operations could run at once and
    each has 256 KiB of arrays, however few entries it reads. Calls do not count as such
    operations. They cost nothing themselves, but no work is fused across one.
    """
    large = any(array.size * array.dtype.itemsize >= LARGE_BYTES for array in arrays)
    if not (large and NEW_CODE_GENERATOR and not devices.accelerated()):
        return access(*arrays)
    return set_xla_metadata(jax.jit(access)(*arrays), inlineable="false")


def get(array: Array, i: ArrayLike, then: Callable[[Array], Array] = lambda entry: entry) -> Array:
    """`then(array[i])`. Work that is passed as `then` reads a row in place, with no copy."""
    return apart(lambda array: then(lax.dynamic_index_in_dim(array, i, keepdims=False)), array)


def cell(table: Array, row: ArrayLike, column: ArrayLike) -> Array:
    """`table[row, column]`."""
    return apart(lambda table: lax.dynamic_slice(table, (row, column), (1, 1))[0, 0], table)


def put(array: Array, i: ArrayLike, value: ArrayLike) -> Array:
    """`array[i] = value`."""
    value = jnp.asarray(value, array.dtype)
    return apart(lambda array: lax.dynamic_update_index_in_dim(array, value, i, 0), array)


def _increase(at: tuple[ArrayLike, ...], value: ArrayLike, array: Array) -> Array:
    entry = lax.dynamic_slice(array, at, (1,) * array.ndim)
    return lax.dynamic_update_slice(array, (entry + value).astype(array.dtype), at)


def add(vector: Array, i: ArrayLike, value: ArrayLike) -> Array:
    """`vector[i] += value`."""
    return apart(functools.partial(_increase, (i,), value), vector)


def shift(table: Array, row: ArrayLike, column: ArrayLike, value: ArrayLike) -> Array:
    """`table[row, column] += value`."""
    return apart(functools.partial(_increase, (row, column), value), table)


def when(condition: Array, update: Callable[[T], T], value: T) -> T:
    """`update(value) if condition else value`, in place: `lax.cond` would copy the arrays."""
    return lax.while_loop(
        lambda s: s[0], lambda s: (jnp.bool_(False), update(s[1])), (condition, value)
    )[1]


def one_kernel(loop: Callable[..., T], *changing: PyTree) -> T:
    """`loop(*changing)`, compiled on a CPU as a single function.

    XLA does this unasked only for loops that touch few bytes, and otherwise dispatches each
    operation on its own, ten times slower. The loop may not scatter, sort or draw random numbers.
    It is passed the arrays that it updates, none of them empty, and closes over the rest.
    """
    if devices.accelerated():
        return loop(*changing)
    traced, shapes = jax.make_jaxpr(loop, return_shape=True)(*changing)

    def kernel(*leaves: Array) -> tuple[list[Array], list[Array]]:
        # JAX 0.10 aborts the process if a kernel has an input that it never reads, as the indices
        # into an axis of length 1 become. So one entry of each input is read and returned.
        witnesses = [jnp.ravel(x)[0] for x in traced.consts if jnp.size(x)]
        return jaxpr_as_fun(traced)(*leaves), witnesses

    (first, *others), witnesses = jax.jit(kernel)(*jax.tree.leaves(changing))
    # The attributes land on the call that made the value, so marking one output is enough.
    first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
    first, _ = lax.optimization_barrier((first, witnesses))  # or JAX would drop the witnesses
    return jax.tree.unflatten(jax.tree.structure(shapes), [first, *others])
