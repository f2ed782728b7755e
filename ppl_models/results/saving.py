"""A fit as the groups and the header of a saved file."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import xarray as xr

from inference.diagnostics import arviz_compat
from ppl_models import limits
from ppl_models.data.tokenizing import Tokenizer
from ppl_models.errors import Argument, warn
from ppl_models.posterior import noise, shares, summary
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import Generative
from ppl_models.results import archive, exporting, stored_corpus
from ppl_models.results.archive import Groups, Header
from ppl_models.schema import labeled

LARGE_BYTES = 100_000_000  # of draws, from which a save points out that they can be left out
_BY_DOCUMENT = ("doc", "word_token", "tag_token")

M = TypeVar("M", bound=Generative)


def save(
    model: Generative,
    posterior: Posterior,
    path: archive.File,
    include_data: bool,
    draws: bool,
    quiet: bool = False,
) -> None:
    """What `Fit.save` does."""
    posterior = posterior if include_data else _without_documents(posterior)
    if not draws:
        judgment = summary.judgment(posterior) if posterior.method != "em" else None
        posterior = dataclasses.replace(posterior, draws=xr.Dataset(), judgment=judgment)
    groups = {"means": posterior.means, "history": posterior.history.to_dataset()}
    if (posterior.method == "em" and draws) or posterior.draws:
        for name, group in exporting.groups(model, posterior, None).items():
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
        stacked = {
            name: np.stack([s[name] for s in posterior.states]) for name in posterior.states[0]
        }
        groups["state"] = labeled(stacked, {}, ("chain",), dims={})
    if posterior.corpus is not None:
        groups["corpus"] = stored_corpus.arrays(posterior.corpus)
    size = limits.size_text(archive.write(path, _header(model, posterior), groups))
    if posterior.draws.nbytes >= LARGE_BYTES and not quiet:
        warn(
            f"The saved fit takes {size}, mostly for its draws. With ",
            Argument("draws=False"),
            " it is far smaller, gives the same tables and can still be resumed.",
        )


def _without_documents(posterior: Posterior) -> Posterior:
    means, draws = (
        x.drop_dims(_BY_DOCUMENT, errors="ignore") for x in (posterior.means, posterior.draws)
    )
    by_tag = noise.by_tag(posterior) if noise.is_estimated(posterior) else None
    by_topic = shares.by_topic(posterior) if shares.has_shares(posterior) else None
    return dataclasses.replace(
        posterior,
        corpus=None,
        states=None,
        means=means,
        draws=draws,
        by_tag=by_tag,
        by_topic=by_topic,
    )


def _header(model: Generative, posterior: Posterior) -> Header:
    fields = {f.name: getattr(model, f.name) for f in dataclasses.fields(model) if f.init}
    named = (axis for axis, index in posterior.means.coords.items() if index.dtype == object)
    names = {axis: posterior.means[axis].values for axis in named if axis != "doc"}
    return {
        "model": class_name(type(model)),
        "fields": fields,
        "method": posterior.method,
        "settings": posterior.settings,
        "stop_reason": posterior.stop_reason,
        "best_chain": posterior.best_chain,
        "order": posterior.order,
        "topic_names": dict(posterior.topic_names),
        "judgment": posterior.judgment,
        "tokenizing": stored_corpus.rules(posterior.tokenizing),
        "corpus_digest": posterior.corpus_digest,
        "names": {axis: values.tolist() for axis, values in names.items()},
        "corpus": None if posterior.corpus is None else stored_corpus.names(posterior.corpus),
    }


def class_name(cls: type) -> str:
    """The zoo's models go by name alone, so that their modules may move."""
    own = cls.__module__.startswith("ppl_models.")
    return cls.__name__ if own else f"{cls.__module__}.{cls.__qualname__}"


def read(
    header: Header,
    groups: Groups,
    model_class: Callable[[str], type[M]],
    tokenizer: Tokenizer | None,
) -> tuple[M, Posterior]:
    """The model and the posterior in a file. `model_class` finds a class by its `class_name`."""
    model = model_class(header["model"])(**header["fields"])
    tokenizing = stored_corpus.tokenizing(header["tokenizing"], tokenizer)
    coords = {axis: np.array(names, object) for axis, names in header["names"].items()}
    corpus = None
    if header["corpus"] is not None:
        corpus = stored_corpus.corpus(groups["corpus"], header["corpus"], tokenizing)
        coords["doc"] = np.asarray(corpus.ids)

    def group(name: str) -> xr.Dataset:
        data = arviz_compat.with_label_axis(groups.get(name, xr.Dataset()))
        data = data.drop_encoding().drop_attrs()
        return data.assign_coords({axis: c for axis, c in coords.items() if axis in data.dims})

    draws = xr.Dataset() if header["method"] == "em" else group("posterior")
    if draws:
        draws = draws.assign_coords(draw=np.arange(draws.sizes["draw"]))
    states = None
    if "state" in groups:
        arrays = {str(name): variable.values for name, variable in groups["state"].items()}
        states = [{n: a[c] for n, a in arrays.items()} for c in groups["state"]["chain"].values]
    return model, Posterior(
        **{name: header[name] for name in ("method", "settings", "stop_reason", "best_chain")},
        history=next(iter(group("history").values())),
        corpus=corpus,
        means=group("means"),
        draws=draws,
        stats=group("every_draw" if "every_draw" in groups else "sample_stats"),
        order=header["order"],
        states=states,
        tokenizing=tokenizing,
        corpus_digest=header["corpus_digest"],
        permutable=model.schema.permutable,
        products=model.schema.products,
        by_tag=group("tags") if "tags" in groups else None,
        # Format 1 has none of the following.
        by_topic=group("topics") if "topics" in groups else None,
        judgment=header.get("judgment"),
        topic_names=header.get("topic_names", {}),
    )
