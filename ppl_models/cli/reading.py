"""Reading a file as the options say, for every command that reads one."""

import argparse
import contextlib
from collections.abc import Sequence

from ppl_models.cli.options import READING, flag, given
from ppl_models.cli.output import with_flags
from ppl_models.data.corpus import Corpus
from ppl_models.data.reading import read_corpus
from ppl_models.data.tables import Table, read_table
from ppl_models.data.tokens import total
from ppl_models.errors import InputError


def refuse_without_file(args: argparse.Namespace) -> None:
    if args.file is None and (names := list(given(args, *READING))):
        raise InputError(f"{flag(names[0])} says how to read a file. Name a model and a file.")


def table_of(source: str, args: argparse.Namespace, usual: Sequence[object] = ("text",)) -> Table:
    """The file's table. Without --text, its header is the row that names a `usual` column."""
    return read_table(source, args.encoding, args.text or usual, not args.no_header, args.sheet)


def read(source: str, args: argparse.Namespace) -> tuple[Table, Corpus]:
    """The table as it is in the file, and the corpus that has a document for each of its rows."""
    table = table_of(source, args)
    columns = {name: column or None for name, column in given(args, "labels", "tags", "id").items()}
    known = {str(column).strip().lower() for column in table.frame.columns}
    for name, column in columns.items():  # read_corpus lets its default names be absent
        if column in ("label", "tags", "id") and column not in known:
            raise InputError(
                f"{source} has no column {column!r} for {flag(name)}. "
                f"Its columns are {list(table.frame.columns)}."
            )
    options = given(args, "text", "tag_separator", "language", "unlabeled", "missing", "vocabulary")
    options |= given(args, "phrases", "strip_html", "digits") | columns
    usual = "english" if args.vocabulary is None else "none"
    stop_words = None if (args.stop_words or usual).lower() == "none" else args.stop_words or usual
    return table, _pruned(read_corpus(table, stop_words=stop_words, **options), args)


def show(corpus: Corpus) -> None:
    print(with_flags(repr(corpus)), end="\n\n", flush=True)


def _pruned(corpus: Corpus, args: argparse.Namespace) -> Corpus:
    """Apply the limits that were given, then the usual ones unless they would gut the corpus."""
    sizes = [size for size in args.pruning if size <= len(corpus)]
    usual = args.pruning[max(sizes)] if sizes else {}
    if args.vocabulary is not None:  # which is meant as it is
        usual = {name: limit for name, limit in usual.items() if name == "min_tag_df"}
    corpus = corpus.pruned(**given(args, "min_df", "max_df", "min_tag_df"))
    for name, limit in usual.items():
        if vars(args)[name] is None:
            with contextlib.suppress(InputError):  # no word would be left
                pruned = corpus.pruned(**{name: limit})
                keeps_words = total(pruned.given_words) >= total(corpus.given_words) / 2
                if keeps_words and total(pruned.all_tags) >= total(corpus.all_tags) / 4:
                    corpus = pruned
    return corpus
