"""Whether to believe a fit, and what to do if not."""

import dataclasses
import textwrap
from typing import NamedTuple

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import MIN_DRAWS, Finding
from inference.diagnostics.drift import are_rising
from ppl_models import markup
from ppl_models.errors import Argument, Message
from ppl_models.posterior import chance, clusters, noise, recurrence, summary
from ppl_models.posterior.pooling import SAME_OVERLAP
from ppl_models.posterior.posterior import Posterior

# The values of `Diagnosis.state`.
CONVERGED = "converged"
TOO_SHORT = "too short"
DRIFTING = "drifting"
NEARBY_MODES = "nearby modes"
NO_STRUCTURE = "no shared structure"
EMPTY_TOPICS = "empty topics"

STUCK_R_HAT = 1.5  # More draws will not bring down an R-hat above this.
MIN_RELIABLE_SHARE = 0.2  # With a smaller share of reliable topics, a fit has little to report.
FEWEST_TOPICS = 2  # If not even so few recur from a merged start, there may be none to find.
MAX_TOPICS_LISTED = 30  # in one sentence of advice

# The findings that more draws would cure, unless the chains are stuck in different modes.
_MIXING_FINDINGS = (Finding.CHAINS_DIFFER, Finding.LOW_ESS)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """A judgment of a fit's convergence, with advice. `Fit.diagnose` returns one.

    Attributes
    ----------
    ok : bool
        Whether every test of convergence passed. On real text, chains of topics seldom do, so
        `state` is the better guide.
    advice : list of str
        What was found and what to do about it, in sentences. The fit's `notes` come last.
    table : pandas.DataFrame
        Each variable's `shape`, `mean`, `r_hat` and `ess`, as `Fit.summary` gives them.
    state : str
        One of these:

        - "converged": every test passed.
        - "too short": there are too few effective draws, or an R-hat of up to 1.5. Take more
          draws.
        - "drifting": every chain's log joint, or the ELBO, was still rising, or EM or SVI was
          stopped early. Warm up or run for longer.
        - "nearby modes": R-hat is above 1.5, or some topics do not recur in every chain. Report
          only what the chains have in common.
        - "no shared structure": under a fifth of the topics are reliable. Try fewer topics, unless
          the corpus is like shuffled words.
        - "empty topics": EM or SVI leveled off, but left some topics empty or generic. Try
          Gibbs, or fewer topics.
    topics : pandas.Series or None
        The status of each topic, subtopic or cluster, as `Fit.topics` describes it. It is None if
        the model has none of these.
    """

    ok: bool
    advice: list[str]
    table: pd.DataFrame
    state: str
    topics: pd.Series | None

    def __repr__(self) -> str:
        table = self.table.round(3).to_string(na_rep="")
        return "\n".join([table, "", f"State: {self.state}", bulleted(self.advice)])

    def _repr_html_(self) -> str:
        state = "text", f"State: {self.state}"
        return markup.fragment([markup.table(self.table), state, ("list", self.advice)])


class _Convergence(NamedTuple):
    """The parts of a `Diagnosis` that depend on the method of fitting."""

    ok: bool
    state: str
    advice: list[str]


def bulleted(sentences: list[str]) -> str:
    """The sentences as a bulleted list, wrapped for a terminal."""
    wrapper = textwrap.TextWrapper(
        width=96, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, sentences))


def diagnose(posterior: Posterior, threshold: float = SAME_OVERLAP) -> Diagnosis:
    """Judge a fit's convergence and its topics, and collect all the advice on it."""
    status = None
    if posterior.axis and posterior.word_variable:
        status = recurrence.statuses(posterior, threshold)["status"]
        status.index = posterior.word_table().get_index(posterior.axis)  # with the topics' names

    judgment = summary.judgment(posterior)
    if posterior.method in ("gibbs", "nuts"):
        ok, state, advice = _judge_chains(posterior, judgment, status)
    else:
        ok, state, advice = _judge_optimizer(posterior, status)

    if ok:
        advice.insert(0, _describe_success(posterior, judgment))
    advice += noise.advice(posterior)
    advice += summary.notes(posterior)
    return Diagnosis(ok, advice, summary.table(posterior, judgment), state, status)


