"""The documents that every model takes."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from ppl_models import markup
from ppl_models.data import repeats, tokens, validation
from ppl_models.data.counts import clean_counts
from ppl_models.data.labels import UNLABELED, Label, clean_labels, clean_tags
from ppl_models.data.pruning import prune
from ppl_models.data.texts import tokenized
from ppl_models.data.tokenizing import Tokenizer, Tokenizing, number_words
from ppl_models.data.tokens import Tokens, Words, make_tokens, read_only, sort_names, total
from ppl_models.data.word_lists import WordList
from ppl_models.errors import Argument, InputError, Message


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
        vocabulary: The words, in column order. `classes` and `tag_vocabulary` are alike.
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
    ids_from: validation.IdSource
    openings: np.ndarray | None = None  # how each text begins, if there were texts
    notes: tuple[str, ...] = ()
    unknown_words = 0  # occurrences skipped in matching to another vocabulary
    unknown_tags = 0

    __iter__ = None  # or Python would iterate through __getitem__, a corpus at a time

    def __init__(self, *args: object, **kwargs: object) -> None:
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
        stop_words: WordList = None,
        vocabulary: WordList = None,
        phrases: bool = False,
        strip_html: bool = False,
        digits: bool = False,
        labels: Iterable[object] | None = None,
        tags: Iterable[object] | None = None,
        unlabeled: object = None,
        min_df: float = 1,
        max_df: float = 1.0,
        min_tag_df: float = 1,
        ids: Iterable[object] | None = None,
        metadata: object = None,
    ) -> "Corpus":
        """Split raw texts into words: by default, lower-case runs of letters in any script.

        `tokenizer` is your own function from a text to its words. `language="ja"` segments
        Japanese and keeps its content words. `stop_words` is a language such as "english", a list
        or a file. `vocabulary` fixes the words and their order. `phrases` joins neighbors such as
        "machine learning", `strip_html` keeps what a browser would show, and `digits` keeps "CO2".
        """
        rules = Tokenizing.from_options(tokenizer, language, stop_words, strip_html, digits)
        found = tokenized(texts, rules, vocabulary, phrases)
        corpus = cls._of_words(*found[:2], len(found.openings), texts, ids, metadata)
        corpus.tokenizing, corpus.openings, corpus.notes = found[2:]
        return corpus._annotated(labels, tags, unlabeled).pruned(min_df, max_df, min_tag_df)

    @classmethod
    def from_tokens(
        cls,
        docs: Iterable[Iterable[str | int] | None],
        *,
        labels: Iterable[object] | None = None,
        tags: Iterable[object] | None = None,
        unlabeled: object = None,
        min_df: float = 1,
        max_df: float = 1.0,
        min_tag_df: float = 1,
        ids: Iterable[object] | None = None,
        metadata: object = None,
    ) -> "Corpus":
        """Take a list of tokens for each document. Case and digits stay; Unicode forms unify."""
        found, names, n_docs = number_words(validation.ordered(docs, "docs"), "docs")
        corpus = cls._of_words(*sort_names(found, names), n_docs, docs, ids, metadata)
        return corpus._annotated(labels, tags, unlabeled).pruned(min_df, max_df, min_tag_df)

    @classmethod
    def from_counts(
        cls,
        counts: ArrayLike | sparse.spmatrix | pd.DataFrame,
        vocabulary: WordList = None,
        *,
        stop_words: WordList = None,
        labels: Iterable[object] | None = None,
        tags: Iterable[object] | None = None,
        unlabeled: object = None,
        min_df: float = 1,
        max_df: float = 1.0,
        min_tag_df: float = 1,
        ids: Iterable[object] | None = None,
        metadata: object = None,
    ) -> "Corpus":
        """Take a dense or sparse matrix of whole numbers, documents by words.

        `vocabulary` names the columns, which keep their order. Without it they are named by a
        DataFrame's columns, or else "0", "1", and so on.
        """
        matrix, names, notes = clean_counts(counts, vocabulary, stop_words)
        corpus = cls._of_words(matrix, names, matrix.shape[0], counts, ids, metadata)
        corpus.notes = notes
        return corpus._annotated(labels, tags, unlabeled).pruned(min_df, max_df, min_tag_df)

    @classmethod
    def from_arrays(
        cls,
        *,
        n_docs: int,
        words: Words,
        vocabulary: Sequence[str],
        label_ids: ArrayLike | None = None,
        classes: Sequence[Label] = (),
        tags: Tokens | None = None,
        tag_vocabulary: Sequence[str] = (),
        ids: Iterable[object] | None = None,
        metadata: pd.DataFrame | None = None,
        tokenizing: Tokenizing | None = None,
    ) -> "Corpus":
        """Wrap arrays known to be valid. `words` is Tokens or a canonical CSR matrix of int64."""
        corpus = object.__new__(cls)
        corpus.vocabulary = tuple(vocabulary)
        corpus.classes = tuple(classes)
        corpus.tag_vocabulary = tuple(tag_vocabulary)
        corpus.ids = pd.RangeIndex(n_docs) if ids is None else pd.Index(ids, tupleize_cols=False)
        corpus.ids_from = "position" if ids is None else "list"
        corpus.label_ids = read_only(np.full(n_docs, UNLABELED) if label_ids is None else label_ids)
        corpus.given_words = words if sparse.issparse(words) else make_tokens(*words)
        corpus.all_tags = make_tokens() if tags is None else make_tokens(*tags)
        corpus.other_columns = metadata
        corpus.tokenizing = tokenizing
        return corpus

    @classmethod
    def _of_words(
        cls,
        words: Words,
        names: Sequence[str],
        n_docs: int,
        source: object,
        ids: object,
        metadata: object,
    ) -> "Corpus":
        """A corpus with no labels or tags yet. `source` lends its index if there are no `ids`."""
        index = validation.document_ids(ids, source, n_docs)
        table = validation.metadata_table(metadata, n_docs)
        if n_docs == 0:
            raise InputError("There are no documents. Give at least one.")
        if total(words) == 0:
            raise InputError(
                f"There are no words in any of the {n_docs} documents. Check that they are not "
                "empty or all stop words. Raw text loses its digits unless you pass ",
                Argument("digits=True"),
                ".",
            )
        corpus = cls.from_arrays(
            n_docs=n_docs, words=words, vocabulary=names, ids=index, metadata=table
        )
        corpus.ids_from = validation.id_source(ids, source)
        return corpus

    def _annotated(self, labels: object, tags: object, unlabeled: object) -> "Corpus":
        label_ids, self.classes, label_notes = clean_labels(labels, unlabeled, len(self))
        self.label_ids = read_only(label_ids)
        self.all_tags, self.tag_vocabulary, tag_notes = clean_tags(tags, len(self))
        self.notes = (*self.notes, *label_notes, *tag_notes)
        return self

    def pruned(self, min_df: float = 1, max_df: float = 1.0, min_tag_df: float = 1) -> "Corpus":
        """The same documents without rare and very common words, and without rare tags."""
        corpus, n_docs = replaced(self), len(self)
        max_df = 1.0 if max_df is None else max_df
        corpus.given_words, corpus.vocabulary, word_notes = prune(
            self.given_words, self.vocabulary, n_docs, "words", min_df=min_df, max_df=max_df
        )
        if word_notes and total(corpus.given_words) == 0:
            limits = Message(Argument(f"min_df={min_df}"), " and ", Argument(f"max_df={max_df}"))
            advice = Message("Lower ", Argument("min_df"), " or raise ", Argument("max_df"), ".")
            raise InputError("No words are left with ", limits, f" in {n_docs} documents. ", advice)
        corpus.all_tags, corpus.tag_vocabulary, tag_notes = prune(
            self.all_tags, self.tag_vocabulary, n_docs, "tags", min_tag_df=min_tag_df
        )
        corpus.notes = (*self.notes, *word_notes, *tag_notes)
        return corpus

    @cached_property
    def counts(self) -> sparse.csr_matrix:
        """How often each word occurs in each document, as a SciPy CSR matrix of int64."""
        return tokens.as_counts(self.given_words, len(self), len(self.vocabulary))

    @cached_property
    def word_tokens(self) -> Tokens:
        """Every word occurrence, in text order, or in column order if only counts were given."""
        return tokens.as_tokens(self.given_words)

    @cached_property
    def tag_tokens(self) -> Tokens:
        """The tag occurrences on documents with words, which are all that a model can produce."""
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

    def __getitem__(self, rows: ArrayLike | slice) -> "Corpus":
        """The documents at some positions or under a mask, with all words, classes and tags."""
        chosen = validation.row_numbers(rows, len(self))
        return replaced(
            self,
            given_words=tokens.take_documents(self.given_words, chosen),
            label_ids=read_only(self.label_ids[chosen]),
            all_tags=tokens.take_documents(self.all_tags, chosen),
            ids=self.ids[chosen],
            other_columns=self.metadata.iloc[chosen],
            openings=None if self.openings is None else self.openings[chosen],
            notes=(),
        )

    def split(self, test: float = 0.1, *, seed: int = 0) -> tuple["Corpus", "Corpus"]:
        """Random training and test parts. `test` is a share, or a number of documents."""
        if not validation.is_integer(seed) or seed < 0:
            raise InputError(f"seed={seed!r} must be an integer, 0 or more.")
        n_test = test if validation.is_integer(test) else 0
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
        is_copy = repeats.copies(self.counts)
        tallies = {
            "documents with just the words of an earlier one": np.count_nonzero(is_copy),
            "documents with no words": np.count_nonzero(self.lengths == 0),
            "tags on them, which fits leave out": self.orphan_tags,
            "unknown words skipped": self.unknown_words,
            "unknown tags skipped": self.unknown_tags,
        }
        lines += [f"{what}: {number:,}" for what, number in tallies.items() if number]
        if self.openings is not None and (found := repeats.boilerplate(self.word_tokens, is_copy)):
            run = " ".join(self.vocabulary[i] for i in found[0])
            lines.append(f"boilerplate? {found[1]:.0%} of the documents have {run!r}")
        return Message(lines[0], *(Message("\n  ", line) for line in [*lines[1:], *self.notes]))


def replaced(corpus: Corpus, **changes: object) -> Corpus:
    """A copy with some attributes changed, and without what was derived from the old ones."""
    other = object.__new__(type(corpus))
    vars(other).update({name: getattr(corpus, name) for name in Corpus.__annotations__} | changes)
    return other


def _first_few(names: Sequence[object], shown: int = 6) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + rest
