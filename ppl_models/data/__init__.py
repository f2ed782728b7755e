"""From texts, tokens, counts and files to a `Corpus`.

A file is read in three steps:

1. `tables` reads it as a table whose cells are as they were typed. It uses `decoding`, then a
   parser for the format (`delimited`, `json_files`, `workbooks`, `parquet_files`, `count_files`
   or `folders`), and `headers`.
2. `reading` finds the columns of texts, labels, tags and ids, and `cells` interprets them.
   `metadata` takes the other columns.
3. `corpus` builds the corpus. `texts` and `tokenizing` turn texts into the arrays of `tokens`,
   `labels` cleans the labels and tags, and `pruning` drops rare and very common words.
   `passages` splits long texts at the ends that `sentences` finds, `stemming` merges the forms of
   a word, and `packed_texts` keeps the texts for results to quote. `cleaning` removes what no
   author wrote, and `stray_words` and `languages` warn when an option is called for.

When a column of the metadata is used, `columns` gives it a type, by `column_types` and `dates`.

After a fit, `matching` puts new documents in terms of the vocabulary that was fitted, and
`keywords` finds a user's keyword in a vocabulary. `keyword_files` reads the command's keywords.
"""

from ppl_models.data.corpus import Corpus
from ppl_models.data.reading import read_corpus
from ppl_models.data.tokens import Tokens

__all__ = ["Corpus", "Tokens", "read_corpus"]
