"""`ppl-models classify`: fill in the missing labels of a file."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from ppl_models.classifier import SemiSupervisedNB
from ppl_models.cli.output import DONE, require_writable
from ppl_models.cli.reading import read, show
from ppl_models.data.corpus import Corpus
from ppl_models.data.export import write_csv
from ppl_models.data.labels import UNLABELED, spelling_key
from ppl_models.errors import InputError, warn


def run(args: argparse.Namespace) -> int:
    require_writable("--out", args.out, args.file, "filled.csv")
    if Path(args.out).suffix.lower() != ".csv":
        raise InputError(f"--out {args.out}: the result is CSV. Give a name that ends in .csv.")
    table, corpus = read(args.file, args)
    show(corpus)
    if len(corpus.classes) < 2:
        raise InputError(
            f"{args.file} needs labeled rows of at least two classes, and has "
            f"{list(corpus.classes) or 'none'}. Label some, or name their column with --labels. "
            f"Its columns are {list(table.frame.columns)}."
        )
    model = SemiSupervisedNB(_class_number(args.catch_all, corpus))
    # Not `predict_proba`: EM has counted these rows, so each would vouch for its own first guess.
    held_out = model.fit_held_out(corpus.counts, corpus.label_ids)
    probability = np.exp(held_out(np.ones(len(corpus), bool)))
    missing = corpus.label_ids == UNLABELED
    chosen = np.where(missing, probability.argmax(axis=1), corpus.label_ids)
    confidence = np.where(missing, probability.max(axis=1), 1).round(4)
    if wordless := np.sum(missing & (np.diff(corpus.counts.indptr) == 0)):
        warn(f"Rows with no word to go by, labeled by the sizes of the classes: {wordless:,}.")
    labels = [corpus.classes[number] for number in chosen]
    write_csv(_with_columns(table.frame, predicted_label=labels, confidence=confidence), args.out)

    summary = {
        name: np.bincount(chosen[rows], minlength=len(corpus.classes))
        for name, rows in (("given", ~missing), ("filled in", missing))
    }
    print(pd.DataFrame(summary, corpus.classes).to_string())
    print(
        f"\nFilled in {missing.sum():,} of {len(corpus):,} rows, "
        f"{np.sum(confidence < 0.5):,} of them with a confidence under 0.5. Saved to {args.out}"
    )
    return DONE


def _class_number(label: str | None, corpus: Corpus) -> int | None:
    if label is None:
        return None
    keys = [spelling_key(name) for name in corpus.classes]
    if spelling_key(label) not in keys:
        raise InputError(f"--catch-all {label} is not among the labels {list(corpus.classes)}.")
    return keys.index(spelling_key(label))


def _with_columns(frame: pd.DataFrame, **columns: object) -> pd.DataFrame:
    """Append columns. If a name is taken, all the new ones get the same free number."""
    taken, suffix, number = {spelling_key(name) for name in frame.columns}, "", 1
    while any(name + suffix in taken for name in columns):
        number += 1
        suffix = f"_{number}"
    added = {name + suffix: values for name, values in columns.items()}
    if suffix:
        warn(f"The file's own columns were kept, so the new ones are {' and '.join(added)}.")
    return frame.assign(**added)
