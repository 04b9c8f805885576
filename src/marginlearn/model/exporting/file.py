"""Join the stages, name the outputs, and write the file."""

import json
from typing import Any

import numpy as np
from onnx import helper

import marginlearn
from marginlearn._base.arrays import Labels
from marginlearn._base.files import FilePath, atomic_write
from marginlearn.model._spaces import apply
from marginlearn.model.calibration.intervals import USUAL_COVERAGE
from marginlearn.model.exporting import calibration
from marginlearn.model.exporting.encoder import Inputs
from marginlearn.model.exporting.graph import Graph, Value
from marginlearn.model.exporting.heads import head_prediction
from marginlearn.model.exporting.metrics import embedded
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.state.pipeline import Pipeline

_LABELLED = ["prediction", "confidence", "probabilities"]
_OUTPUTS = {
    "classes": _LABELLED,
    "tags": _LABELLED,
    "numbers": ["prediction", "low", "high"],
    None: [],
}


def write_onnx(
    path: FilePath, fitted: FittedModel, embedding_only: bool, coverage: float | None
) -> dict[str, Any]:
    """Write the graph, and return the description that its metadata holds too."""
    pipeline = fitted.pipeline
    predicts = None if embedding_only else pipeline.predicts
    outputs = [*_OUTPUTS[predicts], "embedding"]
    graph = Graph(fitted.schema.features)
    inputs = Inputs(graph, fitted.schema, outputs)
    vectors = graph.never_empty(inputs.encoded(pipeline.encoder))
    embeddings = embedded(vectors, pipeline.metric, fitted.metric)
    described: dict[str, Any] = {"method": fitted.method, "metric": fitted.metric}
    described |= {"inputs": inputs.described, "outputs": outputs}
    if predicts is not None:
        said = head_prediction(vectors, embeddings, pipeline)
        if predicts == "classes":
            described["classes"] = _add_classes(said, embeddings, fitted)
        elif predicts == "tags":
            described["tags"] = _add_tags(said, pipeline)
        else:
            described["coverage"] = float(USUAL_COVERAGE if coverage is None else coverage)
            _add_numbers(said, pipeline, described["coverage"])
    shape = apply(pipeline.metric, pipeline.gallery.vectors[:1]).shape[1:]
    graph.output("embedding", embeddings, float, shape)
    graph.model.producer_name, graph.model.producer_version = "marginlearn", marginlearn.__version__
    helper.set_model_props(graph.model, {key: json.dumps(each) for key, each in described.items()})
    contents = graph.serialized()
    with atomic_write(path) as file:
        file.write(contents)
    return described


def _add_classes(said: Any, embeddings: Value, fitted: FittedModel) -> list[Any]:
    codes, chances = calibration.classes(said, embeddings, fitted.pipeline)
    graph, names, order = codes.graph, _as_tensor(fitted.classes), fitted.classes.argsort()
    graph.output("prediction", codes.look_up(names), names.dtype, [])
    graph.output("confidence", chances.take_along(codes), float, [])
    graph.output("probabilities", chances.take(order), float, [len(order)])
    return names[order].tolist()


def _add_tags(scores: Value, pipeline: Pipeline) -> list[str]:
    assert pipeline.gallery.tags is not None
    graph, names = scores.graph, pipeline.gallery.tags.names
    is_given, confidence, chances = calibration.tags(scores, pipeline.tag_calibrator, names)
    graph.output("prediction", is_given, bool, [len(names)])
    graph.output("confidence", confidence, float, [])
    graph.output("probabilities", chances, float, [len(names)])
    return names.tolist()


def _add_numbers(found: Value, pipeline: Pipeline, coverage: float) -> None:
    intervals = None if pipeline.predictor is None else pipeline.predictor.intervals
    assert intervals is not None
    margins = intervals.reach(coverage) * calibration.spread(found, intervals)
    for name, value in [("prediction", found), ("low", found - margins), ("high", found + margins)]:
        found.graph.output(name, value, float, [])


def _as_tensor(classes: Labels) -> Labels:
    """Keep booleans and numbers as such, and write any other class as text."""
    kind = classes.dtype.kind
    if kind in "fb":
        return classes.astype(float if kind == "f" else bool)
    if kind in "iu" and classes.max() <= np.iinfo(np.int64).max:
        return classes.astype(np.int64)
    return np.array([*map(str, classes)], object)
