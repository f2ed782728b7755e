"""The analyst's tables: topics, their words and their documents.

Estimates are those of the best chain. Their intervals span all the chains: see `shares.interval`.
"""

import re

import numpy as np
import pandas as pd
import scipy  # which loads `scipy.stats`, a slow import, only when that is used
import xarray as xr

from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import spelling_key
from ppl_models.data.sheet_cells import for_sheet
from ppl_models.errors import warn
from ppl_models.posterior import clusters, effects, groups, noise, recurrence, shares
from ppl_models.posterior.by_group import by_group
from ppl_models.posterior.excerpts import commonest_words, excerpts
from ppl_models.posterior.pooling import SAME_OVERLAP
from ppl_models.posterior.posterior import Posterior, largest, long_form, ranked

# Sievert and Shirley's (2014) lambda: in a word's relevance, the weight of its probability in the
# topic, as against its lift over its probability in the corpus.
RELEVANCE_WEIGHT = 0.6

# A topic that the user has not named is called by this many of its top words.
WORDS_IN_NAME = 3

# Excel allows 31 characters in the name of a sheet. This leaves room for a number after it.
MAX_SHEET_NAME_CHARACTERS = 27


def word_scores(posterior: Posterior, by: str, chain: int | None) -> xr.DataArray:
    """The score by which each topic's words are ranked: "probability", "frex" or "relevance".

    FREX (Bischof and Airoldi 2012) is the harmonic mean of a word's ranks in a topic by frequency
    and by exclusivity. Relevance discounts the words that are common in the whole corpus.
    """
    arguments.one_of("by", by, ("probability", "frex", "relevance"))
    topic_word = posterior.word_table(chain)
    if by == "probability":
        return topic_word
    tiny = np.finfo(float).tiny
    p = np.maximum(topic_word.values, tiny)
    if by == "frex":
        frequency_rank = scipy.stats.rankdata(p, axis=1)
        exclusivity_rank = scipy.stats.rankdata(p / p.sum(0), axis=1)
        n_words = p.shape[1]
        return topic_word.copy(data=2 / (1 / frequency_rank + 1 / exclusivity_rank) / n_words)
    p_in_corpus = np.maximum(shares.word_frequencies(clusters.as_topics(posterior)), tiny)
    return topic_word.copy(data=np.log(p) - (1 - RELEVANCE_WEIGHT) * np.log(p_in_corpus))


def topics(posterior: Posterior, threshold: float = SAME_OVERLAP) -> pd.DataFrame:
    """A row for each topic: its name, mean share of a document, status, coherence and top words."""
    posterior = clusters.as_topics(posterior)
    shares.require_shares(posterior, "topics()")
    statistics = shares.by_topic(posterior)
    topic_word = posterior.mean("topic_word")
    share, low, high = shares.interval(
        statistics["share"].values, statistics["variance"].values, posterior.best_chain
    )
    is_empty = clusters.are_empty(posterior)
    default_names = recurrence.joined(topic_word, WORDS_IN_NAME).mask(is_empty, clusters.EMPTY)
    table = pd.DataFrame(
        {
            "name": [posterior.topic_names.get(k, name) for k, name in default_names.items()],
            "share": share,
            "share_low": low,
            "share_high": high,
            **recurrence.statuses(posterior, threshold),
            "coherence": np.where(is_empty, np.nan, statistics["coherence"].values),
            "words": clusters.blanked(posterior, recurrence.joined(topic_word, 10)),
        },
        index=default_names.index,
    )
    if "size" in statistics:
        table.insert(1, "size", statistics["size"].values)
    return table


def words(posterior: Posterior, n: int, by: str) -> pd.DataFrame:
    """A row for each of the top `n` words of each topic, with its probability and an interval."""
    posterior = clusters.as_topics(posterior)
    shares.require_shares(posterior, "word_table()")
    scores = word_scores(posterior, by, chain=None)
    top = largest(scores.values, arguments.whole_number("n", n))  # (topic, rank)
    p = np.take_along_axis(posterior.means["topic_word"].values, top[None], axis=2)
    # Within a chain, this is the variance of a Dirichlet whose total is the topic's tokens.
    topic_tokens = shares.by_topic(posterior)["tokens"].values
    variance = p * (1 - p) / (topic_tokens[..., None] + 1)
    weight, low, high = shares.interval(p, variance, posterior.best_chain)
    table = long_form(
        posterior,
        rows_per_topic=top.shape[1],
        rank=np.indices(top.shape)[1] + 1,
        word=scores["word"].values[top],
        weight=weight,
        low=low,
        high=high,
    )
    return table[~clusters.are_empty(posterior).repeat(top.shape[1])].reset_index(drop=True)


