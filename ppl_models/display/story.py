"""A model's generative story: in words, as equations, as a plate diagram and as source."""

import dataclasses
import inspect
import shutil
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import graphviz
import jax
from numpyro.infer.inspect import get_model_relations

from inference.programs import stories
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.posterior.summary import describe

if TYPE_CHECKING:
    from ppl_models.models.base import Model

NO_GRAPHVIZ = (
    "To draw the plate diagram, install Graphviz's `dot` program: `apt install graphviz`, "
    "`brew install graphviz` or `conda install graphviz`."
)


class Node(NamedTuple):
    """A site of the program."""

    parents: list[str]
    plates: tuple[str, ...]
    distribution: str
    observed: bool


@dataclasses.dataclass(frozen=True, repr=False)
class Story:
    """What `Model.story` returns. Print it, or leave it as the last value of a notebook cell."""

    title: str
    text: str
    equations: list[str]
    source: str
    _nodes: dict[str, Node]

    @property
    def diagram(self) -> graphviz.Digraph:
        """The plate diagram, traced from the NumPyro program. Observed sites are shaded."""
        font = {"fontname": "Helvetica", "fontsize": "12"}
        graph = graphviz.Digraph(graph_attr={**font, "rankdir": "LR"}, node_attr=font)
        _draw_plates(graph, self._nodes, depth=0)
        graph.edges((parent, name) for name, node in self._nodes.items() for parent in node.parents)
        return graph

    def _svg(self) -> str | None:
        return self.diagram.pipe("svg", encoding="utf-8") if shutil.which("dot") else None

    def __repr__(self) -> str:
        sites = [
            f"{name}{' (observed)' * node.observed}: {node.distribution}"
            + (f" given {', '.join(node.parents)}" if node.parents else "")
            + (f", over {' and '.join(node.plates)}" if node.plates else "")
            for name, node in self._nodes.items()
        ]
        drawing = "`story.diagram.render(format='svg')` draws these as a plate diagram."
        parts = [
            self.title,
            *(textwrap.fill(paragraph, 96) for paragraph in self.text.split("\n\n")),
            textwrap.indent("\n".join(self.equations), "    "),
            "The sites of the program:\n\n" + textwrap.indent("\n".join(sites), "    "),
            textwrap.fill(drawing if shutil.which("dot") else NO_GRAPHVIZ, 96),
            self.source,
        ]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from ppl_models.display import pages

        return pages.of_story(self, NO_GRAPHVIZ)


def _draw_plates(graph: Any, nodes: dict[str, Node], depth: int) -> None:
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


def tell(model: "Model", corpus: Corpus | None) -> Story:
    """What `Model.story` does."""
    try:
        program = model.program(_toy_corpus(model) if corpus is None else corpus[:20])
        nodes = _trace(program)
    except (KeyError, InputError) as error:
        if corpus is not None:
            raise
        raise InputError(f"this story needs a corpus: call story(corpus) ({error!r})") from error
    docstring = inspect.cleandoc(type(model).__doc__ or "")
    if docstring.startswith(f"{type(model).__name__}("):  # which a dataclass writes for itself
        docstring = ""
    paragraphs = docstring.split("\n\n")
    equations = [x.strip() for p in paragraphs if " ~ " in p for x in p.splitlines()]
    text = "\n\n".join(" ".join(p.split()) for p in paragraphs if " ~ " not in p)
    return Story(describe(model), text, equations, _source(program), nodes)


def _toy_corpus(model: "Model") -> Corpus:
    """As small as the priors allow: a vector of them settles a size."""
    axes = {"alpha": "label", "beta": "word", "gamma": "tag", "noise_gamma": "tag"}
    priors = {axis: getattr(model, name, None) for name, axis in reversed(axes.items())}
    known = {axis: len(prior) for axis, prior in priors.items() if isinstance(prior, tuple)}
    return model._template(2, known, doc_length=2)


def _trace(program: Callable[[], Any]) -> dict[str, Node]:
    """Sites such as `name[0]` and `name[1]` are drawn as one, in a plate of labels."""
    with jax.enable_x64(True):
        parents = get_model_relations(program)["sample_sample"]
    nodes = {}
    for site, facts in stories.sites(program).items():
        name, indexed, _ = site.partition("[")
        above = sorted({parent.partition("[")[0] for parent in parents[site]})
        kind = facts.distribution.removesuffix("Given").removesuffix("Probs")
        nodes[name] = Node(above, ("labels",) if indexed else facts.plates, kind, facts.observed)
    return nodes


def _source(program: Any) -> str:
    """The program's function, after the functions of priors that it calls."""
    function = getattr(program, "func", program)
    try:
        scope, names = function.__globals__, function.__code__.co_names
        homes = [scope, *(vars(scope[n]) for n in names if inspect.ismodule(scope.get(n)))]
        helpers = [home[n] for n in names if n.endswith("priors") for home in homes if n in home]
        return "\n\n".join(textwrap.dedent(inspect.getsource(f)) for f in [*helpers, function])
    except (OSError, TypeError, AttributeError):
        return "# The source of this program is not available."
