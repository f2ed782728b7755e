"""`check` passes correct samplers and catches planted bugs."""

import collections

import numpy as np
import pytest
from enumeration import CASES
from planted import planted
from scipy.special import gammaln, softmax

from ppl_models import CTM, NCTM, Corpus, InputError, MultinomialMixture, check, read_corpus
from ppl_models.checking import identities
from ppl_models.checking.reduction import reduced, with_labels_to_draw
from ppl_models.datasets import bookmarks


def failed(found):
    return {identity.name for identity in found if not identity.holds}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.statistical
def test_every_identity_holds(case):
    model, corpus = CASES[case]
    found = [
        *identities.of_sampler(model, corpus, model.sampler(corpus), 0),
        *identities.of_em(model, corpus, 0),
    ]
    assert len(found) == 5
    assert not failed(found)


@pytest.mark.parametrize(
    ("bug", "model", "row"),
    [
        (1, NCTM(4), "conditional of z"),
        (3, NCTM(4), "conditional of y"),
        (4, NCTM(4), "conditional of z"),
        (5, MultinomialMixture(), "conditional of label"),
    ],
)
@pytest.mark.statistical
def test_a_planted_bug_disagrees(bug, model, row):
    with planted(bug):
        result = check(model, bookmarks())
    assert result.verdict == "disagree"
    assert result.table.loc[row, "result"] == "differs"
    assert "conditionals" in " ".join(result.reasons)
    hint = {1: "Look first at the tags' pull", 5: "Look first at the rising factorial"}.get(bug, "")
    assert hint in " ".join(result.reasons)


class Wrapped:
    """A user's sampler: the five methods, and nothing else."""

    def __init__(self, model, corpus):
        inner = model.sampler(corpus)
        for name in ("init", "step", "log_joint", "conditional", "draw_parameters"):
            setattr(self, name, getattr(inner, name))


class WrongTotal(Wrapped):
    """A mixture's sampler whose conditional has n_c + beta where it should have n_c + V beta."""

    def __init__(self, model, corpus):
        super().__init__(model, corpus)
        right, lengths = self.conditional, corpus.lengths

        def conditional(state, site, d):
            label = np.delete(np.asarray(state.assignments[site]), d)
            n_c = np.bincount(label, np.delete(lengths, d), model.n_clusters)
            totals = n_c + model.beta * np.array([[len(corpus.vocabulary)], [1]])
            as_it_should, as_it_is = gammaln(totals + lengths[d]) - gammaln(totals)
            return softmax(np.log(right(state, site, d)) + as_it_should - as_it_is)

        self.conditional = conditional


@pytest.mark.statistical
def test_a_small_corpus_lists_the_wrong_term_and_a_larger_one_puts_it_first():
    model = MultinomialMixture(n_clusters=3)
    of_small = check(model, bookmarks()[::4], sampler=WrongTotal).reasons[0]
    assert "the total" in of_small
    assert "A larger corpus" in of_small
    assert "Look first at the total" in check(model, bookmarks(), sampler=WrongTotal).reasons[0]


class TooNarrow(Wrapped):
    """Its parameter draws lie halfway to their means."""

    def __init__(self, model, corpus):
        super().__init__(model, corpus)
        inner = model.sampler(corpus)

        def draw_parameters(key, state):
            drawn = inner.draw_parameters(key, state)
            means = inner.expectations(state)
            return {name: (value + means[name]) / 2 for name, value in drawn.items()}

        self.draw_parameters = draw_parameters


@pytest.mark.statistical
def test_right_formulas_with_wrong_parameter_draws_disagree_in_the_posterior():
    result = check(MultinomialMixture(), bookmarks(), sampler=TooNarrow)
    assert result.verdict == "disagree"
    assert set(result.table.query("part == 'identity'")["result"]) == {"ok"}
    assert "standard deviation" in " ".join(result.reasons)
    assert result.settings["gibbs"]["draws"] >= 4000


@pytest.mark.statistical
def test_correct_samplers_agree_over_twenty_seeds():
    model, corpus = CASES["mixture"]
    results = [check(model, corpus, seed=seed, reduce=False) for seed in range(20)]
    verdicts = collections.Counter(result.verdict for result in results)
    assert verdicts["agree"] >= 18
    assert verdicts["disagree"] <= 1
    assert results[0].settings["changes"] == []
    assert "reduced" not in str(results[0])


def test_a_problem_that_is_already_small_and_smooth_is_left_alone():
    corpus = Corpus.from_tokens([["a", "b"], ["b"]], tags=[["x"], ["y"]])
    problem = reduced(CTM(2, alpha=1, beta=2, gamma=1), corpus, seed=0)
    assert problem.changes == []
    assert (problem.corpus.counts != corpus.counts).nnz == 0


def test_every_change_is_listed():
    changes = reduced(NCTM(4), bookmarks(), seed=0).changes
    assert {"documents: 72 -> 8", "n_topics: 4 -> 2", "beta: 0.01 -> 1"} <= set(changes)


def test_bad_arguments_are_named():
    corpus = bookmarks()
    with pytest.raises(InputError, match="model must be"):
        check("nctm", corpus)
    with pytest.raises(InputError, match=r"function of \(model, corpus\)"):
        check(CTM(2), corpus, sampler=CTM(2).sampler(corpus))
    with pytest.raises(InputError, match="too large for NUTS"):
        check(CTM(500), corpus, reduce=False)


@pytest.mark.statistical
@pytest.mark.parametrize(
    ("file", "model", "bug"), [("citeulike", NCTM(5), 1), ("20newsgroups", MultinomialMixture(), 5)]
)
def test_identities_on_real_text_hold_and_catch_a_bug(data_folder, file, model, bug):
    corpus = read_corpus(data_folder / f"{file}.jsonl.gz", stop_words="english", min_df=5)[:1000]
    corpus = with_labels_to_draw(corpus, 0)
    assert not failed(identities.of_sampler(model, corpus, model.sampler(corpus), 0))
    with planted(bug):
        assert failed(identities.of_sampler(model, corpus, model.sampler(corpus), 0))
