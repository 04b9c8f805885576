"""The built-in networks. Their layers' names are part of the model file."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn.compute._scatter import leading_axes, standardize
from marginlearn.deep._devices import has_float64
from marginlearn.deep._losses.batch import l2_normalize

_N_COMPONENTS = 64
_MLP_WIDTHS = (512, 512)
_CONV_WIDTHS = (32, 64, 64, 64)
# A feature map is averaged down to at most this many cells a side before the linear layer.
_GRID = 4
# A nearly constant column, such as a pixel at the edge, is divided by at least this fraction of the
# median deviation.
_LEAST_DEVIATION = 0.1


def widths_of(
    kind: str | nn.Module, shape: Sequence[int], n_components: int | None, hidden: Any
) -> tuple[list[int], int]:
    """Return the hidden widths and the output size, with defaults filled in.

    A model stores them, so the defaults are free to change.
    """
    wide = max(prod(shape), 2 * _N_COMPONENTS)
    defaults: dict[Any, tuple[Sequence[int], int]] = {
        "adapter": ([], prod(shape)),
        "mlp": (_MLP_WIDTHS, _N_COMPONENTS),
        "tanh": ([wide], wide),
    }
    usual, size = defaults.get(kind, (_CONV_WIDTHS, _N_COMPONENTS))
    return np.atleast_1d(usual if hidden is None else hidden).tolist(), n_components or size


def build_network(
    kind: str | nn.Module,
    shape: Sequence[int],
    hidden: Sequence[int],
    size: int,
    normalize: bool,
    centre: bool = False,
) -> nn.Sequential:
    """Build an untrained network from items to embeddings. Call `adapt` before training it.

    ``centre`` ends it with batch normalisation, before any scaling to unit length.
    """
    layers: list[nn.Module]
    width = prod(shape)
    if isinstance(kind, nn.Module):
        layers = [_Cast(), copy.deepcopy(kind), nn.Flatten()]
    elif kind == "adapter":
        layers = [nn.Flatten(), _Cast(), Adapter(width, size)]
    elif kind == "mlp":
        layers = [nn.Flatten(), _Scale(width), _Cast(), _mlp(width, hidden, size)]
    elif kind == "tanh":
        body = _tanh([width, *hidden, size])
        layers = [nn.Flatten(), _Scale(width, spread=width**-0.5), _Cast(), body]
    elif len(shape) == 1:
        raise InputError(f"network={kind!r} takes images, and these are vectors; use 'mlp'.")
    else:
        build = _conv if kind == "conv" else _Multiscale
        layers = [_Scale(shape[0], 1, 1), _Cast(), build(shape, hidden, size)]
    if centre:
        *_, last = layers[-1].modules()
        last.bias.requires_grad_(False)  # Its gradient is mere rounding, which Adam would follow.
        layers.append(nn.BatchNorm1d(size, affine=False))
    return nn.Sequential(*layers, *[_Sphere()] * normalize)


def adapt(network: nn.Sequential, sample: Floats) -> None:
    """Initialise the layers that depend on the data, from a sample of the items."""
    for layer in network:
        if isinstance(layer, _Scale | Adapter):
            layer.adapt(sample)


def place(network: nn.Sequential, device: torch.device) -> None:
    """Move a network to a device.

    Where that has no float64, columns are still standardised on the CPU, since float32 would
    lose those that lie far from zero.
    """
    for layer in network:
        is_double = isinstance(layer, _Scale) and layer.centre.dtype == torch.float64
        if has_float64(device) or not is_double:
            layer.to(device)


class Adapter(nn.Module):
    """A linear map that starts as the identity or, if narrower, as the leading principal axes."""

    start: Tensor

    def __init__(self, n_features: int, n_components: int) -> None:
        super().__init__()
        self.register_buffer("start", torch.eye(n_components, n_features), persistent=False)
        self.weight = nn.Parameter(self.start.clone())

    def adapt(self, sample: Floats) -> None:
        if len(self.start) < self.start.shape[1]:
            axes = leading_axes(sample.reshape(len(sample), -1), len(self.start))
            self.weight.data.copy_(self.start.copy_(torch.from_numpy(axes.copy())))

    def drift(self) -> Tensor:
        """Return the squared distance of the weights from their starting values."""
        return (self.weight - self.start).square().sum()

    def forward(self, rows: Tensor) -> Tensor:
        return rows @ self.weight.T


class _Scale(nn.Module):
    """A layer that standardises each column or channel. Columns are centred in float64."""

    centre: Tensor
    unit: Tensor

    def __init__(self, *shape: int, spread: float = 1.0) -> None:
        super().__init__()
        self.spread, dtype = spread, torch.float64 if len(shape) == 1 else torch.float32
        self.register_buffer("centre", torch.zeros(shape, dtype=dtype))
        self.register_buffer("unit", torch.ones(shape, dtype=dtype))

    def adapt(self, sample: Floats) -> None:
        values = sample if self.centre.ndim == 1 else np.moveaxis(sample, 1, -1)
        columns = values.reshape(-1, len(self.centre)).astype(np.float64)
        deviations = standardize(columns)[1]
        least = _LEAST_DEVIATION * np.median(deviations[deviations > 0]) if deviations.any() else 1
        units = np.maximum(deviations, least) / self.spread
        for buffer, found in [(self.centre, columns.mean(axis=0)), (self.unit, units)]:
            buffer.copy_(torch.from_numpy(found).view_as(buffer))

    def forward(self, items: Tensor) -> Tensor:
        return (items.to(self.centre.device) - self.centre) / self.unit


class _Cast(nn.Module):
    """A layer that casts to float32, or to the type that the network was later converted to."""

    like: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("like", torch.empty(0), persistent=False)

    def forward(self, items: Tensor) -> Tensor:
        return items.to(self.like.dtype).to(self.like.device)


class _Sphere(nn.Module):
    """A layer that scales each row to unit length."""

    def forward(self, rows: Tensor) -> Tensor:
        return l2_normalize(rows)


class _ChannelsLast(nn.Module):
    """A layer that switches to the channels-last layout, in which convolutions are faster."""

    def forward(self, images: Tensor) -> Tensor:
        # ``contiguous`` would take a single channel to be in that layout already.
        return torch.empty_like(images, memory_format=torch.channels_last).copy_(images)


class _AveragePool(nn.AdaptiveAvgPool2d):
    """torch's layer, run on the CPU for the uneven cells that Apple's GPU refuses."""

    output_size: tuple[int, int]

    def forward(self, images: Tensor) -> Tensor:
        if images.is_mps and np.remainder(images.shape[2:], self.output_size).any():
            return super().forward(images.cpu()).to(images.device)
        return super().forward(images)


def _mlp(n_features: int, hidden: Sequence[int], n_components: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([n_features, *hidden]):
        layers += [nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear([n_features, *hidden][-1], n_components))


def _tanh(widths: Sequence[int]) -> nn.Sequential:
    """Build DDML's network. Like the paper's, it nearly preserves distances at the start."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [linear := nn.Linear(before, after), nn.Tanh()]
        nn.init.orthogonal_(linear.weight)
        nn.init.zeros_(linear.bias)
    return nn.Sequential(*layers)


