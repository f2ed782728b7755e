"""Blank corpora, from which a simulation starts.

A model's program takes its sizes from a corpus. So to simulate, we first build a corpus of the
wanted sizes in which every word, tag and label is number 0, and then replace those with draws.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError

# The axes that are already settled, each with its length or with the names along it.
KnownAxes = Mapping[str, int | list[Any]]
Lengths = int | Sequence[int]  # One number for all the documents, or a number for each.

DEFAULT_SIZES = {"word": 50, "tag": 10, "label": 3}


def _names(axis: str, size: int | None, known: KnownAxes, least: int = 1) -> list[Any]:
    """Name the entries of an axis, as in "word07". Known names are kept if their number is right.

    A `size` that the user gave comes before a known length, and that comes before the default.
    """
    settled = known.get(axis, DEFAULT_SIZES[axis])
    if isinstance(settled, list) and size in (None, len(settled)):
        return settled
    size = arguments.whole_number(f"n_{axis}s", settled if size is None else size, least=least)
    digits = len(str(size - 1))
    return [f"{axis}{i:0{digits}}" for i in range(size)]


def _blank_tokens(name: str, per_doc: Lengths, n_docs: int) -> Tokens:
    """Make `per_doc` tokens with the id 0 in each document. `name` is the option, for errors."""
    lengths = np.asarray(per_doc)
    if lengths.dtype.kind not in "iu" or lengths.shape not in ((), (n_docs,)) or lengths.min() < 0:
        raise InputError(f"{name} must be a whole number, or one for each of {n_docs} documents")
    doc = np.repeat(np.arange(n_docs), lengths)
    return Tokens(doc, np.zeros_like(doc))


def with_tags(
    n_docs: int,
    known: KnownAxes,
    *,
    n_words: int | None = None,
    doc_length: Lengths = 40,
    n_tags: int | None = None,
    tags_per_doc: Lengths = 2,
    **unknown: object,
) -> Corpus:
    """Build blank documents with tags, for a topic model."""
    arguments.known_options("simulate", unknown, arguments.keywords(with_tags))
    tag_names = _names("tag", n_tags, known, least=0)
    return Corpus.from_arrays(
        n_docs=n_docs,
        words=_blank_tokens("doc_length", doc_length, n_docs),
        vocabulary=_names("word", n_words, known),
        tags=_blank_tokens("tags_per_doc", tags_per_doc if tag_names else 0, n_docs),
        tag_vocabulary=tag_names,
    )


def with_labels(
    n_docs: int,
    known: KnownAxes,
    *,
    n_words: int | None = None,
    doc_length: Lengths = 40,
    n_labels: int | None = None,
    labeled: float = 0.2,
    **unknown: object,
) -> Corpus:
    """Build blank documents for a mixture. The share `labeled` have a label, and come first."""
    arguments.known_options("simulate", unknown, arguments.keywords(with_labels))
    share = arguments.number("labeled", labeled, most=1)
    n_labeled = np.ceil(share * n_docs - 1e-9)  # In floating point, 0.07 * 100 is just above 7.
    return Corpus.from_arrays(
        n_docs=n_docs,
        words=_blank_tokens("doc_length", doc_length, n_docs),
        vocabulary=_names("word", n_words, known),
        label_ids=np.where(np.arange(n_docs) < n_labeled, 0, -1),
        classes=_names("label", n_labels, known),
    )


def with_words(blank: Corpus, wanted: Sequence[str], may_rename: bool) -> Corpus:
    """The blank corpus with every word used about equally often, and these words among them.

    They take the first places of the vocabulary, unless its names are settled.
    """
    vocabulary = list(blank.vocabulary)
    if may_rename:
        first = list(dict.fromkeys(wanted))
        others = [word for word in vocabulary if word not in first]
        vocabulary = first + others[max(len(first) + len(others) - len(vocabulary), 0) :]
    doc = blank.word_tokens.doc
    return _rebuilt(blank, Tokens(doc, np.arange(len(doc)) % len(vocabulary)), vocabulary, None)


def with_metadata(blank: Corpus, metadata: object) -> Corpus:
    """The blank corpus with a table that has a row for each document."""
    if not isinstance(metadata, pd.DataFrame) or len(metadata) != len(blank):
        raise InputError(
            f"metadata must be a DataFrame with a row for each of {len(blank)} documents"
        )
    return _rebuilt(blank, blank.word_tokens, blank.vocabulary, metadata)


def _rebuilt(
    blank: Corpus, words: Tokens, vocabulary: Sequence[str], metadata: pd.DataFrame | None
) -> Corpus:
    return Corpus.from_arrays(
        n_docs=len(blank),
        words=words,
        vocabulary=vocabulary,
        tags=blank.tag_tokens,
        tag_vocabulary=blank.tag_vocabulary,
        metadata=metadata,
    )
