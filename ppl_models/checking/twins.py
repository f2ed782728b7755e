"""The twins: a test that sweeps leave the posterior as it is.

A twin is a corpus that is simulated from the model, with the sizes of the user's corpus. The true
assignments behind a twin are an exact draw from its posterior. A right sampler leaves their
distribution unchanged, in whatever order it draws them. So any summary of the assignments has the
same mean before and after some sweeps, which a paired t test checks. The same holds for any
hyperparameters, which each twin draws from their priors.
"""

import inspect
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import PyTree
from scipy import special

from inference.contracts import Arrays, Sampler
from inference.drivers.gibbs_kernel import Gibbs
from inference.programs import stories
from ppl_models.checking import trials
from ppl_models.checking.hyperparameters import NOTHING_HELD, Held
from ppl_models.checking.joint_draws import JointDraw
from ppl_models.checking.trials import Part, Trial
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.problem import Problem, require_generative, valid_routines

TWINS = 20
SWEEPS = 5  # Each twin gets this many sweeps from its true assignments.
MAX_TOKENS = 100_000  # A twin has at most this many words and tags.
MAX_TOKENS_IF_NOT_TUNED = 20_000  # This is smaller because a user's sampler may be plain Python.
FIRST_CHAIN = 1000  # The twins' chains are numbered from here, to share no key with the replay's.
ROUNDING = 1e-9  # A summary that changes by less than this has not changed.

MIN_MOVES = 20  # If fewer of a site's items change over all the twins, its tests have little power.
ITEMS_ASKED = 200  # The sampler is then asked for the conditionals of this many items of one twin.
MIN_EXPECTED_MOVES = 2.0  # If these predict this many moves, a site that never moved has a fault.

# A vague Gamma prior has most of its weight on values that no sampler can hold. A twin with one
# outside this range is set aside, which a few sweeps from the truth are too short to notice.
USABLE_GAMMAS = (1e-6, 1e6)
MAX_SIMULATIONS = 10 * TWINS

LOG_JOINT = "the log joint"

Summaries = dict[tuple[str, str], float]  # Each key is a site and the description of a summary.


def of_sampler(
    problem: Problem,
    make_sampler: Callable[[Corpus], Sampler],
    seed: int,
    held: Held = NOTHING_HELD,
) -> Part:
    """Run the twins on the sampler that `make_sampler` builds for a corpus."""
    whole = problem.corpus
    gibbs = Gibbs(make_sampler(whole), seed)
    if reason := _reason_to_skip(problem, gibbs):
        return Part("twins", f"No twins: {reason}.", [], {})
    max_tokens = MAX_TOKENS if gibbs.tuned else MAX_TOKENS_IF_NOT_TUNED
    sample = trials.sample_within(whole, max_tokens, seed, allowed=np.ones(len(whole), bool))
    template = Problem(problem.model, sample)

    starts = held.starts(template, make_sampler(sample)) if held.names else None
    if starts and starts.doubt:
        return Part("twins", f"No twins: they must set hyperparameters. {starts.doubt}", [], {})

    before: list[Summaries] = []
    after: list[Summaries] = []
    moves: dict[str, int] = {}
    never_changed = set(held.names)
    for chain, draw in enumerate(_simulate_twins(template, seed, held), FIRST_CHAIN):
        twin = Problem(template.model, draw.corpus)
        gibbs = Gibbs(make_sampler(twin.corpus), seed)
        if starts:
            state = starts.state_at(draw, gibbs.sampler)
        else:
            state = gibbs.start(chain, draw.assignments)
        at_start = trials.copy_assignments(state)
        first_held = held.values(gibbs.sampler, state)
        before.append(_summaries(twin, gibbs.sampler, state) | _of_hyperparameters(first_held))
        state = trials.state_after(gibbs, chain, range(SWEEPS), state)
        last_held = held.values(gibbs.sampler, state)
        after.append(_summaries(twin, gibbs.sampler, state) | _of_hyperparameters(last_held))
        never_changed -= {name for name, x in first_held.items() if (x != last_held[name]).any()}
        for site, values in at_start.items():
            moves[site] = moves.get(site, 0) + int((values != state.assignments[site]).sum())
    if len(before) < TWINS:
        reason = "a Gamma prior is so vague that nearly all its draws underflow or overflow"
        return Part("twins", f"No twins: {reason}.", [], {})

    scores_by_site = _t_scores(before, after)
    n_tests = sum(len(scores) for scores in scores_by_site.values())
    limit = _t_limit(n_tests)
    results = []
    for site, scores in scores_by_site.items():
        trial = _judge_drift(site, scores, limit)
        if not trial.fault and site in moves and moves[site] < MIN_MOVES:
            # The sampler and the state are those of the last twin.
            trial = _judge_few_moves(trial, moves[site], gibbs.sampler, state)
        if site in never_changed:
            fault = f"{site} never changed in any twin, though it has a prior."
            trial = trial._replace(scores=trial.scores | {"moves": np.inf}, fault=fault)
        results.append(trial)

    summary = (
        f"Twins: {SWEEPS} sweeps from the truth, in each of {TWINS} corpora simulated like "
        f"{trials.extent(template, whole)}."
    )
    if not any(trial.fault for trial in results):
        summary += f" None of {n_tests} summaries drifted."
    return Part("twins", summary, results, {"documents": len(sample), "twins": TWINS})


