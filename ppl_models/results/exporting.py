"""Converting a fit to ArviZ's groups, such as "posterior", "log_likelihood" and "prior"."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from inference.contracts import Arrays
from inference.programs import stories
from ppl_models import arguments, limits
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError, warn
from ppl_models.posterior.posterior import Names, Posterior
from ppl_models.problem import Generative, Problem, require_generative, valid_routines
from ppl_models.schema import as_dataset

DEFAULT_GROUPS = ("posterior", "sample_stats", "log_likelihood", "observed_data")
SIMULATED_GROUPS = ("prior", "prior_predictive", "posterior_predictive")
PRIOR_DRAWS = 500  # unless `max_memory` has room for fewer
FLOAT_BYTES = 8

# The axes of the two observed sites, and of the statistics that describe each document's words.
_DATA_AXES = {
    "word": ("word_token",),
    "tag": ("tag_token",),
    "repeats": ("doc",),
    "rarity": ("doc",),
}

Groups = dict[str, xr.Dataset]


def groups(
    model: Generative, posterior: Posterior, var_names: Names, asked: Names = None, seed: int = 0
) -> Groups:
    """Return those of the default groups that the fit has, and the groups that are `asked` for.

    If the fit cannot give a group that is asked for, an `InputError` says why.
    """
    asked = [asked] if isinstance(asked, str) else list(asked or ())
    for name in asked:
        arguments.one_of("a name in groups", name, (*DEFAULT_GROUPS, *SIMULATED_GROUPS))
    result = {"posterior": posterior.select(var_names)}

    if posterior.stats:
        result["sample_stats"] = posterior.stats.sel(draw=result["posterior"]["draw"].values)
    elif "sample_stats" in asked:
        raise InputError("only Gibbs and NUTS have sample_stats")

    reason = _why_no_log_likelihood(model, posterior)
    if reason is None:
        result |= _log_likelihood(model, posterior, required="log_likelihood" in asked)
    elif "log_likelihood" in asked:
        raise InputError(f"this fit has no log_likelihood: {reason}")
    else:
        result["posterior"].attrs["no_log_likelihood"] = reason

    simulated = [name for name in asked if name in SIMULATED_GROUPS]
    if posterior.corpus is not None or simulated or "observed_data" in asked:
        problem = Problem(model, posterior.require_corpus("a group of words and tags"))
        result["observed_data"] = _observed_data(problem)
        if simulated:
            result |= _Simulation(problem, posterior, result["observed_data"], seed).run(simulated)
    return result


def parameter_draws(problem: Problem, posterior: Posterior) -> xr.Dataset:
    """The stored draws of the variables that are the story's parameters."""
    sites = stories.parameters(problem.model.program(problem.corpus))
    # Sites such as "label_subtopic[0]" and "label_subtopic[1]" are rows of one variable.
    variables = dict.fromkeys(s if s in posterior.means else s.partition("[")[0] for s in sites)
    return posterior.stored(list(variables))


def _variables_with_priors(model: Generative) -> list[str]:
    """The names of the model's parameters, as opposed to the variables derived from them."""
    return [name for name, variable in model.schema.variables.items() if variable.prior]


def _why_no_log_likelihood(model: Generative, posterior: Posterior) -> str | None:
    """The reason why the fit has no log likelihood that suits `az.loo`, or None if it has one."""
    routines = valid_routines(model)
    if routines is None or routines.log_likelihood is None:
        return "a document with parameters of its own cannot be left out; use `compare`"
    if getattr(model, "normalize_length", None) is not None:
        return "normalize_length makes it that of rescaled counts; use `compare`"
    if posterior.corpus is None:
        return "it was saved with include_data=False"
    if model.schema.reads != "labels" and (posterior.corpus.label_ids >= 0).any():
        return "it leaves out the corpus's labels, which others count; fit a corpus without them"
    if not set(_variables_with_priors(model)) <= set(posterior.draws):
        return "that needs draws of every parameter, which EM and keep= do not give"
    return None


