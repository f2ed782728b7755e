"""The fit of a topic model: topics and tags of new documents, coherence, and noise tags."""

import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from inference.backend.threads import Threads, cores
from inference.contracts import Arrays
from inference.topics import fold_in
from inference.topics.priors import log_factors
from ppl_models import arguments, limits
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.forking import refuse_if_forked
from ppl_models.posterior import completion, noise
from ppl_models.posterior.coherence import npmi
from ppl_models.posterior.posterior import largest, ranked
from ppl_models.problem import no_routine, require_own_predictions, valid_routines
from ppl_models.results import held_out
from ppl_models.results.fit import Fit, Fittable, by_document
from ppl_models.schema import DEFAULT_SCHEMA

if TYPE_CHECKING:  # Matplotlib is slow to import, so the plots are imported when they are needed
    from matplotlib.figure import Figure

# `suggest_tags` holds at most this many entries of the documents x tags table at a time.
BLOCK_CELLS = 4_000_000


class _TopicModel(Fittable, Protocol):
    """A model with the prior on topic proportions that predictions need."""

    alpha: arguments.Prior | arguments.GammaPrior


class TopicFit(Fit):
    """The fit of a topic model, such as `LDA` or `CTM`. It has all the members of `Fit` too.

    Methods that take `new` documents accept a corpus, whose words are matched by their spelling,
    or a list of raw texts, which are tokenized as the training texts were. Unknown words are
    skipped, and a resulting table counts them in its `attrs["unknown_words"]`. If the model has
    `prevalence`, they must be a corpus with the formula's columns in its metadata.

    Predictions use each chain's posterior means. If a subclass changes its parent's program, then
    `transform` and the held-out scores follow the new story, if it can be derived. The other
    predictions raise an `InputError`, since their formulas would be those of the parent.
    """

    model: _TopicModel

    def mean(self, name: str, *, chain: int | None = None) -> xr.DataArray:
        """Return the posterior mean of a variable, or EM's estimate of it.

        Parameters
        ----------
        name : str
            "doc_topic", "topic_word" or "topic_tag". NCTM also has "relevance" and "noise_tag",
            and "topic_relevance" if it was made with `relevance_by_topic`. A model with
            `prevalence` has "coefficient", and "alpha" and "beta" are there if they have Gamma
            priors. "doc_word" and "doc_tag" are computed on request from the stored draws. A
            variable named `a_b` holds P(b | a).
        chain : int, optional
            The chain to read. By default, a variable with a topic axis comes from `best_chain`,
            and any other is averaged over the chains.

        Returns
        -------
        xarray.DataArray
            The mean, with named axes. Topics keep their numbers here, even after `named`.
        """
        if (
            name in DEFAULT_SCHEMA.products
            and self.posterior.products.get(name) == DEFAULT_SCHEMA.products[name]
        ):
            # In a subclass's own story, P(word | doc) may not be `doc_topic @ topic_word`.
            require_own_predictions(self.model)
        return super().mean(name, chain=chain)

    def transform(self, new: object, *, chain: int | None = None) -> pd.DataFrame:
        """Estimate the topic proportions of new documents, from their words alone.

        The estimate is a deterministic fixed point (CVB0) that approximates the posterior mean.
        It is least accurate for short documents under a small `alpha`. A document without known
        words gets the prior mean.

        Parameters
        ----------
        new : Corpus or list of str
            The documents.
        chain : int, optional
            The chain whose topics are used. By default it is `best_chain`.

        Returns
        -------
        pandas.DataFrame
            A row for each document, indexed by its id, and a column for each topic. Each row sums
            to 1.

        Examples
        --------
        >>> from ppl_models import CTM, datasets
        >>> fit = CTM(4).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
        >>> fit.transform(["apple pie", "a new apple ipad"]).shape
        (2, 4)
        """
        corpus = self.posterior.match(new)
        if held_out.follows_own_story(self.model, self.posterior):
            shares, topics = held_out.topic_shares(self.model, self.posterior, corpus, chain)
            return by_document(shares, corpus, topics)
        means = self.posterior.each_chain()[self.posterior.chain(chain)]
        doc_topic, _ = self._fold_in(corpus.counts, self._covariates(corpus), means)
        return by_document(doc_topic, corpus, self.posterior.word_table().get_index("topic"))

    def perplexity(self, new: object) -> float:
        """Score held-out documents by how well half of each predicts its other half.

        This is document completion. The halves are random, but seeded by the document's own
        words, so a document is always split alike. Each held-out word's probability is averaged
        over the chains.

        Parameters
        ----------
        new : Corpus or list of str
            Documents that the model was not fitted to.

        Returns
        -------
        float
            The exponential of minus the mean log probability of a held-out word. Lower is better,
            and uniform guessing scores the size of the vocabulary.

        Raises
        ------
        InputError
            If the documents have no word that the fit knows.
        """
        return self._predicted_words(self.posterior.match(new)).perplexity()

    def top_tags(self, n: int = 10, *, chain: int | None = None) -> pd.DataFrame:
        """List the likeliest tags of each topic.

        Parameters
        ----------
        n : int, default=10
            The number of tags in each row, or all tags if there are fewer.
        chain : int, optional
            The chain whose topics are listed. By default it is `best_chain`.

        Returns
        -------
        pandas.DataFrame
            The tags, with a row for each topic and a column for each rank from 1, the likeliest,
            to `n`.

        Raises
        ------
        InputError
            If the training corpus had no tags.
        """
        self._require_tags()
        return ranked(self.posterior.named(self.mean("topic_tag", chain=chain)), n)

    def predict_tags(self, new: object, *, include_noise: bool = False) -> pd.DataFrame:
        """Predict P(tag | words) for new documents, averaged over the chains.

        Parameters
        ----------
        new : Corpus or list of str
            The documents. Any tags that they have are not looked at.
        include_noise : bool, default=False
            Whether a tag may also come from NCTM's noise, as observed tags do. By default it comes
            from the document's topics only. This makes no difference to CTM.

        Returns
        -------
        pandas.DataFrame
            A row for each document, indexed by its id, and a column for each tag. Each row sums
            to 1.

        Raises
        ------
        InputError
            If the training corpus had no tags, or the table would exceed the fit's `max_memory`.
            `suggest_tags` has no such limit.
        """
        self._require_tags()
        corpus = self.posterior.match(new)
        tags = self.posterior.means.get_index("tag")
        limits.require_memory(
            "predict_tags",
            len(corpus) * len(tags),
            self.settings["max_memory"],
            "use suggest_tags, or predict for fewer documents at a time",
        )
        doc_topic, topic_tag = self._tag_factors(corpus, include_noise)
        return by_document(doc_topic @ topic_tag, corpus, tags)

    def suggest_tags(self, new: object, *, n: int = 5) -> pd.DataFrame:
        """List the likeliest tags of new documents, leaving NCTM's noise out.

        These are the largest entries of `predict_tags`. That table is never held whole, so there
        may be any number of documents.

        Parameters
        ----------
        new : Corpus or list of str
            The documents. Any tags that they have are not looked at.
        n : int, default=5
            The number of tags for each document, or all tags if there are fewer.

        Returns
        -------
        pandas.DataFrame
            A row for each document and tag, with these columns:

            - `doc`: the document's id.
            - `rank`: the tag's place for that document, from 1.
            - `tag`: the tag.
            - `probability`: P(tag | words).

        Raises
        ------
        InputError
            If the training corpus had no tags.
        """
        self._require_tags()
        corpus = self.posterior.match(new)
        tags = self.posterior.means["tag"].values
        n = min(arguments.whole_number("n", n), len(tags))
        doc_topic, topic_tag = self._tag_factors(corpus, include_noise=False)

        tag_ids = np.empty((len(corpus), n), int)
        probability = np.empty((len(corpus), n))
        docs_per_block = max(1, BLOCK_CELLS // len(tags))
        for first in range(0, len(corpus), docs_per_block):
            rows = slice(first, first + docs_per_block)
            tag_ids[rows], probability[rows] = _likeliest_tags(doc_topic[rows] @ topic_tag, n)

        table = pd.DataFrame(
            {
                "doc": corpus.ids.repeat(n),
                "rank": np.tile(np.arange(1, n + 1), len(corpus)),
                "tag": tags[tag_ids.ravel()],
                "probability": probability.ravel(),
            }
        )
        table.attrs["unknown_words"] = corpus.unknown_words
        return table

    def coherence(
        self, reference: object = None, *, n: int = 10, chain: int | None = None
    ) -> pd.Series:
        """Measure how often each topic's top words occur in the same documents.

        The measure is the normalized pointwise mutual information (NPMI), averaged over all pairs
        of the top words. A pair scores -1 if its words never occur together, 0 if they are
        independent, and 1 if they occur only together.

        Parameters
        ----------
        reference : Corpus or list of str, optional
            The documents in which words are counted. By default, the training corpus.
        n : int, default=10
            The number of top words of each topic, at least 2.
        chain : int, optional
            The chain whose topics are scored. By default it is `best_chain`.

        Returns
        -------
        pandas.Series
            Each topic's NPMI, from -1 to 1. Higher is better.
        """
        if reference is None:
            corpus = self.posterior.require_corpus("coherence()")
        else:
            corpus = self.posterior.match(reference)
        topic_word = self.posterior.word_table(chain)
        n = arguments.whole_number("n", n, least=2)
        if len(corpus) == 0 or topic_word.sizes["word"] < 2:
            raise InputError("coherence needs a reference document, and two words to a topic")
        scores = npmi(corpus.counts, largest(topic_word.values, n))
        return pd.Series(scores, topic_word.get_index("topic"), name="npmi")

    def tag_perplexity(self, new: object) -> float:
        """Score held-out documents by how well their words predict their tags.

        The probabilities are those of `predict_tags` with `include_noise=True`.

        Parameters
        ----------
        new : Corpus
            Tagged documents that the model was not fitted to. Unknown tags are skipped.

        Returns
        -------
        float
            The exponential of minus the mean log probability of a tag. Lower is better, and
            uniform guessing scores the number of distinct tags in the fit.

        Raises
        ------
        InputError
            If the training corpus had no tags, or `new` has no tag that the fit knows.
        """
        self._require_tags()
        return self._predicted_tags(self.posterior.match(new)).perplexity()

    def noise_probability(self) -> pd.DataFrame:
        """Give the probability that each use of a tag in the training corpus is noise.

        Returns
        -------
        pandas.DataFrame
            A row for each use of a tag, with these columns:

            - `doc`: the document's id.
            - `tag`: the tag.
            - `probability`: the posterior probability of noise, averaged over the chains.

        Raises
        ------
        InputError
            Unless this is a fit of NCTM to tagged documents, and still has its corpus.
        """
        corpus = self.posterior.require_corpus("noise_probability")
        self._require_noise()
        doc_ids, tag_ids = corpus.tag_tokens
        return pd.DataFrame(
            {
                "doc": corpus.ids[doc_ids],
                "tag": self.posterior.means["tag"].values[tag_ids],
                "probability": self.posterior.means["tag_noise"].values.mean(0),
            }
        )

    def noise_tags(self, *, intervals: bool = False) -> pd.DataFrame:
        """Rank the tags by how surely they are noise.

        The order is by a lower bound on the noise share, taken halfway between the chains' mean
        and their lowest. So a tag cannot lead by the luck of a few uses, or of a single chain.
        Tags whose `low` is under 0.05 come after the others, and those used only once come last.

        Parameters
        ----------
        intervals : bool, default=False
            Whether to add the columns `low` and `high`.

        Returns
        -------
        pandas.DataFrame
            A row for each tag that is used, the surest noise first, with these columns:

            - `tag`: the tag.
            - `count`: its number of uses in the training corpus.
            - `noise_share`: the share of those that are noise, averaged over the chains.
            - `low`, `high`: a 90% interval for that share, from the lowest chain's lower bound to
              the highest chain's upper bound.

        Raises
        ------
        InputError
            Unless this is a fit of NCTM to tagged documents.
        """
        self._require_noise()
        table = noise.surest_first(self.posterior)
        return table if intervals else table.drop(columns=["low", "high"])

    def plot_noise(self, n: int = 15) -> "Figure":
        """Plot the noise shares of the tags that are most surely noise.

        Parameters
        ----------
        n : int, default=15
            The number of tags, from the top of `noise_tags`.

        Returns
        -------
        matplotlib.figure.Figure
            A dot and a 90% interval for each tag.

        Raises
        ------
        InputError
            Unless this is a fit of NCTM to tagged documents.
        """
        from ppl_models.display import fit_plots

        self._require_noise()
        return fit_plots.noise_shares(self.posterior, n)

    def plot_document(self, doc: Hashable, *, chain: int | None = None) -> "Figure":
        """Show a training document, with each word in the color of its likeliest topic.

        Parameters
        ----------
        doc : hashable
            The document's id, from `corpus.ids`.
        chain : int, optional
            The chain whose topics are shown. By default it is `best_chain`.

        Returns
        -------
        matplotlib.figure.Figure
            The document's first 150 words, its tags, and a key to the topics. Tags that are more
            likely noise than not are marked.

        Raises
        ------
        InputError
            If no document has this id, or the fit was saved with `include_data=False`.
        """
        from ppl_models.display import fit_plots

        require_own_predictions(self.model)  # A word's likeliest topic is a prediction too.
        return fit_plots.document(self.posterior, doc, chain)

    def _predicted_words(self, corpus: Corpus) -> completion.Predicted:
        if held_out.follows_own_story(self.model, self.posterior):
            return super()._predicted_words(corpus)
        covariates = self._covariates(corpus)
        seen, unseen = completion.halves(corpus.counts)
        # A generator, so that the chains' tables of documents x topics are not all held at once.
        factors = (
            (self._fold_in(seen, covariates, means)[0], means["topic_word"])
            for means in self.posterior.each_chain()
        )
        return completion.predicted(unseen, factors)

    def _predicted_tags(self, corpus: Corpus) -> completion.Predicted:
        if held_out.follows_own_story(self.model, self.posterior):
            return super()._predicted_tags(corpus)
        held_out.require_known_tags(corpus)
        covariates = self._covariates(corpus)
        factors = (
            (self._fold_in(corpus.counts, covariates, means)[1], self._tag_given_topic(means, True))
            for means in self.posterior.each_chain()
        )
        doc_ids, tag_ids = corpus.tag_tokens
        tags = sparse.coo_matrix((np.ones(len(tag_ids)), (doc_ids, tag_ids)))
        return completion.predicted(tags, factors)

    def _tag_factors(self, corpus: Corpus, include_noise: bool) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices whose product is P(tag | words), averaged over the chains.

        They are documents x topics and topics x tags, where the topics are those of all chains,
        one chain after another. The first is divided by the number of chains.
        """
        chains = self.posterior.each_chain()
        shares_in = functools.partial(
            self._weighted_topic_shares, corpus.counts, self._covariates(corpus), len(chains)
        )
        with Threads(cores()) as pool:
            doc_topic = np.hstack(list(pool.map(shares_in, chains)))
        topic_tag = np.empty_like(self.posterior.means["topic_tag"].values)
        for chain, means in enumerate(chains):
            topic_tag[chain] = self._tag_given_topic(means, include_noise)
        return doc_topic, topic_tag.reshape(doc_topic.shape[1], -1)

    def _weighted_topic_shares(
        self, counts: sparse.csr_matrix, covariates: np.ndarray | None, n_chains: int, means: Arrays
    ) -> np.ndarray:
        """One chain's n_dk / N_d, from which a tag draws its topic, divided by `n_chains`."""
        _, shares = self._fold_in(counts, covariates, means)
        return (shares / n_chains).astype(means["topic_tag"].dtype, copy=False)

    def _tag_given_topic(self, means: Arrays, include_noise: bool) -> np.ndarray:
        """One chain's P(tag | topic), mixed with NCTM's noise if that is asked for."""
        if not include_noise or "noise_tag" not in means:
            return means["topic_tag"]
        if not valid_routines(self.model):
            raise no_routine(self.model, "rule for predicting noise tags")
        relevance = means.get("topic_relevance", means["relevance"])[..., None]
        return relevance * means["topic_tag"] + (1 - relevance) * means["noise_tag"]

    def _fold_in(
        self, counts: sparse.csr_matrix, covariates: np.ndarray | None, means: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """New documents' `doc_topic`, and the share of their words in each topic, n_dk / N_d.

        Every prediction and held-out score begins here, so the checks for all of them are here.
        """
        require_own_predictions(self.model)
        refuse_if_forked()
        alpha = np.asarray(means.get("alpha", self.model.alpha))
        if covariates is not None:
            alpha = alpha * np.exp(log_factors(covariates, means["coefficient"]))
        return fold_in.fold_in(counts, means["topic_word"], alpha)

    def _covariates(self, corpus: Corpus) -> np.ndarray | None:
        """New documents' rows of the design matrix, if the model has `prevalence`."""
        design = self.posterior.design
        return None if design is None else design.matrix(corpus)

    def _require_tags(self) -> None:
        if "topic_tag" not in self.posterior.means and self.model.schema.reads != "tags":
            raise InputError(f"{type(self.model).__name__} ignores tags; to model them, fit CTM")
        if "topic_tag" not in self.posterior.means:
            raise InputError("this was fitted to a corpus with no tags; pass tags= to the corpus")

    def _require_noise(self) -> None:
        self._require_tags()
        if noise.is_estimated(self.posterior):
            return
        if not valid_routines(self.model):
            raise no_routine(self.model, "rule for noise probabilities")
        raise InputError("noise probabilities need a fit of NCTM, to documents with tags")


def _likeliest_tags(doc_tag: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and probabilities of each document's n likeliest tags, the likeliest first."""
    # Sorting by number first makes equally likely tags come in the order of their vocabulary.
    candidates = np.sort(np.argpartition(-doc_tag, n - 1)[:, :n])
    order = np.argsort(-np.take_along_axis(doc_tag, candidates, 1), kind="stable")
    tag_ids = np.take_along_axis(candidates, order, 1)
    return tag_ids, np.take_along_axis(doc_tag, tag_ids, 1)