def _reason_to_skip(problem: Problem, gibbs: Gibbs) -> str | None:
    """Why this model or sampler can have no twins, or None if it can."""
    try:
        require_generative(problem.model)
    except InputError:
        return "a model with normalize_length generates nothing"
    # A few documents are enough to show what the story observes.
    few = Problem(problem.model, problem.corpus[:20])
    if problem.schema.observed.get("word") not in stories.sites(few.model.program(few.corpus)):
        return 'the story has no site "word", so its corpora cannot be simulated'
    if valid_routines(problem.model) is None and (reason := _why_not_simulated(few)):
        return reason
    if not _starts_from_given_assignments(gibbs):
        return "the sampler's `init` does not start from given assignments"
    return None


def _why_not_simulated(problem: Problem) -> str | None:
    """Why a corpus that this story simulates is not a draw from it, or None if it is one.

    A simulation replaces the words, tags and labels. The story must observe nothing else, and must
    not also use those as data, as a model does in which a word depends on the one before.
    """
    program = problem.model.program(problem.corpus)
    sites = stories.sites(program)
    parameters = stories.draw_priors(sites, np.random.default_rng(0))
    values = stories.simulator(program, parameters)(np.zeros(2, np.uint32), parameters)
    of_twin = problem.model.program(problem.simulated_corpus(values))
    latent = {name: values[name] for name, site in sites.items() if not site.observed}
    as_drawn = stories.log_probs(
        stories.Unobserved(program), {name: values[name] for name in sites}
    )
    as_observed = stories.log_probs(of_twin, latent)
    for name in sites:
        if not np.allclose(as_drawn[name], as_observed[name], equal_nan=True):
            return f"a simulated corpus does not hold all that the site {name!r} observes or reads"
    return None


def _starts_from_given_assignments(gibbs: Gibbs) -> bool:
    """Whether the sampler's `init` takes assignments, and returns a state that has them."""
    if len(inspect.signature(gibbs.sampler.init).parameters) < 2:
        return False
    given = trials.copy_assignments(gibbs.start(0))
    # An `init` that ignored them would draw other assignments from another chain's key.
    returned = gibbs.start(1, given).assignments
    return all(np.array_equal(returned[site], given[site]) for site in given)


def _simulate_twins(template: Problem, seed: int, held: Held) -> Iterator[JointDraw]:
    """Yield each twin, with the sizes of the template, and the truth behind it."""
    program = template.model.program(template.corpus)
    sites = stories.sites(program)
    rng = np.random.default_rng([seed, FIRST_CHAIN])
    simulate = None
    gammas = [name for name in held.names if sites[name].distribution == "Gamma"]
    lowest, highest = USABLE_GAMMAS
    n_twins = 0
    for _ in range(MAX_SIMULATIONS):
        parameters = stories.draw_priors(sites, rng)
        if simulate is None:  # It is compiled once, with the first parameters as an example.
            simulate = stories.simulator(program, parameters)
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        values = simulate(key, parameters)
        if not all(((values[name] > lowest) & (values[name] < highest)).all() for name in gammas):
            continue
        truth = {name: values[name] for name, site in sites.items() if site.discrete}
        hyperparameters = {name: values[name] for name in held.names}
        yield JointDraw(template.simulated_corpus(values), hyperparameters, truth)
        n_twins += 1
        if n_twins == TWINS:
            return


def _of_hyperparameters(held: Arrays) -> Summaries:
    """Summaries of each hyperparameter. They are on a log scale, so that no twin dominates."""
    summaries = {}
    for name, value in held.items():
        summaries[name, "its size"] = np.log(np.square(value).mean() + np.finfo(float).tiny)
        if value.size > 1:
            summaries[name, "its mean"] = value.mean()
            summaries[name, "the mean of its first row"] = np.mean(value[0])
    return summaries


def _summaries(twin: Problem, sampler: Sampler, state: PyTree) -> Summaries:
    """The log joint of a state, and the summaries of each of its sites.

    Several are sums of log counts. These resemble the terms of a log joint, and suit any model.
    """
    summaries = {("log joint", LOG_JOINT): float(sampler.log_joint(state))}
    for site, assigned in state.assignments.items():
        values = np.asarray(assigned, np.int64)
        if not values.size:
            continue
        last_value = len(sampler.conditional(state, site, 0)) - 1
        of_site = {
            "its mean": values.mean(),
            "the use of its first value": np.mean(values == 0),
            "the use of its last value": np.mean(values == last_value),
            "how unevenly its values are used": np.log(np.bincount(values)[values]).sum(),
            **_summaries_by_group(twin, site, values),
        }
        for description, value in of_site.items():
            summaries[site, description] = value
    return summaries


