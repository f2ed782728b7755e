"""What every model of the zoo can do, and what a model of your own inherits."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from inference.contracts import Sampler
from inference.programs import Program, stories
from ppl_models import arguments, fitting
from ppl_models.data.corpus import Corpus
from ppl_models.display import pages
from ppl_models.display.story import Story, tell
from ppl_models.errors import InputError
from ppl_models.fitting.climbs import Estimate, Run
from ppl_models.models import simulation
from ppl_models.results.fit import Fit
from ppl_models.schema import DIMS, Arrays, Dims, site_axes


@dataclasses.dataclass(frozen=True)
class Model:
    """A generative model of text: priors and sizes. What is learned lives in the fit.

    A subclass defines `program` to get `story` and `simulate`, and `marginal_program` to get NUTS
    and SVI. Its observed sites are named "word" and "tag", in the order of `corpus.word_tokens`
    and `corpus.tag_tokens`. With a `sampler` of its own it also gets Gibbs and `check`.
    """

    _fit_type: ClassVar[type[Fit]] = Fit
    _priors: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name in self._priors:
            self._set(name, arguments.concentration(name, getattr(self, name)))

    def program(self, corpus: Corpus) -> Program:
        """The generative story of this corpus, as a NumPyro program that takes no arguments."""
        raise InputError(f"{type(self).__name__} needs a `program` method")

    def marginal_program(self, corpus: Corpus) -> Program:
        """The story with its discrete sites summed out exactly, for NUTS and SVI."""
        raise InputError(f"NUTS and SVI need {type(self).__name__} to have a `marginal_program`")

    def story(self, corpus: Corpus | None = None) -> Story:
        """The story in words and equations, its plate diagram, and the program's source.

        Only a program that reads `corpus.metadata` needs a corpus.
        """
        return tell(self, corpus)

    def _repr_html_(self) -> str:
        return pages.of_model(self)

    def sampler(self, corpus: Corpus) -> Sampler:
        """The collapsed Gibbs sampler for this corpus, to be run a step at a time."""
        self._require_own("Gibbs sampler")
        self._validate(corpus)
        return self._sampler(corpus)

    def fit(
        self,
        corpus: Corpus,
        *,
        method: str = "gibbs",
        seed: int = 0,
        progress: bool = True,
        **options: Any,
    ) -> Any:
        """Fit by "gibbs", "em", "nuts" or "svi". `docs/api.md` lists each method's options."""
        arguments.one_of("method", method, fitting.METHODS)
        seed = arguments.whole_number("seed", seed, least=0, most=2**32 - 1)
        self._validate(corpus)
        return fitting.fit(self, corpus, method, seed, progress, options)

    def simulate(
        self,
        n_docs: int = 100,
        *,
        seed: int = 0,
        params: Mapping[Any, Any] | None = None,
        like: Corpus | None = None,
        **sizes: Any,
    ) -> tuple[Corpus, xr.Dataset]:
        """Run the story forward: a corpus, and the parameters and assignments behind it.

        `params` fixes parameters instead of drawing them. Sizes are those of the corpus `like`, or
        `n_docs`, `n_words` (50), `doc_length` (40) and, for topic models, `n_tags` (10) and
        `tags_per_doc` (2), or for mixtures `n_labels` (3) and the share that is `labeled` (0.2).
        """
        return simulation.simulate(self, n_docs, seed, params, like, sizes)

    # What follows is how the zoo's own models plug in to the shared machinery.

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @property
    def _retold(self) -> bool:
        """Whether this is a subclass with another story than the zoo's model that it extends."""
        cls = type(self)
        original = next(base for base in cls.__mro__ if base.__module__.startswith("ppl_models."))
        return any(getattr(cls, name) is not getattr(original, name) for name in _PROGRAMS)

    def _require_own(self, routine: str) -> None:
        """Refuse a hand-written routine, which was derived for another story than this model's."""
        if self._retold:
            raise InputError(
                f"{type(self).__name__} has a program of its own and no {routine} for it; "
                'use method="nuts" or "svi", or give it a `sampler` method'
            )

    def _summed_out(self, corpus: Corpus) -> Program:
        """`marginal_program`, unless it was inherited from before the story changed."""
        story, summed = (next(b for b in type(self).__mro__ if f in vars(b)) for f in _PROGRAMS)
        if summed is not Model and not issubclass(summed, story):
            raise InputError(
                f"{story.__name__} changes `program` but keeps the `marginal_program` of "
                f"{summed.__name__}; define both, so that NUTS and SVI fit the new model"
            )
        return self.marginal_program(corpus)

    def _validate(self, corpus: Corpus) -> None:
        """Refuse a corpus that this model cannot be fitted to."""
        if not isinstance(corpus, Corpus):
            raise InputError(
                f"corpus must be a Corpus, not a {type(corpus).__name__}; "
                "make one with Corpus.from_texts or read_corpus"
            )
        if corpus.counts.nnz == 0:
            raise InputError("the corpus has no words, so there is nothing to fit")

    def _caveats(self, corpus: Corpus) -> list[str]:
        """What to warn of before fitting this corpus."""
        return []

    def _sampler(self, corpus: Corpus) -> Sampler:
        raise InputError(f"{type(self).__name__} needs a `sampler` method")

    def _em(self, corpus: Corpus, run: Run) -> Estimate:
        raise InputError(f"{type(self).__name__} has no EM routine")

    def _start(self, corpus: Corpus, rng: np.random.Generator) -> Arrays:
        """Values of sample sites for NUTS and SVI to start from. The others start at random."""
        return {}

    def _gradient_cost(self, corpus: Corpus) -> int:
        """Roughly how many numbers a gradient of the summed-out program holds."""
        return corpus.counts.nnz

    def _table_cells(self, corpus: Corpus) -> int:
        """Roughly how many parameters there are."""
        return len(corpus.vocabulary)

    def _dims(self, corpus: Corpus) -> Dims:
        """The axes of each variable. A story of the user's own names them by its plates."""
        if not self._retold:
            return DIMS
        sizes = {axis: len(names) for axis, names in self._coords(corpus).items()}
        sites = stories.parameters(self.program(corpus))
        return {**DIMS, **{name: site_axes(name, site, sizes) for name, site in sites.items()}}

    def _latent_odds(self, draws: Arrays, corpus: Corpus) -> Arrays:
        """Posterior probabilities of summed-out sites, at (chain, draw, ...) parameters."""
        return {}

    def _coords(self, corpus: Corpus) -> dict[str, Any]:
        """The names along each axis."""
        return {
            "doc": np.asarray(corpus.ids),
            "word": np.array(corpus.vocabulary, object),
            "tag": np.array(corpus.tag_vocabulary, object),
            "label": np.array(corpus.classes, object),
        }

    def _variables(self, sites: Mapping[str, Any], corpus: Corpus) -> Arrays:
        """The variables that a fit reports, from the parameters. Leading axes are kept."""
        return {name: np.asarray(value) for name, value in sites.items() if np.size(value)}

    def _sites(self, variables: Mapping[str, Any], corpus: Corpus) -> Arrays:
        """The reverse: values for the programs' sample sites."""
        return {name: np.asarray(value) for name, value in variables.items()}

    def _story_values(self, assignments: Arrays, corpus: Corpus) -> tuple[Arrays, float]:
        """A sampler's assignments as the story's discrete sites, and the log density that adds."""
        return assignments, 0.0

    def _template(self, n_docs: int, known: Mapping[str, Any], **sizes: Any) -> Corpus:
        """A corpus of the right sizes for the story to overwrite. `known` has those of `params`."""
        return simulation.tagged_template(n_docs, known, **sizes)


_PROGRAMS = ("program", "marginal_program")
