"""The twins: corpora simulated at the user's sizes, and sweeps that start at their truth.

The true assignments are an exact draw from a twin's posterior. A right sampler, in whatever order
it goes, leaves their distribution as it is, so every summary keeps its mean.
"""

import inspect
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import PyTree

from inference.contracts import Arrays, Sampler
from inference.diagnostics import twins
from inference.drivers.gibbs_kernel import Gibbs
from inference.programs import stories
from ppl_models.checking import trials
from ppl_models.checking.trials import Part, Trial
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.problem import Problem, require_generative

TWINS, SWEEPS = 20, 5
TOKENS, TOKENS_IF_OWN = 100_000, 20_000  # in a twin; a user's own sampler may be plain Python
FIRST_CHAIN = 1000  # so that no key is one of the replay's
LEAST_MOVES = 20  # over all twins
ASKED, OVERDUE = 200, 2.0  # so many of a twin's conditionals, and the moves that they promise

JOINT = "the log joint"


def of_sampler(problem: Problem, make: Callable[[Corpus], Sampler], seed: int) -> Part:
    whole, kernel = problem.corpus, Gibbs(make(problem.corpus), seed)
    if why := _obstacle(problem, kernel):
        return Part("twins", f"No twins: {why}.", [], {})
    budget = TOKENS if kernel.tuned else TOKENS_IF_OWN
    corpus = trials.sample_within(whole, budget, seed, allowed=np.ones(len(whole), bool))
    like, before, after = Problem(problem.model, corpus), [], []
    moves: dict[str, int] = {}
    for chain, (twin, truth) in enumerate(_simulated(like, seed), FIRST_CHAIN):
        kernel = Gibbs(make(twin.corpus), seed)
        state = kernel.start(chain, truth)
        start = {site: np.array(values) for site, values in state.assignments.items()}
        before.append(_summaries(twin, kernel.sampler, state))
        for step in kernel.steps(chain, range(SWEEPS), state):
            state = step.state
        after.append(_summaries(twin, kernel.sampler, state))
        for site, values in start.items():
            moves[site] = moves.get(site, 0) + int((values != state.assignments[site]).sum())
    first, last = pd.DataFrame(before), pd.DataFrame(after)
    scores = {name: twins.paired_t(first[name].to_numpy(), last[name].to_numpy()) for name in first}
    limit = twins.limit(TWINS, len(scores), trials.FALSE_ALARM["twins"])
    found = []
    for site in dict.fromkeys(site for site, _ in scores):
        trial = _trial(site, {name: t for (of, name), t in scores.items() if of == site}, limit)
        if not trial.fault and moves.get(site, LEAST_MOVES) < LEAST_MOVES:
            trial = _hardly_moved(trial, moves[site], kernel.sampler, state)
        found.append(trial)
    account = (
        f"Twins: {SWEEPS} sweeps from the truth, in each of {TWINS} corpora simulated like "
        f"{trials.extent(like, whole)}."
    )
    if not any(trial.fault for trial in found):
        account += f" None of {len(scores)} summaries drifted."
    return Part("twins", account, found, {"documents": len(corpus), "twins": TWINS})


def _obstacle(problem: Problem, kernel: Gibbs) -> str | None:
    try:
        require_generative(problem.model)
    except InputError:
        return "a model with normalize_length generates nothing"
    if "word" not in stories.sites(problem.model.program(problem.corpus[:20])):
        return 'the story has no site "word", so its corpora cannot be simulated'
    deaf = "the sampler's `init` does not start from given assignments"
    if len(inspect.signature(kernel.sampler.init).parameters) < 2:
        return deaf
    given = {site: np.array(values) for site, values in kernel.start(0).assignments.items()}
    kept = kernel.start(1, given).assignments
    return None if all(np.array_equal(kept[site], given[site]) for site in given) else deaf


def _simulated(like: Problem, seed: int) -> Iterator[tuple[Problem, Arrays]]:
    """Each twin, and the assignments behind it."""
    program, rng = like.model.program(like.corpus), np.random.default_rng([seed, FIRST_CHAIN])
    sites, simulate = stories.sites(program), None
    for _ in range(TWINS):
        parameters = stories.draw_priors(sites, rng)
        simulate = simulate or stories.simulator(program, parameters)
        values = simulate(rng.integers(2**32, size=2, dtype=np.uint32), parameters)
        truth = {name: values[name] for name, site in sites.items() if site.discrete}
        yield Problem(like.model, like.filled(values)), truth


def _summaries(twin: Problem, sampler: Sampler, state: PyTree) -> dict[tuple[str, str], float]:
    """By site and name. Sums of log counts stand in for the log joint's parts, in any model."""
    found = {("log joint", JOINT): float(sampler.log_joint(state))}
    corpus, lone = twin.corpus, trials.lone_documents(twin)
    for site, assigned in state.assignments.items():
        if not (values := np.asarray(assigned, np.int64)).size:
            continue
        last = len(sampler.conditional(state, site, 0)) - 1
        found[site, "its mean"] = values.mean()
        found[site, "the use of its first value"] = np.mean(values == 0)
        found[site, "the use of its last value"] = np.mean(values == last)
        found[site, "how unevenly its values are used"] = np.log(np.bincount(values)[values]).sum()
        doc = trials.documents_of(twin, site, len(values))
        if doc is None:
            continue
        groups = {"document": doc, "word": corpus.word_tokens.id}
        if doc is corpus.tag_tokens.doc:
            groups = {"document": doc, "tag": corpus.tag_tokens.id}
        elif doc is not corpus.word_tokens.doc:  # a document's value is that of its words
            doc = corpus.word_tokens.doc
            values, groups = values[doc], {"word": corpus.word_tokens.id}
        for name, group in groups.items():
            together = twins.company(group, values)
            found[site, f"the number of its values that each {name} has"] = (1 / together).sum()
            found[site, f"how far each {name} keeps to one value"] = np.log(together).sum()
            if lone.any() and name != "document":
                summary = np.log(together[lone[doc]]).sum()
                found[site, f"how well a one-word document's {name} fits its value"] = summary
    return found


def _trial(site: str, scores: dict[str, float], limit: float) -> Trial:
    worst = max(scores, key=lambda name: abs(scores[name]))
    if abs(scores[worst]) <= limit:
        return Trial(site, scores, limit)
    what = JOINT if worst == JOINT else f"{site} changes: {worst}"
    way = "is not finite" if np.isinf(scores[worst]) else "rises" if scores[worst] > 0 else "falls"
    measure = f"(t = {abs(scores[worst]):.1f}, limit {limit:.1f})"
    return Trial(site, scores, limit, f"In sweeps from the truth, {what} {way} {measure}.")


def _hardly_moved(trial: Trial, moves: int, sampler: Sampler, state: PyTree) -> Trial:
    """A sampler that stands still drifts nowhere, so its own conditionals say if it should."""
    site, values = trial.name, np.asarray(state.assignments[trial.name])
    items = np.unique(np.linspace(0, len(values) - 1, ASKED).astype(int)).tolist()
    promised = sum(1 - float(sampler.conditional(state, site, i)[values[i]]) for i in items)
    if moves == 0 and promised >= OVERDUE:
        fault = f"{site} never changed in any twin, though its conditionals say that it should."
        return trial._replace(scores=trial.scores | {"moves": np.inf}, fault=fault)
    why = f"only {moves} assignments changed in all of them"
    return trial._replace(powerless=f"The twins of {site} had little power: {why}.")
