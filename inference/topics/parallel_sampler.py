"""The sampler for a GPU, or for several devices. A whole fit by it stays on them."""

from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.contracts import Arrays, Key
from inference.dirichlet.sampler import Program
from inference.topics.kernels import parallel
from inference.topics.priors import priors_at
from inference.topics.problem import Topics
from inference.topics.sampler import TopicSampler, as_indices, scored_step
from inference.topics.state import (
    Sizes,
    State,
    concentrations,
    noise_indicators,
    parameter_counts,
    state_from_assignments,
    without_relevance_complement,
)


def _values(
    of_dirichlets: Callable, inputs: PyTree, state: State, *, sizes: Sizes, **_: object
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Compute a state's parameters and which of its tags are noise, as `Program.values` must."""
    held = {name: x.astype(float) for name, x in (state.hyperparameters or {}).items()}
    priors_float64 = priors_at(inputs[1], held)
    parameters = of_dirichlets(concentrations(priors_float64, state, sizes))
    return without_relevance_complement(parameters, sizes) | held, noise_indicators(state, sizes)


def _drawn_first(key: Array, inputs: PyTree, state: State, *, sizes: Sizes) -> dict[str, Array]:
    """What the kernel's sweep begins by drawing, at the state's hyperparameters."""
    docs, tokens, priors = inputs
    priors = priors_at(priors, state.hyperparameters)
    return parallel.drawn_first(key, docs, tokens, priors, state, sizes=sizes)


class ParallelSampler(TopicSampler):
    """Blocked Gibbs, which draws every token at once. Its posterior is that of collapsed Gibbs."""

    kernel = parallel
    # Given the parameters, the order of a site's tokens makes no difference.
    order = ("z", "y")
    warmup_factor = 3

    def __init__(self, problem: Topics) -> None:
        super().__init__(problem)
        tokens = parallel.Tokens(
            word_doc=as_indices(self.word_doc),
            tag_doc=as_indices(self.tag_doc),
            use_tags=jax.device_put(np.True_),
        )
        self.extra_inputs = (tokens,)

    def counted(self, z: PyTree, y: PyTree) -> State:
        """Count the assignments on the device, and return the state that has them."""
        return compiled(state_from_assignments)(
            self.docs, z.astype(np.uint32), y.astype(np.uint32), sizes=self.sizes
        )

    def counts(self, state: State) -> dict[str, PyTree]:
        """The counts behind each parameter, left on the device."""
        return parameter_counts(jax.device_put(state), self.sizes)

    def ignore_tags(self) -> None:
        (tokens,) = self.extra_inputs
        self.extra_inputs = (tokens._replace(use_tags=np.False_),)

    @property
    def threadsafe(self) -> bool:
        # With several devices, the messages that two sweeps send between them could be mixed up.
        return devices.count() == 1

    @property
    def program(self) -> Program:
        return Program(
            inputs=(self.sweep_inputs, self.priors_float64),
            step=scored_step,
            values=_values,
            static={"kernel": self.kernel, "sizes": self.sizes},
        )

    def drawn_first(self, key: Key, state: State) -> Arrays:
        """The logs of the parameters, and the tags' pointers, that this key's sweep draws."""
        drawn = compiled(_drawn_first)(key, self.sweep_inputs, state, sizes=self.sizes)
        return {name: np.asarray(values) for name, values in drawn.items() if values.size}

    def step(self, key: Key, state: State) -> State:
        """Make one sweep, which draws the parameters, then every word, then every tag."""
        state = super().step(key, state)
        # Every host now has the whole state, and goes on with a copy of its own.
        return jax.device_get(state) if jax.process_count() > 1 else state

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        if devices.count() == 1:
            return super().sweeps(keys, state)
        return self._sweeps_on_several_devices(keys, state)

    def _sweeps_on_several_devices(
        self, keys: Sequence[np.ndarray], state: State
    ) -> Iterator[tuple[State, float]]:
        """Make each sweep by a call of `step`, which leaves each host with the whole state."""
        for key in keys:
            state = self.step(key, state)
            yield state, self.log_joint(state)
