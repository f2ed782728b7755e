"""The sentences of a methods paragraph about the documents, and how they became words."""

import numpy as np

from ppl_models.data.corpus import Corpus, document_numbers
from ppl_models.data.tokenizing import Tokenizing
from ppl_models.data.validation import is_integer
from ppl_models.posterior.posterior import Posterior
from ppl_models.results.methods_wording import Citations, counted, listed


def sentences(posterior: Posterior, reads: str, citations: Citations) -> list[str]:
    """Describe a fit's data. `reads` says whether its model reads "tags" or "labels" too."""
    corpus, rules = posterior.corpus, posterior.tokenizing
    found = [_documents(corpus, rules)]
    if rules is not None:
        found += _tokenizing(rules, posterior, citations)
    if corpus is None:
        if "word" in posterior.means.sizes:
            found.append(f"The vocabulary had {counted(posterior.means.sizes['word'], 'word')}.")
        return found

    row = "document" if corpus.passage_of is None else "passage"
    if corpus.word_limits:
        limits = [_limit(name, value, row) for name, value in corpus.word_limits]
        found.append(f"We dropped the words that were in {' or in '.join(limits)}.")
    found.append(
        f"The analysis used {counted(int(corpus.lengths.sum()), 'token')} and a vocabulary of "
        f"{counted(len(corpus.vocabulary), 'word')}."
    )
    if n_empty := int(np.sum(corpus.lengths == 0)):
        found.append(f"No word was left in {counted(n_empty, row)}.")
    if reads == "tags" and len(corpus.tag_tokens.id):
        found.append(
            f"It also used {counted(len(corpus.tag_tokens.id), 'occurrence')} of "
            f"{counted(len(np.unique(corpus.tag_tokens.id)), 'tag')}."
        )
    if reads == "labels" and corpus.classes:
        n_labeled = int(np.sum(corpus.label_ids >= 0))
        found.append(
            f"The label, out of {len(corpus.classes):,}, was known for {counted(n_labeled, row)}."
        )
    return found


def _documents(corpus: Corpus | None, rules: Tokenizing | None) -> str:
    """How many documents and passages there were, as far as that is known."""
    size = f" of about {rules.passages:,} words" if rules and rules.passages else ""
    if corpus is None:
        unknown = "[The number of documents was not saved with this fit.]"
        if not size:
            return unknown
        return f"{unknown} The documents were split at the ends of sentences into passages{size}."
    if corpus.passage_of is None:
        return f"The corpus had {counted(len(corpus), 'document')}."
    n_docs = len(np.unique(document_numbers(corpus)))
    return (
        f"The corpus had {counted(n_docs, 'document')}, split at the ends of sentences into "
        f"{counted(len(corpus), 'passage')}{size}; the model took each passage as a document."
    )


def _tokenizing(rules: Tokenizing, posterior: Posterior, citations: Citations) -> list[str]:
    """How the texts were split into words, and what was done to those."""
    if rules.custom:
        how = "split into words by a tokenizer of our own"
    elif rules.language == "ja":
        how = "segmented as Japanese, keeping the nouns, verbs and adjectives"
    else:
        characters = "letters and digits" if rules.digits else "letters"
        how = f"put in lower case and split into runs of {characters}"
    cleaning = {
        "stripped of HTML": rules.strip_html,
        "cleared of encoding errors, escapes and hyphenation": rules.fix_text,
        "stripped of links and @names": rules.strip_links,
    }
    first = "".join(f"{step}, then " for step, was_done in cleaning.items() if was_done)
    found = [f"Texts were {first}{how}."]

    steps = []
    if rules.stop_words:
        # The rules list a word that has an apostrophe twice, once with each kind of apostrophe.
        n_stop_words = len({word.replace("’", "'") for word in rules.stop_words})
        steps.append(f"removed stop words (a list of {n_stop_words:,})")
    vocabulary = set(posterior.means.indexes.get("word", ()))
    phrases = {name for name, *words in rules.joins if len(words) > 1 and name in vocabulary}
    if phrases:
        steps.append(f"joined {counted(len(phrases), 'phrase')} into single words")
    if rules.stem is not None:
        steps.append(
            f"merged the words that share a stem, by Snowball's {rules.stem.title()} stemmer "
            + citations.cite("Porter 2001")
        )
    if steps:
        found.append(f"We {listed(steps)}.")
    return found


def _limit(name: str, value: float, row: str) -> str:
    """A limit on document frequency, such as "fewer than 5 documents"."""
    amount = counted(value, row) if is_integer(value) else f"{100 * value:g}% of the {row}s"
    return f"fewer than {amount}" if name == "min_df" else f"more than {amount}"
