"""What a fitted model answers, as the tables that the commands write."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.checks import check_integer, check_number
from marginlearn._base.errors import InputError, counted
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.data._judged import JudgedColumns
from marginlearn.data._labels import as_given
from marginlearn.data._table import Table
from marginlearn.distances._vectors import distances_between
from marginlearn.model._calibration import Calibration
from marginlearn.model._editing import calibrated
from marginlearn.model._inputs import encode, scored_classes
from marginlearn.model._members import pair_columns, read_members
from marginlearn.model._queries import Rows
from marginlearn.model._scoring import Assessment, Exam, assess
from marginlearn.model._spaces import apply
from marginlearn.model._training import Fitted
from marginlearn.neighbors._linkage import cluster_into, cluster_within

Part = TypeVar("Part")

_BLOCK_ANSWERS = 2**17
_BLOCK_CELLS = 2**23


def require_classes(fitted: Fitted) -> None:
    if fitted.pipeline.head is None:
        raise InputError(
            "This model learned from pairs or triplets, so it has no classes; "
            "use search, verify or cluster, or fit one with --label."
        )


def predict(fitted: Fitted, chunks: Iterable[Rows], reject: float | None) -> Iterator[pd.DataFrame]:
    require_classes(fitted)
    if reject is not None:
        check_number("--reject", reject, 0, 1)
    with start_workers(None):
        threshold = None if reject is None else _calibration(fitted).reject_threshold(reject)
    return _in_blocks(fitted, chunks, partial(_predictions, fitted, threshold))


def search(
    fitted: Fitted, chunks: Iterable[Rows], k: int, approximate: bool
) -> Iterator[pd.DataFrame]:
    check_integer("-k", k, 1)
    n_found = min(k, len(fitted.pipeline.gallery))
    return _in_blocks(fitted, chunks, partial(_neighbors, fitted, k, approximate), n_found)


def embed(fitted: Fitted, chunks: Iterable[Rows]) -> Iterator[Floats]:
    return _in_blocks(fitted, chunks, lambda items, ids: fitted.pipeline.embed(items))


def _in_blocks(
    fitted: Fitted,
    chunks: Iterable[Rows],
    answer: Callable[[pd.DataFrame, Labels], Part],
    answers_per_row: int = 1,
) -> Iterator[Part]:
    """Of so many rows that neither their vectors nor their answers take much memory."""
    width = fitted.pipeline.encoder.width
    most_rows = max(1, min(_BLOCK_ANSWERS // answers_per_row, _BLOCK_CELLS // width))
    for items, ids in chunks:
        for block in row_blocks(len(items), most_rows):
            # Not around the yield: the pool's hold on BLAS would last while the caller runs.
            with start_workers(None):
                part = answer(items.iloc[block], ids[block])
            yield part


def _predictions(
    fitted: Fitted, threshold: float | None, items: pd.DataFrame, ids: Labels
) -> pd.DataFrame:
    vectors = fitted.pipeline.encoder.transform(items)
    codes, confidence = fitted.pipeline.predict(vectors)
    classes = fitted.classes[codes]
    frame = pd.DataFrame({"id": ids, "prediction": classes, "confidence": confidence.round(6)})
    if threshold is None:
        return frame
    rejected = fitted.pipeline.nearest_distances(vectors) > threshold
    # A type that can be missing, so that class 3 does not become 3.0.
    predictions = frame["prediction"] if classes.dtype == object else pd.Series(pd.array(classes))
    return frame.assign(
        prediction=predictions.mask(rejected),
        confidence=frame["confidence"] * ~rejected,
        rejected=rejected,
    )


def _neighbors(
    fitted: Fitted, k: int, approximate: bool, items: pd.DataFrame, names: Labels
) -> pd.DataFrame:
    pipeline, gallery = fitted.pipeline, fitted.pipeline.gallery
    index = pipeline.approximate_index if approximate else pipeline.index
    distances, rows = index.search(pipeline.embed(items), k)
    found, k = rows.ravel(), rows.shape[1]
    frame = pd.DataFrame(
        {
            "query": np.repeat(names, k),
            "rank": np.tile(np.arange(1, k + 1), len(names)),
            "id": gallery.ids[found],
            "label": fitted.classes[gallery.codes[found]] if len(fitted.classes) else None,
            "distance": distances.ravel(),
        }
    )
    if approximate:
        frame.attrs["recall"] = index.recall_
    return frame


def verify(
    fitted: Fitted, table: Table, pair: Any, items: Table | None, false_accept: float | None
) -> pd.DataFrame:
    pipeline, columns = fitted.pipeline, pair_columns(table, pair, fitted.judged)
    threshold = _calibration(fitted).same_threshold(false_accept)
    members = read_members(fitted, table, columns, items)
    named, rows = members.encoded(fitted.schema, pipeline)
    distances = distances_between(apply(pipeline.metric, named.vectors), rows)
    a, b = (as_given(pd.Series(named.ids[each])) for each in rows.T)
    return pd.DataFrame({"a": a, "b": b, "distance": distances, "same": distances <= threshold})


def cluster(fitted: Fitted, chunks: Iterable[Rows], count: int | None) -> pd.DataFrame:
    threshold = _calibration(fitted).cluster_threshold() if count is None else np.nan
    parts = _in_blocks(fitted, chunks, lambda items, ids: (fitted.pipeline.embed(items), ids))
    embeddings, ids = map(np.concatenate, zip(*parts, strict=True))
    if count is None:
        clusters = cluster_within(embeddings, threshold)
    elif count > len(ids):
        raise InputError(
            f"{counted(len(ids), 'row')} cannot make {count:,} clusters; ask for fewer."
        )
    else:
        clusters = cluster_into(embeddings, count)
    return pd.DataFrame({"id": ids, "cluster": clusters})


def evaluate(
    fitted: Fitted, table: Table, label: Any, items: Table | None, **columns: Any
) -> Assessment:
    schema, pipeline, known = fitted.schema, fitted.pipeline, fitted.judged
    verdict = columns["score"] if columns["same"] is None else columns["same"]
    if known and known.form != "triplet" and columns["triplet"] is None:
        columns["pair"] = known.members if columns["pair"] is None else columns["pair"]
        columns[known.form] = known.verdict if verdict is None else columns[known.form]
    judged = JudgedColumns.named(**columns, by_id=items is not None) or known
    if judged is None or label is not None:
        require_classes(fitted)
        test = scored_classes(schema, table, label, pipeline.gallery.classes, fitted.open_set)
        pipeline.encoder.table.warn_of_new_categories(test.items)
        return assess(pipeline, Exam(encode(schema, pipeline, test)), fitted.seed)
    members = read_members(fitted, table, judged.members, items)
    judged.judgements(table, members.rows, verdict)  # to refuse them before the long work
    named, rows = members.encoded(schema, pipeline)
    exam = Exam(named, judged.judgements(table, rows, verdict))
    return assess(calibrated(fitted), exam, fitted.seed)


def write_report(fitted: Fitted, assessment: Assessment, scored_on: str, path: Path) -> None:
    # matplotlib and t-SNE take a second to import.
    from marginlearn.model._findings import findings
    from marginlearn.report._page import write_page

    write_page(findings(fitted, assessment, scored_on), path)


def _calibration(fitted: Fitted) -> Calibration:
    calibration = calibrated(fitted).calibration
    assert calibration is not None
    return calibration
