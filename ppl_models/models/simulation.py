"""Running a story forward. It is told a corpus of the right sizes, and overwrites the contents."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from inference.programs import stories
from inference.programs.priors import draw_priors
from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError
from ppl_models.schema import DIMS, Arrays, labeled

if TYPE_CHECKING:
    from ppl_models.models.base import Model

OBSERVED = ("word", "tag", "known_label")
DERIVED = ("doc_label", "label_word", "assigned_label", "assigned_subtopic")


def simulate(
    model: "Model",
    n_docs: int,
    seed: int,
    params: Mapping[Any, Any] | None,
    like: Corpus | None,
    sizes: Mapping[str, Any],
) -> tuple[Corpus, xr.Dataset]:
    """What `Model.simulate` does."""
    require_generative(model)
    seed = arguments.whole_number("seed", seed, least=0)
    given = _given(params)
    if like is None:
        like = model._template(arguments.whole_number("n_docs", n_docs), _sizes_in(given), **sizes)
    elif not isinstance(like, Corpus) or sizes:
        raise InputError("like must be a Corpus, and it then sets all the sizes: give no others")
    if isinstance(params, xr.Dataset) and params.sizes.get("doc", len(like)) != len(like):
        # An earlier truth: these are other documents, so their own parameters are drawn afresh.
        given = {name: value for name, value in given.items() if "doc" not in value.dims}
    program = model.program(like)
    rng = np.random.default_rng(seed)
    fixed = draw_priors(program, rng) | _fixed_sites(model, like, given)
    values = stories.simulator(program, fixed)(rng.integers(2**32, size=2, dtype=np.uint32), fixed)
    corpus = filled(like, values)
    return corpus, _truth(model, corpus, values)


def _given(params: Any) -> dict[str, Any]:
    """`params`, once its values are known to be arrays."""
    if params is None:
        return {}
    if not isinstance(params, Mapping):
        raise InputError('params must map names to values, such as {"relevance": 0.8}')
    given = {str(name): params[name] for name in params}
    for name, value in given.items():
        if name not in DERIVED or name in DIMS:
            try:
                np.asarray(value, float)
            except (TypeError, ValueError):
                raise InputError(f"params[{name!r}] must be an array of numbers") from None
    return given


def require_generative(model: "Model") -> None:
    """Refuse a tempered likelihood, which is no distribution over documents."""
    if getattr(model, "normalize_length", None) is not None:
        raise InputError(
            "a model with normalize_length tempers its likelihood and generates nothing; "
            "use normalize_length=None to simulate or calibrate"
        )


def filled(like: Corpus, values: Arrays) -> Corpus:
    """The corpus with the simulated words, tags and labels in the places of its own."""
    words, tags = like.word_tokens, like.tag_tokens
    labels = values.get("known_label", like.label_ids)
    return Corpus.from_arrays(
        n_docs=len(like),
        words=Tokens(words.doc, values.get("word", words.id)),
        vocabulary=like.vocabulary,
        label_ids=np.where(like.label_ids >= 0, labels, -1),
        classes=like.classes,
        tags=Tokens(tags.doc, values.get("tag", tags.id)),
        tag_vocabulary=like.tag_vocabulary,
        ids=like.ids,
        metadata=like.other_columns,
        tokenizing=like.tokenizing,
    )


def _truth(model: "Model", corpus: Corpus, values: Arrays) -> xr.Dataset:
    coords = model._coords(corpus)
    latent = {name: value for name, value in values.items() if name not in OBSERVED}
    # A variable cannot share a name with an axis, so "label" becomes "assigned_label".
    named = {f"assigned_{n}": ("doc", coords[n][latent.pop(n)]) for n in coords if n in latent}
    truth = labeled(model._variables(latent, corpus), coords, dims=model._dims(corpus))
    return truth.assign(named)


def _fixed_sites(model: "Model", like: Corpus, given: Mapping[str, Any]) -> Arrays:
    """`params` as values of the story's parameters. An earlier `truth` may be given whole."""
    if not given:
        return {}
    sites, coords, fixed = stories.sites(model.program(like)), model._coords(like), {}
    arrays = {name: _in_order(name, value, coords) for name, value in given.items()}
    for name, value in model._sites(arrays, like).items():
        if name in sites and not sites[name].observed:
            if not sites[name].discrete:
                fixed[name] = _checked(name, value, sites[name])
        elif name not in DERIVED or len(given) == 1:
            raise InputError(f"params has {name!r}, which is not a parameter of {model}")
    return fixed


