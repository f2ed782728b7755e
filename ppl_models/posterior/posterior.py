"""Chains of draws and means, with named axes."""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from inference.contracts import Arrays
from inference.drivers.whole_state import Part
from ppl_models import arguments, limits
from ppl_models.data.corpus import Corpus
from ppl_models.data.design import Design
from ppl_models.data.matching import match
from ppl_models.data.tokenizing import Tokenizing
from ppl_models.errors import InputError, warn
from ppl_models.schema import Permutable, product

Settings = dict[str, Any]  # options by name, as JSON can hold them
Names = Iterable[str] | str | None

REORDERED_AT_A_TIME = 2**22  # values, so that no large table is copied whole


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior:
    """All that a run left behind. `Fit` describes the first six fields."""

    method: str
    settings: Settings
    history: xr.DataArray
    stop_reason: str
    corpus: Corpus | None
    best_chain: int

    means: xr.Dataset  # (chain, ...), over every draw
    draws: xr.Dataset  # (chain, draw, ...), as many as the memory budget allows
    stats: xr.Dataset  # (chain, draw), for every draw
    order: np.ndarray | None  # aligned topic k of chain c is its own topic order[c, k]
    other_orders: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # by axis

    # Where each chain stopped, in its own numbering of the topics. For Gibbs, `states` has the
    # assignments, `state_parts` whatever else the sampler's state holds, and `search_states` the
    # place that a search for a merged start had reached, if it was cut short.
    states: list[Arrays] | None
    state_parts: list[list[Part]] | None = None
    search_states: list[Arrays] | None = None

    tokenizing: Tokenizing | None
    corpus_digest: str  # by which `agreement` tells whether two fits are of the same documents
    permutable: Mapping[str, Permutable]  # from the model's schema
    products: Mapping[str, tuple[str, str]]  # likewise
    unmatched: tuple[str, ...] = ()  # likewise
    word_table_name: str | None = None  # likewise
    design: Design | None = None  # how the model's formula reads metadata, if it has a formula
    topic_names: Mapping[int, str] = dataclasses.field(default_factory=dict)
    one_topic_each: bool = False  # whether the topics are clusters: see `clusters.as_topics`

    # Summaries that stand in for what a saved file left out.
    by_tag: xr.Dataset | None = None  # each tag's count and noise share, without the corpus
    by_topic: xr.Dataset | None = None  # each topic's shares and coherence, without the corpus
    judgment: Settings | None = None  # R-hat and ESS, without the draws

    @property
    def axis(self) -> str | None:
        """The axis along which chains are matched, such as "topic", if there is one."""
        return main_axis(self.means, self.permutable, self.word_table_name)

    @property
    def names(self) -> list[str]:
        """The variables that can be asked for."""
        own = [str(name) for name in self.means if name != "tag_noise"]
        return own + [name for name, factors in self.products.items() if set(factors) <= set(own)]

    def chain(self, chain: int | None) -> int:
        """A chain's number, checked; by default the best."""
        if chain is None:
            return self.best_chain
        return arguments.whole_number("chain", chain, least=0, most=self.means.sizes["chain"] - 1)

    def each_chain(self) -> list[Arrays]:
        """The means of each chain."""
        arrays = {str(name): variable.values for name, variable in self.means.items()}
        chains = range(self.means.sizes["chain"])
        return [{name: array[c] for name, array in arrays.items()} for c in chains]

    def mean(self, name: str, chain: int | None = None) -> xr.DataArray:
        """A variable's mean: over all chains, unless it has topics, which differ between them."""
        if str(name).startswith("doc_"):
            self.require_corpus(name)
        arguments.one_of("the variable", name, self.names)
        values = self.means[name] if name in self.means else self._product_means(name, chain)
        if chain is None and permutable_axis(values, [*self.permutable, *self.unmatched]) is None:
            return values.mean("chain")
        return values.sel(chain=self.chain(chain), drop=True).copy()

    @property
    def word_variable(self) -> str | None:
        """The table with a row of word probabilities for each topic, subtopic or label."""
        if self.word_table_name:
            return self.word_table_name if self.word_table_name in self.means else None
        tables = [*(axis.match_by for axis in self.permutable.values()), "label_word"]
        return next((name for name in tables if name in self.means), None)

    def word_table(self, chain: int | None = None) -> xr.DataArray:
        """The mean of `word_variable`, with the topics' names."""
        if self.word_variable is None:
            raise InputError("this model has no table of word probabilities")
        return self.named(self.mean(self.word_variable, chain))

    def named(self, table: xr.DataArray) -> xr.DataArray:
        """The table with each named topic labeled by its name, in place of its number."""
        if not self.topic_names:
            return table
        shown = [self.topic_names.get(k, k) for k in range(table.sizes[self.axis])]
        return table.assign_coords({self.axis: np.array(shown, object)})

    def stored(self, names: list[str]) -> xr.Dataset:
        """The stored draws of these variables, numbered by their place among all draws."""
        if self.method == "em":
            return self.means[names].expand_dims(draw=[0], axis=1)
        missing = [name for name in names if name not in self.draws]
        if self.judgment is not None:
            raise InputError("this fit was saved with draws=False; `resume` takes new ones")
        if missing or not names:
            raise InputError(
                f"this fit stored no draws of {', '.join(missing) or 'anything'}; "
                "fit again with them in keep= and a max_memory that has room"
            )
        draws = self.draws[names]
        stride = self.settings.get("stride", 1)
        first = math.ceil(self.settings.get("stored_from", 0) / stride)
        return draws.assign_coords(draw=(first + draws["draw"]) * stride)

    def select(self, var_names: Names = None) -> xr.Dataset:
        """The stored draws of these variables, or of all. Products are worked out if named."""
        if var_names is None:
            source = self.means if self.method == "em" else self.draws
            var_names = [name for name in self.names if name in source]
        variables = {}
        for name in [var_names] if isinstance(var_names, str) else var_names:
            arguments.one_of("a name in var_names", name, self.names)
            if name in self.means:
                variables[name] = self.stored([name])[name]
            else:
                variables[name] = product(*self._factors(name, for_each_draw=True))
        # The attributes let `agreement` refuse these draws for the reasons that it refuses a fit.
        attrs = {"method": self.method, "corpus_digest": self.corpus_digest}
        return xr.Dataset(variables, attrs=attrs) if variables else self.stored([])

    def _factors(self, name: str, for_each_draw: bool) -> tuple[xr.DataArray, xr.DataArray]:
        """The draws whose product this is, if the budget has room for it."""
        left, right = self.stored(list(self.products[name])).values()
        cells = left.shape[2] * right.shape[3] * (left[..., 0, 0].size if for_each_draw else 1)
        way_out = f"multiply the rows that you need of {left.name} by {right.name}"
        limits.require_memory(name, cells, self.settings["max_memory"], way_out)
        return left, right

    def _product_means(self, name: str, chain: int | None) -> xr.DataArray:
        """The mean of a product is not the product of the means, so this goes through the draws."""
        chosen = {} if chain is None else {"chain": [self.chain(chain)]}
        left, right = (factor.sel(chosen) for factor in self._factors(name, for_each_draw=False))
        total = np.tensordot(left.values, right.values, axes=([0, 1, 3], [0, 1, 2]))
        total /= left.sizes["chain"] * left.sizes["draw"]
        mean = xr.DataArray(total, [left[left.dims[2]], right[right.dims[3]]], name=name)
        return mean.expand_dims(chain=[self.chain(chain)])

    def as_sampled(self, data: xr.Dataset) -> Arrays:
        """A copy of the means or draws, with each chain's own topic numbers restored."""
        data = data.copy(deep=True)
        if self.order is not None:
            reorder(data, self.axis, np.argsort(self.order))
        for axis, order in self.other_orders.items():
            reorder(data, axis, np.argsort(order))
        return {str(name): variable.values for name, variable in data.data_vars.items()}

    def require_corpus(self, what: str) -> Corpus:
        """The training corpus, or an error that says that `what` needs it."""
        if self.corpus is None:
            raise InputError(
                f"{what} needs the documents, but this was saved with include_data=False"
            )
        return self.corpus

    def match(self, new: object) -> Corpus:
        """New documents in this fit's vocabularies."""
        if self.corpus is not None:
            words, tags = self.corpus.vocabulary, self.corpus.tag_vocabulary
        else:
            words, tags = (tuple(self.means.indexes.get(axis, ())) for axis in ("word", "tag"))
        corpus = match(new, vocabulary=words, tag_vocabulary=tags, tokenizing=self.tokenizing)
        if corpus.unknown_words and corpus.counts.nnz == 0:
            warn(f"The fit knows none of these {corpus.unknown_words:,} words, and skipped them.")
        return corpus


