"""Plate diagrams as papers draw them, laid out on a grid and drawn with Matplotlib.

The main plate is the one that holds the observed sites, which is usually that of the documents.
Its sites run from left to right, parents before children, and all other sites stand beside it.
A fixed prior is a small dot, outside all plates.
"""

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # slow to import
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The size of a cell of the grid, and of a site's circle, in inches.
COLUMN_WIDTH = 1.3
ROW_HEIGHT = 1.35
RADIUS = 0.38
PRIOR_RADIUS = 0.05


class Node(NamedTuple):
    """A site of the program, which is one circle of the diagram."""

    parents: list[str]
    plates: tuple[str, ...]  # outermost first
    distribution: str
    observed: bool
    prior: str = ""  # The label of its fixed prior, such as "alpha = 0.1", if it has one.


class Cell(NamedTuple):
    """A place on the grid. Columns count to the right, and rows count down."""

    column: int
    row: int


Nodes = Mapping[str, Node]


def layout(nodes: Nodes) -> dict[str, Cell]:
    """Give each site a cell, so that no plate covers a site that is not in it."""
    main_plate = next((node.plates[:1] for node in nodes.values() if node.observed), ())
    inside = {name: node for name, node in nodes.items() if node.plates[:1] == main_plate}
    cells = _layout_in_main_plate(inside)

    # Sites that share another plate are stacked together. A site in no plate is a stack by itself.
    stacks: dict[object, list[str]] = {}
    for name, node in nodes.items():
        if name not in inside:
            stacks.setdefault(node.plates[:1] or name, []).append(name)

    # A lone site whose children are all outside the main plate, such as beta, is placed last.
    outer = {}
    for name in nodes.keys() & stacks.keys():
        children = [child for child, node in nodes.items() if name in node.parents]
        if children and all(nodes[child].plates and child not in inside for child in children):
            outer[name] = children[0]
    stacks = {key: stack for key, stack in stacks.items() if key not in outer}

    # A stack goes on the right if it is a parent of an observed site, and otherwise on the left.
    # It begins level with its highest child, or lower if that place is taken.
    left_column = -1
    right_column = 1 + max((cell.column for cell in cells.values()), default=0)
    first_free_row = {left_column: 0, right_column: 0}
    for stack in stacks.values():
        children = [name for name, node in inside.items() if set(stack) & set(node.parents)]
        column = right_column if any(inside[name].observed for name in children) else left_column
        highest_child_row = min((cells[name].row for name in children), default=0)
        first_row = max(first_free_row[column], highest_child_row)
        for row, name in enumerate(stack, start=first_row):
            cells[name] = Cell(column, row)
        first_free_row[column] = first_row + len(stack)

    # It stands beyond its first child, so that its arrow crosses nothing.
    for name, child in sorted(outer.items()):
        column, row = cells[child]
        column += 1 if column == right_column else -1
        while Cell(column, row) in cells.values():
            row += 1
        cells[name] = Cell(column, row)
    return cells


def _layout_in_main_plate(nodes: Nodes) -> dict[str, Cell]:
    """Give each inner plate rows of its own, and put the other sites wherever there is room."""
    columns = _columns(nodes)
    nestings = dict.fromkeys(node.plates for node in nodes.values())
    inner_first = sorted(nestings, key=lambda plates: len(plates) < 2)
    cells: dict[str, Cell] = {}
    taken: set[Cell] = set()
    for plates in inner_first:
        is_inner_plate = len(plates) > 1
        first_row = max((cell.row + 1 for cell in taken), default=0) if is_inner_plate else 0
        members = [name for name, node in nodes.items() if node.plates == plates]
        for name in members:
            row = first_row
            while Cell(columns[name], row) in taken:
                row += 1
            cells[name] = Cell(columns[name], row)
            taken.add(cells[name])
        # The plate is drawn as a rectangle, so the empty cells in that rectangle are taken too.
        rectangle = itertools.product(*_extent(cells[name] for name in members))
        taken.update(Cell(column, row) for column, row in rectangle)
    return cells


def _columns(nodes: Nodes) -> dict[str, int]:
    """Give each site the first column that is to the right of all its parents among `nodes`."""

    @functools.cache
    def depth(name: str) -> int:
        parents = [parent for parent in nodes[name].parents if parent in nodes]
        return max((depth(parent) + 1 for parent in parents), default=0)

    columns = {name: depth(name) for name in nodes}
    # A site with no parent here moves right, until it stands next to its first child.
    for name in reversed(list(nodes)):
        child_columns = [columns[child] for child, node in nodes.items() if name in node.parents]
        if child_columns and columns[name] == 0:
            columns[name] = min(child_columns) - 1
    return columns


def _extent(cells: Iterable[Cell]) -> tuple[range, range]:
    """The columns and the rows of the smallest rectangle that holds these cells."""
    columns, rows = zip(*cells, strict=True)
    return range(min(columns), max(columns) + 1), range(min(rows), max(rows) + 1)


def _members_of_plates(nodes: Nodes) -> dict[tuple[str, ...], list[str]]:
    """The sites in each plate. A plate is known by its path, such as ("docs", "words")."""
    members: dict[tuple[str, ...], list[str]] = {}
    for name, node in nodes.items():
        for depth in range(len(node.plates)):
            members.setdefault(node.plates[: depth + 1], []).append(name)
    return members


