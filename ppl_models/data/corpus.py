"""The documents that every model takes."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models import markup
from ppl_models.data import arguments, japanese
from ppl_models.data.counts import clean_counts
from ppl_models.data.labels import UNLABELED, Label, clean_labels, clean_tags
from ppl_models.data.pruning import Words, prune_tags, prune_words, total
from ppl_models.data.tokenizing import Tokenizer, Tokenizing, number_texts, number_token_lists
from ppl_models.data.tokens import (
    Tokens,
    count_tokens,
    expand_counts,
    make_tokens,
    read_only,
    sort_names,
    take_documents,
)
from ppl_models.errors import InputError, warn


class Corpus:
    """Documents as bags of words, with optional labels and tags.

    Build one with `from_texts`, `from_tokens`, `from_counts` or `read_corpus`. All four take:

    - `labels`: one for each document. None, NaN and the empty string mean unlabeled.
    - `unlabeled`: further labels that mean unlabeled. By default -1, with a warning.
    - `tags`: a list of tags for each document.
    - `min_df`, `max_df`, `min_tag_df`: keep the words and tags that occur in at least, or at
      most, this many documents. A float is a share of the documents.

    A document keeps its row even when no word of it is left.

    Attributes:
        vocabulary, classes, tag_vocabulary: Tuples of names, in column order.
        ids: A pandas Index, which also indexes every result about documents.
        label_ids: Each document's position in `classes`, or -1 if it is unlabeled.
    """

    vocabulary: tuple[str, ...]
    classes: tuple[Label, ...]
    tag_vocabulary: tuple[str, ...]
    ids: pd.Index
    label_ids: np.ndarray
    given_words: Words  # as given: the other form is derived when first asked for
    all_tags: Tokens
    other_columns: pd.DataFrame | None
    tokenizing: Tokenizing | None
    notes: tuple[str, ...] = ()
    unknown_words = 0  # occurrences skipped in matching to another vocabulary
    unknown_tags = 0

    __iter__ = None  # or Python would iterate through __getitem__, a corpus at a time

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError(
            "Build a Corpus with Corpus.from_texts, from_tokens, from_counts or read_corpus."
        )

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        *,
        tokenizer: Tokenizer | None = None,
        language: str | None = None,
        stop_words: str | Iterable[str] | None = None,
        labels: Iterable[Any] | None = None,
        tags: Iterable[Any] | None = None,
        unlabeled: Any = None,
        min_df: float = 1,
        max_df: float = 1.0,
        min_tag_df: float = 1,
        ids: Iterable[Any] | None = None,
        metadata: Any = None,
    ) -> "Corpus":
        """Split raw texts into words: by default, lower-case runs of letters in any script.

        `tokenizer` is your own function from a text to its words. `language="ja"` segments
        Japanese and keeps its content words. `stop_words` is "english" or a list.
        """
        arguments.require_ordered(texts, "texts")
        tokenizing = Tokenizing.from_options(tokenizer, language, stop_words)
        tokens, names, n_docs = number_texts(texts, tokenizing.splitter(), "texts")
        if tokenizer is None and language != "ja":
            _warn_if_unsegmented(names)
        stop = set(tokenizing.stop_words)
        words, vocabulary = sort_names(tokens, [None if n.lower() in stop else n for n in names])
        stopped = total(tokens) - total(words)
        corpus = cls.from_arrays(
            n_docs=n_docs,
            words=words,
            vocabulary=vocabulary,
            ids=arguments.document_ids(ids, texts, n_docs),
            metadata=arguments.metadata_table(metadata, n_docs),
            tokenizing=tokenizing,
        )
        corpus.notes = (f"tokens dropped as stop words: {stopped:,}",) if stopped else ()
        return corpus._completed(labels, tags, unlabeled, min_df, max_df, min_tag_df)

    @classmethod
    def from_tokens(
        cls,
        docs: Iterable[Iterable[str | int] | None],
        *,
        labels: Iterable[Any] | None = None,
        tags: Iterable[Any] | None = None,
        unlabeled: Any = None,
        min_df: float = 1,
        max_df: float = 1.0,
        min_tag_df: float = 1,
        ids: Iterable[Any] | None = None,
        metadata: Any = None,
    ) -> "Corpus":
        """Take a list of tokens for each document. Case and digits stay; Unicode forms unify."""
        arguments.require_ordered(docs, "docs")
        tokens, names, n_docs = number_token_lists(docs, "docs")
        words, vocabulary = sort_names(tokens, names)
        return cls.from_arrays(
            n_docs=n_docs,
            words=words,
            vocabulary=vocabulary,
            ids=arguments.document_ids(ids, docs, n_docs),
            metadata=arguments.metadata_table(metadata, n_docs),
        )._completed(labels, tags, unlabeled, min_df, max_df, min_tag_df)

    @classmethod
    def from_counts(
        cls,
        counts: Any,
        vocabulary: Iterable[str] | None = None,
        *,
        labels: Iterable[Any] | None = None,
        tags: Iterable[Any] | None = None,
        unlabeled: Any = None,
        min_df: float = 1,
        max_df: float = 1.0,
        min_tag_df: float = 1,
        ids: Iterable[Any] | None = None,
        metadata: Any = None,
    ) -> "Corpus":
        """Take a dense or sparse matrix of whole numbers, documents by words.

        `vocabulary` names the columns, which keep their order. Without it they are named by a
        DataFrame's columns, or else "0", "1", and so on.
        """
        matrix, names = clean_counts(counts, vocabulary)
        n_docs = matrix.shape[0]
        return cls.from_arrays(
            n_docs=n_docs,
            words=matrix,
            vocabulary=names,
            ids=arguments.document_ids(ids, counts, n_docs),
            metadata=arguments.metadata_table(metadata, n_docs),
        )._completed(labels, tags, unlabeled, min_df, max_df, min_tag_df)

    @classmethod
    def from_arrays(
        cls,
        *,
        n_docs: int,
        words: Words,
        vocabulary: Sequence[str],
        label_ids: Any = None,
        classes: Sequence[Label] = (),
        tags: Tokens | None = None,
        tag_vocabulary: Sequence[str] = (),
        ids: Any = None,
        metadata: pd.DataFrame | None = None,
        tokenizing: Tokenizing | None = None,
    ) -> "Corpus":
        """Wrap arrays known to be valid. `words` is Tokens or a canonical CSR matrix of int64."""
        corpus = object.__new__(cls)
        corpus.vocabulary = tuple(vocabulary)
        corpus.classes = tuple(classes)
        corpus.tag_vocabulary = tuple(tag_vocabulary)
        corpus.ids = pd.RangeIndex(n_docs) if ids is None else pd.Index(ids, tupleize_cols=False)
        corpus.label_ids = read_only(np.full(n_docs, UNLABELED) if label_ids is None else label_ids)
        corpus.given_words = words if sparse.issparse(words) else make_tokens(*words)
        corpus.all_tags = make_tokens() if tags is None else make_tokens(*tags)
        corpus.other_columns = metadata
        corpus.tokenizing = tokenizing
        return corpus

    def _completed(
        self, labels: Any, tags: Any, unlabeled: Any, min_df: Any, max_df: Any, min_tag_df: Any
    ) -> "Corpus":
        """These words, checked and pruned, with labels and tags: what all builders end with."""
        n_docs = len(self)
        if n_docs == 0:
            raise InputError("There are no documents. Give at least one.")
        if total(self.given_words) == 0:
            raise InputError(
                f"There are no words in any of the {n_docs} documents. Check that they are not "
                "empty or all stop words. Raw text loses its digits unless you pass tokenizer=."
            )
        label_ids, classes, label_notes = clean_labels(labels, unlabeled, n_docs)
        self.label_ids, self.classes = read_only(label_ids), classes
        self.all_tags, self.tag_vocabulary, tag_notes = clean_tags(tags, n_docs)
        self.notes = (*self.notes, *label_notes, *tag_notes)
        return self.pruned(min_df, max_df, min_tag_df)

    def pruned(self, min_df: Any = 1, max_df: Any = 1.0, min_tag_df: Any = 1) -> "Corpus":
        """The same documents without rare and very common words, and without rare tags."""
        n_docs = len(self)
        words, vocabulary, word_notes = prune_words(
            self.given_words, self.vocabulary, n_docs, min_df, max_df
        )
        tags, tag_vocabulary, tag_notes = prune_tags(
            self.all_tags, self.tag_vocabulary, n_docs, min_tag_df
        )
        corpus = self.from_arrays(
            n_docs=n_docs,
            words=words,
            vocabulary=vocabulary,
            label_ids=self.label_ids,
            classes=self.classes,
            tags=tags,
            tag_vocabulary=tag_vocabulary,
            ids=self.ids,
            metadata=self.other_columns,
            tokenizing=self.tokenizing,
        )
        corpus.notes = (*self.notes, *word_notes, *tag_notes)
        return corpus

    @cached_property
    def counts(self) -> sparse.csr_matrix:
        """How often each word occurs in each document, as a SciPy CSR matrix of int64."""
        if isinstance(self.given_words, Tokens):
            return count_tokens(self.given_words, len(self), len(self.vocabulary))
        return self.given_words

    @cached_property
    def word_tokens(self) -> Tokens:
        """Every word occurrence: in text order, or in column order if only counts were given."""
        return (
            self.given_words
            if isinstance(self.given_words, Tokens)
            else expand_counts(self.given_words)
        )

    @cached_property
    def tag_tokens(self) -> Tokens:
        """Every tag occurrence that a model can produce: those on documents with words."""
        has_words = self.lengths[self.all_tags.doc] > 0
        return make_tokens(self.all_tags.doc[has_words], self.all_tags.id[has_words])

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of words in each document."""
        if isinstance(self.given_words, Tokens):
            return read_only(np.bincount(self.given_words.doc, minlength=len(self)), np.int64)
        return read_only(np.asarray(self.given_words.sum(axis=1)).ravel(), np.int64)

    @cached_property
    def labels(self) -> list[Label | None]:
        """Each document's label, or None."""
        return [None if i == UNLABELED else self.classes[i] for i in self.label_ids.tolist()]

    @cached_property
    def tags(self) -> list[list[str]]:
        """Each document's tags."""
        lists: list[list[str]] = [[] for _ in range(len(self))]
        for doc, tag in zip(self.all_tags.doc.tolist(), self.all_tags.id.tolist(), strict=True):
            lists[doc].append(self.tag_vocabulary[tag])
        return lists

    @cached_property
    def metadata(self) -> pd.DataFrame:
        """The documents' other columns, indexed by `ids`."""
        if self.other_columns is None:
            return pd.DataFrame(index=self.ids)
        return self.other_columns.set_axis(self.ids)

    @property
    def orphan_tags(self) -> int:
        """The number of tag occurrences on documents with no words."""
        return total(self.all_tags) - total(self.tag_tokens)

    def relabeled(self, label_ids: np.ndarray) -> "Corpus":
        """The same documents and classes, with other labels."""
        other = copy.copy(self)
        other.label_ids = read_only(label_ids)
        vars(other).pop("labels", None)
        return other

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Corpus":
        """The documents at some positions or under a mask, with all words, classes and tags."""
        rows = arguments.row_numbers(rows, len(self))
        words = self.given_words
        return self.from_arrays(
            n_docs=len(rows),
            words=take_documents(words, rows) if isinstance(words, Tokens) else words[rows],
            vocabulary=self.vocabulary,
            label_ids=self.label_ids[rows],
            classes=self.classes,
            tags=take_documents(self.all_tags, rows),
            tag_vocabulary=self.tag_vocabulary,
            ids=self.ids[rows],
            metadata=self.metadata.iloc[rows],
            tokenizing=self.tokenizing,
        )

    def split(self, test: float = 0.1, *, seed: int = 0) -> tuple["Corpus", "Corpus"]:
        """Random training and test parts. `test` is a share, or a number of documents."""
        if not arguments.is_integer(seed) or seed < 0:
            raise InputError(f"seed={seed!r} must be an integer, 0 or more.")
        n_test = test if arguments.is_integer(test) else 0
        if isinstance(test, float | np.floating) and 0 < test < 1:
            n_test = min(max(round(test * len(self)), 1), len(self) - 1)
        if not 0 < n_test < len(self):
            raise InputError(
                f"test={test!r} must leave documents in both parts, out of {len(self)}. "
                "Give a share between 0 and 1, or a number of documents."
            )
        held_out = np.random.default_rng(seed).permutation(len(self)) < n_test
        return self[~held_out], self[held_out]

    def _repr_html_(self) -> str:
        return markup.fragment(markup.headed(repr(self)))

    def __repr__(self) -> str:
        lines = [
            f"Corpus: {len(self):,} documents, {total(self.given_words):,} tokens, "
            f"{len(self.vocabulary):,} distinct words"
        ]
        if self.classes:
            labeled = np.count_nonzero(self.label_ids != UNLABELED)
            lines.append(f"labeled: {labeled:,}, with the classes {_first_few(self.classes)}")
        if self.tag_vocabulary:
            lines.append(f"tags: {total(self.all_tags):,}, {len(self.tag_vocabulary):,} distinct")
        if not self.metadata.columns.empty:
            lines.append(f"metadata: {_first_few(list(self.metadata.columns))}")
        tallies = {
            "documents with no words": np.count_nonzero(self.lengths == 0),
            "tags on them, which fits leave out": self.orphan_tags,
            "unknown words skipped": self.unknown_words,
            "unknown tags skipped": self.unknown_tags,
        }
        lines += [f"{what}: {number:,}" for what, number in tallies.items() if number]
        return "\n  ".join([*lines, *self.notes])


def _first_few(names: Sequence[Any], shown: int = 6) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + rest


def _warn_if_unsegmented(words: Sequence[str]) -> None:
    if example := japanese.unsegmented_example(words):
        warn(
            f"Phrases such as {example[:20]!r} were read as single words. For Japanese pass "
            'language="ja"; for another language written without spaces, your own tokenizer=.'
        )
