"""What a GPU would meet, on a CPU. `test_gpu.py` has the tests for a real one."""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import PropertyMock, patch

import numpy as np
import pytest
import torch

from marginlearn import Index
from marginlearn.deep import Augmentation, DeepMetric, _training
from marginlearn.deep._devices import choose_device
from marginlearn.deep._networks import _AveragePool
from marginlearn.neighbors._index import _FEWEST_APPROXIMATED

from samples import blobs

X, y = blobs()
LACKS_OF_MEMORY = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    RuntimeError("MPS backend out of memory (MPS allocated: 17.96 GB)."),
]


class Watched(torch.nn.Linear):
    """A network that calls the test before each batch. A copy of it calls the same function."""

    def __init__(self, watch):
        super().__init__(4, 3)
        self.watch = watch

    def forward(self, rows):
        self.watch(self.training, len(rows))
        return super().forward(rows)


@pytest.mark.slow
def test_a_device_without_float64_trains_as_the_cpu_does():
    script = Path(__file__).with_name("simulated_gpu.py")
    found = json.loads(subprocess.check_output([sys.executable, script]))
    assert found
    for name, (expected, simulated, n_tensors_on_gpu) in found.items():
        assert n_tensors_on_gpu > 100, name
        np.testing.assert_allclose(simulated, expected, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("gpus", "rank", "expected"),
    [
        ([], None, "cpu"),
        (["mps"], None, "mps"),
        (["mps"], "1", "cpu"),
        (["cuda", "mps"], None, "cuda"),
        (["cuda"], "1", "cuda:1"),
    ],
)
def test_auto_takes_a_gpu_that_it_can_use(gpus, rank, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: "cuda" in gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "mps" in gpus)
    monkeypatch.setattr(torch, "empty", lambda size, device: type("Empty", (), {"device": device}))
    if rank:
        monkeypatch.setenv("LOCAL_RANK", rank)
    assert choose_device("auto") == expected


def test_what_stands_in_for_the_operators_that_apples_gpu_lacks_gives_the_same_images():
    images = torch.rand(5, 2, 7, 9)

    def changed():
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return Augmentation(shift=0.5, warp=0.1)(images), _AveragePool((4, 4))(images)

    expected = changed()
    with patch.object(torch.Tensor, "is_mps", PropertyMock(return_value=True)):
        torch.testing.assert_close(changed(), expected)


@pytest.mark.parametrize("first", [None, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("second", [None, torch.float16], ids=str)
def test_a_run_resumes_whether_or_not_either_device_scales_gradients(
    first, second, tmp_path, monkeypatch
):
    def fit(half, n_steps, checkpoint=tmp_path / "run"):
        budget = iter(range(n_steps))
        monkeypatch.setattr(_training, "half_precision", lambda device: half)
        metric = DeepMetric(hidden=[8], max_steps=6, check_every=2, device="cpu")
        metric.set_params(checkpoint=checkpoint, augment=lambda batch: batch + 0 * next(budget))
        return metric.fit_transform(X, y)

    with pytest.raises(StopIteration):
        fit(first, 3)
    np.testing.assert_allclose(fit(second, 4), fit(None, 6, None), atol=1e-5)


@pytest.mark.parametrize("lack", LACKS_OF_MEMORY, ids=["cuda", "mps"])
def test_training_says_what_to_lower_when_the_memory_runs_out(lack):
    def watch(is_training, n_rows):
        if is_training:
            raise lack

    with pytest.raises(MemoryError, match="training on cpu; lower batch_size from 256") as caught:
        DeepMetric(Watched(watch), device="cpu").fit(X, y)
    assert isinstance(caught.value, torch.OutOfMemoryError)


def test_a_command_says_so_in_one_line_when_the_cpus_memory_runs_out(run):
    np.savetxt("a.csv", np.c_[X, y], delimiter=",", header="a,b,c,d,y", comments="")
    huge = f"hidden={2**55}"
    outcome = run("fit", "a.csv", "--label=y", "--method=triplet", "--set", huge, "-o", "m")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "The memory ran out while training" in outcome.err


def test_other_errors_of_torch_are_left_as_they_are():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied") as caught:
        DeepMetric(torch.nn.Linear(5, 3), device="cpu").fit(X, y)
    assert not isinstance(caught.value, MemoryError)


def test_embedding_halves_its_batch_until_it_fits():
    room, asked = [np.inf], []

    def watch(is_training, n_rows):
        asked.append(n_rows)
        if n_rows > room[0]:
            raise LACKS_OF_MEMORY[0]

    metric = DeepMetric(Watched(watch), max_steps=1, device="cpu").fit(X, y)
    expected, room[0], asked[:] = metric.transform(X), 30, []
    np.testing.assert_allclose(metric.transform(X), expected, atol=1e-6)
    assert asked == [90, 45, 22, 22, 22, 22, 2]
    room[0] = 0
    with pytest.raises(MemoryError, match="one item; pass device='cpu'"):
        metric.transform(X)


def test_on_macos_torch_and_faiss_keep_to_one_thread_each(monkeypatch):
    import faiss

    used, plain = [], faiss.omp_set_num_threads
    monkeypatch.setattr(faiss, "omp_set_num_threads", lambda n: used.append(n) or plain(n))
    network = Watched(lambda *_: used.append(torch.get_num_threads()))
    points = np.random.default_rng(0).standard_normal((_FEWEST_APPROXIMATED, 4))

    def most_threads():
        used.clear()
        DeepMetric(network, max_steps=1, n_jobs=2, device="cpu").fit(X, y)
        by_torch, used[:] = max(used), []
        Index(approximate=True, n_jobs=2).add(points).search(points[:600], 2)
        return by_torch, max(used[::2])  # Every second call restores the number.

    assert most_threads() == (2, 2)
    monkeypatch.setattr(
        "marginlearn.compute._threads.sys",
        type("Mac", (), {"platform": "darwin", "modules": sys.modules}),
    )
    assert most_threads() == (1, 1)
