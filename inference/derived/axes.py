"""Naming the axes of a story's continuous sites.

Two axes are the same if they lie on one plate, or if one latent site indexes both. The name is the
plate's, so that the plate "topics" is the axis "topic". Without a plate it comes from the name of a
table such as `doc_topic`, or else from the latent site. What picks a row of words is a "topic".
"""

import dataclasses
from collections.abc import Hashable

from inference.derived.branches import Branch, Kind
from inference.derived.reading import Reading
from inference.derived.shares import SHARES

Place = tuple[str, int]  # A site and one of its axes. The values of a latent site are its axis 0.

RESERVED = ("chain", "draw", "step", "doc", "word", "word_token", "tag_token")


@dataclasses.dataclass(frozen=True)
class Axes:
    """The names of a story's axes.

    Attributes
    ----------
    of_sites : dict
        The axes of each table, hyperparameter and latent site, and of the shares.
    sizes : dict
        The length of each axis.
    offsets : dict
        For a pair of axes (a, b), the number n such that entry i of a is entry i + n of b. It is
        there if one latent site indexes both, as when a table has one more row than z has values.
    chosen : tuple
        The axes along which a latent site picks a table's row.
    """

    of_sites: dict[str, tuple[str, ...]]
    sizes: dict[str, int]
    offsets: dict[tuple[str, str], int]
    chosen: tuple[str, ...]


def axes_of(reading: Reading, branches: dict[str, list[Branch]]) -> Axes:
    story = reading.survey
    continuous = story.tables | story.hyperparameters
    shapes = {name: site.shape for name, site in continuous.items()}
    shapes |= {name: (choice.outcomes,) for name, choice in story.latent.items()}
    if SHARES in story.choices:
        shapes[SHARES] = reading.cells.of_table[SHARES].shape
    size = {(name, axis): n for name, shape in shapes.items() for axis, n in enumerate(shape)}

    # Each place is joined to others, and to the names that are proposed for it.
    joined: dict[Hashable, set[Hashable]] = {}

    def join(first: Hashable, second: Hashable) -> None:
        both = joined.get(first, {first}) | joined.get(second, {second})
        joined.update(dict.fromkeys(both, both))

    shifted: list[tuple[Place, Place, int]] = []
    chosen: list[Place] = []
    for name, site in continuous.items():
        for axis, plate in enumerate(site.axis_plates):
            if plate:
                join((name, axis), ("plate", plate, size[name, axis]))
    for branch in (branch for of_site in branches.values() for branch in of_site if branch.table):
        for axis, index in enumerate(branch.indices):
            place = (str(branch.table), axis)
            if place not in size:  # It is the outcome of a Beta.
                continue
            if index.sites and axis < len(branch.indices) - 1:
                chosen.append(place)
            if index.kind is Kind.SITE:
                values = (index.sites[0], 0)
                if index.offset == 0 and size[place] == size[values]:
                    join(place, values)
                else:
                    shifted.append((values, place, index.offset))
            elif index.kind is Kind.DOCUMENT and size[place] == story.documents.n_docs:
                join(place, ("corpus", "doc", size[place]))
            elif index.kind is Kind.OBSERVED:
                observed = story.choices[branch.site].observes or branch.site
                join(place, ("corpus", observed, size[place]))
    for name, site in story.hyperparameters.items():
        # A vector of concentrations has no plate, and ends as the tables that depend on it do.
        for table_name, table in story.tables.items():
            has_free_end = site.shape and site.axis_plates[-1] is None
            if has_free_end and name in table.depends_on and table.shape[-1:] == site.shape[-1:]:
                join((name, len(site.shape) - 1), (table_name, len(table.shape) - 1))
                break

    word_sites = [name for name, choice in story.choices.items() if choice.observes == "word"]
    word_tables = {table for name in word_sites for table in story.choices[name].tables}
    name_of: dict[Place, str] = {}
    taken = {*RESERVED, *continuous}
    # Axes with a plate or a vocabulary have the first pick of names.
    for place in sorted(size, key=lambda p: all(x in size for x in joined.get(p, {p}))):
        if place not in name_of:
            members = joined.get(place, {place})
            places = [other for other in size if other in members]
            picks_words = any(p in chosen and p[0] in word_tables for p in places)
            name = _name(reading, members, places, shapes, taken, picks_words)
            taken.add(name)
            name_of |= dict.fromkeys(places, name)

    offsets = {(name_of[a], name_of[b]): n for a, b, n in shifted if name_of[a] != name_of[b]}
    of_sites = {}
    for name, shape in shapes.items():
        axes: list[str] = []
        for axis in range(len(shape)):
            own = name_of[name, axis]
            if own in axes:  # An array may not have two axes of one name.
                name_of[name, axis] = f"{own}_{axis}"
                offsets[own, name_of[name, axis]] = 0
            axes.append(name_of[name, axis])
        of_sites[name] = tuple(axes)
    sizes = {name_of[place]: n for place, n in size.items()}
    return Axes(of_sites, sizes, offsets, tuple(dict.fromkeys(name_of[p] for p in chosen)))


def _name(
    reading: Reading,
    members: set[Hashable],
    places: list[Place],
    shapes: dict[str, tuple[int, ...]],
    taken: set[str],
    picks_words: bool,
) -> str:
    """The best name that is still free for the axis that these places share."""
    story = reading.survey
    labels = sorted(member for member in members if isinstance(member, tuple) and len(member) == 3)
    proposed = []
    for source, label, size in labels:
        is_documents = label in ("docs", "documents") and size == story.documents.n_docs
        if is_documents or (source == "corpus" and label in ("doc", "word", "tag")):
            return "doc" if is_documents else label
        proposed += [_singular(label), label] if source == "plate" else [label]
    for site, axis in places:
        parts = site.split("_")
        if site in story.tables and len(parts) == len(shapes[site]) > 1:
            proposed.append(parts[axis])
    sites = [site for site, _ in places if site in story.latent]
    proposed += [site for site in sites if len(site) > 2]  # A letter makes a poor name.
    proposed += ["topic", *sites] if picks_words else sites
    proposed.append("{}_dim_{}".format(*places[0]))
    return next(name for name in proposed if name not in taken)


def _singular(plate: str) -> str:
    if plate.endswith("ies"):
        return plate.removesuffix("ies") + "y"
    return plate.removesuffix("es") if plate.endswith("sses") else plate.removesuffix("s")
