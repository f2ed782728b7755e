"""Clusters seen as topics, so that they have the same tables, plots and statuses.

A document's share of a cluster is its probability of being in it. It is wholly in one of them, so
that share stays as uncertain as a coin's toss, however many words the document has.
"""

import dataclasses
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models.errors import Argument, Message
from ppl_models.posterior.posterior import Posterior

EMPTY = "(empty)"  # what an empty cluster is called

Words = TypeVar("Words", pd.Series, pd.DataFrame)


def are_found(posterior: Posterior) -> bool:
    """Whether this is a mixture that found clusters, or such a fit seen as topics."""
    if posterior.one_topic_each:
        return True
    return posterior.axis == "label" and posterior.word_variable == "label_word"


def as_topics(posterior: Posterior) -> Posterior:
    """A fit of clusters under a topic model's names, without its draws. Any other is unchanged."""
    if posterior.one_topic_each or not are_found(posterior):
        return posterior
    names = {"label": "topic", "label_word": "topic_word"}
    if "doc_label" in posterior.means:
        names["doc_label"] = "doc_topic"
    return dataclasses.replace(
        posterior,
        means=posterior.means.rename(names),
        draws=xr.Dataset(),
        permutable={"topic": posterior.permutable["label"]._replace(match_by="topic_word")},
        products={},
        word_table_name=None,
        one_topic_each=True,
    )


def sizes(posterior: Posterior, chain: int | None = None) -> np.ndarray | None:
    """The number of documents with words that are likeliest in each cluster, if that is known."""
    if not are_found(posterior):
        return None
    posterior = as_topics(posterior)
    chain = posterior.chain(chain)
    if posterior.corpus is not None and "doc_topic" in posterior.means:
        doc_topic = posterior.means["doc_topic"].values[chain]
        members = doc_topic.argmax(1)[posterior.corpus.lengths > 0]
        return np.bincount(members, minlength=doc_topic.shape[1])
    if posterior.by_topic is not None and chain == posterior.best_chain:
        return posterior.by_topic["size"].values
    return None


def are_empty(posterior: Posterior, chain: int | None = None) -> np.ndarray:
    """Whether each row of the word table is a cluster that is known to have no document."""
    n_documents = sizes(posterior, chain)
    if n_documents is None:
        return np.zeros(posterior.means[posterior.word_variable].shape[1], bool)
    return n_documents == 0


def blanked(posterior: Posterior, words: Words, chain: int | None = None) -> Words:
    """Top words without those of empty clusters, which only echo the prior."""
    is_empty = are_empty(posterior, chain)
    if is_empty.any():
        words = words.copy()
        words.iloc[is_empty] = ""
    return words


def typical_members(posterior: Posterior) -> np.ndarray:
    """How well each document stands for each cluster, as (cluster, doc). It is 0 for non-members.

    It is the document's probability of being in the cluster, times the Bhattacharyya coefficient of
    their words. The probability alone would be 1 for most members.
    """
    corpus = posterior.require_corpus("top_documents()")
    doc_topic = posterior.means["doc_topic"].values[posterior.best_chain]
    topic_word = posterior.means["topic_word"].values[posterior.best_chain]
    likeness = corpus.counts.sqrt() @ np.sqrt(topic_word).T
    likeness /= np.sqrt(np.maximum(corpus.lengths, 1))[:, None]
    is_member = np.equal.outer(doc_topic.argmax(1), np.arange(len(topic_word)))
    return (is_member * doc_topic * likeness).T


def notes(posterior: Posterior) -> list[str]:
    """A note if some clusters are empty, and otherwise nothing."""
    n_documents = sizes(posterior)
    if n_documents is None or n_documents.all():
        return []
    n_empty = np.count_nonzero(n_documents == 0)
    verb = "is" if n_empty == 1 else "are"
    return [
        Message(
            f"{n_empty} of the {len(n_documents)} clusters {verb} empty. Lower ",
            Argument("n_clusters"),
            ", or in Python give a smaller beta, which lets small clusters survive.",
        )
    ]
