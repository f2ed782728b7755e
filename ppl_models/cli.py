"""The `ppl-models` command: a thin layer over the Python API."""

import argparse
import dataclasses
import io
import os
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import CTM, NCTM, MultinomialMixture, SubtopicMixture, check, datasets
from ppl_models.classifier import SemiSupervisedNB
from ppl_models.data import options as data_options
from ppl_models.data.corpus import Corpus
from ppl_models.data.export import write_csv
from ppl_models.data.labels import UNLABELED, spelling_key
from ppl_models.display import pages
from ppl_models.errors import InputError, ModelWarning, warn
from ppl_models.models.base import Model
from ppl_models.results.fit import Fit
from ppl_models.results.topics import TopicFit

DONE, DISAGREE, BAD_INPUT, INCONCLUSIVE, INTERRUPTED = 0, 1, 2, 3, 130

MODELS: dict[str, Callable[[int, int], Model]] = {
    "mixture": lambda topics, subtopics: MultinomialMixture(),
    "subtopic": lambda topics, subtopics: SubtopicMixture(subtopics),
    "ctm": lambda topics, subtopics: CTM(topics),
    "nctm": lambda topics, subtopics: NCTM(topics),
}

INTRODUCTION = """\
Each model is written twice: as a NumPyro program, and as hand-derived Gibbs and EM routines.
  identity   two calculations that must be equal; `gap` may only be rounding
  posterior  Gibbs draws against NUTS draws; `gap` is in Monte Carlo standard errors
A row is ok when its gap is under the limit. r_hat near 1 and ess (effective draws) over 400
show that both samplers ran long enough to tell.
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may lack some of the users' words
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", ModelWarning)
        warnings.showwarning = lambda message, *_, **__: _complain(f"note: {message}")
        try:
            return int(args.run(args))
        except (InputError, OSError) as error:
            _complain(f"error: {error}")
            return BAD_INPUT
        except KeyboardInterrupt:
            _complain("interrupted")
            return INTERRUPTED


def _complain(message: str) -> None:
    message = message.replace("max_memory", "--max-memory")
    print(data_options.with_flags(message), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ppl-models",
        description="Fit probabilistic models of text, and check their samplers.",
        epilog="Exit status: 0 done or agree, 1 disagree, 2 bad input, 3 inconclusive.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    checking = commands.add_parser("check", help="check that Gibbs, EM and NumPyro agree")
    checking.set_defaults(run=_check)
    checking.add_argument("model", nargs="?", choices=MODELS, help="default: all four")
    checking.add_argument("file", nargs="?", help="default: a small built-in corpus")

    fitting = commands.add_parser("fit", help="fit a model to a file, and print what it found")
    fitting.set_defaults(run=_fit)
    fitting.add_argument("model", choices=MODELS)
    fitting.add_argument("file", help="a table, a text file or a folder of text files")
    fitting.add_argument("--out", metavar="FIT.nc", help="save the fit, with its draws")
    fitting.add_argument("--method", choices=["gibbs", "em", "nuts", "svi"], default="gibbs")
    for option in ("chains", "warmup", "draws"):
        fitting.add_argument(f"--{option}", type=int, metavar="N", help="for gibbs and nuts")
    fitting.add_argument(
        "--max-memory", type=float, metavar="BYTES", help="for draws; default: 5e8"
    )
    fitting.add_argument(
        "--learn-priors", action="store_true", help="for ctm and nctm: learn them in warmup"
    )

    classifying = commands.add_parser("classify", help="fill in the missing labels of a file")
    classifying.set_defaults(run=_classify)
    classifying.add_argument("file", help="a table or a folder in which some texts have labels")
    classifying.add_argument(
        "--out",
        required=True,
        metavar="FILLED.csv",
        help="every row and column, plus predicted_label and confidence",
    )
    classifying.add_argument("--catch-all", metavar="LABEL", help='the class for "everything else"')
    data_options.add_to(classifying)

    for command in (checking, fitting):
        command.add_argument("--topics", type=int, metavar="K", help="default: 10")
        command.add_argument("--subtopics", type=int, metavar="K", help="of each label; default: 2")
        command.add_argument(
            "--relevance-by-topic",
            action="store_true",
            help="for nctm: give each topic its own share of noise tags",
        )
        command.add_argument("--report", metavar="OUT.html", help="also write a page with plots")
        command.add_argument("--seed", type=int, default=0)
        data_options.add_to(command)
    return parser


def _read(args: argparse.Namespace) -> Corpus:
    if args.file is None:
        data_options.refuse_without_file(args)
    corpus = datasets.bookmarks() if args.file is None else data_options.read(args.file, args)[1]
    print(data_options.with_flags(str(corpus)), end="\n\n", flush=True)
    return corpus


def _model(name: str, args: argparse.Namespace) -> Model:
    usual = 10 if args.file else 4  # the built-in corpus has four themes
    model = MODELS[name](
        usual if args.topics is None else args.topics,
        2 if args.subtopics is None else args.subtopics,
    )
    for flag, users in (("topics", ("ctm", "nctm")), ("subtopics", ("subtopic",))):
        if vars(args)[flag] is not None and args.model not in (None, *users):
            raise InputError(f"--{flag} is an option of {' and '.join(users)}, not of {name}.")
    if args.relevance_by_topic and isinstance(model, NCTM):
        return dataclasses.replace(model, relevance_by_topic=True)
    if args.relevance_by_topic and args.model is not None:
        raise InputError(f"--relevance-by-topic is an option of nctm, not of {name}.")
    return model


def _check(args: argparse.Namespace) -> int:
    models = [_model(name, args) for name in ([args.model] if args.model else MODELS)]
    if args.report is not None:
        _require_writable(args.report, args.file, "report.html", "--report")
    print(INTRODUCTION)
    corpus, results = _read(args), []
    for model in models:
        result = check(model, corpus, seed=args.seed, progress=sys.stderr.isatty())
        print(result, end="\n\n", flush=True)
        results.append(result)
    if args.report is not None:
        pages.write_verdicts(args.report, results)
        print(f"The report is in {args.report}")
    verdicts = [result.verdict for result in results]
    if "disagree" in verdicts:
        return DISAGREE
    return INCONCLUSIVE if "inconclusive" in verdicts else DONE


def _fit(args: argparse.Namespace) -> int:
    if args.out is not None:
        _require_writable(args.out, args.file, "fit.nc")
    if args.report is not None:
        _require_writable(args.report, args.file, "report.html", "--report")
        if args.out is not None and os.path.realpath(args.out) == os.path.realpath(args.report):
            raise InputError("--out and --report name the same file. Give two names.")
    model, corpus = _model(args.model, args), _read(args)
    options: dict[str, Any] = {
        name: value
        for name in ("chains", "warmup", "draws", "max_memory")
        if (value := vars(args)[name]) is not None
    }
    if args.learn_priors:
        if args.model not in ("ctm", "nctm"):
            raise InputError(f"--learn-priors is an option of ctm and nctm, not of {args.model}.")
        options["learn_priors"] = True
    if args.method == "gibbs" and args.out is None and args.report is None:
        options["keep"] = []  # all that is printed comes from the means
    began = time.perf_counter()
    options |= {"method": args.method, "seed": args.seed, "progress": sys.stderr.isatty()}
    try:
        fit = model.fit(corpus, **options)
    except KeyboardInterrupt as stop:
        if args.out is not None and (finished := getattr(stop, "fit", None)) is not None:
            finished.save(args.out)
            _complain(f"What was finished is saved in {args.out}")
        raise
    print(f"{fit}\n  {time.perf_counter() - began:,.0f} seconds\n")
    print(_findings(fit), flush=True)
    if args.out is not None:
        fit.save(args.out)
        print(f"\nSaved to {args.out}")
    if args.report is not None:
        fit.to_html(args.report)
        print(f"\nThe report is in {args.report}")
    return DONE


def _classify(args: argparse.Namespace) -> int:
    _require_writable(args.out, args.file, "filled.csv")
    if Path(args.out).suffix.lower() != ".csv":
        raise InputError(f"--out {args.out}: the result is CSV. Give a name that ends in .csv.")
    table, corpus = data_options.read(args.file, args)
    print(data_options.with_flags(str(corpus)), end="\n\n", flush=True)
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


def _with_columns(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """Append columns. If a name is taken, all the new ones get the same free number."""
    taken, suffix, number = {spelling_key(name) for name in frame.columns}, "", 1
    while any(name + suffix in taken for name in columns):
        number += 1
        suffix = f"_{number}"
    added = {name + suffix: values for name, values in columns.items()}
    if suffix:
        warn(f"The file's own columns were kept, so the new ones are {' and '.join(added)}.")
    return frame.assign(**added)


def _require_writable(out: str, source: str | None, example: str, flag: str = "--out") -> None:
    """Fail before a long fit, not after it."""
    path = Path(os.path.realpath(os.path.expanduser(out)))
    if not path.parent.is_dir():
        raise InputError(f"{flag} {out}: there is no folder {path.parent}. Create it first.")
    if path.is_dir():
        raise InputError(f"{flag} {out} is a folder. Give a file name, such as {example}.")
    if source is not None and path == Path(os.path.realpath(os.path.expanduser(source))):
        raise InputError(f"{flag} {out} would overwrite the documents. Give another name.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{flag} {out}: the folder {path.parent} cannot be written to.")


def _findings(fit: Fit) -> str:
    """Each topic or label with its top words and tags, and then the noise tags."""
    words, lines = fit.top_words(10), []
    tagged = isinstance(fit, TopicFit) and "topic_tag" in fit.posterior.means
    tags = fit.top_tags(6) if isinstance(fit, TopicFit) and tagged else None
    for name, row in words.iterrows():
        lines.append(f"{words.index.name} {name}: {' '.join(row)}")
        if tags is not None:
            lines.append(f"    tags: {', '.join(tags.loc[name])}")
    if isinstance(fit, TopicFit) and "tag_noise" in fit.posterior.means:
        lines.append(_noise_findings(fit))
    return "\n".join(lines)


def _noise_findings(fit: TopicFit) -> str:
    heading = f"\n{1 - float(fit.mean('relevance')):.0%} of tag uses are noise."
    noise = fit.noise_tags().query("noise_share >= 0.5").head(15)
    if noise.empty:
        return f"{heading} No tag is noise in half of its uses or more."
    listed = ", ".join(f"{tag} ({share:.0%} of {n:,})" for tag, n, share in noise.to_numpy())
    wrapped = textwrap.fill(listed, 96, initial_indent="  ", subsequent_indent="  ")
    return f"{heading} Tags that are mostly noise, the surest first:\n{wrapped}"
