"""Does `effects` find a known effect, and does it keep quiet where there is none?"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from benchmarks import pages
from ppl_models import LDA, Corpus, ModelWarning, read_corpus

RUNS = 60
LENGTHS = (5, 10, 30)
N_DOCS, N_TOPICS, N_WORDS = 600, 3, 300
FORMULA = "treatment + confounder"
SHORT_RUN = {"warmup": 200, "draws": 100, "keep": []}
POPULATION = 400_000  # The true effect is a mean over this many simulated documents.

# How the shares depend on the covariates. Only the first is the model's own assumption.
LINKS = ("log", "linear", "logistic normal")

SURVEY_SEEDS = 5
SURVEY_SHUFFLES = 150
SURVEY_WORDS = ["jobs", "welfare", "crime"]
SOTU_TOPICS = 20
SOTU_SHUFFLES = 50
SOTU_REFITS = 3
SOTU_RUN = {"warmup": 80, "draws": 50, "keep": [], "progress": False}


def draw_shares(
    link: str, treatment: np.ndarray, confounder: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each document's true topic shares. Both covariates raise the share of the first topic."""
    zeros = np.zeros(len(confounder))
    if link == "logistic normal":
        mean = np.column_stack([-0.8 + 2 * treatment + 0.9 * confounder, zeros, zeros])
        return special.softmax(mean + rng.normal(0, 1.5, mean.shape), axis=1)
    if link == "log":
        first = 0.3 * np.exp(0.9 * treatment + 0.6 * confounder)
        other = 0.6 * np.exp(-0.45 * treatment)
    else:
        share = 0.2 + 0.3 * treatment + 0.12 * confounder
        first, other = 1.5 * share, 1.5 * (1 - share) / 2
    gammas = rng.gamma(np.column_stack([first, other, other]))
    return gammas / gammas.sum(1, keepdims=True)


def true_effect(link: str) -> float:
    """The treatment's mean effect on the share of the first topic."""
    rng = np.random.default_rng(0)
    confounder = rng.uniform(-1, 1, POPULATION)
    shares = [draw_shares(link, np.full(POPULATION, arm), confounder, rng) for arm in (0, 1)]
    return float(shares[1][:, 0].mean() - shares[0][:, 0].mean())


def simulate(link: str, length: int, has_effect: bool, seed: int) -> tuple[Corpus, np.ndarray]:
    """A corpus whose treatment goes with a confounder, and its first topic's word probabilities."""
    rng = np.random.default_rng([seed, length, has_effect])
    confounder = rng.uniform(-1, 1, N_DOCS)
    treatment = rng.binomial(1, special.expit(1.5 * confounder))
    doc_topic = draw_shares(link, treatment * has_effect, confounder, rng)
    topic_word = rng.dirichlet(np.full(N_WORDS, 0.1), N_TOPICS)
    counts = rng.multinomial(length, doc_topic @ topic_word)
    metadata = {"treatment": treatment, "confounder": confounder}
    return Corpus.from_counts(counts, metadata=metadata), topic_word[0]


def estimate(corpus: Corpus, topic: np.ndarray, model: LDA, **options: Any) -> pd.Series:
    """The row of `effects` for the fitted topic that is most like this one."""
    fit = model.fit(corpus, progress=False, **options)
    match = np.minimum(fit.mean("topic_word").values, topic).sum(1).argmax()
    return fit.effects("treatment").iloc[match]


def on_runs(length: int, model: LDA, options: dict[str, Any], with_null: bool) -> pd.Series:
    """How one model does on `RUNS` corpora of one length, which take the links in turn."""
    truths = {link: true_effect(link) for link in LINKS}
    rows = []
    for seed in range(RUNS):
        link = LINKS[seed % len(LINKS)]
        found = estimate(*simulate(link, length, True, seed), model, seed=seed, **options)
        row = {
            "Estimate / truth": found["effect"] / truths[link],
            "Holds the truth": float(found["low"] <= truths[link] <= found["high"]),
            link.capitalize(): found["effect"] / truths[link],
        }
        if with_null:
            null = estimate(*simulate(link, length, False, seed), model, seed=seed, **options)
            row["No effect: excludes 0"] = float(not null["low"] <= 0 <= null["high"])
        rows.append(row)
    return pd.DataFrame(rows).mean()


