"""Encode texts with a sentence-transformers model. A long text is the mean of its pieces."""

import re
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.data.encoders.pretrained.recipe import read_settings

# Each vector is followed by these numbers, so that a cached text gives the same warnings.
N_NOTES = 2
CUT_AT, UNKNOWN_SHARE = -2, -1  # the tokens read, or 0 if all were; the share of unknown tokens

_MOST_PIECES = 32
_SLACK = 2  # A piece on its own may come to a token more than it did within the text.
_E5 = r"(?i)(.*[/\\])?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?"


def own_prompts(name: str, folder: Path) -> tuple[str, str | None]:
    """Return a model's prompt for stored texts, and that for queries if it has one."""
    config = read_settings(folder / "config_sentence_transformers.json")
    prompts = {key: text for key, text in (config.get("prompts") or {}).items() if text}
    if not prompts and re.fullmatch(_E5, name):
        # E5 declares none. Its authors advise this one wherever like is compared with like.
        return "query: ", "query: "
    keys = ["document", "passage", "corpus", config.get("default_prompt_name")]
    return next((prompts[key] for key in keys if key in prompts), ""), prompts.get("query")


class Reader(Protocol):
    """A tokenizer and its network, on one runtime."""

    most_tokens: int | None  # in one pass; None if there is no limit, or no tokenizer to count by
    unknown_id: int | None

    def n_framing(self, prompt: str) -> int:
        """Count the tokens that the prompt and the special tokens add to a text."""

    def tokens(self, text: str) -> tuple[list[int], Any]:
        """Return a text's token ids, and their ``tokenizers.Encoding`` if there is one."""

    def vectors(self, texts: list[str], prompt: str | None) -> Floats:
        """Return a unit vector for each text, from as many of its tokens as fit."""


class TorchReader:
    """A `Reader` for any model that sentence-transformers loads."""

    def __init__(self, folder: Path, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        self._network = SentenceTransformer(
            str(folder), device=device, local_files_only=True, trust_remote_code=False
        ).float()
        self._tokenizer: Any = getattr(self._network, "tokenizer", None)
        self.most_tokens: int | None = None
        self.unknown_id: int | None = None
        if callable(tokenizer := self._tokenizer):
            if len(tokenizer) <= len(tokenizer.all_special_ids):
                raise OSError("its tokenizer has no vocabulary")
            self.most_tokens, self.unknown_id = self._network.max_seq_length, tokenizer.unk_token_id

    def n_framing(self, prompt: str) -> int:
        return len(self._tokenizer(prompt)["input_ids"])

    def tokens(self, text: str) -> tuple[list[int], Any]:
        found = self._tokenizer(text, add_special_tokens=False, verbose=False)
        return found["input_ids"], found.encodings[0] if found.encodings else None

    def vectors(self, texts: list[str], prompt: str | None) -> Floats:
        return self._network.encode(
            texts, prompt=prompt, batch_size=64, normalize_embeddings=True, show_progress_bar=False
        )


class TextNetwork:
    def __init__(self, reader: Reader, version: int) -> None:
        reader.vectors(["a first text, to show that it reads any"], None)
        self._reader, self._version = reader, version

    def encode(self, texts: list[str], prompt: str | None) -> Floats:
        """Return each text's unit vector, followed by its notes."""
        pieces, weights, notes = zip(*self._pieces(texts, prompt or ""), strict=True)
        vectors = self._reader.vectors([piece for each in pieces for piece in each], prompt)
        if len(vectors) > len(texts):
            starts = np.cumsum([0, *map(len, pieces[:-1])])
            vectors = unit_rows(np.add.reduceat(vectors * np.concatenate(weights)[:, None], starts))
        return np.hstack([vectors, notes], dtype=np.float32)

    def _pieces(
        self, texts: list[str], prompt: str
    ) -> list[tuple[list[str], list[int], tuple[int, float]]]:
        """Return each text's pieces, their numbers of tokens, and its notes."""
        reader = self._reader
        if not (most := reader.most_tokens):
            return [([text], [1], (0, 0)) for text in texts]
        room = max(2 * _SLACK, most - reader.n_framing(prompt))
        found = []
        for text in texts:  # One at a time, since the tokens of long texts take much memory.
            ids, places = reader.tokens(text)
            unknown = ids.count(reader.unknown_id) / max(1, len(ids))  # type: ignore[arg-type]
            # Only a fast tokenizer tells where in the text each token lies.
            if len(ids) <= room or self._version == 1 or places is None:
                found.append(([text], [1], (most if len(ids) > room else 0, unknown)))
                continue
            cuts = _cuts(places.word_ids, room - _SLACK)
            ends = [places.token_to_chars(c)[0] if c < len(ids) else len(text) for c in cuts[1:]]
            pieces = [text[a:b].strip() for a, b in zip([0, *ends], ends, strict=False)]
            cut_at = _MOST_PIECES * (room - _SLACK) if cuts[-1] < len(ids) else 0
            found.append((pieces, np.diff(cuts).tolist(), (cut_at, unknown)))
        return found


def unit_rows(vectors: Floats) -> Floats:
    """Scale each row to length 1, but leave a row of zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _cuts(words: list[int], room: int) -> list[int]:
    """Return the tokens at which pieces start and end, between two words where possible."""
    cuts, end = [0], min(len(words), _MOST_PIECES * room)
    while (last := cuts[-1] + room) < end:
        between = (at for at in range(last, last - room // 4, -1) if words[at] != words[at - 1])
        cuts.append(next(between, last))
    return [*cuts, end]
