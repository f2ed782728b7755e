"""What a fitted mixture can tell about new documents."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ppl_models.errors import warn
from ppl_models.posterior.completion import halves, perplexity
from ppl_models.results.fit import Fit, by_document

if TYPE_CHECKING:
    from ppl_models.models.mixture_base import MixtureModel


class MixtureFit(Fit):
    """A fit of `MultinomialMixture` or `SubtopicMixture`.

    `new` is a corpus or a list of raw texts. Its labels are not looked at.
    """

    model: "MixtureModel"

    def predict_proba(self, new: Any) -> pd.DataFrame:
        """P(label | words), documents by labels."""
        corpus, chains = self._match(new), self._each_chain()
        counts = self.model._counts(corpus)
        odds = sum(special.softmax(self.model._log_joint(c, counts), axis=1) for c in chains)
        if "label_subtopic" in self._means:
            odds = odds @ (chains[0]["label_subtopic"] > 0).T
        return by_document(np.asarray(odds) / len(chains), corpus, self._means.get_index("label"))

    def predict(self, new: Any) -> pd.Series:
        """The likeliest label of each document."""
        odds = self.predict_proba(new)
        labels = pd.Series(odds.columns[odds.to_numpy().argmax(1)], odds.index, name="label")
        labels.attrs = odds.attrs
        return labels.infer_objects()

    def _pointwise(self) -> xr.Dataset | None:
        """Each document's log likelihood at each stored draw, where those have the parameters."""
        names = [str(name) for name in self._means if name != "doc_label"]
        if self.corpus is None or self.model._retold or not set(names) <= set(self._draws):
            return None
        draws = self._stored(names)
        shape = draws.sizes["chain"], draws.sizes["draw"], len(self.corpus)
        if 8 * np.prod(shape) > self.settings["max_memory"]:
            warn("The log likelihood of each document is over max_memory, and is left out.")
            return None
        arrays, values = {name: draws[name].values for name in names}, np.empty(shape)
        for at in np.ndindex(shape[:2]):
            values[at] = self.model._log_likelihood(
                {n: a[at] for n, a in arrays.items()}, self.corpus
            )
        coords = [draws["chain"], draws["draw"], self._means["doc"]]
        return xr.Dataset({"documents": xr.DataArray(values, coords)})

    def perplexity(self, new: Any) -> float:
        """How surprising half of each document is, given the other half. Lower is better."""
        seen, held_out = halves(self._match(new).counts)
        seen, predictions = self.model._weighted(seen), []
        for chain in self._each_chain():
            odds = special.softmax(self.model._log_joint(chain, seen), axis=1)
            predictions.append((odds, self.model._components(chain)[1]))
        return perplexity(held_out, predictions)
