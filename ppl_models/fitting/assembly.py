"""Putting a fit together from what a method found."""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np
import xarray as xr

from inference.backend.threads import map_on_spare_cores
from inference.contracts import Arrays
from inference.derived.symmetry import follower_order
from inference.diagnostics.alignment import align
from inference.drivers.sparse_mean import SparseMean
from inference.drivers.whole_state import Part
from ppl_models import limits
from ppl_models.data.corpus import Corpus
from ppl_models.data.design import Design
from ppl_models.fitting.job import Job
from ppl_models.posterior.posterior import Posterior, Settings, main_axis, reorder
from ppl_models.results.fit import Fit
from ppl_models.schema import Permutable, as_dataset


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
    state_parts: list[list[Part]] | None = None,
    search_states: list[Arrays] | None = None,
) -> Fit:
    """A fit from each chain's means and draws, with its topics renumbered to match the best's.

    The draws are emptied as they are copied, so that they are held only once.
    """
    mean_data = as_dataset(_stacked_means(job, means), job.coords, ("chain",), job.dims)
    draw_data = as_dataset(_stacked_draws(draws), job.coords, ("chain", "draw"), job.dims)
    stat_data = as_dataset(stats or {}, {}, ("chain", "draw"), {})
    best_chain = int(stat_data["lp"].values.sum(1).argmax()) if "lp" in stat_data else 0
    orders = _align_in_place(job, mean_data, draw_data, best_chain)
    formula = job.schema.prevalence
    axis = main_axis(mean_data, job.schema.permutable, job.schema.word_table)
    posterior = Posterior(
        method=method,
        settings=settings,
        history=history,
        stop_reason=stop_reason,
        corpus=job.corpus,
        best_chain=best_chain,
        means=mean_data,
        draws=draw_data,
        stats=stat_data,
        order=orders.get(axis or ""),
        other_orders={other: order for other, order in orders.items() if other != axis},
        states=states,
        state_parts=state_parts,
        search_states=search_states,
        tokenizing=job.corpus.tokenizing,
        corpus_digest=_digest(job.corpus),
        permutable=job.schema.permutable,
        products=job.schema.products,
        unmatched=job.schema.unmatched,
        word_table_name=job.schema.word_table,
        design=Design.learned(formula, job.corpus) if formula else None,
        topic_names=dict(enumerate(job.schema.permutable[axis].fixed)) if axis else {},
    )
    return job.model.fit_type(job.model, posterior)


def _align_in_place(job: Job, means: xr.Dataset, draws: xr.Dataset, best_chain: int) -> Arrays:
    """Renumber each chain's topics to match the best chain's, and return each axis's order."""
    orders: Arrays = {}
    for axis, matching in job.schema.permutable.items():
        if axis not in means.dims or matching.match_by not in means:
            continue
        order = align(
            _profiles(means[matching.match_by], axis), best_chain, _groups(means, axis, matching)
        )
        moved = {axis: order}
        for other, offset in matching.followers:
            if other in means.dims:
                moved[other] = follower_order(order, offset, means.sizes[other])
        for name, its_order in moved.items():
            reorder(means, name, its_order)
            reorder(draws, name, its_order)
        orders |= moved
    return orders


def _profiles(table: xr.DataArray, axis: str) -> np.ndarray:
    """A distribution for each chain and each entry of an axis, by which entries are matched."""
    if table.ndim == 3 and table.dims[-1] != axis:
        return table.values
    rows = table.transpose("chain", axis, ...).values
    rows = rows.reshape(*rows.shape[:2], -1)
    if rows.shape[-1] == 1:
        return np.concatenate([rows, 1 - rows], -1)
    return rows / rows.sum(-1, keepdims=True)


def _groups(means: xr.Dataset, axis: str, matching: Permutable) -> np.ndarray | None:
    """A number for each entry, if only those with the same number may be matched."""
    if matching.fixed:  # Each of those is a group of its own, and the rest are one more.
        return np.minimum(np.arange(means.sizes[axis]), len(matching.fixed))
    if matching.within in means:
        return means[matching.within].values[0].argmax(0)
    return np.array(matching.groups) if matching.groups else None


def _stacked_means(job: Job, means: Sequence[Arrays]) -> Arrays:
    """The chains' means, and the variables derived from them, as (chain, ...) arrays."""
    n_values = len(means) * sum(np.size(values) for values in means[0].values())
    dtype = np.float32 if n_values > limits.MAX_MEANS_IN_FLOAT64 else float
    stacked: Arrays = {}

    def place_for(name: str, shape: tuple[int, ...], chain: int) -> np.ndarray:
        if name not in stacked:
            stacked[name] = np.empty((len(means), *shape), dtype)
        return stacked[name][chain, ...]

    for chain, of_chain in enumerate(means):
        dense = {}
        for name, values in of_chain.items():
            if not np.size(values):
                continue
            if isinstance(values, SparseMean):  # which may be too large to hold twice
                dense[name] = values.write_into(place_for(name, values.shape, chain))
            else:
                dense[name] = np.asarray(values, dtype)
        for name, values in job.variables(dense).items():
            place_for(name, values.shape, chain)[...] = values  # free, if they are there already
    return stacked


def _stacked_draws(chains: Sequence[list[Arrays]]) -> Arrays:
    """Lists of draws as (chain, draw, ...) arrays. Each draw is left empty."""
    if not chains[0]:
        return {}
    leading = (len(chains), len(chains[0]))
    stacked = {name: np.empty(leading + np.shape(value)) for name, value in chains[0][0].items()}

    def copy_chain(chain: int) -> None:
        for number, draw in enumerate(chains[chain]):
            for name, array in stacked.items():
                array[chain, number] = draw.pop(name)

    map_on_spare_cores(copy_chain, range(len(chains)))
    return stacked


def _digest(corpus: Corpus) -> str:
    """A hash of the documents, whatever the order of the vocabulary, and of words within them."""

    def hashed(names: Sequence[object]) -> np.ndarray:
        """The last entry, 0, is what the label -1 of an unlabeled document picks."""
        return np.array([zlib.crc32(str(name).encode()) for name in names] + [0], np.int64)

    words = corpus.counts @ hashed(corpus.vocabulary)[:-1]
    doc, tag = corpus.tag_tokens
    tags = np.bincount(doc, hashed(corpus.tag_vocabulary)[tag], len(corpus))
    rows = np.stack([words, tags.astype(np.int64), hashed(corpus.classes)[corpus.label_ids]])
    return hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()[:16]
