"""Every command's options. Nothing slow is imported here, so that --help answers at once."""

import argparse
from typing import Any

TOPIC_MODELS = ("lda", "ctm", "nctm")
MODELS = ("mixture", "subtopic", *TOPIC_MODELS)
# `check` with no model checks these. LDA is left out, since it runs the same kernels as CTM.
CHECKED_BY_DEFAULT = ("mixture", "subtopic", "ctm", "nctm")

# The default limits on rare and common words and tags, each under the number of documents from
# which it applies. A smaller file is not pruned, since even a word that is used once may matter.
Pruning = dict[int, dict[str, float]]
USUAL_PRUNING: Pruning = {
    500: {"min_df": 2, "max_df": 0.5, "min_tag_df": 2},
    5000: {"min_df": 5, "max_df": 0.25, "min_tag_df": 5},
}
CLASSIFIER_PRUNING: Pruning = {500: {"min_df": 2}}  # more pruning would cost accuracy

# A few long documents are a large corpus too. So `fit` and `check` also prune from these numbers of
# tokens and documents on. Long documents share many words, and only the commonest are dropped.
PRUNING_BY_TOKENS: dict[tuple[int, int], dict[str, float]] = {
    (50_000, 20): {"min_df": 2, "max_df": 0.75},
    (500_000, 100): {"min_df": 5, "max_df": 0.75},
}


def _documents_or_share(text: str) -> float:
    """Parse a limit, in which an integer counts documents and a float is a share of them."""
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of documents such as 5, or a share such as 0.5"
        ) from None


def _column_and_format(text: str) -> tuple[str, str]:
    column, equals, form = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a column and its format, such as sent=day-first"
        )
    return column, form


def _pruning_limit(help_text: str) -> dict[str, Any]:
    """The settings of an option that takes a number or a share of documents."""
    return {"type": _documents_or_share, "metavar": "N", "help": help_text}


def _switch(help_text: str) -> dict[str, Any]:
    """The settings of an option with no value. Like any other, it is None when it is not given."""
    return {"action": "store_true", "default": None, "help": help_text}


# The options that say how to read a file, each with its settings for `add_argument`.
READING: dict[str, dict[str, Any]] = {
    "text": {"action": "append", "metavar": "COLUMN", "help": "default: text; repeat to join"},
    "labels": {"metavar": "COLUMN", "help": 'default: label, if there is one; "" for none'},
    "tags": {"metavar": "COLUMN", "help": 'default: tags, if there is one; "" for none'},
    "id": {"metavar": "COLUMN", "help": 'default: id, if there is one; "" for none'},
    "encoding": {"metavar": "NAME", "help": "default: UTF-8, UTF-16, cp1252 or cp932, as detected"},
    "no_header": _switch("the first row is a document; columns go by number, from 0"),
    "sheet": {"metavar": "NAME", "help": "of a workbook (default: the one with the text column)"},
    "missing": {
        "action": "append",
        "metavar": "MARK",
        "help": 'a cell that means empty, such as NA; may be repeated ("" for none)',
    },
    "dates": {
        "action": "append",
        "type": _column_and_format,
        "metavar": "COLUMN=FORMAT",
        "help": "day-first, month-first, year-first, unix, unix-ms, excel, or one like %%b-%%y",
    },
    "tag_separator": {"metavar": "MARK", "help": "between the tags of a cell (default: detected)"},
    "language": {"choices": ["en", "ja"], "help": "ja segments Japanese"},
    "stop_words": {
        "metavar": "WHICH",
        "help": "a language's function words (default: english), scikit-learn, none, or a file",
    },
    "vocabulary": {
        "metavar": "FILE",
        "help": "the words to use, one a line, with no usual pruning or stop words",
    },
    "phrases": _switch("join neighbors such as machine learning"),
    "strip_html": _switch("keep only what a browser would show"),
    "fix_text": _switch("mend wrong encodings, escapes, and words broken at the ends of lines"),
    "strip_links": _switch("drop links, e-mail addresses and @names"),
    "digits": _switch("keep digits, as in CO2"),
    "stem": {"metavar": "LANGUAGE", "help": "count the forms of a word as one: english, french..."},
    "passages": {
        "type": int,
        "metavar": "N",
        "help": "split long texts at sentence ends, into passages of about N words, such as 200",
    },
    "unlabeled": {
        "action": "append",
        "metavar": "LABEL",
        "help": 'a label that means unlabeled; may be repeated (default: -1; "" for none)',
    },
    "min_df": _pruning_limit("drop words that are in fewer documents than this number or share"),
    "max_df": _pruning_limit("drop words that are in more documents than this number or share"),
    "min_tag_df": _pruning_limit("drop tags that are on fewer documents than this number or share"),
}

