"""The tests for a real GPU. ``TEST_DEVICE`` names another device, even the CPU."""

import copy
import os
import pickle

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from marginlearn import deep
from marginlearn.deep._devices import choose_device, has_float64
from marginlearn.evaluation import retrieval_scores

ASKED = os.environ.get("TEST_DEVICE", "auto")
DEVICE = choose_device(ASKED)
pytestmark = pytest.mark.skipif(ASKED == "auto" and DEVICE.type == "cpu", reason="needs a GPU")
on_cuda = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a CUDA GPU")

MININGS = ["all", "batch_hard", "semihard", "facenet"]
with torch.random.fork_rng([]):
    torch.manual_seed(0)
    LOSSES = [
        *(deep.ContrastiveLoss(6), deep.DDMLLoss(), deep.SupConLoss(), deep.CoSENTLoss()),
        *(deep.MagnetLoss(), deep.MultiSimilarityLoss()),
        *(deep.ProxyAnchorLoss(8, 16), deep.ArcFaceLoss(8, 16)),
        *(deep.TripletLoss(mining=each) for each in MININGS),
    ]
HALVES = [torch.bfloat16, torch.float16]
DIGITS = load_digits()


def test_every_loss_is_tried():
    assert {type(loss).__name__ for loss in LOSSES} == {n for n in deep.__all__ if "Loss" in n}


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: getattr(loss, "mining", str(loss)))
def test_a_loss_gives_the_cpus_value_and_gradients_and_survives_half_precision(loss):
    values, y = np.random.default_rng(0).standard_normal((96, 16)), torch.arange(96) % 8

    def on(device, dtype):
        X, own = torch.tensor(values, dtype=dtype).to(device), copy.deepcopy(loss).to(device)
        with torch.autocast(device.type, dtype if dtype in HALVES else None, dtype in HALVES):
            value = own(X.requires_grad_(), y.to(device))
        gradients = torch.autograd.grad(value, [X, *own.parameters()])
        return [each.cpu().double() for each in (value, *gradients)]

    expected = on(torch.device("cpu"), torch.float64)
    if has_float64(DEVICE):
        torch.testing.assert_close(on(DEVICE, torch.float64), expected, rtol=1e-6, atol=1e-7)
    # In float32, a few triplets may fall on the other side of a boundary.
    for found, exact in zip(on(DEVICE, torch.float32), expected, strict=True):
        assert (found - exact).norm() < 0.01 * exact.norm()
    for dtype in HALVES:
        value, *gradients = on(DEVICE, dtype)
        torch.testing.assert_close(value, expected[0], rtol=0.05, atol=0)
        assert all(each.isfinite().all() for each in gradients)


@pytest.mark.parametrize("half", [HALVES[0], pytest.param(HALVES[1], marks=on_cuda)])
@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"loss": loss}
            for loss in ["auto", "magnet", "multi-similarity", "proxy-anchor", "arcface"]
        ),
        {"mine_every": 50},
        {"network": "multiscale", "augment": True},
    ],
    ids=str,
)
def test_a_network_trains_there_and_the_result_opens_on_the_cpu(settings, half, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: half == torch.bfloat16)
    metric = deep.DeepMetric(max_steps=200, device=ASKED, **settings)
    embedded = metric.fit(DIGITS.images[:900], DIGITS.target[:900]).transform(DIGITS.images[900:])
    if has_float64(DEVICE) or "network" in settings:
        assert next(metric.network_.parameters()).device == DEVICE
    assert retrieval_scores(embedded, DIGITS.target[900:])["precision_at_1"] > 0.95
    twin = pickle.loads(pickle.dumps(metric))
    assert next(twin.network_.parameters()).is_cpu
    np.testing.assert_allclose(twin.transform(DIGITS.images[900:]), embedded, atol=5e-3)


def test_the_network_runs_on_the_device_and_in_half_precision_only_while_cuda_trains():
    seen, network = set(), torch.nn.Linear(64, 8)
    network.register_forward_hook(
        lambda net, _, out: seen.add((net.training, out.itemsize, out.device))
    )
    deep.DeepMetric(network, max_steps=2, device=ASKED).fit_transform(DIGITS.data, DIGITS.target)
    assert seen == {(True, 2 if DEVICE.type == "cuda" else 4, DEVICE), (False, 4, DEVICE)}


def fit(steps, checkpoint, device=ASKED):
    budget = iter(range(steps))
    metric = deep.DeepMetric(max_steps=30, check_every=10, checkpoint=checkpoint, device=device)
    metric.augment = lambda batch: batch + 0 * next(budget) + torch.randn_like(batch)
    return metric.fit_transform(DIGITS.data, DIGITS.target)


def test_a_run_resumes_there(tmp_path):
    with pytest.raises(StopIteration):
        fit(25, tmp_path / "run")
    np.testing.assert_allclose(fit(10, tmp_path / "run"), fit(30, None), atol=1e-6)


def test_a_run_of_the_cpu_resumes_on_a_card_without_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: False)
    with pytest.raises(StopIteration):
        fit(25, tmp_path / "run", "cpu")
    assert retrieval_scores(fit(10, tmp_path / "run"), DIGITS.target)["precision_at_1"] > 0.9


def test_training_that_cannot_fit_the_memory_says_what_to_lower():
    too_much = deep.DeepMetric(
        augment=lambda batch: batch.float().to(DEVICE).repeat(2**40, 1), device=ASKED
    )
    with pytest.raises(MemoryError, match="lower batch_size"):
        too_much.fit(DIGITS.data, DIGITS.target)
