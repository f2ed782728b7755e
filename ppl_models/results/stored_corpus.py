"""A corpus and its tokenizing, as a saved file holds them."""

import dataclasses

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models.data.corpus import Corpus
from ppl_models.data.tokenizing import Tokenizer, Tokenizing
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError
from ppl_models.results import encoding
from ppl_models.results.archive import Header


def arrays(corpus: Corpus) -> xr.Dataset:
    tags = corpus.all_tags
    arrays = {"label_id": corpus.label_ids, "tag_doc": tags.doc, "tag_id": tags.id}
    if isinstance(corpus.given_words, Tokens):
        arrays |= {"word_doc": corpus.given_words.doc, "word_id": corpus.given_words.id}
    else:
        pairs = corpus.counts.tocoo()
        arrays |= {"word_doc": pairs.row, "word_id": pairs.col, "word_count": pairs.data}
    return xr.Dataset({n: (f"{n.split('_')[0]}_entry", array) for n, array in arrays.items()})


def names(corpus: Corpus) -> Header:
    return {
        "vocabulary": list(corpus.vocabulary),
        "tag_vocabulary": list(corpus.tag_vocabulary),
        "classes": list(corpus.classes),
        "ids": encoding.from_column(corpus.ids),
        "ids_from": corpus.ids_from,
        "metadata": [encoding.from_column(column) for _, column in corpus.metadata.items()],
        "notes": list(corpus.notes),
        "openings": None if corpus.openings is None else corpus.openings.tolist(),
    }


def rules(given: Tokenizing | None) -> Header | None:
    return None if given is None else vars(given) | {"tokenizer": None}


def tokenizing(saved: Header | None, tokenizer: Tokenizer | None) -> Tokenizing | None:
    if tokenizer is not None and not (saved and saved["custom"]):
        raise InputError("this fit was not made with a tokenizer of your own; leave tokenizer out")
    if tokenizer is not None and not callable(tokenizer):
        raise InputError("tokenizer must be a function from a text to a list of words")
    return None if saved is None else dataclasses.replace(Tokenizing(**saved), tokenizer=tokenizer)


def corpus(data: xr.Dataset, names: Header, tokenizing: Tokenizing | None) -> Corpus:
    arrays = {name: variable.values for name, variable in data.items()}
    n_docs = len(arrays["label_id"])
    words: Tokens | sparse.csr_matrix = Tokens(arrays["word_doc"], arrays["word_id"])
    if "word_count" in arrays:
        shape = n_docs, len(names["vocabulary"])
        words = sparse.csr_matrix((arrays["word_count"], tuple(words)), shape)
    columns = [encoding.to_column(column) for column in names["metadata"]]
    found = Corpus.from_arrays(
        n_docs=n_docs,
        words=words,
        label_ids=arrays["label_id"],
        tags=Tokens(arrays["tag_doc"], arrays["tag_id"]),
        **{name: names[name] for name in ("vocabulary", "tag_vocabulary", "classes")},
        ids=encoding.to_column(names["ids"]),
        metadata=pd.concat(columns, axis=1) if columns else None,
        tokenizing=tokenizing,
    )
    # Formats 1 and 2 do not say. Positions stay in their order, also in a part of a corpus.
    like_positions = found.ids.dtype.kind == "i" and found.ids.is_monotonic_increasing
    found.ids_from = names.get("ids_from", "position" if like_positions else "index")
    found.notes = tuple(names["notes"])
    if openings := names.get("openings"):
        found.openings = np.array(openings, object)
    return found
