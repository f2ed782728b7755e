"""`ppl-models check`: whether Gibbs, EM and NumPyro agree."""

import argparse
import functools
import gc
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import jax

from inference.backend.devices import cores
from ppl_models import datasets
from ppl_models.caching import keep_compiled
from ppl_models.checking.check import check
from ppl_models.checking.verdict import Verdict
from ppl_models.cli.models import chosen_model
from ppl_models.cli.options import MODELS
from ppl_models.cli.output import DISAGREE, DONE, INCONCLUSIVE, require_writable
from ppl_models.cli.reading import read, refuse_without_file, show
from ppl_models.data.corpus import Corpus
from ppl_models.display import pages
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.progress import status_line

INTRODUCTION = """\
Each model is written twice: as a NumPyro program, and as hand-derived Gibbs and EM routines.
  identity   two calculations that must be equal; `gap` may only be rounding
  replay     real sweeps over the corpus, each draw against its exact conditional
  twins      sweeps from the truth of simulated corpora, in which nothing may drift
  posterior  Gibbs draws against NUTS draws, on an excerpt
A row is ok when its gap is under the limit; the last three are in standard errors. r_hat near 1
and ess (effective draws) over 400 show that both samplers ran long enough to tell.
"""


def run(args: argparse.Namespace) -> int:
    models = {name: chosen_model(name, args) for name in ([args.model] if args.model else MODELS)}
    require_writable("--report", args.report, args.file, "report.html")
    refuse_without_file(args)
    if args.sweep == "sparse" and args.model not in ("ctm", "nctm"):
        raise InputError("--sweep sparse is a kernel of ctm and nctm. Name one of them.")
    print(INTRODUCTION)
    corpus = datasets.bookmarks() if args.file is None else read(args.file, args)[1]
    show(corpus)
    results = []
    for result in _verdicts(models, corpus, args):
        print(result, end="\n\n", flush=True)
        results.append(result)
    if args.report is not None:
        pages.write_verdicts(args.report, results)
        print(f"The report is in {args.report}")
    verdicts = [result.verdict for result in results]
    if "disagree" in verdicts:
        return DISAGREE
    return INCONCLUSIVE if "inconclusive" in verdicts else DONE


def _verdicts(
    models: Mapping[str, Model], corpus: Corpus, args: argparse.Namespace
) -> Iterator[Verdict]:
    """In order. Tracing holds the interpreter, so only a second process uses a second core."""
    checked = functools.partial(check, corpus=corpus, seed=args.seed, sweep=args.sweep)
    if args.model or cores() < 2 or jax.default_backend() != "cpu":  # a GPU is not to be shared
        yield from map(checked, models.values())
        return
    with tempfile.TemporaryDirectory() as claims:
        command = [sys.executable, "-P", "-m", __name__, pickle.dumps(args).hex(), claims]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as aside:
            try:
                yield checked(models[MODELS[0]])
                found = {name: checked(models[name]) for name in _claimed(claims)}
                with status_line() as show_status:
                    show_status("waiting for the other core")
                    output = aside.communicate()[0]
            finally:
                aside.kill()
    # If it failed, this process does its work, and so meets and reports the same error.
    found |= {} if aside.returncode else pickle.loads(output)
    yield from (found.get(name) or checked(models[name]) for name in MODELS[1:])


def _claimed(claims: str) -> Iterator[str]:
    """The models that this process gets to first. Any may need a second, longer comparison."""
    for name in MODELS[1:]:
        try:
            Path(claims, name).mkdir()
        except FileExistsError:
            continue
        yield name


def _work_aside(args: argparse.Namespace, claims: str) -> dict[str, Verdict]:
    gc.set_threshold(100_000)
    if not args.no_cache:
        keep_compiled()
    corpus, options = datasets.bookmarks(), {"seed": args.seed, "sweep": args.sweep}
    return {name: check(chosen_model(name, args), corpus, **options) for name in _claimed(claims)}


if __name__ == "__main__":
    verdicts = _work_aside(pickle.loads(bytes.fromhex(sys.argv[1])), sys.argv[2])
    pickle.dump(verdicts, sys.stdout.buffer)
