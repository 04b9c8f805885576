"""Fold texts to one spelling, and cut them into words and character 3-grams, in any script."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from marginlearn._base.arrays import Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.data import fold

# Arrow's expressions, which unlike Python's can name a script, and keep marks inside their words.
_LETTER = r"\p{L}\p{M}\p{N}"
_IDEOGRAPH = r"([\p{Han}\p{Hiragana}\p{Katakana}])"
# Letters that Unicode does not decompose, and characters that do not show.
_PLAIN = str.maketrans("øłđħı", "oldhi", "\u00ad\u200b\u200c\u200d\ufeff")
_GRAM_BITS = 20
_GRAM_ROWS = 2**15


def folded(texts: pd.Series) -> pd.Series:
    """Spell texts as words parted by spaces, without case, accents or punctuation.

    A word with a digit stays whole, since codes are punctuated at will. In scripts that have no
    spaces, each ideograph is a word.

    >>> folded(pd.Series(["Café DVD-ROM, KX-TG1032/S v6.0", "東京タワー"])).tolist()
    ['cafe dvd rom kxtg1032s v6', '東 京 タ ワ ー']
    """
    is_ascii = texts.str.isascii()
    if not is_ascii.all():
        texts = texts.where(is_ascii, texts[~is_ascii].map(_without_accents).astype("str"))
    cells = pc.utf8_lower(_as_arrow(texts))
    if not is_ascii.all():
        cells = pc.replace_substring_regex(cells, _IDEOGRAPH, r" \1 ")
    cells = pc.replace_substring_regex(cells, r"(\d)\.0+\b", r"\1")
    parts = pc.utf8_split_whitespace(pc.replace_substring_regex(cells, r"[;|()]|, ", " "))
    encoded = parts.flatten().dictionary_encode()
    words, gap = encoded.dictionary, f"[^{_LETTER}]+"
    whole, split = (pc.replace_substring_regex(words, gap, each) for each in ("", " "))
    words = pc.if_else(pc.match_substring_regex(words, r"\d"), whole, split)
    parts = pa.ListArray.from_arrays(parts.offsets, words.take(encoded.indices))
    cells = pc.binary_join(parts, pa.scalar(" ", pa.large_string()))
    cells = pc.utf8_trim(pc.replace_substring_regex(cells, "  +", " "), " ")
    return pd.Series(pd.array(cells, "str"))


def _without_accents(text: str) -> str:
    text = fold(text).casefold().translate(_PLAIN)
    return unicodedata.normalize("NFC", re.sub(r"\d", lambda digit: str(int(digit[0])), text))


def words_in(texts: pd.Series) -> tuple[Ints, Ints, pd.Series]:
    """Return where each folded text's words start, their numbers in order, and the vocabulary."""
    cells = _as_arrow(texts)
    parts = pc.split_pattern(pc.if_else(pc.equal(cells, ""), None, cells), " ")
    encoded = parts.flatten().dictionary_encode()
    starts = np.append(0, np.cumsum(pc.list_value_length(parts).fill_null(0)))
    return starts, encoded.indices.to_numpy(), pd.Series(pd.array(encoded.dictionary, "str"))


def grams_in(texts: pd.Series) -> csr_array:
    """Mark each text's 3-grams, in columns that their hashes choose."""
    blocks = row_blocks(len(texts), _GRAM_ROWS) or [slice(0, 0)]
    return vstack([_grams_of_block(texts.iloc[block]) for block in blocks], format="csr")


def _grams_of_block(texts: pd.Series) -> csr_array:
    lengths = texts.str.len().to_numpy(np.int64)
    joined = " ".join(["", *texts.tolist(), ""]).encode("utf-32-le")
    points = np.frombuffer(joined, np.uint32).astype(np.uint64)
    keys = (points[:-2] << 42) | (points[1:-1] << 21) | points[2:]
    keys = np.delete(keys, np.cumsum(lengths + 1)[:-1] - 1)  # those that span two texts
    keys = (keys ^ (keys >> 29)) * np.uint64(0x9E3779B97F4A7C15)
    starts = np.append(0, np.cumsum(lengths))
    return incidence(starts, keys >> (64 - _GRAM_BITS), 2**_GRAM_BITS)


def incidence(starts: Ints, columns: Ints, width: int) -> csr_array:
    """Make a matrix with a 1 in each row's columns, however often they are listed."""
    entries = (np.ones(len(columns), np.float32), columns.astype(np.int32), starts.astype(np.int32))
    matrix = csr_array(entries, shape=(len(starts) - 1, width))
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def as_bytes(texts: pd.Series) -> tuple[Ints, np.ndarray]:
    """Return where each text starts, and the UTF-8 bytes of them all."""
    starts = np.append(0, np.cumsum(pc.binary_length(cells := _as_arrow(texts)), dtype=np.int64))
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays([0, len(cells)], cells), pa.scalar("", pa.large_string())
    )
    return starts, np.frombuffer(joined[0].as_buffer(), np.uint8).copy()


def from_bytes(starts: Ints, data: np.ndarray) -> pd.Series:
    """Return the texts that `as_bytes` was given."""
    buffers = (pa.py_buffer(starts.astype(np.int64)), pa.py_buffer(data))
    cells = pa.LargeStringArray.from_buffers(len(starts) - 1, *buffers)
    cells.validate(full=True)
    return pd.Series(pd.array(cells, "str"))


def _as_arrow(texts: pd.Series) -> pa.Array:
    return pa.chunked_array(texts.astype("str"), pa.large_string()).combine_chunks()