def _describe_success(posterior: Posterior, judgment: summary.Judgment) -> str:
    """The first sentence of advice for a fit that passed every test."""
    if "lp" in posterior.stats and set(judgment["r_hat"]) <= {"log_joint"}:
        return "The log joint has converged. Too few draws are stored to judge the variables."
    if posterior.method == "em":
        return "EM reached a local maximum. It gives no uncertainty, and restarts may climb higher."
    if posterior.method == "svi":
        return "The ELBO has leveled off. SVI is an approximation, and understates uncertainty."
    return "The chains agree with each other, and have enough effective draws."


def _judge_optimizer(posterior: Posterior, status: pd.Series | None) -> _Convergence:
    """Judge a fit by EM or SVI. It must have stopped climbing, and have a use for every topic."""
    if posterior.stop_reason == "interrupted":
        problem = "The fit was interrupted before it had converged."
    elif posterior.stop_reason == "max_iter":
        problem = "EM stopped at max_iter, before it had converged. Raise max_iter."
    elif posterior.method == "svi" and _elbo_is_rising(posterior.history.values):
        problem = "The ELBO was still rising at the end. Raise steps."
    elif status is not None and len(status) > 1 and (status == recurrence.GENERIC).any():
        return _Convergence(False, EMPTY_TOPICS, [_advise_on_empty_topics(posterior, status)])
    else:
        return _Convergence(ok=True, state=CONVERGED, advice=[])
    return _Convergence(ok=False, state=DRIFTING, advice=[problem])


def _advise_on_empty_topics(posterior: Posterior, status: pd.Series) -> str:
    """Advice for an optimizer that leveled off without finding all its topics."""
    unused = status.index[status == recurrence.GENERIC]
    return Message(
        f"The fit leveled off, but left {_listed(posterior, unused)} empty, or with just the "
        "corpus's common words. Either it is stuck at a poor optimum, which ",
        Argument('method="gibbs"'),
        " would show, or there are too many. Then lower ",
        _size_argument(posterior),
        ".",
    )


def _noun(posterior: Posterior) -> str:
    """What the chains are matched by: "topic", "subtopic" or "cluster"."""
    return "cluster" if posterior.axis == "label" else str(posterior.axis)


def _size_argument(posterior: Posterior) -> str:
    """The argument that sets their number, such as "n_topics"."""
    name = posterior.permutable[str(posterior.axis)].size
    return Argument(name) if name else f"the number of {_noun(posterior)}s"


def _listed(posterior: Posterior, topics: pd.Index) -> str:
    """Some topics in words, such as "topics 1, 4"."""
    names = ", ".join(map(str, topics[:MAX_TOPICS_LISTED]))
    if len(topics) > MAX_TOPICS_LISTED:
        names += ", ..."
    return f"{_noun(posterior)}{'s' if len(topics) > 1 else ''} {names}"


