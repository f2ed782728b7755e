"""What the methods share: progress bars, the memory budget, and putting a fit together."""

import dataclasses
import hashlib
import math
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from inference.diagnostics.alignment import align
from ppl_models import arguments, limits
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.results.fit import Fit
from ppl_models.schema import UNORDERED, Arrays, labeled, unordered_axis

if TYPE_CHECKING:
    from ppl_models.models.base import Model


@dataclasses.dataclass(frozen=True)
class Job:
    """What every method is given."""

    model: "Model"
    corpus: Corpus
    seed: int
    progress: bool

    def bar(self, method: str, total: int, unit: str) -> tqdm:
        """A text progress bar, which needs no notebook extension."""
        title = f"{type(self.model).__name__} by {method}"
        return tqdm(total=total, desc=title, unit=unit, disable=not self.progress, leave=False)

    def require_room(self, chains: int, by_token: bool = False) -> None:
        """Refuse at once a fit that would run out of memory."""
        entries = int(self.corpus.lengths.sum()) if by_token else self.corpus.counts.nnz
        limits.require_room(self.model._table_cells(self.corpus), entries, chains)

    def variables(self, sites: Mapping[str, Any], keep: Collection[str] | None = None) -> Arrays:
        """The model's variables at these parameters: all, or those in `keep`."""
        values = self.model._variables(sites, self.corpus)
        return {name: value for name, value in values.items() if keep is None or name in keep}


def chain_settings(
    job: Job, chains: Any, warmup: Any, draws: Any, thin: Any, keep: Any, max_memory: Any
) -> dict[str, Any]:
    """The options of an MCMC run, checked."""
    if keep is not None and (isinstance(keep, str) or not isinstance(keep, Iterable)):
        raise InputError(f'keep must be a list of variables, such as ["topic_word"], not {keep!r}')
    return {
        "seed": job.seed,
        "chains": arguments.whole_number("chains", chains),
        "warmup": arguments.whole_number("warmup", warmup, least=0),
        "draws": arguments.whole_number("draws", draws),
        "thin": arguments.whole_number("thin", thin),
        "keep": None if keep is None else list(keep),
        "max_memory": limits.memory_budget(max_memory),
    }


def stride_within_budget(sizes: Mapping[str, int], settings: Mapping[str, Any]) -> int:
    """Store every n-th draw, or with 0 none. A power of two, so a longer run keeps a subset."""
    keep = sizes if settings["keep"] is None else settings["keep"]
    for name in keep:
        arguments.one_of("a variable in keep", name, sizes)
    per_draw = 8 * settings["chains"] * sum(sizes[name] for name in keep)
    room = settings["max_memory"] // per_draw if per_draw else 0
    if not room:
        return 0
    # An interrupted run was thinned for more draws than it has, and cannot get them back.
    return int(max(2 ** math.ceil(math.log2(settings["draws"] / room)), settings.get("stride", 1)))


def stacked(chains: Sequence[list[Arrays]]) -> Arrays:
    """Lists of draws as (chain, draw, ...) arrays. Empties the draws, to hold them only once."""
    if not chains[0]:
        return {}
    shape = (len(chains), len(chains[0]))
    arrays = {name: np.empty(shape + np.shape(value)) for name, value in chains[0][0].items()}
    for c, chain in enumerate(chains):
        for d, draw in enumerate(chain):
            for name, array in arrays.items():
                array[c, d] = draw.pop(name)
    return arrays


def reorder(data: xr.Dataset, order: np.ndarray) -> None:
    """Renumber each chain's topics or subtopics, in place."""
    axis = unordered_axis(data)
    for variable in data.data_vars.values():
        if axis in variable.dims:
            for values, permutation in zip(variable.values, order, strict=True):
                values[...] = values.take(permutation, variable.dims.index(axis) - 1)


def as_sampled(data: xr.Dataset, fit: Fit) -> Arrays:
    """A copy of a fit's means or draws, with each chain's own topic numbers restored."""
    data = data.copy(deep=True)
    if fit._order is not None:
        reorder(data, np.argsort(fit._order))
    return {str(name): variable.values for name, variable in data.data_vars.items()}


def assemble(
    job: Job,
    method: str,
    settings: dict[str, Any],
    *,
    history: xr.DataArray,
    stop_reason: str,
    means: Arrays,
    draws: Arrays,
    stats: Arrays | None = None,
    states: list[Arrays] | None = None,
) -> Fit:
    """A fit from (chain, ...) means and (chain, draw, ...) draws, its topics aligned."""
    coords, dims = job.model._coords(job.corpus), job.model._dims(job.corpus)
    mean_data = labeled(means, coords, ("chain",), dims)
    draw_data = labeled(draws, coords, ("chain", "draw"), dims)
    stat_data = labeled(stats or {}, {}, ("chain", "draw"))
    scores = stat_data["lp"].values.sum(1) if "lp" in stat_data else np.zeros(1)
    best, order, axis = int(scores.argmax()), None, unordered_axis(mean_data)
    if axis is not None and UNORDERED[axis] in mean_data:
        groups = None
        if "label_subtopic" in mean_data:  # a subtopic is only ever matched within its label
            groups = mean_data["label_subtopic"].values[0].argmax(0)
        order = align(mean_data[UNORDERED[axis]].values, best, groups)
        reorder(mean_data, order)
        reorder(draw_data, order)
    return job.model._fit_type(
        model=job.model,
        method=method,
        settings=settings,
        history=history,
        stop_reason=stop_reason,
        corpus=job.corpus,
        best_chain=best,
        _means=mean_data,
        _draws=draw_data,
        _stats=stat_data,
        _order=order,
        _states=states,
        tokenizing=job.corpus.tokenizing,
        _corpus_digest=digest(job.corpus),
    )


def digest(corpus: Corpus) -> str:
    """A hash of the documents, whatever the order of the vocabulary, and of words within them."""

    def hashed(names: Sequence[Any]) -> np.ndarray:
        return np.array([zlib.crc32(str(name).encode()) for name in names] + [0], np.int64)

    words = corpus.counts @ hashed(corpus.vocabulary)[:-1]
    doc, tag = corpus.tag_tokens
    tags = np.bincount(doc, hashed(corpus.tag_vocabulary)[tag], len(corpus))
    rows = np.stack([words, tags.astype(np.int64), hashed(corpus.classes)[corpus.label_ids]])
    return hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()[:16]


def interrupt(fit: Fit | None) -> KeyboardInterrupt:
    """A Ctrl-C that carries what was finished, if anything was."""
    exception = KeyboardInterrupt("what was finished is in this exception's `.fit`")
    exception.fit = fit  # type: ignore[attr-defined]
    return exception
