"""What a fit of any model can tell."""

import dataclasses
import os
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from inference.contracts import Arrays
from inference.diagnostics import arviz_compat
from ppl_models import markup
from ppl_models.data import export
from ppl_models.data.corpus import Corpus
from ppl_models.display import pages, topic_map
from ppl_models.errors import InputError
from ppl_models.posterior import diagnosis, naming, recurrence, summary, tables
from ppl_models.posterior.posterior import Names, Posterior, ranked
from ppl_models.problem import Generative, Problem
from ppl_models.results import exporting, predictive, saving
from ppl_models.results.archive import File
from ppl_models.schema import describe

if TYPE_CHECKING:  # Matplotlib is slow to import, so the plots are imported when they are needed
    from matplotlib.figure import Figure

F = TypeVar("F", bound="Fit")


class Fittable(Generative, Protocol):
    """A model, as its fits and the methods that make them see it."""

    fit_type: ClassVar[type["Fit"]]

    def carry_on(self, fit: F, draws: int, progress: bool, warmup: int) -> F: ...


class Fit:
    """What a model learned from a corpus.

    Chains on real text find different topics. Results with a topic or subtopic axis therefore
    come from one chain, by default `best_chain`; all others are averaged over the chains.

    Attributes:
        model, corpus, method, settings: What was fitted to what, and how.
        history: The log joint, objective or ELBO at each step, warmup sweeps included.
        stop_reason: "finished", "converged", "max_iter" or "interrupted".
        best_chain: The chain with the highest mean log joint.
        notes: What a reader of these results should know.
    """

    def __init__(self, model: Fittable, posterior: Posterior) -> None:
        self.model, self.posterior, self.corpus = model, posterior, posterior.corpus
        self.method, self.settings = posterior.method, posterior.settings
        self.history, self.stop_reason = posterior.history, posterior.stop_reason
        self.best_chain, self.notes = posterior.best_chain, summary.notes(posterior)

    def mean(self, name: str, *, chain: int | None = None) -> xr.DataArray:
        """The posterior mean of a variable, or EM's estimate."""
        return self.posterior.mean(name, chain)

    def to_arviz(self, *, var_names: Names = None, groups: Names = None, seed: int = 0) -> Any:
        """The stored draws in the installed ArviZ's own container. EM's estimate is one draw.

        `groups` adds any of "prior", "prior_predictive" and "posterior_predictive" to those that
        need no simulation. Name one that this fit lacks, such as "log_likelihood", to be told why.
        """
        found = exporting.groups(self.model, self.posterior, var_names, groups, seed)
        return arviz_compat.to_arviz(found)

    def to_numpyro(self) -> Arrays:
        """The stored draws by site, with the chains end to end, as `Predictive` takes them."""
        problem = Problem(self.model, self.posterior.require_corpus("to_numpyro"))
        sites = problem.sites(exporting.parameter_draws(problem, self.posterior))
        return {name: x.reshape(-1, *x.shape[2:]) for name, x in sites.items()}

    def to_pyldavis(self, *, chain: int | None = None) -> dict[str, object]:
        """The arguments of `pyLDAvis.prepare(**...)`. It shows topic k as k + 1.

        Parameters
        ----------
        chain : int, optional
            The chain whose topics are shown. By default it is `best_chain`.

        Returns
        -------
        dict
            Its entry "mds" places the topics on the map. To use another of pyLDAvis's methods,
            replace it: `fit.to_pyldavis() | {"mds": "mmds"}`.
        """
        corpus, words = (
            self.posterior.require_corpus("to_pyldavis"),
            self.posterior.word_table(chain),
        )
        return {
            "topic_term_dists": words.values,
            "doc_topic_dists": self._shares(corpus, str(words.dims[0]), chain),
            "doc_lengths": np.array(corpus.lengths),
            "vocab": list(corpus.vocabulary),
            "term_frequency": np.asarray(corpus.counts.sum(0)).ravel(),
            "sort_topics": False,
            "mds": topic_map.coordinates,
        }

    def _shares(self, corpus: Corpus, axis: str, chain: int | None) -> np.ndarray:
        return self.mean(f"doc_{axis}", chain=chain).values

    def diagnose(self) -> diagnosis.Diagnosis:
        """Has this fit converged, what may be reported if not, and what would help?"""
        return diagnosis.diagnose(self.posterior)

    def topic_stability(self) -> pd.DataFrame:
        """For each topic or subtopic of the best chain, in how many chains it recurs.

        `overlap` is the share of word probability that it has in common with its match in another
        chain, averaged over those. It recurs where that is at least a half.
        """
        return recurrence.stability(self.posterior)

    def predictive_check(self, *, replicates: int = 100, seed: int = 0) -> pd.DataFrame:
        """Statistics of the corpus, beside their 95% range in corpora simulated from the fit.

        `p_value` is the share of simulations above the observed value: near 0 or 1, the model
        misses that feature. A fit with no stored draws simulates from its means.
        """
        return predictive.check(self.model, self.posterior, replicates, seed)

    def summary(self) -> pd.DataFrame:
        """A row for each variable: its shape and the worst diagnostics of its largest entries."""
        return summary.table(self.posterior, summary.judgment(self.posterior))

    def top_words(
        self, n: int = 10, *, chain: int | None = None, by: str = "probability"
    ) -> pd.DataFrame:
        """The top words of each topic, subtopic or label: a row each, best first.

        `by="frex"` and `by="relevance"` favor the words that others have less of.
        """
        return ranked(tables.word_scores(self.posterior, by, chain), n)

    def topics(self) -> pd.DataFrame:
        """A row a topic: its name, its mean share of a document with a 90% interval, the number
        of chains that have it, its status, coherence and words. Report the "reliable" ones."""
        return tables.topics(self.posterior)

    def word_table(self, n: int = 10, *, by: str = "probability") -> pd.DataFrame:
        """Each topic's top words in long form, with their probabilities and 90% intervals."""
        return tables.words(self.posterior, n, by)

    def top_documents(self, n: int = 5) -> pd.DataFrame:
        """For each topic, the documents with the largest share of it, and how they begin."""
        return tables.top_documents(self.posterior, n)

    def topics_by(self, by: object, *, bins: int | None = None) -> pd.DataFrame:
        """Each topic's mean share in each group of documents, with a 90% interval.

        `by` is a metadata column's name, "label", a Series indexed by the documents' ids, or a list
        in the documents' order. A Series gets a warning where its index may match the ids by
        chance, as when the corpus was made from a list of texts and numbered them itself.
        Numbers with many values are cut at quantiles, and dates go by day, week, month, quarter or
        year. `bins` is the most groups that either may make.
        """
        return tables.by_group(self.posterior, by, bins)

    def named(self, names: Mapping[int, str]) -> Self:
        """The same fit with names for these topics, which its tables, plots and files show."""
        named = dataclasses.replace(self.posterior, topic_names=naming.added(self.posterior, names))
        return type(self)(self.model, named)

    def match(self, other: "Fit") -> pd.DataFrame:
        """Each topic's `match` in another fit, one to one, and whether it `recurs` there."""
        if not isinstance(other, Fit):
            raise InputError(f"match takes another fit, not a {type(other).__name__}")
        return recurrence.matched(self.posterior.word_table(), other.posterior.word_table())

    def to_tables(self, path: str | os.PathLike[str], *, by: object = None) -> None:
        """Write tables of topics, words and documents, to an .xlsx file or a folder of CSVs."""
        export.require_tables_path(path)
        export.write_tables(tables.sheets(self.posterior, by), path)

    def plot_topics_by(
        self, by: object, *, topics: Iterable[Hashable] | None = None, bins: int | None = None
    ) -> "Figure":
        """`topics_by`, with a panel for each of these topics; by default the first 24."""
        from ppl_models.display import table_plots

        return table_plots.by_group(self.posterior, self.topics_by(by, bins=bins), topics)

    def plot_topics(
        self, n: int = 8, *, topics: Iterable[Hashable] | None = None, chain: int | None = None
    ) -> "Figure":
        """Bars for the top words and tags of these topics or labels; by default the first 12."""
        from ppl_models.display import fit_plots

        return fit_plots.topics(self.posterior, n, topics, chain)

    def plot_history(self) -> "Figure":
        """Each chain's log joint, or the curve of EM, annealing or SVI."""
        from ppl_models.display import fit_plots

        return fit_plots.history(self.posterior)

    def to_html(self, path: str | os.PathLike[str], *, by: object = None) -> None:
        """Write one self-contained page: the diagnosis, every topic, noise tags and settings."""
        blocks = pages.of_fit(repr(self), self.posterior, by)
        markup.write_page(path, f"A fit of {type(self.model).__name__}", blocks)

    def resume(self, draws: int = 100, *, warmup: int = 0, progress: bool = True) -> Self:
        """A fit with `draws` more draws a chain, as if they had been asked for at first.

        With `warmup`, the draws so far and that many more steps count as warmup, and only the new
        draws are kept.
        """
        return self.model.carry_on(self, draws, progress, warmup)

    def save(self, path: File, *, include_data: bool = True, draws: bool = True) -> None:
        """Write one netCDF file, for `load`. ArviZ and xarray open it too.

        `path` may also be a file that is open for writing bytes.

        `draws=False` makes a small file, which gives the same tables and resumes alike.
        `include_data=False` leaves out everything about single documents, for sharing. Such a fit
        still predicts, but cannot be resumed.
        """
        saving.save(self.model, self.posterior, path, include_data, draws)

    def __repr__(self) -> str:
        return summary.text(describe(self.model), self.posterior)

    def _repr_html_(self) -> str:
        return markup.fragment(markup.headed(repr(self)) + pages.topics(self.posterior, 8, most=10))


def by_document(values: np.ndarray, corpus: Corpus, columns: pd.Index) -> pd.DataFrame:
    """A result with a row for each new document. `attrs` counts the words that were skipped."""
    table = pd.DataFrame(values, index=corpus.ids, columns=columns)
    table.attrs["unknown_words"] = corpus.unknown_words
    return table
