"""Which tags are noise, in a fit that has a noise component."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, special

from ppl_models.posterior.posterior import Posterior

DEAD = 0.98  # the relevance from which there is, in effect, no noise
UNRELATED = 0.15  # a tag's documents' topics are within this total variation of all documents'
DISOWNED = 0.05  # a lower bound under which some chain does not take a tag for noise
FEWEST_USES = 20  # of such a tag
ABSORBED = 0.15, 0.05  # of their uses may go to topics: on average, and more likely than not


def is_estimated(posterior: Posterior) -> bool:
    return "tag_noise" in posterior.means or posterior.by_tag is not None


def notes(posterior: Posterior) -> list[str]:
    means = posterior.means
    if not {"relevance", "noise_tag"} <= set(means) or means["relevance"].mean() < DEAD:
        return []
    return [
        "The noise component has died out: under 2% of tag uses are put down to it, so this fit is "
        "in effect a CTM. Either no tags are noise, or topics have absorbed them; to tell, try "
        "NCTM's relevance_by_topic=True (the command's --relevance-by-topic)."
    ]


def advice(posterior: Posterior) -> list[str]:
    """Whether topics have taken tags that turn up alike with any words."""
    means, corpus = posterior.means, posterior.corpus
    if corpus is None or not {"tag_noise", "doc_topic"} <= set(means) or means.sizes["topic"] < 2:
        return []
    (doc, tag), table = corpus.tag_tokens, by_tag(posterior).to_dataframe()
    uses = sparse.csr_array((np.ones(len(tag)), (tag, doc)), (len(table), len(corpus)))
    met = uses @ means["doc_topic"].values[posterior.best_chain]
    own = met / np.maximum(table["count"].to_numpy(), 1)[:, None]
    distance = np.abs(own - met.sum(0) / len(tag)).sum(1) / 2
    is_unrelated = (distance < UNRELATED) & (table["count"].to_numpy() >= FEWEST_USES)
    unrelated, relevant = (
        table[is_unrelated],
        1 - means["tag_noise"].values.mean(0)[is_unrelated[tag]],
    )
    taken = (unrelated["count"] * (1 - unrelated["noise_share"])).sort_values(ascending=False)
    if (
        not relevant.size
        or np.less_equal((relevant.mean(), (relevant > 0.5).mean()), ABSORBED).all()
    ):
        return []
    cure = "Read them as noise all the same."
    if "topic_relevance" not in means:
        cure = (
            "Fit again with NCTM's relevance_by_topic=True (the command's --relevance-by-topic), "
            "which lets a topic hand them to the noise."
        )
    return [
        f"Topics have filled with noise tags. Tags such as {', '.join(taken.index[:3])} turn up "
        f"alike with any words, yet {relevant.mean():.0%} of their uses are "
        f"put down to topics. {cure}"
    ]


def by_tag(posterior: Posterior) -> xr.Dataset:
    """Each tag's count, and its share of noise: on average, and in the extreme chains."""
    if posterior.by_tag is not None:  # format 1 has only the average
        share = posterior.by_tag["noise_share"]
        return xr.Dataset({"lowest": share, "highest": share, **posterior.by_tag})
    means, tag = posterior.means, posterior.require_corpus("noise_tags").tag_tokens.id
    count = np.bincount(tag, minlength=means.sizes["tag"])
    noise = [np.bincount(tag, chain, len(count)) for chain in means["tag_noise"].values]
    by_chain = np.array(noise) / np.maximum(count, 1)
    columns = {
        "count": count,
        "noise_share": by_chain.mean(0),
        "lowest": by_chain.min(0),
        "highest": by_chain.max(0),
    }
    return xr.Dataset({name: ("tag", x) for name, x in columns.items()}, {"tag": means["tag"]})


def surest_first(posterior: Posterior) -> pd.DataFrame:
    """Each tag's count and noise share, with a 90% interval, the surest noise first.

    The interval reaches from the lowest chain's lower bound to the highest chain's upper one. The
    order is by a bound that holds for all tags at once, or the luckiest of thousands would lead.
    """
    table = by_tag(posterior).to_dataframe().query("count > 0").reset_index()
    count, share = table["count"], table["noise_share"]

    def at_least(share: pd.Series, chance: float = 0.05) -> pd.Series:
        return special.betaincinv(count * share + 1e-3, count * (1 - share) + 1, chance)

    table["low"] = np.minimum(at_least(table["lowest"]), share)
    table["high"] = np.maximum(1 - at_least(1 - table["highest"]), share)
    sure = at_least((share + table["lowest"]) / 2, 0.05 / len(table))
    order = np.lexsort([-share, -sure.round(6), table["low"] < DISOWNED, count == 1])
    return table[["tag", "count", "noise_share", "low", "high"]].iloc[order].reset_index(drop=True)