def _log_likelihood(model: Generative, posterior: Posterior, required: bool) -> Groups:
    """The group of each document's log density at each stored draw.

    If it would exceed `max_memory`, it is left out with a warning, or refused if it is `required`.
    """
    assert model.routines and model.routines.log_likelihood and posterior.corpus is not None
    draws = posterior.stored(_variables_with_priors(model))
    budget = posterior.settings["max_memory"]
    shape = draws.sizes["chain"], draws.sizes["draw"], len(posterior.corpus)
    if required:
        limits.require_memory("log_likelihood", math.prod(shape), budget, "fit with a larger one")
    if FLOAT_BYTES * math.prod(shape) > budget:
        warn("The log likelihood of each document is over max_memory, and is left out.")
        return {}

    arrays = {str(name): variable.values for name, variable in draws.items()}
    values = np.empty(shape)
    for chain, draw in np.ndindex(shape[:2]):
        parameters = {name: array[chain, draw] for name, array in arrays.items()}
        values[chain, draw] = model.routines.log_likelihood(model, posterior.corpus, parameters)
    coords = [draws["chain"], draws["draw"], posterior.means["doc"]]
    return {"log_likelihood": xr.Dataset({"documents": xr.DataArray(values, coords)})}


def _observed_data(problem: Problem) -> xr.Dataset:
    """Each word and tag token as its place in its vocabulary, and statistics of each document."""
    tokens = {"word": problem.corpus.word_tokens.id.astype(np.int32)}
    if problem.schema.reads == "tags" and len(problem.corpus.tag_tokens.id):
        tokens["tag"] = problem.corpus.tag_tokens.id.astype(np.int32)
    return as_dataset(tokens | _of_documents(problem.corpus, tokens["word"]), {}, (), _DATA_AXES)


