import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning import losses
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.testing import assert_close

from marginlearn.constraints import draw_pairs
from marginlearn.deep import (
    ArcFaceLoss,
    DeepMetric,
    MultiSimilarityLoss,
    ProxyAnchorLoss,
    TripletMiner,
)

import deep_reference as reference
from samples import blobs

either = pytest.mark.parametrize("kind", [ArcFaceLoss, ProxyAnchorLoss])
labellings, seeds = st.lists(st.integers(0, 3), min_size=1, max_size=9), st.integers(0, 999)


def rows(n, seed=0):
    return torch.tensor(np.random.default_rng(seed).standard_normal((n, 3)), requires_grad=True)


def made(kind, classes=4, *settings):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return kind(classes, 3, *settings).double()


def proxies_of(loss):
    return loss.W.T if isinstance(loss, ArcFaceLoss) else loss.proxies


def assert_same(found, expected, *inputs):
    """In value, and in the gradient of each input."""
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each, inputs) for each in (found, expected)))


@given(labellings, seeds, st.sampled_from([(), (0.3, 2), (0, 200)]))
def test_proxy_anchor_equals_a_plain_loop(y, seed, settings):
    X, loss = rows(len(y), seed), made(ProxyAnchorLoss, 4, *settings)
    assert_same(loss(X, y), reference.proxy_anchor(X, y, loss.proxies, *settings), X, loss.proxies)


@given(labellings, seeds, st.sampled_from([(), (80, 2), (0, 10)]))
def test_arcface_equals_a_plain_loop(y, seed, settings):
    X, loss = rows(len(y), seed), made(ArcFaceLoss, 4, *settings)
    expected = reference.mean(reference.arcface(X, y, loss.W.T, *settings), X)
    assert_same(loss(X, torch.tensor(y)), expected, X, loss.W)


@pytest.mark.parametrize("kind", [ArcFaceLoss, ProxyAnchorLoss, MultiSimilarityLoss])
@pytest.mark.parametrize("is_mined", [False, True])
def test_the_defaults_give_pytorch_metric_learnings_value_and_gradients(kind, is_mined):
    X, y, sizes = rows(30), torch.arange(30) % 5, () if kind is MultiSimilarityLoss else (7, 3)
    ours, theirs = kind(*sizes).double(), getattr(losses, kind.__name__)(*sizes).double()
    ours.load_state_dict(theirs.state_dict())
    triplets = TripletMiner(mining="facenet")(X, y) if is_mined else None
    values = {loss: loss(X, y, triplets) for loss in (ours, theirs)}
    found, expected = (
        [value, *torch.autograd.grad(value, [X, *loss.parameters()])]
        for loss, value in values.items()
    )
    assert_close(found, expected)


def test_index_tuples_weigh_each_row_by_how_often_they_name_it():
    X, y, loss = rows(5), [0, 0, 1, 2, 3], made(ArcFaceLoss)
    terms = reference.arcface(X, y, loss.W.T)
    expected = (terms[0] + terms[1] + terms[2] / 2 + terms[3] / 2) / 5
    assert_same(loss(X, y, ([0, 1], [1, 0], [2, 3])), expected, X, loss.W)
    assert_close(loss(X, y, ([], [], [])), loss(X, y))


@either
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("factor", [1, -1, 0, 300])
def test_rows_on_their_proxies_or_opposite_have_finite_gradients(kind, dtype, factor):
    loss = made(kind).float()
    X = (factor * proxies_of(loss)).detach().to(dtype).requires_grad_()
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        found = loss(X, torch.arange(4))
    assert found == loss(X.float(), torch.arange(4))
    assert all(
        each.isfinite().all() for each in torch.autograd.grad(found, [X, *loss.parameters()])
    )


@either
@pytest.mark.parametrize("names", [torch.tensor([3, 70, 900]), np.array(["ant", "bee", "cat"])])
def test_any_labels_will_do_once_the_loss_knows_them(kind, names):
    X, y = rows(5), np.array([2, 0, 2, 2, 0])
    assert_close(made(kind, names[[2, 0, 1, 1]])(X, names[y]), made(kind, 3)(X, y))
    with pytest.raises(ValueError, match=r"'(900|cat)' has no proxy; give all the training labels"):
        made(kind, 3)(X, names[y])


@either
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda loss: loss(rows(2), torch.tensor([0, -1])), "'-1' has no proxy"),
        (lambda loss: loss(rows(2), torch.tensor([0, 0.5])), "'0.5' has no proxy"),
        (lambda loss: loss(rows(2), None, ([0], [1], [1])), "one class for each of 2"),
        (lambda loss: loss(rows(2)[:, :2], [0, 1]), "pass embedding_size=2"),
        (lambda loss: loss(rows(2), [0, 1], None, rows(2), [0, 1]), "leave ref_emb out"),
        (lambda loss: loss.to("meta")(rows(2), [0, 1]), r"move the loss with \.to"),
        (lambda loss: DeepMetric(loss=loss).fit(np.eye(20), np.arange(20) % 5), "num_classes=5"),
        (
            lambda loss: DeepMetric(loss=loss).fit_pairs(np.eye(4), *draw_pairs([0, 0, 1, 1], 4)),
            "needs class labels",
        ),
    ],
)
def test_mistakes_are_named(kind, call, message):
    with pytest.raises(ValueError, match=message):
        call(made(kind))


@pytest.mark.parametrize(
    "loss", ["arcface", "proxy-anchor", ProxyAnchorLoss(["x", "y", "z"], 5)], ids=str
)
def test_a_fit_trains_the_proxies_toward_their_classes(loss):
    (X, y), seen = blobs(apart=6), []
    metric = DeepMetric("mlp", loss, 5, 150, hidden=[16], learning_rate=0.03, device="cpu")

    def keep(optimizer, *_):
        seen.append(optimizer.param_groups[0]["params"][-1].detach().clone())

    with register_optimizer_step_post_hook(keep):
        embedded = metric.fit_transform(X, np.array(["x", "y", "z"])[y])
    first, last = (
        each.numpy() if loss == "arcface" else each.numpy().T for each in (seen[0], seen[-1])
    )
    assert np.linalg.norm(last - first) > 0.2 * np.linalg.norm(first)
    assert np.mean((embedded @ (last / np.linalg.norm(last, axis=0))).argmax(axis=1) == y) > 0.95


def test_among_many_classes_proxy_anchor_does_not_turn_all_embeddings_one_way():
    random, y = np.random.default_rng(0), np.arange(4000) // 2
    X = random.standard_normal((2000, 8))[y] + 0.1 * random.standard_normal((4000, 8))
    metric = DeepMetric("mlp", "proxy-anchor", 16, 150, hidden=[32], batch_size=32, device="cpu")
    assert np.linalg.norm(metric.fit_transform(X, y).mean(axis=0)) < 0.3
