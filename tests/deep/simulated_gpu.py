"""A device that, like Apple's GPU, has no float64 and does not mix its tensors with the CPU's.

Its tensors wrap the CPU's. torch can register one such device in a process and never forgets it,
so `test_devices.py` runs this file on its own. It prints each job's result on both devices.
"""

import json

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from marginlearn.deep import DeepMetric

_setup_privateuseone_for_python_backend("simulated")
torch.simulated.get_amp_supported_dtype = lambda: [torch.float16]
GPU, aten = torch.device("simulated:0"), torch.ops.aten
MAY_MIX = {aten.copy_.default, aten._to_copy.default, aten.index.Tensor, aten.index_put_.default}


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    n_made = 0

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=GPU)
        tensor.values_, OnGpu.n_made = values, OnGpu.n_made + 1
        return tensor

    def tolist(self):
        return self.values_.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        return dispatch(function, arguments, keywords or {})


class Simulation(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        return dispatch(function, arguments, keywords or {})


def dispatch(function, arguments, keywords):
    tensors = [each for each in tree_leaves([arguments, keywords]) if torch.is_tensor(each)]
    reads_gpu, asked = any(isinstance(each, OnGpu) for each in tensors), keywords.get("device")
    writes_gpu = reads_gpu if asked is None else asked.type == GPU.type
    if not (reads_gpu or writes_gpu):
        return function(*arguments, **keywords)
    if reads_gpu and function not in MAY_MIX and any(each.is_cpu and each.ndim for each in tensors):
        raise RuntimeError(f"{function} got tensors on two devices.")
    plain, named = tree_map(lambda x: getattr(x, "values_", x), (arguments, keywords))
    found = function(*plain, **named | ({"device": torch.device("cpu")} if asked else {}))
    if function._schema.is_mutable:
        return None if found is None else keywords.get("out", arguments[0])
    if not writes_gpu:
        return found
    found = tree_map(lambda x: OnGpu(x) if torch.is_tensor(x) else x, found)
    return return_and_correct_aliasing(function, arguments, keywords, found) if reads_gpu else found


RANDOM = np.random.default_rng(0)
y = np.arange(120) % 3
X = RANDOM.standard_normal((120, 6)) + y[:, None] + 1e9  # float32 would round these to one point
IMAGES = RANDOM.standard_normal((120, 6, 6))
PAIRS = np.array([(row, row + step) for row in range(110) for step in (3, 6, 9)])
GRADES = RANDOM.integers(3, size=len(PAIRS))
LOSSES = ["triplet", "contrastive", "ddml", "magnet", "supcon", "cosent", "multi-similarity"]
JOBS = {
    **{loss: ({"loss": loss}, "fit", X, y) for loss in [*LOSSES, "proxy-anchor", "arcface"]},
    "facenet": ({"mining": "facenet", "mine_every": 2}, "fit", X, y),
    "tanh": ({"network": "tanh"}, "fit", X, y),
    "adapter": ({"network": "adapter"}, "fit", X - 1e9, y),
    "a module": ({"network": torch.nn.Linear(6, 4)}, "fit", X - 1e9, y),
    "flattened images": ({"augment": True}, "fit", IMAGES, y),
    "multiscale": ({"network": "multiscale", "augment": True}, "fit", IMAGES, y),
    "graded pairs": ({}, "fit_pairs", X, PAIRS, GRADES),
    "pairs": ({}, "fit_pairs", X, PAIRS, GRADES > 0),
    "triplets": ({}, "fit_triplets", X, np.c_[PAIRS, PAIRS[:, 0] + 1]),
}


def outcome(device, settings, method, items, *given):
    small = {"hidden": [32], "batch_size": 27, "per_class": 4, "max_steps": 3, "check_every": 1}
    metric = getattr(DeepMetric(device=device, **small | settings), method)(items, *given)
    distances = metric.pair_distance(items[:5], items[5:10])
    return [*metric.history_["loss"][1:], *distances]


if __name__ == "__main__":
    found = {name: [outcome("cpu", *job)] for name, job in JOBS.items()}
    with Simulation(), torch.autograd.set_multithreading_enabled(False):
        for name, job in JOBS.items():
            OnGpu.n_made = 0
            found[name] += [outcome(str(GPU), *job), OnGpu.n_made]
    print(json.dumps(found))
