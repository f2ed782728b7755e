"""Cutting the user's model and corpus down to a problem on which NUTS can converge.

Real posteriors have many modes, and NUTS is slow on a large corpus. The reduced problem has a few
short documents, few topics and smooth priors. Every change is recorded, for the verdict to list.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models.arguments import GammaPrior
from ppl_models.checking.trials import tags_per_document
from ppl_models.data.corpus import Corpus, copy_with
from ppl_models.data.design import covariates
from ppl_models.data.labels import Label
from ppl_models.data.tokens import Tokens, make_tokens
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.models.derived import DerivedModel, derive
from ppl_models.models.topic_base import TopicModel
from ppl_models.schema import LONGEST_MAPPING_SHOWN

MAX_DOCUMENTS = 8
MAX_DISTINCT_WORDS = 10
MAX_WORDS_PER_DOCUMENT = 5
MAX_DISTINCT_TAGS = 4
MAX_TAGS_PER_DOCUMENT = 2
MAX_CLASSES = 2
MAX_COMPONENTS = 2  # Components are topics, or the subtopics of one label.
MIN_PRIOR = 1.0  # Under a smaller prior, the posterior piles up in corners, where NUTS diverges.

# For the same reason, a Gamma prior becomes this one, whose mean is 2, and the covariates are given
# a prior under which they multiply a base of 2 by about exp(±0.5).
SMOOTH_GAMMA = GammaPrior(12.0, 6.0)
ALPHA_WITH_PREVALENCE = 2.0
MAX_SPREAD_OF_LOG_ALPHA = 0.5
KEYWORD_WEIGHT = 3.0  # of the one keyword that a reduced model has

# These are the fields that are reduced even in a model that has no schema of its own.
USUAL_SIZE_FIELDS = ("n_topics", "n_subtopics")
USUAL_PRIOR_FIELDS = ("alpha", "beta", "gamma", "eta", "noise_gamma")


class Reduced(NamedTuple):
    """The smaller problem, and a phrase for each way in which it differs from the user's."""

    model: Model
    corpus: Corpus
    changes: list[str]


class _Selection(NamedTuple):
    """The documents that are chosen for an excerpt, and the labels that they have there."""

    rows: np.ndarray
    label_ids: np.ndarray
    classes: Sequence[Label]


def reduced(model: Model, corpus: Corpus, seed: int) -> Reduced:
    """A seeded excerpt of the corpus, and the model with fewer topics and priors of at least 1."""
    rng = np.random.default_rng(seed)
    if isinstance(model, DerivedModel):
        excerpt = _excerpt_for_any_story(corpus, model.schema.reads, rng)
    else:
        excerpt = _excerpt(corpus, model.schema.reads, rng)
    small_model = smaller_model(model, excerpt)
    corpus_changes = _changes(_corpus_sizes(model, corpus), _corpus_sizes(small_model, excerpt))
    return Reduced(small_model, excerpt, corpus_changes + model_changes(model, small_model))


def with_labels_to_draw(corpus: Corpus, seed: int) -> Corpus:
    """The corpus, with half of its labels hidden if over half of its documents have one.

    A labeled document's conditional is certain, and so could not show a wrong formula.
    """
    label_ids = corpus.label_ids
    if np.mean(label_ids >= 0) <= 0.5:
        return corpus
    hide = np.random.default_rng(seed).permutation(len(label_ids)) % 2 == 0
    _, first_of_each_class = np.unique(label_ids, return_index=True)
    hide[first_of_each_class] = False
    return corpus.relabeled(np.where(hide, -1, label_ids))


def smaller_model(model: Model, excerpt: Corpus) -> Model:
    """The model with at most two topics or subtopics, and with priors of at least 1."""
    if isinstance(model, DerivedModel):
        return _smoothed_story(model, excerpt)
    fields = vars(model)
    changed: dict[str, Any] = {}

    declared_sizes = [axis.size for axis in model.schema.permutable.values() if axis.size]
    for name in {*USUAL_SIZE_FIELDS, *declared_sizes}:
        size = fields.get(name)
        if isinstance(size, Mapping):  # Each label has its own number of subtopics.
            changed[name] = {
                label: min(size.get(label, 1), MAX_COMPONENTS) for label in excerpt.classes
            }
        elif size is not None:
            changed[name] = min(size, MAX_COMPONENTS)

    if fields.get("normalize_length") is not None:
        changed["normalize_length"] = min(fields["normalize_length"], MAX_WORDS_PER_DOCUMENT)

    for name in {*USUAL_PRIOR_FIELDS, *model.schema.priors}:
        if isinstance(fields.get(name), GammaPrior):
            changed[name] = SMOOTH_GAMMA
        elif fields.get(name) is not None:
            # A vector of priors would have the wrong length for the excerpt, so its mean is used.
            changed[name] = max(float(np.mean(fields[name])), MIN_PRIOR)

    if isinstance(model, TopicModel) and model.keywords:
        # The excerpt is unlikely to have the keywords, so one of its own words stands in for them.
        changed["keywords"] = {next(iter(model.keywords)): {excerpt.vocabulary[0]: KEYWORD_WEIGHT}}
    if isinstance(model, TopicModel) and model.prevalence and model.coefficient_scale:
        n_columns = covariates(model.prevalence, excerpt).shape[1]
        largest_scale = round(MAX_SPREAD_OF_LOG_ALPHA / n_columns**0.5, 2)
        changed["coefficient_scale"] = min(model.coefficient_scale, largest_scale)
        if not isinstance(model.alpha, GammaPrior):
            changed["alpha"] = max(float(np.mean(model.alpha)), ALPHA_WITH_PREVALENCE)
    return dataclasses.replace(model, **changed)


