"""The loop helpers give what plain array code gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from inference.backend.loops import INDEX, add, get, one_kernel


@pytest.mark.parametrize("size", [1, 3])
def test_a_kernel_counts_even_if_the_compiler_finds_its_indices_needless(size):
    @jax.jit
    def tally(items):
        def count(i, counts):
            return add(counts, get(items, i), 1)

        def loop(counts):
            return lax.fori_loop(INDEX(0), INDEX(items.size), count, counts)

        return one_kernel(loop, jnp.zeros(size, jnp.int32))

    items = np.arange(7, dtype=np.uint32) % size
    np.testing.assert_array_equal(tally(items), np.bincount(items))
