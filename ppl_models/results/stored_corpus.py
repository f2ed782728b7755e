"""Converting a corpus and its rules of tokenizing to the parts of a saved file, and back.

A corpus is saved in two parts. Its numbers and compressed texts go into a netCDF group (`arrays`),
and all the rest goes into the file's JSON header (`names`). `corpus` puts them together again. The
rules of tokenizing go into the header separately (`rules`, and back with `tokenizing`), because a
fit that is saved without its corpus still needs them.
"""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models.data.corpus import Corpus
from ppl_models.data.packed_texts import PackedTexts
from ppl_models.data.tokenizing import Tokenizer, Tokenizing
from ppl_models.data.tokens import Tokens
from ppl_models.errors import InputError
from ppl_models.results import encoding
from ppl_models.results.archive import Header


def arrays(corpus: Corpus) -> xr.Dataset:
    """A corpus's labels, tags and words as numbers, and its compressed texts.

    Words are saved as they were given: as tokens in their order, or as entries of a count matrix.
    """
    variables = {
        "label_id": ("label_entry", corpus.label_ids),
        "tag_doc": ("tag_entry", corpus.all_tags.doc),
        "tag_id": ("tag_entry", corpus.all_tags.id),
    }
    if isinstance(corpus.given_words, Tokens):
        variables["word_doc"] = "word_entry", corpus.given_words.doc
        variables["word_id"] = "word_entry", corpus.given_words.id
    else:
        entries = corpus.counts.tocoo()
        variables["word_doc"] = "word_entry", entries.row
        variables["word_id"] = "word_entry", entries.col
        variables["word_count"] = "word_entry", entries.data
    if corpus.packed_texts is not None:
        variables |= _text_arrays(corpus.packed_texts.without_other_texts())
    return xr.Dataset(variables)


def _text_arrays(texts: PackedTexts) -> dict[str, tuple[str, np.ndarray]]:
    return {
        "text_blocks": ("text_byte", np.frombuffer(b"".join(texts.blocks), np.uint8)),
        "text_block_size": ("text_block", np.array([len(block) for block in texts.blocks])),
        "text_block_start": ("text_block_edge", texts.block_starts),
        "text_start": ("text_edge", texts.text_starts),
        "text_number": ("label_entry", texts.numbers),
    }


def _packed_texts(data: xr.Dataset, names: Header) -> PackedTexts | None:
    """The saved texts. Older files have only the opening of each, and format 1 not even that."""
    if "text_blocks" not in data:
        return PackedTexts.of(names["openings"]) if names.get("openings") else None
    all_bytes = data["text_blocks"].values
    edges = [0, *np.cumsum(data["text_block_size"].values).tolist()]
    return PackedTexts(
        blocks=tuple(all_bytes[start:end].tobytes() for start, end in itertools.pairwise(edges)),
        block_starts=data["text_block_start"].values,
        text_starts=data["text_start"].values,
        numbers=data["text_number"].values,
    )


def names(corpus: Corpus) -> Header:
    """The parts of a corpus that go into the header: vocabularies, ids, metadata and notes."""
    return {
        "vocabulary": list(corpus.vocabulary),
        "tag_vocabulary": list(corpus.tag_vocabulary),
        "classes": list(corpus.classes),
        "ids": encoding.from_column(corpus.ids),
        "ids_from": corpus.ids_from,
        "metadata": [encoding.from_column(column) for _, column in corpus.metadata.items()],
        "notes": list(corpus.notes),
        "passage_of": corpus.passage_of,
        "word_limits": corpus.word_limits,
    }


def corpus(data: xr.Dataset, names: Header, tokenizing: Tokenizing | None) -> Corpus:
    """Rebuild a corpus from its saved `arrays` and `names`."""
    label_ids = data["label_id"].values
    n_docs = len(label_ids)
    word_docs = data["word_doc"].values
    word_ids = data["word_id"].values
    words: Tokens | sparse.csr_matrix
    if "word_count" in data:
        shape = n_docs, len(names["vocabulary"])
        words = sparse.csr_matrix((data["word_count"].values, (word_docs, word_ids)), shape)
    else:
        words = Tokens(word_docs, word_ids)
    columns = [encoding.to_column(column) for column in names["metadata"]]
    restored = Corpus.from_arrays(
        n_docs=n_docs,
        words=words,
        label_ids=label_ids,
        tags=Tokens(data["tag_doc"].values, data["tag_id"].values),
        vocabulary=names["vocabulary"],
        tag_vocabulary=names["tag_vocabulary"],
        classes=names["classes"],
        ids=encoding.to_column(names["ids"]),
        metadata=pd.concat(columns, axis=1) if columns else None,
        tokenizing=tokenizing,
    )
    # Files of formats 1 and 2 do not say where the ids came from. Ascending whole numbers are then
    # taken for positions, since those stay in their order even in a part of a corpus.
    like_positions = restored.ids.dtype.kind == "i" and restored.ids.is_monotonic_increasing
    restored.ids_from = names.get("ids_from", "position" if like_positions else "index")
    restored.notes = tuple(names["notes"])
    restored.passage_of = names.get("passage_of")
    restored.word_limits = names.get("word_limits", ())
    restored.packed_texts = _packed_texts(data, names)
    return restored


def rules(given: Tokenizing | None) -> Header | None:
    """The rules of tokenizing, for the header. A user's own tokenizer is code, and is left out."""
    if given is None:
        return None
    return vars(given) | {"tokenizer": None}


def tokenizing(saved: Header | None, tokenizer: Tokenizer | None) -> Tokenizing | None:
    """Rebuild the saved `rules`, with the user's own tokenizer if one was passed to `load`."""
    if tokenizer is not None:
        if not saved or not saved["custom"]:
            raise InputError(
                "this fit was not made with a tokenizer of your own; leave tokenizer out"
            )
        if not callable(tokenizer):
            raise InputError("tokenizer must be a function from a text to a list of words")
    if saved is None:
        return None
    return dataclasses.replace(Tokenizing(**saved), tokenizer=tokenizer)
