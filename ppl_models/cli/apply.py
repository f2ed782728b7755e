"""`ppl-models apply`: labels, topics or tags for new rows, from a saved classifier or fit."""

import argparse
import contextlib
import warnings

import numpy as np
import pandas as pd
from tqdm import tqdm

from ppl_models.classifier.explaining import NO_KNOWN_WORD
from ppl_models.classifier.text import TextClassifier
from ppl_models.cli.output import DONE
from ppl_models.cli.reading import table_from
from ppl_models.cli.sheet import require_sheet, write_sheet
from ppl_models.data.corpus import Corpus, copy_with
from ppl_models.data.labels import spelling_key
from ppl_models.data.metadata import checked_date_formats, with_gaps_and_dates
from ppl_models.data.reading import texts_of
from ppl_models.data.tables import Table
from ppl_models.data.tokenizing import Tokenizing
from ppl_models.data.validation import is_integer
from ppl_models.errors import InputError, ModelWarning, warn
from ppl_models.files import is_same_file
from ppl_models.loading import load
from ppl_models.results.mixtures import MixtureFit
from ppl_models.results.topics import TopicFit

BATCH = 5000  # rows at a time, so that only the table itself grows with the file
MAX_TOPIC_COLUMNS = 100  # with more topics than this, the sheet has no column for each

Predictor = TextClassifier | MixtureFit | TopicFit


def run(args: argparse.Namespace) -> int:
    """Read the file as the training file was read, and write it with the model's predictions."""
    require_sheet(args)
    if is_same_file(args.model, args.out):
        raise InputError(f"--out {args.out} would overwrite the model. Give another name.")
    model = load(args.model)
    if not isinstance(model, Predictor):
        raise InputError(f"{args.model} is a fit of a model that makes no predictions.")

    tokenizing = _tokenizing_of(model)
    table, text_columns = _table_and_text_columns(args, list(tokenizing.text_columns))
    missing_marks = [*tokenizing.missing, *(args.missing or ())]
    texts = texts_of(table, text_columns, missing_marks).tolist()
    if not texts:
        raise InputError(f"{table.origin} has no rows.")

    date_formats = dict(tokenizing.dates) | dict(args.dates or ())
    metadata = _columns_of_formula(model, table, missing_marks, date_formats)

    starts = tqdm(range(0, len(texts), BATCH), "Applying", unit="batch", leave=False, disable=None)
    batches = []
    for start in starts:
        rows = slice(start, start + BATCH)
        batches.append(_new_columns(model, texts[rows], metadata.iloc[rows]))
    write_sheet(table.frame, pd.concat(batches, ignore_index=True), args.out)
    print(f"Filled in {len(texts):,} rows, from the columns {text_columns}. Saved to {args.out}")
    return DONE


def _tokenizing_of(model: Predictor) -> Tokenizing:
    """How the training file was read, or the defaults for a model of counts or tokens."""
    if isinstance(model, TextClassifier):
        return model.tokenizing or Tokenizing()
    return model.posterior.tokenizing or Tokenizing()


def _table_and_text_columns(
    args: argparse.Namespace, training_columns: list[object]
) -> tuple[Table, list[object]]:
    """The new file's table, and its columns of text: those of training, unless --text names others.

    `training_columns` is empty for a model that was fitted to a list, or saved in format 1 or 2.
    """
    if args.text or training_columns in ([], ["text"]):
        return table_from(args.file, args), args.text or ["text"]

    # Numbered columns are not looked for in a header, where a cell "1" would pass for a name.
    needs_no_header = all(map(is_integer, training_columns)) and not args.no_header
    if not needs_no_header:
        with contextlib.suppress(InputError):  # reading it again, below, tells what is wrong
            table = table_from(args.file, args, training_columns)
            if _has_columns(table, training_columns):
                return table, training_columns

    # The training columns are not there, so fall back on the column "text" or the only column.
    table = table_from(args.file, args)
    file_columns = list(table.frame.columns)
    problem = (
        f"{args.model} was fitted to the columns {training_columns}, but {table.origin} has "
        f"{file_columns!r:.300}."
    )
    if needs_no_header:
        advice = "If its first row is a document, pass --no-header. Otherwise use --text."
    else:
        advice = "Name the right ones with --text."
    has_one_unnamed_column = file_columns == [0]
    if not _has_columns(table, ["text"]) and not has_one_unnamed_column:
        raise InputError(f"{problem} {advice}")
    if len(training_columns) > 1 or len(file_columns) > 1:
        warn(f"{problem} Only one column was read, which may make the results worse. {advice}")
    return table, ["text"]


