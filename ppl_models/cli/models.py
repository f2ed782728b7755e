"""Building the model that the options describe, for the commands that fit one."""

import argparse

from ppl_models import CTM, NCTM, MultinomialMixture, SubtopicMixture
from ppl_models.arguments import whole_number
from ppl_models.cli.options import flag
from ppl_models.errors import InputError
from ppl_models.models.base import Model

DEFAULT_SUBTOPICS = 2
DEFAULT_TOPICS = 10
BUILT_IN_CORPUS_TOPICS = 4  # the number of themes in the corpus that is used without a file

# The options that only some models take, each with those models.
_MODELS_BY_OPTION = {
    "topics": ("ctm", "nctm"),
    "clusters": ("mixture",),
    "subtopics": ("subtopic",),
    "relevance_by_topic": ("nctm",),
    "learn_priors": ("ctm", "nctm"),
}


def chosen_model(name: str, args: argparse.Namespace) -> Model:
    """The model of this name, with the sizes that the options give it."""
    # `check` with no model builds all four, and each then takes only the options that are its own.
    if args.model is not None:
        _refuse_options_of_other_models(name, args)
    if name == "mixture":
        return MultinomialMixture(n_clusters=args.clusters)
    if name == "subtopic":
        return SubtopicMixture(_size("subtopics", args.subtopics, DEFAULT_SUBTOPICS))
    default_topics = DEFAULT_TOPICS if args.file else BUILT_IN_CORPUS_TOPICS
    n_topics = _size("topics", args.topics, default_topics)
    if name == "ctm":
        return CTM(n_topics)
    return NCTM(n_topics, relevance_by_topic=bool(args.relevance_by_topic))


def _refuse_options_of_other_models(name: str, args: argparse.Namespace) -> None:
    for option, models in _MODELS_BY_OPTION.items():
        if getattr(args, option, None) is not None and args.model not in models:
            raise InputError(
                f"{flag(option)} is an option of {' and '.join(models)}, not of {name}."
            )


def _size(option: str, value: int | None, default: int) -> int:
    """An option's value, which must be positive, or the default if it was not given."""
    return default if value is None else whole_number(flag(option), value)
