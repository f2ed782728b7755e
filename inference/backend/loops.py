"""Building blocks for serial loops that XLA compiles to tight machine code.

Wrap such a loop in `one_kernel`. Inside it, use `get`, `cell`, `put`, `add` and `shift` in place of
indexing, and `when` in place of `if`. JAX's arrays are immutable, so the functions that write
return a new array, which XLA makes by updating the old one in place.

Two habits keep the loop fast: index with unsigned integers, and never read an array's old
value after writing to it, since XLA then copies the whole array on every iteration.
"""

import functools
import sys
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

# Indices are unsigned, so that XLA adds no code to wrap negative ones around.
INDEX = jnp.uint32

# The newest release for each Python that `make bench-jax` has timed.
GOOD_JAX = "0.12.2" if sys.version_info >= (3, 12) else "0.10.2"

# Whether XLA has its newer way of generating code for loops on a CPU.
NEW_CODE_GENERATOR = jax.__version_info__ >= (0, 12, 2)

# An array of this size is accessed in a separate call. It is a quarter of the 256 KiB at which XLA
# counts an operation as heavy, since XLA adds up all the arrays of an operation.
LARGE_BYTES = 2**16


def in_separate_call(access: Callable[..., Array], *arrays: Array) -> Array:
    """Compute `access(*arrays)`, in a call that XLA may not inline if one of the arrays is large.

    From JAX 0.12.2, a loop is not made one kernel if two of its operations could run at once and
    each has 256 KiB of arrays, however few entries it reads. Calls do not count as such
    operations. They cost nothing themselves, but no work is fused across one.
    """
    is_large = any(array.size * array.dtype.itemsize >= LARGE_BYTES for array in arrays)
    if is_large and NEW_CODE_GENERATOR and not devices.accelerated():
        return set_xla_metadata(jax.jit(access)(*arrays), inlineable="false")
    return access(*arrays)


def get(array: Array, i: ArrayLike, then: Callable[[Array], Array] = lambda entry: entry) -> Array:
    """Read `array[i]`, or compute `then(array[i])`, which reads a row in place with no copy."""

    def read(array: Array) -> Array:
        return then(lax.dynamic_index_in_dim(array, i, keepdims=False))

    return in_separate_call(read, array)


def cell(table: Array, row: ArrayLike, column: ArrayLike) -> Array:
    """Read `table[row, column]`."""

    def read(table: Array) -> Array:
        return lax.dynamic_slice(table, (row, column), (1, 1))[0, 0]

    return in_separate_call(read, table)


def put(array: Array, i: ArrayLike, value: ArrayLike) -> Array:
    """Return the array after `array[i] = value`."""
    value = jnp.asarray(value, array.dtype)

    def write(array: Array) -> Array:
        return lax.dynamic_update_index_in_dim(array, value, i, 0)

    return in_separate_call(write, array)


def _increase(position: tuple[ArrayLike, ...], value: ArrayLike, array: Array) -> Array:
    entry = lax.dynamic_slice(array, position, (1,) * array.ndim)
    return lax.dynamic_update_slice(array, (entry + value).astype(array.dtype), position)


def add(vector: Array, i: ArrayLike, value: ArrayLike) -> Array:
    """Return the vector after `vector[i] += value`."""
    return in_separate_call(functools.partial(_increase, (i,), value), vector)


def shift(table: Array, row: ArrayLike, column: ArrayLike, value: ArrayLike) -> Array:
    """Return the table after `table[row, column] += value`."""
    return in_separate_call(functools.partial(_increase, (row, column), value), table)


def computed_once(arrays: T) -> T:
    """The same arrays, kept in memory. XLA might otherwise compute them anew at each read."""
    return lax.optimization_barrier(arrays)


def when(condition: Array, update: Callable[[T], T], value: T) -> T:
    """Return `update(value)` if the condition holds, and otherwise `value`.

    This is a loop that runs once or never, and so works in place. `lax.cond` would copy the arrays.
    """

    def is_pending(carry: tuple[Array, T]) -> Array:
        return carry[0]

    def update_and_stop(carry: tuple[Array, T]) -> tuple[Array, T]:
        return jnp.bool_(False), update(carry[1])

    _, value = lax.while_loop(is_pending, update_and_stop, (condition, value))
    return value


def one_kernel(loop: Callable[..., T], *changing: PyTree) -> T:
    """Compute `loop(*changing)`, compiled on a CPU as one function of machine code: a kernel.

    XLA does this unasked only for loops that touch few bytes, and otherwise dispatches each
    operation on its own, ten times slower. The loop may not scatter, sort or draw random numbers.
    It is passed only arrays that it uses, none of them empty, and closes over those that it does
    not update.
    """
    if devices.accelerated():
        return loop(*changing)
    traced, result_shapes = jax.make_jaxpr(loop, return_shape=True)(*changing)

    def kernel(*leaves: Array) -> tuple[list[Array], list[Array]]:
        # JAX 0.10 aborts the process if a kernel has an input that it never reads, which happens
        # to the indices into an axis of length 1. So one entry of each input is read and returned.
        dummy_reads = [jnp.ravel(array)[0] for array in traced.consts if jnp.size(array)]
        return jaxpr_as_fun(traced)(*leaves), dummy_reads

    (first, *others), dummy_reads = jax.jit(kernel)(*jax.tree.leaves(changing))
    # The attributes land on the call that made the value, so marking one output is enough.
    first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
    # Without the barrier, JAX would drop the dummy reads as unused.
    first, _ = lax.optimization_barrier((first, dummy_reads))
    return jax.tree.unflatten(jax.tree.structure(result_shapes), [first, *others])
