"""A model's generative story: in words, as equations, as a plate diagram and as source."""

import dataclasses
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import graphviz

from inference.derived.reading import Reading
from inference.programs import stories
from inference.programs.tracing import Program
from ppl_models import markup
from ppl_models.data.corpus import Corpus
from ppl_models.derivation import reading_of
from ppl_models.display import plates
from ppl_models.display.conditionals import Conditionals, conditionals_of
from ppl_models.display.plates import Node
from ppl_models.problem import Generative, valid_routines

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

# The programs keep all tokens in one flat plate, since documents differ in length. The diagram
# shows each such plate as papers do, nested in the plate of documents.
NESTED_PLATES = {"word_tokens": ("docs", "words"), "tag_tokens": ("docs", "tags")}


@dataclasses.dataclass(frozen=True, repr=False)
class Story:
    """A model's generative story: in words, as equations, as a plate diagram and as source.

    `Model.story` returns one. Print it, or leave it as the last value of a notebook cell.

    Attributes
    ----------
    title : str
        The model's name and settings.
    text : str
        The story in words, from the model's docstring. Blank lines separate its paragraphs.
    equations : list of str
        The story as equations, one to a line, from the same docstring.
    source : str
        The source code of the NumPyro program, after that of its priors.
    textbook : str
        The source code of the Gibbs sampler that `fit(sweep="textbook")` runs, which is written to
        be read. For the built-in models it is complete, and needs only JAX. It is empty if the
        model has none.

    Examples
    --------
    >>> from ppl_models import CTM
    >>> story = CTM(4).story()
    >>> any(line.startswith("word[d, n] ~") for line in story.equations)
    True
    >>> "z -> word" in story.diagram.source
    True
    """

    title: str
    text: str
    equations: list[str]
    source: str
    textbook: str
    _nodes: dict[str, Node]
    _read: Callable[[], Reading] = dataclasses.field(compare=False)

    @functools.cached_property
    def conditionals(self) -> Conditionals:
        """The collapsed Gibbs conditionals, worked out from the program, as text and as LaTeX."""
        return conditionals_of(self._read())

    def plot(self) -> "Figure":
        """Draw the plate diagram, which is traced from the NumPyro program.

        Returns
        -------
        matplotlib.figure.Figure
            A circle for each site, an arrow from each of its parents, and a rectangle for each
            plate. Observed sites are shaded, and each fixed prior is a labeled dot.
        """
        return plates.draw(self._nodes)

    @property
    def diagram(self) -> graphviz.Digraph:
        """The plate diagram as a Graphviz graph.

        Rendering the graph needs Graphviz's ``dot`` program, but reading its ``source`` does not.
        """
        font = {"fontname": "Helvetica", "fontsize": "12"}
        graph = graphviz.Digraph(graph_attr={**font, "rankdir": "LR"}, node_attr=font)
        _add_to_graph(graph, self._nodes, depth=0)
        for name, node in self._nodes.items():
            graph.edges((parent, name) for parent in node.parents)
            if node.prior:
                graph.node(f"prior of {name}", label=node.prior, shape="plaintext")
                graph.edge(f"prior of {name}", name)
        return graph

    def __repr__(self) -> str:
        sites = [_site_in_words(name, node) for name, node in self._nodes.items()]
        parts = [
            self.title,
            *(textwrap.fill(paragraph, 96) for paragraph in self.text.split("\n\n")),
            textwrap.indent("\n".join(self.equations), "    "),
            "The sites of the program:\n\n" + textwrap.indent("\n".join(sites), "    "),
            "`story.plot()` draws these as a plate diagram.",
            self.source,
            self.textbook,
        ]
        return "\n\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        from ppl_models.display import style

        drawing = markup.image(style.png(self.plot()), "png", "Plate diagram")
        words = [("text", paragraph.replace("`", "")) for paragraph in self.text.split("\n\n")]
        equations = ("code", "\n".join(self.equations))
        sources = ("beside", [code for code in (self.source, self.textbook) if code])
        return markup.fragment([("title", self.title), *words, equations, drawing, sources])


def _site_in_words(name: str, node: Node) -> str:
    """A line such as "z: Categorical given doc_topic, over docs and words"."""
    line = f"{name} (observed)" if node.observed else name
    line += f": {node.distribution}"
    if node.parents:
        line += f" given {', '.join(node.parents)}"
    if node.plates:
        line += f", over {' and '.join(node.plates)}"
    return line


