"""`ppl-models fit`: fit a model to a file, and print what it found."""

import argparse
import itertools
import os
import sys
import textwrap
import time
import warnings
from collections.abc import Callable

import pandas as pd

from inference.drivers import interrupts
from ppl_models.cli.models import chosen_model, keywords_of
from ppl_models.cli.options import given
from ppl_models.cli.output import BAD_INPUT, DONE, complain, require_writable, with_flags
from ppl_models.cli.reading import print_corpus, suggest_passages, table_and_corpus
from ppl_models.data import export
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError, warn
from ppl_models.files import beside, is_same_file
from ppl_models.models.base import Model
from ppl_models.models.topic_base import TopicModel
from ppl_models.posterior import clusters, groups, tables
from ppl_models.posterior.diagnosis import bulleted
from ppl_models.results.fit import Fit
from ppl_models.results.topics import TopicFit

# The flags that `Model.fit` takes under the same names.
OPTIONS_OF_FIT = (
    "method",
    "seed",
    "chains",
    "warmup",
    "draws",
    "max_memory",
    "learn_priors",
    "checkpoint",
    "checkpoint_every",
)
EXAMPLE_NAMES = {
    "out": "fit.nc",
    "report": "report.html",
    "tables": "topics.xlsx",
    "checkpoint": "run.nc",
}
LINE_WIDTH = 96  # characters


def run(args: argparse.Namespace) -> int:
    model = chosen_model(args.model, args)
    _require_outputs(args)
    _, corpus = table_and_corpus(args.file, args, keywords_of(model))
    print_corpus(corpus)
    _require_columns_and_keywords(model, corpus, args)
    if isinstance(model, TopicModel):
        _advise(model, corpus, args)

    # A signal is held back from the first sweep until the fit is saved, with no gap between them.
    began = time.perf_counter()
    with interrupts.deferred() as stop:
        fit = _fitted(model, corpus, args)
        seconds = time.perf_counter() - began
        outcomes = {}
        if args.out is not None:
            outcomes["out"] = _written(lambda: fit.save(args.out, draws=not args.no_draws))
            if outcomes["out"] and stop.made:
                print(f"The fit was finished, and is saved in {args.out}", file=sys.stderr)

    _print_results(fit, seconds, args.by or [], args.cluster)
    # One name is passed alone, since a list of one could be the group of a single document.
    by = args.by[0] if args.by and len(args.by) == 1 else args.by
    if outcomes.get("out"):
        print(f"\nSaved to {args.out}", flush=True)
    if args.report is not None:
        outcomes["report"] = _written(lambda: fit.to_html(args.report, by=by, cluster=args.cluster))
        if outcomes["report"]:
            print(f"\nThe report is in {args.report}")
    if args.tables is not None:
        outcomes["tables"] = _written(
            lambda: fit.to_tables(args.tables, by=by, cluster=args.cluster)
        )
        if outcomes["tables"]:
            print(f"\nThe tables are in {args.tables}")
    return DONE if all(outcomes.values()) else BAD_INPUT


def _require_columns_and_keywords(model: Model, corpus: Corpus, args: argparse.Namespace) -> None:
    """Refuse what the results would stumble over, before the long fit and not after it."""
    with warnings.catch_warnings(action="ignore"):  # Any warnings come again with the results.
        model.check_corpus(corpus)
        groups.clusters(corpus, args.cluster)
    for column in args.by or ():  # A doubt about its dates is worth knowing before the wait.
        groups.grouped(corpus, column, None)


def _advise(model: TopicModel, corpus: Corpus, args: argparse.Namespace) -> None:
    """Say if another model, or another way of reading the file, would suit it better."""
    if model.schema.reads == "tags" and not corpus.tag_vocabulary:
        warn(
            f"These documents have no tags, so {args.model} is just LDA. To fit that under its own "
            "name, use ppl-models fit lda. If a column has tags, name it with --tags."
        )
    suggest_passages(corpus)


