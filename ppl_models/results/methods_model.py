"""The sentences of a methods paragraph about the model and its priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_models.arguments import GammaPrior
from ppl_models.data.keywords import word_id
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import Generative
from ppl_models.results.methods_wording import Citations, counted, listed
from ppl_models.results.saving import class_name
from ppl_models.schema import describe

# The package's own models: what a paper calls each, and the work that describes it.
_MODELS = {
    "LDA": ("latent Dirichlet allocation", "Blei et al. 2003"),
    "CTM": ("the correspondence topic model, Corr-LDA", "Blei and Jordan 2003"),
    "NCTM": ("the noisy correspondence topic model", "Iwata et al. 2009"),
    "MultinomialMixture": ("a mixture of multinomials", "Nigam et al. 2000"),
    "SubtopicMixture": ("a mixture of multinomials with subtopics", "Nigam et al. 2006"),
}

# The variables that have Dirichlet priors in those models, as a paper would call them.
_DIRICHLET_VARIABLES = {
    "doc_topic": "each document's topic proportions",
    "topic_word": "each topic's words",
    "topic_tag": "each topic's tags",
    "noise_tag": "the noise tags",
    "label_weight": "the weights of the classes",
    "label_word": "each class's words",
    "label_subtopic": "each class's subtopics",
    "subtopic_word": "each subtopic's words",
}

MAX_KEYWORD_TOPICS_LISTED = 20
MAX_KEYWORDS_LISTED = 10  # of one topic


def is_own(model: Generative) -> bool:
    """Whether this is one of the package's models. A user's subclass may tell another story."""
    return class_name(type(model)) in _MODELS


def sentences(model: Generative, posterior: Posterior, citations: Citations) -> list[str]:
    """Describe a fit's model. Of a user's own, only the name and the fields are known."""
    if not is_own(model):
        return [f"We fitted a model of our own, {describe(model)}."]
    fields = vars(model)
    found = [_name_and_size(model, posterior, citations), _priors(model, posterior)]
    learned = posterior.settings.get("learn_priors")
    if learned and posterior.settings["draws"]:  # Before the draws, it may not have happened yet.
        found.append(
            f"We estimated {listed(learned)} during warmup by a fixed-point iteration "
            f"{citations.cite('Minka 2000')}, and then held the result fixed."
        )
    if "eta" in fields and "topic_tag" in posterior.means:
        whose = "In each topic, the" if fields["relevance_by_topic"] else "The"
        found.append(
            f"{whose} probability that a tag is not noise had a "
            f"Beta({fields['eta']:g}, {fields['eta']:g}) prior."
        )
    if fields.get("normalize_length"):
        found.append(f"Every document was weighted as {fields['normalize_length']:g} words.")
    if fields.get("prevalence"):
        found.append(_prevalence(fields, posterior, citations))
    if fields.get("keywords"):
        found.append(_keywords(fields["keywords"], posterior))
    return found


def _name_and_size(model: Generative, posterior: Posterior, citations: Citations) -> str:
    name, work = _MODELS[class_name(type(model))]
    if model.schema.reads == "tags" and "topic_tag" not in posterior.means:
        name, work = _MODELS["LDA"]  # Without tags, nothing else is left of CTM and NCTM.
    sizes = posterior.means.sizes
    if "topic" in sizes:
        size = counted(sizes["topic"], "topic")
    elif "subtopic" in sizes:
        size = f"{counted(sizes['subtopic'], 'subtopic')} in all"
    elif vars(model)["n_clusters"]:
        size = f"{counted(sizes['label'], 'cluster')}, without labels"
    else:
        size = "a component for each label"
    return f"We fitted {name} {citations.cite(work)} with {size}."


def _priors(model: Generative, posterior: Posterior) -> str:
    """The concentration of each Dirichlet prior, and the hyperprior of any that was inferred."""
    parts = []
    inferred = []
    for name, variable in model.schema.variables.items():
        is_unused = "tag" in variable.axes and "topic_tag" not in posterior.means
        if name not in _DIRICHLET_VARIABLES or is_unused or not variable.prior:
            continue
        field = variable.prior
        if getattr(model, field) is None and variable.else_prior:
            field = variable.else_prior
        prior = getattr(model, field)
        parts.append(f"{_concentration(field, prior)} for {_DIRICHLET_VARIABLES[name]}")
        if isinstance(prior, GammaPrior):
            estimate = "estimate" if posterior.method == "em" else "posterior mean"
            inferred.append(
                f" We inferred {field} under a Gamma prior with shape {prior.concentration:g} and "
                f"rate {prior.rate:g}; its {estimate} was {float(posterior.mean(field)):.3g}."
            )
    return f"The Dirichlet priors had the concentrations {listed(parts)}.{''.join(inferred)}"


def _concentration(name: str, prior: Any) -> str:
    if isinstance(prior, GammaPrior):
        return f"{name} (inferred)"
    least, greatest = np.min(prior), np.max(prior)
    if least == greatest:
        return f"{name} = {least:.4g}"
    return f"{name} (asymmetric, from {least:.4g} to {greatest:.4g})"


def _prevalence(fields: Mapping[str, Any], posterior: Posterior, citations: Citations) -> str:
    size = ""
    if posterior.design is not None:
        n_predictors = len(posterior.design.columns) - 1
        size = f", which gave an intercept and {counted(n_predictors, 'predictor')}"
    return (
        "Topic prevalence depended on metadata through Dirichlet-multinomial regression "
        f"{citations.cite('Mimno and McCallum 2008')}, with the formula "
        f'"{fields["prevalence"]}"{size}. A document\'s alpha for each topic was multiplied by the '
        "exponential of a linear function of the standardized predictors, whose coefficients had "
        f"Normal priors with mean 0 and standard deviation {fields['coefficient_scale']:g}."
    )


def _keywords(keywords: Mapping[str, Any], posterior: Posterior) -> str:
    by_count = all(_weights_are_counts(words, posterior) for words in keywords.values())
    topics = []
    for name, words in keywords.items():
        shown = list(words)
        if not by_count and isinstance(words, Mapping):
            shown = [f"{word}: {weight:g}" for word, weight in words.items()]
        topics.append(f'"{name}" ({listed(shown, MAX_KEYWORDS_LISTED)})')
    weight = "count in the corpus" if by_count else "weight, as listed,"
    return (
        f"We seeded {counted(len(keywords), 'topic')} with keywords: "
        f"{listed(topics, MAX_KEYWORD_TOPICS_LISTED)}. Each keyword's {weight} was added to its "
        "prior concentration in its topic."
    )


def _weights_are_counts(words: Any, posterior: Posterior) -> bool:
    """Whether these keywords are known to have their usual weights, their counts in the corpus."""
    if not isinstance(words, Mapping):
        return True
    corpus = posterior.corpus
    if corpus is None:
        return False
    ids = [word_id(word, corpus) for word in words]
    if None in ids:
        return False
    counts = np.asarray(corpus.counts[:, ids].sum(0)).ravel()
    return counts.tolist() == list(words.values())
