"""A fit as the groups and the header of a saved file."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from inference.contracts import Arrays
from inference.diagnostics import arviz_compat
from inference.drivers.whole_state import Part
from ppl_models import limits
from ppl_models.data.design import Design
from ppl_models.data.tokenizing import Tokenizer
from ppl_models.errors import Argument, warn
from ppl_models.posterior import clusters, noise, shares, summary
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import Generative
from ppl_models.results import archive, exporting, stored_corpus
from ppl_models.results.archive import Groups, Header
from ppl_models.schema import as_dataset, saved_fields

LARGE_DRAWS_BYTES = 100_000_000  # from here on, a save points out that the draws can be left out
_AXES_OF_DOCUMENTS = ("doc", "word_token", "tag_token")

M = TypeVar("M", bound=Generative)


def save(
    model: Generative, posterior: Posterior, path: archive.File, include_data: bool, draws: bool
) -> None:
    """Write a fit to a file, without its documents or its draws if those are not wanted."""
    if not include_data:
        posterior = _without_documents(posterior)
    if not draws:
        judgment = summary.judgment(posterior) if posterior.method != "em" else None
        posterior = dataclasses.replace(posterior, draws=xr.Dataset(), judgment=judgment)
    has_draws = bool(posterior.draws) or (posterior.method == "em" and draws)
    for_arviz = exporting.groups(model, posterior, None) if has_draws else {}
    size = archive.write(path, _header(model, posterior), _groups(posterior, for_arviz))
    if posterior.draws.nbytes >= LARGE_DRAWS_BYTES:
        warn(
            f"The saved fit takes {limits.size_text(size)}, mostly for its draws. With ",
            Argument("draws=False"),
            " it is far smaller, gives the same tables and can still be resumed.",
        )


def save_checkpoint(model: Generative, posterior: Posterior, path: archive.File) -> None:
    """Write a whole fit quickly, since the run waits for it and may have seconds left to live.

    Nothing is compressed. Until the run is finished, the groups that only ArviZ reads are left out.
    """
    for_arviz = {}
    if posterior.draws and posterior.stop_reason == "finished":
        for_arviz = exporting.groups(model, posterior, None)
    elif posterior.draws:
        for_arviz = {"posterior": posterior.select()}
    archive.write(path, _header(model, posterior), _groups(posterior, for_arviz), compress=False)


def _groups(posterior: Posterior, for_arviz: Groups) -> Groups:
    groups = {"means": posterior.means, "history": posterior.history.to_dataset()}
    for name, group in for_arviz.items():
        groups[name] = arviz_compat.without_label_axis(group)
    if posterior.stats and not posterior.stats.equals(groups.get("sample_stats", xr.Dataset())):
        groups["every_draw"] = posterior.stats
    if posterior.by_tag is not None:
        groups["tags"] = posterior.by_tag
    if posterior.by_topic is not None:
        groups["topics"] = posterior.by_topic
    if posterior.topic_names:
        names = posterior.word_table()[posterior.axis].values
        groups["names"] = xr.Dataset(coords={"topic_name": names})
    if posterior.states is not None:
        groups["state"] = _stacked_states(posterior.states)
    if posterior.state_parts and any(posterior.state_parts):
        groups["state_parts"] = _group_of_parts(posterior.state_parts)
    if posterior.search_states is not None:
        groups["search"] = _stacked_states(posterior.search_states)
    if posterior.corpus is not None:
        groups["corpus"] = stored_corpus.arrays(posterior.corpus)
    return groups


def _stacked_states(states: list[Arrays]) -> xr.Dataset:
    stacked = {name: np.stack([state[name] for state in states]) for name in states[0]}
    return as_dataset(stacked, {}, ("chain",), dims={})


def _states_in(group: xr.Dataset | None) -> list[Arrays] | None:
    if group is None:
        return None
    arrays = {str(name): variable.values for name, variable in group.items()}
    chains = range(group.sizes["chain"])
    return [{name: array[chain] for name, array in arrays.items()} for chain in chains]


def _group_of_parts(parts_by_chain: list[list[Part]]) -> xr.Dataset:
    """Each part is a variable of its own, since the chains' parts may differ in shape."""
    arrays: Arrays = {}
    places = {}
    for chain, parts in enumerate(parts_by_chain):
        for part in parts:
            name = f"part_{len(arrays)}"
            arrays[name] = part.value
            places[name] = {"chain": chain, "path": json.dumps(part.path), "kind": part.kind}
    group = as_dataset(arrays, {}, (), dims={})
    for name, place in places.items():
        group[name].attrs.update(place)
    return group


