"""`Corpus`, the collection of documents that every model takes."""

import copy
import dataclasses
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
from ppl_models.data.packed_texts import PackedTexts
from ppl_models.data.passages import (
    DOCUMENT_COLUMN,
    checked_size,
    document_names,
    free_column_name,
    passage_ids,
    split_documents,
)
from ppl_models.data.pruning import drop_unused_words, limits_in_force, prune_tags, prune_words
from ppl_models.data.texts import tokenize_texts
from ppl_models.data.tokenizing import Tokenizer, Tokenizing, number_words
from ppl_models.data.tokens import (
    Tokens,
    Words,
    make_tokens,
    n_occurrences,
    read_only,
    sort_vocabulary,
)
from ppl_models.data.word_lists import WordList
from ppl_models.errors import Argument, InputError, Message


class Corpus:
    """Documents as bags of words, with optional labels and tags.

    Every model takes a corpus. Build one with `from_texts`, `from_tokens`, `from_counts` or
    `read_corpus`, and print it to see its size and what was dropped, merged or guessed. A
    document keeps its row even when no word of it is left.

    ``len(corpus)`` is the number of documents. ``corpus[rows]`` selects documents by position,
    slice or boolean mask, and keeps the whole vocabulary, all the classes and all the tags.

    Parameters
    ----------
    *args, **kwargs
        Not used. Calling the class itself raises an `InputError` that names the ways to build one.

    Attributes
    ----------
    vocabulary : tuple of str
        The words, in the order of the columns of `counts`.
    classes : tuple of str or int
        The distinct labels, in the order of their numbers.
    tag_vocabulary : tuple of str
        The distinct tags, in the order of their numbers.
    ids : pandas.Index
        The id of each document. It also indexes every result about documents.
    label_ids : numpy.ndarray of int32
        Each document's position in `classes`, or -1 if it is unlabeled.
    passage_of : str or None
        If the rows are passages of longer documents, the name of the column of `metadata` that
        says which document each is from. Otherwise it is None.
    notes : tuple of str
        What was dropped, merged or guessed in building the corpus.
    """

    vocabulary: tuple[str, ...]
    classes: tuple[Label, ...]
    tag_vocabulary: tuple[str, ...]
    ids: pd.Index
    label_ids: np.ndarray
    # The words are held as they were given, as tokens or as counts. The other form is derived
    # when it is first asked for.
    given_words: Words
    # Unlike `tag_tokens`, this includes the tags on documents that have no words.
    all_tags: Tokens
    # This is `metadata` before it is indexed by `ids`.
    other_columns: pd.DataFrame | None
    # These rules split new texts. A corpus that was made from tokens or counts has none.
    tokenizing: Tokenizing | None
    ids_from: validation.IdSource
    # Results quote from these. A corpus that was made from tokens or counts has none.
    packed_texts: PackedTexts | None = None
    # Each limit by which words were dropped, such as ("min_df", 5), in the order of their use.
    word_limits: tuple[tuple[str, float], ...] = ()
    passage_of: str | None = None
    notes: tuple[str, ...] = ()

    # These count the occurrences that were skipped in matching to another vocabulary. They have
    # no annotations, so that `copy_with` does not pass them on to a part of the corpus.
    unknown_words = 0
    unknown_tags = 0

    # Otherwise Python would iterate through __getitem__, and yield a corpus for each document.
    __iter__ = None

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
        fix_text: bool = False,
        strip_links: bool = False,
        digits: bool = False,
        passages: int | None = None,
        stem: str | None = None,
        labels: Iterable[object] | None = None,
        tags: Iterable[object] | None = None,
        unlabeled: object = None,
        min_df: float = 1,
        max_df: float = 1.0,
        min_tag_df: float = 1,
        ids: Iterable[object] | None = None,
        metadata: object = None,
    ) -> "Corpus":
        """Build a corpus by splitting raw texts into words.

        Parameters
        ----------
        texts : iterable of str
            The text of each document. None and NaN count as empty texts.
        tokenizer : callable, optional
            Your own function from a text to its words. By default the words are the runs of
            letters in any script, in lower case.
        language : {"en", "ja"}, optional
            "ja" segments Japanese and keeps its nouns, verbs and adjectives; it needs the extra
            ``ja``. The default, like "en", suits any language that has spaces between its words.
        stop_words : str, path or list of str, optional
            The words to drop: a language such as "english", a file or a list. By default none are.
        vocabulary : str, path or list of str, optional
            The words to use, in order: a list, or a file with one on each line. An entry such as
            "New York" matches those words in a row. By default it is the sorted words of the texts.
        phrases : bool, default=False
            Whether to join words that are often neighbors into one, such as "machine_learning".
            It cannot be combined with ``vocabulary``.
        strip_html : bool, default=False
            Whether to keep only the text that a browser would show.
        fix_text : bool, default=False
            Whether to mend what exports do to texts: a wrong encoding, as in "cafÃ©", escapes such
            as "&gt;", and the words of a PDF that are broken at the ends of its lines.
        strip_links : bool, default=False
            Whether to drop links, e-mail addresses and @names, with the "RT" before a name.
        digits : bool, default=False
            Whether digits count as parts of words, as in "co2" and "2024".
        passages : int, optional
            Split long texts at the ends of sentences into passages of about this many words, stop
            words included. Each passage is then a row of the corpus, with its document's label,
            tags and metadata, and with that document's id in the new column "document". By default
            no text is split.
        stem : str, optional
            A language, such as "english", by which to stem the words, so that "tax" and "taxes"
            count as one. Each stem is shown as its commonest word. By default no word is stemmed.
        labels : iterable of str or int, optional
            A label for each document. None, NaN and the empty string mean unlabeled. By default
            no document has a label.
        tags : iterable of list of str, optional
            A list of tags for each document. By default no document has any.
        unlabeled : label or list of labels, optional
            Further labels that mean unlabeled. By default -1 does, with a warning.
        min_df : int or float, default=1
            Keep the words that are in at least this many documents. A float is a share of them.
        max_df : int or float, default=1.0
            Keep the words that are in at most this many documents. A float is a share of them.
        min_tag_df : int or float, default=1
            Keep the tags that are on at least this many documents. A float is a share of them.
        ids : iterable, optional
            An id for each document. By default the ids are the index of a Series of texts, if it
            is unique, and otherwise the row numbers.
        metadata : pandas.DataFrame or dict of columns, optional
            Other facts about the documents, with a row for each, in order. By default there are
            none.

        Returns
        -------
        Corpus
            The documents, with the rules by which a fit will split new texts.

        Raises
        ------
        InputError
            If an argument cannot be used, or no words are left.

        Examples
        --------
        >>> from ppl_models import Corpus
        >>> texts = ["The bread and the butter", "Rye bread", "A fast laptop"]
        >>> corpus = Corpus.from_texts(texts, labels=["food", None, "tech"], stop_words="english")
        >>> corpus.vocabulary
        ('bread', 'butter', 'fast', 'laptop', 'rye')
        >>> corpus.counts.toarray().tolist()
        [[1, 1, 0, 0, 0], [1, 0, 0, 0, 1], [0, 0, 1, 1, 0]]
        >>> corpus.labels
        ['food', None, 'tech']

        A long text can be split into passages, and its words can be stemmed:

        >>> speech = "Taxes are high. A tax is due. Mr. Polk went to war. The wars are over."
        >>> corpus = Corpus.from_texts(
        ...     [speech], ids=["polk"], passages=8, stem="english", stop_words="english"
        ... )
        >>> corpus.ids.tolist(), corpus.metadata["document"].tolist()
        (['polk#1', 'polk#2'], ['polk', 'polk'])
        >>> corpus.vocabulary
        ('high', 'mr', 'polk', 'tax', 'war', 'went')
        """
        rules = Tokenizing.from_options(
            tokenizer,
            language,
            stop_words,
            strip_html,
            digits,
            stem=stem,
            fix_text=fix_text,
            strip_links=strip_links,
        )
        size = checked_size(passages)
        rules = dataclasses.replace(rules, passages=size)
        parts = None if size is None else split_documents(texts, size, rules.strip_html)
        tokenized = tokenize_texts(parts.texts if parts else texts, rules, vocabulary, phrases)

        # The ids, metadata, labels and tags are given for whole documents, and are checked as such.
        words = tokenized.words
        n_docs = len(tokenized.texts.numbers)
        if parts:
            words, n_docs = make_tokens(parts.document[words.doc], words.id), parts.n_docs
        corpus = cls._from_words(words, tokenized.vocabulary, n_docs, texts, ids, metadata)
        corpus.notes = tokenized.notes
        corpus._set_labels_and_tags(labels, tags, unlabeled)
        if parts:
            corpus = corpus._as_passages(parts.document, tokenized.words)
        corpus.tokenizing = tokenized.rules
        corpus.packed_texts = tokenized.texts
        return corpus.pruned(min_df, max_df, min_tag_df)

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
        """Build a corpus from documents that are already split into tokens.

        Case and digits are kept. Tokens that differ only in their Unicode form, such as composed
        and decomposed accents, become one word.

        Parameters
        ----------
        docs : iterable of list of str or int
            The tokens of each document. None and NaN count as empty documents.
        labels : iterable of str or int, optional
            A label for each document. None, NaN and the empty string mean unlabeled. By default
            no document has a label.
        tags : iterable of list of str, optional
            A list of tags for each document. By default no document has any.
        unlabeled : label or list of labels, optional
            Further labels that mean unlabeled. By default -1 does, with a warning.
        min_df : int or float, default=1
            Keep the words that are in at least this many documents. A float is a share of them.
        max_df : int or float, default=1.0
            Keep the words that are in at most this many documents. A float is a share of them.
        min_tag_df : int or float, default=1
            Keep the tags that are on at least this many documents. A float is a share of them.
        ids : iterable, optional
            An id for each document. By default the ids are the index of a Series of lists, if it
            is unique, and otherwise the row numbers.
        metadata : pandas.DataFrame or dict of columns, optional
            Other facts about the documents, with a row for each, in order. By default there are
            none.

        Returns
        -------
        Corpus
            The documents, with a sorted vocabulary.

        Raises
        ------
        InputError
            If an argument cannot be used, or no words are left.

        Examples
        --------
        >>> from ppl_models import Corpus
        >>> Corpus.from_tokens([["C++", "compiler"], ["mp3", "player"]]).vocabulary
        ('C++', 'compiler', 'mp3', 'player')
        """
        words, names, n_docs = number_words(validation.require_ordered(docs, "docs"), "docs")
        words, vocabulary = sort_vocabulary(words, names)
        corpus = cls._from_words(words, vocabulary, n_docs, docs, ids, metadata)
        corpus._set_labels_and_tags(labels, tags, unlabeled)
        return corpus.pruned(min_df, max_df, min_tag_df)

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
        """Build a corpus from a matrix of word counts.

        Parameters
        ----------
        counts : array-like, sparse matrix or pandas.DataFrame
            Whole numbers, 0 or more, with a row for each document and a column for each word.
        vocabulary : str, path, list of str or dict, optional
            The word of each column: a list, a file with one on each line, or a dict between words
            and column numbers. By default it is a DataFrame's column names, or else "0", "1", and
            so on.
        stop_words : str, path or list of str, optional
            The words to drop: a language such as "english", a file or a list. By default none are.
        labels : iterable of str or int, optional
            A label for each document. None, NaN and the empty string mean unlabeled. By default
            no document has a label.
        tags : iterable of list of str, optional
            A list of tags for each document. By default no document has any.
        unlabeled : label or list of labels, optional
            Further labels that mean unlabeled. By default -1 does, with a warning.
        min_df : int or float, default=1
            Keep the words that are in at least this many documents. A float is a share of them.
        max_df : int or float, default=1.0
            Keep the words that are in at most this many documents. A float is a share of them.
        min_tag_df : int or float, default=1
            Keep the tags that are on at least this many documents. A float is a share of them.
        ids : iterable, optional
            An id for each document. By default the ids are the index of a DataFrame, if it
            is unique, and otherwise the row numbers.
        metadata : pandas.DataFrame or dict of columns, optional
            Other facts about the documents, with a row for each, in order. By default there are
            none.

        Returns
        -------
        Corpus
            The documents. The words keep the order of their columns.

        Raises
        ------
        InputError
            If a count is fractional, negative or NaN, another argument cannot be used, or no
            words are left.

        Examples
        --------
        >>> from ppl_models import Corpus
        >>> Corpus.from_counts([[2, 0, 1], [0, 4, 0]], ["tea", "bread", "milk"]).lengths.tolist()
        [3, 4]
        """
        matrix, words, notes = clean_counts(counts, vocabulary, stop_words)
        corpus = cls._from_words(matrix, words, matrix.shape[0], counts, ids, metadata)
        corpus.notes = notes
        corpus._set_labels_and_tags(labels, tags, unlabeled)
        return corpus.pruned(min_df, max_df, min_tag_df)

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
        """Wrap arrays that are known to be valid, such as simulated ones, without checking them.

        Parameters
        ----------
        n_docs : int
            The number of documents.
        words : Tokens or scipy.sparse.csr_matrix
            The word occurrences: a pair of flat arrays ``(doc, id)`` that is sorted by document,
            or a matrix of int64 counts in canonical form, documents by words.
        vocabulary : sequence of str
            The word that each id stands for.
        label_ids : array-like of int, optional
            Each document's position in ``classes``, or -1. By default all are unlabeled.
        classes : sequence of str or int, default=()
            The distinct labels.
        tags : Tokens, optional
            The tag occurrences, sorted by document. By default there are none.
        tag_vocabulary : sequence of str, default=()
            The tag that each id stands for.
        ids : iterable, optional
            An id for each document. By default the ids are the row numbers.
        metadata : pandas.DataFrame, optional
            A table with a row for each document. By default there is none.
        tokenizing : Tokenizing, optional
            The rules by which the texts were split. By default they are not known.

        Returns
        -------
        Corpus
            A corpus that holds those arrays.
        """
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
    def _from_words(
        cls,
        words: Words,
        vocabulary: Sequence[str],
        n_docs: int,
        source: object,
        ids: object,
        metadata: object,
    ) -> "Corpus":
        """A corpus with no labels or tags yet.

        `source` is the documents as the user gave them. If there are no `ids`, its index is used.
        """
        index = validation.document_ids(ids, source, n_docs)
        table = validation.metadata_table(metadata, n_docs)
        if n_docs == 0:
            raise InputError("There are no documents. Give at least one.")
        if n_occurrences(words) == 0:
            raise InputError(
                f"There are no words in any of the {n_docs} documents. Check that they are not "
                "empty or all stop words. Raw text loses its digits unless you pass ",
                Argument("digits=True"),
                ".",
            )
        corpus = cls.from_arrays(
            n_docs=n_docs, words=words, vocabulary=vocabulary, ids=index, metadata=table
        )
        corpus.ids_from = validation.id_source(ids, source)
        return corpus

    def _set_labels_and_tags(self, labels: object, tags: object, unlabeled: object) -> None:
        """Check the labels and tags that a user gave, and put them on a corpus being built."""
        label_ids, self.classes, label_notes = clean_labels(labels, unlabeled, len(self))
        self.label_ids = read_only(label_ids)
        self.all_tags, self.tag_vocabulary, tag_notes = clean_tags(tags, len(self))
        self.notes = (*self.notes, *label_notes, *tag_notes)

    def _as_passages(self, document: np.ndarray, words: Words) -> "Corpus":
        """A corpus with a row for each passage, given each one's document and their words."""
        names = document_names(self.ids)[document]
        column = free_column_name(self.metadata.columns)
        metadata = self.metadata.iloc[document].reset_index(drop=True)
        metadata.insert(len(metadata.columns), column, names)
        notes = self.notes
        if column != DOCUMENT_COLUMN:
            notes += (f"{DOCUMENT_COLUMN!r} is taken, so each passage's document is in {column!r}",)
        return copy_with(
            self,
            given_words=words,
            label_ids=read_only(self.label_ids[document]),
            all_tags=tokens.take_documents(self.all_tags, document),
            ids=passage_ids(names),
            ids_from="list",
            other_columns=metadata,
            passage_of=column,
            notes=notes,
        )

    def pruned(self, min_df: float = 1, max_df: float = 1.0, min_tag_df: float = 1) -> "Corpus":
        """Make a copy without rare and very common words, and without rare tags.

        Parameters
        ----------
        min_df : int or float, default=1
            Keep the words that are in at least this many documents. A float is a share of them.
        max_df : int or float, default=1.0
            Keep the words that are in at most this many documents. A float is a share of them.
        min_tag_df : int or float, default=1
            Keep the tags that are on at least this many documents. A float is a share of them.

        Returns
        -------
        Corpus
            The same documents, with notes on what was dropped.

        Raises
        ------
        InputError
            If a limit is not a number or a share of documents, or no words are left.
        """
        if max_df is None:
            max_df = 1.0
        words, vocabulary, word_notes = prune_words(
            self.given_words, self.vocabulary, len(self), min_df, max_df
        )
        if word_notes and n_occurrences(words) == 0:
            raise InputError(
                "No words are left with ",
                Argument(f"min_df={min_df}"),
                " and ",
                Argument(f"max_df={max_df}"),
                f" in {len(self)} documents. Lower ",
                Argument("min_df"),
                " or raise ",
                Argument("max_df"),
                ".",
            )
        tags, tag_vocabulary, tag_notes = prune_tags(
            self.all_tags, self.tag_vocabulary, len(self), min_tag_df
        )
        limits = []
        if len(vocabulary) < len(self.vocabulary):
            limits = limits_in_force(len(self), min_df, max_df)
        return copy_with(
            self,
            given_words=words,
            vocabulary=vocabulary,
            word_limits=(*self.word_limits, *limits),
            all_tags=tags,
            tag_vocabulary=tag_vocabulary,
            notes=(*self.notes, *word_notes, *tag_notes),
        )

    @cached_property
    def counts(self) -> sparse.csr_matrix:
        """How often each word occurs in each document, as a SciPy CSR matrix of int64."""
        return tokens.as_counts(self.given_words, len(self), len(self.vocabulary))

    @cached_property
    def word_tokens(self) -> Tokens:
        """Every word occurrence, as the flat arrays ``(doc, id)``.

        A document's words are in the order of its text, or in column order if only counts were
        given.
        """
        return tokens.as_tokens(self.given_words)

    @cached_property
    def tag_tokens(self) -> Tokens:
        """The tag occurrences that models see, as the flat arrays ``(doc, id)``.

        Tags on documents with no words are left out, because no model can produce them.
        """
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
        """Each document's label, or None if it is unlabeled."""
        return [None if i == UNLABELED else self.classes[i] for i in self.label_ids.tolist()]

    @cached_property
    def tags(self) -> list[list[str]]:
        """A list of each document's tags."""
        lists: list[list[str]] = [[] for _ in range(len(self))]
        for doc, tag in zip(self.all_tags.doc.tolist(), self.all_tags.id.tolist(), strict=True):
            lists[doc].append(self.tag_vocabulary[tag])
        return lists

    @cached_property
    def metadata(self) -> pd.DataFrame:
        """The documents' other columns, as a DataFrame that is indexed by `ids`."""
        if self.other_columns is None:
            return pd.DataFrame(index=self.ids)
        return self.other_columns.set_axis(self.ids)

    @cached_property
    def openings(self) -> np.ndarray | None:
        """The first 200 characters of each text, or None if the corpus was not made from texts."""
        return None if self.packed_texts is None else self.packed_texts.openings()

    @property
    def orphan_tags(self) -> int:
        """The number of tag occurrences on documents with no words, which fits leave out."""
        return n_occurrences(self.all_tags) - n_occurrences(self.tag_tokens)

    def relabeled(self, label_ids: np.ndarray) -> "Corpus":
        """Make a copy that has the same documents and classes, and other labels.

        Parameters
        ----------
        label_ids : numpy.ndarray of int
            Each document's position in `classes`, or -1 if it is unlabeled. It is not checked.

        Returns
        -------
        Corpus
            The copy.
        """
        other = copy.copy(self)
        other.label_ids = read_only(label_ids)
        vars(other).pop("labels", None)  # This is the one cached property that is out of date.
        return other

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: ArrayLike | slice) -> "Corpus":
        """The documents at some positions or under a mask, with all words, classes and tags."""
        chosen = validation.row_numbers(rows, len(self))
        return copy_with(
            self,
            given_words=tokens.take_documents(self.given_words, chosen),
            label_ids=read_only(self.label_ids[chosen]),
            all_tags=tokens.take_documents(self.all_tags, chosen),
            ids=self.ids[chosen],
            other_columns=self.metadata.iloc[chosen],
            packed_texts=None if self.packed_texts is None else self.packed_texts.take(chosen),
            notes=(),
        )

    def split(
        self, test: float = 0.1, *, seed: int = 0, prune: bool = False
    ) -> tuple["Corpus", "Corpus"]:
        """Split the documents at random into a training part and a test part.

        Both parts keep the order of the documents, the whole vocabulary, and all the classes and
        tags. The passages of one document all go to the same part, unless there is no other
        document.

        Parameters
        ----------
        test : float or int, default=0.1
            The size of the test part. A float is a share of the documents, and an integer is a
            number of them. In a corpus of passages, it counts the whole documents.
        seed : int, default=0
            The seed of the random choice.
        prune : bool, default=False
            Whether the training part leaves out of its vocabularies the words and tags that it
            does not use. A fit then skips them in the test part, which is what `compare` needs.

        Returns
        -------
        train : Corpus
            The documents that were not chosen.
        test : Corpus
            The documents that were chosen.

        Raises
        ------
        InputError
            If either part would be empty, or the seed is not an integer, 0 or more.

        Examples
        --------
        >>> from ppl_models import datasets
        >>> train, test = datasets.bookmarks().split(test=0.25)
        >>> len(train), len(test)
        (54, 18)
        """
        if not validation.is_integer(seed) or seed < 0:
            raise InputError(f"seed={seed!r} must be an integer, 0 or more.")
        document = document_numbers(self)
        if not document.any():  # The passages of a single book can only be held out one by one.
            document = np.arange(len(self))
        n_docs = int(document.max(initial=-1)) + 1
        if validation.is_integer(test):
            n_test = test
        elif isinstance(test, float | np.floating) and 0 < test < 1:
            n_test = min(max(round(test * n_docs), 1), n_docs - 1)
        else:
            n_test = 0
        if not 0 < n_test < n_docs:
            raise InputError(
                f"test={test!r} must leave documents in both parts, out of {n_docs}. "
                "Give a share between 0 and 1, or a number of documents."
            )
        held_out = (np.random.default_rng(seed).permutation(n_docs) < n_test)[document]
        train = self[~held_out]
        if prune:
            words, vocabulary, notes = drop_unused_words(
                train.given_words, train.vocabulary, len(train)
            )
            train = copy_with(
                train, given_words=words, vocabulary=vocabulary, notes=(*train.notes, *notes)
            )
            train = train.pruned()  # which drops the unused tags
        return train, self[held_out]

    def _repr_html_(self) -> str:
        return markup.fragment(markup.headed(repr(self)))

    def __repr__(self) -> str:
        rows = "documents" if self.passage_of is None else "passages"
        size = f"{len(self):,} {rows}"
        if self.passage_of is not None:
            size += f" of {len(np.unique(document_numbers(self))):,} documents"
        lines = [
            f"Corpus: {size}, {n_occurrences(self.given_words):,} tokens, "
            f"{len(self.vocabulary):,} distinct words"
        ]
        if self.classes:
            labeled = np.count_nonzero(self.label_ids != UNLABELED)
            lines.append(f"labeled: {labeled:,}, with the classes {_first_few(self.classes)}")
        if self.tag_vocabulary:
            n_tags = n_occurrences(self.all_tags)
            lines.append(f"tags: {n_tags:,}, {len(self.tag_vocabulary):,} distinct")
        if not self.metadata.columns.empty:
            lines.append(f"metadata: {_first_few(list(self.metadata.columns))}")
        is_copy = repeats.find_copies(self.counts)
        tallies = {
            f"{rows} with just the words of an earlier one": np.count_nonzero(is_copy),
            f"{rows} with no words": np.count_nonzero(self.lengths == 0),
            "tags on them, which fits leave out": self.orphan_tags,
            "unknown words skipped": self.unknown_words,
            "unknown tags skipped": self.unknown_tags,
        }
        lines += [f"{what}: {number:,}" for what, number in tallies.items() if number]
        if self.packed_texts is not None:  # Only raw texts are sure to have their words in order.
            boilerplate = repeats.find_boilerplate(self.word_tokens, is_copy)
            if boilerplate is not None:
                run = " ".join(self.vocabulary[i] for i in boilerplate.word_ids)
                lines.append(f"boilerplate? {boilerplate.share:.0%} of the {rows} have {run!r}")
            sentences = repeats.find_stock_sentences(self.packed_texts, self.vocabulary)
            for sentence, share in sentences.items():
                lines.append(f"boilerplate? {share:.0%} of the {rows} have {sentence!r}")
        # A Message keeps the options that the notes name, so that the command can show its flags.
        heading, *details = [*lines, *self.notes]
        return Message(heading, *(Message("\n  ", line) for line in details))


def copy_with(corpus: Corpus, **changes: object) -> Corpus:
    """A copy of a corpus with some attributes changed.

    Only the annotated attributes are copied, so the cached properties are computed afresh.
    """
    attributes = {name: getattr(corpus, name) for name in Corpus.__annotations__}
    other = object.__new__(type(corpus))
    vars(other).update(attributes | changes)
    return other


def document_numbers(corpus: Corpus) -> np.ndarray:
    """The number of each row's whole document, from 0. The passages of one share a number."""
    if corpus.passage_of is None:
        return np.arange(len(corpus))
    numbers: np.ndarray = pd.factorize(corpus.metadata[corpus.passage_of])[0]
    return numbers


def _first_few(names: Sequence[object], n_shown: int = 6) -> str:
    """The first names of a list, and how many more there are."""
    shown = ", ".join(map(repr, names[:n_shown]))
    if len(names) > n_shown:
        return f"{shown} and {len(names) - n_shown:,} more"
    return shown
