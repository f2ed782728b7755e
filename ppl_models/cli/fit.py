"""`ppl-models fit`: fit a model to a file, and print what it found."""

import argparse
import os
import sys
import textwrap
import time

from ppl_models.cli.models import chosen_model
from ppl_models.cli.options import given
from ppl_models.cli.output import DONE, require_writable
from ppl_models.cli.reading import read, show
from ppl_models.errors import InputError
from ppl_models.results.fit import Fit
from ppl_models.results.topics import TopicFit


def run(args: argparse.Namespace) -> int:
    require_writable("--out", args.out, args.file, "fit.nc")
    require_writable("--report", args.report, args.file, "report.html")
    if args.out and args.report and os.path.realpath(args.out) == os.path.realpath(args.report):
        raise InputError("--out and --report name the same file. Give two names.")
    model, (_, corpus) = chosen_model(args.model, args), read(args.file, args)
    show(corpus)
    options = given(
        args, "method", "seed", "chains", "warmup", "draws", "max_memory", "learn_priors"
    )
    if args.method == "gibbs" and args.out is None and args.report is None:
        options["keep"] = []  # all that is printed comes from the means
    began = time.perf_counter()
    try:
        fit = model.fit(corpus, progress=sys.stderr.isatty(), **options)
    except KeyboardInterrupt as stop:
        if args.out is not None and (finished := getattr(stop, "fit", None)) is not None:
            finished.save(args.out)
            print(f"What was finished is saved in {args.out}", file=sys.stderr)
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
