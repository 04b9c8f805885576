"""Each type that a model file can hold, with the names under which its fields are stored.

The names here are the file's. Renaming an attribute changes only the right-hand side of its entry.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from scipy.sparse import csr_array, issparse

from marginlearn.data import (
    Encoder,
    Pixels,
    Pretrained,
    ReadyMade,
    Schema,
    Sparse,
    TableEncoder,
    Tfidf,
)
from marginlearn.kernels._cells import Cells
from marginlearn.kernels._features import Features
from marginlearn.kernels._machine import Expert, Machine, Metric
from marginlearn.kernels._trees import Forest
from marginlearn.model.calibration.intervals import Intervals
from marginlearn.model.calibration.probabilities import Calibrator
from marginlearn.model.calibration.tags import TagCalibrator
from marginlearn.model.calibration.thresholds import Calibration, Sample
from marginlearn.model.methods.heads import CLASSES, HEADS_FOR
from marginlearn.model.methods.metrics import METRICS
from marginlearn.model.state.fitted import FittedModel, Result, Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.passages import Passages
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.state.tag_sets import TagSets
from marginlearn.neighbors._edited import EditedRows
from marginlearn.neighbors._partition import Partition
from marginlearn.retrieval._terms import TermCounts
from marginlearn.storage._tree import Record, map_records

OWN_NETWORK = "OwnNetwork"  # stands for a user's module, of which only the weights are stored


class UnknownKindError(LookupError):
    """A record names a type that this release does not have."""


@dataclass(frozen=True)
class StoredRecord:
    """A dataclass. ``fields`` maps each stored name to its attribute.

    ``absent`` has the fields that older files lack, with values that keep those files' behaviour.
    """

    type: type
    fields: Mapping[str, str]
    absent: Mapping[str, Any] = field(default_factory=dict)

    def to_state(self, value: Any) -> dict[str, Any]:
        return {name: getattr(value, attribute) for name, attribute in self.fields.items()}

    def from_state(self, state: Mapping[str, Any]) -> Any:
        state = {**self.absent, **state}
        return self.type(**{attribute: state[name] for name, attribute in self.fields.items()})


@dataclass(frozen=True)
class StoredEstimator:
    """An estimator's arguments and public attributes, whose names last, and the listed others."""

    type: type
    private: Mapping[str, str]

    def to_state(self, estimator: Any) -> dict[str, Any]:
        settings, attributes = estimator.get_params(deep=False), estimator.__getstate__()
        names = {attribute: name for name, attribute in self.private.items()}
        fitted = {
            names[attribute] if attribute.startswith("_") else attribute: value
            for attribute, value in attributes.items()
            if attribute not in settings and attribute != "_sklearn_version"
        }
        return {"settings": settings, "fitted": dict(sorted(fitted.items()))}

    def from_state(self, state: Mapping[str, Any]) -> Any:
        """Build it. An argument that is newer than the file takes its default."""
        estimator = self.type(**state["settings"])
        fitted = {self.private.get(name, name): value for name, value in state["fitted"].items()}
        estimator.__setstate__(vars(estimator) | fitted)
        return estimator


def _record(
    kind: type, names: str = "", absent: Mapping[str, Any] | None = None, **renamed: str
) -> StoredRecord:
    fields = {name: name for name in [*names.split(), *(absent or {})]}
    return StoredRecord(kind, fields | renamed, absent or {})


