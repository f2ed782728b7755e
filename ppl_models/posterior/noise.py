"""Which tags are noise, in a fit that has a noise component.

A use is one occurrence of a tag on a document. The variable `tag_noise` holds, for each use, the
probability that it came from the noise and not from a topic.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, special

from ppl_models.data.corpus import Corpus
from ppl_models.posterior.posterior import Posterior

NO_NOISE_RELEVANCE = 0.98  # From this mean relevance on, the noise has in effect died out.

# A tag is unrelated to the words if the mean topic proportions of its documents are this close, in
# total variation, to those of all tagged documents, and it has enough uses to tell.
UNRELATED_MAX_DISTANCE = 0.15
UNRELATED_MIN_USES = 20

# Topics have absorbed the unrelated tags if either of these limits is passed.
MAX_MEAN_RELEVANCE = 0.15  # the mean probability that a use of such a tag came from a topic
MAX_SHARE_LIKELY_RELEVANT = 0.05  # the share of their uses for which that is more likely than not

TAIL_PROBABILITY = 0.05  # on each side of a 90% interval
# If a tag's interval reaches below this noise share, some chain does not take the tag for noise.
MIN_CREDIBLE_SHARE = 0.05


def is_estimated(posterior: Posterior) -> bool:
    """Whether the fit has noise probabilities, for each use or at least for each tag."""
    return "tag_noise" in posterior.means or posterior.by_tag is not None


def notes(posterior: Posterior) -> list[str]:
    """A note if the noise component has died out, and otherwise nothing."""
    means = posterior.means
    has_noise = "relevance" in means and "noise_tag" in means
    if not has_noise or means["relevance"].mean() < NO_NOISE_RELEVANCE:
        return []
    return [
        "The noise component has died out: under 2% of tag uses are put down to it, so this fit is "
        "in effect a CTM. Either no tags are noise, or topics have absorbed them; to tell, try "
        "NCTM's relevance_by_topic=True (the command's --relevance-by-topic)."
    ]


def advice(posterior: Posterior) -> list[str]:
    """Advice if topics have absorbed tags that are unrelated to the words, and otherwise none."""
    means = posterior.means
    corpus = posterior.corpus
    if corpus is None or "tag_noise" not in means or "doc_topic" not in means:
        return []
    if means.sizes["topic"] < 2:
        return []

    tags = by_tag(posterior).to_dataframe()
    doc_topic = means["doc_topic"].values[posterior.best_chain]
    is_unrelated = _is_unrelated_to_words(corpus, doc_topic, tags["count"].to_numpy())
    # For each use of an unrelated tag, this is the probability that it came from a topic.
    relevance = 1 - means["tag_noise"].values.mean(0)[is_unrelated[corpus.tag_tokens.id]]
    if not relevance.size:
        return []
    share_likely = (relevance > 0.5).mean()
    if relevance.mean() <= MAX_MEAN_RELEVANCE and share_likely <= MAX_SHARE_LIKELY_RELEVANT:
        return []

    unrelated = tags[is_unrelated]
    absorbed_uses = unrelated["count"] * (1 - unrelated["noise_share"])
    examples = ", ".join(absorbed_uses.sort_values(ascending=False).index[:3])
    if "topic_relevance" in means:
        remedy = "Read them as noise all the same."
    else:
        remedy = (
            "Fit again with NCTM's relevance_by_topic=True (the command's --relevance-by-topic), "
            "which lets a topic hand them to the noise."
        )
    return [
        f"Topics have filled with noise tags. Tags such as {examples} turn up alike with any "
        f"words, yet {relevance.mean():.0%} of their uses are put down to topics. {remedy}"
    ]


def _is_unrelated_to_words(corpus: Corpus, doc_topic: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """For each tag, whether its documents have much the same topics as those of all tags."""
    doc_ids, tag_ids = corpus.tag_tokens
    shape = len(uses), len(corpus)
    tag_doc = sparse.csr_array((np.ones(len(tag_ids)), (tag_ids, doc_ids)), shape)
    topic_totals = tag_doc @ doc_topic  # (tag, topic)
    topics_of_tag = topic_totals / np.maximum(uses, 1)[:, None]
    topics_overall = topic_totals.sum(0) / len(tag_ids)
    total_variation = np.abs(topics_of_tag - topics_overall).sum(1) / 2
    return (total_variation < UNRELATED_MAX_DISTANCE) & (uses >= UNRELATED_MIN_USES)


def by_tag(posterior: Posterior) -> xr.Dataset:
    """Each tag's `count` and `noise_share`, and that share in the `lowest` and `highest` chain.

    A fit that was saved without its corpus has this table in place of `tag_noise`.
    """
    if posterior.by_tag is not None:
        # A file of format 1 has only the mean share, which then stands in for the two extremes.
        share = posterior.by_tag["noise_share"]
        return xr.Dataset({"lowest": share, "highest": share, **posterior.by_tag})
    means = posterior.means
    tag_ids = posterior.require_corpus("noise_tags").tag_tokens.id
    count = np.bincount(tag_ids, minlength=means.sizes["tag"])
    noisy_uses = [
        np.bincount(tag_ids, weights=chain, minlength=len(count))
        for chain in means["tag_noise"].values
    ]
    share_by_chain = np.array(noisy_uses) / np.maximum(count, 1)
    columns = {
        "count": ("tag", count),
        "noise_share": ("tag", share_by_chain.mean(0)),
        "lowest": ("tag", share_by_chain.min(0)),
        "highest": ("tag", share_by_chain.max(0)),
    }
    return xr.Dataset(columns, coords={"tag": means["tag"]})


def surest_first(posterior: Posterior) -> pd.DataFrame:
    """Each tag's count and noise share, with a 90% interval, the surest noise first.

    The interval reaches from the lowest chain's lower bound to the highest chain's upper one. The
    order is by a bound that holds for all tags at once, or the luckiest of thousands would lead.
    """
    table = by_tag(posterior).to_dataframe().query("count > 0").reset_index()
    count = table["count"]
    share = table["noise_share"]
    low = _lower_bound(table["lowest"], count, TAIL_PROBABILITY)
    high = 1 - _lower_bound(1 - table["highest"], count, TAIL_PROBABILITY)
    table["low"] = np.minimum(low, share)
    table["high"] = np.maximum(high, share)

    cautious_share = (share + table["lowest"]) / 2
    bound_for_all = _lower_bound(cautious_share, count, TAIL_PROBABILITY / len(table))
    sort_keys = [  # The last key counts most.
        -share,
        -bound_for_all.round(6),
        table["low"] < MIN_CREDIBLE_SHARE,
        count == 1,
    ]
    columns = ["tag", "count", "noise_share", "low", "high"]
    return table[columns].iloc[np.lexsort(sort_keys)].reset_index(drop=True)


def _lower_bound(share: pd.Series, count: pd.Series, tail: float) -> pd.Series:
    """The Clopper-Pearson lower bound on a proportion that was `share` in `count` trials.

    The small constant keeps the Beta distribution defined where the share is 0.
    """
    return special.betaincinv(count * share + 1e-3, count * (1 - share) + 1, tail)
