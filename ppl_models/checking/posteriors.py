"""Comparing two sets of draws, in the quantities that do not depend on the order of topics."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from inference.diagnostics import arviz_compat
from inference.diagnostics.agreement import compare
from inference.programs import stories
from ppl_models import arguments, limits
from ppl_models.checking.verdict import Posteriors, Verdict
from ppl_models.errors import InputError
from ppl_models.posterior.posterior import Names, permutable_axis
from ppl_models.posterior.summary import METHOD_NAMES
from ppl_models.problem import Problem
from ppl_models.results.fit import Fit
from ppl_models.schema import USUAL, Schema, describe, product


class Path(NamedTuple):
    """One side of a comparison."""

    draws: xr.Dataset
    diverging: np.ndarray | None
    fit: Fit | None
    corpus_digest: str | None

    @property
    def schema(self) -> Schema:
        return self.fit.model.schema if self.fit else USUAL


def agreement(a: object, b: object, *, var_names: Names = None) -> Verdict:
    """Do two Gibbs or NUTS fits, or two sets of ArviZ draws, have the same posterior?

    Means and spreads are compared in Monte Carlo standard errors, with a 1% chance of a false
    alarm in all. Variables are matched by name and coordinate.
    """
    posteriors = compared(a, b, var_names)
    sides = zip(posteriors.names, (a, b), strict=True)
    settings = {
        n: {"model": describe(x.model), **x.settings} for n, x in sides if isinstance(x, Fit)
    }
    title = " against ".join(posteriors.names)
    return Verdict(title, settings | {"skipped": posteriors.skipped}, [], posteriors)


def compared(
    a: object, b: object, var_names: Names = None, false_alarm: float = 0.01
) -> Posteriors:
    """The comparison behind `agreement`."""
    first, second = _path(a), _path(b)
    _require_same_problem(first, second)
    wanted = [var_names] if isinstance(var_names, str) else list(var_names or ())
    (left, no_left), (right, no_right) = _quantities(first, wanted), _quantities(second, wanted)
    skipped = dict.fromkeys(sorted(set(left) ^ set(right)), "only one side has it")
    skipped |= no_left | no_right
    shared = [name for name in left if name in right]
    for name in wanted:
        if name in skipped:
            raise InputError(f"var_names has {name!r}, which cannot be compared: {skipped[name]}")
        arguments.one_of("a name in var_names", name, [*shared, *skipped])
    if not shared:
        raise InputError(f"the two sides have no variable to compare; skipped: {skipped}")
    pairs = {name: (left[name], _like(right[name], left[name], name)) for name in shared}
    names = _names(first, second)
    comparison = compare(
        *({name: pair[side].values for name, pair in pairs.items()} for side in (0, 1)),
        diverging=(first.diverging, second.diverging),
        false_alarm=false_alarm,
        names=names,
    )
    return Posteriors(names, comparison, pairs, skipped)


def _names(first: Path, second: Path) -> tuple[str, str]:
    short = METHOD_NAMES | {"gibbs": "Gibbs"}
    a, b = (short[path.fit.method] if path.fit else "draws" for path in (first, second))
    return (a, b) if a != b else (f"{a} A", f"{b} B")


def _path(source: object) -> Path:
    fit = source if isinstance(source, Fit) else None
    try:
        draws = fit.posterior.select() if fit else arviz_compat.posterior_of(source)
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"agreement takes fits or ArviZ data. {error}") from None
    if (method := draws.attrs.get("method")) in ("em", "svi"):
        raise InputError(
            f"{METHOD_NAMES[method]} gives an approximation, not posterior draws, so it is not "
            "expected to agree; to rank fits, compare their perplexity on held-out documents"
        )
    stats = fit.posterior.stats if fit else arviz_compat.group_of(source, "sample_stats")
    diverging = stats["diverging"].values if stats is not None and "diverging" in stats else None
    named = xr.Dataset({name: _with_axes(variable) for name, variable in draws.items()})
    return Path(named, diverging, fit, draws.attrs.get("corpus_digest"))


def _with_axes(variable: xr.DataArray) -> xr.DataArray:
    """Axes that ArviZ only numbered get the zoo's names, and are then matched by position."""
    if not {"chain", "draw"} <= set(variable.dims):
        raise InputError(f"{variable.name} needs the dimensions chain and draw")
    variable = variable.transpose("chain", "draw", ...)
    own, expected = variable.dims[2:], USUAL.dims.get(str(variable.name), ())
    if len(own) != len(expected):
        return variable
    numbered = {old: new for old, new in zip(own, expected, strict=True) if "_dim_" in str(old)}
    return variable.drop_vars(list(numbered), errors="ignore").rename(numbered)