def _smoothed_story(model: DerivedModel, excerpt: Corpus) -> DerivedModel:
    """A story's sizes are in its code and must stay, but its priors can be raised from outside."""
    if isinstance(model.source, Model):
        return derive(smaller_model(model.source, excerpt)).settled(excerpt)
    try:
        return dataclasses.replace(model, added_prior=MIN_PRIOR).settled(excerpt)
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            "the story must also run on an excerpt of the corpus, and it does not. Let it take "
            f"all its sizes and data from the corpus that it is given ({error})"
        ) from error


def without_tags(corpus: Corpus) -> Corpus:
    """The same documents with no tags."""
    return copy_with(corpus, all_tags=make_tokens(), tag_vocabulary=())


def model_changes(before: Model, after: Model) -> list[str]:
    """A phrase for each field that differs between two models, such as "n_topics: 4 -> 2"."""
    if isinstance(before, DerivedModel) and isinstance(after, DerivedModel):
        if isinstance(before.source, Model) and isinstance(after.source, Model):
            return model_changes(before.source, after.source)
        return (
            [f"every concentration: raised by {after.added_prior:g}"] if after.added_prior else []
        )
    fields_before = {name: _short_text(value) for name, value in vars(before).items()}
    fields_after = {name: _short_text(value) for name, value in vars(after).items()}
    return _changes(fields_before, fields_after)


def _changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """A phrase for each entry that differs between two descriptions."""
    return [f"{name}: {old} -> {after[name]}" for name, old in before.items() if old != after[name]]


def _short_text(value: object) -> str:
    """A model's field as text, with a vector of priors given only by its length and range."""
    if isinstance(value, tuple) and value and isinstance(value[0], float):
        return f"{len(value):,} values from {min(value):g} to {max(value):g}"
    if isinstance(value, Mapping) and len(repr(value)) > LONGEST_MAPPING_SHOWN:
        return f"{len(value):,} entries"
    return f"{value:g}" if isinstance(value, float) else repr(value)


def _corpus_sizes(model: Model, corpus: Corpus) -> dict[str, str]:
    """The sizes of a corpus that matter to this model, as text."""
    sizes = {
        "documents": len(corpus),
        "distinct words": len(corpus.vocabulary),
        "longest document": corpus.lengths.max(),
    }
    if model.schema.reads == "labels":
        sizes["classes"] = len(corpus.classes)
        sizes["labeled"] = np.sum(corpus.label_ids >= 0)
    elif model.schema.reads == "tags":
        sizes["distinct tags"] = len(corpus.tag_vocabulary)
        sizes["most tags a document"] = np.bincount(corpus.tag_tokens.doc, minlength=1).max()
    return {name: f"{size:,}" for name, size in sizes.items()}


def _excerpt_for_any_story(corpus: Corpus, reads: str, rng: np.random.Generator) -> Corpus:
    """An excerpt that keeps tags, which a story may read as data, such as a document's authors.

    The story may need every document to have words or tags, so one that lost them is left out.
    """
    numbered = copy_with(corpus, ids=pd.RangeIndex(len(corpus)))
    excerpt = _excerpt(numbered, reads, rng, keep_tags=True)
    rows = np.asarray(excerpt.ids)
    lost_its_tags = (tags_per_document(excerpt) == 0) & (tags_per_document(corpus)[rows] > 0)
    is_kept = (excerpt.lengths > 0) & ~lost_its_tags
    if reads == "labels":  # Each class needs its one labeled document.
        is_kept |= excerpt.label_ids >= 0
    return copy_with(excerpt, ids=corpus.ids[rows])[is_kept]


