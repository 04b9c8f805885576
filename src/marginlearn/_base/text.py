"""Bring texts to one spelling, in any script. Stored models and linkers depend on all of this."""

import re
import unicodedata

_TO_ASCII = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
# Marks that writers often leave out. In Japanese, Thai or Hindi a mark makes another word.
_OPTIONAL_MARKS = re.compile(
    r"(?<=[\x00-\u02ff\u0370-\u03ff\u0435])[\u0300-\u036f]+"  # on Latin, Greek and Russian's yo
    r"|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]"  # Hebrew and Arabic vowels
)
# Letters that Unicode does not decompose, Persian forms, and characters that only shape a word.
_PLAIN = str.maketrans(
    "øłđħı\u06cc\u06a9", "oldhi\u064a\u0643", "\u00ad\u0640\u200b\u200c\u200d\ufeff"
)
# Scripts in which spaces are absent or optional, and how many characters serve as a word in each.
_UNSPACED = {
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff": 2,  # Han and Hangul
    "\u3041-\u30ff": 3,  # kana
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff": 4,  # Thai, Lao, Burmese and Khmer
}
_RUN = re.compile("|".join(f"([{each}]+)" for each in _UNSPACED))
ANY_UNSPACED = f"[{''.join(_UNSPACED)}]"


def with_plain_marks(text: str) -> str:
    """Replace typographic quotes and dashes by those of ASCII."""
    return text.translate(_TO_ASCII)


def fold(text: str) -> str:
    """Remove case, accents and typographic forms from a text."""
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", with_plain_marks(text)).lower()
    return _OPTIONAL_MARKS.sub("", plain)


def fold_fully(text: str) -> str:
    """Do what `fold` does, and give variant letters and the digits of all scripts one form."""
    text = fold(text).casefold().translate(_PLAIN)
    return unicodedata.normalize("NFC", re.sub(r"\d", lambda digit: str(int(digit[0])), text))


def cut_unspaced(text: str) -> str:
    """Cut what is written without spaces into overlapping pieces, which stand for its words."""

    def pieces(run: re.Match[str]) -> str:
        size = [*_UNSPACED.values()][(run.lastindex or 0) - 1]
        starts = range(max(1, len(run[0]) - size + 1))
        return f" {' '.join(run[0][start : start + size] for start in starts)} "

    return " ".join(_RUN.sub(pieces, text).split())
