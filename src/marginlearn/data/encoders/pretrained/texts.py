"""Encode texts with a sentence-transformers model. A long text is the mean of its pieces."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats

# Each vector is followed by these numbers, so that a cached text gives the same warnings.
N_NOTES = 2
CUT_AT, UNKNOWN_SHARE = -2, -1  # the tokens read, or 0 if all were; the share of unknown tokens

_MOST_PIECES = 32
_SLACK = 2  # A piece on its own may come to a token more than it did within the text.
_E5 = r"(?i)(.*[/\\])?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?"


def own_prompts(name: str, folder: Path) -> tuple[str, str | None]:
    """Return a model's prompt for stored texts, and that for queries if it has one."""
    path = folder / "config_sentence_transformers.json"
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    prompts = {key: text for key, text in (config.get("prompts") or {}).items() if text}
    if not prompts and re.fullmatch(_E5, name):
        # E5 declares none. Its authors advise this one wherever like is compared with like.
        return "query: ", "query: "
    keys = ["document", "passage", "corpus", config.get("default_prompt_name")]
    return next((prompts[key] for key in keys if key in prompts), ""), prompts.get("query")


class TextNetwork:
    def __init__(self, folder: Path, device: Any, version: int) -> None:
        from sentence_transformers import SentenceTransformer

        self._network = SentenceTransformer(
            str(folder), device=str(device), local_files_only=True, trust_remote_code=False
        ).float()
        self._network.encode(["a first text, to show that it reads any"], show_progress_bar=False)
        tokenizer = getattr(self._network, "tokenizer", None)
        self._tokenizer: Any = tokenizer if callable(tokenizer) else None
        if callable(tokenizer) and len(tokenizer) <= len(tokenizer.all_special_ids):
            raise OSError("its tokenizer has no vocabulary")
        # Only a fast tokenizer tells where in the text each token lies.
        self._splits = version > 1 and getattr(tokenizer, "is_fast", False)

    def encode(self, texts: list[str], prompt: str | None) -> Floats:
        """Return each text's unit vector, followed by its notes."""
        pieces, weights, notes = zip(*self._pieces(texts, prompt or ""), strict=True)
        vectors = self._network.encode(
            [piece for each in pieces for piece in each],
            prompt=prompt,
            batch_size=64,
            normalize_embeddings=True,
            show_progress_bar=False,
        )
        if len(vectors) > len(texts):
            from sklearn.preprocessing import normalize  # Reading a table should not wait for it.

            starts = np.cumsum([0, *map(len, pieces[:-1])])
            vectors = normalize(np.add.reduceat(vectors * np.concatenate(weights)[:, None], starts))
        return np.hstack([vectors, notes], dtype=np.float32)

    def _pieces(
        self, texts: list[str], prompt: str
    ) -> list[tuple[list[str], list[int], tuple[int, float]]]:
        """Return each text's pieces, their numbers of tokens, and its notes."""
        tokenizer, most = self._tokenizer, self._network.max_seq_length
        if tokenizer is None or not most:
            return [([text], [1], (0, 0)) for text in texts]
        room = max(2 * _SLACK, most - len(tokenizer(prompt)["input_ids"]))
        found = []
        for text in texts:  # One at a time, since the tokens of long texts take much memory.
            tokens = tokenizer(text, add_special_tokens=False, verbose=False)
            ids = tokens["input_ids"]
            unknown = ids.count(tokenizer.unk_token_id) / max(1, len(ids))
            if len(ids) <= room or not self._splits:
                found.append(([text], [1], (most if len(ids) > room else 0, unknown)))
                continue
            cuts = _cuts(tokens.word_ids(), room - _SLACK)
            ends = [tokens.token_to_chars(c).start if c < len(ids) else len(text) for c in cuts[1:]]
            pieces = [text[a:b].strip() for a, b in zip([0, *ends], ends, strict=False)]
            cut_at = _MOST_PIECES * (room - _SLACK) if cuts[-1] < len(ids) else 0
            found.append((pieces, np.diff(cuts).tolist(), (cut_at, unknown)))
        return found


def _cuts(words: list[int], room: int) -> list[int]:
    """Return the tokens at which pieces start and end, between two words where possible."""
    cuts, end = [0], min(len(words), _MOST_PIECES * room)
    while (last := cuts[-1] + room) < end:
        between = (at for at in range(last, last - room // 4, -1) if words[at] != words[at - 1])
        cuts.append(next(between, last))
    return [*cuts, end]
