"""The file in which a long run saves itself, and from which the same call carries it on."""

import dataclasses
import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from ppl_models.data.design import covariates
from ppl_models.errors import Argument, InputError, warn
from ppl_models.files import ReplaceRefusedError
from ppl_models.fitting.job import Job
from ppl_models.results import archive, encoding, saving
from ppl_models.results.fit import Fit, Fittable
from ppl_models.schema import NOT_SAVED

# The setting under which the file holds its run's fingerprint.
FINGERPRINT = "run"

# While these are unset, a model has the fingerprint that it had in the releases without them.
FIELDS_THAT_FORMAT_2_LACKS = ("prevalence", "coefficient_scale", "keywords")


class Checkpoint:
    """A saved fit that is rewritten every so often. `given` has the options of the call to `fit`.

    A checkpoint is only a safeguard, so one that cannot be written does not end the run. The user
    is warned, `is_failing` is set, and the next one is tried when it is due.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        every_seconds: float,
        job: Job,
        given: Mapping[str, object],
    ) -> None:
        folder = os.path.dirname(os.path.expanduser(path)) or "."
        if not os.access(folder, os.W_OK):
            raise InputError(
                Argument("checkpoint"), f": {folder} is no folder that can be written to"
            )
        if jax.process_count() > 1:
            raise InputError("checkpoint is for one host: several would not stop at the same sweep")
        self.is_failing = False
        self.every_seconds = every_seconds
        self._path = path
        self._model = job.model
        self._fingerprint = _fingerprint(job, given)
        self._last_tried_at = time.monotonic()
        self._stand_in: Path | None = None  # the newest copy that could not take the file's name

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._last_tried_at >= self.every_seconds

    def load(self) -> Fit | None:
        """The fit that an earlier run of this same call left, if there is one."""
        if not os.path.exists(os.path.expanduser(self._path)):
            return None
        header, groups = archive.read(self._path)
        if header.get("settings", {}).pop(FINGERPRINT, None) != self._fingerprint:
            raise InputError(
                Argument("checkpoint"),
                f" {self._path} is not of this model, corpus, seed and options. Delete it, or "
                "name another.",
            )
        model, posterior = saving.read(header, groups, self._with_fields, None)
        return model.fit_type(model, posterior)

    def _with_fields(self, class_name: str, fields: dict[str, Any]) -> Fittable:
        return dataclasses.replace(self._model, **fields)

    def save(self, fit: Fit) -> None:
        settings = fit.settings | {FINGERPRINT: self._fingerprint}
        posterior = dataclasses.replace(fit.posterior, settings=settings)
        try:
            if self._stand_in is not None:  # so that a file that stays locked fills no disk
                self._stand_in.unlink(missing_ok=True)
                self._stand_in = None
            saving.save_checkpoint(fit.model, posterior, self._path)
        except (OSError, InputError) as error:
            if isinstance(error, ReplaceRefusedError):
                self._stand_in = error.kept
            if not self.is_failing:
                warn(
                    f"The checkpoint {self._path} could not be written: {error}. The run goes on, "
                    "and any earlier checkpoint is intact."
                )
            self.is_failing = True
        else:
            self.is_failing = False
        self._last_tried_at = time.monotonic()


def _fingerprint(job: Job, given: Mapping[str, object]) -> str:
    """A hash of all that decides the draws. Checkpoints of earlier releases must still match it."""
    corpus = job.corpus
    options = sorted(item for item in given.items() if not item[0].startswith("checkpoint"))
    names = corpus.vocabulary, corpus.tag_vocabulary, corpus.classes
    unsaved = [f.name for f in dataclasses.fields(job.model) if NOT_SAVED in f.metadata]
    fields = dataclasses.asdict(dataclasses.replace(job.model, **dict.fromkeys(unsaved)))
    for name in FIELDS_THAT_FORMAT_2_LACKS:
        if name in fields and fields[name] is None:
            del fields[name]
    model = saving.class_name(type(job.model)), fields
    digest = hashlib.sha256(encoding.dumps((*model, job.seed, options, names)).encode())
    for array in (*corpus.word_tokens, *corpus.tag_tokens, corpus.label_ids):
        digest.update(array.tobytes())
    if job.schema.prevalence:
        # Rounded, since the last digits of a matrix product may differ between machines.
        digest.update((covariates(job.schema.prevalence, corpus).round(6) + 0.0).tobytes())
    return digest.hexdigest()
