"""Two real processes against one. torchrun starts this file once, and each rank does every job.

The tests then read what the ranks found, and do the same jobs alone for comparison.
"""

import os
import pickle
import subprocess
import sys
import warnings
from contextlib import nullcontext, redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.testing import assert_close

from marginlearn import deep
from marginlearn.deep._distributed.batch_norm import synchronized_batch_norm

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
X, y = RANDOM.standard_normal((120, 6)), np.arange(120) % 3
X[:, 0] += y
IMAGES = RANDOM.standard_normal((120, 6, 6))
PAIRS = np.array([(row, row + step) for row in range(110) for step in (3, 6, 9)])
GRADES = RANDOM.integers(3, size=len(PAIRS))
LOSSES = {
    "contrastive": deep.ContrastiveLoss(2),
    "ddml": deep.DDMLLoss(),
    "supcon": deep.SupConLoss(),
    "cosent": deep.CoSENTLoss(),
    "multi-similarity": deep.MultiSimilarityLoss(),
    "magnet": deep.MagnetLoss(),
    **{each: deep.TripletLoss(1, each) for each in ["all", "batch_hard", "semihard", "facenet"]},
}
CUTS = [4, 5, 8, 0]


def own_rank():
    return int(os.environ.get("RANK", 0))


def seeded(build, seed):
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return build()


def gradients(name, cut):
    """Of eight rows, in a loop of one's own. Rank 0 has those before the cut."""
    network = seeded(lambda: nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 3)), 0).double()
    rows = np.arange(8)
    if distributed.is_initialized():
        network, rows = DistributedDataParallel(network), np.split(rows, [cut])[own_rank()]
    embedded, labels = network(torch.tensor(X[rows])), torch.tensor(y[rows])
    if name == "magnet":
        embedded, labels, clusters = deep.gather_batch(
            embedded, labels, ["ab"[k // 6] for k in rows]
        )
        LOSSES[name](embedded, labels, clusters=clusters).backward()
    else:
        LOSSES[name](*deep.gather_batch(embedded, labels)).backward()
    return [each.grad for each in network.parameters()]


def normalized(cut):
    """The gradients and running statistics of images whose mean is far from zero."""
    layer, images, pooling = (
        nn.BatchNorm2d(3).double(),
        IMAGES[:8].reshape(8, 3, 3, 4),
        nullcontext(),
    )
    if distributed.is_initialized():
        images, pooling = np.split(images, [cut])[own_rank()], synchronized_batch_norm(layer, None)
    given = torch.tensor(images + 1e6, requires_grad=True)
    with pooling:
        (whole,) = deep.gather_batch(layer(given))
    whole.pow(3).sum().backward()
    return whole.detach(), deep.gather_batch(given.grad)[0], layer.state_dict()


class Network(nn.Module):
    """Has a head that nothing uses, and batch normalisation that does more than torch's."""

    class Norm(nn.BatchNorm1d):
        def forward(self, rows):
            return super().forward(rows).tanh()

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 8, bias=False), self.Norm(8, momentum=None))
        self.head = nn.Linear(8, 2)

    def forward(self, rows):
        return self.body(rows)


class Softmax(nn.Linear):
    def forward(self, embeddings, labels):
        return nn.functional.cross_entropy(super().forward(embeddings), labels)


def small(network="mlp", loss="auto", **settings):
    defaults = {"hidden": [8], "batch_size": 27, "per_class": 4, "max_steps": 6, "check_every": 2}
    defaults |= {"n_components": 8, "validation_fraction": 0.2, "device": "cpu"}
    return deep.DeepMetric(network, loss, **defaults | settings)


FITS = {
    **{
        loss: lambda loss=loss: small(loss=loss).fit(X, y)
        for loss in ["triplet", "contrastive", "ddml", "magnet", "supcon", "cosent"]
    },
    **{
        loss: lambda loss=loss: small(loss=loss).fit(X, y)
        for loss in ["multi-similarity", "proxy-anchor", "arcface"]
    },
    "mined": lambda: small(mine_every=2).fit(X, y),
    "adapter": lambda: small("adapter", n_components=4).fit(X, y),
    "multiscale": lambda: small("multiscale").fit(IMAGES, y),
    "pairs": lambda: small().fit_pairs(X, PAIRS, GRADES > 0),
    "relevance": lambda: small().fit_pairs(X, PAIRS, GRADES, y),
    "triplets": lambda: small(margin=2).fit_triplets(X, np.c_[PAIRS, PAIRS[:, 0] + 1]),
    "stopped early": lambda: small(max_steps=99, patience=2, learning_rate=0.03).fit(X, y),
    # As in a script that sets no seed, each rank has weights and a generator of its own.
    "unseeded": lambda: small(
        seeded(Network, own_rank()),
        seeded(partial(Softmax, 8, 3), own_rank()),
        random_state=np.random.RandomState(own_rank()),
    ).fit(X, y),
}


def fitted(name):
    """The estimator, and its gradients at each step: Adam would hide a wrong factor in them.

    Last come all trained weights, the loss's own among them.
    """
    steps, weights = [], []

    def keep(optimizer, *_):
        weights[:] = optimizer.param_groups[0]["params"]
        steps.append([each.grad.clone() for each in weights if each.grad is not None])

    with register_optimizer_step_pre_hook(keep):
        metric = FITS[name]()
    return metric, steps, [each.detach() for each in weights]


class Noise:
    """An augmentation that may fail at some step."""

    def __init__(self, fails_at=None):
        self.fails_at, self.drawn = fails_at, []

    def __call__(self, batch):
        if len(self.drawn) == self.fails_at:
            raise MemoryError
        self.drawn.append(torch.randn_like(batch))
        return batch + 0.1 * self.drawn[-1]


