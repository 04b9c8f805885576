"""Turn items into vectors: a table's plain features, and a block for each text, image or vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.errors import InputError, option, option_name, quoted
from marginlearn.data.encoders.collisions import warn_if_alike
from marginlearn.data.encoders.documents import all_passages, as_document, mean_of_passages
from marginlearn.data.encoders.pixels import Pixels
from marginlearn.data.encoders.pretrained import Pretrained
from marginlearn.data.encoders.sparse import Sparse
from marginlearn.data.encoders.table import TableEncoder
from marginlearn.data.encoders.tfidf import Tfidf

DEFAULTS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "facebook/dinov2-small"}
_PREVIEW_LETTERS = 240
_SPREAD_SAMPLE = 2000
_TFIDF_WEIGHT = 0.7  # Stored models depend on it.


class Block(Protocol):
    """An encoder of one column. It is given one cell or more, and none that is blank."""

    @property
    def name(self) -> str: ...
    def fit(self, cells: list[Any]) -> "Block": ...
    def transform(self, cells: list[Any]) -> Floats: ...


@dataclass(frozen=True)
class ReadyMade:
    name: ClassVar[str] = "vectors"

    def fit(self, cells: list[Floats]) -> Self:
        return self

    def transform(self, cells: list[Floats]) -> Floats:
        vectors = np.array(cells)
        return vectors if vectors.dtype == np.float32 else vectors.astype(np.float64)


_PLAIN: dict[str, tuple[str, Block]] = {"pixels": ("image", Pixels()), "tfidf": ("text", Tfidf())}


def choose_blocks(
    features: Mapping[str, str],
    encoder: Any,
    prompt: str | None = None,
    query_prompt: str | None = None,
) -> dict[str, Block]:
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
    for keyword, given in {"prompt": prompt, "query_prompt": query_prompt}.items():
        if given is not None and not isinstance(given, str):
            raise InputError(f"{option_name(keyword)} must be a text, such as 'query: '.")
        if given is not None and names.get("text", "tfidf").lower() in _PLAIN:
            raise InputError(
                f"{option_name(keyword)} is for a pretrained text encoder, and none is used here; "
                "leave it out."
            )
    blocks: dict[str, Block] = {"vector": ReadyMade(), "sparse": Sparse()}
    for kind, name in names.items():
        plain = _PLAIN.get(name.lower())
        blocks[kind] = plain[1] if plain else Pretrained.find(kind, name, prompt, query_prompt)
    return {name: blocks[kind] for name, kind in features.items() if kind in blocks}


@dataclass(frozen=True)
class Encoder:
    """Turns items into vectors, in which the plain features come first.

    A block alone keeps its scale. Beside others, each gets the variance of all plain features
    together, so that neither a wide table nor a long vector drowns the rest.

    A blank never reaches its block, and becomes the mean vector. If training had blanks there, a
    missing indicator follows, and puts a blank as far from an item as two items typically are.

    The columns of a ``document`` are joined into one text, whose block has the first one's name.
    A ``spelled`` text gets TF-IDF after its pretrained vector, in which single words would be lost.
    """

    table: TableEncoder
    blocks: dict[str, Block]
    widths: dict[str, int]  # without the indicator
    weights: dict[str, float]
    means: dict[str, Floats]  # An older model has none, and takes the origin.
    indicators: dict[str, float]  # the value that marks a blank, for the blocks that have one
    document: list[str] = field(default_factory=list)
    spelled: dict[str, Tfidf] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        items: pd.DataFrame,
        blocks: Mapping[str, Block],
        *,
        standardize: bool,
        document: Sequence[str] = (),
        spelled: Sequence[str] = (),
    ) -> Self:
        table = TableEncoder.fit(items.drop(columns=list(blocks)), standardize=standardize)
        blocks = {name: block for name, block in blocks.items() if name not in document[1:]}
        items = _with_document(items, document)
        if isinstance(sparse := blocks.get(name := items.columns[0]), Sparse):
            sparse = sparse.fit(items[name])
            return cls(table, {name: sparse}, {name: len(sparse.indices)}, {name: 1.0}, {}, {})
        is_mixed = len(blocks) + bool(table.width) > 1
        sample = items.iloc[:: 1 + len(items) // _SPREAD_SAMPLE] if is_mixed else items.iloc[:1]
        wanted = max(1, table.transform(sample).var(axis=0).sum())
        fitted, widths, weights, means, indicators = dict(blocks), {}, {}, {}, {}
        tfidfs: dict[str, Tfidf] = {}
        for name, block in blocks.items():
            vectors: Floats = np.empty((1, 0))
            if cells := _filled(items[name]):
                fitted[name] = block.fit(all_passages(cells) if name in document else cells)
                if name in spelled and isinstance(block, Pretrained):
                    tfidfs[name] = Tfidf().fit(cells)
                some = cells[:: 1 + len(cells) // _SPREAD_SAMPLE]
                vectors = _encode(fitted[name], some, name in document, tfidfs.get(name))
            vectors, dtype = vectors.astype(np.float64), vectors.dtype
            variance = vectors.var(axis=0).sum() if np.ptp(vectors, 0).any() else 0
            widths[name], means[name] = vectors.shape[1], vectors.mean(axis=0).astype(dtype)
            weights[name] = float(np.sqrt(wanted / variance)) if is_mixed and variance else 1.0
            if len(cells) < len(items):
                indicators[name] = float(np.sqrt(variance)) or 1.0
        return cls(table, fitted, widths, weights, means, indicators, [*document], tfidfs)

    @property
    def width(self) -> int:
        return self.table.width + sum(self.widths.values()) + len(self.indicators)

    @property
    def is_sparse(self) -> bool:
        """Whether the vectors are a sparse matrix, which no other feature stands beside."""
        return any(isinstance(block, Sparse) for block in self.blocks.values())

    @property
    def is_ready_made(self) -> bool:
        """Whether the items are vectors and nothing else, as an array or as one column."""
        if self.blocks:
            return not self.table.width and [*map(type, self.blocks.values())] == [ReadyMade]
        return not self.table.is_centred

    @property
    def reads_only_document(self) -> bool:
        return bool(self.document) and len(self.blocks) == 1 and not self.table.width

    def is_document(self, items: pd.DataFrame) -> bool:
        """Say whether these items have columns of the document, and no others."""
        return set(items.columns) <= set(self.document)

    def documents(self, items: pd.DataFrame) -> list[str]:
        return _documents(items, self.document)

    def encode_documents(self, texts: list[str], are_passages: bool = False) -> Floats:
        """Return unit vectors, which no weight scales. A blank points away from all the others."""
        name, filled = self.document[0], [*filter(None, texts)]
        away = -self.means[name] / (np.linalg.norm(self.means[name]) or 1)
        vectors = np.tile(away, (len(texts), 1))
        if filled:
            vectors[[*map(bool, texts)]] = _encode(self.blocks[name], filled, not are_passages)
        return vectors

    def spans(self) -> dict[str, slice]:
        """Return where each feature lies in a vector."""
        sizes = self.table.widths | {
            name: width + (name in self.indicators) for name, width in self.widths.items()
        }
        sizes |= dict.fromkeys(self.document[1:], 0)
        stops = np.cumsum(list(sizes.values())).tolist()
        return {
            name: slice(stop - sizes[name], stop) for name, stop in zip(sizes, stops, strict=True)
        }

    def for_queries(self) -> Self:
        """Return the encoder of what is searched for, whose texts get the query prompt."""
        prompted = {
            name: replace(block, prompt=block.query_prompt)
            for name, block in self.blocks.items()
            if isinstance(block, Pretrained)
        }
        return replace(self, blocks=self.blocks | prompted)

    def transform(self, items: pd.DataFrame) -> Floats:
        """Encode items, in float32 if they come so, which halves a stored gallery."""
        items = _with_document(items, self.document)
        parts = [self.table.transform(items)] if self.table.width else []
        parts += [self._block_vectors(name, items[name]) for name in self.blocks]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def blank_rows(self, items: pd.DataFrame) -> Ints:
        """Find the items in which every feature is missing."""
        items = _with_document(items, self.document)
        rows = self.table.blank_rows(items)
        for name in self.blocks:
            rows = rows[:0] if self.is_sparse else rows[_are_blank(items[name].iloc[rows])]
        return rows

    def check(self, items: pd.DataFrame) -> None:
        """Refuse a block with no items, and warn of one that cannot tell its items apart."""
        items = _with_document(items, self.document)
        for name, block in self.blocks.items():
            if not self.widths[name]:
                raise InputError(
                    f"Column {quoted(name)} is empty in every row; fill it in, or pass it to "
                    f"{option_name('ignore')} instead."
                )
            if not isinstance(block, ReadyMade | Sparse):
                cells = _filled(items[name])
                cells = all_passages(cells) if name in self.document else cells
                # The warning about a text's unknown letters has named the cause already.
                if not (isinstance(block, Pretrained) and block.misreads(cells)):
                    warn_if_alike(name, cells, block.name, block.transform)

    def _block_vectors(self, name: str, column: pd.Series) -> Floats:
        if isinstance(block := self.blocks[name], Sparse):
            return block.transform(column)
        is_blank, width = _are_blank(column), self.widths[name]
        how = name in self.document, self.spelled.get(name)
        if width and not is_blank.any():
            vectors = _encode(block, column.tolist(), *how)
        else:
            mean = self.means.get(name, np.zeros(width, np.float32))
            vectors = np.tile(mean, (len(column), 1))
            if width and not is_blank.all():
                found = _encode(block, column[~is_blank].tolist(), *how)
                vectors = vectors.astype(found.dtype, copy=False)
                vectors[~is_blank] = found
        if name in self.indicators:
            marks = (is_blank * self.indicators[name]).astype(vectors.dtype)
            vectors = np.column_stack([vectors, marks])
        return vectors * self.weights[name]


def _encode(
    block: Block, cells: list[Any], are_documents: bool, tfidf: Tfidf | None = None
) -> Floats:
    found = mean_of_passages(block.transform, cells) if are_documents else block.transform(cells)
    return found if tfidf is None else np.hstack([found, _TFIDF_WEIGHT * tfidf.transform(cells)])


def _documents(items: pd.DataFrame, document: Sequence[str]) -> list[str]:
    columns = [items[name].tolist() for name in document if name in items]
    return [*map(as_document, zip(*columns, strict=True))]


def _with_document(items: pd.DataFrame, document: Sequence[str]) -> pd.DataFrame:
    if len(document) < 2:
        return items
    joined = items.copy(deep=False)
    joined[document[0]] = _documents(items, document)
    return joined


def _filled(column: pd.Series) -> list[Any]:
    return column[~_are_blank(column)].tolist()


def _are_blank(column: pd.Series) -> Bools:
    cells = column.tolist()
    return np.array([not c.strip() if isinstance(c, str) else c is None for c in cells], bool)


def previews(features: Mapping[str, str], items: pd.DataFrame) -> dict[str, Labels]:
    """Return what the report shows of each item: its ``text``'s start, and a small ``image``."""
    shown = {}
    if texts := [items[name].tolist() for name, kind in features.items() if kind == "text"]:
        joined = (" · ".join(filter(None, row)) for row in zip(*texts, strict=True))
        cut = [each[:_PREVIEW_LETTERS] + "…" * (len(each) > _PREVIEW_LETTERS) for each in joined]
        shown["text"] = np.array(cut, dtype=object)
    if images := [items[name].tolist() for name, kind in features.items() if kind == "image"]:
        rows = zip(*images, strict=True)
        firsts = [next((each.thumbnail for each in row if each), "") for row in rows]
        shown["image"] = np.array(firsts, dtype=object)
    return shown
