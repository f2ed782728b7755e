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
from ppl_models.schema import DEFAULT_SCHEMA, Schema, describe, product


class _Side(NamedTuple):
    """One of the two sets of draws, with what is known of where it came from."""

    draws: xr.Dataset
    diverging: np.ndarray | None  # This marks divergent transitions, if the sampler was NUTS.
    fit: Fit | None  # This is None if the draws were given as ArviZ data.
    corpus_digest: str | None

    @property
    def schema(self) -> Schema:
        """The schema of the fit's model. ArviZ data are taken to follow the built-in models."""
        return self.fit.model.schema if self.fit else DEFAULT_SCHEMA


def agreement(a: object, b: object, *, var_names: Names = None) -> Verdict:
    """Test whether two fits, or two sets of ArviZ draws, have the same posterior.

    The mean and the spread of every entry of every variable are compared, in Monte Carlo standard
    errors. If the posteriors are the same, the chance of any false alarm is at most 1%. Variables
    are matched by name, and their entries by coordinate.

    Topics are numbered arbitrarily, so variables with a topic or subtopic axis are skipped.
    Products such as ``doc_word`` and ``doc_tag``, which do not depend on the numbering, are
    compared in their place. So is the log likelihood, if both sides are fits with their corpus.

    Parameters
    ----------
    a : Fit, arviz.InferenceData, xarray.DataTree or xarray.Dataset
        A Gibbs or NUTS fit, or posterior draws with the dimensions ``chain`` and ``draw``.
    b : Fit, arviz.InferenceData, xarray.DataTree or xarray.Dataset
        The fit or the draws to compare with `a`. The numbers of chains and draws may differ.
    var_names : str or sequence of str, optional
        The variables to compare. By default, all that both sides have and that can be compared.

    Returns
    -------
    Verdict
        Its ``verdict`` is "agree", "disagree", or "inconclusive" if a side has not converged. Its
        ``table`` has a row for each variable, and ``settings["skipped"]`` says which variables
        were left out, and why.

    Raises
    ------
    InputError
        If a side was fitted by EM or SVI, which give no posterior draws; if the sides have
        different corpora or numbers of topics; if a name in `var_names` cannot be compared, or no
        variable can; or if the draws of a product would exceed the memory budget.

    See Also
    --------
    check : Test a model's Gibbs sampler and EM routine against its NumPyro program.

    Examples
    --------
    >>> from ppl_models import CTM, agreement, datasets
    >>> corpus = datasets.bookmarks()[:3]
    >>> model = CTM(2, alpha=1, beta=1, gamma=1)
    >>> first = model.fit(corpus, seed=0, warmup=50, draws=200, progress=False)
    >>> second = model.fit(corpus, seed=1, warmup=50, draws=200, progress=False)
    >>> result = agreement(first, second, var_names=["doc_tag"])
    >>> list(result.table.index)
    ['doc_tag']
    >>> list(result.table.columns)
    ['part', 'gap', 'limit', 'r_hat', 'ess', 'result']
    >>> result.settings["skipped"]["topic_word"]
    'it depends on the order of the topics'
    """
    posteriors = compared(a, b, var_names)
    settings: dict[str, object] = {}
    for name, source in zip(posteriors.names, (a, b), strict=True):
        if isinstance(source, Fit):
            settings[name] = {"model": describe(source.model), **source.settings}
    settings["skipped"] = posteriors.skipped
    title = " against ".join(posteriors.names)
    return Verdict(title, settings, [], posteriors)


def compared(
    a: object, b: object, var_names: Names = None, false_alarm: float = 0.01
) -> Posteriors:
    """Match the variables of two fits or sets of draws, and compare those that both have."""
    first = _read_side(a)
    second = _read_side(b)
    _require_same_problem(first, second)
    wanted = [var_names] if isinstance(var_names, str) else list(var_names or ())
    in_first, skipped_in_first = _comparable_variables(first, wanted)
    in_second, skipped_in_second = _comparable_variables(second, wanted)
    shared = [name for name in in_first if name in in_second]
    skipped = dict.fromkeys(sorted(set(in_first) ^ set(in_second)), "only one side has it")
    skipped |= skipped_in_first | skipped_in_second
    for name in wanted:
        if name in skipped:
            raise InputError(f"var_names has {name!r}, which cannot be compared: {skipped[name]}")
        arguments.one_of("a name in var_names", name, [*shared, *skipped])
    if not shared:
        raise InputError(f"the two sides have no variable to compare; skipped: {skipped}")

    pairs = {}
    for name in shared:
        pairs[name] = (in_first[name], _reordered_like(in_second[name], in_first[name], name))
    names = _side_names(first, second)
    comparison = compare(
        {name: draws.values for name, (draws, _) in pairs.items()},
        {name: draws.values for name, (_, draws) in pairs.items()},
        diverging=(first.diverging, second.diverging),
        false_alarm=false_alarm,
        names=names,
    )
    return Posteriors(names, comparison, pairs, skipped)


def _side_names(first: _Side, second: _Side) -> tuple[str, str]:
    """What the verdict calls the two sides: their methods, with A and B if these are the same."""
    short_names = METHOD_NAMES | {"gibbs": "Gibbs"}
    a = short_names[first.fit.method] if first.fit else "draws"
    b = short_names[second.fit.method] if second.fit else "draws"
    if a == b:
        return f"{a} A", f"{b} B"
    return a, b


