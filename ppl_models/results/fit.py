"""What a fit of any model holds and can tell."""

import dataclasses
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
import xarray as xr

from inference.diagnostics import arviz_compat
from ppl_models import arguments, limits
from ppl_models.data.corpus import Corpus
from ppl_models.data.matching import match
from ppl_models.data.tokenizing import Tokenizing
from ppl_models.display import pages
from ppl_models.errors import InputError, warn
from ppl_models.posterior import diagnosis, summary
from ppl_models.schema import PRODUCTS, Arrays, product, unordered_axis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppl_models.models.base import Model

WORD_TABLES = ("topic_word", "subtopic_word", "label_word")
BY_DOCUMENT = ("doc", "word_token", "tag_token")


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """What a model learned from a corpus.

    Chains on real text find different topics. Results with a topic or subtopic axis therefore
    come from one chain, by default `best_chain`; all others are averaged over the chains.

    Attributes:
        model, corpus, method, settings: What was fitted to what, and how.
        history: The log joint, objective or ELBO at each step, warmup sweeps included.
        stop_reason: "finished", "converged", "max_iter" or "interrupted".
        best_chain: The chain with the highest mean log joint.
    """

    model: "Model"
    method: str
    settings: dict[str, Any]
    history: xr.DataArray
    stop_reason: str
    corpus: Corpus | None
    best_chain: int
    _means: xr.Dataset  # (chain, ...), over every draw
    _draws: xr.Dataset  # (chain, draw, ...), as many as the budget allows
    _stats: xr.Dataset  # (chain, draw), for every draw
    _order: np.ndarray | None  # aligned topic k of chain c is its own topic _order[c, k]
    _states: list[Arrays] | None  # where each chain stopped
    tokenizing: Tokenizing | None
    _corpus_digest: str
    _by_tag: xr.Dataset | None = None  # what is left of the tag occurrences without the corpus

    @property
    def notes(self) -> list[str]:
        """What a reader of these results should know."""
        stride, budget = self.settings.get("stride", 1), self.settings["max_memory"]
        if self.settings.get("draws", 0) < self.settings.get("draws_asked", 0):
            return [
                f"To stay within max_memory ({limits.size_text(budget)}), the means rest on only "
                f"{self.settings['draws']:,} draws. Raise max_memory to get more."
            ]
        if stride == 1 or self.settings.get("keep") == []:
            return []
        stored = f"one draw in {stride} is" if stride else "no draws are"
        return [
            f"To stay within max_memory ({limits.size_text(budget)}), {stored} stored; means still "
            "use every draw. Raise max_memory or, in Python, name the variables needed in keep=."
        ]

    def mean(self, name: str, *, chain: int | None = None) -> xr.DataArray:
        """The posterior mean of a variable, or EM's estimate."""
        if str(name).startswith("doc_"):
            self._require_corpus(name)
        arguments.one_of("the variable", name, self._names())
        values = self._product_means(name, chain) if name in PRODUCTS else self._means[name]
        if chain is None and unordered_axis(values) is None:
            return values.mean("chain")
        return values.sel(chain=self._chain(chain), drop=True).copy()

    def to_arviz(self, *, var_names: Iterable[str] | str | None = None) -> Any:
        """The stored draws in the installed ArviZ's own container. EM's estimate is one draw."""
        groups = {"posterior": self._posterior(var_names)}
        if self._stats:
            groups["sample_stats"] = self._stats.sel(draw=groups["posterior"]["draw"].values)
        if (pointwise := self._pointwise()) is not None:
            groups["log_likelihood"] = pointwise
        return arviz_compat.to_arviz(groups)

    def diagnose(self) -> diagnosis.Diagnosis:
        """Has this fit converged? R-hat and ESS of aligned topics, with advice in plain words."""
        return diagnosis.diagnose(self)

    def topic_stability(self) -> pd.DataFrame:
        """For each topic or subtopic of the best chain, in how many chains it recurs.

        `overlap` is the share of word probability that it has in common with its match in another
        chain, averaged over those. It recurs where that is at least a half.
        """
        return diagnosis.stability(self)

    def predictive_check(self, *, replicates: int = 100, seed: int = 0) -> pd.DataFrame:
        """Statistics of the corpus, beside their 95% range in corpora simulated from the fit.

        `p_value` is the share of simulations above the observed value: near 0 or 1, the model
        misses that feature. A fit with no stored draws simulates from its means.
        """
        return diagnosis.predictive_check(self, replicates, seed)

    def summary(self) -> pd.DataFrame:
        """A row for each variable: its shape and the worst diagnostics of its largest entries."""
        return summary.table(self)

    def top_words(self, n: int = 10, *, chain: int | None = None) -> pd.DataFrame:
        """The likeliest words of each topic, subtopic or label: a row each, best first."""
        return ranked(self._word_table(chain), n)

    # Matplotlib is slow to import, so the plots are imported when they are needed.

    def plot_topics(
        self, n: int = 8, *, topics: Iterable[Any] | None = None, chain: int | None = None
    ) -> "Figure":
        """Bars for the top words and tags of these topics or labels; by default the first 12."""
        from ppl_models.display import fit_plots

        return fit_plots.topics(self, n, topics, chain)

    def plot_history(self) -> "Figure":
        """Each chain's log joint, or the curve of EM, annealing or SVI."""
        from ppl_models.display import fit_plots

        return fit_plots.history(self)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: topics, tags, noise, diagnostics and settings."""
        pages.write_fit(path, self)

    def _repr_html_(self) -> str:
        return pages.of_fit(self)

    @property
    def _word_variable(self) -> str | None:
        return next((t for t in WORD_TABLES if t in self._means), None)

    def _word_table(self, chain: int | None) -> xr.DataArray:
        if self._word_variable is None:
            raise InputError(f"{type(self.model).__name__} has no table of word probabilities")
        return self.mean(self._word_variable, chain=chain)

    def resume(self, draws: int = 100, *, progress: bool = True) -> Self:
        """A fit with `draws` more draws a chain, as if they had been asked for at first."""
        from ppl_models import fitting  # which builds fits, and so imports this module

        return cast(Self, fitting.resume(self, draws, progress))

    def save(self, path: str | os.PathLike[str], *, include_data: bool = True) -> None:
        """Write one netCDF file, for `load`. ArviZ and xarray open it too.

        `include_data=False` leaves out everything about single documents, for sharing. Such a fit
        still predicts, but cannot be resumed.
        """
        from ppl_models.results import saving  # which builds fits, and so imports this module

        saving.save(self, path, include_data)

    def _without_documents(self) -> Self:
        def general(data: xr.Dataset) -> xr.Dataset:
            return data.drop_dims(BY_DOCUMENT, errors="ignore")

        changes: dict[str, Any] = {"_means": general(self._means), "_draws": general(self._draws)}
        return dataclasses.replace(self, corpus=None, _states=None, **changes)

    def _require_corpus(self, what: str) -> Corpus:
        if self.corpus is None:
            raise InputError(
                f"{what} needs the documents, but this was saved with include_data=False"
            )
        return self.corpus

    def __repr__(self) -> str:
        return summary.text(self)

    def _pointwise(self) -> xr.Dataset | None:
        """The log likelihood of each document, for models where leaving one out makes sense."""
        return None

    def _names(self) -> list[str]:
        own = [str(name) for name in self._means if name != "tag_noise"]
        return own + [name for name, other in PRODUCTS.items() if {"doc_topic", other} <= set(own)]

    def _chain(self, chain: int | None) -> int:
        if chain is None:
            return self.best_chain
        return arguments.whole_number("chain", chain, least=0, most=self._means.sizes["chain"] - 1)

    def _each_chain(self) -> list[Arrays]:
        """The means of each chain."""
        arrays = {str(name): variable.values for name, variable in self._means.items()}
        chains = range(self._means.sizes["chain"])
        return [{name: array[c] for name, array in arrays.items()} for c in chains]

    def _stored(self, names: Iterable[str]) -> xr.Dataset:
        """The stored draws of these variables, numbered by their place among all draws."""
        names = list(names)
        if self.method == "em":
            return self._means[names].expand_dims(draw=[0], axis=1)
        missing = [name for name in names if name not in self._draws]
        if missing or not names:
            raise InputError(
                f"this fit stored no draws of {', '.join(missing) or 'anything'}; "
                "fit again with them in keep= and a max_memory that has room"
            )
        draws = self._draws[names]
        return draws.assign_coords(draw=draws["draw"] * self.settings.get("stride", 1))

    def _posterior(self, var_names: Iterable[str] | str | None = None) -> xr.Dataset:
        if var_names is None:
            source = self._means if self.method == "em" else self._draws
            var_names = [name for name in self._names() if name in source]
        variables = {}
        for name in [var_names] if isinstance(var_names, str) else var_names:
            arguments.one_of("a name in var_names", name, self._names())
            if name in PRODUCTS:
                factors = self._stored(["doc_topic", PRODUCTS[name]])
                self._require_product(name, factors.sizes["chain"] * factors.sizes["draw"])
                variables[name] = product(factors, name)
            else:
                variables[name] = self._stored([name])[name]
        # The attributes let `agreement` refuse these draws for the reasons that it refuses a fit.
        attrs = {"method": self.method, "corpus_digest": self._corpus_digest}
        return xr.Dataset(variables, attrs=attrs) if variables else self._stored([])

    def _require_product(self, name: str, copies: int) -> None:
        cells = self._means.sizes["doc"] * self._means.sizes[name.removeprefix("doc_")]
        way_out = f"multiply the rows that you need of doc_topic by {PRODUCTS[name]}"
        limits.require_memory(name, copies * cells, self.settings["max_memory"], way_out)

    def _product_means(self, name: str, chain: int | None) -> xr.DataArray:
        """The mean of a product is not the product of the means, so this goes through the draws."""
        self._require_product(name, 1)
        factors = self._stored(["doc_topic", PRODUCTS[name]])
        if chain is not None:
            factors = factors.sel(chain=[self._chain(chain)])
        left, right = factors["doc_topic"], factors[PRODUCTS[name]]
        total = np.tensordot(left.values, right.values, axes=([0, 1, 3], [0, 1, 2]))
        total /= factors.sizes["chain"] * factors.sizes["draw"]
        mean = xr.DataArray(total, [factors["doc"], factors[right.dims[-1]]], name=name)
        return mean.expand_dims(chain=[self._chain(chain)])

    def _vocabulary(self, axis: str) -> tuple[str, ...]:
        if self.corpus is not None:
            return self.corpus.vocabulary if axis == "word" else self.corpus.tag_vocabulary
        return tuple(self._means[axis].values.tolist()) if axis in self._means.dims else ()

    def _match(self, new: Any) -> Corpus:
        """New documents in this fit's vocabularies."""
        words, tags = self._vocabulary("word"), self._vocabulary("tag")
        corpus = match(new, vocabulary=words, tag_vocabulary=tags, tokenizing=self.tokenizing)
        if corpus.unknown_words and corpus.counts.nnz == 0:
            warn(f"The fit knows none of these {corpus.unknown_words:,} words, and skipped them.")
        return corpus


def ranked(table: xr.DataArray, n: int) -> pd.DataFrame:
    """The names of the n largest entries in each row."""
    order = np.argsort(-table.values, axis=1, kind="stable")[:, : arguments.whole_number("n", n)]
    rows, columns = (table.get_index(dim) for dim in table.dims)
    ranks = pd.RangeIndex(1, order.shape[1] + 1, name="rank")
    return pd.DataFrame(columns.to_numpy()[order], index=rows, columns=ranks)


def by_document(values: np.ndarray, corpus: Corpus, columns: pd.Index) -> pd.DataFrame:
    """A result with a row for each new document. `attrs` counts the words that were skipped."""
    table = pd.DataFrame(values, index=corpus.ids, columns=columns)
    table.attrs["unknown_words"] = corpus.unknown_words
    return table
