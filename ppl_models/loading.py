"""Opening a saved fit or classifier. It sits above the models, whose classes it must know."""

import functools
from collections.abc import Iterator
from typing import Any

from ppl_models.data.tokenizing import Tokenizer
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.models.ctm import CTM
from ppl_models.models.lda import LDA
from ppl_models.models.mixture import MultinomialMixture
from ppl_models.models.nctm import NCTM
from ppl_models.models.subtopic import SubtopicMixture
from ppl_models.results import archive, saving

# The package imports its names lazily, so its own models are known only because they are listed.
OWN_MODELS = (MultinomialMixture, SubtopicMixture, LDA, CTM, NCTM)


def load(path: archive.File, *, tokenizer: Tokenizer | None = None) -> Any:
    """Open a saved fit or classifier.

    Parameters
    ----------
    path : str, path or binary file
        A file that `save` wrote, in this release or any earlier one. If it is the fit of a model
        of your own, define or import that class first.
    tokenizer : function, optional
        Your own function from a text to its words, if the training texts went through one.
        Functions are not saved.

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

        return TextClassifier.restored(header, groups, tokenizer)
    model_class = functools.partial(_model_class, path)
    model, posterior = saving.read(header, groups, model_class, tokenizer)
    return model.fit_type(model, posterior)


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
