"""The conditionals that are derived from the zoo's stories are the textbook's."""

import jax
import numpy as np
import pytest
from enumeration import LABELED, TAGGED
from matplotlib.mathtext import MathTextParser
from scipy.special import gammaln

from ppl_models import CTM, LDA, NCTM, Corpus, MultinomialMixture, SubtopicMixture, derive
from ppl_models.problem import Problem

DOC = "(n_doc_topic[d, k] + 0.1)"
WORD = "(n_topic_word[k, word] + 0.01) / (n_topic_word[k, :] + V * 0.01)"
TAG = "(n_topic_tag[k, tag] + 0.01) / (n_topic_tag[k, :] + T * 0.01)"
PULL = "((n_z[d, k] + 1) / n_z[d, k]) ** n_y[d, k]"
WORDS = (
    "(∏_word rising(n_{0}_word[k, word] + 1, m_{0}_word[k, word])) / "
    "rising(n_{0}_word[k, :] + V * 1, m_{0}_word[k, :])"
)
LABEL = ["(n_label_weight[k] + 1)", "p(known_label | d, k)"]
FORMULAS = {
    "lda": (LDA(4), {"z": [DOC, WORD]}),
    "mixture": (MultinomialMixture(), {"label": [*LABEL, WORDS.format("label")]}),
    "ctm": (CTM(4), {"z": [DOC, WORD, PULL], "y": ["n_z[d, k]", TAG]}),
    "nctm": (
        NCTM(4),
        {
            "z": [DOC, WORD, PULL],
            "y": ["n_z[d, k]", f"{TAG}  if r = 1"],
            "r": [
                "(n_relevance[k] + 1)",
                f"{TAG.replace('[k', '[y')}  if k = 1",
                "(n_noise_tag[tag] + 0.01) / (n_noise_tag[:] + T * 0.01)  if k = 0",
            ],
        },
    ),
}


def factors(conditionals, site):
    first, *others = conditionals[site].text.splitlines()
    return [first.split("∝ ")[1], *(line.strip().removeprefix("* ") for line in others)]


def cases(names, quick):
    return [n if n == quick else pytest.param(n, marks=pytest.mark.statistical) for n in names]


@pytest.mark.parametrize("name", cases(FORMULAS, quick="nctm"))
def test_the_formulas_are_written_as_the_textbook_has_them(name):
    model, expected = FORMULAS[name]
    conditionals = derive(model).story().conditionals
    assert {site: factors(conditionals, site) for site in conditionals} == expected
    assert "V is the number of distinct words" in " ".join(str(conditionals).split())


@pytest.mark.statistical
def test_a_subtopic_is_written_case_by_case_and_is_impossible_under_another_label():
    conditionals = SubtopicMixture({"p": 2}).story(LABELED).conditionals
    of_first, of_second, _, impossible, of_words = factors(conditionals, "subtopic")
    assert of_first == (
        "(n_label_subtopic[0][k] + 1) / (n_label_subtopic[0][:] + 2 * 1)  "
        "if label = 0 and k is 0 or 1"
    )
    assert of_second.endswith("if label = 1 and k = 2")
    assert impossible == "0  if subtopic is drawn from no table"
    assert of_words == WORDS.format("subtopic")


def test_the_latex_can_be_typeset():
    latex = NCTM(4).story().conditionals.latex
    opening, *rows, closing = latex.splitlines()
    assert (opening, closing, len(rows)) == (r"\begin{aligned}", r"\end{aligned}", 8)
    for row in rows:  # Matplotlib knows all of it but the alignment.
        MathTextParser("path").parse("$" + row.split("\\\\")[0].replace("&", "") + "$")
    assert r"\frac{n^{\mathrm{topic\_word}}_{k, \mathrm{word}} + 0.01}" in latex


WITNESSED = {
    "lda": (LDA(3, alpha=(0.2, 0.5, 1), beta=0.3), TAGGED),
    "ctm": (CTM(3, alpha=0.4, beta=(0.5, 0.7, 1), gamma=0.3), TAGGED),
    "nctm": (NCTM(3, alpha=0.4, gamma=0.3, eta=0.7, noise_gamma=2.0), TAGGED),
    "by_topic": (NCTM(3, eta=0.7, relevance_by_topic=True), TAGGED),
    "mixture": (MultinomialMixture(alpha=(0.6, 1, 2), beta=0.5), LABELED),
    "subtopics": (SubtopicMixture({"p": 2, "r": 3}, beta=0.5, gamma=0.7), LABELED),
}


def in_textbook_terms(model, corpus, sampler, state, site, i):
    """A derived conditional, over the values that the hand-written sampler has for that site."""
    if site == "z" and isinstance(model, NCTM) and not model.relevance_by_topic:
        return None  # It sums out the y of a noise tag, which the story has.
    if site in ("z", "label") or not isinstance(model, NCTM | SubtopicMixture):
        return sampler.conditional(state, site, i)

    # It draws two of the story's sites as one, so their joint conditional is needed.
    def log_joint(**values):
        changed = {name: np.array(x) for name, x in state.assignments.items()}
        for name, value in values.items():
            changed[name][i] = value
        return sampler.log_joint(sampler.init(jax.random.key(0), changed))

    if site == "subtopic":
        owners = enumerate(model.subtopic_label(corpus))
        weights = np.exp([log_joint(subtopic=j, label=c) for j, c in owners])
    else:
        weights = np.exp([log_joint(y=k, r=r) for r in (1, 0) for k in range(3)])
        if not model.relevance_by_topic:
            weights = np.append(weights[:3], weights[3:].sum())
    return weights / weights.sum()


@pytest.mark.parametrize("name", cases(WITNESSED, quick="mixture"))
def test_the_derived_sampler_is_a_third_witness_for_the_hand_written_one(name):
    model, corpus = WITNESSED[name]
    with jax.enable_x64(True):
        textbook, derived = model.sampler(corpus, sweep="textbook"), derive(model).sampler(corpus)
        for seed in range(3):
            key = jax.random.key(seed)
            by_hand = textbook.step(key, textbook.init(key))
            assignments = {site: np.array(x) for site, x in by_hand.assignments.items()}
            values, added = Problem(model, corpus).story_values(assignments)
            state = derived.init(key, {site: x for site, x in values.items() if len(x)})
            assert derived.log_joint(state) - added == pytest.approx(textbook.log_joint(by_hand))
            for site, items in assignments.items():
                for i in range(len(items)):
                    found = in_textbook_terms(model, corpus, derived, state, site, i)
                    if found is not None:
                        np.testing.assert_allclose(
                            found, textbook.conditional(by_hand, site, i), atol=1e-9
                        )


@pytest.mark.statistical
def test_a_long_document_does_not_underflow():
    counts = np.array([[900, 800, 700], [700, 800, 900], [801, 800, 799]])
    corpus = Corpus.from_counts(counts, labels=["p", "q", None])
    sampler = derive(MultinomialMixture()).sampler(corpus)
    logs = gammaln(counts[:2] + counts[2] + 1).sum(1) - gammaln(counts[:2] + 1).sum(1)
    expected = np.exp(logs - np.logaddexp(*logs))
    found = sampler.conditional(sampler.init(jax.random.key(0)), "label", 2)
    np.testing.assert_allclose(found, expected)
