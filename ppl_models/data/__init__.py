"""From texts, tokens, counts and files to a `Corpus`."""

from ppl_models.data.corpus import Corpus
from ppl_models.data.reading import read_corpus
from ppl_models.data.tokens import Tokens

__all__ = ["Corpus", "Tokens", "read_corpus"]
