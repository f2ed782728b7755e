"""What a fitted topic model can tell: topics and tags of new documents, and noise tags."""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, special

from inference.topics.fold_in import fold_in
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.posterior.coherence import npmi
from ppl_models.posterior.completion import at_pairs, halves, perplexity
from ppl_models.results.fit import Fit, by_document, ranked
from ppl_models.schema import Arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppl_models.models.topic_base import TopicModel

BLOCK_CELLS = 4_000_000  # of documents x tags, held at a time
NOISE_IS_DEAD = 0.98  # relevance
_NOISE_DIED = (
    "The noise component has died out: under 2% of tag uses are put down to it, so this fit is in "
    "effect a CTM. Either no tags are noise, or topics have absorbed them; to tell, try "
    "NCTM's relevance_by_topic=True (the command's --relevance-by-topic)."
)


class TopicFit(Fit):
    """A fit of `CTM` or `NCTM`. `new` is a corpus or a list of raw texts."""

    model: "TopicModel"

    @property
    def notes(self) -> list[str]:
        """What a reader of these results should know."""
        if "relevance" not in self._means or self._means["relevance"].mean() < NOISE_IS_DEAD:
            return super().notes
        return [*super().notes, _NOISE_DIED]

    def transform(self, new: Any, *, chain: int | None = None) -> pd.DataFrame:
        """Each document's topic proportions, from its words alone."""
        corpus, means = self._match(new), self._each_chain()[self._chain(chain)]
        doc_topic, _ = fold_in(corpus.counts, means["topic_word"], self.model.alpha)
        return by_document(doc_topic, corpus, self._means.get_index("topic"))

    def perplexity(self, new: Any) -> float:
        """How surprising half of each document is, given the other half. Lower is better."""
        seen, held_out = halves(self._match(new).counts)
        topics = (means["topic_word"] for means in self._each_chain())
        return perplexity(held_out, ((fold_in(seen, t, self.model.alpha)[0], t) for t in topics))

    def top_tags(self, n: int = 10, *, chain: int | None = None) -> pd.DataFrame:
        """The likeliest tags of each topic: a row each, best first."""
        self._require_tags()
        return ranked(self.mean("topic_tag", chain=chain), n)

    def predict_tags(self, new: Any, *, include_noise: bool = False) -> pd.DataFrame:
        """P(tag | words), documents by tags. Noise tags are left out unless asked for."""
        self._require_tags()
        corpus, tags = self._match(new), self._means.get_index("tag")
        way_out = "use suggest_tags, or predict for fewer documents at a time"
        cells, budget = len(corpus) * len(tags), self.settings["max_memory"]
        limits.require_memory("predict_tags", cells, budget, way_out)
        shares, source_tag = self._tag_factors(corpus.counts, include_noise)
        return by_document(shares @ source_tag, corpus, tags)

    def suggest_tags(self, new: Any, *, n: int = 5) -> pd.DataFrame:
        """Each document's n likeliest tags, without noise: rows of doc, rank, tag, probability."""
        self._require_tags()
        corpus, tags = self._match(new), self._means["tag"].values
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
        self, reference: Any = None, *, n: int = 10, chain: int | None = None
    ) -> pd.Series:
        """Each topic's NPMI, from -1 to 1, over its top n words in the documents of `reference`.

        That is the training corpus by default. Words that never meet there score -1.
        """
        corpus = (
            self._require_corpus("coherence()") if reference is None else self._match(reference)
        )
        topic_word = self.mean("topic_word", chain=chain)
        n = arguments.whole_number("n", n, least=2)
        if len(corpus) == 0 or topic_word.sizes["word"] < 2:
            raise InputError("coherence needs a reference document, and two words to a topic")
        top = np.argsort(-topic_word.values, axis=1, kind="stable")[:, :n]
        return pd.Series(npmi(corpus.counts, top), topic_word.get_index("topic"), name="npmi")

    def tag_perplexity(self, new: Any) -> float:
        """How surprising a corpus's tags are given its words, noise included. Lower is better."""
        self._require_tags()
        corpus = self._match(new)
        if len(corpus.tag_tokens.id) == 0:
            raise InputError("tag_perplexity needs a Corpus with words and tags that the fit knows")
        probability = at_pairs(*self._tag_factors(corpus.counts, True), *corpus.tag_tokens)
        return float(np.exp(-np.log(probability).mean()))

    def noise_probability(self) -> pd.DataFrame:
        """For each tag occurrence in the training corpus, the probability that it is noise."""
        corpus = self._require_corpus("noise_probability")
        self._require_noise()
        doc, tag = corpus.tag_tokens
        return pd.DataFrame(
            {
                "doc": corpus.ids[doc],
                "tag": self._means["tag"].values[tag],
                "probability": self._means["tag_noise"].values.mean(0),
            }
        )

    def noise_tags(self) -> pd.DataFrame:
        """Each tag's count and the share of it that is noise, the surest noise first.

        The order is by a 95% lower bound on the share, so that rare tags do not lead by chance.
        """
        table = self._noise_by_tag().to_dataframe().query("count > 0").reset_index()
        noise = table["count"] * table["noise_share"]
        at_least = special.betaincinv(noise + 1e-3, table["count"] - noise + 1, 0.05)
        order = np.lexsort([-table["noise_share"], -at_least, table["count"] == 1])
        return table.iloc[order].reset_index(drop=True)

    def plot_noise(self, n: int = 15) -> "Figure":
        """The noise shares of the first n of `noise_tags`, with 90% intervals."""
        from ppl_models.display import fit_plots

        return fit_plots.noise(self, n)

    def plot_document(self, doc: Any, *, chain: int | None = None) -> "Figure":
        """The training document with this id: its words colored by topic, its noise tags marked."""
        from ppl_models.display import fit_plots

        return fit_plots.document(self, doc, chain)

    def to_pyldavis(self, *, chain: int | None = None) -> dict[str, Any]:
        """The arguments of `pyLDAvis.prepare(**...)`."""
        corpus = self._require_corpus("to_pyldavis")
        return {
            "topic_term_dists": self.mean("topic_word", chain=chain).values,
            "doc_topic_dists": self.mean("doc_topic", chain=chain).values,
            "doc_lengths": np.array(corpus.lengths),
            "vocab": list(corpus.vocabulary),
            "term_frequency": np.asarray(corpus.counts.sum(0)).ravel(),
        }

    def _noise_by_tag(self) -> xr.Dataset:
        if self._by_tag is not None:
            return self._by_tag
        self._require_noise()
        tag, size = self._require_corpus("noise_tags").tag_tokens.id, self._means.sizes["tag"]
        count = np.bincount(tag, minlength=size)
        noise = np.bincount(tag, self._means["tag_noise"].values.mean(0), size)
        columns = {"count": ("tag", count), "noise_share": ("tag", noise / np.maximum(count, 1))}
        return xr.Dataset(columns, {"tag": self._means["tag"]})

    def _without_documents(self) -> Self:
        by_tag = self._noise_by_tag() if "tag_noise" in self._means else self._by_tag
        return dataclasses.replace(super()._without_documents(), _by_tag=by_tag)

    def _tag_factors(
        self, counts: sparse.csr_matrix, include_noise: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices whose product is P(tag | words), averaged over the chains."""
        chains = self._each_chain()
        shares = [fold_in(counts, means["topic_word"], self.model.alpha)[1] for means in chains]
        tags = [self._topic_tag(means, include_noise) for means in chains]
        return np.hstack(shares) / len(chains), np.vstack(tags)

    def _topic_tag(self, means: Arrays, include_noise: bool) -> np.ndarray:
        if not (include_noise and "noise_tag" in means):
            return means["topic_tag"]
        self.model._require_own("rule for predicting noise tags")
        relevance = means[self.model._relevance][..., None]
        return relevance * means["topic_tag"] + (1 - relevance) * means["noise_tag"]

    def _require_tags(self) -> None:
        if "topic_tag" not in self._means:
            raise InputError("this was fitted to a corpus with no tags; pass tags= to the corpus")

    def _require_noise(self) -> None:
        self._require_tags()
        if "tag_noise" not in self._means:
            self.model._require_own("rule for noise probabilities")
            raise InputError("noise probabilities need a fit of NCTM, to documents with tags")
