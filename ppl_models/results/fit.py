"""The base class of all fits, with the tables, plots and exports that models have in common."""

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
from ppl_models.posterior import (
    by_group,
    clusters,
    diagnosis,
    effects,
    naming,
    recurrence,
    summary,
    tables,
)
from ppl_models.posterior.completion import Predicted
from ppl_models.posterior.pooling import SAME_OVERLAP
from ppl_models.posterior.posterior import Names, Posterior, ranked
from ppl_models.posterior.scores import Scores
from ppl_models.problem import Generative, Problem
from ppl_models.results import exporting, held_out, methods, predictive, saving
from ppl_models.results.archive import File
from ppl_models.schema import describe, short_name

if TYPE_CHECKING:  # Matplotlib is slow to import, so the plots are imported when they are needed
    from matplotlib.figure import Figure

F = TypeVar("F", bound="Fit")
Bins = int | Iterable[object] | None  # The most groups to make, or the edges of the bins.


class Fittable(Generative, Protocol):
    """The members of `Model` that fits and fitting use. They cannot import `Model` itself."""

    fit_type: ClassVar[type["Fit"]]

    def carry_on(self, fit: F, draws: int, progress: bool, warmup: int) -> F: ...


class Fit:
    """The result of fitting a model to a corpus. `Model.fit` and `load` return one.

    Chains on real text find different topics. Results with a topic or subtopic axis therefore
    come from one chain, by default `best_chain`, and the other chains' topics are renumbered to
    match it. All other results are averaged over the chains.

    Attributes
    ----------
    model : Model
        The model that was fitted. After `learn_priors`, it holds the learned priors.
    corpus : Corpus or None
        The training documents, or None if the fit was saved with `include_data=False`.
    method : str
        "gibbs", "nuts", "em" or "svi".
    settings : dict
        The options of the run by name, including those left at their defaults.
    history : xarray.DataArray
        The log joint, objective or ELBO at each step. For Gibbs it includes the warmup sweeps.
    stop_reason : str
        "finished", "converged", "max_iter" or "interrupted".
    best_chain : int
        The chain with the highest mean log joint. EM and SVI have only chain 0.
    notes : list of str
        Caveats that a reader of these results should know, such as that draws were thinned.
    """

    def __init__(self, model: Fittable, posterior: Posterior) -> None:
        self.model = model
        self.posterior = posterior
        self.corpus = posterior.corpus
        self.method = posterior.method
        self.settings = posterior.settings
        self.history = posterior.history
        self.stop_reason = posterior.stop_reason
        self.best_chain = posterior.best_chain
        self.notes = summary.notes(posterior)

    def mean(self, name: str, *, chain: int | None = None) -> xr.DataArray:
        """Return the posterior mean of a variable, or EM's estimate of it.

        Parameters
        ----------
        name : str
            A variable of the model, such as "topic_word". One named `a_b` holds P(b | a).
        chain : int, optional
            The chain to read. By default, a variable with a topic or subtopic axis comes from
            `best_chain`, and any other is averaged over the chains.

        Returns
        -------
        xarray.DataArray
            The mean, with named axes. Topics keep their numbers here, even after `named`.
        """
        return self.posterior.mean(name, chain)

    def to_arviz(self, *, var_names: Names = None, groups: Names = None, seed: int = 0) -> Any:
        """Export the stored draws to ArviZ, with the chains' topics aligned.

        EM's estimate is exported as a single draw.

        Parameters
        ----------
        var_names : str or list of str, optional
            The variables of the group "posterior". By default, all whose draws are stored.
        groups : str or list of str, optional
            Groups to add by simulation: any of "prior", "prior_predictive" and
            "posterior_predictive". By default there are only "posterior", "sample_stats",
            "log_likelihood" and "observed_data", as far as this fit has them. Naming one that it
            lacks raises an error that says why.
        seed : int, default=0
            The seed of the simulated groups.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            The installed ArviZ's own container: the first in ArviZ 0.23, the second in 1.x.

        Raises
        ------
        InputError
            If the draws were not stored, or the fit cannot give a group that was asked for.
        """
        datasets = exporting.groups(self.model, self.posterior, var_names, groups, seed)
        return arviz_compat.to_arviz(datasets)

    def to_numpyro(self) -> Arrays:
        """Export the stored draws of the parameters, as NumPyro's `Predictive` takes them.

        Returns
        -------
        dict of str to numpy.ndarray
            An array for each continuous latent site of `model.program`. Its first axis holds the
            draws of all chains, one chain after another.

        Raises
        ------
        InputError
            If the draws were not stored, or the fit was saved with `include_data=False`.
        """
        problem = Problem(self.model, self.posterior.require_corpus("to_numpyro"))
        sites = problem.sites(exporting.parameter_draws(problem, self.posterior))
        return {name: draws.reshape(-1, *draws.shape[2:]) for name, draws in sites.items()}

    def to_pyldavis(self, *, chain: int | None = None) -> dict[str, object]:
        """Return the arguments of `pyLDAvis.prepare(**...)`. pyLDAvis shows topic k as k + 1.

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
        corpus = self.posterior.require_corpus("to_pyldavis")
        topic_word = self.posterior.word_table(chain)
        return {
            "topic_term_dists": topic_word.values,
            "doc_topic_dists": self._document_shares(corpus, str(topic_word.dims[0]), chain),
            "doc_lengths": np.array(corpus.lengths),
            "vocab": list(corpus.vocabulary),
            "term_frequency": np.asarray(corpus.counts.sum(0)).ravel(),
            "sort_topics": False,
            "mds": topic_map.coordinates,
        }

    def _document_shares(self, corpus: Corpus, axis: str, chain: int | None) -> np.ndarray:
        """Each training document's distribution over `axis`: its topics, subtopics or labels."""
        return self.mean(f"doc_{axis}", chain=chain).values

    def diagnose(self, *, threshold: float = SAME_OVERLAP) -> diagnosis.Diagnosis:
        """Judge whether the fit has converged, what may be reported if not, and what would help.

        Parameters
        ----------
        threshold : float, default=0.7
            The overlap from which two topics count as the same, as in `topics`.

        Returns
        -------
        Diagnosis
            It has the verdict (`ok` and `state`), `advice` in plain words, the status of each of
            the `topics`, and the `table` that `summary` gives. Print it to read it.
        """
        return diagnosis.diagnose(self.posterior, threshold)

    def topic_stability(self, *, threshold: float = recurrence.SIMILAR_OVERLAP) -> pd.DataFrame:
        """Count the chains in which each topic, subtopic or cluster of the best chain recurs.

        The overlap of two topics is the word probability that they have in common, from 0 to 1.

        Parameters
        ----------
        threshold : float, default=0.5
            The overlap from which a chain counts as having the topic. This default counts similar
            topics, where that of `topics` and `match`, 0.7, counts those that are the same.

        Returns
        -------
        pandas.DataFrame
            A row for each topic, with these columns:

            - `chains`: the number of chains that have it, the best chain included.
            - `overlap`: its overlap with its match, averaged over the other chains.
            - `top_words`: its five likeliest words.
            - `min_overlap`: its least overlap with its match in any other chain.
            - `threshold`: the threshold by which `chains` was counted.

        Raises
        ------
        InputError
            If the model has no topics, subtopics or clusters, or there is only one chain.
        """
        return recurrence.stability(self.posterior, threshold)

    def predictive_check(
        self,
        *,
        statistics: Mapping[str, predictive.Statistic] | None = None,
        replicates: int = 100,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Compare statistics of the corpus with those of corpora simulated from the fit.

        The statistics are the share of words that repeat within their document, the share of the
        commonest word, and the number of distinct words. With tags, the first two are also given
        for tags. Each topic, subtopic or label has one too: the coherence (NPMI) of its ten
        likeliest words. If that is lower in the real corpus, the topic joins words that do not go
        together. If it is higher, they go together more closely than the model can express.

        Each corpus is simulated from a random stored draw, or from a random chain's means if the
        draws of some variable were not stored.

        Parameters
        ----------
        statistics : dict of str to function, optional
            Further statistics by name, each a function from a `Corpus` to one number. A simulated
            corpus has the real one's lengths, vocabularies, ids and metadata, but no texts.
        replicates : int, default=100
            The number of corpora to simulate, at least 2.
        seed : int, default=0
            The seed of the simulation.

        Returns
        -------
        pandas.DataFrame
            A row for each statistic, with these columns:

            - `observed`: its value in the training corpus.
            - `low`, `high`: its 95% range in the simulated corpora.
            - `p_value`: the share of simulations above the observed value, with ties counting
              half. Near 0 or 1, the model misses that feature of the data.

        Raises
        ------
        InputError
            If the fit was saved with `include_data=False`, or the model has `normalize_length`.

        Examples
        --------
        >>> from ppl_models import CTM, datasets
        >>> fit = CTM(4).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
        >>> own = {"largest count": lambda corpus: corpus.counts.max()}
        >>> fit.predictive_check(statistics=own, replicates=20).index[-2:].tolist()
        ['coherence of topic 3', 'largest count']
        """
        return predictive.check(self.model, self.posterior, replicates, seed, statistics)

    def log_score(self, new: object) -> pd.DataFrame:
        """Score each held-out document by the log probability of its words, and of its tags.

        Half of a document's words predict the other half, as in `perplexity`, and all its words
        predict its tags. A score is the mean of the chains' log probabilities, so more chains do
        not raise it. To test whether one fit scores higher than another, use `compare`.

        Parameters
        ----------
        new : Corpus or list of str
            Documents that the model was not fitted to. Unknown words and tags are skipped.

        Returns
        -------
        pandas.DataFrame
            A row for each document, indexed by its id, with these columns:

            - `words`: the log probability of its held-out words, in nats. Higher is better.
            - `n_words`: the number of those words.
            - `tags`, `n_tags`: the same for its tags, if the model and the documents have tags.

        Raises
        ------
        InputError
            If the documents have no word that the fit knows.

        Examples
        --------
        >>> from ppl_models import CTM, datasets
        >>> train, test = datasets.bookmarks().split(0.25)
        >>> fit = CTM(4).fit(train, warmup=20, draws=20, progress=False)
        >>> fit.log_score(test).columns.tolist()
        ['words', 'n_words', 'tags', 'n_tags']
        """
        return held_out_scores(self, new).table()

    def _predicted_words(self, corpus: Corpus) -> Predicted:
        """Predict half of each document by the model's story. The zoo's fits have faster ways."""
        return held_out.predicted_words(self.model, self.posterior, corpus)

    def _predicted_tags(self, corpus: Corpus) -> Predicted:
        """Predict each document's tags likewise."""
        return held_out.predicted_tags(self.model, self.posterior, corpus)

    def summary(self) -> pd.DataFrame:
        """Tabulate each variable's shape and convergence diagnostics.

        Returns
        -------
        pandas.DataFrame
            A row for each variable, and a last one for the mean log joint, or for the final
            objective or ELBO. It has these columns:

            - `shape`: the variable's axes and their sizes, in words.
            - `mean`: its mean if it is a single number, and otherwise NaN.
            - `r_hat`, `ess`: the worst R-hat and effective sample size among its largest entries,
              and those on which the chains differ most. Only Gibbs and NUTS fits have these, given
              20 stored draws a chain.
        """
        return summary.table(self.posterior, summary.judgment(self.posterior))

    def top_words(
        self, n: int = 10, *, chain: int | None = None, by: str = "probability"
    ) -> pd.DataFrame:
        """List the top words of each topic, subtopic or label.

        Parameters
        ----------
        n : int, default=10
            The number of words in each row, or the whole vocabulary if that is smaller.
        chain : int, optional
            The chain to read. By default, topics, subtopics and clusters come from `best_chain`,
            and labels are averaged over the chains.
        by : {"probability", "frex", "relevance"}, default="probability"
            How words are ranked. The last two favor words that other topics have less of. "frex"
            is the harmonic mean of a word's ranks by probability and by exclusivity (Bischof and
            Airoldi 2012). "relevance" is Sievert and Shirley's (2014), with lambda = 0.6.

        Returns
        -------
        pandas.DataFrame
            The words, with a row for each topic, subtopic or label and a column for each rank
            from 1, the best, to `n`. The row of an empty cluster is blank.

        Examples
        --------
        >>> from ppl_models import CTM, datasets
        >>> fit = CTM(4).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
        >>> fit.top_words(5).shape
        (4, 5)
        >>> fit.top_words(3, by="frex").columns.tolist()
        [1, 2, 3]
        """
        top = ranked(tables.word_scores(self.posterior, by, chain), n)
        return clusters.blanked(self.posterior, top, chain)

    def topics(self, *, threshold: float = SAME_OVERLAP) -> pd.DataFrame:
        """Describe each topic or cluster. Report those whose status is "reliable".

        A document's share of a cluster is its probability of being in it, here and in the other
        tables, which call clusters topics.

        Parameters
        ----------
        threshold : float, default=0.7
            The overlap from which another chain counts as having a topic. The overlap of two topics
            is the word probability that they have in common, from 0 to 1. Whatever the threshold,
            a match must also be clearly nearer than the corpus's own word frequencies are.

        Returns
        -------
        pandas.DataFrame
            A row for each topic of the best chain, indexed by its number, with these columns:

            - `name`: the name given with `named`, or else its three likeliest words.
            - `size`: for clusters, the number of documents with words that are likeliest in it. An
              empty cluster has no name and no words.
            - `share`: its mean share of a document, over the documents that have words.
            - `share_low`, `share_high`: a 90% interval, which includes the spread between the
              chains that have the topic. The passages of one document count as a cluster.
            - `chains`: the number of chains that have the topic, the best chain included.
            - `status`: "reliable" if every other chain has it, "unstable" if some do, and
              "unshared" if none does. It is "generic" if the topic is empty or is just the
              corpus's common words, and otherwise "unchecked" if there is only one chain. It is
              "chance" if it recurs, but in a small corpus that is no different from shuffled words.
            - `overlap`, `min_overlap`: its mean and least overlap with its match in another chain.
            - `coherence`: the NPMI of its ten likeliest words, from -1 to 1.
            - `words`: those ten words.

        Raises
        ------
        InputError
            If the model is a mixture of labels. Use `top_words` and `diagnose` for those.
        """
        return tables.topics(self.posterior, threshold)

    def word_table(self, n: int = 10, *, by: str = "probability") -> pd.DataFrame:
        """List each topic's top words in long form, with their probabilities.

        Parameters
        ----------
        n : int, default=10
            The number of words for each topic.
        by : {"probability", "frex", "relevance"}, default="probability"
            How words are ranked, as in `top_words`.

        Returns
        -------
        pandas.DataFrame
            A row for each topic and word, with these columns:

            - `topic`: the topic's name if it has one, or else its number.
            - `rank`: the word's place in the topic, from 1.
            - `word`: the word.
            - `weight`: its probability in the topic, however the words are ranked.
            - `low`, `high`: a 90% interval for that probability.

        Raises
        ------
        InputError
            If the model is a mixture of labels.
        """
        return tables.words(self.posterior, n, by)

    def top_documents(self, n: int = 5) -> pd.DataFrame:
        """List the training documents that have the largest share of each topic.

        Parameters
        ----------
        n : int, default=5
            The number of documents for each topic. Documents without words are never listed. Many
            are certain of their cluster, so a cluster lists the members most like it in words.

        Returns
        -------
        pandas.DataFrame
            A row for each topic and document, the largest share first, with these columns:

            - `topic`: the topic's name if it has one, or else its number.
            - `id`: the document's id.
            - `share`: the topic's share of the document.
            - `text`: the part of the document that is most about the topic, or its commonest
              words if the corpus has no texts.

            The document's metadata follow. A column whose name is taken gets one such as `topic_2`.

        Raises
        ------
        InputError
            If the model is a mixture of labels, or the fit was saved with `include_data=False`.
        """
        return tables.top_documents(self.posterior, n)

    def topics_by(
        self, by: object, *, bins: Bins = None, cluster: object = None, level: float = 0.9
    ) -> pd.DataFrame:
        """Estimate each topic's mean share in each group of training documents.

        Text is read as numbers or dates if it has only one such reading, and otherwise as names.
        Documents without words are left out. So are those without a finite value, with a warning.
        Short documents understate differences between groups, unless the column is in the model's
        `prevalence` formula. That gets a warning too.

        Parameters
        ----------
        by : str, pandas.Series or list
            What to group by: the name of a metadata column, "label", a Series indexed by the
            documents' ids, or a list in the documents' order. A Series gets a warning where its
            index may match the ids by chance, as when the corpus was made from a list of texts
            and numbered them itself.
        bins : int or list, optional
            The most groups to make of numbers or dates, at least 2. Numbers with more distinct
            values are cut at quantiles. Dates go by the finest of day, week, month, quarter and
            year that stays within the limit, or else by year. By default the limit is 40, and
            numbers that exceed it are cut at their deciles. Or the bins' edges, such as
            `[1800, 1900, 2000]`. A bin has its lower edge, and only the last has its upper one.
        cluster : str, pandas.Series or list, optional
            What documents that are not independent have in common, such as their author, in any
            of the forms of `by`. The intervals then count clusters rather than documents. By
            default, passages are clustered by their document, and other documents are not.
        level : float, default=0.9
            The level of the intervals, between 0 and 1.

        Returns
        -------
        pandas.DataFrame
            A row for each topic and group, with these columns:

            - `topic`: the topic's name if it has one, or else its number.
            - `group`: the group's value, interval or period.
            - `share`: the topic's mean share of a document in the group.
            - `low`, `high`: an interval, which includes the spread between the chains that have
              the topic.
            - `documents`: the number of documents in the group.

        Raises
        ------
        InputError
            If the model is a mixture of labels, the fit was saved with `include_data=False`, or
            `by` does not give one value for each document.

        Examples
        --------
        >>> from ppl_models import CTM, datasets
        >>> fit = CTM(4).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
        >>> fit.topics_by(["early"] * 36 + ["late"] * 36).columns.tolist()
        ['topic', 'group', 'share', 'low', 'high', 'documents']
        """
        return by_group.by_group(self.posterior, by, bins, cluster=cluster, level=level)

    def effects(
        self,
        variable: str,
        *,
        between: Iterable[object] | None = None,
        cluster: object = None,
        level: float = 0.9,
    ) -> pd.DataFrame:
        """Estimate how each topic's share changes with a variable, when the others stay fixed.

        The documents' topic shares are regressed on the model's `prevalence` formula. An effect is
        the change in the expected share when this variable changes and the formula's others stay
        as they are, averaged over the documents. It is causal only if the variable is as good as
        randomly assigned, given those others.

        A variable that is not in the formula is added to the regression. Short documents then
        understate its effect, which gets a warning.

        Parameters
        ----------
        variable : str
            The name of a metadata column, or "label".
        between : tuple of two values, optional
            The one change to report, from the first value to the second, such as `(1900, 2000)`.
            By default, a category goes from its first level to each other, a variable with two
            values from the lower to the higher, and any other from its lower quartile to its upper.
            Both values must be within the range that the documents have.
        cluster : str, pandas.Series or list, optional
            What documents that are not independent have in common, as in `topics_by`. By default,
            passages are clustered by their document, and other documents are not clustered.
        level : float, default=0.9
            The level of the intervals, between 0 and 1.

        Returns
        -------
        pandas.DataFrame
            A row for each topic and contrast, with these columns:

            - `topic`: the topic's name if it has one, or else its number.
            - `contrast`: the values that are compared, such as "1 vs 0" for a change from 0 to 1.
            - `effect`: the change in the topic's share, so that 0.05 is five percentage points.
            - `low`, `high`: an interval, which includes the spread between the chains that have
              the topic.
            - `status`: the topic's status, as in `topics`.

        Raises
        ------
        InputError
            If the model is a mixture of labels, the fit was saved with `include_data=False`, or the
            variable cannot change while the formula's others stay fixed.

        References
        ----------
        Bell and McCaffrey (2002). Bias reduction in standard errors for linear regression with
        multi-stage samples. *Survey Methodology*.

        Examples
        --------
        >>> from ppl_models import LDA, Corpus
        >>> texts = ["jobs wages jobs taxes", "border fence border wall"] * 20
        >>> corpus = Corpus.from_texts(texts, metadata={"treated": [1, 0, 1, 0, 0] * 8})
        >>> fit = LDA(2, prevalence="treated").fit(corpus, warmup=20, draws=20, progress=False)
        >>> fit.effects("treated").columns.tolist()
        ['topic', 'contrast', 'effect', 'low', 'high', 'status']
        """
        return effects.effects(
            self.posterior, variable, between=between, cluster=cluster, level=level
        )

    def methods(self) -> str:
        """Describe the data, the model and the fitting in a paragraph for a paper.

        Returns
        -------
        str
            The paragraph, with the settings, the versions of the software, and references.
        """
        return methods.paragraph(self.model, self.posterior)

    def named(self, names: Mapping[int, str]) -> Self:
        """Give names to topics, subtopics or clusters.

        Tables, plots, the page and the saved file then show the names. The arrays of `mean` and
        `to_arviz` keep the numbers.

        Parameters
        ----------
        names : dict of int to str
            Names by topic number, such as `{3: "baking"}`. Other topics keep any names that they
            have. No two topics may have the same name.

        Returns
        -------
        Fit
            A fit with the same results and these names. The original is not changed.
        """
        topic_names = naming.with_names_added(self.posterior, names)
        return type(self)(self.model, dataclasses.replace(self.posterior, topic_names=topic_names))

    def match(self, other: "Fit", *, threshold: float = SAME_OVERLAP) -> pd.DataFrame:
        """Pair this fit's topics one to one with those of another, for the most overlap.

        The overlap of two topics is the word probability that they have in common, from 0 to 1.

        Parameters
        ----------
        other : Fit
            The other fit. It may have another corpus or number of topics, since words are
            matched by their spelling.
        threshold : float, default=0.7
            The overlap from which two topics count as the same, as in `topics`.

        Returns
        -------
        pandas.DataFrame
            A row for each topic, subtopic or label of this fit, with these columns:

            - `match`: its partner in `other`. It is missing if `other` has no topic left over.
            - `overlap`: the overlap of the two.
            - `recurs`: whether the overlap is at least `threshold`.
            - `words`, `match_words`: the five likeliest words of each.

        Raises
        ------
        InputError
            If the two fits have no word in common.
        """
        if not isinstance(other, Fit):
            raise InputError(f"match takes another fit, not a {type(other).__name__}")
        own_topics, other_topics = self.posterior.word_table(), other.posterior.word_table()
        return recurrence.matched(own_topics, other_topics, threshold)

    def to_tables(
        self, path: str | os.PathLike[str], *, by: object = None, cluster: object = None
    ) -> None:
        """Write the tables of topics or clusters to a workbook, or to a folder of CSV files.

        The tables are:

        - "topics": `topics`, with each topic's top tags if the corpus has tags.
        - "words": `word_table`, with 20 words for each topic.
        - "top documents": `top_documents`, with 10 documents for each topic.
        - "documents": each document's `id`, `main_topic`, `main_share` and `text`, then any label
          and metadata, and then its share of every topic.
        - "by group": `topics_by`, if `by` is given. Several columns get a table each, such as
          "by year".
        - "effects": `effects` for each `variable` of the model's `prevalence` formula.
        - "noise tags": `noise_tags` with its intervals, for NCTM.

        A fit that was saved with `include_data=False` lacks the two tables of documents. Progress
        is shown in terminals and notebooks.

        Parameters
        ----------
        path : str or path-like
            A name that ends in ".xlsx", for a workbook with a sheet for each table. Or a folder,
            which is made if need be, for a CSV file of each.
        by : str, pandas.Series or list, optional
            What to group the documents by, as in `topics_by`, or a list of columns. By default
            they are not grouped.
        cluster : str, pandas.Series or list, optional
            What documents that are not independent have in common, as in `topics_by`. By default,
            passages are clustered by their document, and other documents are not clustered.

        Raises
        ------
        InputError
            If the model is a mixture of labels, `path` names another kind of file, or a table is
            too large for a workbook.
        """
        export.require_tables_path(path)
        export.write_tables(tables.sheets(self.posterior, by, cluster), path)

    def plot_topics_by(
        self,
        by: object,
        *,
        topics: Iterable[Hashable] | None = None,
        bins: Bins = None,
        cluster: object = None,
        level: float = 0.9,
    ) -> "Figure":
        """Plot each topic's mean share by group of documents, with intervals.

        Numbers or dates with more than 12 distinct values are drawn as a smooth curve in a band,
        and 3 to 12 of them as points along an axis. Other groups get a labeled dot each, up to the
        25 largest. Topics that are not "reliable" are gray.

        Parameters
        ----------
        by : str, pandas.Series or list
            What to group the documents by, as in `topics_by`.
        topics : list of int or str, optional
            The topics to draw, by number or name. By default, the first 24.
        bins : int or list, optional
            The most groups to make of numbers or dates, or their edges, as in `topics_by`. The
            groups are then drawn in place of a curve. By default no bins are made.
        cluster : str, pandas.Series or list, optional
            What documents that are not independent have in common, as in `topics_by`. By default,
            passages are clustered by their document, and other documents are not clustered.
        level : float, default=0.9
            The level of the intervals, between 0 and 1.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each topic.
        """
        from ppl_models.display import group_plots

        comparison = by_group.Comparison(self.posterior, by, cluster, level)
        comparison.warn_if_understated()
        return group_plots.by_group(comparison, bins, topics)

    def plot_effects(
        self,
        variable: str,
        *,
        topics: Iterable[Hashable] | None = None,
        between: Iterable[object] | None = None,
        cluster: object = None,
        level: float = 0.9,
    ) -> "Figure":
        """Plot the table of `effects`: a dot and an interval for each topic and contrast.

        Topics that are not "reliable" are gray, with hollow dots.

        Parameters
        ----------
        variable : str
            The name of a metadata column, or "label".
        topics : list of int or str, optional
            The topics to draw, by number or name. By default, the first 40.
        between : tuple of two values, optional
            The one change to report, from the first value to the second, such as `(1900, 2000)`.
            By default the contrasts are those of `effects`.
        cluster : str, pandas.Series or list, optional
            What documents that are not independent have in common, as in `topics_by`. By default,
            passages are clustered by their document, and other documents are not clustered.
        level : float, default=0.9
            The level of the intervals, between 0 and 1.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each contrast, up to 12, with a row for each topic.
        """
        from ppl_models.display import effect_plots

        table = self.effects(variable, between=between, cluster=cluster, level=level)
        return effect_plots.effects(self.posterior, table, topics)

    def plot_topics(
        self, n: int = 8, *, topics: Iterable[Hashable] | None = None, chain: int | None = None
    ) -> "Figure":
        """Plot the likeliest words and tags of each topic, subtopic or label as bars.

        Parameters
        ----------
        n : int, default=8
            The number of words in each panel. If the fit has tags, half as many are shown.
        topics : list of int or str, optional
            The topics, subtopics or labels to draw, by number or name. By default, the first 12.
        chain : int, optional
            The chain to read. The default is that of `top_words`.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each topic, subtopic or label.
        """
        from ppl_models.display import fit_plots

        return fit_plots.topics(self.posterior, n, topics, chain)

    def plot_history(self) -> "Figure":
        """Plot `history`: each chain's log joint, EM's objective, or SVI's ELBO.

        Returns
        -------
        matplotlib.figure.Figure
            The curves by step. For Gibbs, a dotted line marks the end of warmup. For annealed EM,
            a second panel shows the inverse temperature.
        """
        from ppl_models.display import fit_plots

        return fit_plots.history(self.posterior)

    def to_html(
        self, path: str | os.PathLike[str], *, by: object = None, cluster: object = None
    ) -> None:
        """Write a report on one page: the diagnosis, every topic, the methods and the settings.

        If the model has a `prevalence` formula, the page shows the topics by each of its
        variables, and their effects. The page is self-contained. It has no script and makes no
        network request.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        by : str, pandas.Series or list, optional
            What else to group the documents by, for a figure like that of `plot_topics_by`. A list
            of columns, such as `["year", "party"]`, gives a figure for each. By default there is
            nothing else.
        cluster : str, pandas.Series or list, optional
            What documents that are not independent have in common, as in `topics_by`. By default,
            passages are clustered by their document, and other documents are not clustered.
        """
        blocks = pages.of_fit(repr(self), self.posterior, by, cluster, self.methods())
        markup.write_page(path, f"A fit of {short_name(self.model)}", blocks)

    def resume(self, draws: int = 100, *, warmup: int = 0, progress: bool = True) -> Self:
        """Continue the chains of a Gibbs or NUTS fit, to take more draws.

        Each chain carries on from its sampler's whole state, continuous values included, so the
        draws are those that a longer run would have given in the first place. If the fit was
        interrupted during the search for a merged start, that search carries on too. The chains
        keep their kernel, so those that began on a CPU stay there even if there is now a GPU.

        Names given with `named` stay with their topics, even if those are renumbered. A name is
        dropped, with a warning, if no topic still resembles the one that had it.

        Parameters
        ----------
        draws : int, default=100
            The number of new draws in each chain.
        warmup : int, default=0
            If above 0, the draws so far and this many more steps count as warmup, and only the
            new draws are kept. NUTS does not adapt during those steps.
        progress : bool, default=True
            Whether to show progress.

        Returns
        -------
        Fit
            A new fit. The original is not changed.

        Raises
        ------
        InputError
            If the fit is by EM or SVI, or was saved with `include_data=False`.
        KeyboardInterrupt
            After Ctrl-C. Its attribute `fit` holds what was finished, or None.

        Examples
        --------
        >>> from ppl_models import CTM, datasets
        >>> fit = CTM(4).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
        >>> longer = fit.resume(draws=10, progress=False)
        >>> fit.settings["draws"], longer.settings["draws"]
        (20, 30)
        """
        return self.model.carry_on(self, draws, progress, warmup)

    def save(self, path: File, *, include_data: bool = True, draws: bool = True) -> None:
        """Write the fit to one netCDF file, which `load` opens. ArviZ and xarray open it too.

        Parameters
        ----------
        path : str, path-like or binary file
            The name of the file, or a file that is open for writing bytes. A named file is
            replaced atomically, so a save that fails leaves an earlier file intact.
        include_data : bool, default=True
            Whether to save the corpus, with the whole text of each document, and the results
            for single documents. Use False for sharing. Such a fit still predicts, but cannot be
            resumed.
        draws : bool, default=True
            Whether to save the draws, which are most of a file. Without them a fit gives the same
            tables and diagnosis, and resumes alike. But `to_arviz`, `to_numpyro` and the means of
            "doc_word" and "doc_tag" need them.

        Examples
        --------
        >>> from ppl_models import CTM, datasets, load
        >>> fit = CTM(4).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
        >>> fit.save("fit.nc", draws=False)
        >>> load("fit.nc").top_words().equals(fit.top_words())
        True
        """
        saving.save(self.model, self.posterior, path, include_data, draws)

    def __repr__(self) -> str:
        return summary.text(describe(self.model), self.posterior)

    def _repr_html_(self) -> str:
        return markup.fragment(markup.headed(repr(self)) + pages.topics(self.posterior, 8, most=10))


def held_out_scores(fit: Fit, new: object) -> Scores:
    """Each chain's probability of each held-out word of new documents, and of each tag."""
    corpus = fit.posterior.match(new)
    words = fit._predicted_words(corpus)
    models_tags = fit.model.schema.reads == "tags" and "tag" in fit.posterior.means.dims
    if models_tags and len(corpus.tag_tokens.id):
        return Scores(corpus, words, fit._predicted_tags(corpus))
    return Scores(corpus, words, None)


def by_document(values: np.ndarray, corpus: Corpus, columns: pd.Index) -> pd.DataFrame:
    """A table with a row for each new document. Its `attrs` count the words that were skipped."""
    table = pd.DataFrame(values, index=corpus.ids, columns=columns)
    table.attrs["unknown_words"] = corpus.unknown_words
    return table