def _parts_in(group: xr.Dataset | None, n_chains: int) -> list[list[Part]] | None:
    if group is None:
        return None
    parts_by_chain: list[list[Part]] = [[] for _ in range(n_chains)]
    for variable in group.values():
        path, kind = tuple(json.loads(variable.attrs["path"])), variable.attrs["kind"]
        parts_by_chain[variable.attrs["chain"]].append(Part(path, kind, variable.values))
    return parts_by_chain


def _without_documents(posterior: Posterior) -> Posterior:
    """The posterior with nothing about single documents, but with the summaries that need them."""
    means = posterior.means.drop_dims(_AXES_OF_DOCUMENTS, errors="ignore")
    draws = posterior.draws.drop_dims(_AXES_OF_DOCUMENTS, errors="ignore")
    by_tag = noise.by_tag(posterior) if noise.is_estimated(posterior) else None
    as_topics = clusters.as_topics(posterior)
    by_topic = shares.by_topic(as_topics) if shares.has_shares(as_topics) else None
    return dataclasses.replace(
        posterior,
        corpus=None,
        states=None,
        state_parts=None,
        search_states=None,
        means=means,
        draws=draws,
        by_tag=by_tag,
        by_topic=by_topic,
    )


def _header(model: Generative, posterior: Posterior) -> Header:
    named = (axis for axis, index in posterior.means.coords.items() if index.dtype == object)
    names = {axis: posterior.means[axis].values for axis in named if axis != "doc"}
    return {
        "model": class_name(type(model)),
        "fields": saved_fields(model),
        "method": posterior.method,
        "settings": posterior.settings,
        "stop_reason": posterior.stop_reason,
        "best_chain": posterior.best_chain,
        "order": posterior.order,
        "other_orders": dict(posterior.other_orders),
        "topic_names": dict(posterior.topic_names),
        "design": posterior.design and posterior.design.to_json(),
        "judgment": posterior.judgment,
        "tokenizing": stored_corpus.rules(posterior.tokenizing),
        "corpus_digest": posterior.corpus_digest,
        "names": {axis: values.tolist() for axis, values in names.items()},
        "corpus": None if posterior.corpus is None else stored_corpus.names(posterior.corpus),
    }


def class_name(cls: type) -> str:
    """The name of a model's class in a file. The zoo's have no module, so that they may move."""
    own = cls.__module__.startswith("ppl_models.")
    return cls.__name__ if own else f"{cls.__module__}.{cls.__qualname__}"


def read(
    header: Header,
    groups: Groups,
    make_model: Callable[[str, dict[str, Any]], M],
    tokenizer: Tokenizer | None,
) -> tuple[M, Posterior]:
    """The model and the posterior in a file. `make_model` takes a `class_name` and fields."""
    model = make_model(header["model"], header["fields"])
    tokenizing = stored_corpus.tokenizing(header["tokenizing"], tokenizer)
    coords = {axis: np.array(names, object) for axis, names in header["names"].items()}
    corpus = None
    if header["corpus"] is not None:
        corpus = stored_corpus.corpus(groups["corpus"], header["corpus"], tokenizing)
        coords["doc"] = np.asarray(corpus.ids)

    def group(name: str) -> xr.Dataset:
        """A group as it was in memory, with the exact names from the header along its axes."""
        data = arviz_compat.with_label_axis(groups.get(name, xr.Dataset()))
        data = data.drop_encoding().drop_attrs()
        return data.assign_coords({axis: c for axis, c in coords.items() if axis in data.dims})

    draws = xr.Dataset() if header["method"] == "em" else group("posterior")
    if draws:
        draws = draws.assign_coords(draw=np.arange(draws.sizes["draw"]))
    return model, Posterior(
        **{name: header[name] for name in ("method", "settings", "stop_reason", "best_chain")},
        history=next(iter(group("history").values())),
        corpus=corpus,
        means=group("means"),
        draws=draws,
        stats=group("every_draw" if "every_draw" in groups else "sample_stats"),
        order=header["order"],
        states=_states_in(groups.get("state")),
        tokenizing=tokenizing,
        corpus_digest=header["corpus_digest"],
        permutable=model.schema.permutable,
        products=model.schema.products,
        unmatched=model.schema.unmatched,
        word_table_name=model.schema.word_table,
        by_tag=group("tags") if "tags" in groups else None,
        # Format 1 has none of the following.
        by_topic=group("topics") if "topics" in groups else None,
        judgment=header.get("judgment"),
        topic_names=header.get("topic_names", {}),
        # Formats 1 and 2 have none of these.
        other_orders=header.get("other_orders", {}),
        design=Design.from_json(header["design"]) if header.get("design") else None,
        state_parts=_parts_in(groups.get("state_parts"), groups["means"].sizes["chain"]),
        search_states=_states_in(groups.get("search")),
    )
