"""Do topics come back with another seed, and does a fit know which will?"""

import itertools
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import CTM, NCTM, Corpus, ModelWarning, load, read_corpus
from ppl_models.posterior import recurrence

TOPICS, SEEDS, SEEDS_OF_OTHERS = 20, 4, 2


def corpora(folder: Path) -> dict[str, tuple[type, Corpus]]:
    pruning = {"stop_words": "english", "min_df": 5, "min_tag_df": 10}
    tagged = read_corpus(folder / "citeulike.jsonl.gz", **pruning)
    return {
        "Reuters": (CTM, common.reuters(folder)),
        "CiteULike": (NCTM, tagged[tagged.lengths > 0]),
        "20 Newsgroups": (CTM, common.newsgroups(folder)),
    }


def recurring(tables: list[xr.DataArray]) -> float:
    pairs = itertools.combinations(tables, 2)
    return float(np.mean([recurrence.matched(a, b)["recurs"].mean() for a, b in pairs]))


def fitted(model: Any, train: Corpus, test: Corpus, seeds: int, start: str) -> tuple[list, dict]:
    fits = [model.fit(train, seed=seed, start=start, progress=False) for seed in range(seeds)]
    return fits, {
        "Topics that recur": recurring([fit.mean("topic_word") for fit in fits]),
        "Perplexity": f"{np.mean([fit.perplexity(test) for fit in fits]):,.0f}",
        "Coherence": f"{np.mean([fit.coherence().mean() for fit in fits]):.3f}",
    }


def trust(fits: list, train: Corpus) -> dict[str, float]:
    """What becomes of the reliable topics in an independent fit."""
    by = "label" if train.classes else train.lengths
    tables = [(fit, fit.topics(), fit.topics_by(by).set_index("topic")) for fit in fits]
    recurs, held, held_by = [], [], []
    for (fit, topics, groups), (other, theirs, their_groups) in itertools.permutations(tables, 2):
        pairs = fit.match(other)[topics["status"] == "reliable"]
        recurs += pairs["recurs"].tolist()
        for k, match in pairs["match"].items():
            held.append(topics["share_low"][k] <= theirs["share"][match] <= topics["share_high"][k])
            again = their_groups.loc[match, "share"].to_numpy()
            held_by += ((groups.loc[k, "low"] <= again) & (again <= groups.loc[k, "high"])).tolist()
    return {
        "Marked reliable": np.mean([topics["status"] == "reliable" for _, topics, _ in tables]),
        "Of those, recur": np.mean(recurs),
        "`topics` holds": np.mean(held),
        "`topics_by` holds": np.mean(held_by),
    }


def on_noise(fits: list) -> str:
    tops = [set(fit.noise_tags()["tag"][:20]) for fit in fits]
    shared = [len(a & b) for a, b in itertools.combinations(tops, 2)]
    row = {"Mean": np.mean(shared), "Least": min(shared), "Most": max(shared)}
    return pages.table_of({"CiteULike": row}, "Of the top 20 noise tags, two seeds share")


def on_files(fit: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        small, whole = Path(folder, "small.nc"), Path(folder, "whole.nc")
        fit.save(small, draws=False)
        fit.save(whole)
        seconds, loaded = common.timed(load, small)
        assert loaded.topics().equals(fit.topics()) and loaded.summary().equals(fit.summary())
        sizes = [path.stat().st_size / 1e6 for path in (whole, small)]
    row = {
        "MB": f"{sizes[0]:.0f}",
        "MB without draws": f"{sizes[1]:.0f}",
        "Seconds to load that": seconds,
    }
    return pages.table_of({"20 Newsgroups": row}, "A saved fit")


def run(folder: Path, n_topics: int = TOPICS) -> dict[str, str]:
    warnings.simplefilter("ignore", ModelWarning)
    from_random, trusted, sections = {}, {}, {}
    for name, (kind, corpus) in corpora(folder).items():
        model, (train, test) = kind(n_topics), corpus.split(0.05)
        fits, by_default = fitted(model, train, test, SEEDS, "auto")
        trusted[name] = trust(fits, train)
        if kind is NCTM:
            sections["recurring_noise"] = on_noise(fits)
        if name == "20 Newsgroups":
            sections["saved_size"] = on_files(fits[0])
        del fits
        _, from_random[name] = fitted(model, train, test, SEEDS_OF_OTHERS, "random")
        from_random[name]["Coherence of the default"] = by_default["Coherence"]
        print(name, trusted[name], from_random[name], flush=True)
    return sections | {
        "topics": pages.table_of(from_random, "From a random start", ".2f"),
        "reliable_topics": pages.table_of(trusted, "Default fit", ".2f"),
    }
