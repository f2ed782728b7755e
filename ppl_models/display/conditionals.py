"""A story's collapsed conditionals, as formulas to check a derivation against."""

import dataclasses
import textwrap
from collections.abc import Iterator

from inference.derived import formulas
from inference.derived.axes import axes_of
from inference.derived.branches import branches_of
from inference.derived.notation import Formula
from inference.derived.reading import Reading


@dataclasses.dataclass(frozen=True, repr=False)
class Conditionals:
    """P(site = k | rest) for each latent site of a story, with its tables summed out.

    `Story.conditionals` is one. Print it, or leave it as the last value of a notebook cell.
    `conditionals["z"]` has the formula of one site alone.

    Attributes
    ----------
    legend : list of str
        Sentences that explain the notation.

    Examples
    --------
    >>> from ppl_models import LDA
    >>> print(LDA(4).story().conditionals["z"].text.splitlines()[0])
    P(z = k | rest) ∝ (n_doc_topic[d, k] + 0.1)
    """

    _by_site: dict[str, Formula]
    legend: list[str]

    @property
    def text(self) -> str:
        """The formulas as plain text, with a line for each factor."""
        formulas = [formula.text for formula in self._by_site.values()]
        return "\n\n".join(formulas) or "The story has no latent choice to draw."

    @property
    def latex(self) -> str:
        """The formulas as one LaTeX `aligned` environment, for use in mathematics mode."""
        rows = " \\\\[1.5ex]\n".join(formula.latex for formula in self._by_site.values())
        return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"

    def __getitem__(self, site: str) -> "Conditionals":
        return Conditionals({site: self._by_site[site]}, self.legend)

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_site)

    def __repr__(self) -> str:
        return "\n\n".join([self.text, textwrap.fill(" ".join(self.legend), 96)])

    def _repr_markdown_(self) -> str:
        legend = textwrap.indent(textwrap.fill(" ".join(self.legend), 96), "    ")
        return f"$$\n{self.latex}\n$$\n\n{legend}"


def conditionals_of(reading: Reading) -> Conditionals:
    branches = branches_of(reading)
    return Conditionals(*formulas.conditionals(reading, branches, axes_of(reading, branches)))
