"""The schema of a derived model: what is found out about its axes, and the `Schema` that says so.

What is found is kept as plain lists and dictionaries, so that a saved fit can hold it.
"""

import functools
import itertools
from typing import Literal, TypedDict

import numpy as np

from inference.contracts import Arrays
from inference.derived.axes import Axes, axes_of
from inference.derived.branches import branches_of
from inference.derived.reading import Reading
from inference.derived.symmetry import symmetries
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.schema import Permutable, Schema, Variable


class Outline(TypedDict):
    """All that a derived model's schema is built from."""

    tables: dict[str, list[str]]  # the axes of each Dirichlet or Beta site
    others: dict[str, list[str]]  # and of each hyperparameter and latent site
    numbered: dict[str, int]  # the length of each axis that the corpus does not name
    groups: dict[str, list[int]]  # of each axis that may be renumbered, as in `Permutable`
    followers: dict[str, dict[str, int]]
    unmatched: list[str]
    words_by: list[str]  # the table of word probabilities and its axis of rows, if there is one
    observed: dict[str, str]  # as in `Schema`


def outline_of(reading: Reading, corpus: Corpus) -> Outline:
    story = reading.survey
    axes = axes_of(reading, branches_of(reading))
    words_by = _word_table(reading, axes)
    symmetric = symmetries(reading, axes, preferred=words_by[1] if words_by else None)

    of_corpus = {
        "doc": len(corpus),
        "word": len(corpus.vocabulary),
        "tag": len(corpus.tag_vocabulary),
        "label": len(corpus.classes),
    }
    # Two tags that always occur together are alike too, but they keep their names and places.
    symmetric = {
        axis: symmetry
        for axis, symmetry in symmetric.items()
        if of_corpus.get(axis) != axes.sizes[axis] or len(set(symmetry.groups)) == 1
    }
    continuous = story.tables | story.hyperparameters
    of_continuous = {axis for name in continuous for axis in axes.of_sites[name]}
    numbered = {
        axis: size
        for axis, size in axes.sizes.items()
        if axis in of_continuous and (of_corpus.get(axis) != size or axis in symmetric)
    }
    followers = {axis: symmetry.followers for axis, symmetry in symmetric.items()}
    may_differ = [*axes.chosen, *itertools.chain(*followers.values())]

    observed = {c.observes: name for name, c in reversed(story.choices.items()) if c.observes}
    if "known_label" in story.choices.keys() - story.latent.keys():
        observed["known_label"] = "known_label"
    off_their_axes = [site for site in story.latent if axes.of_sites[site] != (site,)]
    for name in [*continuous, *off_their_axes]:
        if name in {"chain", "draw", *of_continuous} or "/" in name:
            raise InputError(
                f"the site {name!r} has the name of an axis, or one with a slash, which a fit "
                "cannot hold. Call a table something like topic_word, and a choice z"
            )
    return Outline(
        tables={name: list(axes.of_sites[name]) for name in story.tables},
        others={name: list(axes.of_sites[name]) for name in story.hyperparameters}
        | {name: [choice.plate] for name, choice in story.latent.items()},
        numbered=numbered,
        groups={axis: list(symmetry.groups) for axis, symmetry in symmetric.items()},
        followers=followers,
        unmatched=[a for a in dict.fromkeys(may_differ) if a in numbered and a not in symmetric],
        words_by=words_by,
        observed=observed,
    )


def _word_table(reading: Reading, axes: Axes) -> list[str]:
    """The table that `top_words` shows, and the axis of its rows.

    It is best if a latent site picks the row, and then if there is no other axis to average over.
    """
    candidates = [
        (axis not in axes.chosen, len(own), axis == "doc", -axes.sizes[axis], position, name, axis)
        for position, name in enumerate(reading.survey.tables)
        if (own := axes.of_sites[name])[-1:] == ("word",)
        for axis in own[:-1]
    ]
    return list(min(candidates)[-2:]) if candidates else []


def schema_of(outline: Outline) -> Schema:
    tables = outline["tables"]
    variables = {name: Variable(tuple(own)) for name, own in (tables | outline["others"]).items()}

    word_table = rows = None
    if outline["words_by"]:
        word_table, rows = outline["words_by"]
        if len(tables[word_table]) > 2:
            source, word_table = word_table, f"{word_table}_by_{rows}"
            others = [i - len(tables[source]) for i, a in enumerate(tables[source]) if a != rows]
            average = functools.partial(_average, source, tuple(others[:-1]))
            variables[word_table] = Variable((rows, "word"), derived_from=(source,), derive=average)

    permutable = {}
    for axis, groups in outline["groups"].items():
        with_axis = [name for name, own in tables.items() if axis in own]
        match_by = word_table if axis == rows else max(with_axis, key=lambda n: len(tables[n]))
        followers = tuple(outline["followers"][axis].items())
        permutable[axis] = Permutable(str(match_by), groups=tuple(groups), followers=followers)

    # The product of two tables along such an axis does not depend on its order, so `check` uses it.
    products = {
        f"{left} @ {right}": (left, right)
        for (left, a), (right, b) in itertools.permutations(tables.items(), 2)
        if len(a) == len(b) == 2 and a[1] == b[0] and a[0] != b[1] and a[1] in outline["numbered"]
    }
    reads: Literal["words", "tags", "labels"] = "words"
    if "known_label" in outline["observed"]:
        reads = "labels"
    elif "tag" in outline["observed"]:
        reads = "tags"
    return Schema(
        variables,
        permutable=permutable,
        products=products,
        reads=reads,
        observed=outline["observed"],
        names={axis: functools.partial(_numbers, n) for axis, n in outline["numbered"].items()},
        unmatched=tuple(outline["unmatched"]),
        word_table=word_table,
    )


def _numbers(size: int, corpus: Corpus) -> np.ndarray:
    return np.arange(size)


def _average(name: str, axes: tuple[int, ...], values: Arrays, corpus: Corpus) -> np.ndarray:
    return values[name].mean(axes)
