"""Building blocks for serial loops that XLA compiles to tight machine code.

Two habits keep such a loop fast: index with unsigned integers, and never read an array's old
value after writing to it, since XLA then copies the whole array on every trip.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxpr_as_fun
from jax.typing import ArrayLike

T = TypeVar("T")

INDEX = jnp.uint32  # unsigned: no wrap-around code for negative indices


def get(array: Array, i: Any) -> Array:
    """`array[i]`."""
    return lax.dynamic_index_in_dim(array, i, 0, keepdims=False)


def put(array: Array, i: Any, value: ArrayLike) -> Array:
    """`array[i] = value`."""
    return lax.dynamic_update_index_in_dim(array, jnp.asarray(value, array.dtype), i, 0)


def add(array: Array, i: Any, value: ArrayLike) -> Array:
    """`array[i] += value`."""
    return put(array, i, get(array, i) + value)


def shift(table: Array, row: Any, column: Any, value: ArrayLike) -> Array:
    """`table[row, column] += value`."""
    cell = lax.dynamic_slice(table, (row, column), (1, 1))
    return lax.dynamic_update_slice(table, cell + value, (row, column))


def when(condition: Array, update: Callable[[T], T], value: T) -> T:
    """`update(value) if condition else value`, in place: `lax.cond` would copy the arrays."""
    return lax.while_loop(
        lambda s: s[0], lambda s: (jnp.bool_(False), update(s[1])), (condition, value)
    )[1]


def one_kernel(loop: Callable[..., T], *changing: Any) -> T:
    """`loop(*changing)`, compiled on a CPU as a single function.

    XLA does this unasked only for loops that touch few bytes, and otherwise dispatches each
    operation on its own, ten times slower. The loop may not scatter, sort or draw random numbers.
    It is passed the arrays that it updates, none of them empty, and closes over the rest.
    """
    if jax.default_backend() != "cpu":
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
