"""The collapsed Gibbs sampler of a story that has been read."""

import copy
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from inference.backend.compiling import compiled
from inference.contracts import Arrays, Key
from inference.derived import counts as counting
from inference.derived.blocks import Block, blocks_of
from inference.derived.counts import Counts, Priors
from inference.derived.documents import TAGS
from inference.derived.hamiltonian import HyperparameterUpdate
from inference.derived.hyperparameters import values_at
from inference.derived.kernels import at_once, in_turn
from inference.derived.kernels.common import Changing
from inference.derived.oracle import DerivedOracle
from inference.derived.reading import Reading, random_assignments
from inference.derived.start import first_assignments
from inference.dirichlet.sampler import CollapsedSampler, checked_index, checked_values, generator


class State(NamedTuple):
    assignments: dict[str, Array]
    counts: Counts
    position: np.ndarray  # of the hyperparameters, in unconstrained coordinates


class _Stage(NamedTuple):
    """A block, with the kernel that draws it and that kernel's inputs."""

    block: Block
    kernel: ModuleType
    plan: Hashable
    inputs: PyTree
    n_units: int


class DerivedSampler(CollapsedSampler):
    """Draws each block of latent sites in turn, and then any hyperparameters. It is in float64."""

    def __init__(self, reading: Reading, draws_hyperparameters: bool = True) -> None:
        self.reading = reading
        self._blocks = blocks_of(reading)
        self._stages = []
        for block in self._blocks:
            if block.factors:  # which it lacks only if its plate is empty
                kernel = at_once if at_once.suits(reading, block) else in_turn
                self._stages.append(_Stage(block, kernel, *kernel.prepare(reading, block)))
        self._fixed_priors = None if reading.hyperparameters else self._priors_at(reading.start)
        self._update = None
        self.state_follows_from_assignments = reading.hyperparameters is None
        if reading.hyperparameters and draws_hyperparameters:
            anywhere = random_assignments(reading.survey, np.random.default_rng(0))
            typical = counting.count(reading, anywhere)["cells"]
            self._update = HyperparameterUpdate(reading, reading.hyperparameters, typical)

    @property
    def order(self) -> tuple[str, ...] | None:
        """The sites in the order of a sweep. Only `oracle` knows which are drawn jointly.

        Lone words are drawn twice. The replay leaves them out if it is their tags that follow them.
        """
        choices = self.reading.survey.choices
        observes_tags = any(choice.observes == "tag" for choice in choices.values())
        for block in self._blocks:
            if block.follower and not (observes_tags and choices[block.follower].plate == TAGS):
                return None
        return (
            tuple(site for block in self._blocks if not block.follower for site in block.sites)
            or None
        )

    def oracle(self) -> DerivedOracle:
        """What the replay of `check` holds this sampler's sweeps to."""
        return DerivedOracle(
            self.reading, [b for b in self._blocks if b.factors and not b.follower]
        )

    @property
    def early_warmup_sampler(self) -> Self | None:
        """A variant that leaves the hyperparameters alone.

        Random assignments favor huge concentrations, under which no topics would ever form.
        """
        if self._update is None:
            return None
        early = copy.copy(self)
        early._update = None
        return early

    def _priors_at(self, position: np.ndarray) -> Priors:
        arrays = counting.priors_of(self.reading, self.reading.priors_at(position))
        with jax.enable_x64(True):
            return Priors(**jax.device_put(arrays))

    def _priors(self, state: State) -> Priors:
        return self._fixed_priors or self._priors_at(state.position)

    def init(
        self,
        key: Key,
        assignments: Mapping[str, ArrayLike] | None = None,
        parameters: Mapping[str, ArrayLike] | None = None,
    ) -> State:
        reading, story = self.reading, self.reading.survey
        if assignments is None:
            values = first_assignments(reading, self._blocks, generator(key))
        elif set(assignments) != set(story.latent):
            raise ValueError(f"assignments must have the sites {list(story.latent)}")
        else:
            values = {
                site: checked_values(site, assignments[site], story.n_items(site), choice.outcomes)
                for site, choice in story.latent.items()
            }
        position = reading.start if parameters is None else reading.position_of(parameters)
        counts = Counts(**jax.device_put(counting.count(reading, values)))
        on_device = {site: jnp.asarray(x, jnp.int32) for site, x in values.items()}
        return State(on_device, counts, position)

    def step(self, key: Key, state: State) -> State:
        return self._sweep(key, state, self._priors(state))

    def _sweep(self, key: Key, state: State, priors: Priors) -> State:
        rng = generator(key)
        assignments, counts, position = state
        with jax.enable_x64(True):
            for block, kernel, plan, inputs, n_units in self._stages:
                if math.prod(self.reading.survey.sizes(block.sites)) > 1:
                    now, uniforms = Changing(assignments, counts), rng.random(n_units)
                    drawn, counts = compiled(kernel.sweep)(inputs, priors, now, uniforms, plan=plan)
                    assignments = assignments | drawn
        if self._update:
            position = self._update(position, np.asarray(counts.cells), rng)
        return State(assignments, counts, position)

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        priors = self._priors(state)
        for key in keys:
            state = self._sweep(key, state, priors)
            priors = self._priors(state)
            yield state, self._log_joint(state, priors)

    def log_joint(self, state: State) -> float:
        return self._log_joint(state, self._priors(state))

    def _log_joint(self, state: State, priors: Priors) -> float:
        assignments = {site: np.asarray(values) for site, values in state.assignments.items()}
        log_joint = counting.log_joint(self.reading, assignments, state.counts, priors)
        if self.reading.hyperparameters:
            log_joint += float(self.reading.hyperparameters.at(state.position).log_prior)
        return log_joint

    def conditional(self, state: State, site: str, i: int) -> np.ndarray:
        index = checked_index(state.assignments, site, i)
        block, kernel, plan, inputs, _ = next(s for s in self._stages if site in s.block.sites)
        with jax.enable_x64(True):
            now = Changing(state.assignments, state.counts)
            joint = compiled(kernel.weights)(inputs, self._priors(state), now, index, plan=plan)
        given_others = tuple(
            slice(None) if other == site else np.asarray(state.assignments[other])[i]
            for other in block.sites
        )
        weights = np.asarray(joint).reshape(self.reading.survey.sizes(block.sites))[given_others]
        return weights / weights.sum()

    def tables(self, state: State) -> Arrays:
        """The counts behind each table. A Beta's are those of the outcomes 0 and 1."""
        counts = np.asarray(state.counts.cells)
        cells = self.reading.cells.of_table
        return {name: counts[cells[name]] for name in self.reading.survey.tables}

    def parameters(self, state: State, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        reading = self.reading
        priors = reading.priors_at(state.position)
        concentrations = np.asarray(state.counts.cells)[: len(priors)] + priors
        parameters = values_at(reading.hyperparameters, state.position)
        for name, table in reading.survey.tables.items():
            rows = of_dirichlet(concentrations[reading.cells.of_table[name]])
            parameters[name] = table.as_value(rows)
        return parameters
