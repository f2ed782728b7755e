"""The analyst's tables: topics, their words and documents, and their shares by group."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.posterior import groups, noise, recurrence, shares
from ppl_models.posterior.posterior import Posterior, largest, ranked

RELEVANCE_WEIGHT = 0.6  # Sievert and Shirley's (2014) lambda
OPENING_WORDS = 30  # of a document whose text is not known


def word_scores(posterior: Posterior, by: str, chain: int | None) -> xr.DataArray:
    """Probability; FREX (Bischof and Airoldi 2012), which adds exclusivity; or relevance."""
    arguments.one_of("by", by, ("probability", "frex", "relevance"))
    table = posterior.word_table(chain)
    if by == "probability":
        return table
    p = np.maximum(table.values, np.finfo(float).tiny)
    if by == "frex":
        frequent, exclusive = (stats.rankdata(x, axis=1) for x in (p, p / p.sum(0)))
        return table.copy(data=2 / (1 / frequent + 1 / exclusive) / p.shape[1])
    usual = np.maximum(shares.word_frequencies(posterior), np.finfo(float).tiny)
    return table.copy(data=np.log(p) - (1 - RELEVANCE_WEIGHT) * np.log(usual))


def topics(posterior: Posterior) -> pd.DataFrame:
    """What `Fit.topics` returns."""
    shares.require_shares(posterior, "topics()")
    known, words = shares.by_topic(posterior), posterior.mean("topic_word")
    bounds = shares.interval(known["share"].values, known["variance"].values, posterior.best_chain)
    unnamed = recurrence.joined(words, 3)
    return pd.DataFrame(
        {
            "name": [posterior.topic_names.get(k, name) for k, name in unnamed.items()],
            **dict(zip(("share", "share_low", "share_high"), bounds, strict=True)),
            **recurrence.statuses(posterior),
            "coherence": known["coherence"].values,
            "words": recurrence.joined(words, 10),
        },
        unnamed.index,
    )


def _long(posterior: Posterior, each: int, **columns: object) -> pd.DataFrame:
    """`each` rows a topic."""
    flat = {name: np.ravel(np.asarray(values)) for name, values in columns.items()}
    return pd.DataFrame({"topic": posterior.word_table().get_index("topic").repeat(each), **flat})


def words(posterior: Posterior, n: int, by: str) -> pd.DataFrame:
    """What `Fit.word_table` returns."""
    shares.require_shares(posterior, "word_table()")
    scores = word_scores(posterior, by, None)
    top = largest(scores.values, arguments.whole_number("n", n))
    p = np.take_along_axis(posterior.means["topic_word"].values, top[None], 2)
    variance = p * (1 - p) / (shares.by_topic(posterior)["tokens"].values[..., None] + 1)
    weight, low, high = shares.interval(p, variance, posterior.best_chain)
    rank, word = np.indices(top.shape)[1] + 1, scores["word"].values[top]
    return _long(posterior, top.shape[1], rank=rank, word=word, weight=weight, low=low, high=high)


def _opening(corpus: Corpus, d: int) -> str:
    if corpus.openings is not None:
        return str(corpus.openings[d])
    row = corpus.counts[d]
    commonest = row.indices[np.argsort(-row.data, kind="stable")[:OPENING_WORDS]]
    return " ".join(corpus.vocabulary[v] for v in commonest)


def top_documents(posterior: Posterior, n: int) -> pd.DataFrame:
    """What `Fit.top_documents` returns."""
    share = shares.of_documents(posterior, "top_documents()")[posterior.best_chain].T
    corpus = posterior.require_corpus("top_documents()")
    worded = np.flatnonzero(corpus.lengths)
    top = worded[largest(share[:, worded], arguments.whole_number("n", n))]
    text = pd.Series([_opening(corpus, d) for d in top.ravel().tolist()])
    own = np.take_along_axis(share, top, 1)
    return _long(posterior, top.shape[1], id=corpus.ids[top.ravel()], share=own, text=text)


def by_group(posterior: Posterior, by: object, bins: int | None) -> pd.DataFrame:
    """What `Fit.topics_by` returns."""
    shares.of_documents(posterior, "topics_by()")
    group, names = groups.grouped(posterior.require_corpus("topics_by()"), by, bins)
    bounds = shares.interval(*shares.of_groups(posterior, group), posterior.best_chain)
    share, low, high = (values.T for values in bounds)
    sizes = np.tile(np.bincount(group[group >= 0]), len(share))
    table = _long(posterior, len(names), share=share, low=low, high=high, documents=sizes)
    table.insert(1, "group", names[np.tile(np.arange(len(names)), len(share))])
    table.attrs["by"] = names.name
    return table


def documents(posterior: Posterior) -> pd.DataFrame:
    """Each document's main topic, its text and other columns, and all its shares."""
    share = shares.of_documents(posterior, "to_tables()")[posterior.best_chain]
    corpus, names = posterior.require_corpus("to_tables()"), posterior.word_table()["topic"].values
    worded = corpus.lengths > 0  # the others have only the prior's shares
    own = {
        "id": corpus.ids,
        "main_topic": np.where(worded, names.astype(object)[share.argmax(1)], None),
        "main_share": np.where(worded, share.max(1), np.nan),
        "text": [_opening(corpus, d) for d in range(len(corpus))],
        **({"label": pd.Series(corpus.labels, dtype=object)} if corpus.classes else {}),
    }
    every = pd.DataFrame(np.where(worded[:, None], share, np.nan), columns=names)
    parts = pd.DataFrame(own), corpus.metadata.reset_index(drop=True), every.add_prefix("topic ")
    return pd.concat(parts, axis=1)


def sheets(posterior: Posterior, by: object) -> dict[str, pd.DataFrame]:
    """What `Fit.to_tables` writes."""
    found = {
        "topics": topics(posterior).reset_index(),
        "words": words(posterior, 20, "probability"),
    }
    if "topic_tag" in posterior.means:
        tags = ranked(posterior.named(posterior.mean("topic_tag")), 10)
        found["topics"]["tags"] = tags.agg(", ".join, axis=1).to_numpy()
    if posterior.corpus is not None:
        found |= {"top documents": top_documents(posterior, 10), "documents": documents(posterior)}
    if by is not None:
        found["by group"] = by_group(posterior, by, None)
    if noise.is_estimated(posterior):
        found["noise tags"] = noise.surest_first(posterior)
    return found
