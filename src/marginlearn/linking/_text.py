"""Fold texts to one spelling, and cut them into words and character 3-grams, in any script."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from marginlearn._base.arrays import Ints
from marginlearn._base.text import ANY_UNSPACED, cut_unspaced, fold_fully
from marginlearn.compute._threads import row_blocks

# Arrow's expressions, which unlike Python's keep marks inside their words.
_GAP = r"[^\p{L}\p{M}\p{N}\x{2024}\x{2044}\x{ff0b}\x{ff03}]+"
# Punctuation that means something is swapped for look-alikes that `_GAP` spares: 2.5, 1/2, C++, C#.
_MEANINGFUL = [
    (r"(\d)[.,]0{1,2}([^\pL\pN.,]*)$", r"\1\2"),
    (r"(\d),(\d\d?(?:\D|$))", "\\1\u2024\\2"),
    *[(r"(\d)\.(\d)", "\\1\u2024\\2")] * 2,  # twice, since the matches in 1.0.5 overlap
    (r"((?:^|\D)\d\d?)/(\d\d?(?:\D|$))", "\\1\u2044\\2"),
    (r"^(\pL{1,2})\+\+?$", "\\1\uff0b"),
    (r"^(\pL)#$", "\\1\uff03"),
]
_GRAM_BITS = 20
_GRAM_ROWS = 2**15


def folded(texts: pd.Series) -> pd.Series:
    """Spell texts as words parted by spaces, without case, accents or punctuation.

    A word with a digit stays whole, since codes are punctuated at will.

    >>> folded(pd.Series(["Café DVD-ROM, KX-TG1032/S v6.0", "東京 タワー"])).tolist()
    ['cafe dvd rom kxtg1032s v6', '東京タワー']
    """
    is_ascii = texts.str.isascii()
    if not is_ascii.all():
        texts = texts.where(is_ascii, texts[~is_ascii].map(fold_fully).astype("str"))
    cells = pc.utf8_lower(_as_arrow(texts))
    parts = pc.utf8_split_whitespace(pc.replace_substring_regex(cells, r"[;|()]|, ", " "))
    encoded = parts.flatten().dictionary_encode()
    words = encoded.dictionary
    is_punctuated = pc.match_substring_regex(words, "[.,/+#]")
    kept = words.filter(is_punctuated)
    for pattern, replacement in _MEANINGFUL:
        kept = pc.replace_substring_regex(kept, pattern, replacement)
    words = pc.replace_with_mask(words, is_punctuated, kept)
    whole, split = (pc.replace_substring_regex(words, _GAP, each) for each in ("", " "))
    words = pc.if_else(pc.match_substring_regex(words, r"\d"), whole, split)
    parts = pa.ListArray.from_arrays(parts.offsets, words.take(encoded.indices))
    cells = pc.binary_join(parts, pa.scalar(" ", pa.large_string()))
    cells = pc.utf8_trim(pc.replace_substring_regex(cells, "  +", " "), " ")
    for _ in range(0 if is_ascii.all() else 2):
        cells = pc.replace_substring_regex(cells, f"({ANY_UNSPACED}) ({ANY_UNSPACED})", r"\1\2")
    return pd.Series(pd.array(cells, "str"))


def without_spaces(texts: pd.Series, is_code: bool) -> pd.Series:
    """Join the words of folded texts. In a long code, such as a telephone's, no mark counts."""
    if not is_code:
        return texts.str.replace(r"([0-9]) ([0-9])", r"\1_\2", regex=True).str.replace(" ", "")
    texts = texts.str.replace(" ", "")
    return texts.mask(texts.str.len() > 8, texts.str.replace("[\u2024\u2044]", "", regex=True))


def words_in(texts: pd.Series) -> tuple[Ints, Ints, pd.Series]:
    """Return where each folded text's words start, their numbers in order, and the vocabulary."""
    if (is_unspaced := texts.str.contains(ANY_UNSPACED)).any():
        texts = texts.mask(is_unspaced, texts[is_unspaced].map(cut_unspaced).astype("str"))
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
