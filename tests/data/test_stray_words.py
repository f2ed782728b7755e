"""Words that no author wrote: the warnings about them, and the options that remove them."""

import email.policy
from pathlib import Path

import pandas as pd
import pytest

from ppl_models import Corpus, ModelWarning, load, read_corpus

# Each entry has a text, a stray word of it, the option that is advised, and the words with that.
FAULTS = [
    ("RT @ann_b: green tea https://t.example/x1Y", "https", "strip_links", "green tea"),
    ("@ann_b green tea, ask ann.b@tea.example", "ann", "strip_links", "green tea ask"),
    ("tea (www.tea.example/a?b=c) time", "www", "strip_links", "tea time"),
    ("&gt; tea &lt;3", "gt", "strip_html", "tea"),
    ("thÃ© vert", "thã", "fix_text", "thé vert"),
    ("itâ€™s tea", "itâ", "fix_text", "it s tea"),
    ("it‚Äôs tea", "äôs", "fix_text", "it s tea"),
    ("чай".encode().decode("cp1251"), "р", "fix_text", "чай"),
    (r"tea\nplease\tnow", "nplease", "fix_text", "tea please now"),
    (r"th\u00e9 vert \ud83c\udf75", "u", "fix_text", "thé vert"),
    ("th<U+00E9> vert <U+0001F375>", "u", "fix_text", "thé vert"),
    ("tea_x000D_\ntime", "x", "fix_text", "tea time"),
    ("oxi-\r\ndized tea", "dized", "fix_text", "oxidized tea"),
    ("oxi\xad\ndized tea", "dized", "fix_text", "oxidized tea"),
    ("oxi- dized tea", "dized", "fix_text", "oxidized tea"),
    (r"$TEA up\nthanks $OIL", "nthanks", "fix_text", "tea up thanks oil"),
    ("@José 緑 https://x.example/Müller緑", "https", "strip_links", "緑 緑"),
    ("tea &euro;3", "euro", "strip_html", "tea"),
    ("co(cid:11)ee (cid:190) tea", "cid", "fix_text", "coffee tea"),
]


def words_of(corpus):
    return " ".join(corpus.vocabulary[i] for i in corpus.word_tokens.id)


@pytest.mark.parametrize(("text", "stray", "option", "words"), FAULTS)
def test_one_warning_shows_a_stray_word_and_its_option_removes_it(text, stray, option, words):
    with pytest.warns(ModelWarning, match=f"which gives .*'{stray}'.*{option}=True") as caught:
        Corpus.from_texts([text])
    assert len(caught) == 1
    corpus = Corpus.from_texts([text], **{option: True})
    assert words_of(corpus) == words
    assert corpus.tokenizing.splitter()(text) == words.split()


def test_entities_that_were_escaped_twice_need_mending_too():
    with pytest.warns(ModelWarning, match="escaped twice.*fix_text=True"):
        Corpus.from_texts(["&amp;gt; tea"], strip_html=True)
    corpus = Corpus.from_texts(["&amp;gt; tea"], strip_html=True, fix_text=True)
    assert corpus.openings.tolist() == ["> tea"]


def test_the_advice_for_encoded_mail_restores_it():
    raw = "Content-Type: text/plain; charset=utf-8\n"
    raw += "Content-Transfer-Encoding: quoted-printable\n\nth=C3=A9 vert"
    with pytest.warns(ModelWarning, match=r"for mail.*get_body\(\).get_content\(\)"):
        Corpus.from_texts([raw])
    text = email.message_from_string(raw, policy=email.policy.default).get_body().get_content()
    assert Corpus.from_texts([text]).vocabulary == ("thé", "vert")


@pytest.mark.parametrize(
    "text",
    [
        r"the angle $\theta$ and \alpha",
        r"where $x \neq y$",
        r"saved in C:\Users\nina",
        r"saved in C:\temp\notes",
        r"\theta and \textit{tea}",
        "pre- and post-war tea",
        "write to ann@tea.example",
        "pre-\nWar tea, 5 @ 10 cents",
        "não há, «été», Straße, Россия и Средняя Азия",
    ],
)
def test_what_an_author_wrote_is_neither_warned_of_nor_mended(text):
    assert words_of(Corpus.from_texts([text], fix_text=True)) == words_of(Corpus.from_texts([text]))


def test_lost_characters_get_a_warning():
    with pytest.warns(ModelWarning, match="which gives 'th', 'i', 're'.*again, as UTF-8"):
        Corpus.from_texts(["théière".encode("cp1252").decode("utf-8", "replace")])


def test_a_few_links_get_no_warning():
    assert "https" in Corpus.from_texts(["tea"] * 30 + ["https://tea.example"]).vocabulary


@pytest.mark.parametrize(
    ("language", "spellings", "word"),
    [
        ("arabic", ["الشاي من", "الشَّايُ مِنْ", "الشـــاي مـن"], "الشاي"),
        ("hebrew", ["לחם של", "לֶחֶם שֶׁל"], "לחם"),
    ],
)
def test_vowel_marks_and_stretching_make_no_new_words(language, spellings, word):
    assert Corpus.from_texts(spellings, stop_words=language).vocabulary == (word,)


def test_a_stop_word_with_vowel_marks_drops_the_plain_word():
    assert Corpus.from_texts(["شاي من"], stop_words=["مِنْ"]).vocabulary == ("شاي",)


@pytest.mark.parametrize("name", ["format1/ctm.nc", "format2/small.nc", "format2/classifier.nc"])
def test_a_fit_of_an_earlier_release_splits_texts_as_it_did(name):
    model = load(Path(__file__).parents[1] / "saving" / name)
    rules = getattr(model, "posterior", model).tokenizing
    found = rules.splitter()("RT @ann https://x.example &gt; thÃ© oxi-\ndized مِنْ مـن")
    assert found == ["rt", "ann", "https", "x", "example", "gt", "thã", "oxi", "dized", "مِنْ", "مـن"]


def test_placeholders_are_pointed_out_until_they_are_named_as_missing():
    table = pd.DataFrame({"text": ["[withheld]"] * 3 + ["[Not in English]"] * 2 + ["green tea"]})
    advice = r"boilerplate.*missing=\['\[withheld\]', '\[Not in English\]'\]"
    with pytest.warns(ModelWarning, match=advice):
        corpus = read_corpus(table)
    assert "boilerplate? 50% of the documents have '[withheld]'" in repr(corpus)
    corpus = read_corpus(table, missing=["[withheld]", "[Not in English]"])
    assert corpus.vocabulary == ("green", "tea")
    assert "boilerplate" not in repr(corpus)


def test_a_short_closing_sentence_is_boilerplate_while_its_words_are_kept():
    texts = [f"Mr. {name} likes tea. Reprinted with permission." for name in ("Ito", "Day", "Roy")]
    printed = repr(Corpus.from_texts([*texts, "Coffee is better."]))
    assert printed.count("boilerplate") == 1
    assert "boilerplate? 75% of the documents have 'Reprinted with permission.'" in printed
    without = Corpus.from_texts(texts, stop_words=["reprinted", "with", "permission"])
    assert "boilerplate" not in repr(without)
