"""Which tags are noise, in a fit that has a noise component."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ppl_models.posterior.posterior import Posterior

DEAD = 0.98  # the relevance from which there is, in effect, no noise
FEWEST_DRAWS = 20  # for an interval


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


def by_tag(posterior: Posterior) -> xr.Dataset:
    """Each tag's count, and the share of it that is noise."""
    if posterior.by_tag is not None:
        return posterior.by_tag
    means, tag = posterior.means, posterior.require_corpus("noise_tags").tag_tokens.id
    count = np.bincount(tag, minlength=means.sizes["tag"])
    noise = np.bincount(tag, means["tag_noise"].values.mean(0), len(count))
    columns = {"count": ("tag", count), "noise_share": ("tag", noise / np.maximum(count, 1))}
    return xr.Dataset(columns, {"tag": means["tag"]})


def surest_first(posterior: Posterior) -> pd.DataFrame:
    """The same, in the order of a 95% lower bound on the share."""
    table = by_tag(posterior).to_dataframe().query("count > 0").reset_index()
    noise = table["count"] * table["noise_share"]
    at_least = special.betaincinv(noise + 1e-3, table["count"] - noise + 1, 0.05)
    order = np.lexsort([-table["noise_share"], -at_least, table["count"] == 1])
    return table.iloc[order].reset_index(drop=True)


def interval(posterior: Posterior, table: pd.DataFrame) -> tuple[np.ndarray, str]:
    """From the stored draws of P(noise | tag) where there are enough, or else from the counts."""
    coin = "topic_relevance" if "topic_relevance" in posterior.means else "relevance"
    needed = ["doc_topic", "topic_tag", "noise_tag", coin]
    if not set(needed) <= set(posterior.draws) or posterior.draws.sizes["draw"] < FEWEST_DRAWS:
        hits, ends = table["count"] * table["noise_share"], [[0.05], [0.95]]
        bounds = special.betaincinv(*np.array([hits, table["count"] - hits]) + 0.5, ends)
        return bounds, "90% interval, from the counts alone"
    draws = posterior.draws[needed].sel(tag=table["tag"].tolist())
    weight, relevance = draws["doc_topic"].mean("doc"), draws[coin]
    noisy = (weight * (1 - relevance)).sum("topic") * draws["noise_tag"]
    share = noisy / (noisy + (weight * relevance * draws["topic_tag"]).sum("topic"))
    return share.quantile([0.05, 0.95], ["chain", "draw"]).values, "90% posterior interval"
