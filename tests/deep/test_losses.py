import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from marginlearn.deep import (
    ContrastiveLoss,
    CoSENTLoss,
    DDMLLoss,
    MagnetLoss,
    MultiSimilarityLoss,
    SupConLoss,
    TripletLoss,
    TripletMiner,
)
from marginlearn.deep._devices import isolated_torch
from marginlearn.deep._losses.triplet import counting

import deep_reference as reference

MININGS = ["all", "batch_hard", "semihard", "facenet"]
LOSSES = {
    "contrastive": ContrastiveLoss(2),
    "ddml": DDMLLoss(),
    "supcon": SupConLoss(),
    "cosent": CoSENTLoss(),
    "multi-similarity": MultiSimilarityLoss(),
    "magnet": MagnetLoss(),
    **{mining: TripletLoss(0.5, mining) for mining in MININGS},
    "unsquared": TripletLoss(0.5, "all", normalize=False, squared=False),
}
every_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
labellings = st.lists(st.integers(0, 3), min_size=2, max_size=9)
seeds = st.integers(0, 999)


def rows(n, seed=0, d=3):
    return torch.tensor(np.random.default_rng(seed).standard_normal((n, d)), requires_grad=True)


def by_sorting(loss, *arguments):
    """As on a GPU, or for very large classes."""
    with patch.object(counting, "_MOST_SCANNED", 0):
        return loss(*arguments)


def assert_same(found, expected, X):
    """In value and in gradient."""
    assert_close(found, expected)
    assert_close(
        *(torch.autograd.grad(each, X, retain_graph=True)[0] for each in (found, expected))
    )


@given(labellings, seeds)
def test_pair_losses_equal_plain_loops(y, seed):
    X, pairs = rows(len(y), seed), reference.labelled_pairs(y)
    assert_same(ContrastiveLoss(2)(X, y), reference.contrastive(X, pairs, 2), X)
    assert_same(DDMLLoss(2, 0.5)(X, y), reference.ddml(X, pairs, 2, 0.5), X)
    assert_same(SupConLoss(0.3)(X, y), reference.supcon(X, y, 0.3), X)
    assert_same(CoSENTLoss(5)(X, y), reference.cosent(X, pairs, 5), X)
    assert_same(MultiSimilarityLoss()(X, y), reference.multi_similarity(X, y), X)
    assert_same(MultiSimilarityLoss(9, 3, 0)(X, y), reference.multi_similarity(X, y, 9, 3, 0), X)


@pytest.mark.parametrize("mining", MININGS)
@given(labellings, seeds, st.booleans(), st.booleans())
def test_triplet_loss_and_miner_equal_a_plain_loop(mining, y, seed, normalize, squared):
    X, settings = rows(len(y), seed), {"normalize": normalize, "squared": squared}
    hinges = reference.hinges(X, y, mining, 1, normalize, squared)
    expected, loss = reference.mean([*hinges.values()], X), TripletLoss(1, mining, **settings)
    assert_same(loss(X, y), expected, X)
    assert loss.n_active == len(hinges)
    assert_same(by_sorting(loss, X, y), expected, X)
    assert loss.n_active == len(hinges)
    triplets = TripletMiner(1, mining, **settings)(X, y)
    assert sorted(map(tuple, torch.stack(triplets, dim=1).tolist())) == sorted(hinges)
    assert_same(loss(X, indices_tuple=triplets), expected, X)


@pytest.mark.parametrize("mining", ["all", "semihard"])
def test_a_batch_of_several_blocks_equals_its_listed_triplets(mining):
    X, y = rows(700, d=8), torch.arange(700) % 200
    triplets = TripletMiner(mining=mining, max_triplets=10**7)(X, y)
    loss, expected = TripletLoss(mining=mining), TripletLoss()(X, indices_tuple=triplets)
    assert_same(loss(X, y), expected, X)
    assert_same(by_sorting(loss, X, y), expected, X)
    split = X[:300], y[:300], None, X[300:], y[300:]
    assert_same(loss(*split), by_sorting(loss, *split), X)


@pytest.mark.parametrize("squared", [True, False])
def test_the_triplet_loss_is_the_same_on_any_number_of_threads(squared):
    def on(n_threads):
        X = rows(600, d=64).float()
        with isolated_torch(X.device, n_threads):
            value = TripletLoss(squared=squared)(X, torch.arange(600) % 30)
            return value, torch.autograd.grad(value, X)

    assert_close(on(1), on(3), rtol=0, atol=0)


