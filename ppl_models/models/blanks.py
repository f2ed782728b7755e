"""Corpora of given sizes, for a story to overwrite."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError

Known = Mapping[str, int | list[Any]]  # the length of each axis, or the names along it
Lengths = int | Sequence[int]


def _names(axis: str, size: int | None, known: Known, default: int, least: int = 1) -> list[Any]:
    """`size` names such as word07, unless `params` brings names."""
    brought = known.get(axis, default)
    if isinstance(brought, list) and size in (None, len(brought)):
        return brought
    size = arguments.whole_number(f"n_{axis}s", brought if size is None else size, least=least)
    return [f"{axis}{i:0{len(str(size - 1))}}" for i in range(size)]


def _blank_tokens(name: str, per_doc: Lengths, n_docs: int) -> Tokens:
    lengths = np.asarray(per_doc)
    if lengths.dtype.kind not in "iu" or lengths.shape not in ((), (n_docs,)) or lengths.min() < 0:
        raise InputError(f"{name} must be a whole number, or one for each of {n_docs} documents")
    doc = np.repeat(np.arange(n_docs), lengths)
    return Tokens(doc, np.zeros_like(doc))


def with_tags(
    n_docs: int,
    known: Known,
    *,
    n_words: int | None = None,
    doc_length: Lengths = 40,
    n_tags: int | None = None,
    tags_per_doc: Lengths = 2,
    **unknown: object,
) -> Corpus:
    """Blank documents with tags."""
    arguments.known_options("simulate", unknown, arguments.keywords(with_tags))
    tag_names = _names("tag", n_tags, known, 10, least=0)
    return Corpus.from_arrays(
        n_docs=n_docs,
        words=_blank_tokens("doc_length", doc_length, n_docs),
        vocabulary=_names("word", n_words, known, 50),
        tags=_blank_tokens("tags_per_doc", tags_per_doc if tag_names else 0, n_docs),
        tag_vocabulary=tag_names,
    )


def with_labels(
    n_docs: int,
    known: Known,
    *,
    n_words: int | None = None,
    doc_length: Lengths = 40,
    n_labels: int | None = None,
    labeled: float = 0.2,
    **unknown: object,
) -> Corpus:
    """Blank documents, of which the first are labeled."""
    arguments.known_options("simulate", unknown, arguments.keywords(with_labels))
    n_labeled = np.ceil(arguments.number("labeled", labeled, most=1) * n_docs - 1e-9)
    return Corpus.from_arrays(
        n_docs=n_docs,
        words=_blank_tokens("doc_length", doc_length, n_docs),
        vocabulary=_names("word", n_words, known, 50),
        label_ids=np.where(np.arange(n_docs) < n_labeled, 0, -1),
        classes=_names("label", n_labels, known, 3),
    )
