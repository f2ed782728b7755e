"""The replay: a test of every draw of real sweeps against its exact conditional distribution.

A sweep draws each item once, in a known order. So the states before and after it are enough to
reconstruct the state in which each draw was made. An oracle does that, and gives the distribution
that each draw should have come from. The statistics are in `inference.diagnostics.replay`.
"""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
from jaxtyping import PyTree

from inference.contracts import Arrays, Conditionals, Oracle, Order, Sampler
from inference.derived.sampler import DerivedSampler
from inference.diagnostics import replay as statistics
from inference.diagnostics.replay import ALL_ITEMS, Evidence
from inference.drivers.gibbs_kernel import INIT, STEP, Gibbs, key_for
from ppl_models.checking import trials
from ppl_models.checking.hyperparameters import NOTHING_HELD, Held
from ppl_models.checking.joint_draws import JointDraw
from ppl_models.checking.trials import Part, Trial
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.problem import Problem, valid_routines

# A corpus that is larger than these limits is sampled.
MAX_TOKENS = 2_500_000
MAX_TOKENS_TIMES_OUTCOMES = 75_000_000
MAX_TOKENS_WITHOUT_ORACLE = 1000  # Asking the sampler for each conditional is slow.

MIN_SWEEPS = 2
MAX_SWEEPS = 60
SWEEPS_PER_CHAIN = 3  # The replay follows a chain's first sweep, and then two after its warmup.
WARMUP_SWEEPS = 10

MIN_VARIANCE_OF_MOVES = 10.0  # Below this, the tests of a site are reported as having little power.
PROBABILITY_ROUNDING = 1e-6  # The probabilities that a sweep drew with may be off by this much.
MAX_VALUES_LISTED = 8  # A message names at most this many values that were never drawn.


def of_sampler(
    problem: Problem,
    make_sampler: Callable[[Corpus], Sampler],
    seed: int,
    held: Held = NOTHING_HELD,
) -> Part:
    """Replay sweeps of the sampler that `make_sampler` builds for a corpus.

    A large corpus gets two sweeps, and a small one more.
    """
    whole = problem.corpus
    sampler = make_sampler(whole)
    if _declared_order(sampler) is None:
        reason = "the sampler declares no `order`, so its sweeps were not followed draw by draw"
        return Part("replay", f"No replay: {reason}.", [], {})
    left_to_twins = trials.one_word_tagged_documents(problem)
    if not whole.lengths[~left_to_twins].any():
        return Part("replay", "No replay: every document is one word with tags.", [], {})

    assignments = sampler.init(key_for(seed, 0, 0, INIT)).assignments

    def oracle_of(problem: Problem, sampler: Sampler) -> Oracle | None:
        if isinstance(sampler, DerivedSampler):
            return sampler.oracle()
        return model_oracle(problem, assignments, bool(held.names))

    oracle = oracle_of(problem, sampler)
    max_tokens = _max_tokens(oracle)
    sample = trials.sample_within(whole, max_tokens, seed, allowed=~left_to_twins)
    if sample is not whole:
        problem = Problem(problem.model, sample)
        sampler = make_sampler(sample)
        oracle = oracle_of(problem, sampler)
    if oracle is None:
        oracle = _SamplerAsOracle(problem, sampler, held)
        if oracle.doubt:
            return Part("replay", f"No replay: it must set hyperparameters. {oracle.doubt}", [], {})

    n_sweeps = _number_of_sweeps(problem, max_tokens)
    replay = _Replay(problem, Gibbs(sampler, seed), oracle, held)
    results = replay.run(n_sweeps)
    if held.names and not replay.gibbs.tuned and any(trial.fault for trial in results):
        # A user's sampler may draw its hyperparameters before the items, and not after them.
        other = _Replay(problem, Gibbs(sampler, seed), oracle, held, hyperparameters_first=True)
        other_results = other.run(n_sweeps)
        if not any(trial.fault for trial in other_results):
            replay, results = other, other_results

    n_draws = sum(evidence.n_draws for evidence in replay.evidence.values())
    sentences = [
        f"Replay: {n_draws:,} draws, in {n_sweeps} sweeps over {trials.extent(problem, whole)}."
    ]
    if left_to_twins.any():
        sentences.append(
            f"The {left_to_twins.sum():,} documents of one word with tags are left to the twins."
        )
    if results and not any(trial.fault for trial in results):
        sentences.append("They follow the exact conditionals.")
        if errors := replay.detectable_errors(results[0].limit):
            sentences.append(f"The limit stands for a rate of moves off by {', '.join(errors)}.")
    settings = {"documents": len(sample), "sweeps": n_sweeps}
    return Part("replay", " ".join(sentences), results, settings)


