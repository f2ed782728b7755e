"""Running the replay and the twins many times over, without the rest of `check`."""

import argparse
import contextlib
import functools
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax

from ppl_models import Corpus, Model, datasets
from ppl_models.checking import replay, twins
from ppl_models.checking.reduction import with_labels_to_draw
from ppl_models.checking.trials import Part
from ppl_models.cli import options, reading
from ppl_models.problem import Problem
from tests import planted


@functools.cache
def load_corpus(folder: Path, name: str) -> Corpus:
    """The built-in corpus, or one from the folder as the command would read it by default."""
    if name == "bookmarks":
        return datasets.bookmarks()
    parser = argparse.ArgumentParser()
    options.add_reading(parser)
    _, corpus = reading.table_and_corpus(str(folder / f"{name}.jsonl.gz"), parser.parse_args([]))
    return corpus


def replay_and_twins(model: Model, corpus: Corpus, seed: int, sweep: str = "auto") -> list[Part]:
    """Run the replay and the twins in the same way that `check` does."""
    if model.schema.reads == "labels":
        corpus = with_labels_to_draw(corpus, seed)
    make_sampler = functools.partial(model.sampler, sweep=sweep)
    problem = Problem(model, corpus)
    with jax.enable_x64(True):
        return [
            replay.of_sampler(problem, make_sampler, seed),
            twins.of_sampler(problem, make_sampler, seed),
        ]


def with_fault(table: str, fault: str | None) -> contextlib.AbstractContextManager[None]:
    """Plant a fault for a `with` block, from the table of that name in tests/planted.py.

    A fault of None leaves the sampler as it is.
    """
    if fault is None:
        return contextlib.nullcontext()
    make_patch = getattr(planted, table)[fault]
    return planted.compiled_afresh(make_patch())


def fault_messages(parts: Sequence[Part]) -> list[str]:
    """The message of each fault that these parts found. If there is any, they raised an alarm."""
    return [trial.fault for part in parts for trial in part.trials if trial.fault]


def on_all_cores(function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Call the function with each job's arguments, in new processes, and keep the jobs' order."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        argument_columns = zip(*jobs, strict=True)
        return list(pool.map(function, *argument_columns))
