"""`ppl-models classify`: fill in the missing labels of a file.

The classifier and the sheet are each saved as soon as they exist, and the results are printed only
afterwards. Nothing that is printed before then can end the command, even if its pipe has closed.
"""

import argparse
import contextlib
import io
import logging
import sys
import textwrap
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ppl_models.arguments import whole_number
from ppl_models.classifier import keywords as class_keywords
from ppl_models.classifier import stop_words
from ppl_models.classifier.explaining import NO_KNOWN_WORD
from ppl_models.classifier.keywords import ByClass
from ppl_models.classifier.reporting import STAGE_LOG, reporting
from ppl_models.classifier.text import TextClassifier
from ppl_models.cli.output import DONE, require_writable
from ppl_models.cli.reading import corpus_of, print_corpus, table_and_corpus, table_from
from ppl_models.cli.sheet import require_sheet, write_sheet
from ppl_models.data.corpus import Corpus
from ppl_models.data.keyword_files import read_keywords
from ppl_models.data.labels import UNLABELED, Label, spelling_key
from ppl_models.data.tables import Table
from ppl_models.errors import InputError, ModelWarning, warn
from ppl_models.files import is_same_file

# An input that reaches either size can take long enough for a silent batch job to look stuck.
LARGE_INPUT_ROWS = 10_000
LARGE_INPUT_WORK = 5_000_000  # nonzero counts times classes, to which an EM step is proportional

LINE_WIDTH = 96  # characters


def run(args: argparse.Namespace) -> int:
    """Fit a classifier to the file, write the filled sheet, and print a summary."""
    _check_output_options(args)
    keywords: ByClass = {}
    if args.keywords is not None:
        has_phrases = bool(args.phrases or args.vocabulary)
        keywords = class_keywords.checked(read_keywords(args.keywords, has_phrases))
    with _stage("reading the file"):
        table, corpus = _table_and_corpus(args, keywords)
    with contextlib.suppress(BrokenPipeError):
        print_corpus(corpus)
    classes = [*corpus.classes, *class_keywords.under_class_names(keywords, corpus.classes)]
    classes = list(dict.fromkeys(classes))
    _require_two_classes(args.file, table, classes)

    catch_all = _catch_all_class(args.catch_all, classes)
    classifier = TextClassifier(catch_all, keywords=keywords or None)
    with _logging_stages(corpus):
        classifier.fit(corpus)
        save_error = _try_to_save(classifier, args.save)
        new_columns = _new_columns(classifier, args.label_next)
        with _stage("writing the sheet"), contextlib.redirect_stdout(io.StringIO()) as marked_rows:
            _warn_of_rows_without_words(new_columns, corpus)
            write_sheet(table.frame, new_columns, args.out)  # which prints the counts of warnings

    try:
        print(_class_sizes(new_columns, corpus, classes).to_string(), end="\n\n")
        print(textwrap.fill(str(classifier.estimated_accuracy), LINE_WIDTH))
        print(marked_rows.getvalue(), end="")
        _print_sheet_summary(new_columns, corpus, args.out)
    finally:
        if save_error is not None:  # it matters more than any error in printing
            raise save_error
    if args.save is not None:
        print(f"The classifier is in {args.save}, for ppl-models apply")
    return DONE


def _check_output_options(args: argparse.Namespace) -> None:
    """Refuse bad options before the long fit, not after it."""
    require_sheet(args)
    require_writable("--save", args.save, args.file, "model.nc")
    if args.save is not None and is_same_file(args.save, args.out):
        raise InputError("--out and --save name the same file. Give two names.")
    for path in (args.out, args.save):
        if args.keywords is not None and path is not None and is_same_file(path, args.keywords):
            raise InputError(f"{path} would overwrite the keywords. Give another name.")
    if args.label_next is not None:
        whole_number("--label-next", args.label_next)


def _table_and_corpus(args: argparse.Namespace, keywords: ByClass) -> tuple[Table, Corpus]:
    """Read the file. Unless the options settle the stop words, the labeled rows do."""
    if args.stop_words or args.vocabulary is not None:
        return table_and_corpus(args.file, args)
    table = table_from(args.file, args)
    to_drop = stop_words.english_but(keywords)
    corpus = corpus_of(table, args.file, args, to_drop)
    if not stop_words.should_be_kept(corpus, keywords):
        return table, corpus
    warn(
        "The labeled rows are told apart better with their stop words, so all words are kept, and "
        "stemmed. To choose for yourself, give --stop-words."
    )
    stemming = argparse.Namespace(**vars(args) | {"stem": args.stem or stop_words.STEM_IF_KEPT})
    with warnings.catch_warnings(action="ignore", category=ModelWarning):  # as already given
        return table, corpus_of(table, args.file, stemming, stop_words=None)