def _fitted(model: Model, corpus: Corpus, args: argparse.Namespace) -> Fit:
    """The finished fit. An interrupted one is saved, if there is anywhere to save it."""
    options = given(args, *OPTIONS_OF_FIT)
    if args.method == "gibbs" and args.out is None and args.report is None:
        options["keep"] = []  # all that is printed comes from the means
    try:
        return model.fit(corpus, progress=sys.stderr.isatty(), **options)
    except KeyboardInterrupt as stop:
        unfinished = getattr(stop, "fit", None)
        if args.out is not None and unfinished is not None:
            _save_unfinished(unfinished, args)
        raise


def _save_unfinished(fit: Fit, args: argparse.Namespace) -> None:
    """A file that is there already may hold a finished fit, so it is never replaced by this."""
    out_exists = os.path.exists(os.path.expanduser(args.out))
    path = beside(args.out, "interrupted") if out_exists else args.out
    fit.save(path, draws=not args.no_draws)
    message = f"What was finished is saved in {path}"
    if out_exists:
        message += f", and {args.out} is as it was."
    print(message, file=sys.stderr)


def _written(write: Callable[[], None]) -> bool:
    """Write one file. A failure is reported here, so that the fit's other results still come."""
    try:
        write()
    except (InputError, OSError) as error:
        complain("error", error)
        return False
    return True


def _print_results(fit: Fit, seconds: float, by: list[str], cluster: str | None) -> None:
    print(f"{fit}\n  {seconds:,.0f} seconds\n")
    print(_findings(fit))
    for column in dict.fromkeys(by):
        print(_by_group(fit, column, cluster))
    for effects in tables.formula_effects(fit.posterior, cluster).values():
        print(_effects(fit, effects))
    diagnosis = fit.diagnose()
    advice = [with_flags(sentence) for sentence in diagnosis.advice if sentence not in fit.notes]
    print(f"\nDiagnosis: {diagnosis.state}\n{bulleted(advice)}", flush=True)


def _require_outputs(args: argparse.Namespace) -> None:
    paths = given(args, *EXAMPLE_NAMES)
    for name, path in paths.items():
        if name == "tables" and os.path.isdir(os.path.expanduser(path)):
            _require_folder_for_tables(path, args.file)
        else:
            require_writable(f"--{name}", path, args.file, EXAMPLE_NAMES[name])
    for one, other in itertools.combinations(paths, 2):
        if is_same_file(paths[one], paths[other]):
            raise InputError(f"--{one} and --{other} name the same file. Give two names.")
    if args.keywords is not None:
        for name, path in paths.items():
            if is_same_file(path, args.keywords):
                raise InputError(
                    f"--{name} {path} would overwrite the keywords. Give another name."
                )
    if args.cluster is not None and args.by is None and args.prevalence is None:
        raise InputError(
            "--cluster is for the intervals of --by and --prevalence. Give one of them."
        )
    if args.tables is not None:
        export.require_tables_path(args.tables)
    if args.no_draws and args.out is None:
        raise InputError("--no-draws says how to save the fit. Name a file with --out.")


def _require_folder_for_tables(folder: str, source: str) -> None:
    """Refuse an existing folder in which a table could not be written, or could do harm."""
    name = os.path.basename(source)
    if name.lower().endswith(".csv") and is_same_file(os.path.join(folder, name), source):
        raise InputError(
            f"--tables {folder} holds the documents, which a table of the same name would "
            "overwrite. Give another folder."
        )
    if not os.access(os.path.expanduser(folder), os.W_OK):
        raise InputError(f"--tables {folder}: the folder cannot be written to.")


