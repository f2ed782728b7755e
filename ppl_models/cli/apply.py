"""`ppl-models apply`: labels, topics or tags for new rows, from a saved classifier or fit."""

import argparse
import contextlib
import functools
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from tqdm import tqdm

from ppl_models.classifier.explaining import NO_WORD
from ppl_models.classifier.text import TextClassifier
from ppl_models.cli.output import DONE
from ppl_models.cli.reading import table_of
from ppl_models.cli.sheet import require_sheet, write_sheet
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import spelling_key
from ppl_models.data.reading import texts_of
from ppl_models.data.tables import Table
from ppl_models.data.tokenizing import Tokenizing
from ppl_models.data.validation import is_integer
from ppl_models.errors import InputError, warn
from ppl_models.files import is_same_file
from ppl_models.loading import load
from ppl_models.results.fit import Fit
from ppl_models.results.mixtures import MixtureFit
from ppl_models.results.topics import TopicFit

BATCH = 5000  # rows, so that only the table itself grows with the file
MOST_TOPIC_COLUMNS = 100


def run(args: argparse.Namespace) -> int:
    require_sheet(args)
    if is_same_file(args.model, args.out):
        raise InputError(f"--out {args.out} would overwrite the model. Give another name.")
    saved = load(args.model)
    describe = _describer(saved, args.model)
    rules = saved.tokenizing if isinstance(saved, TextClassifier) else saved.posterior.tokenizing
    rules = rules or Tokenizing()  # a model that was fitted to counts or tokens has none
    table, columns = _table_and_text_columns(args, list(rules.text_columns))
    texts = texts_of(table, columns, [*rules.missing, *(args.missing or ())]).tolist()
    if not texts:
        raise InputError(f"{table.origin} has no rows.")
    starts = tqdm(range(0, len(texts), BATCH), "Applying", unit="batch", leave=False, disable=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The fit knows none")  # such rows are marked
        parts = [describe(texts[first : first + BATCH]) for first in starts]
    write_sheet(table.frame, pd.concat(parts, ignore_index=True), args.out)
    print(f"Filled in {len(texts):,} rows, from the columns {columns}. Saved to {args.out}")
    return DONE


def _table_and_text_columns(
    args: argparse.Namespace, trained: list[object]
) -> tuple[Table, list[object]]:
    """The new file's table and its columns of text: those of training, unless --text names others.

    Formats 1 and 2 did not record them, and neither does a model that was fitted to a list.
    """
    if args.text or trained in ([], ["text"]):
        return table_of(args.file, args), args.text or ["text"]
    numbered = all(map(is_integer, trained))
    # Numbers are not looked for in a header, where a cell "1" of data would pass for a name.
    needs_no_header = numbered and not args.no_header
    if not needs_no_header:
        with contextlib.suppress(InputError):  # reading it again, below, tells what is wrong
            table = table_of(args.file, args, trained)
            if _has_columns(table, trained):
                return table, trained

    table = table_of(args.file, args)
    found = list(table.frame.columns)
    problem = f"{args.model} was fitted to the columns {trained}, but {table.origin} has "
    problem += f"{found!r:.300}."
    advice = "Name the right ones with --text."
    if needs_no_header:
        advice = "If its first row is a document, pass --no-header. Otherwise use --text."
    if not _has_columns(table, ["text"]) and found != [0]:
        raise InputError(f"{problem} {advice}")
    if len(trained) > 1 or len(found) > 1:
        warn(f"{problem} Only one column was read, which may make the results worse. {advice}")
    return table, ["text"]


def _has_columns(table: Table, names: list[object]) -> bool:
    return set(map(spelling_key, names)) <= set(map(spelling_key, table.frame.columns))


def _describer(saved: object, path: str) -> Callable[[list[str]], pd.DataFrame]:
    if isinstance(saved, TextClassifier):
        return saved.explain
    if not isinstance(saved, MixtureFit | TopicFit):
        raise InputError(f"{path} is a fit of a model that makes no predictions.")
    return functools.partial(_by_fit, saved)


def _by_fit(fit: Fit, texts: list[str]) -> pd.DataFrame:
    corpus = fit.posterior.match(texts)
    found = _labels(fit, corpus) if isinstance(fit, MixtureFit) else _topics(fit, corpus)
    return found.assign(warning=np.where(corpus.lengths == 0, NO_WORD, ""))


def _labels(fit: MixtureFit, corpus: Corpus) -> pd.DataFrame:
    odds = fit.predict_proba(corpus)
    order = odds.columns.to_numpy()[np.argsort(-odds.to_numpy(), kind="stable")]
    found = pd.DataFrame({"predicted_label": order[:, 0], "confidence": odds.max(axis=1)})
    return found.assign(runner_up=order[:, 1] if order.shape[1] > 1 else None)


def _topics(fit: Fit, corpus: Corpus) -> pd.DataFrame:
    assert isinstance(fit, TopicFit)
    shares, words = fit.transform(corpus), fit.top_words(5).agg(", ".join, axis=1)
    main = shares.to_numpy().argmax(1)
    found = pd.DataFrame(
        {
            "main_topic": words.index[main],
            "main_share": shares.max(axis=1),
            "topic_words": words.to_numpy()[main],
        }
    )
    if "topic_tag" in fit.posterior.means:
        tags = fit.suggest_tags(corpus)["tag"].to_numpy().reshape(len(corpus), -1)
        found["suggested_tags"] = ["; ".join(row) for row in tags]
    return found.join(shares.add_prefix("topic ")) if len(words) <= MOST_TOPIC_COLUMNS else found
