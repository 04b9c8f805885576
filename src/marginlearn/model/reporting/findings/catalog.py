"""List the items that a page speaks of."""

from dataclasses import dataclass, field

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.data import Encoder, Schema
from marginlearn.model.reporting import sentences
from marginlearn.model.state.gallery import Gallery
from marginlearn.report import _findings as shown

_DESCRIBED = 5


@dataclass(frozen=True)
class Catalog:
    schema: Schema
    encoder: Encoder
    items: list[shown.Item] = field(default_factory=list)

    def add(
        self, gallery: Gallery, row: int, label: str | None = None, offset: Floats | None = None
    ) -> int:
        """List a row, by default under its own label, and return its place.

        A table's row shows its first few columns, or those in which an ``offset`` is largest.
        """
        previews = {kind: each[row] for kind, each in gallery.previews.items()}
        text = previews.get("text") or (
            "" if previews else self._described(gallery.vectors[row], offset)
        )
        label = label_of(gallery, row) if label is None else label
        return self.add_item(str(gallery.ids[row]), label, text, previews.get("image", ""))

    def add_item(self, id: str, label: str, text: str, image: str) -> int:
        id, label, text = map(shown.clipped, (id, label, text))
        self.items.append(shown.Item(id, label, text, image))
        return len(self.items) - 1

    def _described(self, vector: Floats, offset: Floats | None) -> str:
        """Read a table's numbers and categories back from their vector."""
        schema, spans, cells = self.schema, self.encoder.spans(), []
        names = [*schema.features] if schema.array_width is None else []
        if offset is not None:
            names.sort(key=lambda name: -np.square(offset[spans[name]]).sum())
        for name in names[:_DESCRIBED]:
            is_plain = schema.features[name] in ("number", "category")
            if is_plain and (value := self.encoder.table.describe(name, vector[spans[name]])):
                cells.append(f"{name} {value}")
        return ", ".join(cells) + (", …" if cells and len(cells) < len(schema.features) else "")


def label_of(gallery: Gallery, row: int) -> str:
    """Return a row's number, tags or class as text."""
    if gallery.numbers is not None:
        return sentences.in_units(gallery.numbers[row])
    if gallery.tags is not None:
        return "; ".join(gallery.tags.names[gallery.tags.marks[[row]].indices])
    return str(gallery.classes[gallery.codes[row]]) if len(gallery.classes) else ""
