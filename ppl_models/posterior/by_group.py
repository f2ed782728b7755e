"""Each topic's share in each group of documents."""

import numpy as np
import pandas as pd

from ppl_models.data import columns
from ppl_models.data.validation import is_collection
from ppl_models.errors import warn
from ppl_models.posterior import clusters, groups, pooling, reliability, shares
from ppl_models.posterior.posterior import Posterior, long_form


class Comparison:
    """A fit's documents with a value and a cluster for each, ready to be compared by that value.

    Making one checks the arguments, which `Fit.topics_by` describes, and gives their warnings.
    """

    def __init__(self, posterior: Posterior, by: object, cluster: object, level: object) -> None:
        posterior = clusters.as_topics(posterior)
        shares.of_documents(posterior, "topics_by()")  # This refuses a fit that has no such shares.
        corpus = posterior.require_corpus("topics_by()")
        self.posterior = posterior
        self.level = pooling.require_level(level)
        self.column = groups.column_to_group_by(corpus, by)
        self.values = self.column.values
        self.clusters = groups.clusters(corpus, cluster)
        self.cluster_name = None if self.clusters is None else groups.cluster_name(corpus, cluster)

        name = self.values.name
        is_column = not is_collection(by) or name in columns.table_of(corpus)
        column = name if is_column else None
        self.is_in_prior = is_column and reliability.is_in_prior(posterior, column)
        self.caution = None
        if self.values.nunique() > 1:
            self.caution = reliability.understatement(posterior, column)

    def warn_if_understated(self) -> None:
        """Warn if the documents are so short that differences between them shrink."""
        if self.caution is not None:
            warn(*self.caution.parts)

    def interval(self, means: shares.Means) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best chain's mean shares, and their bounds, each as (group, topic)."""
        variance = means.variance
        if self.is_in_prior:
            # Each document's prior then leans on the very mean that is being estimated.
            variance = np.maximum(
                variance, means.scatter_variance / reliability.of_topics(self.posterior) ** 2
            )
        return pooling.interval(
            means.share,
            shares.where_chain_has_topic(self.posterior, variance),
            self.posterior.best_chain,
            level=self.level,
            degrees_of_freedom=means.degrees_of_freedom[:, None],
        )

    def table(self, bins: object) -> pd.DataFrame:
        """A row for each topic and group of documents: the topic's mean share, with an interval."""
        n_docs = self.posterior.means.sizes["doc"]
        doc_group, group_names = groups.into_groups(self.column, bins, n_docs)
        share, low, high = self.interval(shares.of_groups(self.posterior, doc_group, self.clusters))
        n_groups, n_topics = share.shape
        group_sizes = np.bincount(doc_group[doc_group >= 0])
        table = long_form(
            self.posterior,
            rows_per_topic=n_groups,
            share=share.T,
            low=low.T,
            high=high.T,
            documents=np.tile(group_sizes, n_topics),
        )
        # The names are inserted as an index, so that periods and intervals keep their type.
        table.insert(1, "group", group_names[np.tile(np.arange(n_groups), n_topics)])
        table.attrs["by"] = group_names.name
        return table


def by_group(
    posterior: Posterior,
    by: object,
    bins: object = None,
    *,
    cluster: object = None,
    level: float = pooling.DEFAULT_LEVEL,
) -> pd.DataFrame:
    """The table of `Fit.topics_by`."""
    comparison = Comparison(posterior, by, cluster, level)
    table = comparison.table(bins)
    comparison.warn_if_understated()
    return table
