"""Runs of words that count as one: finding them, and joining them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ppl_models.data.tokens import Tokens

FEWEST_USES, LEAST_SCORE = 5, 0.5

Join = tuple[str, ...]  # a name, and then the words that it stands for


def collocations(tokens: Tokens, names: Sequence[str | None]) -> list[Join]:
    """Neighbors by normalized pointwise mutual information, best first. None is a stop word."""
    ids, is_word = tokens.id.astype(np.int64), np.array([name is not None for name in names])
    left, right = ids[:-1], ids[1:]
    usable = (np.diff(tokens.doc) == 0) & is_word[left] & is_word[right] & (left != right)
    pairs, uses = np.unique((left * len(names) + right)[usable], return_counts=True)
    (first, second), uses = (
        np.divmod(pairs[uses >= FEWEST_USES], len(names)),
        uses[uses >= FEWEST_USES],
    )
    alone, together = np.bincount(ids) / max(len(ids), 1), uses / len(ids)
    score = np.log(alone[first] * alone[second]) / np.log(together) - 1
    best = [i for i in np.argsort(-score, kind="stable") if score[i] >= LEAST_SCORE]
    runs = [(str(names[first[i]]), str(names[second[i]])) for i in best]
    return [("_".join(run), *run) for run in runs]


def joiner(joins: Iterable[Join]) -> Callable[[Iterable[str]], list[str]]:
    """A function that puts names in place of runs. Where runs overlap, the earlier join wins."""
    ranked: dict[Join, tuple[int, int, str]] = {}
    for name, *run in joins:
        ranked.setdefault(tuple(run), (len(ranked), len(run), name))
    firsts, sizes = {run[0] for run in ranked}, {len(run) for run in ranked}

    def joined(given: Iterable[str]) -> list[str]:
        words = tuple(given)
        starts = [i for i, word in enumerate(words) if word in firsts]
        found = [
            (*ranked[run], i) for i in starts for n in sizes if (run := words[i : i + n]) in ranked
        ]
        result: list[str | None] = list(words)
        taken: set[int] = set()
        for _, size, name, i in sorted(found):
            if taken.isdisjoint(span := range(i, i + size)):
                taken.update(span)
                result[i : i + size] = [name] + [None] * (size - 1)
        return [word for word in result if word is not None]

    return joined
