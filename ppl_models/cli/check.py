"""`ppl-models check`: whether Gibbs, EM and NumPyro agree."""

import argparse
import sys

from ppl_models import check, datasets
from ppl_models.cli.models import MODELS, add_model_options, chosen_model
from ppl_models.cli.options import add_to, read, refuse_without_file, show
from ppl_models.cli.output import DISAGREE, DONE, INCONCLUSIVE, require_writable
from ppl_models.display import pages

INTRODUCTION = """\
Each model is written twice: as a NumPyro program, and as hand-derived Gibbs and EM routines.
  identity   two calculations that must be equal; `gap` may only be rounding
  posterior  Gibbs draws against NUTS draws; `gap` is in Monte Carlo standard errors
A row is ok when its gap is under the limit. r_hat near 1 and ess (effective draws) over 400
show that both samplers ran long enough to tell.
"""


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", nargs="?", choices=MODELS, help="default: all four")
    command.add_argument("file", nargs="?", help="default: a small built-in corpus")
    add_model_options(command)
    add_to(command)


def run(args: argparse.Namespace) -> int:
    models = [chosen_model(name, args) for name in ([args.model] if args.model else MODELS)]
    require_writable("--report", args.report, args.file, "report.html")
    print(INTRODUCTION)
    refuse_without_file(args)
    corpus = datasets.bookmarks() if args.file is None else read(args.file, args)[1]
    show(corpus)
    results = []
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
