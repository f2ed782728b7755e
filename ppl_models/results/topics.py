"""What a fitted topic model can tell: topics and tags of new documents, and noise tags."""

from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from inference.backend.devices import cores
from inference.contracts import Arrays
from inference.topics import fold_in
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.forking import refuse_if_forked
from ppl_models.posterior import noise
from ppl_models.posterior.coherence import npmi
from ppl_models.posterior.completion import at_pairs, halves, perplexity
from ppl_models.posterior.posterior import largest, ranked
from ppl_models.problem import no_routine, require_own_predictions, valid_routines
from ppl_models.results.fit import Fit, Fittable, by_document
from ppl_models.schema import USUAL

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

BLOCK_CELLS = 4_000_000  # of documents x tags, held at a time


class _TopicModel(Fittable, Protocol):
    alpha: arguments.Prior


class TopicFit(Fit):
    """A fit of `CTM` or `NCTM`. `new` is a corpus or a list of raw texts."""

    model: _TopicModel

    def mean(self, name: str, *, chain: int | None = None) -> xr.DataArray:
        """The posterior mean of a variable, or EM's estimate."""
        if name in USUAL.products and self.posterior.products.get(name) == USUAL.products[name]:
            require_own_predictions(self.model)  # another story may give words other odds
        return super().mean(name, chain=chain)

    def transform(self, new: object, *, chain: int | None = None) -> pd.DataFrame:
        """Each document's topic proportions, from its words alone."""
        corpus, means = (
            self.posterior.match(new),
            self.posterior.each_chain()[self.posterior.chain(chain)],
        )
        doc_topic, _ = self._folded(corpus.counts, means["topic_word"])
        return by_document(doc_topic, corpus, self.posterior.word_table().get_index("topic"))

    def perplexity(self, new: object) -> float:
        """How surprising half of each document is, given the other half. Lower is better."""
        seen, held_out = halves(self.posterior.match(new).counts)
        topics = (means["topic_word"] for means in self.posterior.each_chain())
        return perplexity(held_out, ((self._folded(seen, t)[0], t) for t in topics))

    def top_tags(self, n: int = 10, *, chain: int | None = None) -> pd.DataFrame:
        """The likeliest tags of each topic: a row each, best first."""
        self._require_tags()
        return ranked(self.posterior.named(self.mean("topic_tag", chain=chain)), n)

    def predict_tags(self, new: object, *, include_noise: bool = False) -> pd.DataFrame:
        """P(tag | words), documents by tags. Noise tags are left out unless asked for."""
        self._require_tags()
        corpus, tags = self.posterior.match(new), self.posterior.means.get_index("tag")
        way_out = "use suggest_tags, or predict for fewer documents at a time"
        cells, budget = len(corpus) * len(tags), self.settings["max_memory"]
        limits.require_memory("predict_tags", cells, budget, way_out)
        shares, source_tag = self._tag_factors(corpus.counts, include_noise)
        return by_document(shares @ source_tag, corpus, tags)

    def suggest_tags(self, new: object, *, n: int = 5) -> pd.DataFrame:
        """Each document's n likeliest tags, without noise: rows of doc, rank, tag, probability."""
        self._require_tags()
        corpus, tags = self.posterior.match(new), self.posterior.means["tag"].values
        n = min(arguments.whole_number("n", n), len(tags))
        shares, source_tag = self._tag_factors(corpus.counts, include_noise=False)
        best, probability = np.empty((len(corpus), n), int), np.empty((len(corpus), n))
        block = max(1, BLOCK_CELLS // len(tags))
        for rows in (slice(first, first + block) for first in range(0, len(corpus), block)):
            odds = shares[rows] @ source_tag
            top = np.sort(np.argpartition(-odds, n - 1)[:, :n])
            order = np.argsort(-np.take_along_axis(odds, top, 1), kind="stable")
            best[rows] = np.take_along_axis(top, order, 1)
            probability[rows] = np.take_along_axis(odds, best[rows], 1)
        table = pd.DataFrame(
            {
                "doc": corpus.ids.repeat(n),
                "rank": np.tile(np.arange(1, n + 1), len(corpus)),
                "tag": tags[best.ravel()],
                "probability": probability.ravel(),
            }
        )
        table.attrs["unknown_words"] = corpus.unknown_words
        return table

    def coherence(
        self, reference: object = None, *, n: int = 10, chain: int | None = None
    ) -> pd.Series:
        """Each topic's NPMI, from -1 to 1, over its top n words in the documents of `reference`.

        That is the training corpus by default. Words that never meet there score -1.
        """
        corpus = (
            self.posterior.require_corpus("coherence()")
            if reference is None
            else self.posterior.match(reference)
        )
        topic_word = self.posterior.word_table(chain)
        n = arguments.whole_number("n", n, least=2)
        if len(corpus) == 0 or topic_word.sizes["word"] < 2:
            raise InputError("coherence needs a reference document, and two words to a topic")
        top = largest(topic_word.values, n)
        return pd.Series(npmi(corpus.counts, top), topic_word.get_index("topic"), name="npmi")

    def tag_perplexity(self, new: object) -> float:
        """How surprising a corpus's tags are given its words, noise included. Lower is better."""
        self._require_tags()
        corpus = self.posterior.match(new)
        if len(corpus.tag_tokens.id) == 0:
            raise InputError("tag_perplexity needs a Corpus with words and tags that the fit knows")
        probability = at_pairs(*self._tag_factors(corpus.counts, True), *corpus.tag_tokens)
        return float(np.exp(-np.log(probability).mean()))

    def noise_probability(self) -> pd.DataFrame:
        """For each tag occurrence in the training corpus, the probability that it is noise."""
        corpus = self.posterior.require_corpus("noise_probability")
        self._require_noise()
        doc, tag = corpus.tag_tokens
        return pd.DataFrame(
            {
                "doc": corpus.ids[doc],
                "tag": self.posterior.means["tag"].values[tag],
                "probability": self.posterior.means["tag_noise"].values.mean(0),
            }
        )

    def noise_tags(self, *, intervals: bool = False) -> pd.DataFrame:
        """Each tag's count and the share of it that is noise, the surest noise first.

        The order is by a lower bound on the share that leans to the lowest chain, so that neither
        rare tags nor one chain's whims lead. `intervals` adds the 90% bounds, `low` and `high`.
        """
        self._require_noise()
        table = noise.surest_first(self.posterior)
        return table if intervals else table.drop(columns=["low", "high"])

    def plot_noise(self, n: int = 15) -> "Figure":
        """The noise shares of the first n of `noise_tags`, with 90% intervals."""
        from ppl_models.display import fit_plots

        self._require_noise()
        return fit_plots.noise_shares(self.posterior, n)

    def plot_document(self, doc: Hashable, *, chain: int | None = None) -> "Figure":
        """The training document with this id: its words colored by topic, its noise tags marked."""
        from ppl_models.display import fit_plots

        require_own_predictions(self.model)  # for the topics of the words
        return fit_plots.document(self.posterior, doc, chain)

    def _tag_factors(
        self, counts: sparse.csr_matrix, include_noise: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices whose product is P(tag | words), averaged over the chains."""
        chains = self.posterior.each_chain()

        def shares(means: Arrays) -> np.ndarray:
            found = self._folded(counts, means["topic_word"])[1] / len(chains)
            return found.astype(means["topic_tag"].dtype, copy=False)

        with ThreadPoolExecutor(cores()) as pool:
            by_source = np.hstack(list(pool.map(shares, chains)))
        source_tag = np.empty_like(self.posterior.means["topic_tag"].values)
        for table, means in zip(source_tag, chains, strict=True):
            table[...] = self._topic_tag(means, include_noise)
        return by_source, source_tag.reshape(by_source.shape[1], -1)

    def _topic_tag(self, means: Arrays, include_noise: bool) -> np.ndarray:
        if not (include_noise and "noise_tag" in means):
            return means["topic_tag"]
        if not valid_routines(self.model):
            raise no_routine(self.model, "rule for predicting noise tags")
        relevance = means.get("topic_relevance", means["relevance"])[..., None]
        return relevance * means["topic_tag"] + (1 - relevance) * means["noise_tag"]

    def _folded(self, counts: sparse.csr_matrix, topics: np.ndarray) -> tuple[np.ndarray, ...]:
        """Every prediction and held-out score begins here, with the topics of new documents."""
        require_own_predictions(self.model)
        refuse_if_forked()
        return fold_in.fold_in(counts, topics, self.model.alpha)

    def _require_tags(self) -> None:
        if "topic_tag" not in self.posterior.means:
            raise InputError("this was fitted to a corpus with no tags; pass tags= to the corpus")

    def _require_noise(self) -> None:
        self._require_tags()
        if not noise.is_estimated(self.posterior):
            if not valid_routines(self.model):
                raise no_routine(self.model, "rule for noise probabilities")
            raise InputError("noise probabilities need a fit of NCTM, to documents with tags")
