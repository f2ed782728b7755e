"""`ppl-models fit`: fit a model to a file, and print what it found."""

import argparse
import itertools
import sys
import textwrap
import time
import warnings

from ppl_models.cli.models import chosen_model
from ppl_models.cli.options import given
from ppl_models.cli.output import DONE, require_writable, with_flags
from ppl_models.cli.reading import read, show
from ppl_models.data import export
from ppl_models.errors import InputError
from ppl_models.files import is_same_file
from ppl_models.posterior import groups
from ppl_models.posterior.diagnosis import bulleted
from ppl_models.results.fit import Fit
from ppl_models.results.topics import TopicFit


def run(args: argparse.Namespace) -> int:
    _require_outputs(args)
    model, (_, corpus) = chosen_model(args.model, args), read(args.file, args)
    show(corpus)
    if args.by is not None:
        with warnings.catch_warnings(action="ignore"):  # they come with the results
            groups.grouped(corpus, args.by, None)
    options = given(
        args, "method", "seed", "chains", "warmup", "draws", "max_memory", "learn_priors"
    )
    options |= given(args, "checkpoint", "checkpoint_every")
    if args.method == "gibbs" and args.out is None and args.report is None:
        options["keep"] = []  # all that is printed comes from the means
    began = time.perf_counter()
    try:
        fit = model.fit(corpus, progress=sys.stderr.isatty(), **options)
    except KeyboardInterrupt as stop:
        if args.out is not None and (finished := getattr(stop, "fit", None)) is not None:
            finished.save(args.out, draws=not args.no_draws)
            print(f"What was finished is saved in {args.out}", file=sys.stderr)
        raise
    print(f"{fit}\n  {time.perf_counter() - began:,.0f} seconds\n")
    print(_findings(fit))
    if args.by is not None:
        print(_by_group(fit, args.by))
    diagnosis = fit.diagnose()
    advice = [with_flags(sentence) for sentence in diagnosis.advice if sentence not in fit.notes]
    print(f"\nDiagnosis: {diagnosis.state}\n{bulleted(advice)}", flush=True)
    if args.out is not None:
        fit.save(args.out, draws=not args.no_draws)
        print(f"\nSaved to {args.out}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(to group by|groups, such as)")  # said above
        if args.report is not None:
            fit.to_html(args.report, by=args.by)
            print(f"\nThe report is in {args.report}")
        if args.tables is not None:
            fit.to_tables(args.tables, by=args.by)
            print(f"\nThe tables are in {args.tables}")
    return DONE


def _require_outputs(args: argparse.Namespace) -> None:
    examples = {"out": "fit.nc", "report": "report.html", "tables": "topics.xlsx"}
    examples["checkpoint"] = "run.nc"
    paths = given(args, *examples)
    for name, path in paths.items():
        require_writable(f"--{name}", path, args.file, examples[name])
    for one, other in itertools.combinations(paths, 2):
        if is_same_file(paths[one], paths[other]):
            raise InputError(f"--{one} and --{other} name the same file. Give two names.")
    if args.model not in ("ctm", "nctm") and (names := given(args, "by", "tables")):
        raise InputError(f"--{next(iter(names))} is an option of ctm and nctm.")
    if args.tables is not None:
        export.require_tables_path(args.tables)
    if args.no_draws and args.out is None:
        raise InputError("--no-draws says how to save the fit. Name a file with --out.")


def _findings(fit: Fit) -> str:
    """Each topic or label with its top words and tags, and then the noise tags."""
    words, lines = fit.top_words(10), []
    tagged = isinstance(fit, TopicFit) and "topic_tag" in fit.posterior.means
    tags = fit.top_tags(6) if isinstance(fit, TopicFit) and tagged else None
    topics = fit.topics() if isinstance(fit, TopicFit) else None
    for name, row in words.iterrows():
        lines.append(f"{words.index.name} {name}: {' '.join(row)}")
        if tags is not None:
            lines.append(f"    tags: {', '.join(tags.loc[name])}")
        if topics is not None:
            share = "    {status}; {share:.1%} of a document ({share_low:.1%} to {share_high:.1%})"
            lines.append(share.format(**topics.loc[name]))
    if isinstance(fit, TopicFit) and "tag_noise" in fit.posterior.means:
        lines.append(_noise_findings(fit))
    return "\n".join(lines)


def _by_group(fit: Fit, by: str) -> str:
    lines = [f"\nWhere each topic's share is lowest and highest, by {by}, with 90% intervals:"]
    for topic, rows in fit.topics_by(by).groupby("topic"):
        ends = rows.sort_values("share").iloc[[0, -1]].to_dict("records")
        told = ("{group}: {share:.1%} ({low:.1%} to {high:.1%})".format(**end) for end in ends)
        lines.append(f"  {topic:>3}  {'; '.join(told)}")
    return "\n".join(lines)


def _noise_findings(fit: TopicFit) -> str:
    heading = f"\n{1 - float(fit.mean('relevance')):.0%} of tag uses are noise."
    noise = fit.noise_tags().query("noise_share >= 0.5").head(15)
    if noise.empty:
        return f"{heading} No tag is noise in half of its uses or more."
    listed = ", ".join(f"{tag} ({share:.0%} of {n:,})" for tag, n, share in noise.to_numpy())
    wrapped = textwrap.fill(listed, 96, initial_indent="  ", subsequent_indent="  ")
    return f"{heading} Tags that are mostly noise, the surest first:\n{wrapped}"
