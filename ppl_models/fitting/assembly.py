"""Putting a fit together from what a method found."""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np
import xarray as xr

from inference.contracts import Arrays
from inference.diagnostics.alignment import align
from inference.drivers.sparse_mean import SparseMean
from ppl_models import limits
from ppl_models.data.corpus import Corpus
from ppl_models.fitting.job import Job
from ppl_models.posterior.posterior import Posterior, Settings, permutable_axis, reorder
from ppl_models.results.fit import Fit
from ppl_models.schema import labeled


def assemble(
    job: Job,
    method: str,
    settings: Settings,
    *,
    history: xr.DataArray,
    stop_reason: str,
    means: Sequence[Arrays],
    draws: Sequence[list[Arrays]] = ([],),
    stats: Arrays | None = None,
    states: list[Arrays] | None = None,
) -> Fit:
    """A fit from each chain's means and list of draws, which are used up. Topics are aligned."""
    coords, dims, schema = job.coords, job.dims, job.schema
    mean_data = labeled(_by_chain(job, means), coords, ("chain",), dims)
    draw_data = labeled(_stacked(draws), coords, ("chain", "draw"), dims)
    stat_data = labeled(stats or {}, {}, ("chain", "draw"), {})
    best = int(stat_data["lp"].values.sum(1).argmax()) if "lp" in stat_data else 0
    order, axis = None, permutable_axis(mean_data, schema.permutable)
    if axis is not None and (along := schema.permutable[axis]).match_by in mean_data:
        groups = mean_data[along.within].values[0].argmax(0) if along.within in mean_data else None
        order = align(mean_data[along.match_by].values, best, groups)
        reorder(mean_data, axis, order)
        reorder(draw_data, axis, order)
    posterior = Posterior(
        method=method,
        settings=settings,
        history=history,
        stop_reason=stop_reason,
        corpus=job.corpus,
        best_chain=best,
        means=mean_data,
        draws=draw_data,
        stats=stat_data,
        order=order,
        states=states,
        tokenizing=job.corpus.tokenizing,
        corpus_digest=_digest(job.corpus),
        permutable=schema.permutable,
        products=schema.products,
    )
    return job.model.fit_type(job.model, posterior)


def _by_chain(job: Job, means: Sequence[Arrays]) -> Arrays:
    """The means as (chain, ...) arrays. Sparse ones are spelled out where they belong."""
    size = len(means) * sum(np.size(values) for values in means[0].values())
    dtype = np.float32 if size > limits.MAX_MEANS_IN_FLOAT64 else float
    arrays: Arrays = {}

    def place(name: str, like: np.ndarray | SparseMean, chain: int) -> np.ndarray:
        if name not in arrays:
            arrays[name] = np.empty((len(means), *like.shape), dtype)
        return arrays[name][chain, ...]

    for c, chain in enumerate(means):
        spelled = {
            name: x.spelled_into(place(name, x, c))
            if isinstance(x, SparseMean)
            else np.asarray(x, dtype)
            for name, x in chain.items()
            if np.size(x)
        }
        for name, values in job.variables(spelled).items():
            place(name, values, c)[...] = values  # which costs nothing if they are there already
    return arrays


def _stacked(chains: Sequence[list[Arrays]]) -> Arrays:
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


def _digest(corpus: Corpus) -> str:
    """A hash of the documents, whatever the order of the vocabulary, and of words within them."""

    def hashed(names: Sequence[object]) -> np.ndarray:
        return np.array([zlib.crc32(str(name).encode()) for name in names] + [0], np.int64)

    words = corpus.counts @ hashed(corpus.vocabulary)[:-1]
    doc, tag = corpus.tag_tokens
    tags = np.bincount(doc, hashed(corpus.tag_vocabulary)[tag], len(corpus))
    rows = np.stack([words, tags.astype(np.int64), hashed(corpus.classes)[corpus.label_ids]])
    return hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()[:16]