def top_documents(
    posterior: Posterior, n: int, metadata: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row for each of the `n` documents in which each topic has its largest shares.

    It has the part of the text that is most about the topic, and then the document's metadata.
    That is the corpus's own, unless another form of it is given.
    """
    posterior = clusters.as_topics(posterior)
    topic_doc = shares.of_documents(posterior, "top_documents()")[posterior.best_chain].T
    corpus = posterior.require_corpus("top_documents()")
    with_words = np.flatnonzero(corpus.lengths)
    merit = clusters.typical_members(posterior) if posterior.one_topic_each else topic_doc
    top = with_words[largest(merit[:, with_words], arguments.whole_number("n", n))]
    by_share = np.argsort(-np.take_along_axis(topic_doc, top, axis=1), kind="stable")
    top = np.take_along_axis(top, by_share, axis=1)
    table = long_form(
        posterior,
        rows_per_topic=top.shape[1],
        id=corpus.ids[top.ravel()],
        share=np.take_along_axis(topic_doc, top, axis=1),
        text=pd.Series(excerpts(corpus, top, posterior.mean("topic_word").values)),
    )
    metadata = corpus.metadata if metadata is None else metadata
    metadata = metadata.iloc[top.ravel()].reset_index(drop=True)
    table = pd.concat([table, _renamed_apart(metadata, table.columns)], axis=1)
    if posterior.one_topic_each:  # A small cluster may have fewer members than were asked for.
        is_member = np.take_along_axis(merit, top, axis=1).ravel() > 0
        table = table[is_member].reset_index(drop=True)
    return table


def _renamed_apart(metadata: pd.DataFrame, taken: pd.Index) -> pd.DataFrame:
    """The metadata, with a name such as "topic_2" for any column whose own name is taken."""
    used = set(map(spelling_key, taken))
    reserved = set(map(spelling_key, metadata.columns))
    names = []
    for own_name in metadata.columns:
        name = own_name
        number = 1
        while spelling_key(name) in used or (number > 1 and spelling_key(name) in reserved):
            number += 1
            name = f"{own_name}_{number}"
        used.add(spelling_key(name))
        names.append(name)
    return metadata.set_axis(names, axis=1)


def documents(posterior: Posterior, metadata: pd.DataFrame) -> pd.DataFrame:
    """A row for each document: its main topic, its text, its metadata and all its topic shares."""
    doc_topic = shares.of_documents(posterior, "to_tables()")[posterior.best_chain]
    corpus = posterior.require_corpus("to_tables()")
    topic_names = posterior.word_table()["topic"].values
    # A document without words has only the prior's shares, so its cells are left empty.
    has_words = corpus.lengths > 0
    first_columns = {
        "id": corpus.ids,
        "main_topic": np.where(has_words, topic_names.astype(object)[doc_topic.argmax(1)], None),
        "main_share": np.where(has_words, doc_topic.max(1), np.nan),
        "text": _openings(corpus),
    }
    if corpus.classes:
        first_columns["label"] = pd.Series(corpus.labels, dtype=object)
    all_shares = pd.DataFrame(np.where(has_words[:, None], doc_topic, np.nan), columns=topic_names)
    parts = [
        pd.DataFrame(first_columns),
        metadata.reset_index(drop=True),
        all_shares.add_prefix("topic "),
    ]
    return pd.concat(parts, axis=1)


def sheets(posterior: Posterior, by: object, cluster: object = None) -> dict[str, pd.DataFrame]:
    """All the tables that this fit has for export, by the names of their sheets."""
    posterior = clusters.as_topics(posterior)
    tables = {
        "topics": topics(posterior).reset_index(),
        "words": words(posterior, n=20, by="probability"),
    }
    if "topic_tag" in posterior.means:
        top_tags = ranked(posterior.named(posterior.mean("topic_tag")), 10)
        tables["topics"]["tags"] = top_tags.agg(", ".join, axis=1).to_numpy()
    if posterior.corpus is not None:
        metadata = for_sheet(posterior.corpus.metadata)
        tables["top documents"] = top_documents(posterior, n=10, metadata=metadata)
        tables["documents"] = documents(posterior, metadata)
    if by is not None:
        groupings = groups.several(posterior.require_corpus("topics_by()"), by)
        names = ["by group"] if len(groupings) == 1 else _sheet_names(groupings)
        for name, grouping in zip(names, groupings, strict=True):
            tables[name] = by_group(posterior, grouping, bins=None, cluster=cluster)
    if posterior.corpus is not None and (of_variables := formula_effects(posterior, cluster)):
        stacked = pd.concat(of_variables, names=["variable"])
        tables["effects"] = stacked.reset_index("variable").reset_index(drop=True)
    if noise.is_estimated(posterior):
        tables["noise tags"] = noise.surest_first(posterior)
    return tables


def formula_effects(posterior: Posterior, cluster: object) -> dict[str, pd.DataFrame]:
    """The effects of each variable of the fit's formula, if it has one.

    A variable whose effect the documents cannot tell is left out, with a warning.
    """
    tables = {}
    for variable in () if posterior.design is None else posterior.design.variables:
        try:
            tables[variable] = effects.effects(posterior, variable, cluster=cluster)
        except effects.NotEstimable as error:
            warn(f"No effect of {variable!r} is given, since ", *error.args)
    return tables


def _sheet_names(columns: list[object]) -> list[str]:
    """A name such as "by year" for each column, which can name a sheet and a file on any system."""
    names: dict[str, str] = {}  # by their lower case, since Excel and Windows ignore case
    for column in columns:
        words = re.findall(r"[^\W_]+", str(column))
        first_choice = " ".join(["by", *words])[:MAX_SHEET_NAME_CHARACTERS].rstrip()
        name = first_choice
        number = 1
        while name.lower() in names:
            number += 1
            name = f"{first_choice} {number}"
        names[name.lower()] = name
    return list(names.values())


def _openings(corpus: Corpus) -> list[str]:
    """How each document begins, or its commonest words if the corpus was built without texts."""
    if corpus.openings is not None:
        return list(corpus.openings)
    return [commonest_words(corpus, row) for row in range(len(corpus))]
