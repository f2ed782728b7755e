"""A model that is nothing but a story. Its sampler, its EM and its schema are worked out."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import xarray as xr

from inference.derived import signature as signatures
from inference.programs.densities import Site, unwrapped
from inference.programs.tracing import Program
from ppl_models import markup
from ppl_models.data.corpus import Corpus
from ppl_models.derivation import reading_of
from ppl_models.display.story import Story, tell
from ppl_models.errors import InputError
from ppl_models.models import blanks
from ppl_models.models.base import Model, require_words
from ppl_models.models.derived_schema import Outline, outline_of, schema_of
from ppl_models.results.derived import DerivedFit
from ppl_models.results.fit import F
from ppl_models.schema import NOT_SAVED, Schema, describe, short_name

# What a story raises if it reads something, such as metadata, that a made-up corpus lacks.
_LACKS_DATA = (AttributeError, LookupError, TypeError, ValueError)


def derive(story: Callable[[Corpus], object] | Model) -> "DerivedModel":
    """Make a model from a NumPyro story alone, with a collapsed Gibbs sampler, EM, NUTS and SVI.

    The story draws tables from `Dirichlet` and `Beta`, and then makes choices with `Categorical`,
    `CategoricalGiven` and `Bernoulli`, for each token or each document. Earlier choices pick the
    rows of later ones. It may read the corpus's metadata and call `topic_shares`, and its
    concentrations may depend on any other continuous sites.

    The story is read when it first meets a corpus, and that reading is verified against the
    story's own density. A story outside this class is refused then, by the name of the site.

    Parameters
    ----------
    story : function or Model
        A NumPyro program that takes a `Corpus`. Bind any other arguments with `functools.partial`.
        Of a model, only the `program` is used, which gives a second opinion on its own routines.

    Returns
    -------
    Model
        It has `fit`, `story` and `simulate` as any model does, and `check` takes it. Its fits are
        `DerivedFit`s. To open a saved one, pass this model to `load`.

    Examples
    --------
    >>> import numpy as np
    >>> import numpyro
    >>> import numpyro.distributions as dist
    >>> from ppl_models import CategoricalGiven, datasets, derive
    >>> def clusters(corpus):
    ...     doc, word = corpus.word_tokens
    ...     beta = np.ones(len(corpus.vocabulary))
    ...     with numpyro.plate("topics", 4):
    ...         topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
    ...     with numpyro.plate("docs", len(corpus)):
    ...         z = numpyro.sample("z", dist.Categorical(np.full(4, 0.25)))
    ...     with numpyro.plate("word_tokens", len(word)):
    ...         numpyro.sample("word", CategoricalGiven(topic_word, z[doc]), obs=word)
    >>> fit = derive(clusters).fit(datasets.bookmarks(), warmup=20, draws=20, progress=False)
    >>> fit.top_words(3).shape
    (4, 3)
    """
    if isinstance(story, Model):
        return DerivedModel(story, describe(story))
    try:
        inspect.signature(story).bind("corpus")
    except (TypeError, ValueError):
        raise InputError(
            "derive takes a function whose only required argument is the corpus, such as "
            "`def story(corpus): ...`. Bind any others with functools.partial"
        ) from None
    function = getattr(story, "func", story)
    bound = [f"{key}={value!r:.30}" for key, value in getattr(story, "keywords", {}).items()]
    name = getattr(function, "__name__", type(function).__name__)
    return DerivedModel(story, ", ".join([name, *bound]))


@dataclasses.dataclass(frozen=True, repr=False)
class DerivedModel(Model[DerivedFit]):
    """What `derive` returns. A fit's own model is *settled*: it knows what its corpus showed."""

    source: Callable[[Corpus], object] | Model = dataclasses.field(metadata={NOT_SAVED: True})
    name: str
    _: dataclasses.KW_ONLY
    added_prior: float = 0.0  # to every concentration. `check` smooths its small problem so.
    outline: Outline | None = dataclasses.field(default=None, compare=False)
    signature: dict[str, float] | None = dataclasses.field(default=None, compare=False)

    fit_type = DerivedFit

    def __post_init__(self) -> None:
        """Check nothing: the priors are in the story, and are checked when it is read."""

    def __repr__(self) -> str:
        return f"derive({self.name})"

    def _repr_html_(self) -> str:
        return markup.fragment([("title", repr(self)), ("text", "See .story(corpus).")])

    @property
    def schema(self) -> Schema:
        outline = self.outline or self._on_made_up_corpus("settled(corpus).schema").outline
        assert outline is not None
        return schema_of(outline)

    def _on_made_up_corpus(self, instead: str) -> Self:
        """The model as a small corpus with tags and labels settles it, if the story runs on one."""
        corpus = _made_up_corpus()
        try:
            jax.eval_shape(lambda: numpyro.handlers.seed(self.program(corpus), 0)() and None)
        except _LACKS_DATA as error:
            raise InputError(f"this story needs a corpus: use {instead} ({error!r})") from error
        return self.settled(corpus)

    def _plain_program(self, corpus: Corpus) -> Program:
        if isinstance(self.source, Model):
            return self.source.program(corpus)
        return functools.partial(self.source, corpus)

    def program(self, corpus: Corpus) -> Program:
        return _Adjusted(self._plain_program(corpus), self.added_prior)

    def check_corpus(self, corpus: Corpus) -> list[str]:
        require_words(corpus)
        return self.source.check_corpus(corpus) if isinstance(self.source, Model) else []

    def settled(self, corpus: Corpus) -> Self:
        require_words(corpus)
        model = self
        if isinstance(self.source, Model):
            model = dataclasses.replace(self, source=self.source.settled(corpus))
        reading = reading_of(model, corpus)
        outline, signature = outline_of(reading, corpus), signatures.signature(reading)
        return dataclasses.replace(model, outline=outline, signature=signature)

    def require_same_story(self, corpus: Corpus) -> None:
        """Refuse to go on if the story is no longer the one that was fitted.

        Parameters
        ----------
        corpus : Corpus
            The documents that settled this model.
        """
        now = signatures.signature(reading_of(self, corpus))
        if differing := signatures.differing_sites(self.signature or now, now):
            raise InputError(
                f"this is not the story that was fitted, {self!r}: it differs at the site "
                f"{differing[0]!r}. Restore the story with its sizes and priors, or fit again"
            )

    def carry_on(self, fit: F, draws: int, progress: bool, warmup: int) -> F:
        if fit.corpus is not None:
            self.require_same_story(fit.corpus)
        return super().carry_on(fit, draws, progress, warmup)

    def story(self, corpus: Corpus | None = None) -> Story:
        if isinstance(self.source, Model):
            return dataclasses.replace(self.source.story(corpus), title=repr(self), textbook="")
        if corpus is None:
            self._on_made_up_corpus("story(corpus)")
            corpus = _made_up_corpus()
        require_words(corpus)
        settled = self.settled(corpus)  # which refuses in plainer words than a diagram would
        docstring = inspect.getdoc(getattr(self.source, "func", self.source)) or ""
        return tell(settled, corpus, self.program(corpus), docstring, repr(self))

    def simulate(
        self,
        n_docs: int = 100,
        *,
        seed: int = 0,
        params: Mapping[Any, object] | None = None,
        like: Corpus | None = None,
        **sizes: object,
    ) -> tuple[Corpus, xr.Dataset]:
        if isinstance(like, Corpus):
            model = self.settled(like)
        else:
            model = self._on_made_up_corpus("simulate(like=corpus)")
        return Model.simulate(model, n_docs, seed=seed, params=params, like=like, **sizes)

    def blank_corpus(self, n_docs: int, known: blanks.KnownAxes, **sizes: Any) -> Corpus:
        has_tag_axis = any("tag" in variable.axes for variable in self.schema.variables.values())
        if self.schema.reads == "words" and has_tag_axis:  # It reads the tags as data.
            return blanks.with_tags(n_docs, known, **sizes)
        return super().blank_corpus(n_docs, known, **sizes)