def _layout_of_priors(nodes: Nodes, cells: Mapping[str, Cell]) -> dict[str, Cell]:
    """For each site with a fixed prior, find the nearest free cell that no plate covers."""
    taken = set(cells.values())
    for names in _members_of_plates(nodes).values():
        rectangle = itertools.product(*_extent(cells[name] for name in names))
        taken.update(Cell(column, row) for column, row in rectangle)

    prior_cells = {}
    for name in (name for name, node in nodes.items() if node.prior):
        columns, rows = _extent(taken)
        with_margin = itertools.product(
            range(columns.start - 1, columns.stop + 1), range(rows.start - 1, rows.stop + 1)
        )
        free = [Cell(*place) for place in with_margin if place not in taken]
        # Of equally near cells the outermost is taken, since fewer arrows pass there.
        middle = (columns.start + columns.stop - 1) / 2
        free.sort(key=lambda cell: -abs(cell.column - middle))
        distances = [round(abs(_center(cell) - _center(cells[name])), 6) for cell in free]
        prior_cells[name] = free[distances.index(min(distances))]
        taken.add(prior_cells[name])
    return prior_cells


def _center(cell: Cell) -> complex:
    """A cell's center as x + iy. Complex numbers make the geometry of the arrows short."""
    return complex(cell.column * COLUMN_WIDTH, -cell.row * ROW_HEIGHT)


def draw(nodes: Nodes) -> "Figure":
    """Draw the plate diagram of these sites. Observed ones are shaded."""
    from matplotlib.patches import Circle

    from ppl_models.display import style

    cells = layout(nodes)
    prior_cells = _layout_of_priors(nodes, cells)
    columns, rows = _extent([*cells.values(), *prior_cells.values()])
    figure = style.new_figure(len(columns) * COLUMN_WIDTH + 0.4, len(rows) * ROW_HEIGHT + 0.6)
    axes = figure.add_subplot(aspect="equal")
    font: dict[str, Any] = style.Lettering(nodes).style | {"fontsize": 9}
    _draw_plates(axes, nodes, cells, font)

    centers = {name: _center(cell) for name, cell in cells.items()}
    for name, node in nodes.items():
        x, y = centers[name].real, centers[name].imag
        fill = "#CCCCCC" if node.observed else "white"
        axes.add_patch(Circle((x, y), RADIUS, facecolor=fill, edgecolor="black", zorder=2))
        axes.text(x, y, name.replace("_", "_\n"), ha="center", va="center", **font)
        for parent in node.parents:
            others = [center for other, center in centers.items() if other not in (name, parent)]
            _draw_arrow(axes, centers[parent], centers[name], others)

    for name, cell in prior_cells.items():
        dot = _center(cell)
        axes.add_patch(Circle((dot.real, dot.imag), PRIOR_RADIUS, color="black"))
        # The label goes under the dot, unless the arrow does.
        height = 0.2 if cell.row < cells[name].row else -0.2
        axes.text(dot.real, dot.imag + height, nodes[name].prior, ha="center", va="center", **font)
        axes.update_datalim([(dot.real - 0.5, dot.imag - 0.3), (dot.real + 0.5, dot.imag + 0.3)])
        others = [center for other, center in centers.items() if other != name]
        _draw_arrow(axes, dot, centers[name], others, parent_radius=PRIOR_RADIUS)
    axes.autoscale()
    axes.margins(0.01)
    axes.set_axis_off()
    return figure


def _draw_plates(
    axes: "Axes", nodes: Nodes, cells: Mapping[str, Cell], font: Mapping[str, Any]
) -> None:
    """Draw a labeled rectangle around the sites of each plate."""
    from matplotlib.patches import Rectangle

    from ppl_models.display.style import GRAY

    for path, names in sorted(_members_of_plates(nodes).items()):
        padding = RADIUS + 0.1
        bottom_padding = RADIUS + 0.3  # The label goes at the bottom.
        holds_a_plate = any(len(nodes[name].plates) > len(path) for name in names)
        if holds_a_plate:
            padding += 0.1
            bottom_padding += 0.27
        columns, rows = _extent(cells[name] for name in names)
        left = columns[0] * COLUMN_WIDTH - padding
        right = columns[-1] * COLUMN_WIDTH + padding
        top = -rows[0] * ROW_HEIGHT + padding
        bottom = -rows[-1] * ROW_HEIGHT - bottom_padding
        box = Rectangle((left, bottom), right - left, top - bottom, fill=False, color=GRAY)
        axes.add_patch(box)
        axes.text(right - 0.05, bottom + 0.06, path[-1], ha="right", color="#555555", **font)


def _draw_arrow(
    axes: "Axes",
    parent: complex,
    child: complex,
    others: Iterable[complex],
    parent_radius: float = RADIUS,
) -> None:
    """Draw an arrow between the circles at two centers. It bends if another is in its way."""
    from matplotlib.patches import FancyArrowPatch

    length = abs(child - parent)
    direction = (child - parent) / length
    # Dividing by the direction turns the plane, so that the arrow lies along the real axis.
    offsets = [(other - parent) / direction for other in others]
    is_blocked = any(0 < offset.real < length and abs(offset.imag) < RADIUS for offset in offsets)
    bend = 1.2 / length if is_blocked else 0.0
    tail = parent + parent_radius * direction
    head = child - RADIUS * direction
    arrow = FancyArrowPatch(
        (tail.real, tail.imag),
        (head.real, head.imag),
        arrowstyle="-|>",
        mutation_scale=12,
        connectionstyle=f"arc3,rad={bend}",
        color="black",
    )
    axes.add_patch(arrow)
