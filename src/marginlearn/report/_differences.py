"""Mark where two texts differ."""

import re
from typing import NamedTuple

from rapidfuzz.distance import Indel

_MOST_CHARACTERS = 400
_MISTYPED = 0.65  # the least similarity
# All but spaces and ASCII's punctuation, so that a script's marks stay with their letters.
_LETTERS = r"[^\s!-/:-@\[-`{-~]+"
_JOINT = re.compile("[./-]")
_WORD = re.compile(f"({_LETTERS}(?:{_JOINT.pattern}{_LETTERS})*)")


class Span(NamedTuple):
    text: str
    differs: bool


def marked(text: str, other: str) -> list[Span]:
    """Cut a text into spans, and mark the words that the other lacks.

    Case, order and punctuation do not count. In a mistyped word, only the odd letters are marked.
    Beside a blank, nothing is.

    >>> [span.text for span in marked("Jon Smith, Leeds", "smith jan") if span.differs]
    ['o', 'Leeds']
    """
    text = text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"
    words = _WORD.findall(other.lower())
    known, spans = {part for each in words for part in [_bare(each), *_JOINT.split(each)]}, []
    for number, part in enumerate(_WORD.split(text)):
        word = part.lower()
        if number % 2 == 0 or not words or _bare(word) in known or {*_JOINT.split(word)} <= known:
            spans.append(Span(part, False))
            continue
        nearest = max(words, key=lambda each: Indel.normalized_similarity(word, each))
        if len(word) != len(part) or Indel.normalized_similarity(word, nearest) < _MISTYPED:
            spans.append(Span(part, True))
            continue
        edits = Indel.opcodes(word, nearest)
        spans += [Span(part[each.src_start : each.src_end], each.tag != "equal") for each in edits]
    return [span for span in spans if span.text]


def _bare(word: str) -> str:
    """Drop the punctuation from a code, but not from a short number, in which it counts."""
    return word if len(word) <= 6 and word[0].isdigit() else _JOINT.sub("", word)
