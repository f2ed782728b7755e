"""The replay: real sweeps over the user's corpus, held draw by draw to the exact conditionals."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import PyTree

from inference.contracts import Arrays, Conditionals, Oracle, Order, Sampler
from inference.diagnostics import replay
from inference.diagnostics.replay import ALL, Evidence
from inference.drivers.gibbs_kernel import INIT, STEP, Gibbs, key_for
from ppl_models.checking import trials
from ppl_models.checking.trials import Part, Trial
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.problem import Problem, valid_routines

TOKENS, CELLS = 2_500_000, 75_000_000  # in a sweep, at most; cells are tokens x outcomes
TOKENS_BY_ASKING = 1000  # where each conditional has to be asked of the sampler
FEWEST_SWEEPS, MOST_SWEEPS, WARM_SWEEPS = 2, 60, 10
LEAST_DOUBT = 10.0
ODDS_ROUNDING = 1e-6


def of_sampler(problem: Problem, make: Callable[[Corpus], Sampler], seed: int) -> Part:
    """Replay two sweeps, or more of a small corpus. Every third is from a random state."""
    whole, sampler = problem.corpus, make(problem.corpus)
    if _declared_order(sampler) is None:
        why = "the sampler declares no `order`, so its sweeps were not followed draw by draw"
        return Part("replay", f"No replay: {why}.", [], {})
    lone = trials.lone_documents(problem)
    if not whole.lengths[~lone].any():
        return Part("replay", "No replay: every document is one word with tags.", [], {})
    sites = sampler.init(key_for(seed, 0, 0, INIT)).assignments
    oracle = own_oracle(problem, sites)
    budget = min(TOKENS, CELLS // max(oracle.outcomes.values())) if oracle else TOKENS_BY_ASKING
    corpus = trials.sample_within(whole, budget, seed, allowed=~lone)
    if corpus is not whole:
        problem, sampler = Problem(problem.model, corpus), make(corpus)
        oracle = own_oracle(problem, sites)
    tokens = corpus.lengths.sum() + len(corpus.tag_tokens.id) * (problem.schema.reads == "tags")
    sweeps = int(np.clip(budget // (4 * tokens), FEWEST_SWEEPS, MOST_SWEEPS))
    walk = _Walk(problem, Gibbs(sampler, seed), oracle or _Asking(sampler))
    for chain in range(math.ceil(sweeps / 3)):
        walk.follow_chain(chain, min(3, sweeps - 3 * chain))
    found, draws = walk.trials(), sum(evidence.draws for evidence in walk.evidence.values())
    account = f"Replay: {draws:,} draws, in {sweeps} sweeps over "
    account += f"{trials.extent(problem, whole)}."
    if lone.any():
        account += f" The {lone.sum():,} documents of one word with tags are left to the twins."
    if found and not any(trial.fault for trial in found):
        account += f" They follow the exact conditionals.{walk.power(found[0].limit)}"
    return Part("replay", account, found, {"documents": len(corpus), "sweeps": sweeps})


def _declared_order(sampler: Sampler) -> PyTree:
    """A sampler's `order`, unless it came with a `step` that has since been replaced."""
    for owner in (sampler, *type(sampler).__mro__):
        own = getattr(owner, "__dict__", {})
        if "order" in own:
            order = getattr(sampler, "order")  # noqa: B009
            return order() if callable(order) else order
        if "step" in own:
            return None
    return None


def own_oracle(problem: Problem, sites: Arrays) -> Oracle | None:
    """The model's own, if it speaks of the same sites as the sampler."""
    build = (routines := valid_routines(problem.model)) and routines.oracle
    oracle = build(problem.model, problem.corpus) if build else None
    return oracle if oracle and set(oracle.outcomes) == set(sites) else None


