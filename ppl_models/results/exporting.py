"""A fit as the groups that ArviZ knows."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import xarray as xr

from inference.contracts import Arrays
from inference.programs import stories
from ppl_models import arguments, limits
from ppl_models.errors import InputError, warn
from ppl_models.posterior.posterior import Names, Posterior
from ppl_models.problem import Generative, Problem, require_generative, valid_routines
from ppl_models.schema import labeled

USUAL = ("posterior", "sample_stats", "log_likelihood", "observed_data")
SIMULATED = ("prior", "prior_predictive", "posterior_predictive")
PRIOR_DRAWS = 500
_TOKENS = {"word": ("word_token",), "tag": ("tag_token",)}

Groups = dict[str, xr.Dataset]


def groups(
    model: Generative, posterior: Posterior, var_names: Names, asked: Names = None, seed: int = 0
) -> Groups:
    """The usual groups that this fit has, and those asked for, or the reason why not."""
    asked = [asked] if isinstance(asked, str) else list(asked or ())
    for name in asked:
        arguments.one_of("a name in groups", name, (*USUAL, *SIMULATED))
    found = {"posterior": posterior.select(var_names)}
    if posterior.stats:
        found["sample_stats"] = posterior.stats.sel(draw=found["posterior"]["draw"].values)
    elif "sample_stats" in asked:
        raise InputError("only Gibbs and NUTS have sample_stats")
    if not (obstacle := _obstacle_to_likelihood(model, posterior)):
        found |= _log_likelihood(model, posterior, "log_likelihood" in asked)
    elif "log_likelihood" in asked:
        raise InputError(f"this fit has no log_likelihood: {obstacle}")
    else:
        found["posterior"].attrs["no_log_likelihood"] = obstacle
    if posterior.corpus is not None or set(asked) & {"observed_data", *SIMULATED}:
        problem = Problem(model, posterior.require_corpus("a group of words and tags"))
        found["observed_data"] = _observed(problem)
        found |= _simulated(problem, posterior, asked, found["observed_data"], seed)
    return found


def _parameters(model: Generative) -> list[str]:
    return [name for name, variable in model.schema.variables.items() if variable.prior]


def _obstacle_to_likelihood(model: Generative, posterior: Posterior) -> str | None:
    if not ((routines := valid_routines(model)) and routines.log_likelihood):
        return "a document with parameters of its own cannot be left out; compare by `perplexity`"
    if getattr(model, "normalize_length", None) is not None:
        return "normalize_length makes it that of rescaled counts; compare by `perplexity`"
    if posterior.corpus is None:
        return "it was saved with include_data=False"
    if model.schema.reads != "labels" and (posterior.corpus.label_ids >= 0).any():
        return "it leaves out the corpus's labels, which others count; fit a corpus without them"
    if not set(_parameters(model)) <= set(posterior.draws):
        return "that needs draws of every parameter, which EM and keep= do not give"
    return None


def _log_likelihood(model: Generative, posterior: Posterior, required: bool) -> Groups:
    assert model.routines and model.routines.log_likelihood and posterior.corpus is not None
    draws, budget = posterior.stored(_parameters(model)), posterior.settings["max_memory"]
    shape = draws.sizes["chain"], draws.sizes["draw"], len(posterior.corpus)
    if required:
        limits.require_memory("log_likelihood", math.prod(shape), budget, "fit with a larger one")
    if 8 * math.prod(shape) > budget:
        warn("The log likelihood of each document is over max_memory, and is left out.")
        return {}
    arrays, values = {str(name): x.values for name, x in draws.items()}, np.empty(shape)
    for at in np.ndindex(shape[:2]):
        drawn = {name: array[at] for name, array in arrays.items()}
        values[at] = model.routines.log_likelihood(model, posterior.corpus, drawn)
    coords = [draws["chain"], draws["draw"], posterior.means["doc"]]
    return {"log_likelihood": xr.Dataset({"documents": xr.DataArray(values, coords)})}


def _observed(problem: Problem) -> xr.Dataset:
    """Each token's place in its vocabulary, as the story observes it."""
    tokens = {"word": problem.corpus.word_tokens.id}
    if problem.schema.reads == "tags" and len(problem.corpus.tag_tokens.id):
        tokens["tag"] = problem.corpus.tag_tokens.id
    return labeled({name: ids.astype(np.int32) for name, ids in tokens.items()}, {}, (), _TOKENS)


