"""What the replay and the twins share: their results, and their sample of the user's corpus."""

from typing import NamedTuple

import numpy as np

from ppl_models.data.corpus import Corpus
from ppl_models.problem import Problem

# The chances of a false alarm, which add up to 1%.
FALSE_ALARM = {"replay": 0.0025, "twins": 0.0025, "posterior": 0.005}
EXTREMES = 20  # so many of the longest, and of the most tagged, go into any sample


class Trial(NamedTuple):
    """Statistical tests of one site. Scores are near 0, give or take 1, for a right sampler."""

    name: str
    scores: dict[str, float]
    limit: float
    fault: str | None = None  # a sentence on what is off
    powerless: str | None = None  # a sentence on why little could have shown

    @property
    def gap(self) -> float:
        return max(map(abs, self.scores.values()), default=0.0)


class Part(NamedTuple):
    """The trials of the replay or the twins, and a sentence on what was tested, or why not."""

    name: str
    account: str
    trials: list[Trial]
    settings: dict[str, int]


def tags_per_document(corpus: Corpus) -> np.ndarray:
    return np.bincount(corpus.tag_tokens.doc, minlength=len(corpus))


def lone_documents(problem: Problem) -> np.ndarray:
    """Those with tags and one word, which the zoo's samplers move as a whole."""
    corpus = problem.corpus
    return (
        (corpus.lengths == 1) & (tags_per_document(corpus) > 0) & (problem.schema.reads == "tags")
    )


def sample_within(corpus: Corpus, tokens: int, seed: int, allowed: np.ndarray) -> Corpus:
    """Allowed documents up to the budget. Extremes come first, since kernels treat them apart."""
    tags = tags_per_document(corpus)
    cost, rng = corpus.lengths + tags, np.random.default_rng(seed)
    if allowed.all() and cost.sum() <= tokens:
        return corpus
    candidates = rng.permutation(np.flatnonzero(allowed & (corpus.lengths > 0)))
    firsts = [candidates[np.unique(corpus.label_ids[candidates], return_index=True)[1]]]
    for size in (-tags, -corpus.lengths, corpus.lengths):
        ranked = candidates[np.argsort(size[candidates], kind="stable")]
        ranked = ranked[cost[ranked] <= tokens // 5][:EXTREMES]
        firsts.append(ranked[cost[ranked].cumsum() <= tokens // 5])
    queue = np.array(list(dict.fromkeys(np.concatenate([*firsts, candidates]).tolist())))
    chosen, room = [], tokens
    for doc, price in zip(queue.tolist(), cost[queue].tolist(), strict=True):
        if price <= room:
            chosen.append(doc)
            room -= price
    return corpus[np.sort(chosen or [queue[cost[queue].argmin()]])]


def documents_of(problem: Problem, site: str, size: int) -> np.ndarray | None:
    """The document of each item of a site, if its axis or its size says what its items are."""
    corpus = problem.corpus
    by_axis = {
        "doc": np.arange(len(corpus)),
        "word_token": corpus.word_tokens.doc,
        "tag_token": corpus.tag_tokens.doc,
    }
    declared = [by_axis[axis] for axis in problem.schema.dims.get(site, ()) if axis in by_axis]
    return next((docs for docs in [*declared, *by_axis.values()] if len(docs) == size), None)


def extent(part: Problem, whole: Corpus) -> str:
    """Such as "all 72 documents (640 words, 180 tags) and 4 topics"."""
    corpus, schema = part.corpus, part.schema
    share = "all" if len(corpus) == len(whole) else f"{len(corpus):,} of the"
    tokens = f"{corpus.lengths.sum():,} words"
    if schema.reads == "tags" and len(corpus.tag_tokens.id):
        tokens += f", {len(corpus.tag_tokens.id):,} tags"
    axis = next(iter(schema.permutable), "label" if schema.reads == "labels" else "")
    size = f" and {len(part.coords[axis]):,} {axis}s" if axis in part.coords else ""
    return f"{share} {len(whole):,} documents ({tokens}){size}"
