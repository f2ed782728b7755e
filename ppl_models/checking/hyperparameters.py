"""The hyperparameters of a story, as the parts of `check` need them.

The identities, the replay and the twins rest on summing out Dirichlet and Beta parameters. Any
other parameter, such as a concentration with a Gamma prior, cannot be summed out. The tests still
apply if the sampler holds it in its state, since they can then take its value as given.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from inference.contracts import Arrays, Sampler
from inference.drivers.gibbs_kernel import DRAW, INIT, key_for
from inference.programs import stories
from inference.programs.collapsed_joint import is_conjugate
from ppl_models.checking.joint_draws import JointDraw
from ppl_models.checking.starts import Starts
from ppl_models.checking.trials import copy_assignments
from ppl_models.problem import Problem


class Held(NamedTuple):
    """The names of the story's continuous sites that a sampler holds in its state."""

    names: tuple[str, ...] = ()

    def values(self, sampler: Sampler, state: PyTree) -> Arrays:
        """Their values in a state."""
        if not self.names:
            return {}
        parameters = sampler.draw_parameters(key_for(0, 0, 0, DRAW), state)
        return {name: np.array(parameters[name], float) for name in self.names}

    def starts(self, problem: Problem, sampler: Sampler) -> Starts:
        """What puts samplers like this one at given values of them."""
        state = sampler.init(key_for(0, 0, 0, INIT))
        example = JointDraw(problem.corpus, self.values(sampler, state), copy_assignments(state))
        return Starts(sampler, example)


NOTHING_HELD = Held()


def held_by(problem: Problem, sampler: Sampler) -> Held | None:
    """Find what the sampler holds, or give None if what is left is not all Dirichlets and Betas."""
    program = problem.model.program(problem.corpus)
    if is_conjugate(program):
        return NOTHING_HELD
    sites = stories.parameters(program)
    state = sampler.init(key_for(0, 0, 0, INIT))
    if set(state.assignments) & set(sites):  # Its `conditional` could not be asked about those.
        return None
    # A value that the state holds comes back the same, whatever the key.
    first, second = (sampler.draw_parameters(key_for(0, 0, n, DRAW), state) for n in (0, 1))
    names = tuple(
        name for name in sites if name in first and np.array_equal(first[name], second[name])
    )
    return Held(names) if is_conjugate(program, given=names) else None
