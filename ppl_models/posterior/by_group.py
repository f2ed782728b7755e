"""Each topic's share in each group of documents."""

import numpy as np
import pandas as pd

from ppl_models.posterior import groups, shares
from ppl_models.posterior.posterior import Posterior, long_form


def by_group(posterior: Posterior, by: object, bins: int | None) -> pd.DataFrame:
    """A row for each topic and group of documents: the topic's mean share, with an interval."""
    shares.of_documents(posterior, "topics_by()")  # This refuses a fit that has no such shares.
    corpus = posterior.require_corpus("topics_by()")
    doc_group, group_names = groups.grouped(corpus, by, bins)
    means, variances = shares.of_groups(posterior, doc_group)
    share, low, high = shares.interval(means, variances, posterior.best_chain)
    n_groups, n_topics = share.shape
    group_sizes = np.bincount(doc_group[doc_group >= 0])
    table = long_form(
        posterior,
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
