"""Mark where two texts differ."""

import re
from typing import NamedTuple

from rapidfuzz.distance import Indel

_MOST_CHARACTERS = 400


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
    others, spans = dict.fromkeys(_parts(other.lower())[1::2]), []
    for number, part in enumerate(_parts(text)):
        word = part.lower()
        if number % 2 == 0 or word in others or not others:
            spans.append(Span(part, False))
            continue
        nearest = max(others, key=lambda each: Indel.normalized_similarity(word, each))
        if len(word) != len(part) or Indel.normalized_similarity(word, nearest) < 0.65:
            spans.append(Span(part, True))
            continue
        edits = Indel.opcodes(word, nearest)
        spans += [Span(part[each.src_start : each.src_end], each.tag != "equal") for each in edits]
    return [span for span in spans if span.text]


def _parts(text: str) -> list[str]:
    """Split a text into gaps and words, in turn. A script's marks stay with their letters."""
    return re.split(r"([^\s!-/:-@\[-`{-~]+)", text)