class _Asking:
    """An oracle for any sampler: its own `conditional`, which the identities hold to the story."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._key = sampler, key_for(0, 0, 0, INIT)
        state = sampler.init(self._key)
        sites = (site for site, values in state.assignments.items() if len(values))
        self.outcomes = {site: len(sampler.conditional(state, site, 0)) for site in sites}

    def concentrations(self, assignments: Arrays) -> Arrays:
        return {}

    def conditionals(
        self, before: Arrays, after: Arrays, order: Order, given: Arrays
    ) -> Iterator[Conditionals]:
        now = {site: values.copy() for site, values in before.items()}
        for site, items in order:
            odds = np.zeros((len(items), self.outcomes[site]))
            for row, i in zip(odds, items.tolist(), strict=True):
                row[:] = self._sampler.conditional(self._sampler.init(self._key, now), site, i)
                now[site][i] = after[site][i]
                if not row[after[site][i]] > 0:  # and `init` might refuse the state from here on
                    break
            with np.errstate(divide="ignore"):
                log_odds = np.log(odds)
            yield Conditionals(site, items, log_odds)


class _Walk:
    """Runs sweeps as `fit` does, and gathers the evidence of each site."""

    def __init__(self, problem: Problem, kernel: Gibbs, oracle: Oracle) -> None:
        self.problem, self.kernel, self.oracle = problem, kernel, oracle
        sites = _assignments(kernel.start(0))
        self.order = _checked_order(_declared_order(kernel.sampler), sites)
        self.evidence = {site: Evidence(self._kinds(site, sites[site])) for site, _ in self.order}
        self.of_parameters: dict[str, np.ndarray] = {}

    def _kinds(self, site: str, values: np.ndarray) -> dict[str, np.ndarray]:
        """Items that a tuned loop may treat apart, and whose faults the others would dilute."""
        kinds, corpus = {ALL: np.ones(len(values), bool)}, self.problem.corpus
        if (doc := trials.documents_of(self.problem, site, len(values))) is None:
            return kinds
        sizes = {"words": corpus.lengths}
        if self.problem.schema.reads == "tags":
            sizes["tags"] = trials.tags_per_document(corpus)
        for what, size in sizes.items():
            kinds[f"documents with under 4 {what}"] = size[doc] < 4
            for least in (16, 64, 256, 1024):
                kinds[f"documents with {least:,} or more {what}"] = size[doc] >= least
        kinds["a document's first item"] = np.diff(doc, prepend=-1) != 0
        kinds["a document's last item"] = np.diff(doc, append=-1) != 0
        kinds["the first document"], kinds["the last document"] = doc == doc[0], doc == doc[-1]
        return {name: m for name, m in kinds.items() if name == ALL or 0 < m.sum() < len(m)}

    def follow_chain(self, chain: int, sweeps: int) -> None:
        """Follow a chain's first sweep, when most draws are in doubt, and then some warm ones."""
        state, number = self._random_state(chain), 0
        for followed in range(sweeps):
            for _ in range(WARM_SWEEPS * (followed == 1)):
                state, number = self._swept(chain, number, state), number + 1
            if any(evidence.impossible for evidence in self.evidence.values()):
                return
            state, number = self._follow(chain, number, state), number + 1

    def _random_state(self, chain: int) -> PyTree:
        state, labels = self.kernel.start(chain), self.problem.corpus.label_ids
        sites = _assignments(state)
        if self.problem.schema.reads != "labels" or {*map(len, sites.values())} != {len(labels)}:
            return state
        # A mixture starts where its labels point, and few documents would then be in doubt.
        source, unlabeled = np.arange(len(labels)), np.flatnonzero(labels < 0)
        source[unlabeled] = np.random.default_rng([self.kernel.seed, chain]).permutation(unlabeled)
        return self.kernel.start(chain, {site: values[source] for site, values in sites.items()})

    def _swept(self, chain: int, number: int, state: PyTree) -> PyTree:
        return next(self.kernel.steps(chain, range(number, number + 1), state)).state

    def _follow(self, chain: int, number: int, state: PyTree) -> PyTree:
        tuned, before = self.kernel.tuned, _assignments(state)
        key = key_for(self.kernel.seed, chain, number, STEP)
        given: Arrays = getattr(self.kernel.sampler, "drawn_first", lambda *_: {})(key, state)
        state = self._swept(chain, number, state)
        after, own_odds = _assignments(state), tuned.drawn_from(state) if tuned else {}
        for site, values in after.items():
            outside = (values < 0) | (values >= self.oracle.outcomes.get(site, np.inf))
            if outside.any():
                self.evidence[site].impossible = int(outside.argmax()), int(values[outside][0])
                return state
        concentrations = self.oracle.concentrations(before) if given else {}
        tests = {
            n: replay.of_dirichlet(given[n], c) for n, c in concentrations.items() if n in given
        }
        for name, ranks in getattr(self.oracle, "ranks", lambda *_: {})(before, given).items():
            tests[name] = replay.of_ranks(*ranks)
        for name, found in tests.items():
            for test, sums in found.items():
                label = f"{name}: {test}"
                self.of_parameters[label] = self.of_parameters.get(label, 0) + sums
        for right in self.oracle.conditionals(before, after, self.order, given):
            site, items, evidence = right.site, right.items, self.evidence[right.site]
            odds = own_odds[site][items] if site in own_odds else None
            evidence.add(right, before[site][items], after[site][items], odds)
            if evidence.impossible:  # what follows is conditioned on a state that cannot be
                break
        return state

    def trials(self) -> list[Trial]:
        scores = {site: evidence.scores() for site, evidence in self.evidence.items()}
        tests = sum(map(len, scores.values())) + len(self.of_parameters)
        limit = replay.limit(tests, trials.FALSE_ALARM["replay"])
        found = [_of_site(site, self.evidence[site], scores[site], limit) for site in scores]
        if drawn := {test: float(replay.score(*x)) for test, x in self.of_parameters.items()}:
            worst = max(drawn, key=lambda test: abs(drawn[test]))
            fault = f"The parameters that a sweep draws first are off, most of all {worst}."
            found.append(Trial("parameters", drawn, limit, (abs(drawn[worst]) > limit) * fault))
        return found

    def power(self, limit: float) -> str:
        shown = [
            f"{limit * math.sqrt(evidence.doubt) / evidence.moves:.1%} in {site}"
            for site, evidence in self.evidence.items()
            if evidence.doubt >= LEAST_DOUBT
        ]
        return f" The limit stands for a rate of moves off by {', '.join(shown)}." if shown else ""


