"""The fit of a model that `derive` made, whose held-out scores follow its story."""

import pandas as pd

from ppl_models.results import held_out
from ppl_models.results.fit import Fit, by_document


class DerivedFit(Fit):
    """The fit of a model that `derive` made. It has all the members of `Fit` too.

    Its variables are the story's continuous sites, by their own names. New documents are explained
    by the story itself, so they need whatever tags or metadata it reads, and the fit needs its
    training corpus.

    Examples
    --------
    >>> from ppl_models import LDA, datasets, derive
    >>> fit = derive(LDA(4)).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
    >>> fit.transform(["A recipe for bread with flour and yeast"]).shape
    (1, 4)
    """

    def transform(self, new: object, *, chain: int | None = None) -> pd.DataFrame:
        """Estimate the topic proportions of new documents, from their words alone.

        They are the document's row of a table over the topics, if the story has one. If it draws
        one topic, they are that topic's probabilities, and otherwise its words' expected shares.

        Parameters
        ----------
        new : Corpus or list of str
            The documents.
        chain : int, optional
            The chain whose topics are used. By default it is `best_chain`.

        Returns
        -------
        pandas.DataFrame
            A row for each document, and a column for each topic.
        """
        corpus = self.posterior.match(new)
        shares, topics = held_out.topic_shares(self.model, self.posterior, corpus, chain)
        return by_document(shares, corpus, topics)

    def perplexity(self, new: object) -> float:
        """Score held-out documents by how well half of each predicts its other half.

        The halves are those that the zoo's models get, so the scores can be compared.

        Parameters
        ----------
        new : Corpus or list of str
            Documents that the model was not fitted to.

        Returns
        -------
        float
            The exponential of minus the mean log probability of a held-out word. Lower is better.
        """
        corpus = self.posterior.match(new)
        return held_out.predicted_words(self.model, self.posterior, corpus).perplexity()

    def tag_perplexity(self, new: object) -> float:
        """Score held-out documents by how well their words predict their tags.

        Parameters
        ----------
        new : Corpus
            Documents with tags, that the model was not fitted to. The story must observe tags.

        Returns
        -------
        float
            The exponential of minus the mean log probability of a tag. Lower is better.
        """
        corpus = self.posterior.match(new)
        return held_out.predicted_tags(self.model, self.posterior, corpus).perplexity()
