"""Read users' files into items and supervision, encode items, and write results. Private."""

from marginlearn.data.columns.cells import category_text
from marginlearn.data.columns.loose import LooseColumn, read_loosely
from marginlearn.data.dataset.clicks import QUERY, click_columns, id_column_of, read_clicks
from marginlearn.data.dataset.collection import collection_schema
from marginlearn.data.dataset.items import IdReader, ItemReader, read_items
from marginlearn.data.dataset.labels import (
    are_blank,
    as_given,
    as_table,
    as_text,
    check_classes,
    check_known,
    check_unique_ids,
    filled_column,
    given_column,
    is_name,
    positions_of,
    read_groups,
    respelled,
    warn_of_spellings,
)
from marginlearn.data.dataset.matching import dense_if_narrow
from marginlearn.data.dataset.members import (
    inline_items,
    member_columns,
    members_are_ids,
    rows_by_id,
)
from marginlearn.data.dataset.pairs import (
    PAIR_COLUMNS,
    pair_columns,
    read_grades,
    read_pair_table,
    read_same,
)
from marginlearn.data.dataset.plain import read_plain_rows
from marginlearn.data.dataset.reading import from_file, names_a_file, read_chunks, read_table
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.dataset.tags import read_tags, tag_cells, warn_if_tags
from marginlearn.data.dataset.targets import read_targets
from marginlearn.data.dataset.times import read_times
from marginlearn.data.encoders.documents import as_document
from marginlearn.data.encoders.encoder import Block, Encoder, ReadyMade, choose_blocks, previews
from marginlearn.data.encoders.pixels import Pixels
from marginlearn.data.encoders.pretrained import Pretrained, encoding_on
from marginlearn.data.encoders.sparse import Sparse
from marginlearn.data.encoders.table import TableEncoder
from marginlearn.data.encoders.tfidf import Tfidf
from marginlearn.data.faults import all_of
from marginlearn.data.formats.options import ReadOptions
from marginlearn.data.formats.table import Table, name_key

__all__ = [
    "PAIR_COLUMNS",
    "QUERY",
    "Block",
    "Encoder",
    "IdReader",
    "ItemReader",
    "LooseColumn",
    "Pixels",
    "Pretrained",
    "ReadOptions",
    "ReadyMade",
    "Schema",
    "Sparse",
    "Table",
    "TableEncoder",
    "Tfidf",
    "all_of",
    "are_blank",
    "as_document",
    "as_given",
    "as_table",
    "as_text",
    "category_text",
    "check_classes",
    "check_known",
    "check_unique_ids",
    "choose_blocks",
    "click_columns",
    "collection_schema",
    "dense_if_narrow",
    "encoding_on",
    "filled_column",
    "from_file",
    "given_column",
    "id_column_of",
    "inline_items",
    "is_name",
    "member_columns",
    "members_are_ids",
    "name_key",
    "names_a_file",
    "pair_columns",
    "positions_of",
    "previews",
    "read_chunks",
    "read_clicks",
    "read_grades",
    "read_groups",
    "read_items",
    "read_loosely",
    "read_pair_table",
    "read_plain_rows",
    "read_same",
    "read_table",
    "read_tags",
    "read_targets",
    "read_times",
    "respelled",
    "rows_by_id",
    "tag_cells",
    "warn_if_tags",
    "warn_of_spellings",
]
