"""Free text: which columns hold it, and which words each cell has."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from optsel.data.limits import MAX_CELL_CHARACTERS, MAX_COLUMN_CHARACTERS, check_limit
from optsel.data.names import is_id_name

MOST_LEVELS = 50  # A category with more gets no term for each level. Only such a one can be text, or dates.
FEWEST_ROWS_WORDED = 5  # A model keeps no word that fewer rows have.
FRAGMENT = " "  # No word holds one.
_FRAGMENTED = 50  # Characters.
_SAMPLED_CELLS, _FIRST_WORDS = 200, 20


class WordCounts(NamedTuple):
    """`has` is texts by `words`."""

    has: sparse.csr_array
    words: pd.Index


def is_free_text(name: str, levels: pd.Index) -> bool:
    """Whether most of a column's many values have three words, or two that vary. "Normal tissue 17" is a label."""
    if len(levels) <= MOST_LEVELS or is_id_name(name):
        return False
    sample = levels[:: 1 + len(levels) // _SAMPLED_CELLS]
    starts = [tuple(word for word in str(text).split(maxsplit=_FIRST_WORDS) if word[:2].isalpha()) for text in sample]
    return bool(np.median(list(map(len, starts))) >= (2 if 2 * len(set(starts)) > len(starts) else 3))


def check_length(name: str, levels: pd.Index) -> None:
    lengths = levels.astype(str).str.len().to_numpy()
    advice = "Shorten the texts, or leave the column out."
    check_limit(lengths.max(initial=0), MAX_CELL_CHARACTERS, f"characters in one cell of {name!r}", advice)
    check_limit(lengths.sum(), MAX_COLUMN_CHARACTERS, f"characters of text in {name!r}", advice)


def count_words(texts: pd.Index) -> WordCounts:
    """With one more row, which is empty, for a gap. A fragment of three letters starts with `FRAGMENT`.

    Fragments tell names and titles apart whose words are too rare to keep. They come from a text's start alone, since
    in a long one they would cost much and add little.
    """
    from sklearn.feature_extraction.text import CountVectorizer

    cells = [*map(str, texts), "", "_"]  # It refuses to find nothing at all.
    words = CountVectorizer(binary=True, dtype=np.float32, token_pattern=r"\w+|[^\w\s]")
    fragments = CountVectorizer(binary=True, dtype=np.float32, analyzer="char_wb", ngram_range=(3, 3))
    has = [words.fit_transform(cells), fragments.fit_transform([cell[:_FRAGMENTED] for cell in cells])]
    names = [*words.get_feature_names_out(), *(FRAGMENT + fragments.get_feature_names_out())]
    return WordCounts(sparse.csr_array(sparse.hstack(has, "csr"))[:-1], pd.Index(names, dtype=object))
