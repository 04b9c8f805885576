"""Turn items into vectors: a table's plain features, and a block for each text, image or vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.errors import InputError, option
from marginlearn.data.columns.images import Picture, pixel_vectors
from marginlearn.data.encoders.pretrained import Pretrained
from marginlearn.data.encoders.table import TableEncoder
from marginlearn.data.encoders.tfidf import Tfidf

DEFAULTS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "facebook/dinov2-small"}
_PREVIEW_LETTERS = 240
_SPREAD_SAMPLE = 2000


class Block(Protocol):
    @property
    def name(self) -> str: ...
    def fit(self, cells: list[Any]) -> "Block": ...
    def transform(self, cells: list[Any]) -> Floats: ...


@dataclass(frozen=True)
class Pixels:
    name: ClassVar[str] = "pixels"

    def fit(self, cells: list[Picture]) -> Self:
        return self

    def transform(self, cells: list[Picture]) -> Floats:
        return pixel_vectors(cells)


@dataclass(frozen=True)
class ReadyMade:
    name: ClassVar[str] = "vectors"

    def fit(self, cells: list[Floats]) -> Self:
        return self

    def transform(self, cells: list[Floats]) -> Floats:
        vectors = np.array(cells)
        return vectors if vectors.dtype == np.float32 else vectors.astype(np.float64)


_PLAIN: dict[str, tuple[str, Block]] = {"pixels": ("image", Pixels()), "tfidf": ("text", Tfidf())}


def choose_blocks(features: Mapping[str, str], encoder: Any) -> dict[str, Block]:
    """Give each column its encoder. ``encoder`` is a name, or as "text=NAME,image=NAME"."""
    kinds = [kind for kind in DEFAULTS if kind in features.values()]
    names = {kind: DEFAULTS[kind] for kind in kinds}
    text = "" if encoder is None else str(encoder).strip()
    for part in [text] if text and Path(text).is_dir() else filter(None, text.split(",")):
        kind, _, name = part.strip().partition("=")
        if kind not in DEFAULTS or not name:
            name = part.strip()
            kind = _PLAIN[name.lower()][0] if name.lower() in _PLAIN else " and ".join(kinds)
        if kind not in kinds or _PLAIN.get(name.lower(), [kind])[0] != kind:
            raise InputError(
                f"{option('encoder', part)} fits no one kind of column here; name the columns with "
                f"{option('text')} or {option('image')}, and for both kinds pass "
                f"{option('encoder', 'text=NAME,image=NAME')}."
            )
        names[kind] = name
    blocks: dict[str, Block] = {"vector": ReadyMade()}
    for kind, name in names.items():
        is_plain = name.lower() in _PLAIN
        blocks[kind] = _PLAIN[name.lower()][1] if is_plain else Pretrained.find(kind, name)
    return {name: blocks[kind] for name, kind in features.items() if kind in blocks}


@dataclass(frozen=True)
class Encoder:
    """Turns items into vectors, in which the plain features come first.

    A block alone keeps its scale. Beside others, each gets the variance of all plain features
    together, so that neither a wide table nor a long vector drowns the rest.
    """

    table: TableEncoder
    blocks: dict[str, Block]
    widths: dict[str, int]
    weights: dict[str, float]

    @classmethod
    def fit(cls, items: pd.DataFrame, blocks: Mapping[str, Block], *, standardize: bool) -> Self:
        table = TableEncoder.fit(items.drop(columns=list(blocks)), standardize=standardize)
        fitted = {name: block.fit(items[name].tolist()) for name, block in blocks.items()}
        is_mixed = len(blocks) + bool(table.width) > 1
        sample = items.iloc[:: 1 + len(items) // _SPREAD_SAMPLE] if is_mixed else items.iloc[:1]
        wanted = max(1, table.transform(sample).var(axis=0).sum())
        widths, weights = {}, {}
        for name, block in fitted.items():
            vectors = block.transform(sample[name].tolist()).astype(np.float64)
            variance, widths[name] = vectors.var(axis=0).sum(), vectors.shape[1]
            weights[name] = float(np.sqrt(wanted / variance)) if np.ptp(vectors, 0).any() else 1.0
        return cls(table, fitted, widths, weights)

    @property
    def width(self) -> int:
        return self.table.width + sum(self.widths.values())

    @property
    def is_ready_made(self) -> bool:
        """Whether the items are vectors and nothing else, as an array or as one column."""
        if self.blocks:
            return not self.table.width and [*map(type, self.blocks.values())] == [ReadyMade]
        return not self.table.is_centred

    def spans(self) -> dict[str, slice]:
        """Return where each feature lies in a vector."""
        sizes = dict.fromkeys(self.table.numeric, 1)
        sizes |= {name: len(values) for name, values in self.table.categories.items()} | self.widths
        stops = np.cumsum(list(sizes.values())).tolist()
        return {
            name: slice(stop - sizes[name], stop) for name, stop in zip(sizes, stops, strict=True)
        }

    def transform(self, items: pd.DataFrame) -> Floats:
        """Encode items, in float32 if they come so, which halves a stored gallery."""
        parts = [self.table.transform(items)] if self.table.width else []
        for name, block in self.blocks.items():
            parts.append(block.transform(items[name].tolist()) * self.weights[name])
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def previews(features: Mapping[str, str], items: pd.DataFrame) -> dict[str, Labels]:
    """Return what the report shows of each item: its ``text``'s start, and a small ``image``."""
    shown = {}
    if texts := [items[name] for name, kind in features.items() if kind == "text"]:
        joined = texts[0].str.cat(texts[1:], sep=" · ") if texts[1:] else texts[0]
        cut = joined.where(
            joined.str.len() <= _PREVIEW_LETTERS, joined.str[:_PREVIEW_LETTERS] + "…"
        )
        shown["text"] = cut.to_numpy(object)
    if images := [items[name] for name, kind in features.items() if kind == "image"]:
        shown["image"] = np.array([each.thumbnail for each in images[0]], dtype=object)
    return shown
