"""Bring a file's tree from one format to the next, before any object is built.

A migration speaks only of stored names, so it never has to change.
"""

from collections.abc import Callable
from typing import Any

from marginlearn.storage._tree import Record, map_records


def from_format_1(model: Record) -> Record:
    """Wrap the encoder, for format 1 knew only tables."""
    pipeline = model.state["pipeline"].state
    encoder = {"table": pipeline["encoder"], "blocks": {}, "widths": {}, "weights": {}}
    wrapped = Record("Pipeline", pipeline | {"encoder": Record("Encoder", encoder)})
    n_train = len(pipeline["gallery"].state["codes"])
    return Record(model.kind, model.state | {"pipeline": wrapped, "n_train": n_train})


def from_format_2(model: Record) -> Record:
    """Name the fields. Format 2 held each object's attributes, and left out some defaults."""
    return map_records(model, _record_of_format_2)


MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: from_format_1, 2: from_format_2}

_HEADS = {
    "NeighborsClassifier": "knn",
    "EnergyClassifier": "energy",
    "MultiMetricLMNN": "multi-metric",
    "NearestClusterClassifier": "clusters",
    "SVC": "svm",
    "LinearSVC": "linear-svm",
    "Logistic": "logistic",
    "Blend": "blend",
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Schema": {"vector_widths": None},
    "TableEncoder": {"is_centred": True},
    **{kind: {} for kind in ["Encoder", "Pretrained", "Tfidf", "Pixels", "ReadyMade", "Sample"]},
    # These become parts of the records that hold them.
    **{kind: {} for kind in ["JudgedColumns", "Calibration", "Confidence"]},
}


def _record_of_format_2(record: Record) -> Record:
    kind, state = record.kind, record.state
    if kind in _DEFAULTS:
        return Record(kind, _DEFAULTS[kind] | state)
    if kind == "Gallery":
        return Record(kind, state | {"previews": state.get("previews") or {}})
    if kind == "Pipeline":
        return _pipeline(state)
    if kind == "Fitted":
        return _model(state)
    settings = {name: each for name, each in state.items() if "_" not in (name[0], name[-1])}
    if settings.get("network") == {"supplied": "network"}:
        settings["network"] = Record("OwnNetwork", {})
    fitted = {name.removeprefix("_"): state[name] for name in state.keys() - settings.keys()}
    return Record(kind, {"settings": settings, "fitted": fitted})


def _pipeline(state: dict[str, Any]) -> Record:
    old = state["calibration"].state if state.get("calibration") else {}

    def calibrator(name: str) -> Record:
        fitted = old[name].state if old.get(name) else {"weights": None, "offset": 0.0}
        return Record("Calibrator", {"rule": "head", **fitted, "sharpness": 1.0, "smoothing": 0.1})

    predictor = calibration = None
    if (head := state["head"]) is not None:
        estimator = head.state | ({"fitted": {}} if _HEADS[head.kind] == "knn" else {})
        fields = {
            "head": _HEADS[head.kind],
            "estimator": Record("Logistic" if head.kind == "Blend" else head.kind, estimator),
            "reads": state.get("head_reads", "embeddings"),
            "calibrator": calibrator("of_head"),
            "class_weights": {},
            "nearest_calibrator": calibrator("of_nearest"),
            "added_classes": state.get("added_classes") or [],
        }
        predictor = Record("Predictor", fields)
    if old:
        samples = {"distances": old["spacings"], "predictions": old["answers"]}
        kept = {name: old[name] for name in ["criterion", "baseline_threshold", "nearest"]}
        calibration = Record("Calibration", samples | kept)
    stages = {name: state[name] for name in ["encoder", "metric", "gallery"]}
    return Record("Pipeline", stages | {"predictor": predictor, "calibration": calibration})


def _model(state: dict[str, Any]) -> Record:
    columns: dict[str, Any] = {"form": "label", "members": [], "verdict": None, "by_id": False}
    columns = state["judged"].state if state.get("judged") else columns
    task = {"kind": columns["form"], "members": columns["members"], "column": columns["verdict"]}
    task |= {"by_id": columns["by_id"], "score_by": None, "balanced": False}
    task |= {"open_set": state.get("open_set", False)}
    result, intervals = None, state.get("intervals") or {}
    if state.get("scores") is not None:
        fields = {
            "scored_on": state["scored_on"],
            "noun": {"label": "row", "triplet": "triplet"}.get(columns["form"], "pair"),
            "scores": state["scores"],
            "intervals": intervals,
            "gains": {
                key: {"over": "baseline", "interval": each} for key, each in intervals.items()
            },
            "rare": None,
        }
        result = Record("Result", fields)
    has_metric = state["pipeline"].state["metric"] is not None
    model = {
        name: state[name] for name in ["schema", "pipeline", "classes", "method", "validation"]
    }
    model |= {
        n: state.get(n, 0) for n in ["n_train", "n_validated", "seed", "n_added", "n_removed"]
    }
    model |= {"metric": state["method"].partition("+")[0] if has_metric else "none"}
    return Record(
        "Model", model | {"task": Record("Task", task), "unlearned": None, "result": result}
    )
