"""A paragraph for the methods section of a paper, which says only what a fit has recorded.

`methods_data` and `methods_model` write its first two parts. The rest is here: how the model was
fitted, what the diagnosis supports, and the software.
"""

import math
from importlib import metadata

from ppl_models.posterior import diagnosis, recurrence, summary
from ppl_models.posterior.pooling import SAME_OVERLAP
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import Generative
from ppl_models.results import methods_data, methods_model
from ppl_models.results.methods_wording import Citations, counted, listed

# What each state of a diagnosis allows a paper to say of its chains.
_VERDICTS = {
    diagnosis.CONVERGED: "The chains passed the checks of convergence",
    diagnosis.TOO_SHORT: "The chains did not pass all the checks of convergence",
    diagnosis.DRIFTING: "The chains had not converged, since the log joint was still rising",
    diagnosis.NEARBY_MODES: (
        "The chains did not pass all the checks of convergence, and appear to have settled in "
        "nearby modes"
    ),
    diagnosis.NO_STRUCTURE: "The chains shared little structure",
}


def paragraph(model: Generative, posterior: Posterior) -> str:
    """Describe a fit's data, model, settings, diagnosis and software, and list the references."""
    citations = Citations()
    reads = "words" if vars(model).get("n_clusters") else model.schema.reads
    if posterior.method in ("gibbs", "nuts"):
        fitting = [*_chains(model, posterior, citations), *_diagnosis_of_chains(posterior)]
    elif posterior.method == "em":
        fitting = _em(posterior)
    else:
        fitting = _svi(posterior)
    sentences = [
        *methods_data.sentences(posterior, reads, citations),
        *methods_model.sentences(model, posterior, citations),
        *fitting,
        _software(posterior, citations),
    ]
    return f"{' '.join(sentences)}\n\nReferences: {' '.join(citations.references())}"


def _chains(model: Generative, posterior: Posterior, citations: Citations) -> list[str]:
    """How the chains of Gibbs or NUTS were run."""
    settings = posterior.settings
    step = "sweep" if posterior.method == "gibbs" else "step"
    n_chains = posterior.means.sizes["chain"]
    found = [
        f"We ran {counted(n_chains, 'chain')} of {_sampler(model, posterior, citations)}, "
        f"with the seed {settings['seed']}."
    ]
    if not settings["draws"]:
        return [*found, "The run was interrupted before any draw, and shows only where it stopped."]

    each = "Each chain" if n_chains > 1 else "The chain"
    if settings.get("start") == "merged":
        found.append(f"{each} started from a search that began with more topics and merged them.")
    thinning = f", one every {settings['thin']:,} {step}s" if settings.get("thin", 1) > 1 else ""
    found.append(
        f"{each} gave {counted(settings['draws'], 'draw')}{thinning}, after "
        f"{counted(settings['warmup'], step)} of warmup."
    )
    if posterior.stop_reason == "interrupted":
        found.append("The run was interrupted before its planned end.")
    if posterior.axis and n_chains > 1:
        found.append(
            f"We matched the {_component(posterior)}s across chains, and report those of the chain "
            "with the highest mean log joint."
        )
    return found


def _sampler(model: Generative, posterior: Posterior, citations: Citations) -> str:
    if posterior.method == "nuts":
        return (
            f"the No-U-Turn Sampler {citations.cite('Hoffman and Gelman 2014')} on the model with "
            "any discrete variables summed out, at a target acceptance rate of "
            f"{posterior.settings['target_accept']:g}"
        )
    if not methods_model.is_own(model):
        return "Gibbs sampling"
    if posterior.settings.get("sweep") == "parallel":
        return "blocked Gibbs sampling"
    if posterior.axis == "topic":
        return f"collapsed Gibbs sampling {citations.cite('Griffiths and Steyvers 2004')}"
    return "collapsed Gibbs sampling"


def _component(posterior: Posterior) -> str:
    """What the model has several of, in no particular order, such as "topic"."""
    return "cluster" if posterior.axis == "label" else str(posterior.axis)


