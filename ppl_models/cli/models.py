"""The model that the options choose, for the commands that fit one."""

import argparse

from ppl_models import CTM, NCTM, MultinomialMixture, SubtopicMixture
from ppl_models.arguments import whole_number
from ppl_models.cli.options import flag
from ppl_models.errors import InputError
from ppl_models.models.base import Model

_TAKEN_BY = {
    "topics": ("ctm", "nctm"),
    "clusters": ("mixture",),
    "subtopics": ("subtopic",),
    "relevance_by_topic": ("nctm",),
    "learn_priors": ("ctm", "nctm"),
}


def chosen_model(name: str, args: argparse.Namespace) -> Model:
    for option, users in _TAKEN_BY.items():
        if vars(args).get(option) is not None and args.model not in (None, *users):
            raise InputError(
                f"{flag(option)} is an option of {' and '.join(users)}, not of {name}."
            )
    if name == "mixture":
        return MultinomialMixture(n_clusters=args.clusters)
    if name == "subtopic":
        return SubtopicMixture(_size("subtopics", args, 2))
    topics = _size("topics", args, 10 if args.file else 4)  # the built-in corpus has four themes
    if name == "ctm":
        return CTM(topics)
    return NCTM(topics, relevance_by_topic=bool(args.relevance_by_topic))


def _size(option: str, args: argparse.Namespace, usual: int) -> int:
    return usual if vars(args)[option] is None else whole_number(flag(option), vars(args)[option])