# The arguments of the Python API whose flags have another name.
_FLAG_NAMES = {"n_topics": "topics", "n_subtopics": "subtopics", "n_clusters": "clusters"}

# The arguments of the Python API that have a flag, by which the command's messages then name them.
WITH_FLAGS = {
    *READING,
    *_FLAG_NAMES,
    "method",
    "seed",
    "chains",
    "warmup",
    "draws",
    "max_memory",
    "checkpoint",
    "checkpoint_every",
    "prevalence",
    "keywords",
    "cluster",
}


def flag(name: str) -> str:
    """The flag for an argument of the Python API, such as "--min-df" for "min_df"."""
    return "--" + _FLAG_NAMES.get(name, name).replace("_", "-")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The values of these options, without the options that are None."""
    values = {name: getattr(args, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def add_reading(command: argparse.ArgumentParser, for_classifier: bool = False) -> None:
    """Add the options that say how to read a file, and the command's default limits on words."""
    group = command.add_argument_group("reading the file")
    if for_classifier:
        # Its sheet has a label for each row of the file, so the rows are never split.
        command.set_defaults(pruning=CLASSIFIER_PRUNING, pruning_by_tokens={}, passages=None)
    else:
        command.set_defaults(pruning=USUAL_PRUNING, pruning_by_tokens=PRUNING_BY_TOKENS)
        group.description = (
            "Rare and common words are dropped by default, as below. The same is done for a file "
            "of a few very long documents."
        )
    for name, settings in READING.items():
        if name == "passages" and for_classifier:
            continue
        help_text = settings["help"] + _describe_default_limit(name, command.get_default("pruning"))
        if name == "stop_words" and for_classifier:
            help_text = "a language, none, or a file (default: english or none, by the labels)"
        group.add_argument(flag(name), **(settings | {"help": help_text}))


def _describe_default_limit(name: str, pruning: Pruning) -> str:
    """The end of an option's help, such as " (default: 2 from 500 documents on)", or nothing."""
    defaults = [
        f"{limits[name]} from {n_docs:,}" for n_docs, limits in pruning.items() if name in limits
    ]
    if not defaults:
        return ""
    return f" (default: {', '.join(defaults)} documents on)"


def _add_model_options(command: argparse.ArgumentParser) -> None:
    """Add the options that `check` and `fit` share."""
    command.add_argument(
        "--topics",
        type=int,
        metavar="K",
        help="default: 10, or 4 with no file; at least one for each name in --keywords",
    )
    command.add_argument(
        "--prevalence",
        metavar="FORMULA",
        help='let topic shares depend on columns, as in "party + bs(year, df=5)"',
    )
    command.add_argument(
        "--keywords",
        metavar="FILE",
        help='seed topics, from JSON or from lines such as "baking: flour, oven"',
    )
    command.add_argument("--subtopics", type=int, metavar="K", help="of each label; default: 2")
    command.add_argument("--clusters", type=int, metavar="K", help="for mixture: read no labels")
    command.add_argument(
        "--relevance-by-topic", **_switch("for nctm: give each topic its own share of noise tags")
    )
    command.add_argument("--report", metavar="OUT.html", help="also write a page with plots")
    command.add_argument("--seed", type=int, default=0)


def _add_check_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", nargs="?", choices=MODELS, help="default: all but lda")
    command.add_argument("file", nargs="?", help="default: a small built-in corpus")
    command.add_argument(
        "--sweep",
        choices=["auto", "sequential", "sparse", "parallel", "textbook"],
        default="auto",
        help="the kernel to check; default: the one that fit runs",
    )
    command.add_argument(
        "--details",
        action="store_true",
        help="print a table of every test, as is always done for a model that you name",
    )
    _add_model_options(command)
    add_reading(command)


