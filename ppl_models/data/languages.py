"""Warning when the texts are in a language that the options do not suit."""

import functools
from collections.abc import Collection, Sequence

import numpy as np
import regex

from ppl_models.data import word_lists
from ppl_models.data.tokens import Tokens
from ppl_models.errors import Argument, warn

_JAPANESE_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
# A Japanese phrase has a particle between two words, a polite ending, or eight characters in a row.
_JAPANESE_PHRASE = regex.compile(
    r"[\p{Han}\p{Katakana}ー](?:[がをはにのでともへ]\p{Han}|[がをはにのでともへ]\p{Katakana}"
    r"|[がをは]\p{Hiragana}{2})|.(?:です|ます|ました|でした)|[\p{Han}\p{Hiragana}]{8}"
)
# Thai, Lao, Khmer, Burmese and related scripts have no spaces, and hardly a word this long.
_UNSPACED_SCRIPT = regex.compile(r"\p{Line_Break=Complex_Context}")
_UNSPACED_PHRASE_CHARACTERS = 16

# Function words are a fifth to a half of any prose. A stop list that drops this much suits it.
_SHARE_DROPPED_BY_THE_RIGHT_LIST = 0.3
# Otherwise, another language's list is suggested if it would drop this share and this many words
# more. Related languages have many function words in common, so that need not be much.
_MIN_FURTHER_SHARE = 0.1
_MIN_FURTHER_WORDS = 4
# The language is judged by this many tokens, spread over the corpus.
_SAMPLED_TOKENS = 2000
# A shorter stop list is the user's own choice of words, and is not meant for a language.
_MIN_WORDS_IN_A_LANGUAGES_LIST = 80


def warn_if_unsegmented(words: Sequence[str]) -> None:
    """Warn if many of the "words" in scripts that have no spaces are really whole phrases."""
    non_ascii = [word for word in words if not word.isascii()]
    japanese = [word for word in non_ascii if _JAPANESE_SCRIPT.search(word)]
    others = [word for word in non_ascii if _UNSPACED_SCRIPT.search(word)]
    phrases = [word for word in japanese if _JAPANESE_PHRASE.search(word)]
    phrases += [word for word in others if len(word) >= _UNSPACED_PHRASE_CHARACTERS]
    if phrases and len(phrases) >= 0.1 * (len(japanese) + len(others)):
        warn(
            f"Phrases such as {phrases[0][:20]!r} were read as single words. For Japanese pass ",
            Argument('language="ja"'),
            "; for another language written without spaces, your own ",
            Argument("tokenizer="),
            ".",
        )


def warn_if_stop_list_is_foreign(
    tokens: Tokens, words: Sequence[str], stop_words: Collection[str]
) -> None:
    """Warn if one language's stop list was used, and the texts are full of another's words."""
    if len(stop_words) < _MIN_WORDS_IN_A_LANGUAGES_LIST or not len(tokens.id):
        return
    stride = 1 + len(tokens.id) // _SAMPLED_TOKENS
    ids, counts = np.unique(tokens.id[::stride], return_counts=True)
    shares = dict(
        zip((words[i] for i in ids.tolist()), (counts / counts.sum()).tolist(), strict=True)
    )
    dropped = frozenset(stop_words)

    def share_of(some_words: frozenset[str]) -> float:
        return sum(shares[word] for word in shares.keys() & some_words)

    if share_of(dropped) >= _SHARE_DROPPED_BY_THE_RIGHT_LIST:
        return
    lists = _function_words_by_language()
    if not any(len(dropped & listed) > len(listed) / 2 for listed in lists.values()):
        return
    language = max(lists, key=lambda name: share_of(lists[name]))
    left = (lists[language] - dropped).intersection(shares)
    if len(left) >= _MIN_FURTHER_WORDS and share_of(left) >= _MIN_FURTHER_SHARE:
        commonest = sorted(left, key=lambda word: (-shares[word], word))[:3]
        warn(
            f"The texts seem to be in {language.title()}, and the stop list is another language's, "
            f"so words such as {', '.join(map(repr, commonest))} were kept. Pass ",
            Argument(f'stop_words="{language}"'),
            ".",
        )


@functools.cache
def _function_words_by_language() -> dict[str, frozenset[str]]:
    return {name: frozenset(word_lists.function_words(name)) for name in word_lists.languages()}
