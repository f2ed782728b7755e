"""Whether to believe a fit, and what to do if not."""

import dataclasses
import textwrap
from typing import NamedTuple

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import MIN_DRAWS, Finding
from ppl_models import markup
from ppl_models.errors import Argument, Message
from ppl_models.posterior import noise, recurrence, summary
from ppl_models.posterior.posterior import Posterior

# The values of `Diagnosis.state`.
CONVERGED = "converged"
TOO_SHORT = "too short"
DRIFTING = "drifting"
NEARBY_MODES = "nearby modes"
NO_STRUCTURE = "no shared structure"

# Chains are drifting if the log joint rises by more than this share of itself between the two
# halves of the draws. It is above zero because on real text the rise never quite stops.
MAX_RELATIVE_RISE = 5e-4
MIN_STEPS_FOR_TREND = 10  # In a shorter trace, a rise is not looked for.
STUCK_R_HAT = 1.5  # More draws will not bring down an R-hat above this.
MIN_RELIABLE_SHARE = 0.2  # With a smaller share of reliable topics, a fit has little to report.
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
        - "drifting": the log joint or ELBO was still rising, or EM or SVI was stopped early. Warm
          up or run for longer.
        - "nearby modes": R-hat is above 1.5, or some topics do not recur in every chain. Report
          only what the chains have in common.
        - "no shared structure": under a fifth of the topics are reliable. Try fewer topics.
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


def diagnose(posterior: Posterior) -> Diagnosis:
    """Judge a fit's convergence and its topics, and collect all the advice on it."""
    status = None
    if posterior.axis and posterior.word_variable:
        status = recurrence.statuses(posterior)["status"]
        status.index = posterior.word_table().get_index(posterior.axis)  # with the topics' names

    judgment = summary.judgment(posterior)
    if posterior.method in ("gibbs", "nuts"):
        ok, state, advice = _judge_chains(posterior, judgment, status)
    else:
        ok, state, advice = _judge_optimizer(posterior)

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
        return "The ELBO has levelled off. SVI is an approximation, and understates uncertainty."
    return "The chains agree with each other, and have enough effective draws."


def _judge_optimizer(posterior: Posterior) -> _Convergence:
    """Judge a fit by EM or SVI, which has converged unless it stopped while still climbing."""
    if posterior.stop_reason == "interrupted":
        problem = "The fit was interrupted before it had converged."
    elif posterior.stop_reason == "max_iter":
        problem = "EM stopped at max_iter, before it had converged. Raise max_iter."
    elif posterior.method == "svi" and _elbo_is_rising(posterior.history.values):
        problem = "The ELBO was still rising at the end. Raise steps."
    else:
        return _Convergence(ok=True, state=CONVERGED, advice=[])
    return _Convergence(ok=False, state=DRIFTING, advice=[problem])


def _elbo_is_rising(elbo: np.ndarray) -> bool:
    """Whether the ELBO still rose during the last quarter of the steps."""
    last_quarter = elbo[elbo.size // 4 * 3 :]
    return _are_rising(last_quarter[None])


def _are_rising(traces: np.ndarray, min_relative_rise: float = 0) -> bool:
    """Whether each row's second half lies above its first by more than its own scatter.

    The mean rise must also exceed `min_relative_rise`, as a share of the level of the traces.
    """
    if traces.shape[1] < MIN_STEPS_FOR_TREND:
        return False
    first_half, second_half = np.array_split(traces, 2, axis=1)
    rise = second_half.mean(1) - first_half.mean(1)
    exceeds_scatter = (rise > second_half.std(1)).all()
    return bool(exceeds_scatter and rise.mean() > min_relative_rise * abs(second_half.mean()))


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

    not_about_mixing = [text for kind, text in findings.items() if kind not in _MIXING_FINDINGS]
    if findings and _are_rising(posterior.stats["lp"].values, MAX_RELATIVE_RISE):
        return _Convergence(ok, DRIFTING, [_advise_more_warmup(posterior), *not_about_mixing])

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


def _advise_more_warmup(posterior: Posterior) -> str:
    """Suggest three times the warmup, or 200 more steps if that is more."""
    done = posterior.settings["warmup"]
    more = max(200, 2 * done)
    return Message(
        "The log joint was still rising after warmup. Raise ",
        Argument("warmup"),
        f" to {done + more:,}, or in Python add to these chains with fit.resume(warmup={more}).",
    )


def _judge_topics(posterior: Posterior, status: pd.Series) -> tuple[str, str]:
    """The state of chains that differ in their topics, and advice on which topics to report."""
    is_reliable = status == recurrence.RELIABLE
    noun = "cluster" if posterior.axis == "label" else posterior.axis
    count = f"{is_reliable.sum()} of the {len(status)} {noun}s recur in every chain."
    start_hint = ""
    if posterior.settings.get("start") == "random":
        start_hint = ' In Python, start="merged" finds more that do.'

    if is_reliable.mean() < MIN_RELIABLE_SHARE:
        size_argument = posterior.permutable[str(posterior.axis)].size  # such as "n_topics"
        return NO_STRUCTURE, Message(
            f"{count} The chains share little structure, so report none of the rest. Lower ",
            Argument(size_argument or f"the number of {noun}s"),
            f"; if none recur even with two, these documents may have no {noun}s.{start_hint}",
        )
    if is_reliable.all():
        return NEARBY_MODES, f"The chains settled in nearby modes. All {noun}s may be reported."

    doubtful = [str(name) for name in status.index[~is_reliable]]
    listed = ", ".join(doubtful[:MAX_TOPICS_LISTED])
    if len(doubtful) > MAX_TOPICS_LISTED:
        listed += ", ..."
    plural = "s" if len(doubtful) > 1 else ""
    advice = (
        f"{count} The chains settled in nearby modes, as is usual on real text. Report those, and "
        f"not {noun}{plural} {listed}."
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
