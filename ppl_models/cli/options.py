"""Every command's options. Nothing slow is imported here, so that --help answers at once."""

import argparse
from typing import Any

MODELS = ("mixture", "subtopic", "ctm", "nctm")

# From this many documents on. In a smaller file even a word that is used once may matter.
Pruning = dict[int, dict[str, float]]
USUAL_PRUNING: Pruning = {
    500: {"min_df": 2, "max_df": 0.5, "min_tag_df": 2},
    5000: {"min_df": 5, "max_df": 0.25, "min_tag_df": 5},
}
CLASSIFIER_PRUNING: Pruning = {500: {"min_df": 2}}  # more than this costs accuracy


def _documents_or_share(text: str) -> float:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of documents such as 5, or a share such as 0.5"
        ) from None


def _pruning(what: str) -> dict[str, Any]:
    text = f"drop {what} documents than this number or share"
    return {"type": _documents_or_share, "metavar": "N", "help": text}


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "default": None, "help": text}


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
    "tag_separator": {"metavar": "MARK", "help": "between the tags of a cell (default: detected)"},
    "language": {"choices": ["en", "ja"], "help": "ja segments Japanese"},
    "stop_words": {"metavar": "WHICH", "help": "english (the default), french..., none, or a file"},
    "vocabulary": {
        "metavar": "FILE",
        "help": "the words to use, one a line, with no usual pruning",
    },
    "phrases": _switch("join neighbors such as machine learning"),
    "strip_html": _switch("keep only what a browser would show"),
    "digits": _switch("keep digits, as in CO2"),
    "unlabeled": {
        "action": "append",
        "metavar": "LABEL",
        "help": 'a label that means unlabeled; may be repeated (default: -1; "" for none)',
    },
    "min_df": _pruning("words that are in fewer"),
    "max_df": _pruning("words that are in more"),
    "min_tag_df": _pruning("tags that are on fewer"),
}
_RENAMED = {"n_topics": "topics", "n_subtopics": "subtopics", "n_clusters": "clusters"}
WITH_FLAGS = {*READING, *_RENAMED, "method", "seed", "chains", "warmup", "draws", "max_memory"}
WITH_FLAGS |= {"checkpoint", "checkpoint_every"}


def flag(name: str) -> str:
    return "--" + _RENAMED.get(name, name).replace("_", "-")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the options that have a value."""
    return {name: vars(args)[name] for name in names if vars(args)[name] is not None}


def add_reading(command: argparse.ArgumentParser, pruning: Pruning = USUAL_PRUNING) -> None:
    group = command.add_argument_group("reading the file")
    command.set_defaults(pruning=pruning)
    for name, settings in READING.items():
        usual = ", ".join(f"{to[name]} from {size:,}" for size, to in pruning.items() if name in to)
        text = settings["help"] + f" (default: {usual} documents on)" * bool(usual)
        group.add_argument(flag(name), **settings | {"help": text})


def _add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("--topics", type=int, metavar="K", help="default: 10")
    command.add_argument("--subtopics", type=int, metavar="K", help="of each label; default: 2")
    command.add_argument("--clusters", type=int, metavar="K", help="for mixture: read no labels")
    command.add_argument(
        "--relevance-by-topic",
        action="store_true",
        default=None,
        help="for nctm: give each topic its own share of noise tags",
    )
    command.add_argument("--report", metavar="OUT.html", help="also write a page with plots")
    command.add_argument("--seed", type=int, default=0)


def _of_check(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", nargs="?", choices=MODELS, help="default: all four")
    command.add_argument("file", nargs="?", help="default: a small built-in corpus")
    command.add_argument(
        "--sweep",
        choices=["auto", "sequential", "sparse", "parallel", "textbook"],
        default="auto",
        help="the kernel to check; default: the one that fit runs",
    )
    _add_model(command)
    add_reading(command)


def _of_fit(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", choices=MODELS)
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
    command.add_argument("--by", metavar="COLUMN", help="compare topics by group, date or number")
    command.add_argument("--method", choices=["gibbs", "em", "nuts", "svi"], default="gibbs")
    for option in ("chains", "warmup", "draws"):
        command.add_argument(f"--{option}", type=int, metavar="N", help="for gibbs and nuts")
    command.add_argument(
        "--max-memory", type=float, metavar="BYTES", help="for draws; default: 5e8"
    )
    command.add_argument(
        "--learn-priors",
        action="store_true",
        default=None,
        help="for ctm and nctm: learn them in warmup",
    )
    _add_model(command)
    add_reading(command)


def _of_classify(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", help="a table or a folder in which some texts have labels")
    _add_sheet(command)
    command.add_argument("--catch-all", metavar="LABEL", help='the class for "everything else"')
    command.add_argument("--save", metavar="MODEL.nc", help="keep the classifier, for apply")
    command.add_argument("--label-next", type=int, metavar="N", help="number N rows to label next")
    add_reading(command, CLASSIFIER_PRUNING)


def _of_apply(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL.nc", help="from classify --save, or fit --out")
    command.add_argument("file", help="a table, a text file or a folder of text files")
    _add_sheet(command)
    remembered = {
        "text": "default: the columns that the model was fitted to; repeat to join",
        "missing": "a cell that means empty, besides those that did in training; may be repeated",
    }
    for name, help_text in remembered.items():
        settings: dict[str, Any] = {**READING[name], "help": help_text}
        command.add_argument(flag(name), **settings)
    for name in "encoding", "no_header", "sheet":
        command.add_argument(flag(name), **READING[name])


def _add_sheet(command: argparse.ArgumentParser) -> None:
    text = "every row and column, and then what was found for each row"
    command.add_argument("--out", required=True, metavar="FILLED.csv", help=text)


def parser() -> argparse.ArgumentParser:
    """It sets `command` to the name of the module that runs the command."""
    whole = argparse.ArgumentParser(
        prog="ppl-models",
        description="Fit probabilistic models of text, and check their samplers.",
        epilog="Exit status: 0 done or agree, 1 disagree, 2 bad input, 3 inconclusive.",
    )
    commands = whole.add_subparsers(required=True, metavar="COMMAND")
    for name, add_options, summary in (
        ("check", _of_check, "check that Gibbs, EM and NumPyro agree"),
        ("fit", _of_fit, "fit a model to a file, and print what it found"),
        ("classify", _of_classify, "fill in the missing labels of a file"),
        ("apply", _of_apply, "give new rows their labels, topics or tags, from a saved model"),
    ):
        command = commands.add_parser(name, help=summary)
        command.set_defaults(command=name)
        add_options(command)
        command.add_argument(
            "--no-cache", action="store_true", help="do not keep compiled code between runs"
        )
    return whole