_RECORDS = {
    "Model": _record(
        FittedModel,
        "schema task pipeline classes method metric unlearned validation result "
        "n_train n_validated seed n_added n_removed",
        {"unlabelled": None},
    ),
    "Schema": _record(
        Schema,
        "features label id array_width vector_widths",
        {
            "units": {},
            "decimal": None,
            "numbered_from": None,
            "strict_dates": [],
            "kept": [],
            "codes": [],
        },
    ),
    "Task": _record(Task, "kind members column by_id score_by balanced open_set"),
    "Result": _record(Result, "scored_on noun scores intervals gains rare"),
    "Pipeline": _record(
        Pipeline, "encoder metric gallery predictor calibration", {"partition": None}
    ),
    "Partition": _record(Partition, "centre scale centroids cells k n_probes recall"),
    "Gallery": _record(
        Gallery,
        "ids classes codes previews",
        {"numbers": None, "columns": {}, "passages": None, "tags": None},
        vectors="held",
    ),
    "Passages": _record(Passages, "sizes terms has_vectors vectors"),
    "TermCounts": _record(TermCounts, "vocabulary counts"),
    "Predictor": _record(
        Predictor,
        "head estimator reads calibrator class_weights nearest_calibrator added_classes",
        {"predicts": CLASSES, "intervals": None, "tag_calibrator": None},
    ),
    "TagSets": _record(TagSets, "names marks"),
    "TagCalibrator": _record(TagCalibrator, "by_tag usual"),
    "Intervals": _record(Intervals, "knots spreads scores"),
    "Calibrator": _record(Calibrator, "rule weights offset sharpness smoothing"),
    "Calibration": _record(
        Calibration, "distances criterion baseline_threshold predictions nearest", {"version": 1}
    ),
    "Sample": _record(Sample, "rows values"),
    "Encoder": _record(
        Encoder,
        "table blocks widths weights",
        {"means": {}, "indicators": {}, "document": [], "spelled": {}},
    ),
    "TableEncoder": _record(
        TableEncoder, "numeric means scales categories is_centred", {"indicators": {}, "pooled": {}}
    ),
    "Pretrained": _record(
        Pretrained,
        "kind name revision",
        {"version": 1, "prompt": None, "query_prompt": None, "whites": {}},
    ),
    "Tfidf": _record(Tfidf, "n_texts buckets n_having", {"version": 1}),
    "Pixels": _record(Pixels, "", {"version": 1, "whites": {}}),
    "ReadyMade": _record(ReadyMade),
    "KernelFeatures": _record(Features, "sources starts widths n_numbers n_binary knots means"),
    "KernelMachine": _record(Machine, "metric cells experts"),
    "KernelParameters": _record(Metric, "map linear rough smooth noise"),
    "KernelCells": _record(Cells, "axes normals offsets"),
    "KernelExpert": _record(Expert, "rows coefficients slopes"),
    "Forest": _record(Forest, "columns children values offsets"),
    "Sparse": _record(Sparse, "indices"),
}
_SPARSE_MATRIX = "SparseMatrix"
_PRIVATE_OF_ANY = {"losses": "_losses"}
_OF_METRIC_KERNEL = {
    name: f"_{name}"
    for name in ["features", "machines", "forest", "weights", "scales", "n_features_out"]
}
_PRIVATE: dict[str, dict[str, str]] = {
    "MetricKernelClassifier": _OF_METRIC_KERNEL
    | {name: f"_{name}" for name in ["means", "spread", "link", "offsets"]},
    "MetricKernelRegressor": _OF_METRIC_KERNEL | {"target": "_target", "log_range": "_log_range"},
    "RecursiveFeatureMachine": {"features": "_features"},
    "NeighborsClassifier": {"points": "_points", "codes": "_codes", "map": "_map"},
    "MultiMetricLMNN": {"rows": "_rows", "codes": "_codes"},
    "LinearSVC": {"alphas": "_alphas"},
    "EnergyClassifier": {
        "points": "_points",
        "origin": "_origin",
        "ends": "_ends",
        "reaches": "_reaches",
    },
    "KernelMetric": {
        "landmarks": "_landmarks",
        "centre": "_centre",
        "gamma": "_gamma",
        "means": "_means",
        "axes": "_axes",
        "unit": "_unit",
    },
    "DeepMetric": {"weights": "_weights", "layout": "_layout", "n_features_out": "_n_features_out"},
    "SVC": {
        "centre": "_centre",
        "gamma": "_gamma",
        "sigmoids": "_sigmoids",
        "support_objects": "_support_objects",
    },
}
_PRIVATE["SVR"] = _PRIVATE["SVC"]
_METHODS = [
    *METRICS.values(),
    *(head.method for table in HEADS_FOR.values() for head in table.values()),
]
STORED_TYPES: dict[str, StoredRecord | StoredEstimator] = {
    **_RECORDS,
    **{
        kind.__name__: StoredEstimator(kind, _PRIVATE_OF_ANY | _PRIVATE.get(kind.__name__, {}))
        for method in _METHODS
        for kind in filter(None, [method.estimator, method.inner])
    },
}
_NAMES = {stored.type: name for name, stored in STORED_TYPES.items()}


def to_tree(value: Any) -> Any:
    """Replace each object by its record."""
    if isinstance(value, list | tuple):
        return [*map(to_tree, value)]
    if isinstance(value, dict):
        return {key: to_tree(item) for key, item in value.items()}
    if isinstance(value, EditedRows):
        return value.whole
    if issparse(value):
        rows = csr_array(value)
        arrays = {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}
        return Record(_SPARSE_MATRIX, arrays | {"shape": [*rows.shape]})
    if (name := _NAMES.get(type(value))) is not None:
        return Record(name, to_tree(STORED_TYPES[name].to_state(value)))
    return Record(OWN_NETWORK, {}) if hasattr(value, "state_dict") else value


def from_tree(tree: Any, network: Any = None) -> Any:
    """Build each record's object. ``network`` is the user's module, if the tree stands for one."""

    def build(record: Record) -> Any:
        if record.kind == OWN_NETWORK and network is not None:
            return network
        if record.kind == _SPARSE_MATRIX:
            arrays = tuple(record.state[name] for name in ("values", "columns", "starts"))
            (rows := csr_array(arrays, tuple(record.state["shape"]))).check_format()
            return rows
        if record.kind not in STORED_TYPES:
            raise UnknownKindError(record.kind)
        return STORED_TYPES[record.kind].from_state(record.state)

    return map_records(tree, build)
