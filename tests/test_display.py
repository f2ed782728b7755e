"""Stories, plots, notebook displays and reports, with words that are hard to show."""

import html
import json
import os
import shutil
import subprocess
import warnings

import matplotlib
import numpy as np
import numpyro.distributions as dist
import pyLDAvis
import pytest
from derived_stories import gallery
from enumeration import CASES
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from ppl_models import (
    CTM,
    LDA,
    NCTM,
    Corpus,
    ModelWarning,
    SubtopicMixture,
    agreement,
    datasets,
    derive,
)
from ppl_models.display import style

matplotlib.use("agg")
# Two tags are renamed: one as a script, and one as broken Matplotlib mathtext.
AWKWARD_TAGS = {"toread": "<script>document.title='ran'</script>", "food": r"$\notmath$"}


@pytest.fixture(scope="module")
def fit():
    plain = datasets.bookmarks()
    tags = [[AWKWARD_TAGS.get(tag, tag) for tag in tags] for tags in plain.tags]
    corpus = Corpus.from_counts(plain.counts, plain.vocabulary, tags=tags, ids=plain.ids)
    return NCTM(4).fit(corpus, warmup=200, draws=50, progress=False)


@pytest.fixture(scope="module")
def verdict():
    model, corpus = CASES["mixture"]
    return agreement(*(model.fit(corpus, seed=seed, draws=300, progress=False) for seed in (0, 1)))


def texts(figure):
    """Every text in the figure, once it has really been drawn."""
    assert style.png(figure).startswith(b"\x89PNG")
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("case", ["mixture", "ctm", "nctm", "tempered"])
def test_a_story_has_words_equations_and_source(case):
    story = CASES[case][0].story()
    assert "word (observed): Categorical given" in str(story)
    assert any(line.startswith("word[d, n] ~") for line in story.equations)
    assert "def priors" in story.source
    assert "def story" in story._repr_html_()


def test_the_diagram_is_traced_from_the_program():
    ctm = CTM(2).story().diagram.source
    nctm = NCTM(2).story().diagram.source
    by_topic = NCTM(2, relevance_by_topic=True).story().diagram.source
    assert "z -> y" in ctm
    assert "doc_topic -> y" not in ctm
    assert "relevance -> r" in nctm
    assert "y -> r" in by_topic
    assert "y -> r" not in nctm


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (LDA(2, alpha=0.5), {"alpha = 0.5", "beta = 0.01"}),
        (LDA(2, alpha=[0.1, 0.2], beta=dist.Gamma(2, 10)), {"alpha", "Gamma(2, 10)"}),
        (LDA(2, prevalence="arm", coefficient_scale=3), {"alpha = 0.1", "Normal(0, 3)"}),
        (NCTM(2, eta=3, noise_gamma=2), {"gamma = 0.01", "noise_gamma = 2", "eta = 3"}),
        (SubtopicMixture(2, gamma=4), {"alpha = 1", "beta = 1", "gamma = 4"}),
    ],
)
def test_the_diagram_shows_the_priors(model, labels):
    story = model.story()
    assert labels <= set(texts(story.plot()))
    assert all(label in story.diagram.source for label in labels)


def test_the_diagram_shows_the_prior_that_a_subclass_really_has():
    class Smoother(LDA):
        def program(self, corpus):
            return LDA(self.n_topics, beta=5).program(corpus)

    shown = texts(Smoother(2).story().plot())
    assert "Dirichlet(5)" in shown
    assert "beta = 0.01" not in shown


def test_the_diagram_of_a_story_of_ones_own_shows_the_priors():
    story = derive(gallery("background_words")).story()
    assert {"Dirichlet(0.1)", "Dirichlet(0.01)", "Beta(1, 1)"} <= set(texts(story.plot()))


def test_the_diagram_needs_no_graphviz(monkeypatch):
    monkeypatch.setenv("PATH", "")
    story = CTM(2).story()
    assert "data:image/png" in story._repr_html_()
    assert {"docs", "words", "tags", "topics", "z", "doc_\ntopic"} <= set(texts(story.plot()))


@pytest.mark.parametrize("case", CASES)
def test_words_and_tags_lie_in_documents_and_a_plate_holds_only_its_own_sites(case):
    axes = CASES[case][0].story().plot().axes[0]
    boxes = [patch.get_bbox() for patch in axes.patches if isinstance(patch, Rectangle)]
    at = {text.get_text().replace("\n", ""): text.get_position() for text in axes.texts}
    # The plates' labels are drawn first, in the order of their boxes.
    plates, sites = list(at)[: len(boxes)], list(at)[len(boxes) :]
    inside = {
        plate: {site for site in sites if box.contains(*at[site])}
        for plate, box in zip(plates, boxes, strict=True)
    }
    assert len({at[site] for site in sites}) == len(sites)
    assert {"word"} <= inside["words"] <= {"z", "word"}
    assert inside.get("tags", set()) <= {"y", "r", "tag"}
    own = {"doc_topic", "label", "known_label", "subtopic"} & set(sites)
    assert inside["docs"] == own | inside["words"] | inside.get("tags", set())


def test_plots_show_the_fit_and_keep_dollars_as_text(fit, verdict):
    assert {AWKWARD_TAGS["food"], fit.top_words(1).iloc[0, 0]} <= set(texts(fit.plot_topics()))
    assert any(text.endswith("(36)") for text in texts(fit.plot_noise()))
    assert any(": noise, " in text for text in texts(fit.plot_document("b01")))
    assert {"sweep", "log joint", "chain 3"} <= set(texts(fit.plot_history()))
    assert {"threshold", "Gibbs A", "label_word"} <= set(texts(verdict.plot()))


