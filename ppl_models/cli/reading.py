"""Reading a file as the options say, for every command that reads one."""

import argparse
from collections.abc import Sequence
from typing import Any

from ppl_models.cli.options import READING, flag, given
from ppl_models.cli.output import with_flags
from ppl_models.data.corpus import Corpus
from ppl_models.data.keywords import word_id
from ppl_models.data.reading import read_corpus
from ppl_models.data.tables import Table, read_table
from ppl_models.data.tokens import n_occurrences
from ppl_models.data.validation import is_integer
from ppl_models.data.word_lists import WordList, function_words
from ppl_models.errors import InputError, warn

# A default limit is skipped if it would leave less than these shares of the occurrences.
_MIN_SHARE_OF_WORDS_KEPT = 0.5
_MIN_SHARE_OF_TAGS_KEPT = 0.25

# Passages are suggested if most of the tokens are in documents that have more than this many.
_LONG_DOCUMENT_TOKENS = 500
_SUGGESTED_PASSAGE_WORDS = 200

# These options go to `read_corpus` just as they were given.
_PLAIN_OPTIONS = (
    "text",
    "tag_separator",
    "language",
    "unlabeled",
    "missing",
    "vocabulary",
    "phrases",
    "strip_html",
    "fix_text",
    "strip_links",
    "digits",
    "stem",
    "passages",
)


def refuse_without_file(args: argparse.Namespace) -> None:
    """Refuse options for reading a file if no file was named."""
    if args.file is not None:
        return
    names = list(given(args, *READING))
    if names:
        raise InputError(f"{flag(names[0])} says how to read a file. Name a model and a file.")


def table_from(source: str, args: argparse.Namespace, usual: Sequence[object] = ("text",)) -> Table:
    """Read a file as a table. Without --text, the text columns are those that `usual` names."""
    return read_table(
        source,
        encoding=args.encoding,
        text=args.text or usual,
        header=not args.no_header,
        sheet=args.sheet,
    )


def table_and_corpus(
    source: str, args: argparse.Namespace, keywords: Sequence[str] = ()
) -> tuple[Table, Corpus]:
    """The table as it is in the file, and the corpus of its rows or of their passages.

    It is an error if pruning drops one of the `keywords`.
    """
    table = table_from(source, args)
    return table, corpus_of(table, source, args, _stop_words(args), keywords)


def corpus_of(
    table: Table,
    source: str,
    args: argparse.Namespace,
    stop_words: WordList,
    keywords: Sequence[str] = (),
) -> Corpus:
    """The corpus of a table, with these stop words, and pruned as the options say."""
    # An empty value, as in --tags "", means that the column is not to be read.
    columns = {name: column or None for name, column in given(args, "labels", "tags", "id").items()}
    _require_named_columns(table, columns, source)
    options: dict[str, Any] = given(args, *_PLAIN_OPTIONS) | columns
    corpus = read_corpus(table, stop_words=stop_words, dates=dict(args.dates or ()), **options)
    pruned = _prune(corpus, args)
    for keyword in keywords:
        _refuse_if_dropped(keyword, corpus, pruned)
    return pruned


def suggest_passages(corpus: Corpus) -> None:
    """Point out documents that are so long that a topic model would do better on their parts."""
    if corpus.packed_texts is None or corpus.passage_of is not None:
        return
    long_ones = corpus.lengths[corpus.lengths > _LONG_DOCUMENT_TOKENS]
    if long_ones.sum() > corpus.lengths.sum() / 2:
        warn(
            f"Most of the tokens are in long documents, with {long_ones.mean():,.0f} each on "
            "average. Such a document covers many subjects, so topics tend to blur them or to "
            f"follow authors and periods. Try --passages {_SUGGESTED_PASSAGE_WORDS}."
        )


def print_corpus(corpus: Corpus) -> None:
    """Print a corpus, with the command's flags in place of Python's arguments."""
    print(with_flags(repr(corpus)), end="\n\n", flush=True)


