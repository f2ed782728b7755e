"""How much of the corpus, or of a group, each topic has, with intervals that span the chains.

All of it comes from each chain's means, so it does not matter which draws were stored.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.posterior import chance, clusters, groups, pooling
from ppl_models.posterior.coherence import npmi
from ppl_models.posterior.pooling import interval as interval
from ppl_models.posterior.posterior import Posterior, largest

COHERENCE_WORDS = 10  # A topic's coherence is that of this many of its likeliest words.


class Means(NamedTuple):
    """Each chain's mean shares of some groups of documents, as (chain, group, topic)."""

    share: np.ndarray
    variance: np.ndarray
    scatter_variance: np.ndarray  # The part of `variance` that the scatter within a group makes.
    degrees_of_freedom: np.ndarray  # For each group, those of its variance.


def has_shares(posterior: Posterior) -> bool:
    """Whether this is a topic model, or a fit of clusters that is seen as one."""
    is_by_topic = posterior.axis == "topic" and posterior.word_table_name in (None, "topic_word")
    return is_by_topic and "topic_word" in posterior.means


def require_shares(posterior: Posterior, what: str) -> None:
    """Refuse a fit that is not of a topic model. `what` names the call, for the message."""
    if not has_shares(posterior):
        raise InputError(
            f"{what} needs a topic model, such as CTM, or clusters. A story of your own must call "
            "its tables doc_topic and topic_word. For a mixture of labels, see top_words"
        )


def of_documents(posterior: Posterior, what: str) -> np.ndarray:
    """The means of `doc_topic`, as (chain, doc, topic). `what` names the call, for any error."""
    require_shares(posterior, what)
    posterior.require_corpus(what)
    if not has_doc_topic(posterior):
        raise InputError(f"{what} needs a model with a variable doc_topic, of documents by topics")
    return posterior.means["doc_topic"].values


def where_chain_has_topic(posterior: Posterior, values: np.ndarray) -> np.ndarray:
    """An array (chain, ..., topic) with NaN where the chain lacks the topic, for `interval`."""
    topic_word = posterior.means["topic_word"].values
    tokens = _tokens_by_topic(posterior)
    sizes = np.ones(topic_word.shape[:2]) if tokens is None else tokens
    has_topic = pooling.chains_with_topic(
        topic_word, sizes, posterior.best_chain, word_frequencies(posterior)
    )
    return np.where(np.expand_dims(has_topic, tuple(range(1, values.ndim - 1))), values, np.nan)


def own_variance(posterior: Posterior, doc_topic: np.ndarray, docs: np.ndarray) -> np.ndarray:
    """The variance of these documents' shares, as under a Dirichlet posterior, or a Bernoulli."""
    if posterior.one_topic_each:
        return doc_topic * (1 - doc_topic)
    lengths = posterior.require_corpus("topics").lengths[docs]
    return doc_topic * (1 - doc_topic) / (lengths[:, None] + 1)


def of_groups(posterior: Posterior, group: np.ndarray, cluster: np.ndarray | None) -> Means:
    """Each group's mean of `doc_topic`, and the variance of that mean.

    `group` has each document's group, or -1 to leave it out. No group may be empty. Documents count
    as a sample, so the variance includes their scatter as well as each one's own uncertainty. If
    each has a `cluster`, it is the clusters that count as a sample.
    """
    used = np.flatnonzero(group >= 0)
    doc_group = group[used]
    in_group = _membership(doc_group)
    group_size = in_group.sum(1)

    # A cell holds the documents that have the same group and the same cluster.
    doc_cluster = used if cluster is None else cluster[used]
    keys = doc_cluster * len(group_size) + doc_group
    _, first_doc, doc_cell = np.unique(keys, return_index=True, return_inverse=True)
    in_cell = _membership(doc_cell)
    cell_size = in_cell.sum(1)
    cell_group = doc_group[first_doc]
    cells_in_group = _membership(cell_group)
    weight = cell_size / group_size[cell_group]
    sum_of_squared_weights = cells_in_group @ weight**2

    # A cell pulls its group's mean toward itself, so its distance from that mean is too small.
    inflation = np.divide(1, 1 - weight, out=np.zeros(len(weight)), where=weight < 1)
    # A few large cells leave few degrees of freedom. A group of one cell has the corpus's scatter
    # as its variance, and so has the corpus's degrees of freedom.
    n_effective = sum_of_squared_weights**2 / (cells_in_group @ weight**4)
    freedom = np.where(cells_in_group.sum(1) > 1, n_effective, len(cell_size)) - 1

    means = []
    variances = []
    scatter_variances = []
    for doc_topic in of_documents(posterior, "topics"):
        shares = doc_topic[used]
        group_mean = in_group @ shares / group_size[:, None]
        cell_mean = in_cell @ shares / cell_size[:, None]
        deviation = weight[:, None] * (cell_mean - group_mean[cell_group])
        scatter = cells_in_group @ (inflation[:, None] * deviation**2)
        own = in_group @ own_variance(posterior, shares, used) / group_size[:, None] ** 2
        # The corpus's scatter counts as one more cell's, or a tiny group would look certain.
        one_more = cell_mean.var(0) * sum_of_squared_weights[:, None] ** 2
        means.append(group_mean)
        variances.append(scatter + own + one_more)
        scatter_variances.append(scatter)
    return Means(*map(np.array, (means, variances, scatter_variances, np.maximum(freedom, 1))))


