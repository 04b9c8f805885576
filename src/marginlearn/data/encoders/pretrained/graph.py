"""Write an ONNX graph whose weights stay outside it, and open it in ONNX Runtime.

Importing the onnx package takes longer than all the rest of loading an encoder, so the few
messages of ``onnx.proto`` that a graph needs are encoded here. A keyword's number is its field's.
"""

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats

FLOAT, INT32 = 1, 6  # TensorProto.DataType
_IR_VERSION, _OPSETS = 8, {"": 17, "com.microsoft": 1}
_FLOAT_ATTRIBUTE, _INT_ATTRIBUTE, _EXTERNAL = 1, 2, 1


class Graph:
    """A graph of ONNX Runtime's fused operators, built one node at a time."""

    def __init__(self) -> None:
        self._inputs: list[bytes] = []
        self._nodes: list[bytes] = []
        self._weights: dict[str, Floats] = {}

    def input(self, name: str, dtype: int, shape: Sequence[int | str]) -> str:
        self._inputs.append(_value_info(name, dtype, shape))
        return name

    def node(self, operator: str, *inputs: str | Floats, **attributes: float) -> str:
        """Add an operator on named values and on weights, and return the name of its output."""
        output = f"value{len(self._nodes)}"
        names = [each if isinstance(each, str) else self._weight(each) for each in inputs]
        settings = [
            _message(name_1=key, i_3=value, type_20=_INT_ATTRIBUTE)
            if isinstance(value, int)
            else _message(name_1=key, f_2=value, type_20=_FLOAT_ATTRIBUTE)
            for key, value in attributes.items()
        ]
        domain, _, kind = operator.rpartition(".")
        self._nodes.append(
            _message(
                input_1=names,
                output_2=output,
                op_type_4=kind,
                attribute_5=settings,
                domain_7=domain,
            )
        )
        return output

    def session(self, output: str, shape: Sequence[int | str]) -> Any:
        """Open the graph, with this value as its output."""
        outside = _message(key_1="location", value_2="memory")
        initializers = [
            _message(
                dims_1=list(array.shape),
                data_type_2=FLOAT,
                name_8=name,
                external_data_13=outside,
                data_location_14=_EXTERNAL,
            )
            for name, array in self._weights.items()
        ]
        graph = _message(
            node_1=self._nodes,
            name_2="encoder",
            initializer_5=initializers,
            input_11=self._inputs,
            output_12=_value_info(output, FLOAT, shape),
        )
        opsets = [_message(domain_1=name, version_2=number) for name, number in _OPSETS.items()]
        model = _message(ir_version_1=_IR_VERSION, graph_7=graph, opset_import_8=opsets)
        return open_session(model, self._weights)

    def _weight(self, array: Floats) -> str:
        self._weights[name := f"weight{len(self._weights)}"] = array
        return name


def open_session(model: bytes | Path, weights: dict[str, Floats] | None = None) -> Any:
    """Open a file, or one of our graphs with its weights. It runs on the thread that calls it."""
    # Some builds report their use to their makers, and read this when they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its own threads would spin, be fixed in number for good, and be lost in a fork.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for every shape of batch.
    options.log_severity_level = 4  # Errors are raised too.
    values = [
        onnxruntime.OrtValue.ortvalue_from_numpy(np.require(each, np.float32, ["C", "A"]))
        for each in (weights or {}).values()
    ]
    if weights:
        options.add_external_initializers(list(weights), values)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
    session.borrowed = values  # It may go on reading them.
    return session


def _value_info(name: str, dtype: int, shape: Sequence[int | str]) -> bytes:
    sizes = [
        _message(dim_value_1=n) if isinstance(n, int) else _message(dim_param_2=n) for n in shape
    ]
    tensor = _message(elem_type_1=dtype, shape_2=_message(dim_1=sizes))
    return _message(name_1=name, type_2=_message(tensor_type_1=tensor))


def _message(**fields: Any) -> bytes:
    """Encode a protocol buffer. A list is a repeated field.

    >>> _message(size_1=150, names_2=["a", "b"]).hex(" ")
    '08 96 01 12 01 61 12 01 62'
    """
    parts = []
    for name, values in fields.items():
        tag = int(name.rpartition("_")[2]) << 3
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(tag), _varint(value)]
            elif isinstance(value, float):
                parts += [_varint(tag | 5), struct.pack("<f", value)]
            else:
                data = value.encode() if isinstance(value, str) else value
                parts += [_varint(tag | 2), _varint(len(data)), data]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