def _excerpt(
    corpus: Corpus, reads: str, rng: np.random.Generator, keep_tags: bool = False
) -> Corpus:
    """A few documents, cut down to a few tokens of the words and tags that they share most.

    `reads` is the schema's word for what the model reads: "words", "tags" or "labels".
    """
    if reads == "labels":
        selection = _select_by_labels(corpus, rng)
    else:
        selection = _select_by_tags(corpus, rng)
    selected = corpus[selection.rows]
    words, vocabulary = _thin_tokens(
        selected.word_tokens, selected.vocabulary, MAX_DISTINCT_WORDS, MAX_WORDS_PER_DOCUMENT, rng
    )
    # Tags are kept only if the model reads them, and only in documents that still have a word.
    all_tags = selected.tag_tokens
    is_kept = np.isin(all_tags.doc, words.doc) & (keep_tags or reads == "tags")
    tags, tag_vocabulary = _thin_tokens(
        Tokens(all_tags.doc[is_kept], all_tags.id[is_kept]),
        selected.tag_vocabulary,
        MAX_DISTINCT_TAGS,
        MAX_TAGS_PER_DOCUMENT,
        rng,
    )
    return Corpus.from_arrays(
        n_docs=len(selection.rows),
        words=words,
        vocabulary=vocabulary,
        label_ids=selection.label_ids,
        classes=selection.classes,
        tags=tags,
        tag_vocabulary=tag_vocabulary,
        ids=selected.ids,
        metadata=selected.other_columns,
    )


def _top_positions(scores: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """The sorted positions of the n highest scores, with ties broken at random."""
    tie_breakers = rng.random(len(scores))
    highest_first = np.lexsort([tie_breakers, -scores])
    return np.sort(highest_first[:n])


def _select_by_tags(corpus: Corpus, rng: np.random.Generator) -> _Selection:
    """Choose documents, preferring those that have words and one of the commonest tags."""
    tags = corpus.tag_tokens
    common_tags = _top_positions(np.bincount(tags.id), MAX_DISTINCT_TAGS, rng)
    n_common_tags = np.bincount(tags.doc[np.isin(tags.id, common_tags)], minlength=len(corpus))
    priority = (n_common_tags > 0).astype(int) + (corpus.lengths > 0)
    rows = _top_positions(priority, MAX_DOCUMENTS, rng)
    return _Selection(rows, corpus.label_ids[rows], corpus.classes)


def _select_by_labels(corpus: Corpus, rng: np.random.Generator) -> _Selection:
    """Choose a few classes, one labeled document of each, and others whose labels are hidden."""
    old_ids = corpus.label_ids
    has_words = (corpus.lengths > 0).astype(int)
    class_is_used = np.isin(np.arange(len(corpus.classes)), old_ids).astype(int)
    kept_classes = _top_positions(class_is_used, MAX_CLASSES, rng)
    new_ids = np.full(len(corpus), -1)
    for new_id, old_id in enumerate(kept_classes):
        members = np.flatnonzero(old_ids == old_id)
        example = members[_top_positions(has_words[members], 1, rng)]
        new_ids[example] = new_id

    # Each of the three preferences outweighs all the later ones together.
    may_be_of_kept_class = (old_ids < 0) | np.isin(old_ids, kept_classes)
    priority = 4 * (new_ids >= 0) + 2 * has_words + may_be_of_kept_class
    rows = _top_positions(priority, MAX_DOCUMENTS, rng)
    return _Selection(rows, new_ids[rows], [corpus.classes[c] for c in kept_classes])


def _thin_tokens(
    tokens: Tokens,
    vocabulary: tuple[str, ...],
    max_distinct: int,
    max_per_document: int,
    rng: np.random.Generator,
) -> tuple[Tokens, list[str]]:
    """Keep the words or tags that the most documents have, and a few tokens of them a document.

    The result is those tokens, renumbered, and their new vocabulary.
    """
    _, ids_once_per_document = np.unique(np.stack(tokens), axis=1)
    document_frequency = np.bincount(ids_once_per_document, minlength=len(vocabulary))
    kept_ids = _top_positions(document_frequency, max_distinct, rng)
    chosen = [np.empty(0, int)]  # There may be no tokens at all, and `concatenate` needs an array.
    for doc in np.unique(tokens.doc):
        eligible = np.flatnonzero((tokens.doc == doc) & np.isin(tokens.id, kept_ids))
        chosen.append(np.sort(rng.permutation(eligible)[:max_per_document]))
    positions = np.concatenate(chosen)
    new_ids = np.searchsorted(kept_ids, tokens.id[positions])
    return Tokens(tokens.doc[positions], new_ids), [vocabulary[i] for i in kept_ids]