def _require_same_problem(first: Path, second: Path) -> None:
    for axis in {*first.schema.permutable, *second.schema.permutable}:
        sizes = [path.draws.sizes.get(axis) for path in (first, second)]
        if None not in sizes and sizes[0] != sizes[1]:
            raise InputError(
                f"these have {sizes[0]} and {sizes[1]} {axis}s, so they are different models; "
                "to rank models, compare their perplexity on held-out documents"
            )
    if len({first.corpus_digest, second.corpus_digest} - {None}) > 1:
        raise InputError("these were fitted to different corpora, so their posteriors must differ")


def _quantities(path: Path, wanted: list[str]) -> tuple[dict[str, xr.DataArray], dict[str, str]]:
    """The order-free variables, and why each of the others is skipped."""
    draws, found, skipped = path.draws, {}, {}
    for name, variable in draws.items():
        if axis := permutable_axis(variable, path.schema.permutable):
            skipped[str(name)] = f"it depends on the order of the {axis}s"
        elif not wanted or name in wanted:
            found[str(name)] = variable
    for name, (left, right) in path.schema.products.items():
        if {left, right} <= set(draws) and (not wanted or name in wanted):
            cells = draws[left][..., 0].size * draws[right].shape[-1]
            budget = path.fit.settings["max_memory"] if path.fit else limits.MAX_MEMORY
            way_out = "name smaller variables in var_names, or use `check`, which takes an excerpt"
            limits.require_memory(f"The draws of {name}", cells, budget, way_out)
            found[name] = product(draws[left], draws[right])
    if path.fit and path.fit.corpus and (not wanted or "log_likelihood" in wanted):
        try:
            found["log_likelihood"] = _log_likelihood(
                Problem(path.fit.model, path.fit.corpus), draws
            )
        except InputError as error:
            skipped["log_likelihood"] = str(error)
    return found, skipped


def _log_likelihood(problem: Problem, draws: xr.Dataset) -> xr.DataArray:
    program = problem.summed_out()
    limits.require_gradient("nuts", 0, problem.gradient_cost)
    sites = problem.sites({str(name): x.values for name, x in draws.items()})
    needed = list(stories.parameters(program))
    if not set(needed) <= set(sites):
        raise InputError("it needs draws of every parameter")
    values = stories.log_likelihood(program, {name: sites[name] for name in needed})
    return xr.DataArray(values, dims=("chain", "draw"))


def _like(variable: xr.DataArray, other: xr.DataArray, name: str) -> xr.DataArray:
    """The variable with its entries in the other's order."""
    mismatch = f"{name} has other entries on the two sides, as from different corpora"
    if set(variable.dims) == set(other.dims):
        variable = variable.transpose(*other.dims)
    if variable.shape[2:] != other.shape[2:]:
        raise InputError(f"{mismatch}: shapes {other.shape[2:]} and {variable.shape[2:]}")
    for dim in set(variable.dims[2:]) & set(variable.indexes) & set(other.indexes):
        own, target = variable.indexes[dim], other.indexes[dim]
        if not own.equals(target):
            if not own.is_unique or set(own) != set(target):
                raise InputError(f"{mismatch}: the names along {dim} differ")
            variable = variable.sel({dim: target})
    return variable