def _conv(shape: Sequence[int], hidden: Sequence[int], n_components: int) -> nn.Sequential:
    features, width = _features(shape, hidden)
    return nn.Sequential(features, nn.Linear(width, n_components))


def _features(shape: Sequence[int], hidden: Sequence[int], shrink: int = 1) -> tuple[Any, int]:
    """Build convolutional blocks that each halve the image. Return them and their output size."""
    sides = [-(-side // shrink) for side in shape[1:]]
    layers: list[nn.Module] = [_AveragePool((sides[0], sides[1]))] * (shrink > 1)
    layers += [_ChannelsLast()]
    for before, after in pairwise([shape[0], *hidden]):
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False)]
        if min(sides) > _GRID:  # Pooling first leaves the next two layers a quarter of the work.
            layers, sides = [*layers, nn.MaxPool2d(2, ceil_mode=True)], [-(-s // 2) for s in sides]
        layers += [nn.BatchNorm2d(after), nn.ReLU()]
    height, width = (min(side, _GRID) for side in sides)
    layers += [_AveragePool((height, width))] * (max(sides) > _GRID)
    return nn.Sequential(*layers, nn.Flatten()), [shape[0], *hidden][-1] * height * width


class _Multiscale(nn.Module):
    """Deep Ranking's network: a deep path, and two shallow ones at half and quarter size."""

    def __init__(self, shape: Sequence[int], hidden: Sequence[int], n_components: int) -> None:
        super().__init__()
        built = [_features(shape, hidden), *(_features(shape, hidden[:1], k) for k in (2, 4))]
        self.paths = nn.ModuleList(path for path, _ in built)
        self.join = nn.Linear(sum(width for _, width in built), n_components)

    def forward(self, images: Tensor) -> Tensor:
        return self.join(torch.cat([l2_normalize(path(images)) for path in self.paths], dim=1))
