"""The command-line options that say how to read a file, for every command that reads one."""

import argparse
import contextlib
import os
import re
from pathlib import Path
from typing import Any

from ppl_models.data.corpus import Corpus
from ppl_models.data.decoding import read_text
from ppl_models.data.reading import read_corpus
from ppl_models.data.tables import Table, read_table
from ppl_models.data.tokens import total
from ppl_models.errors import Argument, InputError, Message

# From this many documents on. In a smaller file even a word that is used once may matter.
USUAL_PRUNING: dict[int, dict[str, float]] = {
    500: {"min_df": 2, "max_df": 0.5, "min_tag_df": 2},
    5000: {"min_df": 5, "max_df": 0.25, "min_tag_df": 5},
}


def _documents_or_share(text: str) -> float:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of documents such as 5, or a share such as 0.5"
        ) from None


def _pruning(name: str, what: str) -> dict[str, Any]:
    usual = ", ".join(f"{limits[name]} from {size:,}" for size, limits in USUAL_PRUNING.items())
    text = f"drop {what} documents than this number or share (default: {usual} documents on)"
    return {"type": _documents_or_share, "metavar": "N", "help": text}


_OPTIONS: dict[str, dict[str, Any]] = {
    "text": {"action": "append", "metavar": "COLUMN", "help": "default: text; repeat to join"},
    "labels": {"metavar": "COLUMN", "help": 'default: label, if there is one; "" for none'},
    "tags": {"metavar": "COLUMN", "help": 'default: tags, if there is one; "" for none'},
    "id": {"metavar": "COLUMN", "help": 'default: id, if there is one; "" for none'},
    "encoding": {"metavar": "NAME", "help": "default: UTF-8, UTF-16, cp1252 or cp932, as detected"},
    "tag_separator": {"metavar": "MARK", "help": "between the tags of a cell (default: detected)"},
    "language": {"choices": ["en", "ja"], "help": "ja segments Japanese"},
    "stop_words": {"metavar": "WHICH", "help": "english (the default), none, or a file of words"},
    "unlabeled": {
        "action": "append",
        "metavar": "LABEL",
        "help": 'a label that means unlabeled; may be repeated (default: -1; "" for none)',
    },
    "min_df": _pruning("min_df", "words that are in fewer"),
    "max_df": _pruning("max_df", "words that are in more"),
    "min_tag_df": _pruning("min_tag_df", "tags that are on fewer"),
}
_RENAMED = {"n_topics": "topics", "n_subtopics": "subtopics"}
_WITH_FLAGS = {*_OPTIONS, *_RENAMED, "method", "seed", "chains", "warmup", "draws", "max_memory"}


def flag(name: str) -> str:
    return "--" + _RENAMED.get(name, name).replace("_", "-")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the options that have a value."""
    return {name: vars(args)[name] for name in names if vars(args)[name] is not None}


def add_to(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading the file")
    for name, settings in _OPTIONS.items():
        group.add_argument(flag(name), **settings)


def refuse_without_file(args: argparse.Namespace) -> None:
    if args.file is None and (names := list(given(args, *_OPTIONS))):
        raise InputError(f"{flag(names[0])} says how to read a file. Name a model and a file.")


def read(source: str, args: argparse.Namespace) -> tuple[Table, Corpus]:
    """The table as it is in the file, and the corpus that has a document for each of its rows."""
    text, stop_words = args.text or ["text"], _stop_words(args.stop_words)
    table = read_table(source, args.encoding, text)
    columns = {name: column or None for name, column in given(args, "labels", "tags", "id").items()}
    known = {str(column).strip().lower() for column in table.frame.columns}
    for name, column in columns.items():  # read_corpus lets its default names be absent
        if column in ("label", "tags", "id") and column not in known:
            raise InputError(
                f"{source} has no column {column!r} for {flag(name)}. "
                f"Its columns are {list(table.frame.columns)}."
            )
    options = given(args, "tag_separator", "language", "unlabeled")
    options.update(columns)
    return table, _pruned(read_corpus(table, text=text, stop_words=stop_words, **options), args)


def show(corpus: Corpus) -> None:
    print(with_flags(repr(corpus)), end="\n\n", flush=True)


def with_flags(message: str) -> str:
    """A message of the Python API, with each argument that it carries spelled as its flag."""
    if isinstance(message, Message):
        return "".join(map(with_flags, message.parts))
    if not isinstance(message, Argument):
        return str(message)
    name, equals, value = message.partition("=")
    if name not in _WITH_FLAGS:
        return f"{name} (in Python)" if equals and not value else message
    if value.startswith("["):
        value = value[1:-1] or '""'
    bare = value.strip("\"'")
    return f"{flag(name)} {bare if bare.isalnum() else value}".rstrip()


def _stop_words(choice: str | None) -> str | list[str] | None:
    if choice is None or choice.lower() == "english":
        return "english"
    if choice.lower() == "none":
        return None
    path = Path(os.path.expanduser(choice))
    if not path.is_file():
        raise InputError(f"--stop-words {choice}: give english, none, or a file that exists.")
    return re.findall(r"[^\s,;、]+", read_text(path, None)[0])


def _pruned(corpus: Corpus, args: argparse.Namespace) -> Corpus:
    """Apply the limits that were given, then the usual ones unless they would gut the corpus."""
    sizes = [size for size in USUAL_PRUNING if size <= len(corpus)]
    usual = USUAL_PRUNING[max(sizes)] if sizes else {}
    corpus = corpus.pruned(**given(args, "min_df", "max_df", "min_tag_df"))
    for name, limit in usual.items():
        if vars(args)[name] is None:
            with contextlib.suppress(InputError):  # no word would be left
                pruned = corpus.pruned(**{name: limit})
                keeps_words = total(pruned.given_words) >= total(corpus.given_words) / 2
                if keeps_words and total(pruned.all_tags) >= total(corpus.all_tags) / 4:
                    corpus = pruned
    return corpus