def _of_documents(corpus: Corpus, word: np.ndarray) -> Arrays:
    """Two statistics of each document, if its tokens were these words, for `az.plot_ppc`.

    "repeats" counts the tokens whose word it has used already. "rarity" is the mean over its tokens
    of minus the log of the word's share in the real corpus, with one added to each word's count.
    """
    doc, real_word = corpus.word_tokens
    n_docs, n_words = len(corpus), len(corpus.vocabulary)
    distinct_pairs = pd.unique(doc.astype(np.int64) * n_words + word)
    repeats = corpus.lengths - np.bincount(distinct_pairs // n_words, minlength=n_docs)
    counts = np.bincount(real_word, minlength=n_words) + 1
    of_word = -np.log(counts / counts.sum())
    # An empty document gets the corpus's mean, since ArviZ's plots cannot leave out a NaN.
    rarity = np.full(n_docs, of_word[real_word].mean())
    totals = np.bincount(doc, of_word[word], n_docs)
    np.divide(totals, corpus.lengths, out=rarity, where=corpus.lengths > 0)
    return {"repeats": repeats.astype(np.int32), "rarity": rarity}


class _Simulation:
    """Makes the simulated groups, each with as many draws as `max_memory` has room for."""

    def __init__(
        self, problem: Problem, posterior: Posterior, observed: xr.Dataset, seed: int
    ) -> None:
        require_generative(problem.model)
        self.problem = problem
        self.posterior = posterior
        self.observed = observed
        self.rng = np.random.default_rng(arguments.whole_number("seed", seed, least=0))
        self.story = problem.model.program(problem.corpus)
        self.sites = stories.sites(self.story)
        self.parameter_names = list(stories.parameters(self.story))

    def run(self, names: list[str]) -> Groups:
        """Simulate the groups with these names."""
        result = {}
        if "prior" in names or "prior_predictive" in names:
            result["prior"], result["prior_predictive"] = self._prior_groups()
        if "posterior_predictive" in names:
            result["posterior_predictive"] = self._posterior_predictive()
        return {name: group for name, group in result.items() if name in names}

    def _prior_groups(self) -> tuple[xr.Dataset, xr.Dataset]:
        """Draws of the variables from the prior, and of the tokens given each, as one chain."""
        simulate = stories.simulator(self.story, stories.draw_priors(self.sites, self.rng))
        # A first draw is made only to learn its size.
        bytes_per_draw = sum(array.nbytes for array in self._draw_from_prior(simulate).values())
        n_draws = min(PRIOR_DRAWS, self._max_draws("prior", bytes_per_draw))

        variables = _stack((self._draw_from_prior(simulate) for _ in range(n_draws)), (1, n_draws))
        tokens = {str(name): variables.pop(str(name)) for name in self.observed}
        variables.pop("doc_label", None)  # It depends on the real words, so it is no prior draw.
        return (
            as_dataset(variables, self.problem.coords, ("chain", "draw"), self.problem.dims),
            as_dataset(tokens, {}, ("chain", "draw"), _DATA_AXES),
        )

    def _draw_from_prior(self, simulate: Callable[..., Arrays]) -> Arrays:
        """One draw of the tokens and the variables together."""
        priors = stories.draw_priors(self.sites, self.rng)
        sites = simulate(self._new_key(), priors)
        parameters = {name: sites[name] for name in self.parameter_names}
        with np.errstate(all="ignore"):  # Small priors draw exact zeros.
            return self._tokens_among(sites) | self.problem.variables(parameters)

    def _posterior_predictive(self) -> xr.Dataset:
        """Tokens simulated at each stored draw, or at evenly spaced ones if memory is short."""
        draws = parameter_draws(self.problem, self.posterior)
        n_chains = draws.sizes["chain"]
        max_draws = self._max_draws("posterior_predictive", n_chains * self.observed.nbytes)
        stride = math.ceil(draws.sizes["draw"] / max_draws)
        draws = draws.isel(draw=slice(None, None, stride))

        shape = n_chains, draws.sizes["draw"]
        tokens = _stack(self._simulate_tokens(self.problem.sites(draws), shape), shape)
        return as_dataset(tokens, {"draw": draws["draw"].values}, ("chain", "draw"), _DATA_AXES)

    def _simulate_tokens(self, draws: Arrays, shape: tuple[int, int]) -> Iterator[Arrays]:
        """Simulate the tokens at each draw of the sites. `shape` is (chains, draws)."""
        example = {name: draws[name][0, 0] for name in self.parameter_names}
        simulate = stories.simulator(self.story, example)
        for chain, draw in np.ndindex(shape):
            parameters = {name: draws[name][chain, draw] for name in self.parameter_names}
            yield self._tokens_among(simulate(self._new_key(), parameters))

    def _tokens_among(self, sites: Arrays) -> Arrays:
        """The simulated values of the sites that the story observes, and their statistics."""
        data = self.problem.data_among(sites)
        tokens = {
            name: data[name].astype(np.int32) for name in ("word", "tag") if name in self.observed
        }
        return tokens | _of_documents(self.problem.corpus, tokens["word"])

    def _new_key(self) -> np.ndarray:
        """The two numbers of a fresh JAX random key."""
        return self.rng.integers(2**32, size=2, dtype=np.uint32)

    def _max_draws(self, group: str, bytes_per_draw: int) -> int:
        """The number of draws that `max_memory` has room for. It must have room for one."""
        budget = self.posterior.settings["max_memory"]
        cells = bytes_per_draw // FLOAT_BYTES
        limits.require_memory(f"a draw of {group}", cells, budget, "fit with a larger one")
        return max(int(budget // bytes_per_draw), 1)


def _stack(draws: Iterable[Arrays], shape: Sequence[int]) -> Arrays:
    """Copy draws, one at a time, into arrays whose leading axes have this shape."""
    arrays: Arrays = {}
    for index, draw in zip(np.ndindex(*shape), draws, strict=True):
        for name, values in draw.items():
            if name not in arrays:
                arrays[name] = np.empty((*shape, *values.shape), values.dtype)
            arrays[name][index] = values
    return arrays