def _columns_of_formula(
    model: Predictor, table: Table, missing_marks: list[str], date_formats: dict[str | int, str]
) -> pd.DataFrame:
    """The new file's columns that a fit's formula needs, if it has one.

    They are checked here as a whole, so that a bad cell in a late row wastes no work.
    """
    design = model.posterior.design if isinstance(model, TopicFit) else None
    frame = table.frame.reset_index(drop=True)
    if design is None:
        return frame[[]]
    # Training may have had other columns of dates, which this file need not have.
    needed = set(map(spelling_key, design.variables))
    formats = {name: form for name, form in date_formats.items() if spelling_key(name) in needed}
    try:
        frame = with_gaps_and_dates(frame, missing_marks, checked_date_formats(formats))
        design.values(frame)
    except InputError as error:
        raise InputError(
            f"{table.origin} does not suit the fit's formula {design.formula!r}: ", *error.args
        ) from None
    return frame


def _has_columns(table: Table, names: list[object]) -> bool:
    return set(map(spelling_key, names)) <= set(map(spelling_key, table.frame.columns))


def _new_columns(model: Predictor, texts: list[str], metadata: pd.DataFrame) -> pd.DataFrame:
    """The columns to add to the sheet, for one batch of texts and their metadata."""
    if isinstance(model, TextClassifier):
        return model.explain(texts)
    # Matching warns if it knows no word of the batch, but the sheet marks each such row.
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        corpus = copy_with(model.posterior.match(texts), other_columns=metadata)
    if isinstance(model, MixtureFit):
        columns = _label_columns(model, corpus)
    else:
        columns = _topic_columns(model, corpus)
    return columns.assign(warning=np.where(corpus.lengths == 0, NO_KNOWN_WORD, ""))


def _label_columns(fit: MixtureFit, corpus: Corpus) -> pd.DataFrame:
    """Each document's most probable label, its probability, and the next most probable label."""
    probabilities = fit.predict_proba(corpus)
    labels = probabilities.columns.to_numpy()
    ranked_labels = labels[np.argsort(-probabilities.to_numpy(), kind="stable")]
    return pd.DataFrame(
        {
            "predicted_label": ranked_labels[:, 0],
            "confidence": probabilities.max(axis=1),
            "runner_up": ranked_labels[:, 1] if len(labels) > 1 else None,
        }
    )


def _topic_columns(fit: TopicFit, corpus: Corpus) -> pd.DataFrame:
    """Each document's main topic, any suggested tags, and its share of every topic."""
    shares = fit.transform(corpus)
    topic_words = fit.top_words(5).agg(", ".join, axis=1)
    main_topic = shares.to_numpy().argmax(1)
    columns = pd.DataFrame(
        {
            "main_topic": topic_words.index[main_topic],
            "main_share": shares.max(axis=1),
            "topic_words": topic_words.to_numpy()[main_topic],
        }
    )
    if "topic_tag" in fit.posterior.means:
        tags_by_document = fit.suggest_tags(corpus)["tag"].to_numpy().reshape(len(corpus), -1)
        columns["suggested_tags"] = ["; ".join(tags) for tags in tags_by_document]
    if len(topic_words) <= MAX_TOPIC_COLUMNS:
        columns = columns.join(shares.add_prefix("topic "))
    return columns