def test_an_annealing_curve_shows_the_inverse_temperature():
    model, corpus = CASES["mixture"]
    annealed = model.fit(corpus, method="em", anneal=True, progress=False)
    assert {"objective", "inverse temperature"} <= set(texts(annealed.plot_history()))


def install_font(folder, name, letter):
    """Make a font that has one letter, and let Matplotlib know of it."""
    builder = FontBuilder(1000, isTTF=True)
    glyphs = [".notdef", "letter"]
    builder.setupGlyphOrder(glyphs)
    builder.setupCharacterMap({ord(letter): "letter"})
    builder.setupGlyf({glyph: TTGlyphPen(None).glyph() for glyph in glyphs})
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (500, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": name, "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(folder / "font.ttf")
    font_manager.fontManager.addfont(folder / "font.ttf")


@pytest.mark.parametrize(
    ("letter", "font"),
    [
        ("猫", "Noto Sans CJK JP"),
        ("한", "Noto Sans CJK JP"),
        ("क", "Noto Sans Devanagari"),
        ("த", "Noto Sans Tamil"),
    ],
)
def test_the_font_that_a_warning_names_is_used_once_installed(letter, font, tmp_path, monkeypatch):
    own_fonts = [entry for entry in font_manager.fontManager.ttflist if "DejaVu" in entry.name]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own_fonts)
    with pytest.warns(ModelWarning, match=f"Install {font} "):
        assert style.Lettering([letter])(letter) == "□"
    install_font(tmp_path, font, letter)
    lettering = style.Lettering([letter])
    assert (lettering(letter), lettering.style["fontfamily"]) == (letter, ["DejaVu Sans", font])


def test_pyldavis_inputs_are_consistent(fit):
    inputs = fit.to_pyldavis()
    assert inputs["topic_term_dists"].shape == (4, len(inputs["vocab"]))
    assert inputs["doc_lengths"].sum() == inputs["term_frequency"].sum()
    np.testing.assert_allclose(inputs["doc_topic_dists"].sum(1), np.ones(72))


@pytest.mark.parametrize(("case", "size"), [("mixture", 3), ("tempered", 4)])
def test_pyldavis_takes_a_mixture_and_keeps_its_order(case, size):
    model, corpus = CASES[case]
    inputs = model.fit(corpus, method="em", progress=False).to_pyldavis()
    assert inputs["topic_term_dists"].shape == (size, 3) and inputs["sort_topics"] is False
    np.testing.assert_allclose(inputs["doc_topic_dists"].sum(1), np.ones(7))
    assert inputs["doc_topic_dists"][2, -1] == 1  # the document that is labeled "r"


def test_pyldavis_writes_its_page_with_the_map_that_it_would_draw(fit, tmp_path):
    prepared = pyLDAvis.prepare(**fit.to_pyldavis(), n_jobs=1)
    with open(tmp_path / "page.html", "w", encoding="utf-8") as file:
        pyLDAvis.save_html(prepared, file)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(f'"{word}"' in page for word in fit.top_words(1)[1])
    own_map = pyLDAvis.js_PCoA(fit.mean("topic_word").values)
    # An axis may point either way.
    np.testing.assert_allclose(abs(prepared.topic_coordinates[["x", "y"]]), abs(own_map), atol=1e-9)


@pytest.mark.parametrize("model", [CTM(1), CTM(2), CASES["mixture"][0]], ids=["1", "2", "mixture"])
def test_pyldavis_takes_few_topics_and_empty_documents(model):
    inputs = model.fit(CASES["mixture"][1], method="em", progress=False).to_pyldavis()
    written = json.loads(pyLDAvis.prepare(**inputs, n_jobs=1).to_json())
    assert np.isfinite(written["mdsDat"]["x"]).sum() == len(inputs["topic_term_dists"])


def test_notebook_displays_escape_users_words(fit, verdict):
    labeled = Corpus.from_tokens([["a"]], labels=[AWKWARD_TAGS["toread"]])
    for thing in (labeled, fit, fit.model, fit.diagnose(), verdict):
        assert thing._repr_html_().strip().startswith("<div")
        assert "<script" not in thing._repr_html_()
    assert "&lt;script&gt;" in labeled._repr_html_()


@pytest.mark.parametrize("subject", ["fit", "verdict"])
def test_a_report_in_chromium_has_no_error_no_request_and_no_script(request, tmp_path, subject):
    page, log = tmp_path / "report.html", tmp_path / "net.json"
    request.getfixturevalue(subject).to_html(page)
    assert "<script" not in page.read_text()
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync enable-logging=stderr dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium refuses to run as root otherwise.
    options = [f"--user-data-dir={tmp_path / 'profile'}", f"--log-net-log={log}"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", *(f"--{flag}" for flag in flags.split())]
    run = subprocess.run(
        [browser, *options, page.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    assert "CONSOLE" not in run.stderr
    started = [
        e["params"]
        for e in json.loads(log.read_text())["events"]
        if "initiator" in e.get("params", {})
    ]
    assert [p["url"] for p in started if p["initiator"] != "not an origin"] == []
    assert "<title>ran" not in run.stdout
    expected = html.escape(AWKWARD_TAGS["toread"], quote=False) if subject == "fit" else "Settings"
    assert expected in run.stdout


def test_a_number_that_most_documents_have_is_drawn_apart_and_not_smoothed(fit):
    likes = [0] * 50 + list(range(1, 23))
    with warnings.catch_warnings(action="ignore", category=ModelWarning):  # They are short.
        shown = texts(fit.plot_topics_by(likes)), texts(fit.plot_topics_by(range(72)))
    assert ["smoothed" in " ".join(each) for each in shown] == [False, True]
    assert "0" in shown[0]