describe.register(DerivedModel, repr)
short_name.register(DerivedModel, repr)


@functools.cache
def _made_up_corpus() -> Corpus:
    """A corpus whose sizes all differ from each other, so that no two axes are confused."""
    words = [[f"word{(3 * d + n) % 53}" for n in range(3)] for d in range(47)]
    tags = [[f"tag{d % 11}", f"tag{(d + 1) % 11}"] for d in range(47)]
    labels = [f"label{d % 3}" if d < 9 else None for d in range(47)]
    return Corpus.from_tokens(words, tags=tags, labels=labels)


class _Adjusted(numpyro.primitives.Messenger):
    """A handler that adds to a story's concentrations, and lets it observe a column of metadata."""

    def __init__(self, story: Program, added_prior: float) -> None:
        super().__init__(story)
        self.func = getattr(story, "func", story)  # whose source `Model.story` shows
        self._added_prior = added_prior

    def process_message(self, site: Site) -> None:
        if site["type"] != "sample":
            return
        if self._added_prior:
            site["fn"] = _smoothed(site["fn"], self._added_prior)
        if isinstance(site["value"], pd.Series | list):
            site["value"] = np.asarray(site["value"])


def _smoothed(distribution: dist.Distribution, added: float) -> dist.Distribution:
    """A Dirichlet or a Beta with more added to its concentrations. Any other is left alone."""
    base = unwrapped(distribution)
    if isinstance(base, dist.Dirichlet):
        smoothed = dist.Dirichlet(base.concentration + added)
    elif isinstance(base, dist.Beta):
        smoothed = dist.Beta(base.concentration1 + added, base.concentration0 + added)
    else:
        return distribution
    shape = distribution.shape()
    n_joined_axes = distribution.event_dim - base.event_dim
    return smoothed.expand(shape[: len(shape) - base.event_dim]).to_event(n_joined_axes)