def _add_to_graph(graph: graphviz.Digraph, nodes: dict[str, Node], depth: int) -> None:
    """Add sites that share their first `depth` plates, with a cluster for each further plate."""
    inner_plates: dict[str, dict[str, Node]] = {}
    for name, node in nodes.items():
        if len(node.plates) > depth:
            inner_plates.setdefault(node.plates[depth], {})[name] = node
        else:
            graph.node(name, style="filled", fillcolor="#CCCCCC" if node.observed else "white")
    for plate, members in inner_plates.items():
        with graph.subgraph(name=f"cluster_{plate}") as cluster:
            cluster.attr(label=plate, labelloc="t", labeljust="l", color="#777777")
            _add_to_graph(cluster, members, depth + 1)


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


def tell(model: Generative, corpus: Corpus, program: Program, docstring: str, title: str) -> Story:
    """Put a model's story together from its docstring, its program and its textbook sampler."""
    equations = []
    prose = []
    for paragraph in docstring.split("\n\n"):
        if " ~ " in paragraph:
            equations += [line.strip() for line in paragraph.splitlines()]
        else:
            prose.append(" ".join(paragraph.split()))

    textbook = ""
    routines = valid_routines(model)
    if routines and routines.textbook:
        heading = "# The collapsed Gibbs sampler that was derived from it."
        textbook = f"{heading}\n\n{source_of(routines.textbook)}"

    # A program is usually a functools.partial, which binds a function to the model and the corpus.
    function = getattr(program, "func", program)
    source = source_of([*_prior_functions(function), function])
    read = functools.partial(reading_of, model, corpus)
    nodes = _trace(model, program)
    return Story(title, "\n\n".join(prose), equations, source, textbook, nodes, read)


def _trace(model: Generative, program: Program) -> dict[str, Node]:
    """The diagram's nodes, which are found by running the program.

    Sites such as `name[0]` and `name[1]` become one node, in a plate of labels.
    """
    parents = stories.parents(program)
    nodes = {}
    for site_name, site in stories.sites(program).items():
        # For a reader, CategoricalGiven and NumPyro's CategoricalProbs are both Categorical.
        distribution = site.distribution.removesuffix("Given").removesuffix("Probs")
        name = _without_index(site_name)
        nodes[name] = Node(
            parents=sorted({_without_index(parent) for parent in parents[site_name]}),
            plates=("labels",) if "[" in site_name else _nested(site.plates),
            distribution=distribution,
            observed=site.observed,
            prior=_fixed_prior(model, name, site, parents[site_name]),
        )
    return nodes


def _fixed_prior(model: Generative, name: str, site: stories.Site, parents: list[str]) -> str:
    """A label for the constants in a parameter's prior, or "" if it has none to show.

    It is "alpha = 0.1" if a field of the model holds them, and otherwise like "Beta(1, 1)".
    """
    if site.observed or site.discrete:
        return ""
    variable = model.schema.variables.get(name)
    fields = (variable.prior, variable.else_prior) if variable else ()
    for field in filter(None, fields):
        value = getattr(model, field, None)
        # A subclass's program may give the site other numbers than its parent's field has.
        if isinstance(value, int | float) and set(site.arguments or [value]) == {value}:
            return f"{field} = {value:g}"
        if isinstance(value, tuple):
            return field
    if parents:
        return ""
    if site.arguments is None:
        return site.distribution
    return f"{site.distribution}({', '.join(f'{number:g}' for number in site.arguments)})"


def _without_index(site_name: str) -> str:
    return site_name.partition("[")[0]


def _nested(flat_plates: Sequence[str]) -> tuple[str, ...]:
    """A site's plates as the diagram shows them, each named once."""
    names: list[str] = []
    for plate in flat_plates:
        names += NESTED_PLATES.get(plate, [plate])
    return tuple(dict.fromkeys(names))


def _prior_functions(function: Callable[..., object]) -> list[Callable[..., object]]:
    """The functions that a program's function calls whose names end in "priors".

    They may be in its own module, or in a module that it names, as in `ctm.priors`.
    """
    if not inspect.isfunction(function):
        return []
    own_namespace = function.__globals__
    used_names = function.__code__.co_names
    namespaces = [own_namespace]
    for name in used_names:
        if inspect.ismodule(own_namespace.get(name)):
            namespaces.append(vars(own_namespace[name]))
    found = []
    for name in used_names:
        if name.endswith("priors"):
            found += [namespace[name] for namespace in namespaces if name in namespace]
    return found


def source_of(parts: Sequence[Callable[..., object] | ModuleType]) -> str:
    """The source code of these functions or modules, or a comment if Python cannot find it."""
    try:
        return "\n\n".join(textwrap.dedent(inspect.getsource(part)) for part in parts)
    except (OSError, TypeError):
        return "# The source of this program is not available."
