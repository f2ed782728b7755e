"""The one distribution that the stories need and NumPyro lacks."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints


class CategoricalGiven(Distribution):
    """`Categorical(table[given])`, without building that tokens x outcomes array.

    `table[i, j]` is P(j | i), and `given` holds an i for each token.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    has_enumerate_support = True
    pytree_data_fields = ("table", "given")

    def __init__(self, table: ArrayLike, given: ArrayLike) -> None:
        self.table, self.given = jnp.asarray(table), jnp.asarray(given)
        super().__init__(batch_shape=self.given.shape)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.table.shape[1] - 1)

    def log_prob(self, value: ArrayLike) -> Array:
        # JAX would answer an index that is out of range from the nearest entry.
        possible = jnp.logical_and(value >= 0, value < self.table.shape[1])  # type: ignore[operator]
        return jnp.where(possible, jnp.log(self.table[self.given, value]), -jnp.inf)

    def enumerate_support(self, expand: bool = True) -> Array:
        values = jnp.arange(self.table.shape[1]).reshape(-1, *(1 for _ in self.batch_shape))
        return jnp.broadcast_to(values, (len(values), *self.batch_shape)) if expand else values

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Invert each token's cumulative distribution by bisection."""
        cumulative, outcomes = self.table.cumsum(1), self.table.shape[1]
        shape = sample_shape + self.batch_shape
        target = (1 - jax.random.uniform(key, shape)) * cumulative[self.given, -1]

        def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high) // 2
            short = cumulative[self.given, middle] < target
            return jnp.where(short, middle + 1, low), jnp.where(short, high, middle)

        bounds = jnp.zeros(shape, int), jnp.full(shape, outcomes - 1)
        return lax.fori_loop(0, outcomes.bit_length(), halve, bounds)[1]
