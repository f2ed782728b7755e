"""Building the model that the options describe, for the commands that fit one."""

import argparse

from ppl_models import CTM, LDA, NCTM, MultinomialMixture, SubtopicMixture
from ppl_models.arguments import whole_number
from ppl_models.cli.options import TOPIC_MODELS, flag
from ppl_models.data.keyword_files import read_keywords
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.models.topic_base import TopicModel
from ppl_models.results.methods_wording import listed

DEFAULT_SUBTOPICS = 2
DEFAULT_TOPICS = 10
BUILT_IN_CORPUS_TOPICS = 4  # the number of themes in the corpus that is used without a file

# The options that only some models take, each with those models.
_MODELS_BY_OPTION: dict[str, tuple[str, ...]] = {
    "topics": TOPIC_MODELS,
    "prevalence": TOPIC_MODELS,
    "keywords": TOPIC_MODELS,
    "by": TOPIC_MODELS,
    "cluster": TOPIC_MODELS,
    "tables": TOPIC_MODELS,
    "clusters": ("mixture",),
    "subtopics": ("subtopic",),
    "relevance_by_topic": ("nctm",),
    "learn_priors": TOPIC_MODELS,
}
_ALSO_FOR_CLUSTERS = ("by", "cluster", "tables")


def chosen_model(name: str, args: argparse.Namespace) -> Model:
    """The model of this name, with the sizes, formula and keywords that the options give it."""
    # `check` with no model builds several, and each then takes only the options that are its own.
    if args.model is not None:
        _refuse_options_of_other_models(name, args)
    if name == "mixture":
        return MultinomialMixture(n_clusters=args.clusters)
    if name == "subtopic":
        return SubtopicMixture(_size("subtopics", args.subtopics, DEFAULT_SUBTOPICS))
    keywords = None
    if args.keywords is not None:
        keywords = read_keywords(args.keywords, has_phrases=bool(args.phrases or args.vocabulary))
    usual_topics = DEFAULT_TOPICS if args.file else BUILT_IN_CORPUS_TOPICS
    n_topics = _size("topics", args.topics, max(usual_topics, len(keywords or ())))
    if name == "nctm":
        return NCTM(
            n_topics,
            prevalence=args.prevalence,
            keywords=keywords,
            relevance_by_topic=bool(args.relevance_by_topic),
        )
    model_class = CTM if name == "ctm" else LDA
    return model_class(n_topics, prevalence=args.prevalence, keywords=keywords)


def keywords_of(model: Model) -> list[str]:
    """The keywords of all a model's topics."""
    if not isinstance(model, TopicModel) or model.keywords is None:
        return []
    return [word for words in model.keywords.values() for word in words]


def _refuse_options_of_other_models(name: str, args: argparse.Namespace) -> None:
    for option, models in _MODELS_BY_OPTION.items():
        if getattr(args, option, None) is None or name in models:
            continue
        if option in _ALSO_FOR_CLUSTERS and name == "mixture" and args.clusters is not None:
            continue
        message = f"{flag(option)} is an option of {listed(models)}, not of {name}."
        if option == "cluster" and name == "mixture":
            message += " For the number of clusters, use --clusters."
        elif option in _ALSO_FOR_CLUSTERS and name == "mixture":
            message += " With --clusters, mixture has it too."
        raise InputError(message)


def _size(option: str, value: int | None, default: int) -> int:
    """An option's value, which must be positive, or the default if it was not given."""
    return default if value is None else whole_number(flag(option), value)
