"""A fit as one netCDF file. `docs/saved-fits.md` describes the format.

Every released format must keep opening: to change it, raise FORMAT_VERSION, convert older trees
in `read`, and add small files of the new version to the tests.
"""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models import limits
from ppl_models.data.corpus import Corpus
from ppl_models.data.tokenizing import Tokenizer, Tokenizing
from ppl_models.data.tokens import Tokens
from ppl_models.errors import Argument, InputError, warn
from ppl_models.files import write_atomically
from ppl_models.posterior import noise, shares, summary
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import Generative
from ppl_models.results import encoding
from ppl_models.schema import labeled

FORMAT, FORMAT_VERSION = "ppl-models fit", 2
LARGE_BYTES = 100_000_000  # of draws, from which a save points out that they can be left out
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_BY_DOCUMENT = ("doc", "word_token", "tag_token")

Header = dict[str, Any]  # JSON
M = TypeVar("M", bound=Generative)


def save(
    model: Generative,
    posterior: Posterior,
    path: str | os.PathLike[str],
    include_data: bool,
    draws: bool,
) -> None:
    """What `Fit.save` does."""
    posterior = posterior if include_data else _without_documents(posterior)
    if not draws:
        judgment = summary.judgment(posterior) if posterior.method != "em" else None
        posterior = dataclasses.replace(posterior, draws=xr.Dataset(), judgment=judgment)
    groups = {"means": posterior.means, "history": posterior.history.to_dataset()}
    if (posterior.method == "em" and draws) or posterior.draws:
        groups["posterior"] = posterior.select()
    if posterior.stats:
        groups["sample_stats"] = posterior.stats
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
        groups["corpus"] = _corpus_arrays(posterior.corpus)
    text = np.frombuffer(encoding.dumps(_header(model, posterior)).encode(), np.uint8)
    groups["header"] = xr.Dataset({"json": ("byte", text)})
    root = xr.Dataset(attrs={"format": FORMAT, "format_version": FORMAT_VERSION})
    tree = xr.DataTree.from_dict({"/": root} | {n: _storable(g) for n, g in groups.items()})
    # Built in memory, since HDF5 does not fail cleanly when a disk fills up.
    # Released at once: Python 3.12.1 crashes on collecting such a view from an error's traceback.
    with tree.to_netcdf(engine="h5netcdf") as image:
        write_atomically(path, image)
    if posterior.draws.nbytes >= LARGE_BYTES:
        size = limits.size_text(Path(path).expanduser().stat().st_size)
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
    tokenizing = posterior.tokenizing and vars(posterior.tokenizing) | {"tokenizer": None}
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
        "tokenizing": tokenizing,
        "corpus_digest": posterior.corpus_digest,
        "names": {axis: values.tolist() for axis, values in names.items()},
        "corpus": None if posterior.corpus is None else _corpus_names(posterior.corpus),
    }


def class_name(cls: type) -> str:
    """The zoo's models go by name alone, so that their modules may move."""
    own = cls.__module__.startswith("ppl_models.")
    return cls.__name__ if own else f"{cls.__module__}.{cls.__qualname__}"


def _storable(data: xr.Dataset) -> xr.Dataset:
    """Coordinates that any netCDF reader takes; the header has the exact ones."""
    data = data.copy()
    for axis, index in data.indexes.items():
        if index.dtype.kind not in "iuf":
            printable = [str(x).encode(errors="replace").decode().replace("\0", "") for x in index]
            whole = index.inferred_type == "integer"
            data = data.assign_coords(
                {axis: np.array(index, int) if whole else np.array(printable, object)}
            )
    for variable in data.data_vars.values():
        # zlib also adds a checksum, so that a damaged file is not read as a good one.
        variable.encoding = {"zlib": True, "complevel": 1} if variable.size > 1 else {}
    return data


def _corpus_arrays(corpus: Corpus) -> xr.Dataset:
    tags = corpus.all_tags
    arrays = {"label_id": corpus.label_ids, "tag_doc": tags.doc, "tag_id": tags.id}
    if isinstance(corpus.given_words, Tokens):
        arrays |= {"word_doc": corpus.given_words.doc, "word_id": corpus.given_words.id}
    else:
        pairs = corpus.counts.tocoo()
        arrays |= {"word_doc": pairs.row, "word_id": pairs.col, "word_count": pairs.data}
    return xr.Dataset({n: (f"{n.split('_')[0]}_entry", array) for n, array in arrays.items()})


