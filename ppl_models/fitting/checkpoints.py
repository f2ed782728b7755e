"""A Gibbs fit that saves itself as it goes, and carries on from there if it is run again."""

import dataclasses
import hashlib
import math
import os
import time
from typing import Any

import jax

from ppl_models import arguments
from ppl_models.errors import Argument, InputError
from ppl_models.fitting import gibbs
from ppl_models.fitting.job import Job
from ppl_models.results import archive, encoding, saving
from ppl_models.results.fit import Fit

OPTIONS = ("checkpoint", "checkpoint_every")


class _Alarm:
    """Stops a run between rounds, as Ctrl-C does."""

    def __init__(self, seconds: float) -> None:
        self.due, self.rang = time.monotonic() + seconds, False

    def __call__(self) -> None:
        if time.monotonic() >= self.due:
            self.rang, self.due = True, math.inf
            raise KeyboardInterrupt


def fit(job: Job, *, checkpoint: Any = None, checkpoint_every: Any = 120, **options: Any) -> Fit:
    """`gibbs.fit`, with the same result whether or not it was stopped on the way."""
    if checkpoint is None:
        return gibbs.fit(job, **options)
    seconds = arguments.number("checkpoint_every", checkpoint_every, least=0)
    _require_usable(checkpoint)
    run, draws = _fingerprint(job, options), gibbs.draws_asked(job, options.get("draws"))
    fit = _saved(job, checkpoint, run) if os.path.exists(os.path.expanduser(checkpoint)) else None
    try:
        while True:
            timed = dataclasses.replace(job, between_rounds=(alarm := _Alarm(seconds)))
            if fit is None:
                fit = gibbs.fit(timed, **options)
            else:  # with any priors that it has learned
                timed = dataclasses.replace(timed, model=fit.model)
                fit = gibbs.resume(timed, fit.posterior, draws - fit.settings["draws"])
            marked = dataclasses.replace(fit.posterior, settings=fit.settings | {"run": run})
            saving.save(fit.model, marked, checkpoint, include_data=True, draws=True, quiet=True)
            if not alarm.rang:
                return fit
    except KeyboardInterrupt:  # while saving, or starting again
        if fit is None:
            raise
        return type(fit)(fit.model, dataclasses.replace(fit.posterior, stop_reason="interrupted"))


def _require_usable(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be a path, not {type(path).__name__}")
    if not os.access(folder := os.path.dirname(os.path.expanduser(path)) or ".", os.W_OK):
        raise InputError(Argument("checkpoint"), f": {folder} is no folder that can be written to")
    if jax.process_count() > 1:
        raise InputError("checkpoint is for one host: several would not stop at the same sweep")


def _fingerprint(job: Job, options: dict[str, object]) -> str:
    corpus, fields = job.corpus, dataclasses.asdict(job.model)
    names = corpus.vocabulary, corpus.tag_vocabulary, corpus.classes
    asked = saving.class_name(type(job.model)), fields, job.seed, sorted(options.items()), names
    digest = hashlib.sha256(encoding.dumps(asked).encode())
    for array in (*corpus.word_tokens, *corpus.tag_tokens, corpus.label_ids):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _saved(job: Job, path: str, run: str) -> Fit:
    header, groups = archive.read(path)
    if header.get("settings", {}).pop("run", None) != run:
        raise InputError(
            Argument("checkpoint"),
            f" {path} is not of this model, corpus, seed and options. Delete it, or name another.",
        )
    return job.model.fit_type(*saving.read(header, groups, lambda _: type(job.model), None))
