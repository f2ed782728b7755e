"""Putting a sampler at a given draw from the story, continuous values and all.

A collapsed sampler's state follows from its assignments, so `init(key, assignments)` is enough. A
sampler that also draws a hyperparameter holds that in its state, and `init` would start it afresh.
The calibration tests would then blame the sampler for a value that it was never given.
"""

import inspect
from collections.abc import Callable

import numpy as np
from jaxtyping import PyTree

from inference.contracts import Sampler
from inference.drivers import whole_state
from inference.drivers.gibbs_kernel import DRAW, INIT, STEP, Gibbs, key_for
from inference.drivers.whole_state import Part
from ppl_models.checking.joint_draws import JointDraw

# Enough sweeps for even a Metropolis step to have moved a hyperparameter from where it starts.
TRIAL_SWEEPS = 30

KEY, OTHER_KEY = key_for(0, 0, 0, INIT), key_for(0, 1, 0, INIT)


class Starts:
    """Makes states at draws from the story, for samplers like this one, which is of `example`.

    If `init` takes `parameters`, it is given them. Otherwise a short trial run shows which
    parameters the state holds, and each field that is named after its parameter is set.

    Attributes
    ----------
    doubt : str or None
        If the state holds values that cannot be set, a sentence that says so and what to do.
    """

    def __init__(self, sampler: Sampler, example: JointDraw) -> None:
        self.doubt: str | None = None
        self._takes_parameters = "parameters" in inspect.signature(sampler.init).parameters
        self._fields: list[Part] = []
        may_hold_parameters = not Gibbs(sampler, seed=0).state_follows_from_assignments
        if may_hold_parameters and not self._takes_parameters:
            self._find_fields(sampler, example)

    def state_at(self, draw: JointDraw, sampler: Sampler) -> PyTree:
        """The state of a sampler of the draw's corpus, at its assignments and parameters."""
        if self._takes_parameters:
            init: Callable[..., PyTree] = sampler.init
            return init(KEY, draw.assignments, parameters=draw.parameters)
        parts = [
            part._replace(value=np.asarray(draw.parameters[part.path[-1]], part.value.dtype))
            for part in self._fields
        ]
        return whole_state.with_parts(sampler.init(KEY, draw.assignments), parts)

    def _find_fields(self, sampler: Sampler, example: JointDraw) -> None:
        state = sampler.init(KEY, example.assignments)
        for sweep in range(TRIAL_SWEEPS):
            state = sampler.step(key_for(0, 0, sweep, STEP), state)
        assignments = {
            site: np.array(values)
            for site, values in state.assignments.items()
            if site not in example.parameters
        }
        try:
            rebuilt = sampler.init(KEY, assignments)
        except ValueError:  # a faulty sweep reached an impossible state, as the test will show
            return

        # A parameter is held if no key changes its draw, and the assignments do not settle it.
        drawn, drawn_again, of_rebuilt = (
            sampler.draw_parameters(key_for(0, 0, number, DRAW), at)
            for number, at in ((0, state), (1, state), (0, rebuilt))
        )
        held = {
            name: value
            for name, value in drawn.items()
            if name in example.parameters
            and np.array_equal(value, drawn_again[name])
            and not np.allclose(value, of_rebuilt[name])
        }
        if not held:
            return

        parts = list(whole_state.differing_parts(state, rebuilt))
        named = [part for part in parts if _holds_its_namesake(part, held)]
        named_paths = [part.path for part in named]
        # Other real numbers, such as a parameter's log, may have to change with it.
        others = [
            ".".join(part.path)
            for part in parts
            if part.path not in named_paths and part.value.dtype.kind == "f"
        ]
        unnamed = held.keys() - {path[-1] for path in named_paths}
        if not others and not unnamed:
            self._fields = named
            return
        # An `init` that draws its parameters may draw them from their conditionals, which is as
        # good as setting them, and keeps the other numbers in step.
        other_start = sampler.draw_parameters(KEY, sampler.init(OTHER_KEY, assignments))
        if all(np.array_equal(other_start[name], of_rebuilt[name]) for name in held):
            self._fields = named
        self.doubt = (
            f"But the sampler's state holds {', '.join(sorted(others or unnamed))}, which the test "
            "could not set to the story's values. Let `init` take a keyword argument `parameters`, "
            f"and start from its {', '.join(sorted(held))} where it is given."
        )


def _holds_its_namesake(part: Part, held: dict[str, np.ndarray]) -> bool:
    name = part.path[-1] if part.path else ""
    if name not in held or np.shape(held[name]) != part.value.shape:
        return False
    return bool(np.allclose(held[name], part.value))
