"""Running a story forward. It is told a corpus of the right sizes, and overwrites the contents."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from inference.contracts import Arrays
from inference.programs import stories
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.models.blanks import Known
from ppl_models.problem import Problem
from ppl_models.schema import Schema, labeled

OBSERVED = ("word", "tag", "known_label")

Params = dict[str, np.ndarray | xr.DataArray]


def simulate(like: Problem, seed: int, given: Params) -> tuple[Corpus, xr.Dataset]:
    """What `Model.simulate` does, once the sizes are settled."""
    program, rng = like.model.program(like.corpus), np.random.default_rng(seed)
    fixed = stories.draw_priors(stories.sites(program), rng) | _fixed_sites(like, given)
    values = stories.simulator(program, fixed)(rng.integers(2**32, size=2, dtype=np.uint32), fixed)
    made = Problem(like.model, like.filled(values))
    latent = {name: value for name, value in values.items() if name not in OBSERVED}
    # A variable cannot share a name with an axis, so "label" becomes "assigned_label".
    named = {
        f"assigned_{n}": ("doc", c[latent.pop(n)]) for n, c in made.coords.items() if n in latent
    }
    return made.corpus, labeled(made.variables(latent), made.coords, (), made.dims).assign(named)


def checked_params(params: object, schema: Schema) -> Params:
    """`params`, once its values are known to be arrays."""
    if params is None:
        return {}
    if not isinstance(params, Mapping):
        raise InputError('params must map names to values, such as {"relevance": 0.8}')
    given = {str(name): params[name] for name in params}
    for name, value in given.items():
        if name in schema.dims or not name.startswith("assigned_"):
            try:
                np.asarray(value, float)
            except (TypeError, ValueError):
                raise InputError(f"params[{name!r}] must be an array of numbers") from None
    return given


def sizes_in(params: Params, schema: Schema) -> Known:
    """The names along the axes that `params` settles, or their number."""
    found: Known = {}
    for name, value in params.items():
        if isinstance(value, xr.DataArray) and value.indexes:
            found = {**found, **{str(dim): index.tolist() for dim, index in value.indexes.items()}}
        else:
            found = {**dict(zip(schema.dims.get(name, ()), np.shape(value), strict=False)), **found}
    return found


def _fixed_sites(like: Problem, given: Params) -> Arrays:
    """`params` as values of the story's parameters. An earlier `truth` may be given whole."""
    if not given:
        return {}
    sites, fixed = stories.sites(like.model.program(like.corpus)), {}
    derived = [name for name, variable in like.schema.variables.items() if variable.derive]
    derived += [f"assigned_{axis}" for axis in like.coords]
    arrays = {name: _in_order(like, name, value) for name, value in given.items()}
    for name, value in like.sites(arrays).items():
        if name in sites and not sites[name].observed:
            if not sites[name].discrete:
                fixed[name] = _checked(name, value, sites[name])
        elif name not in derived or len(given) == 1:
            raise InputError(f"params has {name!r}, which is not a parameter of {like.model}")
    return fixed


def _in_order(like: Problem, name: str, value: np.ndarray | xr.DataArray) -> np.ndarray:
    """A DataArray's entries are matched by name, where it has the same names in another order."""
    if isinstance(value, xr.DataArray):
        if set(value.dims) == set(axes := like.schema.dims.get(name, ())):
            value = value.transpose(*axes)
        for dim, names in like.coords.items():
            if dim != "doc" and dim in value.indexes and set(value.indexes[dim]) == set(names):
                value = value.sel({dim: names})
    return np.asarray(value)


def _checked(name: str, value: np.ndarray, site: stories.Site) -> np.ndarray:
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
