"""The way from a model and a corpus to `inference.derived`, and from its refusals to ours."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

from inference.derived.documents import Documents
from inference.derived.reader import read
from inference.derived.reading import Reading
from inference.derived.refusals import OutsideClassError
from inference.programs.tracing import Program
from ppl_models.data.corpus import Corpus
from ppl_models.errors import NoRoutineError
from ppl_models.schema import short_name


class HasStory(Protocol):
    def program(self, corpus: Corpus) -> Program: ...


@contextlib.contextmanager
def refusing(model: HasStory) -> Iterator[None]:
    """Within this context, a story that is outside the derivable class raises an `InputError`."""
    try:
        yield
    except OutsideClassError as error:
        raise NoRoutineError(f"In the story of {short_name(model)}, {error}") from error.__cause__


def reading_of(model: HasStory, corpus: Corpus) -> Reading:
    """Read a model's story of a corpus, and verify the reading."""
    with refusing(model):
        documents = Documents(len(corpus), *corpus.word_tokens, *corpus.tag_tokens)
        return read(model.program(corpus), documents)
