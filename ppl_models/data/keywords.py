"""Finding a user's keyword in the vocabulary of a corpus."""

from ppl_models.data.corpus import Corpus
from ppl_models.data.matching import word_positions
from ppl_models.data.tokenizing import Tokenizing, normalize


def word_id(word: str, corpus: Corpus) -> int | None:
    """The position of a keyword in `corpus.vocabulary`, or None if the corpus lacks it.

    The exact spelling is tried first, and then the spelling that the word would get in a text of
    this corpus. So "Machine learning" finds the phrase "machine_learning".
    """
    position = word_positions(corpus.vocabulary)
    normal = normalize(word).strip()
    for spelling in (word, normal, _as_tokenized(normal, corpus.tokenizing), normal.lower()):
        if spelling in position:
            return position[spelling]
    return None


def _as_tokenized(word: str, rules: Tokenizing | None) -> str | None:
    """The one word that these rules make of a keyword, or None if they make none or several."""
    if rules is None or (rules.custom and rules.tokenizer is None):
        return None
    # The built-in tokenizer would make "c" of "c++", which is another word.
    if not rules.words_in(word):
        return None
    words = [normalize(str(part)) for part in rules.splitter()(word)]
    return words[0] if len(words) == 1 else None
