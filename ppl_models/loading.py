"""Opening a saved fit or classifier. It sits above the models, whose classes it must know."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ppl_models.data.tokenizing import Tokenizer
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.models.ctm import CTM
from ppl_models.models.derived import DerivedModel
from ppl_models.models.lda import LDA
from ppl_models.models.mixture import MultinomialMixture
from ppl_models.models.nctm import NCTM
from ppl_models.models.subtopic import SubtopicMixture
from ppl_models.results import archive, saving

# The package imports its names lazily, so its own models are known only because they are listed.
OWN_MODELS = (MultinomialMixture, SubtopicMixture, LDA, CTM, NCTM)


def load(
    path: archive.File,
    *,
    tokenizer: Tokenizer | None = None,
    model: Model | None = None,
    encoder: Callable[[list[str]], Any] | None = None,
) -> Any:
    """Open a saved fit or classifier.

    Parameters
    ----------
    path : str, path or binary file
        A file that `save` wrote, in this release or any earlier one. If it is the fit of a model
        of your own, define or import that class first.
    tokenizer : function, optional
        Your own function from a text to its words, if the training texts went through one.
        Functions are not saved.
    model : Model, optional
        What `derive` returned, if the file is a fit of that, since a story is not saved either. It
        is checked against the one that was fitted, if the file has the documents.
    encoder : function, optional
        Your own function from texts to vectors, if the file is a classifier that was fitted with
        one. It must be the same function, which cannot be checked beyond its vectors' length.

    Returns
    -------
    Fit or TextClassifier
        Whichever was saved.

    Raises
    ------
    InputError
        If the file is not one that `save` wrote, or the class of its model has not been defined.

    Examples
    --------
    >>> from ppl_models import MultinomialMixture, datasets, load
    >>> fit = MultinomialMixture().fit(datasets.bookmarks(), method="em", progress=False)
    >>> fit.save("mixture.nc")
    >>> load("mixture.nc").predict(["A recipe for bread with flour and yeast"]).tolist()
    ['food']
    """
    header, groups = archive.read(path)
    if header["model"] == "TextClassifier":
        from ppl_models.classifier.text import TextClassifier  # scikit-learn is slow to import.

        return TextClassifier.restored(header, groups, tokenizer, encoder)
    if encoder is not None:
        raise InputError(f"{path} is not a classifier; load it without encoder=")
    make_model = functools.partial(_saved_model, path, model)
    fitted, posterior = saving.read(header, groups, make_model, tokenizer)
    if isinstance(fitted, DerivedModel) and posterior.corpus is not None:
        fitted.require_same_story(posterior.corpus)
    return fitted.fit_type(fitted, posterior)


def _saved_model(path: archive.File, given: object, name: str, fields: dict[str, Any]) -> Model:
    """The model in a file. A derived one takes its story from the model that is `given`."""
    if name != saving.class_name(DerivedModel):
        if given is not None and saving.class_name(type(given)) != name:
            raise InputError(f"{path} is a fit of {name}; load it without model=")
        return _model_class(path, name)(**fields)
    if not isinstance(given, DerivedModel):
        raise InputError(
            f"{path} is a fit of derive({fields['name']}), and a story is not saved with its fit; "
            "in Python, open it with load(path, model=derive(story))"
        )
    return dataclasses.replace(given, **fields)


def _model_class(path: archive.File, name: str) -> type[Model]:
    """Find a model's class among those already defined: a file must never cause an import."""
    known = [*_descendants(Model), *OWN_MODELS]
    matches = [cls for cls in known if saving.class_name(cls) == name]
    if not matches:
        raise InputError(f"{path} is a fit of {name}; define or import that class, then load it")
    return matches[-1]  # A notebook may define a class several times, and the last is the latest.


def _descendants(cls: type[Model]) -> Iterator[type[Model]]:
    """Yield every class that inherits from this one, directly or not."""
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)
