"""The fit of a mixture, which predicts the labels of new documents."""

from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, special

from inference.contracts import Arrays
from ppl_models.data.corpus import Corpus
from ppl_models.posterior import completion, mixtures
from ppl_models.problem import require_own_predictions
from ppl_models.results import held_out
from ppl_models.results.fit import Fit, Fittable, by_document


class _Mixture(Fittable, Protocol):
    """A model with the option for rescaling documents, which predictions must follow."""

    normalize_length: float | None


class MixtureFit(Fit):
    """The fit of `MultinomialMixture` or `SubtopicMixture`. It has all the members of `Fit` too.

    Methods that take `new` documents accept a corpus, whose words are matched by their spelling,
    or a list of raw texts, which are tokenized as the training texts were. Unknown words are
    skipped, and a resulting table counts them in its `attrs["unknown_words"]`. The labels of new
    documents are not looked at.

    Predictions use each chain's posterior means. If a subclass changes its parent's program, then
    the held-out scores follow the new story, if it can be derived. The other predictions raise an
    `InputError`, since their formulas would be those of the parent.
    """

    model: _Mixture

    def mean(self, name: str, *, chain: int | None = None) -> xr.DataArray:
        """Return the posterior mean of a variable, or EM's estimate of it.

        Parameters
        ----------
        name : str
            "label_weight", "label_word" or "doc_label". `SubtopicMixture` also has
            "label_subtopic" and "subtopic_word". "label_weight" holds P(label), and any other
            variable named `a_b` holds P(b | a).
        chain : int, optional
            The chain to read. By default, a variable with an axis of subtopics or clusters comes
            from `best_chain`, and any other is averaged over the chains.

        Returns
        -------
        xarray.DataArray
            The mean, with named axes.
        """
        if name == "doc_label" and name not in self.posterior.means:
            # It may be absent because a subclass changed the story. Then the error should say so.
            require_own_predictions(self.model)
        return super().mean(name, chain=chain)

    def predict_proba(self, new: object) -> pd.DataFrame:
        """Predict P(label | words) for new documents.

        The probabilities are averaged over the chains. With `n_clusters` they come from
        `best_chain` alone, because each chain has clusters of its own.

        Parameters
        ----------
        new : Corpus or list of str
            The documents. One without known words gets the labels' weights.

        Returns
        -------
        pandas.DataFrame
            A row for each document, indexed by its id, and a column for each label or cluster.
            Each row sums to 1.
        """
        corpus = self.posterior.match(new)
        chains = self.posterior.each_chain()
        labels = self.posterior.means.get_index("label")
        has_clusters = self.posterior.axis == "label"
        if has_clusters:
            chains = [chains[self.best_chain]]
            labels = self.posterior.word_table().indexes["label"]  # with any names given to them
        counts = mixtures.weighted_counts(corpus, self.model.normalize_length)
        probabilities = special.softmax(self._log_joint(chains[0], counts), axis=1)
        for means in chains[1:]:  # A running sum, so that the chains' tables are not all held.
            probabilities += special.softmax(self._log_joint(means, counts), axis=1)
        probabilities /= len(chains)
        if "label_subtopic" in chains[0]:
            # The components are subtopics, so add up those of each label.
            label_has_subtopic = chains[0]["label_subtopic"] > 0
            probabilities = probabilities @ label_has_subtopic.T
        return by_document(probabilities, corpus, labels)

    def predict(self, new: object) -> pd.Series:
        """Predict the likeliest label of each new document, according to `predict_proba`.

        Parameters
        ----------
        new : Corpus or list of str
            The documents.

        Returns
        -------
        pandas.Series
            The label or cluster of each document, indexed by its id.

        Examples
        --------
        >>> from ppl_models import MultinomialMixture, datasets
        >>> fit = MultinomialMixture().fit(datasets.bookmarks(), method="em", progress=False)
        >>> labels = fit.predict(["apple pie", "a new apple ipad"])
        >>> len(labels), set(labels) <= set(fit.corpus.classes)
        (2, True)
        """
        probabilities = self.predict_proba(new)
        likeliest = probabilities.columns[probabilities.to_numpy().argmax(1)]
        labels = pd.Series(likeliest, probabilities.index, name="label")
        labels.attrs = probabilities.attrs
        return labels.infer_objects()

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

    def _predicted_words(self, corpus: Corpus) -> completion.Predicted:
        if held_out.follows_own_story(self.model, self.posterior):
            return super()._predicted_words(corpus)
        seen, unseen = completion.halves(corpus.counts)
        seen = mixtures.rescale_counts(seen, self.model.normalize_length)
        predictions = []
        for means in self.posterior.each_chain():
            doc_component = special.softmax(self._log_joint(means, seen), axis=1)
            _, component_word = mixtures.components(means)
            predictions.append((doc_component, component_word))
        return completion.predicted(unseen, predictions)

    def _document_shares(self, corpus: Corpus, axis: str, chain: int | None) -> np.ndarray:
        """Each training document's distribution over the labels, or over the subtopics.

        No variable holds the latter, so it is computed here. A labeled document can have only the
        subtopics of its label.
        """
        if axis == "label":
            return super()._document_shares(corpus, axis, chain)
        means = self.posterior.each_chain()[self.posterior.chain(chain)]
        counts = mixtures.weighted_counts(corpus, self.model.normalize_length)
        label_has_subtopic = means["label_subtopic"] > 0
        # An unlabeled document has the label id -1, so it gets the added row, which allows all.
        allowed = np.vstack([label_has_subtopic, label_has_subtopic.any(0)])[corpus.label_ids]
        return special.softmax(np.where(allowed, self._log_joint(means, counts), -np.inf), 1)

    def _log_joint(self, means: Arrays, counts: sparse.csr_matrix) -> np.ndarray:
        """One chain's log P(component, words) for each document.

        Every prediction and held-out score begins here, so the check for all of them is here.
        """
        require_own_predictions(self.model)
        return mixtures.log_joint(means, counts)
