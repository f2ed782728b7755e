"""The classifier's stop list: English, less any keywords, unless the labels prefer none."""

import itertools

import numpy as np
from scipy import sparse

from inference.classifying.stop_words import help_to_classify
from inference.mixture.problem import UNLABELED
from ppl_models.classifier.keywords import ByClass
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokenizing import Tokenizing, number_words, split_letters
from ppl_models.data.word_lists import function_words, read_stop_words

# The choice is made from at most this many labeled rows, and as many others.
MAX_ROWS = 1500

# Texts whose stop words matter are short, and have few words in common. So where those words are
# kept, all words are also counted by their stems.
STEM_IF_KEPT = "english"


def english_but(keywords: ByClass) -> list[str]:
    """English function words, without those that are in a keyword, as the "up" of "top up" is."""
    needed = _words_of(keywords)
    return [word for word in function_words("english") if word not in needed]


def _words_of(keywords: ByClass) -> set[str]:
    return {
        word
        for keyword in itertools.chain(*keywords.values())
        for word in split_letters(keyword.lower())
    }


def should_be_kept(corpus: Corpus, keywords: ByClass) -> bool:
    """Whether the labeled rows of a corpus are better told apart with their common words.

    The trial drops scikit-learn's list, which is longer than the corpus's. A few hundred labels
    can then show a difference that they would often miss with function words alone.
    """
    rules = corpus.tokenizing
    if corpus.packed_texts is None or rules is None or rules.language == "ja":
        return False
    shuffled = np.random.default_rng(0).permutation(len(corpus))
    is_labeled = corpus.label_ids[shuffled] != UNLABELED
    labeled, others = shuffled[is_labeled][:MAX_ROWS], shuffled[~is_labeled][:MAX_ROWS]
    classes, labels = np.unique(corpus.label_ids[labeled], return_inverse=True)
    if not 1 < len(classes) < len(labeled):  # No row could be predicted from another.
        return False

    texts = corpus.packed_texts.take(np.append(labeled, others)).unpacked()
    plain = Tokenizing(visible_only=True, digits=rules.digits, strip_links=rules.strip_links)
    tokens, words, n_docs = number_words(texts, "texts", plain.splitter())
    common_words = set(read_stop_words("english")) - _words_of(keywords)
    is_stop_word = np.array([word in common_words for word in words], bool)
    if not is_stop_word.any():
        return False
    ones = np.ones(len(tokens.id))
    counts = sparse.csr_array((ones, (tokens.doc, tokens.id)), shape=(n_docs, len(words)))
    return help_to_classify(counts, is_stop_word, labels)
