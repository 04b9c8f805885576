import pickle

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from marginlearn import deep
from marginlearn.evaluation import retrieval_scores

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

MININGS = ["all", "batch_hard", "semihard", "facenet"]
PAIR_LOSSES = [deep.ContrastiveLoss(6), deep.DDMLLoss(), deep.SupConLoss(), deep.CoSENTLoss()]
LOSSES = [*PAIR_LOSSES, deep.MagnetLoss(), *(deep.TripletLoss(mining=each) for each in MININGS)]
DIGITS = load_digits()


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: getattr(loss, "mining", str(loss)))
def test_a_loss_gives_the_cpus_value_and_gradient_and_survives_half_precision(loss):
    values, y = np.random.default_rng(0).standard_normal((96, 16)), torch.arange(96) % 8
    found = []
    for device in ["cpu", "cuda"]:
        X = torch.tensor(values, device=device, requires_grad=True)
        (value := loss(X, y)).backward()
        found.append([value.cpu(), X.grad.cpu()])
    torch.testing.assert_close(*found)
    for dtype in [torch.float16, torch.bfloat16]:
        X = torch.tensor(values, device="cuda", dtype=dtype, requires_grad=True)
        with torch.autocast("cuda", dtype):
            (value := loss(X, y.cuda())).backward()
        torch.testing.assert_close(value.cpu().double(), found[0][0], rtol=0.05, atol=0)
        assert X.grad.isfinite().all()


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "settings",
    [{}, {"loss": "magnet"}, {"mine_every": 50}, {"network": "multiscale", "augment": True}],
    ids=str,
)
def test_auto_trains_on_the_gpu_and_the_result_opens_on_the_cpu(settings, half, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: half == torch.bfloat16)
    metric = deep.DeepMetric(max_steps=200, **settings)
    embedded = metric.fit(DIGITS.images[:900], DIGITS.target[:900]).transform(DIGITS.images[900:])
    assert next(metric.network_.parameters()).is_cuda
    assert retrieval_scores(embedded, DIGITS.target[900:])["precision_at_1"] > 0.95
    twin = pickle.loads(pickle.dumps(metric))
    assert next(twin.network_.parameters()).is_cpu
    np.testing.assert_allclose(twin.transform(DIGITS.images[900:]), embedded, atol=5e-3)


def test_the_network_runs_in_half_precision_only_while_it_trains():
    types = set()
    network = torch.nn.Linear(64, 8)
    network.register_forward_hook(lambda layer, _, out: types.add((layer.training, out.itemsize)))
    deep.DeepMetric(network, max_steps=2).fit_transform(DIGITS.data, DIGITS.target)
    assert types == {(True, 2), (False, 4)}


def test_a_run_resumes_on_the_gpu(tmp_path):
    def fit(steps, checkpoint):
        budget = iter(range(steps))
        metric = deep.DeepMetric(max_steps=30, check_every=10, checkpoint=checkpoint)
        metric.augment = lambda batch: batch + 0 * next(budget) + torch.randn_like(batch)
        return metric.fit_transform(DIGITS.data, DIGITS.target)

    with pytest.raises(StopIteration):
        fit(25, tmp_path / "run")
    np.testing.assert_allclose(fit(10, tmp_path / "run"), fit(30, None), atol=1e-6)
