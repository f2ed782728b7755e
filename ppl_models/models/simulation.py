"""Simulating a corpus by running a model's story forward.

The story is given a template corpus of the right sizes, whose words, tags and labels are then
replaced with draws.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from inference.contracts import Arrays
from inference.programs import stories
from ppl_models.data.corpus import Corpus
from ppl_models.data.design import covariates
from ppl_models.errors import InputError, warn
from ppl_models.models.blanks import KnownAxes
from ppl_models.problem import Problem
from ppl_models.schema import Schema, as_dataset

Params = dict[str, np.ndarray | xr.DataArray]  # The values that a user fixes, by variable.


def simulate(like: Problem, seed: int, given: Params) -> tuple[Corpus, xr.Dataset]:
    """Draw a corpus with the sizes of `like.corpus`, and return it with the truth behind it.

    The truth holds the parameters and the assignments. Those in `given` are fixed, not drawn.
    """
    program = like.model.program(like.corpus)
    rng = np.random.default_rng(seed)
    fixed = stories.draw_priors(stories.sites(program), rng) | _fixed_sites(like, given)
    if like.schema.prevalence and "coefficient" in given:
        _warn_of_idle_coefficients(like, like.schema.prevalence, fixed["coefficient"])
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    values = stories.simulator(program, fixed)(key, fixed)

    simulated = Problem(like.model, like.simulated_corpus(values))
    observed = like.schema.observed.values()
    latent = {name: value for name, value in values.items() if name not in observed}
    variables = simulated.variables(latent)
    axes_in_use = {axis for name in variables for axis in simulated.dims.get(name, ())}
    # In xarray a variable cannot share a name with an axis, so "label" becomes "assigned_label".
    assigned = {}
    for axis, names in simulated.coords.items():
        if axis in variables and axis in axes_in_use:
            items = simulated.dims.get(axis, ("doc",))
            assigned[f"assigned_{axis}"] = (items, names[variables.pop(axis)])
    truth = as_dataset(variables, simulated.coords, (), simulated.dims)
    return simulated.corpus, truth.assign(assigned)


def _warn_of_idle_coefficients(like: Problem, formula: str, coefficient: np.ndarray) -> None:
    """Warn if a given coefficient can have no effect, since its column is centered to all zeros."""
    is_constant = ~covariates(formula, like.corpus).any(0)
    idle = np.asarray(like.coords["covariate"])[is_constant & np.any(coefficient, axis=1)]
    if len(idle):
        warn(
            f"{idle[0]} is the same in all these documents, and covariates are centered, so its "
            "coefficients have no effect. Simulate documents in which it varies, and then take "
            "those that you want."
        )


def checked_params(params: object, schema: Schema) -> Params:
    """Return `params` as a dict, or refuse it if its values are not arrays of numbers."""
    if params is None:
        return {}
    if not isinstance(params, Mapping):
        raise InputError('params must map names to values, such as {"relevance": 0.8}')
    given = {str(name): params[name] for name in params}
    for name, value in given.items():
        if name.startswith("assigned_") and name not in schema.dims:
            continue  # The assignments in an earlier truth are names, not numbers.
        try:
            np.asarray(value, float)
        except (TypeError, ValueError):
            raise InputError(f"params[{name!r}] must be an array of numbers") from None
    return given


def known_axes(params: Params, schema: Schema) -> KnownAxes:
    """Find the axes that `params` settles: by their names if it has them, or else by length."""
    known: dict[str, int | list[Any]] = {}
    for name, value in params.items():
        if isinstance(value, xr.DataArray) and value.indexes:
            for axis, index in value.indexes.items():
                known[str(axis)] = index.tolist()
        else:
            lengths = dict(zip(schema.dims.get(name, ()), np.shape(value), strict=False))
            known = lengths | known
    return known


def _fixed_sites(like: Problem, given: Params) -> Arrays:
    """Convert the user's `params` to values of the story's continuous sample sites.

    The truth of an earlier simulation may be given whole. Its assignments and derived variables
    are then skipped. A derived variable that is given alone is refused, since it would fix nothing.
    """
    if not given:
        return {}
    sites = stories.sites(like.model.program(like.corpus))
    derived = [name for name, variable in like.schema.variables.items() if variable.derive]
    derived += [f"assigned_{axis}" for axis in like.coords]
    arrays = {name: _in_model_order(like, name, value) for name, value in given.items()}
    fixed = {}
    for name, value in like.sites(arrays).items():
        if name in sites and not sites[name].observed:
            if not sites[name].discrete:
                fixed[name] = _checked_value(name, value, sites[name])
        elif name not in derived or len(given) == 1:
            raise InputError(f"params has {name!r}, which is not a parameter of {like.model}")
    return fixed


def _in_model_order(like: Problem, name: str, value: np.ndarray | xr.DataArray) -> np.ndarray:
    """Reorder a DataArray's axes and entries, where it has the model's names in another order."""
    if not isinstance(value, xr.DataArray):
        return np.asarray(value)
    axes = like.schema.dims.get(name, ())
    if set(value.dims) == set(axes):
        value = value.transpose(*axes)
    for axis, names in like.coords.items():
        if axis != "doc" and axis in value.indexes and set(value.indexes[axis]) == set(names):
            value = value.sel({axis: names})
    return np.asarray(value)


def _checked_value(name: str, value: np.ndarray, site: stories.Site) -> np.ndarray:
    """Refuse a value that the site cannot take. A Dirichlet's rows are rescaled to sum to 1."""
    value = value.astype(float)
    if value.shape != site.shape:
        raise InputError(f"params[{name!r}] must have the shape {site.shape}, not {value.shape}")
    if site.distribution in ("Dirichlet", "Beta") and not ((value >= 0) & (value <= 1)).all():
        raise InputError(f"params[{name!r}] must hold probabilities, from 0 to 1")
    if site.distribution != "Dirichlet":
        return value
    if not np.allclose(value.sum(-1), 1, atol=1e-4):
        raise InputError(f"each row of params[{name!r}] must sum to 1")
    return value / value.sum(-1, keepdims=True)