def _corpus_names(corpus: Corpus) -> Header:
    return {
        "vocabulary": list(corpus.vocabulary),
        "tag_vocabulary": list(corpus.tag_vocabulary),
        "classes": list(corpus.classes),
        "ids": encoding.from_column(corpus.ids),
        "metadata": [encoding.from_column(column) for _, column in corpus.metadata.items()],
        "notes": list(corpus.notes),
        "openings": None if corpus.openings is None else corpus.openings.tolist(),
    }


def read(
    path: Path, model_class: Callable[[str], type[M]], tokenizer: Tokenizer | None
) -> tuple[M, Posterior]:
    """The model and the posterior in a file. `model_class` finds a class by its `class_name`."""
    groups = _groups(path)
    header = encoding.loads(groups["header"]["json"].values.tobytes().decode())
    model = model_class(header["model"])(**header["fields"])
    tokenizing = _saved_tokenizing(header["tokenizing"], tokenizer)
    coords = {axis: np.array(names, object) for axis, names in header["names"].items()}
    corpus = None
    if header["corpus"] is not None:
        corpus = _corpus(groups["corpus"], header["corpus"], tokenizing)
        coords["doc"] = np.asarray(corpus.ids)

    def group(name: str) -> xr.Dataset:
        data = groups.get(name, xr.Dataset()).drop_encoding().drop_attrs()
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
        stats=group("sample_stats"),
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


def _groups(path: Path) -> dict[str, xr.Dataset]:
    """The file's groups, in memory, once it is known to be a whole fit of a known format."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    foreign = InputError(f"{path} is not a fit saved by ppl-models; make one with fit.save(path)")
    # Never by name: xarray would answer from an older file of that name that is still open.
    with path.open("rb") as file:
        if not _HDF5_SIGNATURE.startswith(file.read(len(_HDF5_SIGNATURE))):
            raise foreign
        try:
            with h5py.File(file) as root:
                kind, version = root.attrs.get("format"), root.attrs.get("format_version")
            if str(kind) != FORMAT:
                raise foreign
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version}, which is newer than this ppl-models reads "
                    f"({FORMAT_VERSION}); upgrade ppl-models"
                )
            file.seek(0)
            with xr.open_datatree(file, engine="h5netcdf") as tree:
                return {name: node.to_dataset().load() for name, node in tree.children.items()}
        except (OSError, KeyError, RuntimeError, OverflowError) as error:
            message = f"{path} is truncated or damaged; copy or save it again ({error})"
            raise InputError(message) from error


def _saved_tokenizing(saved: Header | None, tokenizer: Tokenizer | None) -> Tokenizing | None:
    if tokenizer is not None and not (saved and saved["custom"]):
        raise InputError("this fit was not made with a tokenizer of your own; leave tokenizer out")
    if tokenizer is not None and not callable(tokenizer):
        raise InputError("tokenizer must be a function from a text to a list of words")
    return None if saved is None else dataclasses.replace(Tokenizing(**saved), tokenizer=tokenizer)


def _corpus(data: xr.Dataset, names: Header, tokenizing: Tokenizing | None) -> Corpus:
    arrays = {name: variable.values for name, variable in data.items()}
    n_docs = len(arrays["label_id"])
    words: Tokens | sparse.csr_matrix = Tokens(arrays["word_doc"], arrays["word_id"])
    if "word_count" in arrays:
        shape = n_docs, len(names["vocabulary"])
        words = sparse.csr_matrix((arrays["word_count"], tuple(words)), shape)
    columns = [encoding.to_column(column) for column in names["metadata"]]
    corpus = Corpus.from_arrays(
        n_docs=n_docs,
        words=words,
        label_ids=arrays["label_id"],
        tags=Tokens(arrays["tag_doc"], arrays["tag_id"]),
        **{name: names[name] for name in ("vocabulary", "tag_vocabulary", "classes")},
        ids=encoding.to_column(names["ids"]),
        metadata=pd.concat(columns, axis=1) if columns else None,
        tokenizing=tokenizing,
    )
    corpus.notes = tuple(names["notes"])
    if openings := names.get("openings"):
        corpus.openings = np.array(openings, object)
    return corpus
