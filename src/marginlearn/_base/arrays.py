"""Type aliases for the arrays that pass between the layers, and a few helpers."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]


def as_array(value: Any, *, keep_sparse: bool = False) -> Any:
    """Return a tensor, or a list of tensors, as a NumPy array, and anything else unchanged.

    The tensor may be sparse, quantized, part of a graph or on any device. Floats that NumPy lacks,
    such as bfloat16, become float32. Tensors of different shapes give a list of arrays.
    With ``keep_sparse``, a sparse matrix becomes SciPy's, and so is never held dense.
    """
    # Whoever holds a tensor has imported torch, which is optional and takes long.
    if type(value) is np.ndarray or (torch := sys.modules.get("torch")) is None:
        return value
    if isinstance(value, torch.Tensor):
        if value.is_nested:
            return as_array(value.unbind())
        tensor = value.detach().cpu()
        if keep_sparse and tensor.layout != torch.strided and tensor.sparse_dim() == 2:
            entries = tensor.to_sparse_coo().coalesce()
            if (values := as_array(entries.values())).ndim == 1:
                places = tuple(entries.indices().numpy())
                return csr_array((values.astype(np.float64), places), shape=tuple(tensor.shape))
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        if tensor.is_floating_point() and tensor.dtype not in (torch.half, torch.double):
            tensor = tensor.float()
        return tensor.numpy(force=True)
    if isinstance(value, list | tuple) and _starts_with(value, torch.Tensor):
        rows = [as_array(row) for row in value]
        try:
            return np.array(rows)
        except ValueError:
            return rows
    return value


def as_list(given: Any) -> list[Any]:
    """Return one value, several or none as a list."""
    if np.iterable(given) and not isinstance(given, str):
        return list(as_array(given))
    return [] if given is None else [given]


def detached(items: Any) -> Any:
    """Return the items for a caller's own function, with any tensors such that NumPy reads them.

    They stay tensors, since the function may be written in torch.
    """
    if type(items) is np.ndarray or (torch := sys.modules.get("torch")) is None:
        return items
    if isinstance(items, torch.Tensor):
        return detached(items.unbind()) if items.is_nested else torch.from_numpy(as_array(items))
    is_list = isinstance(items, list | tuple) and _starts_with(items, torch.Tensor)
    return [*map(detached, items)] if is_list else items


def _starts_with(value: Any, kind: type) -> bool:
    """Tell whether the first element of nested lists is of a type."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, kind)


def power_of_two_scale(magnitude: float) -> float:
    """Return the power of two that brings ``magnitude`` into [0.5, 1).

    Multiplying by it rounds nothing, and keeps squares from overflowing or vanishing.
    """
    return float(np.ldexp(1.0, min(-int(np.frexp(magnitude)[1]), 1000)))


def members_of(classes: Ints) -> list[Ints]:
    """Return the rows of each class, in order. Classes are numbered from 0."""
    return np.split(np.argsort(classes, kind="stable"), np.bincount(classes).cumsum()[:-1])
