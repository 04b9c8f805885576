"""Read users' files into items and supervision, encode items, and write results. Private."""

from marginlearn.data.columns.cells import column_text
from marginlearn.data.columns.images import folder_of
from marginlearn.data.columns.vectors import holds_vectors
from marginlearn.data.dataset.items import ItemReader
from marginlearn.data.dataset.labels import (
    as_given,
    as_table,
    as_text,
    check_classes,
    check_known,
    check_unique_ids,
    filled_column,
    read_groups,
    respelled,
    warn_of_spellings,
)
from marginlearn.data.dataset.pairs import (
    inline_items,
    inline_kind,
    look_like_ids,
    member_columns,
    read_grades,
    read_same,
    rows_by_id,
)
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.dataset.times import read_times
from marginlearn.data.encoders.encoder import (
    Block,
    Encoder,
    ReadyMade,
    choose_blocks,
    previews,
)
from marginlearn.data.encoders.pixels import Pixels
from marginlearn.data.encoders.pretrained import Pretrained, encoding_on
from marginlearn.data.encoders.table import TableEncoder
from marginlearn.data.encoders.tfidf import Tfidf
from marginlearn.data.formats.reading import ReadOptions, read_chunks, read_table, values_in_file
from marginlearn.data.formats.table import Table

__all__ = [
    "Block",
    "Encoder",
    "ItemReader",
    "Pixels",
    "Pretrained",
    "ReadOptions",
    "ReadyMade",
    "Schema",
    "Table",
    "TableEncoder",
    "Tfidf",
    "as_given",
    "as_table",
    "as_text",
    "check_classes",
    "check_known",
    "check_unique_ids",
    "choose_blocks",
    "column_text",
    "encoding_on",
    "filled_column",
    "folder_of",
    "holds_vectors",
    "inline_items",
    "inline_kind",
    "look_like_ids",
    "member_columns",
    "previews",
    "read_chunks",
    "read_grades",
    "read_groups",
    "read_same",
    "read_table",
    "read_times",
    "respelled",
    "rows_by_id",
    "values_in_file",
    "warn_of_spellings",
]
