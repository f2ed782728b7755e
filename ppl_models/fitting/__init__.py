"""From a model, a corpus and options to a fit, by each of the four methods."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ppl_models import arguments, limits
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError, warn
from ppl_models.fitting import em, gibbs, programs
from ppl_models.fitting.common import Job, interrupt
from ppl_models.results.fit import Fit

if TYPE_CHECKING:
    from ppl_models.models.base import Model

METHODS: dict[str, Callable[..., Fit]] = {
    "gibbs": gibbs.fit,
    "em": em.fit,
    "nuts": programs.fit_nuts,
    "svi": programs.fit_svi,
}
RESUMERS: dict[str, Callable[..., Fit]] = {"gibbs": gibbs.resume, "nuts": programs.resume_nuts}


def fit(
    model: "Model",
    corpus: Corpus,
    method: str,
    seed: int,
    progress: bool,
    options: Mapping[str, Any],
) -> Fit:
    """Check the options, and run the method."""
    arguments.known_options(f'method="{method}"', options, arguments.keywords(METHODS[method]))
    limits.require_corpus(corpus)
    for caveat in model._caveats(corpus):
        warn(caveat)
    return _handed_over(lambda: METHODS[method](Job(model, corpus, seed, progress), **options))


def resume(earlier: Fit, draws: int, progress: bool) -> Fit:
    """Take more draws."""
    draws = arguments.whole_number("draws", draws)
    if earlier.method not in RESUMERS:
        raise InputError(
            f"only Gibbs and NUTS fits can be resumed, and this is by {earlier.method}"
        )
    job = Job(earlier.model, earlier._require_corpus("resume"), earlier.settings["seed"], progress)
    return _handed_over(lambda: RESUMERS[earlier.method](job, earlier, draws))


def _handed_over(run: Callable[[], Fit]) -> Fit:
    """The fit with its warnings, or the Ctrl-C that cut it short with the fit attached."""
    try:
        fit = run()
    except KeyboardInterrupt:
        raise interrupt(None) from None
    if fit.stop_reason == "interrupted":
        raise interrupt(fit)
    for note in fit.notes:
        warn(note)
    return fit
