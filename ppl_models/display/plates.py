"""Plate diagrams as the papers draw them: a document's sites left to right, the rest beside."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

COLUMN, ROW, RADIUS = 1.3, 1.35, 0.38  # inches


class Node(NamedTuple):
    """A site of the program."""

    parents: list[str]
    plates: tuple[str, ...]  # outermost first
    distribution: str
    observed: bool


Nodes = Mapping[str, Node]
Places = dict[str, tuple[int, int]]  # column and row


def places(nodes: Nodes) -> Places:
    """A cell for each site, so that no plate covers a site that is not in it."""
    home = next((node.plates[:1] for node in nodes.values() if node.observed), ())
    inner = {name: node for name, node in nodes.items() if node.plates[:1] == home}
    found = _within_home(inner)
    columns = {False: -1, True: 1 + max((column for column, _ in found.values()), default=0)}
    free_from = {False: 0, True: 0}
    outer: dict[object, list[str]] = {}
    for name in (name for name in nodes if name not in inner):
        outer.setdefault(nodes[name].plates[:1] or name, []).append(name)
    for group in outer.values():
        children = [name for name, node in inner.items() if set(group) & set(node.parents)]
        right = any(inner[name].observed for name in children)
        row = max(free_from[right], min((found[name][1] for name in children), default=0))
        found |= {name: (columns[right], row + i) for i, name in enumerate(group)}
        free_from[right] = row + len(group)
    return found


def _within_home(nodes: Nodes) -> Places:
    @functools.cache
    def column(name: str) -> int:
        return max(
            (column(parent) + 1 for parent in nodes[name].parents if parent in nodes), default=0
        )

    columns = {name: column(name) for name in nodes}
    for name in reversed(list(nodes)):  # a site with no parent here stands next to its first child
        children = [columns[child] for child, node in nodes.items() if name in node.parents]
        if children and not columns[name]:
            columns[name] = min(children) - 1
    found: Places = {}
    taken: set[tuple[int, int]] = set()
    # Each inner plate has rows of its own. The other sites go wherever there is room.
    for plates in sorted(dict.fromkeys(n.plates for n in nodes.values()), key=lambda p: len(p) < 2):
        first = max((row + 1 for _, row in taken), default=0) if len(plates) > 1 else 0
        members = [name for name, node in nodes.items() if node.plates == plates]
        for name in members:
            cells = ((columns[name], row) for row in itertools.count(first))
            found[name] = next(cell for cell in cells if cell not in taken)
            taken.add(found[name])
        across, down = _extent(found[name] for name in members)
        taken |= set(itertools.product(across, down))
    return found


def _extent(cells: Iterable[tuple[int, int]]) -> list[range]:
    return [range(min(along), max(along) + 1) for along in zip(*cells, strict=True)]


def draw(nodes: Nodes) -> "Figure":
    from matplotlib.patches import Circle, FancyArrowPatch, Rectangle

    from ppl_models.display import style

    cells = places(nodes)
    at = {name: complex(column * COLUMN, -row * ROW) for name, (column, row) in cells.items()}
    columns, rows = _extent(cells.values())
    figure = style.new_figure(len(columns) * COLUMN + 0.4, len(rows) * ROW + 0.6)
    axes = figure.add_subplot(aspect="equal")
    lettering: dict[str, Any] = style.Lettering(nodes).style | {"fontsize": 9}
    paths = {node.plates[: i + 1] for node in nodes.values() for i in range(len(node.plates))}
    for path in sorted(paths):
        across, down = _extent(cells[n] for n in nodes if nodes[n].plates[: len(path)] == path)
        nested = any(len(other) > len(path) and other[: len(path)] == path for other in paths)
        side, below = RADIUS + 0.1 + 0.1 * nested, RADIUS + 0.3 + 0.27 * nested
        left, right = across[0] * COLUMN - side, across[-1] * COLUMN + side
        bottom, top = -down[-1] * ROW - below, -down[0] * ROW + side
        box = Rectangle((left, bottom), right - left, top - bottom, fill=False, color=style.GRAY)
        axes.add_patch(box)
        axes.text(right - 0.05, bottom + 0.06, path[-1], ha="right", color="#555555", **lettering)
    for name, node in nodes.items():
        center, fill = (at[name].real, at[name].imag), "#CCCCCC" if node.observed else "white"
        axes.add_patch(Circle(center, RADIUS, facecolor=fill, edgecolor="black", zorder=2))
        axes.text(*center, name.replace("_", "_\n"), ha="center", va="center", **lettering)
        for parent in node.parents:
            length, others = abs(at[name] - at[parent]), set(at) - {name, parent}
            along = (at[name] - at[parent]) / length
            offsets = [(at[other] - at[parent]) / along for other in others]
            blocked = any(0 < x.real < length and abs(x.imag) < RADIUS for x in offsets)
            ends = at[parent] + RADIUS * along, at[name] - RADIUS * along
            arrow = FancyArrowPatch(
                *((end.real, end.imag) for end in ends),
                arrowstyle="-|>",
                mutation_scale=12,
                connectionstyle=f"arc3,rad={blocked * 1.2 / length}",
                color="black",
            )
            axes.add_patch(arrow)
    axes.autoscale()
    axes.margins(0.01)
    axes.set_axis_off()
    return figure