def permutable_axis(data: xr.Dataset | xr.DataArray, axes: Iterable[str]) -> str | None:
    """The first of these axes that the data have."""
    return next((axis for axis in axes if axis in data.dims), None)


def main_axis(means: xr.Dataset, permutable: Iterable[str], word_table: str | None) -> str | None:
    """The permutable axis that tables and plots go by. It must be that of any `word_table`."""
    return permutable_axis(means.get(word_table, means), permutable)


def reorder(data: xr.Dataset, axis: Hashable, order: np.ndarray) -> None:
    """Renumber each chain's topics or subtopics, in place."""
    for variable in data.data_vars.values():
        positions = [position for position, dim in enumerate(variable.dims) if dim == axis]
        for position in positions:
            for of_chain, permutation in zip(variable.values, order, strict=True):
                topics_first = np.moveaxis(of_chain, position - 1, 0)[..., None]
                n_parts = of_chain.size // REORDERED_AT_A_TIME + 1
                for part in np.array_split(topics_first, n_parts, axis=1):
                    part[...] = part[permutation]


def largest(table: np.ndarray, n: int) -> np.ndarray:
    """The columns of each row's n largest entries, largest first; ties in their own order."""
    n = min(n, table.shape[1])
    columns = np.empty((len(table), n), int)
    if n == 0:
        return columns
    for number, negated in enumerate(-table):
        # Only the entries up to the nth are sorted. "Not greater" keeps any NaN among them.
        nth = np.partition(negated, n - 1)[n - 1]
        candidates = np.flatnonzero(~(negated > nth))
        columns[number] = candidates[np.argsort(negated[candidates], kind="stable")[:n]]
    return columns


def ranked(table: xr.DataArray, n: int) -> pd.DataFrame:
    """The names of the n largest entries in each row."""
    order = largest(table.values, arguments.whole_number("n", n))
    rows, columns = (table.get_index(dim) for dim in table.dims)
    ranks = pd.RangeIndex(1, order.shape[1] + 1, name="rank")
    return pd.DataFrame(columns.to_numpy()[order], index=rows, columns=ranks)


def long_form(posterior: Posterior, rows_per_topic: int, **columns: ArrayLike) -> pd.DataFrame:
    """A table with a column of topics, and then these arrays, each flattened topic by topic."""
    topic = posterior.word_table().get_index("topic").repeat(rows_per_topic)
    flattened = {name: np.ravel(np.asarray(values)) for name, values in columns.items()}
    return pd.DataFrame({"topic": topic, **flattened})
