"""Running the replay and the twins alone, many times over."""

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
def corpus(folder: Path, name: str) -> Corpus:
    """As the command reads it."""
    if name == "bookmarks":
        return datasets.bookmarks()
    parser = argparse.ArgumentParser()
    options.add_reading(parser)
    return reading.read(str(folder / f"{name}.jsonl.gz"), parser.parse_args([]))[1]


def parts(model: Model, documents: Corpus, seed: int, sweep: str = "auto") -> list[Part]:
    """As `check` runs them."""
    if model.schema.reads == "labels":
        documents = with_labels_to_draw(documents, seed)
    make = functools.partial(model.sampler, sweep=sweep)
    with jax.enable_x64(True):
        return [part.of_sampler(Problem(model, documents), make, seed) for part in (replay, twins)]


def with_fault(family: str, fault: str | None) -> contextlib.AbstractContextManager[None]:
    if fault is None:
        return contextlib.nullcontext()
    return planted.compiled_afresh(getattr(planted, family)[fault]())


def alarmed(part: Part) -> bool:
    return any(trial.fault for trial in part.trials)


def on_all_cores(function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))
