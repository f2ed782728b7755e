"""From a model, a corpus and options to a fit.

`begin` and `resume` check what was asked for and set up a run. The run's `finish` then does the
work: see run.py for Markov chains, and em.py and svi.py for the two optimizers.
"""

from collections.abc import Mapping
from types import TracebackType
from typing import Protocol, Self

from ppl_models import arguments
from ppl_models.data.design import Design
from ppl_models.errors import InputError, warn
from ppl_models.fitting import em, gibbs, nuts, svi
from ppl_models.fitting.checkpoints import Checkpoint
from ppl_models.fitting.job import Job
from ppl_models.fitting.options import EMOptions, GibbsOptions, NutsOptions, Options
from ppl_models.forking import refuse_if_forked
from ppl_models.results.fit import Fit


class Runnable(Protocol):
    """A run of any of the four methods, set up and ready."""

    def finish(self) -> Fit:
        """Work until the end, or until a stop is requested, and return what there is."""


def begin(job: Job, options: Options, given: Mapping[str, object]) -> Runnable:
    """Set up a run. `given` has the options as the user spelled them, for a checkpoint to match."""
    if isinstance(options, GibbsOptions):
        if options.checkpoint is None:
            return gibbs.begin(job, options)
        checkpoint = Checkpoint(options.checkpoint, options.checkpoint_every, job, given)
        return gibbs.begin_with_checkpoint(job, options, checkpoint)
    if isinstance(options, NutsOptions):
        return nuts.begin(job, options)
    if isinstance(options, EMOptions):
        return em.EMRun(job, options)
    return svi.SVIRun(job, options)


def resume(earlier: Fit, draws: int, progress: bool, warmup: int) -> Runnable:
    """Set up a run that takes more draws, after more warmup if that is asked for."""
    draws = arguments.whole_number("draws", draws)
    warmup = arguments.whole_number("warmup", warmup, least=0)
    if earlier.method not in ("gibbs", "nuts"):
        raise InputError(
            f"only Gibbs and NUTS fits can be resumed, and this is by {earlier.method}"
        )
    refuse_if_forked()
    corpus = earlier.posterior.require_corpus("resume")
    design = earlier.posterior.design
    if design and Design.learned(design.formula, corpus).checksum != design.checksum:
        raise InputError(
            f"the corpus's values of {' or '.join(map(repr, design.variables))} were changed after "
            "this fit, so more draws would be of another posterior. Put them back, or fit again."
        )
    job = Job(earlier.model, corpus, earlier.settings["seed"], progress)
    if earlier.method == "gibbs":
        return gibbs.resume(job, earlier.posterior, draws, warmup=warmup)
    return nuts.resume(job, earlier.posterior, draws, warmup=warmup)


class Handover:
    """A `with` block that makes a fit for a user, and sets `fit` to it.

    If the fit is complete, the block ends by warning of its notes. If Ctrl-C came at any point,
    the block ends in a KeyboardInterrupt whose own `fit` is what was finished, or None.
    """

    fit: Fit | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None and not isinstance(error, KeyboardInterrupt):
            return
        if error is not None or self.fit is None or self.fit.stop_reason == "interrupted":
            stop = KeyboardInterrupt("what was finished is in this exception's `.fit`")
            vars(stop)["fit"] = self.fit
            raise stop from None
        for note in self.fit.notes:
            warn(note)
