"""JAX's random keys, and uniform random numbers in bulk."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The constants of the Threefry-2x32 hash. Its five stages use the two sets of rotations by turns.
_ROTATION_BITS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


def key_words(key: Array | np.ndarray) -> Array:
    """The first two 32-bit numbers of a key, whichever type of key JAX has been told to use.

    A key that is already an array of such numbers keeps its kind, so a NumPy array stays one.
    """
    words: Any = key if key.dtype == jnp.uint32 else jax.random.key_data(key)
    return words[:2]


def threefry(key: Array) -> Array:
    """Convert a key of any type to JAX's usual type, Threefry."""
    return jax.random.wrap_key_data(key_words(key), impl="threefry2x32")


def folded(key: Array, number: Array | int) -> Array:
    """Derive an independent key from a key of any type and a number, by `jax.random.fold_in`."""
    return jax.random.fold_in(threefry(key), number)


def uniforms(key: Array, size: int, first: int | np.uint32 = 0, *, float64: bool = False) -> Array:
    """Draw the same numbers as `jax.random.uniform(key, (first + size,))[first:]`, bit for bit.

    On a CPU, JAX makes a pass over memory for each stage of its Threefry-2x32 hash, which for
    millions of numbers costs half as much as a sweep. Written out, the stages fuse into one pass.
    Also, JAX's own float64 uniforms cannot be compiled inside a caller's 32-bit `jit`.
    """
    high, low = key_words(key)
    key_schedule = (high, low, high ^ low ^ jnp.uint32(_KEY_PARITY))
    left = jnp.full(size, high)
    right = lax.iota(jnp.uint32, size) + (low + first)
    for stage in range(1, 6):
        for bits in _ROTATION_BITS[(stage - 1) % 2]:
            left += right
            right = ((right << bits) | (right >> (32 - bits))) ^ left
        left += key_schedule[stage % 3]
        right += key_schedule[(stage + 1) % 3] + stage

    # The random bits become a fraction of 52 binary digits in float64, and of 23 in float32.
    if float64:
        return (left.astype(float) * 2.0**20 + (right >> 12)) * 2.0**-52
    return ((left ^ right) >> 9).astype(jnp.float32) * 2.0**-23
