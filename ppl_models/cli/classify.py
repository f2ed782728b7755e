"""`ppl-models classify`: fill in the missing labels of a file."""

import argparse
import textwrap

import numpy as np
import pandas as pd

from ppl_models.arguments import whole_number
from ppl_models.classifier.explaining import NO_WORD
from ppl_models.classifier.text import TextClassifier
from ppl_models.cli.output import DONE, require_writable
from ppl_models.cli.reading import read, show
from ppl_models.cli.sheet import require_sheet, write_sheet
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import UNLABELED, Label, spelling_key
from ppl_models.errors import InputError, warn
from ppl_models.files import is_same_file


def run(args: argparse.Namespace) -> int:
    _require_outputs(args)
    table, corpus = read(args.file, args)
    show(corpus)
    if len(corpus.classes) < 2:
        raise InputError(
            f"{args.file} needs labeled rows of at least two classes, and has "
            f"{list(corpus.classes) or 'none'}. Label some, or name their column with --labels. "
            f"Its columns are {list(table.frame.columns)}."
        )
    classifier = TextClassifier(_class_named(args.catch_all, corpus)).fit(corpus)
    found, missing = classifier.explain().reset_index(drop=True), corpus.label_ids == UNLABELED
    if wordless := np.sum(missing & (found["warning"] == NO_WORD)):
        warn(f"Rows with no word to go by, labeled by the sizes of the classes: {wordless:,}.")
    if args.label_next is not None:
        rows = classifier.label_next(args.label_next)["row"].to_numpy()
        found["label_next"] = pd.Series(range(1, len(rows) + 1), rows, object)

    sizes = {
        name: found["predicted_label"][rows].value_counts().reindex(corpus.classes, fill_value=0)
        for name, rows in (("given", ~missing), ("filled in", missing))
    }
    print(pd.DataFrame(sizes).rename_axis(None).to_string(), end="\n\n")
    print(textwrap.fill(str(classifier.estimated_accuracy), 96))
    write_sheet(table.frame, found, args.out)
    print(
        f"Filled in {missing.sum():,} of {len(corpus):,} rows, "
        f"{np.sum(found['confidence'] < 0.5):,} of them with a confidence under 0.5. "
        f"Saved to {args.out}"
    )
    if args.label_next is not None:
        print(
            f"The last column numbers {found['label_next'].count():,} rows to label next. Put "
            "their labels beside the given ones, and classify that sheet."
        )
    if args.save is not None:
        classifier.save(args.save)
        print(f"The classifier is in {args.save}, for ppl-models apply")
    return DONE


def _require_outputs(args: argparse.Namespace) -> None:
    require_sheet(args)
    require_writable("--save", args.save, args.file, "model.nc")
    if args.save is not None and is_same_file(args.save, args.out):
        raise InputError("--out and --save name the same file. Give two names.")
    if args.label_next is not None:
        whole_number("--label-next", args.label_next)


def _class_named(label: str | None, corpus: Corpus) -> Label | None:
    if label is None:
        return None
    classes = {spelling_key(name): name for name in corpus.classes}
    if spelling_key(label) not in classes:
        raise InputError(f"--catch-all {label} is not among the labels {list(corpus.classes)}.")
    return classes[spelling_key(label)]