def _elbo_is_rising(elbo: np.ndarray) -> bool:
    """Whether the ELBO still rose during the last quarter of the steps."""
    last_quarter = elbo[elbo.size // 4 * 3 :]
    return are_rising(last_quarter[None])


def _judge_chains(
    posterior: Posterior, judgment: summary.Judgment, status: pd.Series | None
) -> _Convergence:
    """Judge a fit by Gibbs or NUTS. `status` has that of each topic, if the model has topics."""
    n_chains = posterior.means.sizes["chain"]
    if status is not None and (n_chains < 2 or len(status) < 2):
        status = None  # Recurrence says nothing with a single chain or a single topic.

    findings = {Finding[name]: sentence for name, sentence in judgment["findings"].items()}
    ok = not findings
    if status is not None and (recurrence.stability(posterior)["chains"] < n_chains).any():
        ok = False

    if status is not None and chance.explains_topics(clusters.as_topics(posterior)):
        return _Convergence(ok, NO_STRUCTURE, [_advise_on_chance(posterior)])

    not_about_mixing = [text for kind, text in findings.items() if kind not in _MIXING_FINDINGS]
    if findings and are_rising(posterior.stats["lp"].values):
        so_far = [] if status is None else [f"So far, {_count_reliable(posterior, status)}"]
        advice = [_advise_more_warmup(posterior), *so_far, *not_about_mixing]
        return _Convergence(ok, DRIFTING, advice)

    # The findings about mixing ask for more draws, which would not help chains that are stuck.
    stuck_r_hats = [r_hat for r_hat in judgment["r_hat"].values() if r_hat > STUCK_R_HAT]
    problems = not_about_mixing if stuck_r_hats else list(findings.values())
    if posterior.settings["draws"] < MIN_DRAWS:
        return _Convergence(ok, TOO_SHORT, problems)

    if status is not None and (stuck_r_hats or (status != recurrence.RELIABLE).any()):
        state, what_to_report = _judge_topics(posterior, status)
        if ok and state == NEARBY_MODES:
            state = CONVERGED
    elif stuck_r_hats:
        state = NEARBY_MODES
        what_to_report = _advise_on_different_modes(posterior)
    else:
        return _Convergence(ok, CONVERGED if ok else TOO_SHORT, problems)

    advice = [what_to_report]
    if stuck_r_hats:
        advice.append(f"R-hat is up to {max(stuck_r_hats):.1f}. More draws will not bring it down.")
    return _Convergence(ok, state, advice + problems)


def _advise_on_chance(posterior: Posterior) -> str:
    """No setting helps a corpus in which there is nothing to find."""
    noun = _noun(posterior)
    return (
        "The words of these documents go together no more than they would if they were shuffled, "
        f"so report none of the {noun}s. These documents may have no {noun}s, or be too few to "
        "show them."
    )


def _advise_more_warmup(posterior: Posterior) -> str:
    """Suggest three times the warmup, or 200 more steps if that is more."""
    done = posterior.settings["warmup"]
    more = max(200, 2 * done)
    return Message(
        "The log joint was still rising after warmup. Raise ",
        Argument("warmup"),
        f" to {done + more:,}, or in Python add to these chains with fit.resume(warmup={more}).",
    )


def _count_reliable(posterior: Posterior, status: pd.Series) -> str:
    n_reliable = (status == recurrence.RELIABLE).sum()
    return f"{n_reliable} of the {len(status)} {_noun(posterior)}s recur in every chain."


def _judge_topics(posterior: Posterior, status: pd.Series) -> tuple[str, str]:
    """The state of chains that differ in their topics, and advice on which topics to report."""
    is_reliable = status == recurrence.RELIABLE
    noun = _noun(posterior)
    count = _count_reliable(posterior, status)
    start_hint = ""
    if posterior.settings.get("start") == "random":
        start_hint = ' In Python, start="merged" finds more that do.'

    if is_reliable.mean() < MIN_RELIABLE_SHARE:
        verdict = f"{count} The chains share little structure, so report none of the rest."
        if len(status) > FEWEST_TOPICS:
            return NO_STRUCTURE, Message(
                f"{verdict} Lower ", _size_argument(posterior), f".{start_hint}"
            )
        return NO_STRUCTURE, verdict + (start_hint or f" These documents may have no {noun}s.")
    if is_reliable.all():
        return NEARBY_MODES, f"The chains settled in nearby modes. All {noun}s may be reported."

    advice = (
        f"{count} The chains settled in nearby modes, as is usual on real text. Report those, and "
        f"not {_listed(posterior, status.index[~is_reliable])}."
    )
    if noun != "cluster":  # Clusters are predicted from the best chain alone.
        advice += " Predictions average over the chains, and may be used."
    return NEARBY_MODES, advice + start_hint


def _advise_on_different_modes(posterior: Posterior) -> str:
    """Advice for stuck chains that have no topics to compare, such as those of a mixture."""
    if "doc_label" not in posterior.means:
        return "The chains settled in different modes. Report only what they have in common."
    labels = posterior.means["doc_label"].values.argmax(-1)  # (chain, doc)
    disputed_share = (labels != labels[0]).any(0).mean()
    return (
        "The chains settled in different modes, and differ on the label of "
        f"{disputed_share:.0%} of the documents. Predictions average over them. Labeling more "
        "documents brings them together."
    )
