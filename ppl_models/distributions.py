"""The one distribution that the stories need and NumPyro lacks."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints


class CategoricalGiven(Distribution):
    """A NumPyro distribution equal to `Categorical(table[given])`, but with far less memory.

    `table[given]` has a row for each token and a column for each outcome, which is too large for a
    real corpus and vocabulary. This distribution never builds it.

    Parameters
    ----------
    table : array of shape (conditions, outcomes)
        Conditional probabilities: `table[i, j]` is P(j | i).
    given : array of int
        The row i for each token. Its shape is the distribution's batch shape.

    Examples
    --------
    >>> import jax
    >>> import numpy as np
    >>> from ppl_models import CategoricalGiven
    >>> topic_word = np.array([[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])
    >>> z = np.array([0, 1, 1, 0])
    >>> CategoricalGiven(topic_word, z).sample(jax.random.key(0)).tolist()
    [0, 2, 2, 0]
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    has_enumerate_support = True
    pytree_data_fields = ("table", "given")

    def __init__(self, table: ArrayLike, given: ArrayLike) -> None:
        self.table = jnp.asarray(table)
        self.given = jnp.asarray(given)
        super().__init__(batch_shape=self.given.shape)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        """The outcomes, which are the column numbers of the table."""
        return constraints.integer_interval(0, self.table.shape[1] - 1)

    def log_prob(self, value: ArrayLike) -> Array:
        """Compute the log probability of each token's outcome.

        Parameters
        ----------
        value : array of int
            The outcomes. They are broadcast against `given`.

        Returns
        -------
        jax.Array
            `log(table[given, value])`, or minus infinity for an outcome that is out of range.
        """
        # Without this check, JAX would read the nearest entry for an index that is out of range.
        possible = jnp.logical_and(value >= 0, value < self.table.shape[1])  # type: ignore[operator]
        return jnp.where(possible, jnp.log(self.table[self.given, value]), -jnp.inf)

    def enumerate_support(self, expand: bool = True) -> Array:
        """List every outcome, so that NumPyro can sum over them.

        Parameters
        ----------
        expand : bool, default=True
            Whether to broadcast the outcomes to the batch shape. If not, those axes have length 1.

        Returns
        -------
        jax.Array
            The outcomes along the first axis, followed by the batch's axes.
        """
        values = jnp.arange(self.table.shape[1]).reshape(-1, *(1 for _ in self.batch_shape))
        if expand:
            return jnp.broadcast_to(values, (len(values), *self.batch_shape))
        return values

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw an outcome for each token, by a binary search of its cumulative distribution.

        Parameters
        ----------
        key : jax.Array
            A JAX random key.
        sample_shape : tuple of int, default=()
            The shape of the independent draws to make for each token.

        Returns
        -------
        jax.Array of int
            The outcomes, with the shape `sample_shape + given.shape`.
        """
        cumulative = self.table.cumsum(1)
        n_outcomes = self.table.shape[1]
        shape = sample_shape + self.batch_shape
        # The target is above 0, so an outcome with no probability is never drawn.
        target = (1 - jax.random.uniform(key, shape)) * cumulative[self.given, -1]

        def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high) // 2
            too_low = cumulative[self.given, middle] < target
            return jnp.where(too_low, middle + 1, low), jnp.where(too_low, high, middle)

        bounds = jnp.zeros(shape, int), jnp.full(shape, n_outcomes - 1)
        _, outcome = lax.fori_loop(0, n_outcomes.bit_length(), halve, bounds)
        return outcome
