"""What a fitted mixture can tell about new documents."""

from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, special

from inference.contracts import Arrays
from ppl_models.data.corpus import Corpus
from ppl_models.posterior import mixtures
from ppl_models.posterior.completion import halves, perplexity
from ppl_models.problem import require_own_predictions
from ppl_models.results.fit import Fit, Fittable, by_document


class _Mixture(Fittable, Protocol):
    normalize_length: float | None


class MixtureFit(Fit):
    """A fit of `MultinomialMixture` or `SubtopicMixture`.

    `new` is a corpus or a list of raw texts. Its labels are not looked at.
    """

    model: _Mixture

    def mean(self, name: str, *, chain: int | None = None) -> xr.DataArray:
        """The posterior mean of a variable, or EM's estimate."""
        if name == "doc_label" and name not in self.posterior.means:
            require_own_predictions(self.model)  # which says why it is absent, if that is why
        return super().mean(name, chain=chain)

    def predict_proba(self, new: object) -> pd.DataFrame:
        """P(label | words), documents by labels."""
        corpus, chains = self.posterior.match(new), self.posterior.each_chain()
        labels = self.posterior.means.get_index("label")
        if self.posterior.axis == "label":  # each chain has clusters of its own
            chains, labels = [chains[self.best_chain]], self.posterior.word_table().indexes["label"]
        counts = mixtures.weighted_counts(corpus, self.model.normalize_length)
        odds = sum(special.softmax(self._log_joint(c, counts), axis=1) for c in chains)
        if "label_subtopic" in chains[0]:
            odds = odds @ (chains[0]["label_subtopic"] > 0).T
        return by_document(np.asarray(odds) / len(chains), corpus, labels)

    def predict(self, new: object) -> pd.Series:
        """The likeliest label of each document."""
        odds = self.predict_proba(new)
        labels = pd.Series(odds.columns[odds.to_numpy().argmax(1)], odds.index, name="label")
        labels.attrs = odds.attrs
        return labels.infer_objects()

    def perplexity(self, new: object) -> float:
        """How surprising half of each document is, given the other half. Lower is better."""
        seen, held_out = halves(self.posterior.match(new).counts)
        seen, predictions = mixtures.weighted(seen, self.model.normalize_length), []
        for chain in self.posterior.each_chain():
            odds = special.softmax(self._log_joint(chain, seen), axis=1)
            predictions.append((odds, mixtures.components(chain)[1]))
        return perplexity(held_out, predictions)

    def _shares(self, corpus: Corpus, axis: str, chain: int | None) -> np.ndarray:
        if axis == "label":
            return super()._shares(corpus, axis, chain)
        means = self.posterior.each_chain()[self.posterior.chain(chain)]
        counts = mixtures.weighted_counts(corpus, self.model.normalize_length)
        has = means["label_subtopic"] > 0
        allowed = np.vstack([has, has.any(0)])[corpus.label_ids]
        return special.softmax(np.where(allowed, self._log_joint(means, counts), -np.inf), 1)

    def _log_joint(self, means: Arrays, counts: sparse.csr_matrix) -> np.ndarray:
        """log P(component, words), from which every prediction and held-out score follows."""
        require_own_predictions(self.model)
        return mixtures.log_joint(means, counts)
