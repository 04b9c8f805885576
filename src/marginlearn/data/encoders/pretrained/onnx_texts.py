"""Read texts with `tokenizers` and ONNX Runtime, as sentence-transformers would with torch."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import start_workers
from marginlearn.data.encoders.pretrained.bert import Bert
from marginlearn.data.encoders.pretrained.graph import open_session
from marginlearn.data.encoders.pretrained.recipe import Recipe
from marginlearn.data.encoders.pretrained.texts import unit_rows

# A batch this small stays in a core's cache, and leaves work for the other threads.
_BATCH_TOKENS = 384
_MOST_PADDING = 8  # More tokens cost as much as starting another batch.


class OnnxReader:
    """A `texts.Reader` that any number of threads may use at once."""

    def __init__(self, recipe: Recipe, weights: Path) -> None:
        self._recipe = recipe
        self.most_tokens: int | None = recipe.most_tokens
        self._tokenizer = tokenizer = _tokenizer(recipe)
        unknown = recipe.tokenizer.get("unk_token") or getattr(tokenizer.model, "unk_token", "")
        unknown = unknown["content"] if isinstance(unknown, dict) else unknown
        self.unknown_id: int | None = tokenizer.token_to_id(unknown or "<unk>")
        framed = tokenizer.encode("a")
        inside = [at for at, text in enumerate(framed.sequence_ids) if text is not None]
        self._opening, self._closing = framed.ids[: inside[0]], framed.ids[inside[-1] + 1 :]
        self._network: Callable[[Ints, Ints], Floats] = (
            _Exported(weights) if weights.suffix == ".onnx" else Bert(weights, recipe.config)
        )

    def n_framing(self, prompt: str) -> int:
        return len(self._tokenizer.encode(prompt))

    def tokens(self, text: str) -> tuple[list[int], Any]:
        # Its methods for batches would start threads of their own.
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        return encoding.ids, encoding

    def vectors(self, texts: list[str], prompt: str | None) -> Floats:
        prompt = self._recipe.default_prompt if prompt is None else prompt
        room = self._recipe.most_tokens - len(self._opening) - len(self._closing)
        rows = [self._opening + self.tokens(prompt + t)[0][:room] + self._closing for t in texts]
        order = sorted(range(len(rows)), key=lambda at: -len(rows[at]))
        with start_workers(None) as workers:
            pooled = workers.map(self._pooled, _batches([rows[at] for at in order]))
        return unit_rows(np.concatenate(pooled))[np.argsort(order)]

    def _pooled(self, rows: list[list[int]]) -> Floats:
        """Return a vector for each row of token ids, of which the first is the longest."""
        lengths, padding = np.array([*map(len, rows)]), self._recipe.config.get("pad_token_id") or 0
        width = max(1, len(rows[0]))
        ids = np.array([row + [padding] * (width - len(row)) for row in rows], np.int64)
        states = self._network(ids, lengths)
        if self._recipe.pooling == "cls":
            return states[:, 0]
        # The sum points where the mean does.
        return np.array([each[:n].sum(axis=0) for each, n in zip(states, lengths, strict=True)])


class _Exported:
    """Map padded rows of token ids to a vector for each token, by a model's own ONNX file."""

    def __init__(self, path: Path) -> None:
        self._session = session = open_session(path)
        self._types = {
            each.name: np.int32 if each.type == "tensor(int32)" else np.int64
            for each in session.get_inputs()
        }
        outputs = [each.name for each in session.get_outputs() if len(each.shape) == 3]
        if not outputs or self._types.keys() - {"token_type_ids"} != {
            "input_ids",
            "attention_mask",
        }:
            raise OSError("its ONNX file does not map token ids and a mask to the tokens' vectors")
        self._output = outputs[0]

    def __call__(self, ids: Ints, lengths: Ints) -> Floats:
        mask = np.arange(ids.shape[1]) < lengths[:, None]
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        inputs = {name: known[name].astype(dtype) for name, dtype in self._types.items()}
        return self._session.run([self._output], inputs)[0].astype(np.float32, copy=False)


def _batches(rows: list[list[int]]) -> Iterator[list[list[int]]]:
    """Group rows, which come longest first, so that little of a batch is padding."""
    batch: list[list[int]] = []
    for row in rows:
        width = len(batch[0]) if batch else 0
        if width - len(row) > _MOST_PADDING or width * (len(batch) + 1) > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(row)
    yield batch


def _tokenizer(recipe: Recipe) -> Any:
    from tokenizers import Tokenizer, normalizers, pre_tokenizers

    tokenizer = Tokenizer.from_file(str(recipe.folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = bool(recipe.tokenizer.get("split_special_tokens"))
    if recipe.tokenizer_class == "BertTokenizer":  # Its settings overrule the file's.
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=recipe.tokenizer.get("tokenize_chinese_chars", True),
            strip_accents=recipe.tokenizer.get("strip_accents"),
            lowercase=recipe.tokenizer.get("do_lower_case", True),
        )
    if recipe.lowers_case:
        later = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *later])
    return tokenizer
