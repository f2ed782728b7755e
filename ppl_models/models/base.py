"""What every model of the zoo can do, and what a model of your own inherits."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import xarray as xr

from inference.contracts import EM, Routines, Sampler
from inference.derived.em import DerivedEM
from inference.derived.sampler import DerivedSampler
from inference.drivers import interrupts
from inference.programs import stories
from inference.programs.tracing import Program
from ppl_models import arguments, fitting, limits, markup
from ppl_models.arguments import GammaPrior
from ppl_models.data.corpus import Corpus
from ppl_models.derivation import refusing
from ppl_models.display.story import Story, about, tell
from ppl_models.errors import InputError, warn
from ppl_models.fitting.job import Job
from ppl_models.fitting.options import options_of
from ppl_models.forking import refuse_if_forked
from ppl_models.models import blanks, simulation
from ppl_models.problem import (
    Problem,
    derived_marginal_program,
    reading_to_derive_from,
    require_generative,
    valid_routines,
)
from ppl_models.results.fit import F, Fit
from ppl_models.schema import DEFAULT_SCHEMA, Schema, describe

OwnFit = TypeVar("OwnFit", bound=Fit)


@dataclasses.dataclass(frozen=True)
class Model(Generic[OwnFit]):
    """A generative model of text: its priors and sizes. What is learned lives in the fit.

    The quickest way to a model of your own is `derive`. For one with fields or hand-written parts,
    subclass this as a frozen dataclass and define `program`. Whatever else you leave out is derived
    from that, if it can be. The observed sites are named "word" and "tag", in the order of
    `corpus.word_tokens` and `corpus.tag_tokens`.

    Attributes
    ----------
    routines : Routines or None
        The model's hand-written samplers and EM routine. Without them, both are derived.
    fit_type : class
        The class of the model's fits, which holds the formulas for predictions. A subclass that
        replaces a program gets held-out scores that follow its story, but no other predictions
        until it declares `fit_type` again.
    """

    routines: ClassVar[Routines | None] = None
    fit_type: ClassVar[type[Fit]] = Fit

    def __post_init__(self) -> None:
        for name, variable in self.schema.priors.items():
            if name in self.schema.variables and isinstance(getattr(self, name), GammaPrior):
                continue  # It is inferred.
            may_be_unset = variable.else_prior is not None
            if getattr(self, name) is not None or not may_be_unset:
                vars(self)[name] = arguments.concentration(name, getattr(self, name))

    @property
    def schema(self) -> Schema:
        """The variables and their axes. By default, a name means what it does in our models."""
        return DEFAULT_SCHEMA

    def program(self, corpus: Corpus) -> Program:
        """The generative story of a corpus, as a NumPyro program.

        Parameters
        ----------
        corpus : Corpus
            The documents whose words, tags and labels the program observes.

        Returns
        -------
        function
            A NumPyro program that takes no arguments. Its discrete sites are sampled.
        """
        raise InputError(f"{type(self).__name__} needs a `program` method")

    def marginal_program(self, corpus: Corpus) -> Program:
        """The story with its discrete sites summed out exactly, for NUTS and SVI.

        Parameters
        ----------
        corpus : Corpus
            The documents whose words, tags and labels the program observes.

        Returns
        -------
        function
            A NumPyro program that takes no arguments, and whose latent sites are all continuous.
            By default it is derived from `program`.
        """
        return derived_marginal_program(self, corpus)

    def forward_program(self, corpus: Corpus) -> Program:
        """The story with nothing observed, for NumPyro's `Predictive`.

        Parameters
        ----------
        corpus : Corpus
            Only its sizes are used: the documents' lengths, and the vocabularies.

        Returns
        -------
        function
            A NumPyro program that takes no arguments, and samples the words and tags too.
        """
        require_generative(self)
        return stories.Unobserved(self.program(corpus))

    def story(self, corpus: Corpus | None = None) -> Story:
        """Tell the story in words, as equations, as a plate diagram and as source code.

        Parameters
        ----------
        corpus : Corpus, optional
            Only a program that reads `corpus.metadata` needs one.

        Returns
        -------
        Story
            Print it, or leave it as the last value of a notebook cell.
        """
        if corpus is not None:
            settled = self.settled(corpus)
            return tell(settled, corpus, settled.program(corpus[:20]), about(self), describe(self))
        # The program is traced on a toy corpus, whose sizes must suit any vector of priors.
        sizes = {
            variable.axes[-1]: len(getattr(self, name))
            for name, variable in self.schema.priors.items()
            if isinstance(getattr(self, name), tuple)
        }
        try:
            toy = self.blank_corpus(2, sizes, doc_length=2)
            return tell(self, toy, self.program(toy), about(self), describe(self))
        except (KeyError, InputError) as error:
            raise InputError(
                f"this story needs a corpus: call story(corpus) ({error!r})"
            ) from error

    def _repr_html_(self) -> str:
        first_line = about(self).partition("\n")[0]
        return markup.fragment([("title", describe(self)), ("text", f"{first_line} See .story().")])

    def sampler(self, corpus: Corpus, *, sweep: str = "auto") -> Sampler:
        """The collapsed Gibbs sampler for a corpus, to be run a step at a time.

        Parameters
        ----------
        corpus : Corpus
            The documents to sample assignments for.
        sweep : str, default="auto"
            The kernel, as in `fit`. "textbook" is the one to read.

        Returns
        -------
        Sampler
            It has `init`, `step`, `log_joint`, `conditional` and `draw_parameters`.
        """
        routines = valid_routines(self)
        self.check_corpus(corpus)
        if not routines or not routines.sweeps:
            arguments.one_of("sweep", sweep, ("auto", "sequential"))
            with refusing(self):
                return DerivedSampler(reading_to_derive_from(self, corpus))
        arguments.one_of("sweep", sweep, ("auto", *routines.sweeps))
        chosen = routines.default_sweep(self, corpus) if sweep == "auto" else sweep
        return routines.sweeps[chosen](self, corpus)

    def em(self, corpus: Corpus) -> EM:
        """The EM routine for a corpus, to be run a step at a time.

        Parameters
        ----------
        corpus : Corpus
            The documents to estimate the parameters from.

        Returns
        -------
        EM
            It has `init`, `e_step`, `m_step` and `objective`.
        """
        routines = valid_routines(self)
        self.check_corpus(corpus)
        if not routines or not routines.em:
            with refusing(self):
                return DerivedEM(reading_to_derive_from(self, corpus))
        return routines.em(self, corpus)

    def fit(
        self,
        corpus: Corpus,
        *,
        method: str = "gibbs",
        seed: int = 0,
        progress: bool = True,
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        thin: int | None = None,
        keep: Sequence[str] | None = None,
        max_memory: float | None = None,
        sweep: str | None = None,
        start: str | None = None,
        learn_priors: bool | Sequence[str] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float | None = None,
        target_accept: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        restarts: int | None = None,
        unlabeled_weight: float | Literal["auto"] | None = None,
        anneal: bool | None = None,
        steps: int | None = None,
        **unknown: object,
    ) -> OwnFit:
        """Fit the model to a corpus.

        Each option after `progress` belongs to the methods that its entry names, and None stands
        for the default that the entry gives. An option of another method is refused.

        Parameters
        ----------
        corpus : Corpus
            The documents, from `read_corpus` or `Corpus.from_texts`.
        method : {"gibbs", "em", "nuts", "svi"}, default="gibbs"
            "gibbs" draws from the posterior by collapsed Gibbs sampling, at any size. "em" finds
            one estimate. "nuts" draws from the posterior of the NumPyro program, on a small corpus,
            and "svi" fits a mean-field approximation to it.
        seed : int, default=0
            On one machine, a seed gives the same fit in any process and on any number of cores.
        progress : bool, default=True
            Whether to show a progress bar.
        chains : int, default=4
            Gibbs, NUTS. The number of independent chains.
        warmup : int, optional
            Gibbs, NUTS. The steps of each chain that come before its draws. The default is 500.
            For Gibbs on more than 20,000 tokens it is 200, or 100 after a merged start, and three
            times that with the parallel sweep.
        draws : int, optional
            Gibbs, NUTS, SVI. The draws of each chain. The default is 1,000, but 100 for Gibbs on
            more than 20,000 tokens, and 500 for SVI.
        thin : int, default=1
            Gibbs, NUTS. The steps for each draw.
        keep : list of str, optional
            Gibbs, NUTS. The variables whose draws are stored, by default all. Means are kept of
            every variable in any case.
        max_memory : float, default=5e8
            All methods. The bytes allowed for stored draws, and for each array derived from them.
            If the draws would take more, only every 2nd, 4th or 8th and so on is stored.
        sweep : {"auto", "sequential", "sparse", "parallel", "textbook"}, default="auto"
            Gibbs. The kernel. All have the same posterior, and "auto" is the fastest on this
            machine. "sparse" is for topic models with many topics, "parallel" is for a GPU, and
            "textbook" is slow and written to be read.
        start : {"auto", "random", "merged"}, default="auto"
            Gibbs, for topic models. "merged" starts each chain from a search that begins with too
            many topics and merges them. "auto" is that from 1,000 tokens and up to 300 topics,
            unless `warmup` is 0 or every topic has keywords.
        learn_priors : bool or list of str, default=False
            Gibbs, for topic models. True, or some of "alpha", "beta", "gamma" and "noise_gamma".
            True includes "noise_gamma" only if the model was given one. After the first quarter of
            the warmup, which must be at least 20, Minka's fixed point scales them every 10 sweeps
            to fit all the chains together. `fit.model` has the result.
        checkpoint : str or path, optional
            Gibbs. A file in which the run saves itself. If the run is killed, the same call
            carries it on from there, and ends with the draws of an unbroken run.
        checkpoint_every : float, default=120
            Gibbs. The seconds between checkpoints.
        target_accept : float, default=0.9
            NUTS. The acceptance rate that warmup aims at. Nearer 1, steps are smaller and diverge
            less often.
        max_iter : int, default=200
            EM. The most iterations. In a mixture, 0 gives naive Bayes.
        tol : float, default=1e-6
            EM. It stops once the objective changes by less than this share of itself.
        restarts : int, optional
            EM, SVI. The number of starts, of which the best is kept. The default is 1 for EM, and
            6 for SVI, which often stops at a local optimum, such as one where NCTM's noise has
            changed places with a topic.
        unlabeled_weight : float or "auto", default=1
            EM, for mixtures. What an unlabeled document counts for, from 0 to 1. "auto" picks
            whichever of 1, 0.3, 0.1, 0.03, 0.01 and 0 best predicts the labels, by leave-one-out.
        anneal : bool, default=False
            EM, for mixtures. Whether to begin with deterministic annealing. That takes 394 steps,
            in which the inverse temperature, a coordinate of `fit.history`, rises from 0.02. The
            components are then matched back to the labels.
        steps : int, default=2000
            SVI. The gradient steps from each start.
        **unknown
            Any other option is refused, with a list of those that the method has.

        Returns
        -------
        Fit
            A `TopicFit` of a topic model, a `MixtureFit` of a mixture, or a `DerivedFit`.

        Raises
        ------
        InputError
            If the corpus or an option cannot be used.
        KeyboardInterrupt
            After Ctrl-C. The exception's `fit` is what was finished, or None.

        Examples
        --------
        >>> from ppl_models import CTM, datasets
        >>> fit = CTM(4).fit(datasets.bookmarks(), warmup=50, draws=20, progress=False)
        >>> fit.mean("doc_topic").shape
        (72, 4)
        >>> CTM(4).fit(datasets.bookmarks(), method="em", progress=False).method
        'em'
        """
        named = {
            "chains": chains,
            "warmup": warmup,
            "draws": draws,
            "thin": thin,
            "keep": keep,
            "max_memory": max_memory,
            "sweep": sweep,
            "start": start,
            "learn_priors": learn_priors,
            "checkpoint": checkpoint,
            "checkpoint_every": checkpoint_every,
            "target_accept": target_accept,
            "max_iter": max_iter,
            "tol": tol,
            "restarts": restarts,
            "unlabeled_weight": unlabeled_weight,
            "anneal": anneal,
            "steps": steps,
        }
        given = {name: value for name, value in named.items() if value is not None} | unknown
        options = options_of(method, given)
        seed = arguments.whole_number("seed", seed, least=0, most=2**32 - 1)
        caveats = self.check_corpus(corpus)
        limits.require_corpus(corpus)
        for caveat in caveats:
            warn(caveat)

        with fitting.Handover() as handover, refusing(self):
            run = fitting.begin(Job(self.settled(corpus), corpus, seed, progress), options, given)
            with interrupts.deferred():
                handover.fit = run.finish()
        return cast(OwnFit, handover.fit)

    def simulate(
        self,
        n_docs: int = 100,
        *,
        seed: int = 0,
        params: Mapping[Any, object] | None = None,
        like: Corpus | None = None,
        **sizes: object,
    ) -> tuple[Corpus, xr.Dataset]:
        """Run the story forward, to make a corpus whose truth is known.

        Parameters
        ----------
        n_docs : int, default=100
            The number of documents.
        seed : int, default=0
            The seed of every draw.
        params : mapping, optional
            Values of parameters by name, which are then fixed and not drawn from their priors. The
            truth of an earlier simulation may be given whole.
        like : Corpus, optional
            A corpus whose sizes and vocabularies are used, in place of `n_docs` and `sizes`.
        **sizes
            `n_words` (50) and `doc_length` (40). For topic models also `n_tags` (10) and
            `tags_per_doc` (2), and for mixtures `n_labels` (3) and the share that is `labeled`
            (0.2). A length may be a list, with one for each document. A model with `prevalence`
            needs `metadata`, a table with a row for each document.

        Returns
        -------
        corpus : Corpus
            The simulated documents.
        truth : xarray.Dataset
            The parameters and assignments behind them.

        Examples
        --------
        >>> from ppl_models import CTM
        >>> corpus, truth = CTM(3).simulate(20, n_words=30)
        >>> len(corpus), truth["topic_word"].shape
        (20, (3, 30))
        """
        require_generative(self)
        given = simulation.checked_params(params, self.schema)
        if like is None:
            n_docs = arguments.whole_number("n_docs", n_docs)
            like = self.blank_corpus(n_docs, simulation.known_axes(given, self.schema), **sizes)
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
        """Refuse a corpus that this model cannot be fitted to.

        Parameters
        ----------
        corpus : Corpus
            The documents that are about to be fitted.

        Returns
        -------
        list of str
            Sentences to warn the user of, about a corpus that can be fitted all the same.
        """
        require_words(corpus)
        coords = Problem(self, corpus).coords
        if self.schema.reads == "labels":
            limits.require_classes(min(len(corpus.classes), len(coords.get("label", ()))))
        for name, variable in self.schema.priors.items():
            prior = getattr(self, name)
            if isinstance(prior, tuple) and variable.axes and variable.axes[-1] in coords:
                axis = variable.axes[-1]
                arguments.spread(name, prior, len(coords[axis]), f"{axis}s")
        return []

    def settled(self, corpus: Corpus) -> Self:
        """Fix the priors that depend on a corpus's words, such as the weights of keywords.

        A fit holds the settled model, so that what is simulated from it has the same priors.

        Parameters
        ----------
        corpus : Corpus
            The documents that decide those priors.

        Returns
        -------
        Model
            The model with those priors as plain numbers. Most models are returned as they are.
        """
        return self

    def blank_corpus(self, n_docs: int, known: blanks.KnownAxes, **sizes: Any) -> Corpus:
        """Make a corpus of given sizes, for a simulation to overwrite.

        Parameters
        ----------
        n_docs : int
            The number of documents.
        known : mapping
            For each axis that is already settled, such as "word", its length or its names.
        **sizes
            The other sizes, as `simulate` takes them.

        Returns
        -------
        Corpus
            Documents of the right lengths, whose words and tags mean nothing.
        """
        if self.schema.reads == "labels":
            return blanks.with_labels(n_docs, known, **sizes)
        no_tags: blanks.KnownAxes = {"tag": []} if self.schema.reads == "words" else {}
        return blanks.with_tags(n_docs, {**known, **no_tags}, **sizes)

    def carry_on(self, fit: F, draws: int, progress: bool, warmup: int) -> F:
        """Take more draws of a fit of this model. Call `fit.resume`, which comes here.

        Parameters
        ----------
        fit : Fit
            A fit by Gibbs or NUTS.
        draws : int
            The draws to add to each chain.
        progress : bool
            Whether to show a progress bar.
        warmup : int
            If it is not 0, the steps so far and this many more count as warmup.

        Returns
        -------
        Fit
            The longer fit. The one that was given is not changed.
        """
        with fitting.Handover() as handover:
            run = fitting.resume(fit, draws, progress, warmup)
            with interrupts.deferred():
                handover.fit = run.finish()
        return cast(F, handover.fit)


def require_words(corpus: Corpus) -> None:
    """Refuse what no model can be fitted to."""
    refuse_if_forked()
    if not isinstance(corpus, Corpus):
        raise InputError(
            f"corpus must be a Corpus, not a {type(corpus).__name__}; "
            "make one with Corpus.from_texts or read_corpus"
        )
    if corpus.counts.nnz == 0:
        raise InputError("the corpus has no words, so there is nothing to fit")
