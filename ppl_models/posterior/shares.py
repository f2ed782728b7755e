"""How much of the corpus, or of a group, each topic has, with intervals that span the chains.

All of it comes from each chain's means, so it does not matter which draws were stored.
"""

import numpy as np
import xarray as xr
from scipy import sparse, special

from ppl_models.errors import InputError
from ppl_models.posterior.coherence import npmi
from ppl_models.posterior.posterior import Posterior, largest

INTERVAL_LEVEL = 0.9
COHERENCE_WORDS = 10  # A topic's coherence is that of this many of its likeliest words.


def interval(
    by_chain: np.ndarray, variance: np.ndarray, best: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best chain's estimates of some proportions, and their lower and upper bounds.

    `by_chain` has each chain's estimates along its first axis, and `variance` has their variances.
    They are pooled by Rubin's (1987) rules, with a chain for an imputation. The total variance is
    that within chains plus that between them. A few chains tell the second only roughly, so the
    interval uses Student's t. It is widened if need be to include the best chain's estimate.
    """
    n_chains = len(by_chain)
    within = variance.mean(0)
    between = (1 + 1 / n_chains) * by_chain.var(0, ddof=1 if n_chains > 1 else 0)
    total = within + between
    share_between = between / (total + np.finfo(float).tiny)
    degrees_of_freedom = max(n_chains - 1, 1) / np.maximum(share_between, 1e-3) ** 2
    half_width = special.stdtrit(degrees_of_freedom, (1 + INTERVAL_LEVEL) / 2) * np.sqrt(total)

    estimate = by_chain[best]
    center = by_chain.mean(0)
    low = np.clip(center - half_width, 0, estimate)
    high = np.clip(center + half_width, estimate, 1)
    return estimate, low, high


def has_shares(posterior: Posterior) -> bool:
    """Whether this is a topic model, in which a document mixes topics. In a mixture it has one."""
    return posterior.axis == "topic" and "topic_word" in posterior.means


def require_shares(posterior: Posterior, what: str) -> None:
    """Refuse a fit that is not of a topic model. `what` names the call, for the message."""
    if not has_shares(posterior):
        raise InputError(
            f"{what} needs a topic model, such as CTM. For a mixture, see top_words and diagnose"
        )


def of_documents(posterior: Posterior, what: str) -> np.ndarray:
    """The means of `doc_topic`, as (chain, doc, topic). `what` names the call, for any error."""
    require_shares(posterior, what)
    posterior.require_corpus(what)
    if "doc_topic" not in posterior.means:
        raise InputError(f"{what} needs a model with a variable doc_topic")
    return posterior.means["doc_topic"].values


def of_groups(posterior: Posterior, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean of `doc_topic`, and the variance of that mean, as (chain, group, topic).

    `group` has each document's group, or -1 to leave it out. No group may be empty. Documents count
    as a sample, so the variance includes their scatter as well as each one's own uncertainty.
    """
    used = np.flatnonzero(group >= 0)
    lengths = posterior.require_corpus("topics").lengths[used, None]
    doc_group = group[used]
    membership = sparse.csr_array((np.ones(len(used)), (doc_group, np.arange(len(used)))))
    group_size = membership.sum(1)[:, None]

    means = []
    variances = []
    for doc_topic in of_documents(posterior, "topics"):
        shares = doc_topic[used]
        group_mean = membership @ shares / group_size
        own_variance = shares * (1 - shares) / (lengths + 1)  # as under a Dirichlet posterior
        scatter = membership @ ((shares - group_mean[doc_group]) ** 2 + own_variance)
        means.append(group_mean)
        # The corpus's scatter counts as one more document's, or a tiny group would look certain.
        variances.append((scatter + shares.var(0)) / group_size**2)
    return np.array(means), np.array(variances)


def _has_doc_topic(posterior: Posterior) -> bool:
    """Whether this is a topic model with a share of each topic for each document."""
    return has_shares(posterior) and "doc_topic" in posterior.means


def _tokens_by_topic(posterior: Posterior) -> np.ndarray | None:
    """The expected number of word tokens in each topic, as (chain, topic), if it is known."""
    if posterior.by_topic is not None:
        return posterior.by_topic["tokens"].values
    if posterior.corpus is None or not _has_doc_topic(posterior):
        return None
    return posterior.corpus.lengths @ posterior.means["doc_topic"].values


def dispersion(posterior: Posterior) -> np.ndarray | float:
    """How much each topic's share differs between documents in the best chain, or NaN if unknown.

    It is the variance of the share, with documents weighted by length, over the largest variance
    that its mean allows. So it is 0 for the same share everywhere, and 1 for all or nothing.
    """
    if posterior.by_topic is not None:
        return np.asarray(posterior.by_topic.get("dispersion", np.nan))
    if posterior.corpus is None or not _has_doc_topic(posterior):
        return np.nan
    doc_topic = posterior.means["doc_topic"].values[posterior.best_chain]
    weights = posterior.corpus.lengths / posterior.corpus.lengths.sum()
    mean = np.einsum("d,dk->k", weights, doc_topic)
    mean_square = np.einsum("d,dk->k", weights, doc_topic**2)
    return (mean_square - mean**2) / np.maximum(mean * (1 - mean), 1e-12)


def by_topic(posterior: Posterior) -> xr.Dataset:
    """The statistics of each topic that depend on the documents.

    They are its `share` of the corpus, the `variance` of that and its number of `tokens` in each
    chain, and its `coherence` and `dispersion` in the best chain. A fit that was saved without its
    corpus has this table in place of the documents. Some older files lack it, and get NaN.
    """
    if posterior.by_topic is not None:
        return posterior.by_topic
    corpus = posterior.corpus
    topic_word = posterior.mean("topic_word").values
    n_topics, n_words = topic_word.shape
    tokens = _tokens_by_topic(posterior)

    if corpus is not None and tokens is not None:
        one_group = np.where(corpus.lengths > 0, 0, -1)  # of all documents that have words
        group_share, group_variance = of_groups(posterior, one_group)
        share = group_share[:, 0]
        variance = group_variance[:, 0]
    else:
        share = variance = tokens = np.full((posterior.means.sizes["chain"], n_topics), np.nan)

    if corpus is not None and n_words > 1:
        coherence = npmi(corpus.counts, largest(topic_word, COHERENCE_WORDS))
    else:
        coherence = np.full(n_topics, np.nan)

    return xr.Dataset(
        {
            "share": (("chain", "topic"), share),
            "variance": (("chain", "topic"), variance),
            "tokens": (("chain", "topic"), tokens),
            "coherence": ("topic", coherence),
            "dispersion": ("topic", np.broadcast_to(dispersion(posterior), n_topics)),
        }
    )


def word_frequencies(posterior: Posterior) -> np.ndarray:
    """Each word's probability in the whole corpus, according to the fit.

    It is the mean over the topics, weighted by their numbers of tokens if those are known.
    """
    tokens = _tokens_by_topic(posterior)
    weights = None
    if tokens is not None and np.isfinite(tokens).all():
        weights = tokens[posterior.best_chain]
    return np.average(posterior.word_table().values, axis=0, weights=weights)
