"""Run BERT on ONNX Runtime, straight from the weights that torch would load.

So a model needs no second download, and a stored revision means the same numbers on either.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.data.encoders.pretrained.graph import FLOAT, INT32, Graph

_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Bert:
    """Map padded rows of token ids to a vector for each token."""

    def __init__(self, path: Path, config: dict[str, Any]) -> None:
        weights = _Weights(path)
        # Most of a small model is its table of words. Left in the file, only the rows in use are
        # ever read. But only the Hub's cache, which links to its files, never rewrites one.
        words = weights["embeddings.word_embeddings.weight"]
        self._words = words if path.is_symlink() else words.copy()
        self._places = (
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        self._session = _layers(weights, config, words.shape[1])

    def __call__(self, ids: Ints, lengths: Ints) -> Floats:
        embedded = self._words[ids] + self._places[: ids.shape[1]]
        inputs = {"embedded": embedded, "lengths": lengths.astype(np.int32)}
        return self._session.run(None, inputs)[0]


class _Weights:
    """The arrays of a safetensors file, mapped into memory, under the names of a bare BERT."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
        if start > path.stat().st_size:
            raise OSError(f"its {path.name} is cut short, or damaged")
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        self._path, self._data, self._entries = path, content[start:], {}
        for name, entry in json.loads(content[8:start].tobytes()).items():
            modern = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
            self._entries[modern.removeprefix("bert.")] = entry

    def __getitem__(self, name: str) -> Floats:
        if (entry := self._entries.get(name)) is None or entry["dtype"] not in _TYPES:
            raise OSError(f"its files lack the weights {name}")
        start, stop = entry["data_offsets"]
        if stop > len(self._data):
            raise OSError(f"its {self._path.name} is cut short")
        values = self._data[start:stop].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
        if entry["dtype"] == "BF16":  # the upper half of a float32
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False)


def _layers(weights: _Weights, config: dict[str, Any], width: int) -> Any:
    """Build the session for all that follows the lookup of embeddings."""
    graph, shape = Graph(), ("texts", "tokens", width)
    epsilon = float(config.get("layer_norm_eps", 1e-12))

    def fused(operator: str, *inputs: str | Floats, **attributes: float) -> str:
        return graph.node(f"com.microsoft.{operator}", *inputs, **attributes)

    def product(states: str, name: str) -> str:
        """Apply a linear layer but for its bias, which the next operator adds."""
        return fused("FusedMatMul", states, weights[f"{name}.weight"], transB=1)

    def norm(name: str) -> list[Floats]:
        return [weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]]

    def output(states: str, skipped: str, name: str) -> str:
        projected, bias = product(states, f"{name}.dense"), weights[f"{name}.dense.bias"]
        inputs: list[str | Floats] = [projected, skipped, *norm(name), bias]
        return fused("SkipLayerNormalization", *inputs, epsilon=epsilon)

    embedded = graph.input("embedded", FLOAT, shape)
    lengths = graph.input("lengths", INT32, ["texts"])
    states = graph.node("LayerNormalization", embedded, *norm("embeddings"), epsilon=epsilon)
    for number in range(config.get("num_hidden_layers", 12)):
        layer = f"encoder.layer.{number}"
        roles = [f"{layer}.attention.self.{role}" for role in ("query", "key", "value")]
        attended = fused(
            "MultiHeadAttention",
            *(product(states, role) for role in roles),
            np.concatenate([weights[f"{role}.bias"] for role in roles]),
            lengths,
            num_heads=config.get("num_attention_heads", 12),
        )
        states = output(attended, states, f"{layer}.attention.output")
        dense = f"{layer}.intermediate.dense"
        widened = fused("BiasGelu", product(states, dense), weights[f"{dense}.bias"])
        states = output(widened, states, f"{layer}.output")
    return graph.session(states, shape)