def _diagnosis_of_chains(posterior: Posterior) -> list[str]:
    """Whether the chains converged, and how many of the topics they all found."""
    if not posterior.settings["draws"]:
        return []
    if posterior.means.sizes["chain"] < 2:
        return ["With a single chain, convergence could not be established."]
    diagnosed = diagnosis.diagnose(posterior)
    r_hats = diagnosed.table["r_hat"].dropna() if "r_hat" in diagnosed.table else None
    if r_hats is None or r_hats.empty:
        found = ["Convergence was not established, since the draws gave no value of R-hat."]
    else:
        judged = (
            f"over the log joint and, of each stored variable, up to {summary.MAX_JUDGED_ENTRIES} "
            "of the largest entries and those on which the chains differed most"
        )
        if list(r_hats.index) == ["log_joint"]:
            judged = "judged by the log joint alone"
        # Both are rounded against the fit, so that neither looks better than it is.
        r_hat = r_hats.max() if math.isinf(r_hats.max()) else math.ceil(r_hats.max() * 100) / 100
        found = [
            f"{_VERDICTS[diagnosed.state]}. R-hat was at most {r_hat:.2f} and the effective sample "
            f"size at least {diagnosed.table['ess'].min():,.0f}, {judged}."
        ]
    if "diverging" in posterior.stats:
        n_diverged = int(posterior.stats["diverging"].sum())
        found.append(f"The draws had {counted(n_diverged, 'divergent transition')}.")
    if diagnosed.topics is not None and len(diagnosed.topics) > 1:
        n_reliable = int((diagnosed.topics == recurrence.RELIABLE).sum())
        found.append(
            f"Of the {len(diagnosed.topics):,} {_component(posterior)}s, {n_reliable:,} recurred "
            f"in every chain (with at least {SAME_OVERLAP:.0%} of the word probability in common) "
            "and stood apart from the corpus's overall word frequencies."
        )
    return found


def _em(posterior: Posterior) -> list[str]:
    """How EM was run, and why it stopped."""
    settings = posterior.settings
    # Older fits lack this setting. Their EM was exact unless they were of a topic model.
    is_exact = settings.get("exact", "topic_word" not in posterior.means)
    name = "expectation maximization (EM)"
    if not is_exact:
        name = f"variational {name}, an approximation"
    found = [
        f"We estimated the parameters by {name}, with the seed {settings['seed']}"
        f"{_restarts(posterior)}."
    ]
    if settings.get("anneal"):
        found.append("The first iterations used deterministic annealing.")
    if settings.get("unlabeled_weight") not in (None, 1):
        found.append(f"Each unlabeled document had the weight {settings['unlabeled_weight']:g}.")

    # The history begins with the objective before any iteration.
    iterations = counted(posterior.history.sizes["step"] - 1, "iteration")
    if posterior.stop_reason == "converged":
        found.append(
            f"EM reached a local maximum after {iterations}, at a tolerance of {settings['tol']:g}."
        )
    else:
        found.append(f"EM was stopped after {iterations}, before it had converged.")
    return [*found, *_empty_topics(posterior), "The results are point estimates."]


def _svi(posterior: Posterior) -> list[str]:
    """How SVI was run, and whether its bound had stopped rising."""
    settings = posterior.settings
    if posterior.stop_reason == "interrupted":
        outcome = "The fit was interrupted before it had converged."
    elif diagnosis.diagnose(posterior).state == diagnosis.DRIFTING:
        outcome = "The evidence lower bound was still rising, so the fit had not converged."
    else:
        outcome = "The evidence lower bound had leveled off."
    return [
        "We approximated the posterior by mean-field stochastic variational inference, in "
        f"{counted(posterior.history.sizes['step'], 'step')} with the seed {settings['seed']}"
        f"{_restarts(posterior)}, and took {counted(settings['draws'], 'draw')} from the result.",
        outcome,
        *_empty_topics(posterior),
        "Such an approximation tends to understate uncertainty.",
    ]


def _empty_topics(posterior: Posterior) -> list[str]:
    """A sentence on the topics for which EM or SVI found no use, if there are any."""
    diagnosed = diagnosis.diagnose(posterior)
    if diagnosed.state != diagnosis.EMPTY_TOPICS or diagnosed.topics is None:
        return []
    n_empty = int((diagnosed.topics == recurrence.GENERIC).sum())
    return [
        f"It left {n_empty:,} of the {len(diagnosed.topics):,} {_component(posterior)}s empty, or "
        "with just the corpus's common words."
    ]


def _restarts(posterior: Posterior) -> str:
    """A clause on the number of starts, if there were several and all of them were made."""
    n_starts = posterior.settings.get("restarts", 1)
    if n_starts == 1 or posterior.stop_reason == "interrupted":
        return ""
    return f", keeping the best of {n_starts:,} starts"


def _software(posterior: Posterior, citations: Citations) -> str:
    """The libraries. A saved fit does not record their versions, so these are today's."""
    libraries = ["ppl-models", "NumPyro", "JAX"]
    if posterior.tokenizing is not None and posterior.tokenizing.stem is not None:
        libraries.append("PyStemmer")
    versions = [f"{name} {_version(name)}" for name in libraries]
    return (
        f"The software was ppl-models, which builds on NumPyro "
        f"{citations.cite('Phan et al. 2019')} and JAX {citations.cite('Bradbury et al. 2018')}; "
        f"this report was made with {listed(versions)}."
    )


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # It runs from a copy of the source.
        return "(version unknown)"
