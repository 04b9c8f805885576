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
# Scripts in which spaces are absent or optional, and how many characters serve as a word in each.
_UNSPACED = {
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff": 2,  # Han and Hangul
    "\u3041-\u30ff": 3,  # kana
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff": 4,  # Thai, Lao, Burmese and Khmer
}
_ANY_UNSPACED = f"[{''.join(_UNSPACED)}]"
_RUN = re.compile("|".join(f"([{each}]+)" for each in _UNSPACED))
# Letters that Unicode does not decompose, Persian forms, and characters that only shape a word.
_PLAIN = str.maketrans(
    "øłđħı\u06cc\u06a9", "oldhi\u064a\u0643", "\u00ad\u0640\u200b\u200c\u200d\ufeff"
)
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
        texts = texts.where(is_ascii, texts[~is_ascii].map(_without_accents).astype("str"))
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
        cells = pc.replace_substring_regex(cells, f"({_ANY_UNSPACED}) ({_ANY_UNSPACED})", r"\1\2")
    return pd.Series(pd.array(cells, "str"))


def without_spaces(texts: pd.Series, is_code: bool) -> pd.Series:
    """Join the words of folded texts. In a long code, such as a telephone's, no mark counts."""
    if not is_code:
        return texts.str.replace(r"([0-9]) ([0-9])", r"\1_\2", regex=True).str.replace(" ", "")
    texts = texts.str.replace(" ", "")
    return texts.mask(texts.str.len() > 8, texts.str.replace("[\u2024\u2044]", "", regex=True))


def _without_accents(text: str) -> str:
    text = fold(text).casefold().translate(_PLAIN)
    return unicodedata.normalize("NFC", re.sub(r"\d", lambda digit: str(int(digit[0])), text))


def words_in(texts: pd.Series) -> tuple[Ints, Ints, pd.Series]:
    """Return where each folded text's words start, their numbers in order, and the vocabulary."""
    if (is_unspaced := texts.str.contains(_ANY_UNSPACED)).any():
        texts = texts.mask(is_unspaced, texts[is_unspaced].map(_cut_up).astype("str"))
    cells = _as_arrow(texts)
    parts = pc.split_pattern(pc.if_else(pc.equal(cells, ""), None, cells), " ")
    encoded = parts.flatten().dictionary_encode()
    starts = np.append(0, np.cumsum(pc.list_value_length(parts).fill_null(0)))
    return starts, encoded.indices.to_numpy(), pd.Series(pd.array(encoded.dictionary, "str"))


def _cut_up(text: str) -> str:
    """Cut what is written without spaces into overlapping pieces, which stand for its words."""

    def pieces(run: re.Match[str]) -> str:
        size = [*_UNSPACED.values()][(run.lastindex or 0) - 1]
        starts = range(max(1, len(run[0]) - size + 1))
        return f" {' '.join(run[0][start : start + size] for start in starts)} "

    return " ".join(_RUN.sub(pieces, text).split())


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