def error_of(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error


def do_every_job(folder):
    rank, found = own_rank(), {}
    path = folder / f"checkpoint-{rank}"  # as on two machines, which share no files

    def noisy(fails_at=None, **settings):
        return small(loss="magnet", augment=Noise(fails_at), **settings).fit(X, y)

    # The first fit finds no process group, and the others find one.
    with redirect_stderr(StringIO()) as shown:
        found["whole"] = noisy(verbose=True)
    found["shown"] = shown.getvalue()
    # Kept errors keep alive whatever their frames hold, such as the connections.
    found["failure"] = error_of(lambda: noisy(3 if rank else None, checkpoint=path))
    found["resumed"] = noisy(checkpoint=path)
    found["other run"] = error_of(lambda: noisy(checkpoint=path, margin=3))
    found["other data"] = error_of(small().fit, X + rank, y)
    many = np.zeros((5000, 2))
    many[5] = rank  # It is not among 4,096 evenly spaced rows.
    found["one other item"] = error_of(small().fit, many, np.arange(5000) % 2)
    found["labels"] = error_of(deep.gather_batch, torch.ones(2, 3), [0] * (2 + rank))
    found |= {name: fitted(name) for name in FITS}
    found |= {(name, cut): gradients(name, cut) for name in LOSSES for cut in CUTS}
    found |= {("normalized", cut): normalized(cut) for cut in CUTS}
    (folder / f"found-{rank}").write_bytes(pickle.dumps(found))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    with subprocess.Popen([*command, __file__, folder], env=os.environ | loopback) as launcher:
        try:
            assert launcher.wait(timeout=300) == 0
        finally:
            launcher.terminate()  # A kill would leave the ranks running.
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            return super().find_class(__name__ if module == "__main__" else module, name)

    def read(rank):
        with (folder / f"found-{rank}").open("rb") as file:
            return Reader(file).load()

    return read(0), read(1)


def assert_identical(metric, other):
    assert_close(metric.network_.state_dict(), other.network_.state_dict(), rtol=0, atol=0)
    np.testing.assert_equal(metric.history_, other.history_)
    assert (metric.n_iter_, metric.best_step_) == (other.n_iter_, other.best_step_)


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_on_the_gathered_batch_gives_the_gradients_of_one_process(name, ranks):
    expected = gradients(name, None)
    assert expected[0].abs().max() > 1e-3
    for found in ranks:
        for cut in CUTS:
            assert_close(found[name, cut], expected)


@pytest.mark.parametrize("cut", CUTS)
def test_pooled_batch_normalisation_equals_torchs_on_the_whole_batch(cut, ranks):
    whole, gradient, statistics = normalized(None)
    for found in ranks:
        # Without DDP, nothing divides the two ranks' sum.
        assert_close(found["normalized", cut], (whole, 2 * gradient, statistics))


@pytest.mark.parametrize("name", FITS)
def test_a_fit_takes_the_steps_of_one_process_and_ends_the_same_on_every_rank(name, ranks):
    (first, steps, weights), (second, _, other_weights) = (found[name] for found in ranks)
    alone, expected, _ = fitted(name)
    assert_identical(first, second)
    assert_close(weights, other_weights, rtol=0, atol=0)
    assert expected[0][0].abs().max() > 1e-3
    assert_close(steps, expected, rtol=1e-3, atol=1e-4)
    assert_close(first.history_, alone.history_, rtol=1e-3, atol=1e-4, equal_nan=True)
    items = IMAGES if name == "multiscale" else X
    # Where a loss ignores a shift, its gradient is mere rounding, which Adam follows in full.
    distances = (pdist(each.transform(items)) for each in (first, alone))
    assert_close(*distances, rtol=1e-3, atol=1e-4)
    assert (first.n_iter_ < first.max_steps) == (name == "stopped early")


def test_each_rank_distorts_its_own_share_in_its_own_way(ranks):
    first, second = (found["whole"].augment.drawn[0] for found in ranks)
    whole = small(loss="magnet", augment=Noise()).fit(X, y).augment.drawn[0]
    assert len(first) + len(second) == len(whole)
    assert not torch.isin(first, second).any()


def test_progress_is_shown_once(ranks):
    assert ["DeepMetric" in found["shown"] for found in ranks] == [True, False]


def test_an_error_on_one_rank_ends_the_others_fit_even_if_it_is_caught(ranks):
    assert [type(found["failure"]) for found in ranks] == [RuntimeError, MemoryError]


def test_rank_0_writes_the_checkpoint_and_all_resume_from_it(ranks, folder):
    assert [path.name for path in folder.glob("*checkpoint*")] == ["checkpoint-0"]
    for found in ranks:
        assert len(found["resumed"].augment.drawn) == 4
        assert_identical(found["resumed"], found["whole"])
    alone = small(loss="magnet", augment=Noise(), checkpoint=folder / "checkpoint-0").fit(X, y)
    assert_identical(alone, ranks[1]["whole"])


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("other run", "checkpoint-0 is the checkpoint of a fit with other data"),
        ("other data", "Rank 1 has other data or settings than rank 0"),
        ("one other item", "Rank 1 has other data or settings than rank 0"),
        ("labels", "Rank 1 must give one label for each of its 2"),
    ],
)
def test_a_mistake_on_one_rank_is_named_on_all(job, message, ranks):
    assert all(message in str(found[job]) for found in ranks)


if __name__ == "__main__":
    warnings.simplefilter("error")
    do_every_job(Path(sys.argv[1]))
