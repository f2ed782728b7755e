"""Opening a saved fit or classifier, which takes knowing the classes of models."""

from collections.abc import Iterator
from typing import Any

from ppl_models.data.tokenizing import Tokenizer
from ppl_models.errors import InputError
from ppl_models.models.base import Model
from ppl_models.results import archive, saving


def load(path: archive.File, *, tokenizer: Tokenizer | None = None) -> Any:
    """Open a saved fit or classifier. `tokenizer` supplies your own, which is not saved."""

    def defined(name: str) -> type[Model]:
        """A file never makes Python import anything."""
        matches = [cls for cls in _descendants(Model) if saving.class_name(cls) == name]
        if not matches:
            raise InputError(
                f"{path} is a fit of {name}; define or import that class, then load it"
            )
        return matches[-1]  # in a notebook, the latest definition

    header, groups = archive.read(path)
    if header["model"] == "TextClassifier":
        from ppl_models.classifier.text import TextClassifier  # scikit-learn is slow to import

        return TextClassifier.restored(header, groups, tokenizer)
    model, posterior = saving.read(header, groups, defined, tokenizer)
    return model.fit_type(model, posterior)


def _descendants(cls: type[Model]) -> Iterator[type[Model]]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)
