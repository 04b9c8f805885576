"""Put a request to the model or the linker, and give back the rows that its command would write."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import as_list
from marginlearn._base.errors import InputError
from marginlearn.data import Table, as_text, name_key
from marginlearn.model import Model
from marginlearn.server import _bodies as bodies
from marginlearn.server import _limits as limits
from marginlearn.server._batching import Answer, Batcher, Question
from marginlearn.server._file import Loaded
from marginlearn.server._items import Items, Row

Result = dict[str, Any]


async def predict(batcher: Batcher, loaded: Loaded, body: bodies.Predict) -> Answer:
    items, options = loaded.reader.read(body.items), body.options()
    if body.probabilities:
        _check_size(len(items.rows), len(loaded.info["classes"] or loaded.info["tags"]))

    def call(rows: list[Row]) -> list[Result]:
        return _results(loaded.model.predict(items.table(rows), **options))

    results, warnings = await batcher.ask(_question(loaded, body, items, call))
    return Answer(
        [each | {"id": id} for each, id in zip(results, items.ids, strict=True)], warnings
    )


async def embed(batcher: Batcher, loaded: Loaded, body: bodies.Embed) -> Answer:
    items = loaded.reader.read(body.items)
    _check_size(len(items.rows), loaded.info["dimensions"])

    def call(rows: list[Row]) -> list[Result]:
        vectors = loaded.model.embed(items.table(rows))
        names = [f"dim_{number}" for number in range(vectors.shape[1])]
        return [dict(zip(names, vector, strict=True)) for vector in vectors.tolist()]

    return await batcher.ask(_question(loaded, body, items, call))


async def search(batcher: Batcher, loaded: Loaded, body: bodies.Search) -> Answer:
    given = [each for each in (body.items, body.query, body.like) if each is not None]
    if len(given) != 1:
        raise InputError("Give something to search for: just one of items, query and like.")
    asked, options, model = as_list(given[0]), body.options(), loaded.model
    _check_size(len(asked), min(body.k, loaded.info["n_items"]) * (5 + len(as_list(body.show))))
    if body.like is not None:
        like = _by_query(lambda ids: model.search(like=ids, **options))
        found = await batcher.ask(
            Question([*map(str, asked)], like, (loaded, "like", repr(options)))
        )
        return Answer([hit for hits in found.results for hit in hits], found.warnings)
    items = loaded.reader.read(asked)
    call = _by_query(lambda rows: model.search(items.table(rows), **options))
    results, warnings = await batcher.ask(_question(loaded, body, items, call))
    are_texts = body.query is not None and "text" in loaded.reader.features.values()
    named = zip(results, asked if are_texts else items.ids, strict=True)
    return Answer([hit | {"query": name} for hits, name in named for hit in hits], warnings)


async def verify(batcher: Batcher, loaded: Loaded, body: bodies.Verify) -> Answer:
    members, options = [member for pair in body.items for member in pair], body.options()
    items = loaded.reader.read(members, per_position=2)

    def call(pairs: list[tuple[Row, Row]]) -> list[Result]:
        table, ids = _with_own_ids(items.table([row for pair in pairs for row in pair]), loaded)
        named = pd.DataFrame({"a": ids[::2], "b": ids[1::2]})
        return _results(loaded.model.verify(named, pair=["a", "b"], items=table, **options))

    pairs = list(zip(items.rows[::2], items.rows[1::2], strict=True))
    question = _question(loaded, body, items, call)._replace(rows=pairs)
    results, warnings = await batcher.ask(question)
    are_texts = [*loaded.reader.features.values()] == ["text"]
    named = zip(members, items.ids, strict=True)
    ids = [member if are_texts and isinstance(member, str) else id for member, id in named]
    rows = zip(results, ids[::2], ids[1::2], strict=True)
    return Answer([each | {"a": a, "b": b} for each, a, b in rows], warnings)


async def link(batcher: Batcher, loaded: Loaded, body: bodies.Link) -> Answer:
    items = loaded.reader.read(body.items)

    def call(rows: list[Row]) -> list[list[Result]]:
        table, id = items.table(rows), loaded.reader.id
        if id is not None and table.find(id) is None:
            table = replace(table, frame=table.frame.assign(**{id: items.ids}))
        return [_results(loaded.linker.link(table, **body.options())), *[[]] * (len(rows) - 1)]

    # Records compete for their matches, so those of one request go together and alone.
    results, warnings = await batcher.ask(Question(items.rows, call, None))
    return Answer(results[0], warnings)


def add(model: Model, loaded: Loaded, body: bodies.Add) -> None:
    items, options = loaded.reader.read(body.items), body.options()
    for key, given in options.items():
        # For an array, the model would take a string for the name of a file.
        if isinstance(given, str) and isinstance(items.columns, int):
            raise InputError(f"Vectors have no columns to name; give {key} as a list, one an item.")
    model.add(items.table(items.rows), **options)


def _question(
    loaded: Loaded, body: bodies.Body, items: Items, call: Callable[[list[Any]], list[Any]]
) -> Question:
    key = loaded, type(body), repr(body.options()), items.columns
    return Question(items.rows, call, key if items.are_independent else None)


def _by_query(search: Callable[[list[Any]], pd.DataFrame]) -> Callable[[list[Any]], list[Any]]:
    """Group a search's rows by their ranks, since the ids of different queries may be equal."""

    def call(queries: list[Any]) -> list[list[Result]]:
        groups: list[list[Result]] = []
        for hit in _results(search(queries)):
            if hit["rank"] == 1:
                groups.append([])
            groups[-1].append(hit)
        if len(groups) in (0, len(queries)):
            return groups or [[] for _ in queries]
        return [_results(search([each])) for each in queries]  # Some found nothing.

    return call


def _with_own_ids(table: Table, loaded: Loaded) -> tuple[Table, np.ndarray]:
    """Give the members of pairs ids that differ, and return the table and each member's id."""
    name, frame = loaded.reader.id or "id", table.frame
    found = None if table.is_array else table.find(name)
    if found is None:
        return table, np.arange(len(frame))
    if name_key(name) in map(name_key, loaded.reader.features):  # An item is its own id.
        ids = as_text(frame[found])
        return replace(table, frame=frame[~pd.Index(ids).duplicated()]), ids
    return replace(table, frame=frame.drop(columns=found)), np.arange(len(frame))


def _results(frame: pd.DataFrame) -> list[Result]:
    names = frame.columns.tolist()
    rows = frame.to_numpy(object, na_value=None).tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def _check_size(n_items: int, values_per_item: int) -> None:
    if n_items > 1 and (n_values := n_items * values_per_item) > limits.REPLY_VALUES:
        raise InputError(
            f"The reply would have {n_values:,} values, and the limit is {limits.REPLY_VALUES:,}; "
            "send the items in several requests."
        )
