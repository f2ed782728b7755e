"""A model's generative story: in words, as equations, as a plate diagram and as source."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import graphviz

from inference.programs import stories
from inference.programs.tracing import Program
from ppl_models import markup
from ppl_models.display import plates
from ppl_models.display.plates import Node
from ppl_models.problem import Generative, valid_routines
from ppl_models.schema import describe

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

# The programs keep all tokens in one flat plate, since documents differ in length.
NESTED = {"word_tokens": ("docs", "words"), "tag_tokens": ("docs", "tags")}


@dataclasses.dataclass(frozen=True, repr=False)
class Story:
    """What `Model.story` returns. Print it, or leave it as the last value of a notebook cell."""

    title: str
    text: str
    equations: list[str]
    source: str
    textbook: str  # the source of the sampler that is written to be read, if there is one
    _nodes: dict[str, Node]

    def plot(self) -> "Figure":
        """The plate diagram, traced from the NumPyro program. Observed sites are shaded."""
        return plates.draw(self._nodes)

    @property
    def diagram(self) -> graphviz.Digraph:
        """The same for Graphviz. Only its `render` needs the `dot` program."""
        font = {"fontname": "Helvetica", "fontsize": "12"}
        graph = graphviz.Digraph(graph_attr={**font, "rankdir": "LR"}, node_attr=font)
        _draw_plates(graph, self._nodes, depth=0)
        graph.edges((parent, name) for name, node in self._nodes.items() for parent in node.parents)
        return graph

    def __repr__(self) -> str:
        sites = [
            f"{name}{' (observed)' * node.observed}: {node.distribution}"
            + (f" given {', '.join(node.parents)}" if node.parents else "")
            + (f", over {' and '.join(node.plates)}" if node.plates else "")
            for name, node in self._nodes.items()
        ]
        parts = [
            self.title,
            *(textwrap.fill(paragraph, 96) for paragraph in self.text.split("\n\n")),
            textwrap.indent("\n".join(self.equations), "    "),
            "The sites of the program:\n\n" + textwrap.indent("\n".join(sites), "    "),
            "`story.plot()` draws these as a plate diagram.",
            self.source,
            self.textbook,
        ]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from ppl_models.display import style

        drawing = markup.image(style.png(self.plot()), "png", "Plate diagram")
        words = [("text", paragraph.replace("`", "")) for paragraph in self.text.split("\n\n")]
        equations = ("code", "\n".join(self.equations))
        sources = ("beside", [code for code in (self.source, self.textbook) if code])
        return markup.fragment([("title", self.title), *words, equations, drawing, sources])


def _draw_plates(graph: graphviz.Digraph, nodes: dict[str, Node], depth: int) -> None:
    inner: dict[str, dict[str, Node]] = {}
    for name, node in nodes.items():
        if len(node.plates) > depth:
            inner.setdefault(node.plates[depth], {})[name] = node
        else:
            graph.node(name, style="filled", fillcolor="#CCCCCC" if node.observed else "white")
    for plate, members in inner.items():
        with graph.subgraph(name=f"cluster_{plate}") as box:
            box.attr(label=plate, labelloc="t", labeljust="l", color="#777777")
            _draw_plates(box, members, depth + 1)


def about(model: Generative) -> str:
    """The part of the model's docstring that tells its story.

    The story ends at the first NumPy-style section, such as "Parameters". The docstring that a
    dataclass writes for itself tells none.
    """
    docstring = inspect.cleandoc(type(model).__doc__ or "")
    if docstring.startswith(f"{type(model).__name__}("):
        return ""
    underlined_heading = r"\n\n[A-Z][A-Za-z ]*\n-{3,}\n"
    return re.split(underlined_heading, docstring, maxsplit=1)[0]


def tell(model: Generative, program: Program) -> Story:
    """What `Model.story` does."""
    paragraphs, routines = about(model).split("\n\n"), valid_routines(model)
    equations = [x.strip() for p in paragraphs if " ~ " in p for x in p.splitlines()]
    text = "\n\n".join(" ".join(p.split()) for p in paragraphs if " ~ " not in p)
    shown = _source(routines.textbook) if routines and routines.textbook else ""
    textbook = shown and f"# The collapsed Gibbs sampler that was derived from it.\n\n{shown}"
    source = _source(_with_priors(getattr(program, "func", program)))
    return Story(describe(model), text, equations, source, textbook, _trace(program))


def _trace(program: Program) -> dict[str, Node]:
    """Sites such as `name[0]` and `name[1]` are drawn as one, in a plate of labels."""
    parents, nodes = stories.parents(program), {}
    for site, facts in stories.sites(program).items():
        name, indexed, _ = site.partition("[")
        above = sorted({parent.partition("[")[0] for parent in parents[site]})
        kind = facts.distribution.removesuffix("Given").removesuffix("Probs")
        nested = dict.fromkeys(x for plate in facts.plates for x in NESTED.get(plate, [plate]))
        nodes[name] = Node(above, ("labels",) if indexed else (*nested,), kind, facts.observed)
    return nodes


def _with_priors(function: Callable[..., object]) -> list[Callable[..., object]]:
    """A program's function, after the functions of priors that it calls."""
    if not inspect.isfunction(function):
        return [function]
    scope, names = function.__globals__, function.__code__.co_names
    homes = [scope, *(vars(scope[n]) for n in names if inspect.ismodule(scope.get(n)))]
    helpers = [home[n] for n in names if n.endswith("priors") for home in homes if n in home]
    return [*helpers, function]


def _source(functions: Sequence[Callable[..., object]]) -> str:
    try:
        return "\n\n".join(textwrap.dedent(inspect.getsource(f)) for f in functions)
    except (OSError, TypeError):
        return "# The source of this program is not available."
