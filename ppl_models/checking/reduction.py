"""A problem small and smooth enough for NUTS to converge on, cut from the user's own."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import Label
from ppl_models.data.tokens import Tokens
from ppl_models.models.base import Model

DOCS, WORDS, LENGTH = 8, 10, 5
TAGS, TAGS_PER_DOC = 4, 2
LABELS, COMPONENTS = 2, 2  # components: topics, or subtopics of a label
LEAST_PRIOR = 1.0  # below this the posterior piles up in corners, where NUTS diverges

Rows = tuple[np.ndarray, np.ndarray, Sequence[Label]]  # the rows, their labels, and the classes


class Reduced(NamedTuple):
    """The smaller problem, and a phrase for each way in which it differs."""

    model: Model
    corpus: Corpus
    changes: list[str]


def reduced(model: Model, corpus: Corpus, seed: int) -> Reduced:
    """A seeded excerpt, fewer topics, and priors of at least 1."""
    excerpt = _excerpt(corpus, model.schema.reads, np.random.default_rng(seed))
    small = smaller_model(model, excerpt)
    changes = _differences(_sizes(model, corpus), _sizes(small, excerpt))
    return Reduced(small, excerpt, changes + model_changes(model, small))


def model_changes(before: Model, after: Model) -> list[str]:
    """A phrase for each field that differs."""
    return _differences(*({k: _brief(v) for k, v in vars(m).items()} for m in (before, after)))


def _differences(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [f"{name}: {old} -> {after[name]}" for name, old in before.items() if old != after[name]]


def with_labels_to_draw(corpus: Corpus, seed: int) -> Corpus:
    """The corpus, with half its labels hidden if over half of its documents have one.

    A labeled document's conditional is certain, and so could not show a wrong formula.
    """
    ids = corpus.label_ids
    if np.mean(ids >= 0) <= 0.5:
        return corpus
    hide = np.random.default_rng(seed).permutation(len(ids)) % 2 == 0
    hide[np.unique(ids, return_index=True)[1]] = False  # each class keeps a label
    return corpus.relabeled(np.where(hide, -1, ids))


def _sizes(model: Model, corpus: Corpus) -> dict[str, str]:
    sizes = {
        "documents": len(corpus),
        "distinct words": len(corpus.vocabulary),
        "longest document": corpus.lengths.max(),
    }
    if model.schema.reads == "labels":
        sizes |= {"classes": len(corpus.classes), "labeled": np.sum(corpus.label_ids >= 0)}
    elif model.schema.reads == "tags":
        most_tags = np.bincount(corpus.tag_tokens.doc, minlength=1).max()
        sizes |= {"distinct tags": len(corpus.tag_vocabulary), "most tags a document": most_tags}
    return {name: f"{size:,}" for name, size in sizes.items()}


def _brief(value: object) -> str:
    if isinstance(value, tuple) and value and isinstance(value[0], float):
        return f"{len(value):,} values from {min(value):g} to {max(value):g}"
    return f"{value:g}" if isinstance(value, float) else repr(value)


def _excerpt(corpus: Corpus, reads: str, rng: np.random.Generator) -> Corpus:
    """A few documents, cut down to a few tokens of the words and tags that they share most."""
    rows, labels, classes = (_labeled_rows if reads == "labels" else _tagged_rows)(corpus, rng)
    part = corpus[rows]
    words, vocabulary = _thinned(part.word_tokens, part.vocabulary, WORDS, LENGTH, rng)
    tagged = np.isin(part.tag_tokens.doc, words.doc) & (reads == "tags")
    tags = Tokens(*(array[tagged] for array in part.tag_tokens))
    tags, tag_names = _thinned(tags, part.tag_vocabulary, TAGS, TAGS_PER_DOC, rng)
    return Corpus.from_arrays(
        n_docs=len(rows),
        words=words,
        vocabulary=vocabulary,
        label_ids=labels,
        classes=classes,
        tags=tags,
        tag_vocabulary=tag_names,
        ids=part.ids,
        metadata=part.other_columns,
    )


def _preferring(scores: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of the n highest scores, in order, with ties broken at random."""
    return np.sort(np.lexsort([rng.random(len(scores)), -scores])[:n])


def _tagged_rows(corpus: Corpus, rng: np.random.Generator) -> Rows:
    tags = corpus.tag_tokens
    common = _preferring(np.bincount(tags.id), TAGS, rng)
    hits = np.bincount(tags.doc[np.isin(tags.id, common)], minlength=len(corpus))
    rows = _preferring(np.minimum(hits, 1) + (corpus.lengths > 0), DOCS, rng)
    return rows, corpus.label_ids[rows], corpus.classes


def _labeled_rows(corpus: Corpus, rng: np.random.Generator) -> Rows:
    """One labeled document of each class that is kept. The others' labels are hidden."""
    ids, has_words = corpus.label_ids, (corpus.lengths > 0).astype(int)
    kept = _preferring(np.isin(np.arange(len(corpus.classes)), ids).astype(int), LABELS, rng)
    labels = np.full(len(corpus), -1)
    for new, old in enumerate(kept):
        members = np.flatnonzero(ids == old)
        labels[members[_preferring(has_words[members], 1, rng)]] = new
    scores = 4 * (labels >= 0) + 2 * has_words + ((ids < 0) | np.isin(ids, kept))
    rows = _preferring(scores, DOCS, rng)
    return rows, labels[rows], [corpus.classes[c] for c in kept]


def _thinned(
    tokens: Tokens, names: tuple[str, ...], n_names: int, per_doc: int, rng: np.random.Generator
) -> tuple[Tokens, list[str]]:
    """At most `per_doc` tokens a document, of the names that the most documents have."""
    pairs = np.unique(np.stack(tokens), axis=1)
    kept = _preferring(np.bincount(pairs[1], minlength=len(names)), n_names, rng)
    chosen = [np.empty(0, int)]
    for doc in np.unique(tokens.doc):
        own = np.flatnonzero((tokens.doc == doc) & np.isin(tokens.id, kept))
        chosen.append(np.sort(rng.permutation(own)[:per_doc]))
    at = np.concatenate(chosen)
    return Tokens(tokens.doc[at], np.searchsorted(kept, tokens.id[at])), [names[i] for i in kept]


def smaller_model(model: Model, excerpt: Corpus) -> Model:
    """The model with two topics or subtopics at most, and priors of at least 1."""
    # The usual names are for a model with no schema of its own.
    fields = vars(model)
    changed: dict[str, object] = {}
    for name in {
        "n_topics",
        "n_subtopics",
        *(a.size or "" for a in model.schema.permutable.values()),
    }:
        if isinstance(size := fields.get(name), Mapping):  # by label
            changed[name] = {c: min(size.get(c, 1), COMPONENTS) for c in excerpt.classes}
        elif size is not None:
            changed[name] = min(size, COMPONENTS)
    if fields.get("normalize_length") is not None:
        changed["normalize_length"] = min(fields["normalize_length"], LENGTH)
    for name in {"alpha", "beta", "gamma", "eta", "noise_gamma", *model.schema.priors}:
        if fields.get(name) is not None:  # a vector no longer fits the excerpt, so take its mean
            changed[name] = max(float(np.mean(fields[name])), LEAST_PRIOR)
    return dataclasses.replace(model, **changed)