def _max_tokens(oracle: Oracle | None) -> int:
    """The most words and tags that a replayed corpus may have."""
    if oracle is None:
        return MAX_TOKENS_WITHOUT_ORACLE
    affordable = getattr(oracle, "max_tokens", MAX_TOKENS)
    return min(affordable, MAX_TOKENS, MAX_TOKENS_TIMES_OUTCOMES // max(oracle.outcomes.values()))


def _number_of_sweeps(problem: Problem, max_tokens: int) -> int:
    """As many sweeps as cover a quarter of `max_tokens`, from MIN_SWEEPS to MAX_SWEEPS."""
    n_tokens = problem.corpus.lengths.sum()
    if problem.schema.reads == "tags":
        n_tokens += len(problem.corpus.tag_tokens.id)
    return int(np.clip(max_tokens // (4 * n_tokens), MIN_SWEEPS, MAX_SWEEPS))


def _declared_order(sampler: Sampler) -> PyTree:
    """The `order` that a sampler declares, or None if it has none that describes its `step`.

    An inherited order does not count if a subclass, or the instance, has since replaced `step`.
    """
    for owner in (sampler, *type(sampler).__mro__):
        attributes = getattr(owner, "__dict__", {})
        if "order" in attributes:
            order = getattr(sampler, "order")  # noqa: B009 (it is optional, so not in `Sampler`)
            return order() if callable(order) else order
        if "step" in attributes:
            return None
    return None


def _validated_order(order: PyTree, assignments: Arrays) -> Order:
    """A declared order as (site, items) pairs. It is refused unless it names each item once."""
    advice = (
        f"a sampler's order must name each item of {list(assignments)} once, as "
        f"{tuple(assignments)} does, or as (site, items) pairs do"
    )
    entries = [order] if isinstance(order, str) else order
    pairs = []
    try:
        for entry in entries:
            if isinstance(entry, str):
                pairs.append((entry, np.arange(len(assignments[entry]))))
            else:
                site, items = entry
                pairs.append((site, np.asarray(items, np.int64).ravel()))
    except (KeyError, TypeError, ValueError):
        raise InputError(advice) from None

    named_items: dict[str, list[int]] = {site: [] for site in assignments}
    for site, items in pairs:
        if site not in assignments:
            raise InputError(advice)
        named_items[site] += items.tolist()
    for site, values in assignments.items():
        if sorted(named_items[site]) != list(range(len(values))):
            raise InputError(advice)
    return [(site, items) for site, items in pairs if len(items)]


def model_oracle(
    problem: Problem, assignments: Arrays, with_hyperparameters: bool = False
) -> Oracle | None:
    """The model's own oracle, if it has one for the same sites as a sampler's assignments."""
    routines = valid_routines(problem.model)
    if routines is None or routines.oracle is None:
        return None
    oracle = routines.oracle(problem.model, problem.corpus)
    if with_hyperparameters and not hasattr(oracle, "at"):
        return None
    if oracle and set(oracle.outcomes) == set(assignments):
        return oracle
    return None


def at_hyperparameters(oracle: Oracle, values: Arrays) -> Oracle:
    """The oracle for these values of the hyperparameters, if the model has any."""
    return oracle.at(values) if values and hasattr(oracle, "at") else oracle


class _SamplerAsOracle:
    """An oracle for a model that has none, which asks the sampler's own `conditional`.

    That can be trusted, because the identities compare it with the story.
    """

    def __init__(self, problem: Problem, sampler: Sampler, held: Held) -> None:
        self._corpus = problem.corpus
        self._sampler = sampler
        self._starts = held.starts(problem, sampler) if held.names else None
        self._hyperparameters: Arrays = {}
        self.doubt = self._starts.doubt if self._starts else None
        self._key = key_for(0, 0, 0, INIT)
        state = sampler.init(self._key)
        self.outcomes = {
            site: len(sampler.conditional(state, site, 0))
            for site, values in state.assignments.items()
            if len(values)
        }

    def at(self, hyperparameters: Arrays) -> Self:
        """The oracle of a sweep that was made with these values of the hyperparameters."""
        other = copy.copy(self)
        other._hyperparameters = hyperparameters
        return other

    def _state_with(self, assignments: Arrays) -> PyTree:
        if self._starts is None:
            return self._sampler.init(self._key, assignments)
        draw = JointDraw(self._corpus, self._hyperparameters, assignments)
        return self._starts.state_at(draw, self._sampler)

    def concentrations(self, assignments: Arrays) -> Arrays:
        """This oracle knows nothing of any parameters that a sweep draws first."""
        return {}

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        """Go from `before` to `after` an item at a time, and ask for each conditional."""
        current = {site: values.copy() for site, values in before.items()}
        for site, items in order:
            probabilities = np.zeros((len(items), self.outcomes[site]))
            for row, i in enumerate(items.tolist()):
                state = self._state_with(current)
                probabilities[row] = self._sampler.conditional(state, site, i)
                drawn = after[site][i]
                current[site][i] = drawn
                if not probabilities[row, drawn] > 0:
                    break  # The draw was impossible, so `init` might refuse every later state.
            with np.errstate(divide="ignore"):
                log_probabilities = np.log(probabilities)
            yield Conditionals(site, items, log_probabilities)


class _Replay:
    """Runs sweeps in the way that `fit` does, and gathers the evidence on each site."""

    def __init__(
        self,
        problem: Problem,
        gibbs: Gibbs,
        oracle: Oracle,
        held: Held,
        hyperparameters_first: bool = False,
    ) -> None:
        self.held = held
        self.hyperparameters_first = hyperparameters_first
        self.problem = problem
        self.gibbs = gibbs
        self.oracle = oracle
        assignments = trials.copy_assignments(gibbs.start(0), np.int64)
        self.order = _validated_order(_declared_order(gibbs.sampler), assignments)
        self.evidence = {
            site: Evidence(_groups_of_items(problem, site, len(assignments[site])))
            for site, _ in self.order
        }
        # This holds the (excess, variance) of each test of the parameters that sweeps draw first.
        self.parameter_sums: dict[str, np.ndarray] = {}

    def run(self, n_sweeps: int) -> list[Trial]:
        """Follow so many sweeps, a few in each of several chains, and judge them."""
        for chain, sweeps_done in enumerate(range(0, n_sweeps, SWEEPS_PER_CHAIN)):
            self.follow_chain(chain, min(SWEEPS_PER_CHAIN, n_sweeps - sweeps_done))
        return self.judge()

    def follow_chain(self, chain: int, n_sweeps: int) -> None:
        """Follow a chain's first sweep, in which most draws are in doubt, and then warm ones."""
        state = self._random_start(chain)
        sweep = 0
        for n_followed in range(n_sweeps):
            if n_followed == 1:
                for _ in range(WARMUP_SWEEPS):
                    state = self._run_sweep(chain, sweep, state)
                    sweep += 1
            if any(evidence.impossible_draw for evidence in self.evidence.values()):
                return
            state = self._follow_sweep(chain, sweep, state)
            sweep += 1

    def _random_start(self, chain: int) -> PyTree:
        """A chain's first state, with a mixture's unlabeled documents shuffled among themselves.

        A mixture starts where its labels point, and few of its documents would then be in doubt.
        """
        state = self.gibbs.start(chain)
        assignments = trials.copy_assignments(state, np.int64)
        labels = self.problem.corpus.label_ids
        site_sizes = {len(values) for values in assignments.values()}
        is_mixture = self.problem.schema.reads == "labels" and site_sizes == {len(labels)}
        if not is_mixture:
            return state
        rng = np.random.default_rng([self.gibbs.seed, chain])
        unlabeled = np.flatnonzero(labels < 0)
        shuffle = np.arange(len(labels))
        shuffle[unlabeled] = rng.permutation(unlabeled)
        shuffled = {site: values[shuffle] for site, values in assignments.items()}
        return self.gibbs.start(chain, shuffled)

    def _run_sweep(self, chain: int, sweep: int, state: PyTree) -> PyTree:
        """The state after the chain's sweep with this number."""
        return trials.state_after(self.gibbs, chain, range(sweep, sweep + 1), state)

    def _follow_sweep(self, chain: int, sweep: int, state: PyTree) -> PyTree:
        """Run one sweep, add its draws to the evidence, and return the new state."""
        before = trials.copy_assignments(state, np.int64)
        hyperparameters = self.held.values(self.gibbs.sampler, state)
        # A parallel sweep draws the parameters first. Its key gives the same parameters again.
        drawn_first: Arrays = {}
        if hasattr(self.gibbs.sampler, "drawn_first"):
            key = key_for(self.gibbs.seed, chain, sweep, STEP)
            drawn_first = self.gibbs.sampler.drawn_first(key, state)
        state = self._run_sweep(chain, sweep, state)
        after = trials.copy_assignments(state, np.int64)
        if self.hyperparameters_first:
            hyperparameters = self.held.values(self.gibbs.sampler, state)
        oracle = at_hyperparameters(self.oracle, hyperparameters)
        # Some tuned sweeps keep the probabilities that they drew with.
        kept_probabilities = self.gibbs.tuned.drawn_from(state) if self.gibbs.tuned else {}

        for site, values in after.items():
            out_of_range = (values < 0) | (values >= self.oracle.outcomes.get(site, np.inf))
            if out_of_range.any():
                item = int(out_of_range.argmax())
                self.evidence[site].impossible_draw = (item, int(values[item]))
                return state

        self._add_parameters(oracle, before, drawn_first)
        for exact in oracle.conditionals(before, after, self.order, drawn_first):
            site, items = exact.site, exact.items
            kept = kept_probabilities[site][items] if site in kept_probabilities else None
            self.evidence[site].add(exact, before[site][items], after[site][items], kept)
            if self.evidence[site].impossible_draw:
                break  # The later conditionals would be those of an impossible state.
        return state

    def _add_parameters(self, oracle: Oracle, before: Arrays, drawn_first: Arrays) -> None:
        """Add to the evidence whatever a sweep drew before the assignments, if anything."""
        tests_by_parameter = {}
        if drawn_first:
            for name, concentration in oracle.concentrations(before).items():
                if name in drawn_first:
                    tests = statistics.dirichlet_tests(drawn_first[name], concentration)
                    tests_by_parameter[name] = tests
        if hasattr(oracle, "ranks"):
            for name, (rank, n_choices) in oracle.ranks(before, drawn_first).items():
                tests_by_parameter[name] = statistics.uniform_choice_tests(rank, n_choices)
        for name, tests in tests_by_parameter.items():
            for test, sums in tests.items():
                label = f"{name}: {test}"
                self.parameter_sums[label] = self.parameter_sums.get(label, 0) + sums

    def judge(self) -> list[Trial]:
        """A trial for each site, and one for any parameters that the sweeps drew first."""
        scores_by_site = {site: evidence.scores() for site, evidence in self.evidence.items()}
        n_tests = sum(len(scores) for scores in scores_by_site.values()) + len(self.parameter_sums)
        limit = statistics.limit(n_tests, trials.FALSE_ALARM["replay"])
        results = [
            _judge_site(site, self.evidence[site], scores, limit)
            for site, scores in scores_by_site.items()
        ]
        if self.parameter_sums:
            results.append(_judge_parameters(self.parameter_sums, limit))
        return results

    def detectable_errors(self, limit: float) -> list[str]:
        """Phrases for the relative error in each site's moves that would reach the limit."""
        phrases = []
        for site, evidence in self.evidence.items():
            if evidence.variance_of_moves >= MIN_VARIANCE_OF_MOVES:
                error = limit * math.sqrt(evidence.variance_of_moves) / evidence.expected_moves
                phrases.append(f"{error:.1%} in {site}")
        return phrases


def _groups_of_items(problem: Problem, site: str, n_items: int) -> dict[str, np.ndarray]:
    """Named masks of the items of a site that are tested together. The first has all of them.

    A tuned loop may treat some items in a special way, such as those of long documents. A fault
    that affects only those would be diluted by all the others.
    """
    groups = {ALL_ITEMS: np.ones(n_items, bool)}
    doc = trials.document_of_each_item(problem, site, n_items)
    if doc is None:
        return groups
    document_sizes = {"words": problem.corpus.lengths}
    if problem.schema.reads == "tags":
        document_sizes["tags"] = trials.tags_per_document(problem.corpus)
    candidates = {}
    for unit, sizes in document_sizes.items():
        candidates[f"documents with under 4 {unit}"] = sizes[doc] < 4
        for least in (16, 64, 256, 1024):
            candidates[f"documents with {least:,} or more {unit}"] = sizes[doc] >= least
    candidates["a document's first item"] = np.diff(doc, prepend=-1) != 0
    candidates["a document's last item"] = np.diff(doc, append=-1) != 0
    candidates["the first document"] = doc == doc[0]
    candidates["the last document"] = doc == doc[-1]
    for name, mask in candidates.items():
        if mask.any() and not mask.all():
            groups[name] = mask
    return groups


def _judge_site(
    site: str, evidence: Evidence, scores: dict[tuple[str, str], float], limit: float
) -> Trial:
    """The trial of one site, with a sentence on each fault that its evidence shows."""
    named_scores = {f"{test}, in {group}": value for (test, group), value in scores.items()}
    worst_test, worst_group = max(scores, key=lambda pair: abs(scores[pair]))
    worst_score = scores[worst_test, worst_group]
    measure = f"(score {abs(worst_score):.1f}, limit {limit:.1f})"

    faults = []
    # A value that is never drawn also fails the tests of some factors, which would be misleading.
    if unreached := evidence.unreached_values(limit):
        listed = ", ".join(map(str, unreached[:MAX_VALUES_LISTED]))
        if len(unreached) > MAX_VALUES_LISTED:
            listed += ", ..."
        faults.append(
            f"The draws of {site} never move to value {listed}, though they should {measure}."
        )
    elif abs(worst_score) > limit:
        where = "" if worst_group == ALL_ITEMS else f", most of all in {worst_group}"
        amount = "much" if worst_score > 0 else "little"
        faults.append(
            f"The draws of {site} are off{where}: they give too {amount} weight to {worst_test} "
            f"{measure}."
        )
    if evidence.probability_error > PROBABILITY_ROUNDING:
        named_scores["the sweep's own odds"] = math.inf
        faults.append(
            f"The odds that the sweep drew {site} with are off by up to "
            f"{evidence.probability_error:.2g}, mostly along {evidence.most_biased_test()}."
        )
    if evidence.impossible_draw:
        named_scores["impossible draws"] = math.inf
        item, value = evidence.impossible_draw
        faults.append(f"The sweep set {site}[{item}] to {value}, which has probability 0 there.")

    if faults:
        return Trial(site, named_scores, limit, fault=" ".join(faults))
    if evidence.variance_of_moves >= MIN_VARIANCE_OF_MOVES:
        return Trial(site, named_scores, limit)
    low_power = (
        f"The replay of {site} had little power: only about {evidence.expected_moves:,.0f} of its "
        f"{evidence.n_draws:,} draws should have moved."
    )
    return Trial(site, named_scores, limit, low_power=low_power)


def _judge_parameters(sums: dict[str, np.ndarray], limit: float) -> Trial:
    """The trial of the parameters that sweeps draw first, from each test's (excess, variance)."""
    scores = {
        test: float(statistics.score(excess, variance)) for test, (excess, variance) in sums.items()
    }
    worst = trials.worst_test(scores)
    fault = None
    if abs(scores[worst]) > limit:
        fault = f"The parameters that a sweep draws first are off, most of all {worst}."
    return Trial("parameters", scores, limit, fault)
