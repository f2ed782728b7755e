"""Uniform random numbers in bulk."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def key_words(key: Array | np.ndarray) -> Array:
    """The two numbers of a key of any type, whichever type JAX has been told to default to."""
    words: Any = key if key.dtype == jnp.uint32 else jax.random.key_data(key)  # NumPy stays NumPy
    return words[:2]


def threefry(key: Array) -> Array:
    """Any key as one of JAX's usual type."""
    return jax.random.wrap_key_data(key_words(key), impl="threefry2x32")


def folded(key: Array, number: Array | int) -> Array:
    return jax.random.fold_in(threefry(key), number)


def uniforms(key: Array, size: int, first: int = 0, *, float64: bool = False) -> Array:
    """`jax.random.uniform(key, (first + size,))[first:]`, bit for bit.

    On a CPU JAX makes a pass over memory for each stage of its Threefry-2x32 hash, which for
    millions of numbers costs half as much as a sweep. Written out, the stages fuse into one pass.
    And JAX's own float64 ones cannot be compiled inside a caller's 32-bit `jit`.
    """
    high, low = key_words(key)
    schedule = (high, low, high ^ low ^ jnp.uint32(_PARITY))
    left, right = jnp.full(size, high), lax.iota(jnp.uint32, size) + (low + first)
    for stage in range(1, 6):
        for by in _ROTATIONS[(stage - 1) % 2]:
            left += right
            right = ((right << by) | (right >> (32 - by))) ^ left
        left += schedule[stage % 3]
        right += schedule[(stage + 1) % 3] + stage
    if float64:
        return (left.astype(float) * 2.0**20 + (right >> 12)) * 2.0**-52
    return ((left ^ right) >> 9).astype(jnp.float32) * 2.0**-23