def _simulated(
    problem: Problem, posterior: Posterior, asked: list[str], observed: xr.Dataset, seed: int
) -> Groups:
    """Each group has as many draws as `max_memory` has room for."""
    if not set(asked) & set(SIMULATED):
        return {}
    require_generative(problem.model)
    rng = np.random.default_rng(arguments.whole_number("seed", seed, least=0))
    story, budget = problem.model.program(problem.corpus), posterior.settings["max_memory"]
    sites, parameters = stories.sites(story), stories.parameters(story)

    def room(name: str, bytes_each: int) -> int:
        limits.require_memory(f"a draw of {name}", bytes_each // 8, budget, "fit with a larger one")
        return max(int(budget // bytes_each), 1)

    def forward(example: Arrays) -> Callable[[Arrays], Arrays]:
        simulate = stories.simulator(story, example)
        return lambda fixed: simulate(rng.integers(2**32, size=2, dtype=np.uint32), fixed)

    def tokens(values: Arrays) -> Arrays:
        return {str(name): values[str(name)].astype(np.int32) for name in observed}

    found = {}
    if {"prior", "prior_predictive"} & set(asked):
        run = forward(stories.draw_priors(sites, rng))

        def from_prior() -> Arrays:
            values = run(stories.draw_priors(sites, rng))
            with np.errstate(all="ignore"):  # small priors draw exact zeros
                return tokens(values) | problem.variables({n: values[n] for n in parameters})

        size = min(PRIOR_DRAWS, room("prior", sum(x.nbytes for x in from_prior().values())))
        arrays = _stacked((from_prior() for _ in range(size)), (1, size))
        predicted = {str(name): arrays.pop(str(name)) for name in observed}
        arrays.pop("doc_label", None)  # it is given the words, so it is no draw from the prior
        found["prior"] = labeled(arrays, problem.coords, ("chain", "draw"), problem.dims)
        found["prior_predictive"] = labeled(predicted, {}, ("chain", "draw"), _TOKENS)
    if "posterior_predictive" in asked:
        draws = parameter_draws(problem, posterior)
        most = room("posterior_predictive", draws.sizes["chain"] * observed.nbytes)
        draws = draws.isel(draw=slice(None, None, math.ceil(draws.sizes["draw"] / most)))
        arrays, shape = problem.sites(draws), (draws.sizes["chain"], draws.sizes["draw"])
        run = forward({name: arrays[name][0, 0] for name in parameters})
        each = (tokens(run({n: arrays[n][at] for n in parameters})) for at in np.ndindex(shape))
        coords = {"draw": draws["draw"].values}
        found["posterior_predictive"] = labeled(
            _stacked(each, shape), coords, ("chain", "draw"), _TOKENS
        )
    return {name: group for name, group in found.items() if name in asked}


def parameter_draws(problem: Problem, posterior: Posterior) -> xr.Dataset:
    """The stored draws of what the story takes as parameters."""
    sites = stories.parameters(problem.model.program(problem.corpus))
    return posterior.stored(list(dict.fromkeys(name.partition("[")[0] for name in sites)))


def _stacked(draws: Iterable[Arrays], shape: Sequence[int]) -> Arrays:
    arrays: Arrays = {}
    for at, draw in zip(np.ndindex(*shape), draws, strict=True):
        arrays = arrays or {n: np.empty((*shape, *x.shape), x.dtype) for n, x in draw.items()}
        for name, values in draw.items():
            arrays[name][at] = values
    return arrays
