"""Whether to believe a fit, and what to do if not."""

import dataclasses
import textwrap

import numpy as np
import pandas as pd

from inference.diagnostics.convergence import MIN_DRAWS, Finding
from ppl_models import markup
from ppl_models.errors import Argument, Message
from ppl_models.posterior import noise, recurrence, summary
from ppl_models.posterior.posterior import Posterior

CONVERGED, TOO_SHORT, DRIFTING = "converged", "too short", "drifting"
NEARBY_MODES, NO_STRUCTURE = "nearby modes", "no shared structure"

DRIFT = 5e-4  # of the log joint, between the halves of the draws; on real text it never quite stops
STUCK = 1.5  # an R-hat that more draws will not bring down
FEWEST_RELIABLE = 0.2  # the share of topics under which a fit has little to report


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What `Fit.diagnose` returns.

    Attributes:
        ok: Whether every test of convergence passed. On real text, chains of topics seldom do.
        advice, table: What to do, in words; R-hat and ESS by variable.
        state: "converged", "too short", "drifting", "nearby modes" or "no shared structure".
        topics: The status of each topic or subtopic, if the model has any.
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


def bulleted(sentences: list[str]) -> str:
    wrapper = textwrap.TextWrapper(96, "- ", "  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, sentences))


def diagnose(posterior: Posterior) -> Diagnosis:
    """What `Fit.diagnose` does."""
    status = None
    if posterior.axis and posterior.word_variable:
        status = recurrence.statuses(posterior)["status"]
        status.index = posterior.word_table().get_index(posterior.axis)
    judged = summary.judgment(posterior)
    if posterior.method in ("gibbs", "nuts"):
        ok, state, advice = _of_chains(posterior, judged, status)
    else:
        advice = _of_optimizer(posterior)
        ok, state = not advice, DRIFTING if advice else CONVERGED
    fine = {
        "em": "EM reached a local maximum. It gives no uncertainty, and restarts may climb higher.",
        "svi": "The ELBO has levelled off. SVI is an approximation, and understates uncertainty.",
    }.get(posterior.method, "The chains agree with each other, and have enough effective draws.")
    if "lp" in posterior.stats and set(judged["r_hat"]) <= {"log_joint"}:
        fine = "The log joint has converged. Too few draws are stored to judge the variables."
    advice = [fine] * ok + advice + noise.advice(posterior) + summary.notes(posterior)
    return Diagnosis(ok, advice, summary.table(posterior, judged), state, status)


def _of_optimizer(posterior: Posterior) -> list[str]:
    if posterior.stop_reason == "interrupted":
        return ["The fit was interrupted before it had converged."]
    if posterior.stop_reason == "max_iter":
        return ["EM stopped at max_iter, before it had converged. Raise max_iter."]
    if posterior.method == "svi" and _still_rising(
        posterior.history.values[None, posterior.history.size // 4 * 3 :]
    ):
        return ["The ELBO was still rising at the end. Raise steps."]
    return []


def _still_rising(traces: np.ndarray, by_share: float = 0) -> bool:
    """Whether every trace's second half is above its first by more than its own scatter."""
    if traces.shape[1] < 10:
        return False
    first, second = np.array_split(traces, 2, axis=1)
    rise = second.mean(1) - first.mean(1)
    return bool((rise > second.std(1)).all() and rise.mean() > by_share * abs(second.mean()))


def _of_chains(
    posterior: Posterior, judged: summary.Judgment, status: pd.Series | None
) -> tuple[bool, str, list[str]]:
    findings = {Finding[name]: sentence for name, sentence in judged["findings"].items()}
    several = posterior.means.sizes["chain"] > 1
    status = status if several and status is not None and len(status) > 1 else None
    ok = not findings
    if status is not None:
        ok &= bool(
            (recurrence.stability(posterior)["chains"] == posterior.means.sizes["chain"]).all()
        )
    stuck = max((x for x in judged["r_hat"].values() if x > STUCK), default=0)
    of_mixing = Finding.CHAINS_DIFFER, Finding.LOW_ESS
    others = [sentence for finding, sentence in findings.items() if finding not in of_mixing]
    if findings and _still_rising(posterior.stats["lp"].values, DRIFT):
        return ok, DRIFTING, [_more_warmup(posterior), *others]
    problems = others if stuck else list(findings.values())
    if posterior.settings["draws"] < MIN_DRAWS:
        return ok, TOO_SHORT, problems
    if status is not None and (stuck or (status != recurrence.RELIABLE).any()):
        state, sentence = _of_topics(posterior, status)
        advice = [sentence, *problems]
        state = CONVERGED if ok and state == NEARBY_MODES else state
    elif stuck:
        state, advice = NEARBY_MODES, [_of_labels(posterior), *problems]
    else:
        return ok, CONVERGED if ok else TOO_SHORT, problems
    if stuck:
        advice.insert(1, f"R-hat is up to {stuck:.1f}. More draws will not bring it down.")
    return ok, state, advice


def _more_warmup(posterior: Posterior) -> str:
    done = posterior.settings["warmup"]
    more = max(200, 2 * done)
    return Message(
        "The log joint was still rising after warmup. Raise ",
        Argument("warmup"),
        f" to {done + more:,}, or in Python add to these chains with fit.resume(warmup={more}).",
    )


def _of_topics(posterior: Posterior, status: pd.Series) -> tuple[str, str]:
    reliable, size = status == recurrence.RELIABLE, posterior.permutable[str(posterior.axis)].size
    axis = "cluster" if posterior.axis == "label" else posterior.axis
    count = f"{reliable.sum()} of the {len(status)} {axis}s recur in every chain."
    searching = ""
    if posterior.settings.get("start") == "random":
        searching = ' In Python, start="merged" finds more that do.'
    if reliable.mean() < FEWEST_RELIABLE:
        return NO_STRUCTURE, Message(
            f"{count} The chains share little structure, so report none of the rest. Lower ",
            Argument(size or f"the number of {axis}s"),
            f"; if none recur even with two, these documents may have no {axis}s.{searching}",
        )
    if reliable.all():
        return NEARBY_MODES, f"The chains settled in nearby modes. All {axis}s may be reported."
    averaged = " Predictions average over the chains, and may be used." * (axis != "cluster")
    doubtful = [str(name) for name in status.index[~reliable]]
    listed = ", ".join(doubtful[:30]) + ", ..." * (len(doubtful) > 30)
    return NEARBY_MODES, (
        f"{count} The chains settled in nearby modes, as is usual on real text. Report those, and "
        f"not {axis}{'s' * (len(doubtful) > 1)} {listed}.{averaged}{searching}"
    )


def _of_labels(posterior: Posterior) -> str:
    if "doc_label" not in posterior.means:
        return "The chains settled in different modes. Report only what they have in common."
    chosen = posterior.means["doc_label"].values.argmax(-1)
    return (
        f"The chains settled in different modes, and differ on the label of "
        f"{(chosen != chosen[0]).any(0).mean():.0%} of the documents. Predictions average over "
        "them. Labeling more documents brings them together."
    )