def _findings(fit: Fit) -> str:
    """Each topic or label with its top words and tags, and then the noise tags."""
    words = fit.top_words(10)
    topics = tags = None
    has_clusters = clusters.are_found(fit.posterior)
    if isinstance(fit, TopicFit) or has_clusters:
        topics = fit.topics().set_axis(words.index)  # which has names in place of some numbers
    if isinstance(fit, TopicFit) and "topic_tag" in fit.posterior.means:
        tags = fit.top_tags(6)
    noun = "cluster" if has_clusters else words.index.name
    lines = []
    for name, row in words.iterrows():
        if not row.iloc[0]:
            lines.append(f"{noun} {name}: {clusters.EMPTY}")
            continue
        lines.append(f"{noun} {name}: {' '.join(row)}")
        if tags is not None:
            lines.append(f"    tags: {', '.join(tags.loc[name])}")
        if topics is not None:
            lines.append(f"    {_status_and_share(topics.loc[name])}")
    if isinstance(fit, TopicFit) and "tag_noise" in fit.posterior.means:
        lines.append(_noise_findings(fit))
    return "\n".join(lines)


def _status_and_share(topic: pd.Series) -> str:
    """The line under a topic's words, from its row of `topics`."""
    share = "{size:,} documents, {share:.1%}" if "size" in topic else "{share:.1%} of a document"
    line = "{status}; " + share + " ({share_low:.1%} to {share_high:.1%})"
    if pd.notna(topic["min_overlap"]):
        line += "; overlap {min_overlap:.2f} or more between chains"
    return line.format(**topic)


def _topic_labels(fit: Fit) -> list[str]:
    """Each topic's number and name, padded so that what follows lines up. An empty one has none."""
    labels = [f"{number} ({name})" for number, name in fit.topics()["name"].items()]
    width = max(map(len, labels))
    is_empty = clusters.are_empty(fit.posterior)
    return [
        "" if empty else label.ljust(width) for label, empty in zip(labels, is_empty, strict=True)
    ]


def _by_group(fit: Fit, by: str, cluster: str | None) -> str:
    lines = [f"\nWhere each topic's share is lowest and highest, by {by}, with 90% intervals:"]
    by_topic = fit.topics_by(by, cluster=cluster).groupby("topic", sort=False)
    for label, (_, rows) in zip(_topic_labels(fit), by_topic, strict=True):
        if not label:
            continue
        ends = rows.sort_values("share").iloc[[0, -1]].to_dict("records")
        told = ("{group}: {share:.1%} ({low:.1%} to {high:.1%})".format(**end) for end in ends)
        lines.append(f"  {label}  {'; '.join(told)}")
    return "\n".join(lines)


def _effects(fit: Fit, effects: pd.DataFrame) -> str:
    """One variable's effect on each topic, under a heading for each contrast."""
    facts = effects.attrs
    heading = f"The effect of {facts['variable']} on each topic's share, in percentage points"
    if facts["adjusted_for"]:
        heading += f", with {' and '.join(facts['adjusted_for'])} held fixed"
    heading += ". The 90% intervals"
    if facts["cluster"] is not None:
        heading += f" are clustered by {facts['cluster']}, and"
    lines = ["", textwrap.fill(f"{heading} have a * where they exclude zero.", LINE_WIDTH)]

    labels = _topic_labels(fit)
    for contrast, rows in effects.groupby("contrast", sort=False):
        lines.append(f"  {contrast}")
        if rows["effect"].isna().all():
            lines.append("    These documents cannot tell.")
            continue
        for label, row in zip(labels, rows.itertuples(), strict=True):
            if not label:
                continue
            star = "*" if row.low > 0 or row.high < 0 else " "
            interval = f"({100 * row.low:+.1f} to {100 * row.high:+.1f})"
            lines.append(
                f"    {label}  {100 * row.effect:+5.1f} {interval:<16} {star} {row.status}"
            )
    return "\n".join(lines)


def _noise_findings(fit: TopicFit) -> str:
    heading = f"\n{1 - float(fit.mean('relevance')):.0%} of tag uses are noise."
    noise = fit.noise_tags().query("noise_share >= 0.5").head(15)
    if noise.empty:
        return f"{heading} No tag is noise in half of its uses or more."
    listed = ", ".join(f"{tag} ({share:.0%} of {n:,})" for tag, n, share in noise.to_numpy())
    wrapped = textwrap.fill(listed, LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
    return f"{heading} Tags that are mostly noise, the surest first:\n{wrapped}"