# torch's forward mode loads a part of torch that torch has deprecated.
@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize("name", ["semihard", "unsquared"])
def test_the_triplet_loss_can_be_differentiated_twice_forwards_and_by_torch_func(name):
    X, y, loss = rows(9), torch.arange(9) % 3, LOSSES[name]
    assert torch.autograd.gradgradcheck(lambda X: loss(X, y), X)
    assert torch.autograd.gradcheck(lambda X: loss(X, y), X, check_forward_ad=True)
    assert_close(torch.func.grad(loss)(X, y), torch.autograd.grad(loss(X, y), X)[0])


@pytest.mark.parametrize("fault", [torch.nan, torch.inf, 1e30])
def test_an_embedding_out_of_range_shows_in_the_triplet_loss(fault):
    X = rows(9).detach().float()
    X[4, 1] = fault
    assert not TripletLoss(normalize=False)(X, torch.arange(9) % 3).isfinite()


@pytest.mark.parametrize("mining", MININGS)
def test_tied_distances_follow_the_strict_inequalities(mining):
    X, y = torch.tensor([[0.0], [1], [-1], [2], [1], [0], [-2], [-1]]), [0, 0, 1, 1, 1, 0, 2, 2]
    loss, hinges = TripletLoss(3, mining, normalize=False), reference.hinges(X, y, mining, 3, False)
    for compute in [TripletLoss.forward, by_sorting]:
        assert_close(compute(loss, X, y), reference.mean([*hinges.values()], X))
        assert loss.n_active == len(hinges)


def test_the_miner_keeps_to_its_cap_and_favours_no_triplet():
    X, y = rows(8), [0, 0, 0, 1, 1, 1, 2, 2]
    counts = dict.fromkeys(reference.hinges(X, y, "all", 9), 0)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for _ in range(300):
            triplets = torch.stack(TripletMiner(9, "all", max_triplets=24)(X, y), dim=1)
            assert len(triplets.unique(dim=0)) == 24
            for triplet in triplets.tolist():
                counts[tuple(triplet)] += 1
    np.testing.assert_allclose([*counts.values()], 300 * 24 / len(counts), rtol=0.35)


@given(labellings, seeds)
def test_magnet_equals_a_plain_loop_at_any_scale(y, seed):
    y, clusters = [0, 0, 1, *y], [0, 0, 0, *np.random.default_rng(seed).integers(2, size=len(y))]
    X, loss = rows(len(y), seed), MagnetLoss(2)
    expected = reference.magnet(X, y, clusters, 2)
    assert_same(loss(X, y, clusters=clusters), expected.mean(), X)
    assert_close(loss.row_losses, expected)
    for scale in [1e-25, 7, 1e25]:
        found = loss(scale * X.float(), y, clusters=clusters)
        assert_close(found, expected.mean().float(), rtol=1e-3, atol=1e-4)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=7), seeds)
def test_cosent_on_graded_pairs_equals_a_plain_loop(grades, seed):
    X, m = rows(2 * len(grades), seed), len(grades)
    expected = reference.cosent(X, [(k, m + k, grade) for k, grade in enumerate(grades)])
    assert_same(CoSENTLoss()(X[:m], grades, ref_emb=X[m:]), expected, X)
    assert_same(CoSENTLoss()(X, torch.tensor(grades), (range(m), range(m, 2 * m))), expected, X)


def test_ddml_adds_half_the_decayed_weights():
    X, y, layer = rows(4), [0, 0, 1, 1], torch.nn.Linear(2, 3)
    added = DDMLLoss(weight_decay=0.4, parameters=layer.parameters())(X, y) - DDMLLoss()(X, y)
    assert_close(added.float(), 0.2 * (layer.weight.square().sum() + layer.bias.square().sum()))


@every_loss
def test_gradcheck(loss):
    X, y = rows(9), torch.arange(9) % 3
    assert loss(X, y) > 0
    assert torch.autograd.gradcheck(lambda X: loss(X, y), X)


def test_index_tuples_select_exactly_their_pairs_with_repeats():
    X, pairs = rows(6), [(0, 1, True), (0, 1, True), (4, 2, True), (0, 3, False), (5, 1, False)]
    indices = [0, 0, 4], [1, 1, 2], [0, 5], [3, 1]
    assert_same(ContrastiveLoss(3)(X, None, indices), reference.contrastive(X, pairs, 3), X)
    assert_same(DDMLLoss()(X, None, indices), reference.ddml(X, pairs), X)
    hinge = reference.squared(X[0], X[1]) - reference.squared(X[0], X[3]) + 50
    assert_same(TripletLoss(50, "all", normalize=False)(X, None, indices), hinge, X)

    y, loss = [0, 0, 0, 1, 1, 1], MagnetLoss(3)
    assert_same(loss(X, y, ([0], [1], [4])), reference.magnet(X, y, y, 3)[[0, 1, 4]].mean(), X)


