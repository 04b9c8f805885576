"""Build an ONNX graph by writing its arithmetic as in NumPy.

A value has a row for each item, and two axes or more. Python's numbers become float64, so whole
numbers that index are given as arrays.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from marginlearn._base.errors import InputError, option

ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 18, ML: 3}, 8  # those of ONNX 1.13
MOST_BYTES = 2**31 - 1  # of a protobuf message
_BATCH = "batch"
_SHARED_CELLS = 16


class Graph:
    """A graph under construction. No value inside it takes one of the ``reserved`` names."""

    def __init__(self, reserved: Iterable[str]) -> None:
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        self.model = helper.make_model(
            helper.make_graph([], "marginlearn", [], []),
            opset_imports=opsets,
            ir_version=_IR_VERSION,
        )
        self._reserved, self._n_names, self._n_bytes = set(reserved), 0, 0
        self._shared: dict[tuple[Any, ...], Value] = {}
        self._n_rows: Value | None = None

    def input(self, name: str, dtype: Any, shape: Sequence[int], doc: str) -> "Value":
        """Add an input. ``shape`` is that of one row."""
        self.model.graph.input.append(_declaration(name, dtype, shape, doc))
        return Value(self, name)

    def never_empty(self, rows: "Value") -> "Value":
        """Give an empty batch a row of zeros, which the outputs leave out again.

        Some releases of ONNX Runtime crash on an empty batch.
        """
        self._n_rows = rows.op("Shape", end=1)
        missing = self._n_rows.op("Equal", [0]).astype(np.int64)
        return rows.op("Pad", missing.op("Mul", [0, 0, 1, 0]))

    def output(self, name: str, value: "Value", dtype: Any, shape: Sequence[int]) -> None:
        """Add an output. With no ``shape``, the value's one column becomes a flat list."""
        source = value if shape else value.flat()
        if self._n_rows is not None:
            source = source.op("Slice", [0], self._n_rows)
        self.model.graph.node.append(helper.make_node("Identity", [source.name], [name]))
        self.model.graph.output.append(_declaration(name, dtype, shape, ""))

    def constant(self, values: Any) -> "Value":
        """Store an array, with its numbers in 64 bits."""
        array = np.asarray(values)
        wide: dict[str, Any] = {"f": np.float64, "i": np.int64, "u": np.int64, "U": object}
        array = array.astype(wide.get(array.dtype.kind, array.dtype), copy=False)
        is_shared = array.size <= _SHARED_CELLS and array.dtype != object
        key = (array.dtype, array.shape, array.tobytes()) if is_shared else ()
        if key in self._shared:
            return self._shared[key]
        self._n_bytes += array.nbytes
        _check_size(self._n_bytes)
        value = self._new("constant")
        self.model.graph.initializer.append(numpy_helper.from_array(array, value.name))
        if is_shared:
            self._shared[key] = value
        return value

    def node(
        self, kind: str, inputs: Sequence[Any], count: int, **attributes: Any
    ) -> "list[Value]":
        """Add an operator, and return its ``count`` outputs."""
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        outputs = [self._new(kind) for _ in range(count)]
        attributes = {
            name: numpy_helper.from_array(each) if isinstance(each, np.ndarray) else each
            for name, each in attributes.items()
        }
        node = helper.make_node(kind, names, [each.name for each in outputs], **attributes)
        self._n_bytes += node.ByteSize()
        _check_size(self._n_bytes)
        self.model.graph.node.append(node)
        return outputs

    def serialized(self) -> bytes:
        # The names and the metadata are not counted as they come.
        parts = [*self.model.metadata_props, *self.model.graph.input]
        _check_size(self._n_bytes + 64 * self._n_names + sum(each.ByteSize() for each in parts))
        return self.model.SerializeToString()

    def _new(self, kind: str) -> "Value":
        self._n_names += 1
        name = f"{kind}_{self._n_names}"
        return self._new(kind) if name in self._reserved else Value(self, name)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Methods that take no axis work along the last."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # An array on the left defers to the methods here.

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        """Apply an ONNX operator, of which this is the first input."""
        return self.graph.node(kind, [self, *others], 1, **attributes)[0]

    def __add__(self, other: Any) -> "Value":
        return _elementwise("Add", self, other)

    def __radd__(self, other: Any) -> "Value":
        return _elementwise("Add", other, self)

    def __sub__(self, other: Any) -> "Value":
        return _elementwise("Sub", self, other)

    def __rsub__(self, other: Any) -> "Value":
        return _elementwise("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return _elementwise("Mul", self, other)

    def __rmul__(self, other: Any) -> "Value":
        return _elementwise("Mul", other, self)

    def __truediv__(self, other: Any) -> "Value":
        return _elementwise("Div", self, other)

    def __gt__(self, other: Any) -> "Value":
        return _elementwise("Greater", self, other)

    def __ge__(self, other: Any) -> "Value":
        return _elementwise("GreaterOrEqual", self, other)

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def __abs__(self) -> "Value":
        return self.op("Abs")

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def equals(self, other: Any) -> "Value":
        return _elementwise("Equal", self, other)

    def at_least(self, low: Any) -> "Value":
        return _elementwise("Max", self, low)

    def at_most(self, high: Any) -> "Value":
        return _elementwise("Min", self, high)

    def clip(self, low: Any, high: Any) -> "Value":
        return self.at_least(low).at_most(high)

    def exp(self) -> "Value":
        return self.op("Exp")

    def log(self) -> "Value":
        return self.op("Log")

    def sqrt(self) -> "Value":
        return self.op("Sqrt")

    def softmax(self) -> "Value":
        return self.op("Softmax", axis=-1)

    def astype(self, dtype: Any) -> "Value":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reduce(self, how: str, axis: int = 1) -> "Value":
        """Apply "Sum", "Min" or the like along an axis. The result has two axes."""
        return self.op(f"Reduce{how}", [axis], keepdims=int(axis == 1))

    def argmax(self) -> "Value":
        return self.op("ArgMax", axis=1)

    def smallest(self, count: int) -> "list[Value]":
        """Return each row's smallest entries and their columns. Ties go to the first."""
        return self.graph.node("TopK", [self, [count]], 2, largest=0)

    def columns(self, start: int, stop: int) -> "Value":
        return self.op("Slice", [start], [stop], [1])

    def take(self, columns: Any) -> "Value":
        """Return the same columns of every row, in the shape of ``columns``."""
        return self.op("Gather", columns, axis=1)

    def take_along(self, columns: "Value") -> "Value":
        """Return each row's own columns."""
        return self.op("GatherElements", columns, axis=1)

    def look_up(self, table: Any) -> "Value":
        """Return ``table[self]``."""
        return self.graph.node("Gather", [table, self], 1)[0]

    def widened(self, width: int) -> "Value":
        """Repeat one column."""
        return self.op("Expand", [1, width])

    def flat(self) -> "Value":
        """Turn one column into a list."""
        return self.op("Squeeze", [1])

    def with_axis(self) -> "Value":
        """Insert a second axis, of length 1."""
        return self.op("Unsqueeze", [1])


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    return _elementwise("Where", condition, chosen, otherwise)


def hstack(parts: Sequence[Value]) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=1) if parts[1:] else parts[0]


def total(parts: Sequence[Value]) -> Value:
    return sum(parts[1:], parts[0])


def _elementwise(kind: str, *operands: Any) -> Value:
    # A lone number gets two axes. ONNX Runtime would otherwise fuse it into a product of matrices
    # beside it, and round it to float32.
    inputs = [
        each
        if isinstance(each, Value)
        else np.atleast_2d(float(each) if isinstance(each, int) else each)
        for each in operands
    ]
    graph = next(each.graph for each in operands if isinstance(each, Value))
    return graph.node(kind, inputs, 1)[0]


def _declaration(name: str, dtype: Any, shape: Sequence[int], doc: str) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, [_BATCH, *map(int, shape)], doc)


def _check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise InputError(
            "This model needs more than the 2 GB that an ONNX file can hold; fit it on fewer rows "
            f"or with a linear head, which stores none, or pass {option('embedding_only', True)}."
        )