def on_simulations() -> str:
    default = LDA(N_TOPICS, prevalence=FORMULA)
    small_beta = LDA(N_TOPICS, prevalence=FORMULA, beta=0.01)
    cases = {f"{n} words": (n, default, SHORT_RUN, True) for n in LENGTHS}
    cases["10 words, `beta=0.01`"] = (10, small_beta, SHORT_RUN, False)
    rows = {}
    for name, case in cases.items():
        rows[name] = on_runs(*case)
        print(name, rows[name].to_dict(), flush=True)
    table = pd.DataFrame(rows).T.rename_axis("Documents")
    order = ["Estimate / truth", *map(str.capitalize, LINKS), "Holds the truth"]
    return pages.markdown(table[[*order, "No effect: excludes 0"]], ".2f")


def excludes_zero(table: pd.DataFrame) -> pd.Series:
    return (table["low"] > 0) | (table["high"] < 0)


def on_survey(folder: Path) -> str:
    corpus = read_corpus(folder / "survey.jsonl.gz", stop_words="english", min_df=2)
    model = LDA(3, prevalence="treatment + pid_rep")
    rows = {}
    for seed in range(SURVEY_SEEDS):
        fit = model.fit(corpus, seed=seed, progress=False)
        topic = int(fit.mean("topic_word").sel(word=SURVEY_WORDS).sum("word").argmax("topic"))
        found = fit.effects("treatment").iloc[topic]
        words = " ".join(fit.top_words(6).iloc[topic])
        rows[seed] = {"Top words": words, **found[["effect", "low", "high", "status"]]}
    table = pd.DataFrame(rows.values(), rows).rename(columns=str.capitalize).rename_axis("Seed")

    treatment = corpus.metadata["treatment"].to_numpy(copy=True)
    shuffled = []
    for seed in range(SURVEY_SHUFFLES):
        corpus.metadata["treatment"] = np.random.default_rng(seed).permutation(treatment)
        fit = model.fit(corpus, seed=seed, progress=False, **SHORT_RUN)
        shuffled.append(fit.effects("treatment"))
    alarms = excludes_zero(pd.concat(shuffled))
    row = {"Fits": SURVEY_SHUFFLES, "Intervals": len(alarms), "Exclude 0": alarms.mean()}
    of_shuffles = pages.table_of({"Treatment shuffled": row}, "The survey", ".2f")
    return f"{pages.markdown(table, '.2f')}\n\n{of_shuffles}"


def shuffle_party(corpus: Corpus, party: pd.Series, seed: int) -> None:
    """Give each speech's passages the party of a random speech."""
    shuffled = pd.Series(np.random.default_rng(seed).permutation(party.to_numpy()), party.index)
    corpus.metadata["party"] = corpus.metadata["document"].map(shuffled)


def on_speeches(folder: Path) -> str:
    corpus = read_corpus(folder / "sotu.jsonl.gz", passages=200, stop_words="english", min_df=10)
    party = corpus.metadata.groupby("document")["party"].first()
    each_alone = np.arange(len(corpus))
    tables: dict[tuple[str, str], list[pd.DataFrame]] = {}

    def record(kind: str, fit: Any) -> None:
        for column, cluster in ("By speech (default)", None), ("Not clustered", each_alone):
            tables.setdefault((kind, column), []).append(fit.effects("party", cluster=cluster))

    for seed in range(SOTU_REFITS):
        shuffle_party(corpus, party, seed)
        fit = LDA(SOTU_TOPICS, prevalence="party").fit(corpus, seed=seed, **SOTU_RUN)
        record(f"In the formula, {SOTU_REFITS} fits", fit)
    fit = LDA(SOTU_TOPICS).fit(corpus, **SOTU_RUN)
    for seed in range(SOTU_SHUFFLES):
        shuffle_party(fit.corpus, party, seed)
        record(f"After one fit, {SOTU_SHUFFLES} shuffles", fit)
    rates = pd.Series({key: excludes_zero(pd.concat(each)).mean() for key, each in tables.items()})
    table = rates.unstack().rename_axis("Intervals of a shuffled party that exclude 0")
    return pages.markdown(table, ".3f")


def run(folder: Path) -> dict[str, str]:
    warnings.simplefilter("ignore", ModelWarning)
    return {
        "effects": on_simulations(),
        "effects_on_survey": on_survey(folder),
        "effects_on_addresses": on_speeches(folder),
    }