def _add_fit_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "model", choices=MODELS, help="lda finds topics in texts; ctm and nctm also model tags"
    )
    command.add_argument("file", help="a table, a text file or a folder of text files")
    command.add_argument("--out", metavar="FIT.nc", help="save the fit, with its draws")
    command.add_argument("--no-draws", action="store_true", help="save a small file, without them")
    command.add_argument(
        "--tables", metavar="OUT.xlsx", help="write topics and documents as tables"
    )
    command.add_argument(
        "--checkpoint", metavar="RUN.nc", help="for gibbs: save as it goes, and carry on from there"
    )
    command.add_argument("--checkpoint-every", type=float, metavar="SECONDS", help="default: 120")
    command.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="compare topics by group, date or number; may be repeated",
    )
    command.add_argument(
        "--cluster",
        metavar="COLUMN",
        help="for intervals: what dependent rows share, such as an author (default for passages: "
        "their document)",
    )
    command.add_argument("--method", choices=["gibbs", "em", "nuts", "svi"], default="gibbs")
    for option in ("chains", "warmup"):
        command.add_argument(f"--{option}", type=int, metavar="N", help="for gibbs and nuts")
    command.add_argument("--draws", type=int, metavar="N", help="for gibbs, nuts and svi")
    command.add_argument(
        "--max-memory", type=float, metavar="BYTES", help="for draws; default: 5e8"
    )
    command.add_argument("--learn-priors", **_switch("for topic models: learn them in warmup"))
    _add_model_options(command)
    add_reading(command)


def _add_classify_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", help="a table or a folder in which some texts have labels")
    _add_sheet_option(command)
    command.add_argument("--catch-all", metavar="LABEL", help='the class for "everything else"')
    command.add_argument(
        "--keywords",
        metavar="FILE",
        help='words that suggest each class, from JSON or from lines such as "billing: invoice"',
    )
    command.add_argument("--save", metavar="MODEL.nc", help="keep the classifier, for apply")
    command.add_argument("--label-next", type=int, metavar="N", help="number N rows to label next")
    add_reading(command, for_classifier=True)


def _add_apply_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL.nc", help="from classify --save, or fit --out")
    command.add_argument("file", help="a table, a text file or a folder of text files")
    _add_sheet_option(command)
    # The model remembers these from training, so their help differs from the other commands'.
    remembered = {
        "text": "default: the columns that the model was fitted to; repeat to join",
        "missing": "a cell that means empty, besides those that did in training; may be repeated",
        "dates": "the format of a formula's column of dates, if it is not as in training",
    }
    for name, help_text in remembered.items():
        settings: dict[str, Any] = {**READING[name], "help": help_text}
        command.add_argument(flag(name), **settings)
    for name in "encoding", "no_header", "sheet":
        command.add_argument(flag(name), **READING[name])


def _add_sheet_option(command: argparse.ArgumentParser) -> None:
    help_text = "every row and column, and then what was found for each row"
    command.add_argument("--out", required=True, metavar="FILLED.csv", help=help_text)


def parser() -> argparse.ArgumentParser:
    """The parser of the whole command line. `args.command` names the module that is to run."""
    program = argparse.ArgumentParser(
        prog="ppl-models",
        description="Fit probabilistic models of text, and check their samplers.",
        epilog="Exit status: 0 done or agree, 1 disagree, 2 bad input, 3 inconclusive, 130 Ctrl-C.",
    )
    commands = program.add_subparsers(required=True, metavar="COMMAND")
    for name, add_options, summary in (
        ("check", _add_check_options, "check that Gibbs, EM and NumPyro agree"),
        ("fit", _add_fit_options, "fit a model to a file, and print what it found"),
        ("classify", _add_classify_options, "fill in the missing labels of a file"),
        (
            "apply",
            _add_apply_options,
            "give new rows their labels, topics or tags, from a saved model",
        ),
    ):
        command = commands.add_parser(name, help=summary)
        command.set_defaults(command=name)
        add_options(command)
        command.add_argument(
            "--no-cache", action="store_true", help="do not keep compiled code between runs"
        )
    return program
