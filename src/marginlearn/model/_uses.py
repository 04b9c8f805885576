"""What a fitted model answers, as the tables that the commands write."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Labels
from marginlearn._base.errors import InputError, counted
from marginlearn.data._judged import JudgedColumns
from marginlearn.data._labels import as_given
from marginlearn.data._table import Table
from marginlearn.distances._vectors import distances_between
from marginlearn.model._calibration import Calibration
from marginlearn.model._editing import calibrated
from marginlearn.model._inputs import encode, scored_classes
from marginlearn.model._members import pair_columns, read_members
from marginlearn.model._scoring import Assessment, Exam, assess
from marginlearn.model._task import apply
from marginlearn.model._training import Fitted
from marginlearn.neighbors._linkage import cluster_into, cluster_within


def require_classes(fitted: Fitted) -> None:
    if fitted.pipeline.head is None:
        raise InputError(
            "This model learned from pairs or triplets, so it has no classes; "
            "use search, verify or cluster, or fit one with --label."
        )


def predict(fitted: Fitted, items: pd.DataFrame, ids: Labels, reject: float | None) -> pd.DataFrame:
    pipeline, parts = fitted.pipeline, []
    threshold = None if reject is None else _calibration(fitted).reject_threshold(reject)
    for block in pipeline.blocks(len(items)):
        vectors = pipeline.encoder.transform(items.iloc[block])
        codes, confidence = pipeline.predict(vectors)
        part = {"prediction": fitted.classes[codes], "confidence": confidence.round(6)}
        if threshold is not None:
            part["rejected"] = pipeline.nearest_distances(vectors) > threshold
        parts.append(pd.DataFrame({"id": ids[block], **part}))
    frame = pd.concat(parts, ignore_index=True)
    if threshold is None:
        return frame
    # A type that can be missing, so that class 3 does not become 3.0.
    predictions = frame["prediction"]
    if fitted.classes.dtype != object:
        predictions = pd.Series(pd.array(predictions.to_numpy()))
    predictions = predictions.mask(frame["rejected"])
    return frame.assign(prediction=predictions, confidence=frame["confidence"] * ~frame["rejected"])


def search(fitted: Fitted, items: pd.DataFrame, names: Labels, k: int) -> pd.DataFrame:
    pipeline, gallery = fitted.pipeline, fitted.pipeline.gallery
    distances, rows = pipeline.index.search(pipeline.embed(items), k)
    found, k = rows.ravel(), rows.shape[1]
    return pd.DataFrame(
        {
            "query": np.repeat(names, k),
            "rank": np.tile(np.arange(1, k + 1), len(names)),
            "id": gallery.ids[found],
            "label": fitted.classes[gallery.codes[found]] if len(fitted.classes) else None,
            "distance": distances.ravel(),
        }
    )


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


def cluster(fitted: Fitted, items: pd.DataFrame, ids: Labels, count: int | None) -> pd.DataFrame:
    if count is None:
        threshold = _calibration(fitted).cluster_threshold()
        clusters = cluster_within(fitted.pipeline.embed(items), threshold)
    elif count > len(items):
        raise InputError(
            f"{counted(len(items), 'row')} cannot make {count:,} clusters; ask for fewer."
        )
    else:
        clusters = cluster_into(fitted.pipeline.embed(items), count)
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