def _require_named_columns(table: Table, columns: dict[str, str | None], source: str) -> None:
    """Refuse a flag such as `--labels label` if the file has no such column.

    `read_corpus` lets a column with one of its default names be absent, since it cannot tell
    that the user asked for it.
    """
    present = {str(column).strip().lower() for column in table.frame.columns}
    for name, column in columns.items():
        if column in ("label", "tags", "id") and column not in present:
            raise InputError(
                f"{source} has no column {column!r} for {flag(name)}. "
                f"Its columns are {list(table.frame.columns)}."
            )


def _stop_words(args: argparse.Namespace) -> WordList:
    """The stop words to drop. The default is English, unless a vocabulary fixes the words."""
    which = args.stop_words or ("english" if args.vocabulary is None else "none")
    # In Python, "english" has always meant scikit-learn's list, which has words of content too.
    special = {"none": None, "english": function_words("english"), "scikit-learn": "english"}
    return special.get(which.lower(), which)


def _prune(corpus: Corpus, args: argparse.Namespace) -> Corpus:
    """Apply the limits that were given, and then each default limit that leaves enough."""
    corpus = corpus.pruned(**given(args, "min_df", "max_df", "min_tag_df"))
    for name, limit in _default_limits(corpus, args).items():
        if getattr(args, name) is not None:
            continue
        try:
            pruned = corpus.pruned(**{name: limit})
        except InputError:  # No word would be left.
            continue
        if _keeps_enough(pruned, corpus):
            corpus = pruned
    return corpus


def _default_limits(corpus: Corpus, args: argparse.Namespace) -> dict[str, float]:
    """The command's default limits on document frequency for a corpus of this size."""
    n_docs, n_tokens = len(corpus), n_occurrences(corpus.given_words)
    by_documents: dict[str, float] = {}
    for least_documents, limits in args.pruning.items():
        if n_docs >= least_documents:
            by_documents = limits
    by_tokens: dict[str, float] = {}
    for (least_tokens, least_documents), limits in args.pruning_by_tokens.items():
        if n_tokens >= least_tokens and n_docs >= least_documents:
            by_tokens = limits

    # Where both have a limit, the stricter one holds.
    limits = by_tokens | by_documents
    if "min_df" in by_tokens:
        limits["min_df"] = max(limits["min_df"], by_tokens["min_df"])
    if args.vocabulary is not None:  # A given vocabulary is kept whole, so only tags are pruned.
        return {name: limit for name, limit in limits.items() if name == "min_tag_df"}
    return limits


def _refuse_if_dropped(keyword: str, whole: Corpus, pruned: Corpus) -> None:
    """Say which option would keep a keyword that the file has, if the command has dropped it."""
    if word_id(keyword, pruned) is not None:
        return
    if whole.tokenizing is not None and keyword.lower() in whole.tokenizing.stop_words:
        raise InputError(
            f"The keyword {keyword!r} is a stop word. Leave it out, or give --stop-words a file "
            "without it, or none."
        )
    position = word_id(keyword, whole)
    if position is None:
        return  # The model refuses it, and suggests words that are spelled alike.
    n_docs = whole.counts[:, position].nnz
    too_rare = any(
        name == "min_df" and n_docs < (limit if is_integer(limit) else limit * len(whole))
        for name, limit in pruned.word_limits
    )
    reason, remedy = ("rare", f"--min-df {n_docs}") if too_rare else ("common", "--max-df 1.0")
    rows = "documents" if whole.passage_of is None else "passages"
    raise InputError(
        f"The keyword {keyword!r} is in {n_docs:,} of the {len(whole):,} {rows}, and was dropped "
        f"as too {reason}. Leave it out, or pass {remedy}."
    )


def _keeps_enough(pruned: Corpus, whole: Corpus) -> bool:
    n_words, n_tags = n_occurrences(whole.given_words), n_occurrences(whole.all_tags)
    keeps_words = n_occurrences(pruned.given_words) >= _MIN_SHARE_OF_WORDS_KEPT * n_words
    keeps_tags = n_occurrences(pruned.all_tags) >= _MIN_SHARE_OF_TAGS_KEPT * n_tags
    return keeps_words and keeps_tags