def _summaries_by_group(twin: Problem, site: str, values: np.ndarray) -> dict[str, float]:
    """Summaries of how far the items of one document, one word or one tag share their values."""
    words = twin.corpus.word_tokens
    tags = twin.corpus.tag_tokens
    doc = trials.document_of_each_item(twin, site, len(values))
    if doc is None:
        return {}
    if doc is tags.doc:
        groupings = {"document": doc, "tag": tags.id}
    elif doc is words.doc:
        groupings = {"document": doc, "word": words.id}
    else:
        # The items are documents, so each word token is given the value of its document.
        doc = words.doc
        values = values[doc]
        groupings = {"word": words.id}

    is_one_word = trials.one_word_tagged_documents(twin)
    summaries = {}
    for unit, group in groupings.items():
        n_alike = _count_alike(group, values)
        summaries[f"the number of its values that each {unit} has"] = (1 / n_alike).sum()
        summaries[f"how far each {unit} keeps to one value"] = np.log(n_alike).sum()
        if is_one_word.any() and unit != "document":
            # The replay cannot follow these documents, so they get a summary of their own.
            is_only_word = is_one_word[doc]
            n_alike_of_only_words = n_alike[is_only_word]
            in_one_word_documents = np.log(n_alike_of_only_words).sum()
            description = f"how well a one-word document's {unit} fits its value"
            summaries[description] = in_one_word_documents
    return summaries


def _count_alike(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each item, the number of items in its group that have its value, itself included."""
    n_values = int(values.max(initial=0)) + 1
    pair_ids = group.astype(np.int64) * n_values + values
    _, pair_of_item, counts = np.unique(pair_ids, return_inverse=True, return_counts=True)
    return counts[pair_of_item]


def _t_scores(before: list[Summaries], after: list[Summaries]) -> dict[str, dict[str, float]]:
    """The paired t statistic of each summary over the twins, by site and then by description."""
    table_before = pd.DataFrame(before)
    table_after = pd.DataFrame(after)
    scores: dict[str, dict[str, float]] = {}
    for column in table_before:
        site, description = column
        t = _paired_t(table_before[column].to_numpy(), table_after[column].to_numpy())
        scores.setdefault(site, {})[description] = t
    return scores


def _paired_t(before: np.ndarray, after: np.ndarray) -> float:
    """The mean change divided by its standard error, or infinity if any value is not finite."""
    if not (np.isfinite(before).all() and np.isfinite(after).all()):
        return np.inf
    unchanged = np.isclose(after, before, rtol=ROUNDING, atol=ROUNDING)
    change = np.where(unchanged, 0, after - before)
    if not change.any():
        return 0.0
    standard_error = change.std(ddof=1) / np.sqrt(len(change))
    with np.errstate(divide="ignore"):
        return float(change.mean() / standard_error)


def _t_limit(n_tests: int) -> float:
    """The largest |t| allowed, by Bonferroni's correction for so many two-sided tests."""
    return float(-special.stdtrit(TWINS - 1, trials.FALSE_ALARM["twins"] / (2 * n_tests)))


def _judge_drift(site: str, scores: dict[str, float], limit: float) -> Trial:
    """The trial of one site, which has a fault if any summary drifted by more than the limit."""
    worst = trials.worst_test(scores)
    t = scores[worst]
    if abs(t) <= limit:
        return Trial(site, scores, limit)
    subject = LOG_JOINT if worst == LOG_JOINT else f"{site} changes: {worst}"
    if np.isinf(t):
        change = "is not finite"
    elif t > 0:
        change = "rises"
    else:
        change = "falls"
    fault = f"In sweeps from the truth, {subject} {change} (t = {abs(t):.1f}, limit {limit:.1f})."
    return Trial(site, scores, limit, fault)


def _judge_few_moves(trial: Trial, moves: int, sampler: Sampler, state: PyTree) -> Trial:
    """The trial of a site that hardly moved, marked as a fault or as having little power.

    A sampler that never moves would pass every test of drift. Its own conditionals tell whether it
    should have moved.
    """
    site = trial.name
    values = np.asarray(state.assignments[site])
    items = np.unique(np.linspace(0, len(values) - 1, ITEMS_ASKED).astype(int)).tolist()
    expected_moves = sum(1 - float(sampler.conditional(state, site, i)[values[i]]) for i in items)
    if moves == 0 and expected_moves >= MIN_EXPECTED_MOVES:
        fault = f"{site} never changed in any twin, though its conditionals say that it should."
        return trial._replace(scores=trial.scores | {"moves": np.inf}, fault=fault)
    reason = f"only {moves} assignments changed in all of them"
    return trial._replace(low_power=f"The twins of {site} had little power: {reason}.")
