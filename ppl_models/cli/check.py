"""The command `ppl-models check`, which tests whether Gibbs, EM and NumPyro agree."""

import argparse
import gc
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from inference.backend.devices import accelerated
from inference.backend.threads import cores
from ppl_models import datasets
from ppl_models.caching import keep_compiled
from ppl_models.checking.check import check
from ppl_models.checking.verdict import Verdict
from ppl_models.cli.models import chosen_model, keywords_of
from ppl_models.cli.options import CHECKED_BY_DEFAULT, TOPIC_MODELS
from ppl_models.cli.output import DISAGREE, DONE, INCONCLUSIVE, require_writable
from ppl_models.cli.reading import print_corpus, refuse_without_file, table_and_corpus
from ppl_models.data.corpus import Corpus
from ppl_models.display import pages
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.models.topic_base import TopicModel
from ppl_models.progress import status_line

INTRODUCTION = """\
Each model is written as a NumPyro program, and again as a fast Gibbs sampler and as EM.
This command tests, for each model, that those three versions agree.
"""
LEGEND = """\
There are four kinds of test:
  identity   two calculations that must be equal; `gap` may only be rounding
  replay     real sweeps over the corpus, each draw against its exact conditional
  twins      sweeps from the truth of simulated corpora, in which nothing may drift
  posterior  Gibbs draws against NUTS draws, on an excerpt
A row is ok when its gap is under the limit; the last three are in standard errors. r_hat near 1
and ess (effective draws) over 400 show that both samplers ran long enough to tell.
"""
PURPOSES = {
    "mixture": "classifies or clusters documents, when few have labels",
    "subtopic": "classifies documents, when a class covers several subjects",
    "lda": "finds topics in documents",
    "ctm": "finds topics in documents and their tags; with no tags it is LDA",
    "nctm": "finds topics too, and the tags that say nothing about the text",
}
MEANINGS = {
    "agree": "no test could tell the fast routines from the NumPyro program.",
    "disagree": "a routine is wrong, so do not trust its fits. The table above shows where.",
    "inconclusive": "a sampler did not converge. The reasons above say what to change.",
}


def run(args: argparse.Namespace) -> int:
    """Check the model that is named, or the usual four, and return the command's exit status."""
    names = [args.model] if args.model else CHECKED_BY_DEFAULT
    models = {name: chosen_model(name, args) for name in names}
    require_writable("--report", args.report, args.file, "report.html")
    refuse_without_file(args)
    if args.sweep == "sparse" and args.model not in TOPIC_MODELS:
        raise InputError("--sweep sparse is a kernel of lda, ctm and nctm. Name one of them.")

    if args.file is None:
        corpus = datasets.bookmarks()
    else:
        _, corpus = table_and_corpus(args.file, args, keywords_of(models[args.model]))
    for model in models.values():
        if isinstance(model, TopicModel):  # A bad formula or keyword is refused before any check.
            model.check_corpus(corpus)

    shows_details = args.details or args.model is not None
    print(INTRODUCTION)
    if shows_details:
        print(LEGEND)
        print_corpus(corpus)
    else:
        print(f"It uses {len(corpus)} built-in documents. The first run is the slowest.")
        print("`ppl-models check --details` shows every test.\n", flush=True)
    results = []
    for result in _check_all(models, corpus, args):
        if shows_details or result.verdict != "agree":
            print(result, end="\n\n", flush=True)
        results.append(result)
    if args.report is not None:
        pages.write_verdicts(args.report, results)
        print(f"The report is in {args.report}\n")

    verdicts = {name: result.verdict for name, result in zip(models, results, strict=True)}
    print(_summary(verdicts))
    if "disagree" in verdicts.values():
        return DISAGREE
    if "inconclusive" in verdicts.values():
        return INCONCLUSIVE
    return DONE


def _summary(verdicts: Mapping[str, str]) -> str:
    """A line for each model, and then what each of their verdicts means."""
    width = max(len(verdict) for verdict in verdicts.values())
    lines = [
        f"  {name:<8}  {verdict:<{width}}  {PURPOSES[name]}" for name, verdict in verdicts.items()
    ]
    meanings = [
        f'"{verdict}" means that {meaning}'
        for verdict, meaning in MEANINGS.items()
        if verdict in verdicts.values()
    ]
    return "\n".join([*lines, "", *meanings])


def _check_one(model: Model, corpus: Corpus, args: argparse.Namespace) -> Verdict:
    """Check one model, with the command's options."""
    return check(model, corpus, seed=args.seed, sweep=args.sweep)


def _check_all(
    models: Mapping[str, Model], corpus: Corpus, args: argparse.Namespace
) -> Iterator[Verdict]:
    """Yield each model's verdict, in order."""
    # A second process needs a second core, and two processes should not share a GPU.
    if len(models) > 1 and cores() >= 2 and not accelerated():
        yield from _check_in_two_processes(models, corpus, args)
    else:
        for model in models.values():
            yield _check_one(model, corpus, args)


def _check_in_two_processes(
    models: Mapping[str, Model], corpus: Corpus, args: argparse.Namespace
) -> Iterator[Verdict]:
    """Yield the verdicts of all four models in order, sharing the work with a worker process.

    A thread would not help, because JAX holds Python's interpreter lock while it traces. This
    process checks the first model, and each of the others goes to whichever process is free first.
    """
    first_name, *other_names = CHECKED_BY_DEFAULT
    verdicts = {}
    with tempfile.TemporaryDirectory() as claims_folder:
        # The worker runs this module. `-P` keeps the current folder off its import path.
        command = [sys.executable, "-P", "-m", __name__, pickle.dumps(args).hex(), claims_folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as worker:
            try:
                yield _check_one(models[first_name], corpus, args)
                for name in _claim_models(claims_folder):
                    verdicts[name] = _check_one(models[name], corpus, args)
                with status_line() as show_status:
                    show_status("waiting for the other core")
                    output, _ = worker.communicate()
            finally:
                worker.kill()
    if worker.returncode == 0:
        verdicts.update(pickle.loads(output))
    for name in other_names:
        if name in verdicts:
            yield verdicts[name]
        else:
            # The worker failed. Doing its work here meets the same error, and so reports it.
            yield _check_one(models[name], corpus, args)


def _claim_models(claims_folder: str) -> Iterator[str]:
    """Yield each model after the first that the other process has not yet claimed.

    A process claims a model by making a folder with its name, which only one of them can do. The
    models are not divided up in advance, because any of them may need a second, longer comparison.
    """
    for name in CHECKED_BY_DEFAULT[1:]:
        try:
            Path(claims_folder, name).mkdir()
        except FileExistsError:
            continue
        yield name


def _run_worker(pickled_args_in_hex: str, claims_folder: str) -> None:
    """Check the models that this worker can claim, and pickle their verdicts to standard output."""
    args = pickle.loads(bytes.fromhex(pickled_args_in_hex))
    gc.set_threshold(100_000)  # Tracing makes many objects, and little garbage.
    if not args.no_cache:
        keep_compiled()
    # A file can only be given after a model's name, so all four are always checked on this corpus.
    corpus = datasets.bookmarks()
    verdicts = {}
    for name in _claim_models(claims_folder):
        verdicts[name] = _check_one(chosen_model(name, args), corpus, args)
    pickle.dump(verdicts, sys.stdout.buffer)


if __name__ == "__main__":
    _run_worker(sys.argv[1], sys.argv[2])
