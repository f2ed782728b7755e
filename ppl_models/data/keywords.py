"""Finding a user's keyword in the vocabulary of a corpus."""

from ppl_models.data.corpus import Corpus
from ppl_models.data.matching import word_ids, word_positions
from ppl_models.data.tokenizing import Tokenizing, normalize
from ppl_models.data.tokens import DROPPED


def word_id(word: str, corpus: Corpus) -> int | None:
    """The position of a keyword in `corpus.vocabulary`, or None if the corpus lacks it.

    The exact spelling is tried first, and then the spelling that the word would get in a text of
    this corpus. So "Machine learning" finds the phrase "machine_learning", and in a stemmed corpus
    "taxes" finds "tax".
    """
    position = word_positions(corpus.vocabulary)
    if word in position:
        return position[word]
    normal = normalize(word).strip()
    tokenized = _as_tokenized(word, corpus.tokenizing)
    spellings = [normal, normal.lower()] if tokenized is None else [tokenized, normal]
    ids = word_ids(spellings, corpus.vocabulary, corpus.tokenizing).tolist()
    return next((i for i in ids if i != DROPPED), None)


def _as_tokenized(word: str, rules: Tokenizing | None) -> str | None:
    """The one word that these rules make of a keyword, or None if they make none or several."""
    if rules is None or (rules.custom and rules.tokenizer is None):
        return None
    # The built-in tokenizer would make "c" of "c++", which is another word.
    if not rules.words_in(word):
        return None
    words = [normalize(str(part)) for part in rules.splitter()(word)]
    return words[0] if len(words) == 1 else None
