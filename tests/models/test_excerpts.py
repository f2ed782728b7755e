"""What `top_documents` quotes, and the sheets of several groupings."""

import io

import numpy as np
import pytest

from ppl_models import LDA, Corpus, ModelWarning, TextClassifier, load
from ppl_models.posterior import tables
from ppl_models.posterior.excerpts import EXCERPT_CHARACTERS, excerpts

GREETING = "Fellow citizens of the Senate and the House, I greet you all once more. " * 8
MEXICO = "Mr. Polk sent an army to Mexico and Texas."
BANKS = "The banks hold 25 dollars in gold and silver."
SPEECH = GREETING + MEXICO + " " + GREETING + BANKS + " " + GREETING


def topic_word(corpus, *topics):
    """Topics that each favor some words."""
    table = np.array([[1 + 100.0 * (w in t.split()) for w in corpus.vocabulary] for t in topics])
    return table / table.sum(1, keepdims=True)


def reloaded(fit, **options):
    file = io.BytesIO()
    fit.save(file, **options)
    return load(io.BytesIO(file.getvalue()))


@pytest.fixture(scope="module")
def fit():
    texts = [GREETING + f"{(MEXICO, BANKS)[d % 2]} " * 3 for d in range(12)] + ["Secret words."]
    metadata = {
        "year": list(range(1840, 1853)),
        "Topic": list("ababababababa"),
        "topic_2": list("xyzxyzxyzxyzx"),
        "../a/b: [c]?": ["one"] * 6 + ["two"] * 7,
        "A b c": ["same"] * 13,
    }
    stop_words = GREETING.lower().replace(",", "").replace(".", "").split()
    corpus = Corpus.from_texts(texts, metadata=metadata, stop_words=stop_words)[:12]
    model = LDA(2, keywords={"war": ["mexico"], "money": ["gold"]})
    return model.fit(corpus, method="em", progress=False)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (SPEECH, {}),
        (SPEECH, {"stem": "english", "stop_words": "english"}),
        (f"<p class='gold silver'>{SPEECH}</p>", {"strip_html": True}),
        (SPEECH.replace(" ", " \n   "), {}),
    ],
)
def test_each_topic_gets_its_own_sentences_of_one_document(text, options):
    corpus = Corpus.from_texts([text], **options)
    weights = topic_word(corpus, "mexico texas army", "gold silver banks")
    of_mexico, of_banks = excerpts(corpus, np.array([[0], [0]]), weights)
    assert MEXICO in of_mexico and BANKS not in of_mexico
    assert BANKS in of_banks and MEXICO not in of_banks
    for excerpt in of_mexico, of_banks:
        assert excerpt.startswith("… Fellow") and excerpt.endswith(". …")
        assert excerpt[2:-2] in SPEECH and len(excerpt[2:-2]) <= EXCERPT_CHARACTERS


def test_a_text_without_sentences_is_quoted_around_the_topics_words():
    texts = ["filler " * 500 + "mexico texas " + "filler " * 500, "x" * 1000, " A  short one. "]
    corpus = Corpus.from_texts(texts)
    weights = topic_word(corpus, "mexico texas")
    unbroken, one_word, short = excerpts(corpus, np.array([[0, 1, 2]]), weights)
    assert "filler mexico texas" in unbroken and len(unbroken) <= EXCERPT_CHARACTERS + 4
    assert one_word == "x" * EXCERPT_CHARACTERS + " …"
    assert short == "A short one."


def test_the_table_quotes_the_topic_and_has_the_metadata(fit):
    table = fit.top_documents(2)
    assert list(table)[:7] == ["topic", "id", "share", "text", "year", "Topic_3", "topic_2"]
    assert table["topic"].tolist() == ["war", "war", "money", "money"]
    assert table["Topic_3"].tolist() == ["a", "a", "b", "b"]
    assert (table["year"] == 1840 + table["id"]).all()
    assert [MEXICO in text for text in table["text"]] == [True, True, False, False]
    assert all(BANKS in text for text in table["text"][2:])


@pytest.mark.long
def test_a_saved_fit_quotes_alike_and_holds_only_its_own_texts(fit):
    again = reloaded(fit)
    assert again.top_documents(12).equals(fit.top_documents(12))
    assert again.corpus.packed_texts.block_starts[-1] == 12
    assert reloaded(fit, include_data=False).corpus is None


def test_a_fit_that_was_loaded_without_its_tokenizer_still_quotes():
    corpus = Corpus.from_texts([SPEECH], tokenizer=lambda text: text.replace(".", " ").split())
    weights = topic_word(corpus, "Mexico Texas")
    corpus.tokenizing = type(corpus.tokenizing)(custom=True)
    assert MEXICO in excerpts(corpus, np.array([[0]]), weights)[0]


@pytest.mark.long
def test_a_classifier_saves_only_openings_and_warns_of_passages():
    corpus = Corpus.from_texts([SPEECH, SPEECH.upper()] * 2, labels=list("abab"), passages=100)
    with pytest.warns(ModelWarning, match="estimated accuracy is too high"):
        classifier = TextClassifier().fit(corpus, progress=False)
    saved = reloaded(classifier)._learned.corpus
    assert saved.packed_texts.unpacked() == corpus.openings.tolist()


@pytest.mark.filterwarnings("ignore::ppl_models.ModelWarning")
def test_each_grouping_gets_a_sheet_whose_name_is_safe(fit):
    assert "by group" in tables.sheets(fit.posterior, "year")
    assert "effects" not in tables.sheets(fit.posterior, "year")
    sheets = tables.sheets(fit.posterior, ["year", "../a/b: [c]?", "A b c"])
    assert list(sheets)[4:] == ["by year", "by a b c", "by A b c 2"]
    assert set(sheets["by a b c"]["group"]) == {"one", "two"}
    clustered = tables.sheets(fit.posterior, "Topic", cluster="topic_2")["by group"]
    assert clustered.equals(fit.topics_by("Topic", cluster="topic_2"))
    assert not clustered.equals(fit.topics_by("Topic"))