@pytest.mark.parametrize("name", [name for name in LOSSES if name != "magnet"])
def test_references_stand_in_for_the_other_rows_of_the_batch(name):
    X, y, loss = rows(12), torch.arange(12) % 3, LOSSES[name]
    is_same = y[:4, None] == y[4:]
    (a, p), (b, n) = (mask.nonzero().T for mask in (is_same, ~is_same))
    expected = loss(X, indices_tuple=(a, p + 4, b, n + 4))
    expected = expected * (3 if name == "multi-similarity" else 1)  # a mean over all of the rows
    assert_same(loss(X[:4], y[:4], ref_emb=X[4:], ref_labels=y[4:]), expected, X)
    assert_same(loss(X[:4], y[:4], (a, p, b, n), X[4:], y[4:]), expected, X)


AWKWARD = {
    "ordinary": rows(12),
    "large": 300 * rows(12),
    "all zero": 0 * rows(12),
    "all equal": 0 * rows(12) + 1,
    "classes without spread": rows(3).repeat(4, 1),
    "equal rows of different classes": rows(2).repeat(6, 1),
    "very distant classes": rows(12) + 1e4 * torch.eye(3).repeat(4, 1),
}


@every_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_loss_and_gradient_are_finite(loss, dtype):
    for name, values in AWKWARD.items():
        X = values.detach().to(dtype).requires_grad_()
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            found = loss(X, torch.arange(12) % 3)
        found.backward()
        assert found.isfinite(), name
        assert X.grad.isfinite().all(), name
        assert found == loss(X.float(), torch.arange(12) % 3)


@pytest.mark.parametrize("mining", MININGS)
@pytest.mark.parametrize("y", [[0, 1, 2, 3], [0, 0, 0, 0], [0, 0, 1, 1]])
def test_a_batch_with_nothing_to_learn_gives_a_zero_with_a_gradient(mining, y):
    X = torch.tensor([[1.0, 0], [1, 0.1], [-1, 0], [-1, 0.1]], requires_grad=True)
    (found := (loss := TripletLoss(mining=mining))(X, y)).backward()
    assert (found, loss.n_active, X.grad.abs().max()) == (0, 0, 0)


@every_loss
def test_empty_index_tuples_give_a_zero_with_a_gradient(loss):
    X = rows(4)
    (found := loss(X, [0, 0, 1, 1], ([], [], []))).backward()
    assert (found, X.grad.abs().max()) == (0, 0)


def test_hard_mining_among_identical_rows_never_takes_the_anchor_as_its_positive():
    y = torch.tensor([0, 0, 1, 1, 1, 2])
    anchors, positives, negatives = TripletMiner(mining="batch_hard")(torch.ones(6, 2), y)
    assert anchors.tolist() == [0, 1, 2, 3, 4]
    assert (
        (positives != anchors) & (y[positives] == y[anchors]) & (y[negatives] != y[anchors])
    ).all()


@every_loss
@pytest.mark.parametrize("names", [torch.tensor([3, 70, 900]), np.array(["ant", "bee", "cat"])])
def test_any_labels_will_do(loss, names):
    X, y = rows(9), np.arange(9) % 3
    assert_close(loss(X, names[y]), loss(X, y))


def test_float32_embeddings_far_from_the_origin_keep_their_distances():
    X, y = rows(9).float() + 1e4, np.arange(9) % 3
    assert_close(ContrastiveLoss(2)(X, y), ContrastiveLoss(2)(X.double(), y).float())


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_grows_with_the_square_of_the_batch():
    def peak_kilobytes():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    X, y = rows(1000, d=8).float(), torch.arange(1000) % 2
    TripletLoss()(X[:4], y[:4])  # Compiling takes memory too.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts anew.
    before = peak_kilobytes()
    losses = [TripletLoss(mining=mining)(X, y) for mining in MININGS]
    sum([*losses, by_sorting(TripletLoss(), X, y)]).backward()
    # Its 250 million triplets would take 6 GB to list.
    assert peak_kilobytes() - before < 250_000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TripletLoss()(rows(4)), "give labels or indices_tuple"),
        (lambda: TripletLoss()(rows(4), [0, 1]), "labels must hold one class for each of 4"),
        (lambda: TripletLoss()(rows(2), [0, 1], ref_emb=rows(3)), "ref_labels must hold"),
        (lambda: TripletLoss()(rows(2)[0], [0, 1]), "one row for each item"),
        (lambda: TripletLoss(mining="semi-hard"), "Did you mean 'semihard'"),
        (lambda: ContrastiveLoss()(rows(2), None, ([0], [1])), "indices_tuple must be"),
        (lambda: CoSENTLoss()(rows(2), [1, 2, 3], ref_emb=rows(2)), "each of the 2 pairs"),
        (lambda: MagnetLoss()(rows(2), [0, 1], ref_emb=rows(2)), "leave ref_emb out"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