def _membership(numbers: np.ndarray) -> sparse.csr_array:
    """The matrix that adds up the rows that have the same number."""
    return sparse.csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))))


def has_doc_topic(posterior: Posterior) -> bool:
    """Whether this is a topic model with a share of each topic for each document."""
    doc_topic = posterior.means.get("doc_topic")
    is_by_topic = doc_topic is not None and doc_topic.dims == ("chain", "doc", "topic")
    return has_shares(posterior) and is_by_topic


def _tokens_by_topic(posterior: Posterior) -> np.ndarray | None:
    """The expected number of word tokens in each topic, as (chain, topic), if it is known."""
    if posterior.by_topic is not None:
        return posterior.by_topic["tokens"].values
    if posterior.corpus is None or not has_doc_topic(posterior):
        return None
    return posterior.corpus.lengths @ posterior.means["doc_topic"].values


def dispersion(posterior: Posterior) -> np.ndarray | float:
    """How much each topic's share differs between documents in the best chain, or NaN if unknown.

    It is the variance of the share, with documents weighted by length, over the largest variance
    that its mean allows. So it is 0 for the same share everywhere, and 1 for all or nothing.
    """
    if posterior.by_topic is not None:
        return np.asarray(posterior.by_topic.get("dispersion", np.nan))
    if posterior.corpus is None or not has_doc_topic(posterior):
        return np.nan
    doc_topic = posterior.means["doc_topic"].values[posterior.best_chain]
    weights = posterior.corpus.lengths / posterior.corpus.lengths.sum()
    mean = np.einsum("d,dk->k", weights, doc_topic)
    mean_square = np.einsum("d,dk->k", weights, doc_topic**2)
    return (mean_square - mean**2) / np.maximum(mean * (1 - mean), 1e-12)


def by_topic(posterior: Posterior) -> xr.Dataset:
    """The statistics of each topic that depend on the documents.

    They are its `share` of the corpus, the `variance` of that and its number of `tokens` in each
    chain, and its `coherence` and `dispersion` in the best chain. Clusters have a `size` too, and
    `by_chance` holds for them all. A fit that was saved without its corpus has this table in place
    of the documents. Some older files lack it, and get NaN.

    `variance` and `tokens` are NaN in a chain that lacks the topic, so `interval` leaves it out.
    """
    table = _from_documents(posterior) if posterior.by_topic is None else posterior.by_topic
    return table.assign(
        {
            name: table[name].copy(data=where_chain_has_topic(posterior, table[name].values))
            for name in ("variance", "tokens")
        }
    )


def _of_corpus(posterior: Posterior, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """The mean share of all the documents that have words, and its variance, as (chain, topic)."""
    has_words = corpus.lengths > 0
    cluster = groups.clusters(corpus, None)
    means = of_groups(posterior, np.where(has_words, 0, -1), cluster)
    share, variance = means.share[:, 0], means.variance[:, 0]
    if cluster is None:
        # A whole corpus is no small group, so its documents' scatter is taken as it is.
        return share, variance - means.scatter_variance[:, 0] / has_words.sum()
    # Passages may come from few documents. The table of topics has no degrees of freedom, so the
    # variance is widened by what they would add.
    t, z = pooling.t_quantile([means.degrees_of_freedom[0], np.inf], pooling.DEFAULT_LEVEL)
    return share, variance * (t / z) ** 2


def _from_documents(posterior: Posterior) -> xr.Dataset:
    """The table of `by_topic`, with a value for every chain."""
    corpus = posterior.corpus
    topic_word = posterior.mean("topic_word").values
    n_topics, n_words = topic_word.shape
    tokens = _tokens_by_topic(posterior)

    if corpus is not None and tokens is not None:
        share, variance = _of_corpus(posterior, corpus)
    else:
        share = variance = tokens = np.full((posterior.means.sizes["chain"], n_topics), np.nan)

    if corpus is not None and n_words > 1:
        coherence = npmi(corpus.counts, largest(topic_word, COHERENCE_WORDS))
    else:
        coherence = np.full(n_topics, np.nan)

    table = xr.Dataset(
        {
            "share": (("chain", "topic"), share),
            "variance": (("chain", "topic"), variance),
            "tokens": (("chain", "topic"), tokens),
            "coherence": ("topic", coherence),
            "dispersion": ("topic", np.broadcast_to(dispersion(posterior), n_topics)),
            "by_chance": np.int8(chance.explains_topics(posterior)),
        }
    )
    n_documents = clusters.sizes(posterior)
    return table if n_documents is None else table.assign(size=("topic", n_documents))


def word_frequencies(posterior: Posterior) -> np.ndarray:
    """Each word's probability in the whole corpus, according to the fit.

    It is the mean over the topics, weighted by their numbers of tokens if those are known.
    """
    tokens = _tokens_by_topic(posterior)
    weights = None
    if tokens is not None and np.isfinite(tokens[posterior.best_chain]).all():
        weights = tokens[posterior.best_chain]
    return np.average(posterior.word_table().values, axis=0, weights=weights)
