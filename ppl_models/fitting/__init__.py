"""From a model, a corpus and options to a fit, by each of the four methods."""

import dataclasses
from collections.abc import Callable, Mapping

from ppl_models import arguments, limits
from ppl_models.errors import InputError, warn
from ppl_models.fitting import checkpoints, em, gibbs, nuts, svi
from ppl_models.fitting.job import Job
from ppl_models.forking import refuse_if_forked
from ppl_models.posterior import naming
from ppl_models.results.fit import Fit

METHODS: dict[str, Callable[..., Fit]] = {
    "gibbs": gibbs.fit,
    "em": em.fit,
    "nuts": nuts.fit,
    "svi": svi.fit,
}
RESUMERS: dict[str, Callable[..., Fit]] = {"gibbs": gibbs.resume, "nuts": nuts.resume}


def fit(job: Job, method: str, options: Mapping[str, object], caveats: list[str]) -> Fit:
    """Check the options, and run the method."""
    known = [*arguments.keywords(METHODS[method]), *checkpoints.OPTIONS * (method == "gibbs")]
    arguments.known_options(f'method="{method}"', options, known)
    limits.require_corpus(job.corpus)
    for caveat in caveats:
        warn(caveat)
    run = checkpoints.fit if method == "gibbs" else METHODS[method]
    return _handed_over(lambda: run(job, **options))


def resume(earlier: Fit, draws: int, progress: bool, warmup: int) -> Fit:
    """Take more draws, after more warmup if that is asked for."""
    draws, method = arguments.whole_number("draws", draws), earlier.method
    warmup = arguments.whole_number("warmup", warmup, least=0)
    if method not in RESUMERS:
        raise InputError(f"only Gibbs and NUTS fits can be resumed, and this is by {method}")
    refuse_if_forked()
    corpus = earlier.posterior.require_corpus("resume")
    job = Job(earlier.model, corpus, earlier.settings["seed"], progress)

    def run() -> Fit:
        fit = RESUMERS[method](job, earlier.posterior, draws, warmup=warmup)
        if not earlier.posterior.topic_names:
            return fit
        names = naming.carried(earlier.posterior, fit.posterior)
        return type(fit)(fit.model, dataclasses.replace(fit.posterior, topic_names=names))

    return _handed_over(run)


def _handed_over(run: Callable[[], Fit]) -> Fit:
    """The fit with its warnings, or a Ctrl-C that carries what was finished, if anything was."""
    try:
        fit = run()
    except KeyboardInterrupt:
        fit = None
    if fit is None or fit.stop_reason == "interrupted":
        stop = KeyboardInterrupt("what was finished is in this exception's `.fit`")
        vars(stop)["fit"] = fit
        raise stop
    for note in fit.notes:
        warn(note)
    return fit
