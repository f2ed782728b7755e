"""What the sentences of a methods paragraph share: numbers, lists and the works that they cite."""

from collections.abc import Sequence

# Each work's reference, under the words by which the text cites it.
REFERENCES = {
    "Blei and Jordan 2003": "Blei and Jordan (2003). Modeling annotated data. SIGIR.",
    "Blei et al. 2003": "Blei, Ng and Jordan (2003). Latent Dirichlet allocation. JMLR.",
    "Bradbury et al. 2018": (
        "Bradbury et al. (2018). JAX: composable transformations of Python+NumPy programs."
    ),
    "Griffiths and Steyvers 2004": (
        "Griffiths and Steyvers (2004). Finding scientific topics. PNAS."
    ),
    "Hoffman and Gelman 2014": (
        "Hoffman and Gelman (2014). The No-U-Turn sampler: adaptively setting path lengths in "
        "Hamiltonian Monte Carlo. JMLR."
    ),
    "Iwata et al. 2009": (
        "Iwata, Yamada and Ueda (2009). Modeling social annotation data with content relevance "
        "using a topic model. NIPS."
    ),
    "Mimno and McCallum 2008": (
        "Mimno and McCallum (2008). Topic models conditioned on arbitrary features with "
        "Dirichlet-multinomial regression. UAI."
    ),
    "Minka 2000": "Minka (2000). Estimating a Dirichlet distribution. Technical report.",
    "Nigam et al. 2000": (
        "Nigam, McCallum, Thrun and Mitchell (2000). Text classification from labeled and "
        "unlabeled documents using EM. Machine Learning."
    ),
    "Nigam et al. 2006": (
        "Nigam, McCallum and Mitchell (2006). Semi-supervised text classification using EM. In "
        "Semi-Supervised Learning, MIT Press."
    ),
    "Phan et al. 2019": (
        "Phan, Pradhan and Jankowiak (2019). Composable effects for flexible and accelerated "
        "probabilistic programming in NumPyro. arXiv:1912.11554."
    ),
    "Porter 2001": "Porter (2001). Snowball: a language for stemming algorithms.",
}


class Citations:
    """Keeps track of the works that a text cites, so that it can list just those."""

    def __init__(self) -> None:
        self._cited: set[str] = set()

    def cite(self, work: str) -> str:
        """The citation of one of the `REFERENCES`, in parentheses."""
        self._cited.add(work)
        return f"({work})"

    def references(self) -> list[str]:
        """The references of the works that were cited, in alphabetical order."""
        return sorted(REFERENCES[work] for work in self._cited)


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 chain" or "2,000 words"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Sequence[str], most: int | None = None) -> str:
    """Items as in a sentence: "a, b and c". Past the first `most`, they are only counted."""
    if most is not None and len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
