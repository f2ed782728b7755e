"""The sampler for a GPU, or for several devices. A fit by it stays on them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from inference.backend.compiling import compiled
from inference.contracts import Arrays, Key
from inference.dirichlet.sampler import Program
from inference.topics.kernels import parallel
from inference.topics.problem import Topics
from inference.topics.sampler import TopicSampler, scored_step
from inference.topics.state import Sizes, State, concentrations, count, counts, extras, reported


def _values(
    of_dirichlets: Callable, inputs: PyTree, state: State, *, sizes: Sizes, **_: object
) -> tuple[dict[str, Array], dict[str, Array]]:
    parameters = of_dirichlets(concentrations(inputs[1], state, sizes))
    return reported(parameters, sizes), extras(state, sizes)


class ParallelSampler(TopicSampler):
    """Draws every token at once. The posterior is the same."""

    kernel = parallel
    order = ("z", "y")  # given the parameters, the order of the tokens makes no difference
    warmup_factor = 3

    def __init__(self, problem: Topics) -> None:
        super().__init__(problem)
        owners = (doc.astype(np.uint32) for doc in (self.word_doc, self.tag_doc))
        self.layout = (parallel.Tokens(*jax.device_put((*owners, np.True_))),)

    def counted(self, z: PyTree, y: PyTree) -> State:
        assignments = z.astype(np.uint32), y.astype(np.uint32)
        return compiled(count)(self.docs, *assignments, sizes=self.sizes)

    def counts(self, state: State) -> dict[str, PyTree]:
        return counts(jax.device_put(state), self.sizes)

    @property
    def early_warmup_sampler(self) -> Self | None:
        other = copy.copy(self)
        other.layout = (self.layout[0]._replace(heed_tags=np.False_),)
        return other if self.docs.tags.size else None

    @property
    def threadsafe(self) -> bool:
        return jax.device_count() == 1  # or the exchanges of two sweeps would cross

    @property
    def program(self) -> Program:
        static = {"kernel": self.kernel, "sizes": self.sizes}
        return Program((self.for_sweep, self.exact_priors), scored_step, _values, static)

    def drawn_first(self, key: Key, state: State) -> Arrays:
        drawn = compiled(parallel.drawn_first)(key, *self.for_sweep, state, sizes=self.sizes)
        return {name: np.asarray(values) for name, values in drawn.items() if values.size}

    def step(self, key: Key, state: State) -> State:
        """One sweep: the parameters, then every word, then every tag."""
        state = super().step(key, state)
        # Every host now has the whole state, and goes on with a copy of its own.
        return jax.device_get(state) if jax.process_count() > 1 else state

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        if jax.device_count() == 1:
            yield from super().sweeps(keys, state)
            return
        for key in keys:
            state = self.step(key, state)
            yield state, self.log_joint(state)
