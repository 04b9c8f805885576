"""Cut a long text into passages, each short enough for an encoder to read whole."""

import re

import numpy as np

from marginlearn._base.text import ANY_UNSPACED

# Stored models depend on these. 180 words are about the 256 tokens that small encoders read.
_WORDS, _LEEWAY = 180, 20
_WORD = re.compile(rf"{ANY_UNSPACED}|(?:(?!{ANY_UNSPACED})\S){{1,40}}")
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f][\"')]*\s*$|\n\s*$")


def passages_of(text: str) -> list[str]:
    """Cut a text into parts of about one length, where possible at the end of a sentence or line.

    >>> [len(each.split()) for each in passages_of("Six words make up this sentence. " * 70)]
    [138, 144, 138]
    """
    if len(text) <= _WORDS or len(starts := [w.start() for w in _WORD.finditer(text)]) <= _WORDS:
        return [text]

    def ends_sentence(word: int) -> bool:
        return _SENTENCE_END.search(text, starts[word - 1], starts[word]) is not None

    cuts = [0]
    for even in np.linspace(0, len(starts), -(-len(starts) // _WORDS) + 1)[1:-1].astype(int):
        near = sorted(range(even - _LEEWAY, even + _LEEWAY + 1), key=lambda at: abs(at - even))
        cuts.append(starts[next(filter(ends_sentence, near), even)])
    return [text[a:b].strip() for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True)]