def _read_side(source: object) -> _Side:
    """Take the draws from a fit or from ArviZ data, and refuse anything else."""
    fit = source if isinstance(source, Fit) else None
    try:
        draws = fit.posterior.select() if fit else arviz_compat.posterior_of(source)
    except InputError:  # This is a ValueError too, but its message is already meant for the user.
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"agreement takes fits or ArviZ data. {error}") from None
    method = draws.attrs.get("method")
    if method in ("em", "svi"):
        raise InputError(
            f"{METHOD_NAMES[method]} gives an approximation, not posterior draws, so it is not "
            "expected to agree; to rank fits, compare their perplexity on held-out documents"
        )
    stats = fit.posterior.stats if fit else arviz_compat.group_of(source, "sample_stats")
    diverging = None
    if stats is not None and "diverging" in stats:
        diverging = stats["diverging"].values
    named = xr.Dataset({name: _with_named_axes(variable) for name, variable in draws.items()})
    return _Side(named, diverging, fit, draws.attrs.get("corpus_digest"))


def _with_named_axes(variable: xr.DataArray) -> xr.DataArray:
    """The variable with its chains and draws first, and with names for axes that have none.

    ArviZ numbers unnamed axes, as in "doc_topic_dim_0". If a built-in model has a variable of this
    name, they get the names of its axes. They lose their coordinates, so they match by position.
    """
    if not {"chain", "draw"} <= set(variable.dims):
        raise InputError(f"{variable.name} needs the dimensions chain and draw")
    variable = variable.transpose("chain", "draw", ...)
    axes = variable.dims[2:]
    usual_axes = DEFAULT_SCHEMA.dims.get(str(variable.name), ())
    if len(axes) != len(usual_axes):
        return variable
    renamed = {old: new for old, new in zip(axes, usual_axes, strict=True) if "_dim_" in str(old)}
    return variable.drop_vars(list(renamed), errors="ignore").rename(renamed)


def _require_same_problem(first: _Side, second: _Side) -> None:
    """Refuse sides that are known to have different numbers of topics, or different corpora."""
    for axis in {*first.schema.permutable, *second.schema.permutable}:
        first_size = first.draws.sizes.get(axis)
        second_size = second.draws.sizes.get(axis)
        if first_size is not None and second_size is not None and first_size != second_size:
            raise InputError(
                f"these have {first_size} and {second_size} {axis}s, so they are different models; "
                "to rank models, compare their perplexity on held-out documents"
            )
    known_digests = {first.corpus_digest, second.corpus_digest} - {None}
    if len(known_digests) > 1:
        raise InputError("these were fitted to different corpora, so their posteriors must differ")


def _comparable_variables(
    side: _Side, wanted: list[str]
) -> tuple[dict[str, xr.DataArray], dict[str, str]]:
    """The draws of the variables that do not depend on topic order, and why others are skipped.

    An empty `wanted` asks for all of them.
    """
    draws = side.draws
    variables = {}
    skipped = {}
    for name, variable in draws.items():
        if axis := permutable_axis(variable, [*side.schema.permutable, *side.schema.unmatched]):
            skipped[str(name)] = f"it depends on the order of the {axis}s"
        elif not wanted or name in wanted:
            variables[str(name)] = variable

    # Putting each covariate's coefficients in order of size removes the topics' numbering.
    for name, variable in draws.items():
        if variable.dims[2:] == ("covariate", "topic") and not wanted:
            variables[f"sorted {name}"] = variable.copy(data=np.sort(variable.values))

    for name, (left, right) in side.schema.products.items():
        if {left, right} <= set(draws) and (not wanted or name in wanted):
            n_numbers = draws[left][..., 0].size * draws[right].shape[-1]
            max_bytes = side.fit.settings["max_memory"] if side.fit else limits.MAX_MEMORY
            advice = "name smaller variables in var_names, or use `check`, which takes an excerpt"
            limits.require_memory(f"The draws of {name}", n_numbers, max_bytes, advice)
            variables[name] = product(draws[left], draws[right])

    if side.fit and side.fit.corpus and (not wanted or "log_likelihood" in wanted):
        problem = Problem(side.fit.model, side.fit.corpus)
        try:
            variables["log_likelihood"] = _log_likelihood(problem, draws)
        except InputError as error:
            skipped["log_likelihood"] = str(error)
    return variables, skipped


def _log_likelihood(problem: Problem, draws: xr.Dataset) -> xr.DataArray:
    """The log likelihood of the corpus at each draw, with the discrete sites summed out."""
    program = problem.summed_out()
    limits.require_gradient("nuts", 0, problem.gradient_cost)
    sites = problem.sites({str(name): variable.values for name, variable in draws.items()})
    needed = list(stories.parameters(program))
    if not set(needed) <= set(sites):
        raise InputError("it needs draws of every parameter")
    values = stories.log_likelihood(program, {name: sites[name] for name in needed})
    return xr.DataArray(values, dims=("chain", "draw"))


def _reordered_like(variable: xr.DataArray, other: xr.DataArray, name: str) -> xr.DataArray:
    """The variable with its axes and their entries in the same order as the other's."""
    mismatch = f"{name} has other entries on the two sides, as from different corpora"
    if set(variable.dims) == set(other.dims):
        variable = variable.transpose(*other.dims)
    if variable.shape[2:] != other.shape[2:]:
        raise InputError(f"{mismatch}: shapes {other.shape[2:]} and {variable.shape[2:]}")
    axes_with_coordinates = set(variable.dims[2:]) & set(variable.indexes) & set(other.indexes)
    for axis in axes_with_coordinates:
        coordinates = variable.indexes[axis]
        target = other.indexes[axis]
        if coordinates.equals(target):
            continue
        if not coordinates.is_unique or set(coordinates) != set(target):
            raise InputError(f"{mismatch}: the names along {axis} differ")
        variable = variable.sel({axis: target})
    return variable