def _require_two_classes(file: str, table: Table, classes: list[Label]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"{file} needs labeled rows of at least two classes, and has "
            f"{classes or 'none'}. Label some, name their column with --labels, or give "
            f"--keywords. Its columns are {list(table.frame.columns)}."
        )


def _catch_all_class(label: str | None, classes: list[Label]) -> Label | None:
    """The class that --catch-all names, in whichever spelling."""
    if label is None:
        return None
    by_key = {spelling_key(name): name for name in classes}
    if spelling_key(label) not in by_key:
        raise InputError(f"--catch-all {label} is not among the labels {classes}.")
    return by_key[spelling_key(label)]


def _try_to_save(classifier: TextClassifier, path: str | None) -> Exception | None:
    """Save the classifier if asked to. An error is returned, so that the sheet is still written."""
    if path is None:
        return None
    try:
        with _stage("saving the classifier"):
            classifier.save(path)
    except Exception as error:
        return error
    return None


def _new_columns(classifier: TextClassifier, n_to_label: int | None) -> pd.DataFrame:
    """The columns to add to the sheet, indexed by the rows' positions."""
    columns = classifier.explain().reset_index(drop=True)
    if n_to_label is not None:
        rows = classifier.label_next(n_to_label)["row"].to_numpy()
        columns["label_next"] = pd.Series(range(1, len(rows) + 1), index=rows, dtype=object)
    return columns


def _warn_of_rows_without_words(new_columns: pd.DataFrame, corpus: Corpus) -> None:
    n_rows = np.sum((corpus.label_ids == UNLABELED) & (new_columns["warning"] == NO_KNOWN_WORD))
    if n_rows:
        warn(f"Rows with no word to go by, labeled by the sizes of the classes: {n_rows:,}.")


def _class_sizes(new_columns: pd.DataFrame, corpus: Corpus, classes: list[Label]) -> pd.DataFrame:
    """How many rows of each class had their label given, and how many had it filled in."""
    labels = new_columns["predicted_label"]
    is_filled = corpus.label_ids == UNLABELED
    sizes = {
        "given": labels[~is_filled].value_counts().reindex(classes, fill_value=0),
        "filled in": labels[is_filled].value_counts().reindex(classes, fill_value=0),
    }
    return pd.DataFrame(sizes).rename_axis(None)


def _print_sheet_summary(new_columns: pd.DataFrame, corpus: Corpus, path: str) -> None:
    n_filled = np.sum(corpus.label_ids == UNLABELED)
    n_unsure = np.sum(new_columns["confidence"] < 0.5)
    print(
        f"Filled in {n_filled:,} of {len(corpus):,} rows, {n_unsure:,} of them with a confidence "
        f"under 0.5. Saved to {path}"
    )
    if "label_next" in new_columns:
        print(
            f"The last column numbers {new_columns['label_next'].count():,} rows to label next. "
            "Put their labels beside the given ones, and classify that sheet."
        )


@contextlib.contextmanager
def _stage(name: str) -> Iterator[None]:
    """Report one of the command's own stages, such as reading the file.

    Notes for standard error wait until the stage has ended. Otherwise they would run into the
    status line, and a closed pipe would stop the work.
    """
    notes = io.StringIO()
    try:
        with reporting(shown=None) as on_progress:
            on_progress(name)
            with contextlib.redirect_stderr(notes):
                yield
    finally:
        with contextlib.suppress(BrokenPipeError):
            print(notes.getvalue(), end="", file=sys.stderr)


@contextlib.contextmanager
def _logging_stages(corpus: Corpus) -> Iterator[None]:
    """Print a line as each stage begins, if the input is large and no terminal shows progress."""
    work = corpus.counts.nnz * len(corpus.classes)
    is_large = len(corpus) >= LARGE_INPUT_ROWS or work >= LARGE_INPUT_WORK
    if not is_large or sys.stderr is None or sys.stderr.isatty():
        yield
        return
    handler = logging.StreamHandler(sys.stderr)  # which carries on if it cannot write
    handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", datefmt="%H:%M:%S"))
    earlier_level = STAGE_LOG.level
    STAGE_LOG.addHandler(handler)
    STAGE_LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        STAGE_LOG.setLevel(earlier_level)
        STAGE_LOG.removeHandler(handler)