def _in_order(name: str, value: Any, coords: Mapping[str, Any]) -> np.ndarray:
    """A DataArray's entries are matched by name, where it has the same names in another order."""
    if isinstance(value, xr.DataArray):
        if set(value.dims) == set(DIMS.get(name, ())):
            value = value.transpose(*DIMS.get(name, ()))
        for dim in set(value.indexes) & set(coords) - {"doc"}:
            if set(value.indexes[dim]) == set(coords[dim]):
                value = value.sel({dim: coords[dim]})
    return np.asarray(value)


def _checked(name: str, value: np.ndarray, site: stories.Site) -> np.ndarray:
    value = value.astype(float)
    if value.shape != site.shape:
        raise InputError(f"params[{name!r}] must have the shape {site.shape}, not {value.shape}")
    if site.distribution in ("Dirichlet", "Beta") and not ((value >= 0) & (value <= 1)).all():
        raise InputError(f"params[{name!r}] must hold probabilities, from 0 to 1")
    if site.distribution != "Dirichlet":
        return value
    if not np.allclose(value.sum(-1), 1, atol=1e-4):
        raise InputError(f"each row of params[{name!r}] must sum to 1")
    return value / value.sum(-1, keepdims=True)


def _sizes_in(params: Mapping[str, Any]) -> dict[str, Any]:
    """The names along the axes that `params` settles, or their number."""
    found: dict[str, Any] = {}
    for name, value in params.items():
        if isinstance(value, xr.DataArray) and value.indexes:
            found |= {str(dim): index.tolist() for dim, index in value.indexes.items()}
        else:
            found = dict(zip(DIMS.get(name, ()), np.shape(value), strict=False)) | found
    return found


def _names(
    axis: str, size: int | None, known: Mapping[str, Any], default: int, least: int = 1
) -> Any:
    """`size` names such as word07, unless `params` brings names."""
    brought = known.get(axis, default)
    if isinstance(brought, list) and size in (None, len(brought)):
        return brought
    size = arguments.whole_number(f"n_{axis}s", brought if size is None else size, least=least)
    return [f"{axis}{i:0{len(str(size - 1))}}" for i in range(size)]


def _blank_tokens(name: str, per_doc: Any, n_docs: int) -> Tokens:
    lengths = np.asarray(per_doc)
    if lengths.dtype.kind not in "iu" or lengths.shape not in ((), (n_docs,)) or lengths.min() < 0:
        raise InputError(f"{name} must be a whole number, or one for each of {n_docs} documents")
    doc = np.repeat(np.arange(n_docs), lengths)
    return Tokens(doc, np.zeros_like(doc))


def tagged_template(
    n_docs: int,
    known: Mapping[str, Any],
    *,
    n_words: int | None = None,
    doc_length: Any = 40,
    n_tags: int | None = None,
    tags_per_doc: Any = 2,
    **unknown: Any,
) -> Corpus:
    """Blank documents with tags."""
    arguments.known_options("simulate", unknown, arguments.keywords(tagged_template))
    tag_names = _names("tag", n_tags, known, 10, least=0)
    return Corpus.from_arrays(
        n_docs=n_docs,
        words=_blank_tokens("doc_length", doc_length, n_docs),
        vocabulary=_names("word", n_words, known, 50),
        tags=_blank_tokens("tags_per_doc", tags_per_doc if tag_names else 0, n_docs),
        tag_vocabulary=tag_names,
    )


def labeled_template(
    n_docs: int,
    known: Mapping[str, Any],
    classes: list[Any],
    *,
    n_words: int | None = None,
    doc_length: Any = 40,
    n_labels: int | None = None,
    labeled: float = 0.2,
    **unknown: Any,
) -> Corpus:
    """Blank documents, of which the first are labeled."""
    arguments.known_options("simulate", unknown, arguments.keywords(labeled_template))
    if classes and not isinstance(known.get("label"), list):  # name them, and make up any others
        size = arguments.whole_number(
            "n_labels", n_labels or known.get("label", max(len(classes), 2))
        )
        others = [f"label{i}" for i in range(size - len(classes))]
        known = {**known, "label": sorted(classes) + others}
    n_labeled = np.ceil(arguments.number("labeled", labeled, most=1) * n_docs - 1e-9)
    return Corpus.from_arrays(
        n_docs=n_docs,
        words=_blank_tokens("doc_length", doc_length, n_docs),
        vocabulary=_names("word", n_words, known, 50),
        label_ids=np.where(np.arange(n_docs) < n_labeled, 0, -1),
        classes=_names("label", n_labels, known, 3),
    )