def _of_site(
    site: str, evidence: Evidence, scores: dict[tuple[str, str], float], limit: float
) -> Trial:
    named = {f"{test}, in {kind}": value for (test, kind), value in scores.items()}
    trial = functools.partial(Trial, site, limit=limit)
    test, kind = max(scores, key=lambda pair: abs(scores[pair]))
    worst, faults = scores[test, kind], []
    if shunned := evidence.shunned(limit):  # which would also show as this or that factor
        listed = ", ".join(map(str, shunned[:8])) + ", ..." * (len(shunned) > 8)
        faults.append(
            f"The draws of {site} never move to value {listed}, though they should "
            f"(score {abs(worst):.1f}, limit {limit:.1f})."
        )
    elif abs(worst) > limit:
        where = "" if kind == ALL else f", most of all in {kind}"
        faults.append(
            f"The draws of {site} are off{where}: they give too "
            f"{'much' if worst > 0 else 'little'} weight to {test} "
            f"(score {abs(worst):.1f}, limit {limit:.1f})."
        )
    if evidence.odds_gap > ODDS_ROUNDING:
        named["the sweep's own odds"] = math.inf
        faults.append(
            f"The odds that the sweep drew {site} with are off by up to {evidence.odds_gap:.2g}, "
            f"mostly along {evidence.leaning}."
        )
    if evidence.impossible:
        named["impossible draws"], (item, value) = math.inf, evidence.impossible
        faults.append(f"The sweep set {site}[{item}] to {value}, which has probability 0 there.")
    if faults or evidence.doubt >= LEAST_DOUBT:
        return trial(named, fault=" ".join(faults))
    why = f"only about {evidence.moves:,.0f} of its {evidence.draws:,} draws should have moved"
    return trial(named, powerless=f"The replay of {site} had little power: {why}.")


def _assignments(state: PyTree) -> Arrays:
    return {site: np.array(values, np.int64) for site, values in state.assignments.items()}


def _checked_order(order: PyTree, sites: Arrays) -> Order:
    """A declared order as (site, items) pairs, once it is known to name each item once."""
    advice = (
        f"a sampler's order must name each item of {list(sites)} once, as {tuple(sites)} does, "
        "or as (site, items) pairs do"
    )
    try:
        entries = [order] if isinstance(order, str) else order
        pairs = [(x, np.arange(len(sites[x]))) if isinstance(x, str) else x for x in entries]
        blocks = [(site, np.asarray(items, np.int64).ravel()) for site, items in pairs]
    except (KeyError, TypeError, ValueError):
        raise InputError(advice) from None
    for site in {*sites, *(site for site, _ in blocks)}:
        named = sorted(itertools.chain(*(items.tolist() for s, items in blocks if s == site)))
        if site not in sites or named != list(range(len(sites[site]))):
            raise InputError(advice)
    return [(site, items) for site, items in blocks if len(items)]
