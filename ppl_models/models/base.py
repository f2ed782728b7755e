"""What every model of the zoo can do, and what a model of your own inherits."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar, cast

import xarray as xr

from inference.contracts import EM, Routines, Sampler
from inference.programs import stories
from inference.programs.tracing import Program
from ppl_models import arguments, fitting, limits, markup
from ppl_models.data.corpus import Corpus
from ppl_models.display.story import Story, about, tell
from ppl_models.errors import InputError
from ppl_models.fitting.job import Job
from ppl_models.forking import refuse_if_forked
from ppl_models.models import blanks, simulation
from ppl_models.problem import Problem, no_routine, require_generative, valid_routines
from ppl_models.results.fit import F, Fit
from ppl_models.schema import USUAL, Schema, describe

OwnFit = TypeVar("OwnFit", bound=Fit)


@dataclasses.dataclass(frozen=True)
class Model(Generic[OwnFit]):
    """A generative model of text: priors and sizes. What is learned lives in the fit.

    A subclass defines `program` to get `story` and `simulate`, and `marginal_program` to get NUTS
    and SVI. Its observed sites are named "word" and "tag", in the order of `corpus.word_tokens`
    and `corpus.tag_tokens`. Its `schema` names its variables' axes, and its `routines` bring Gibbs,
    EM and `check`. Its `fit_type` is the class of its fits, and holds the formulas for predictions.
    A subclass that replaces a program has no predictions until it declares `fit_type` again.
    """

    routines: ClassVar[Routines | None] = None
    fit_type: ClassVar[type[Fit]] = Fit

    def __post_init__(self) -> None:
        for name, variable in self.schema.priors.items():
            if getattr(self, name) is not None or not variable.else_prior:
                vars(self)[name] = arguments.concentration(name, getattr(self, name))

    @property
    def schema(self) -> Schema:
        """The variables and their axes. By default, names mean what they do in the zoo."""
        return USUAL

    def program(self, corpus: Corpus) -> Program:
        """The generative story of this corpus, as a NumPyro program that takes no arguments."""
        raise InputError(f"{type(self).__name__} needs a `program` method")

    def marginal_program(self, corpus: Corpus) -> Program:
        """The story with its discrete sites summed out exactly, for NUTS and SVI."""
        raise InputError(f"NUTS and SVI need {type(self).__name__} to have a `marginal_program`")

    def forward_program(self, corpus: Corpus) -> Program:
        """The story with nothing observed, for NumPyro's `Predictive`, at the corpus's sizes."""
        require_generative(self)
        return stories.Unobserved(self.program(corpus))

    def story(self, corpus: Corpus | None = None) -> Story:
        """The story in words and equations, its plate diagram, and the program's source.

        Only a program that reads `corpus.metadata` needs a corpus.
        """
        if corpus is not None:
            return tell(self, self.program(corpus[:20]))
        priors = {
            v.axes[-1]: p
            for n, v in self.schema.priors.items()
            if isinstance(p := getattr(self, n), tuple)
        }
        try:  # a vector of priors settles a size
            toy = self.blank_corpus(2, {a: len(p) for a, p in priors.items()}, doc_length=2)
            return tell(self, self.program(toy))
        except (KeyError, InputError) as error:
            raise InputError(
                f"this story needs a corpus: call story(corpus) ({error!r})"
            ) from error

    def _repr_html_(self) -> str:
        first_line = about(self).partition("\n")[0]
        return markup.fragment([("title", describe(self)), ("text", f"{first_line} See .story().")])

    def sampler(self, corpus: Corpus, *, sweep: str = "auto") -> Sampler:
        """The collapsed Gibbs sampler for this corpus, to be run a step at a time.

        `sweep="textbook"` is the one to read; "auto" is the fastest on this machine.
        """
        if not (routines := valid_routines(self)) or not routines.sweeps:
            raise no_routine(self, "Gibbs sampler")
        self.check_corpus(corpus)
        arguments.one_of("sweep", sweep, ("auto", *routines.sweeps))
        chosen = routines.default_sweep(self, corpus) if sweep == "auto" else sweep
        return routines.sweeps[chosen](self, corpus)

    def em(self, corpus: Corpus) -> EM:
        """The EM routine for this corpus, to be run a step at a time."""
        if not (routines := valid_routines(self)) or not routines.em:
            raise no_routine(self, "EM routine")
        self.check_corpus(corpus)
        return routines.em(self, corpus)

    def fit(
        self,
        corpus: Corpus,
        *,
        method: str = "gibbs",
        seed: int = 0,
        progress: bool = True,
        **options: object,
    ) -> OwnFit:
        """Fit by "gibbs", "em", "nuts" or "svi". `docs/api.md` lists each method's options."""
        arguments.one_of("method", method, fitting.METHODS)
        seed = arguments.whole_number("seed", seed, least=0, most=2**32 - 1)
        caveats = self.check_corpus(corpus)
        return cast(
            OwnFit, fitting.fit(Job(self, corpus, seed, progress), method, options, caveats)
        )

    def simulate(
        self,
        n_docs: int = 100,
        *,
        seed: int = 0,
        params: Mapping[Any, object] | None = None,
        like: Corpus | None = None,
        **sizes: object,
    ) -> tuple[Corpus, xr.Dataset]:
        """Run the story forward: a corpus, and the parameters and assignments behind it.

        `params` fixes parameters instead of drawing them. Sizes are those of the corpus `like`, or
        `n_docs`, `n_words` (50), `doc_length` (40) and, for topic models, `n_tags` (10) and
        `tags_per_doc` (2), or for mixtures `n_labels` (3) and the share that is `labeled` (0.2).
        """
        require_generative(self)
        given = simulation.checked_params(params, self.schema)
        if like is None:
            n_docs = arguments.whole_number("n_docs", n_docs)
            like = self.blank_corpus(n_docs, simulation.sizes_in(given, self.schema), **sizes)
        elif not isinstance(like, Corpus) or sizes:
            raise InputError(
                "like must be a Corpus, and it then sets all the sizes: give no others"
            )
        if isinstance(params, xr.Dataset) and params.sizes.get("doc", len(like)) != len(like):
            # An earlier truth: these are other documents, so their own parameters are drawn afresh.
            given = {name: value for name, value in given.items() if "doc" not in params[name].dims}
        seed = arguments.whole_number("seed", seed, least=0)
        return simulation.simulate(Problem(self, like), seed, given)

    # What follows is for the machinery, and for subclasses to refine.

    def check_corpus(self, corpus: Corpus) -> list[str]:
        """Refuse a corpus that this model cannot be fitted to, and return what to warn of."""
        refuse_if_forked()
        if not isinstance(corpus, Corpus):
            raise InputError(
                f"corpus must be a Corpus, not a {type(corpus).__name__}; "
                "make one with Corpus.from_texts or read_corpus"
            )
        if corpus.counts.nnz == 0:
            raise InputError("the corpus has no words, so there is nothing to fit")
        coords = Problem(self, corpus).coords
        if self.schema.reads == "labels":
            limits.require_classes(min(len(corpus.classes), len(coords.get("label", ()))))
        for name, (axes, *_) in self.schema.priors.items():
            if isinstance(prior := getattr(self, name), tuple) and axes and axes[-1] in coords:
                arguments.spread(name, prior, len(coords[axes[-1]]), f"{axes[-1]}s")
        return []

    def blank_corpus(self, n_docs: int, known: blanks.Known, **sizes: Any) -> Corpus:
        """A corpus for the story to overwrite. `known` has the axes that are already settled."""
        if self.schema.reads == "labels":
            return blanks.with_labels(n_docs, known, **sizes)
        no_tags: blanks.Known = {"tag": []} if self.schema.reads == "words" else {}
        return blanks.with_tags(n_docs, {**known, **no_tags}, **sizes)

    def carry_on(self, fit: F, draws: int, progress: bool, warmup: int) -> F:
        """What `fit.resume` does."""
        return cast(F, fitting.resume(fit, draws, progress, warmup))
