import copy
import errno
import multiprocessing
import pickle
import shutil
import signal
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from marginlearn import NeighborsClassifier
from marginlearn._base.errors import naming_flags
from marginlearn.constraints import draw_pairs, draw_triplets
from marginlearn.deep import DeepMetric, TripletLoss
from marginlearn.deep._checkpoints import Checkpoint
from marginlearn.evaluation import retrieval_scores

from samples import blobs, rings

X, y = rings(400)
NEW, TRUTH = rings(400, seed=1)
DIGITS = load_digits()
LOSSES = ["triplet", "contrastive", "ddml", "magnet", "supcon", "cosent"]
LOSSES += ["multi-similarity", "proxy-anchor", "arcface"]


def small(network="mlp", loss="auto", **settings):
    defaults = {"hidden": [32, 32], "batch_size": 64, "max_steps": 200, "learning_rate": 0.01}
    return DeepMetric(network, loss, **defaults | {"device": "cpu"} | settings)


def accuracy(metric):
    return NeighborsClassifier().fit(metric.transform(X), y).score(metric.transform(NEW), TRUTH)


def test_euclidean_distance_does_not_untangle_the_rings():
    assert NeighborsClassifier().fit(X, y).score(NEW, TRUTH) < 0.86


@parametrize_with_checks([small(max_steps=3, hidden=[8])])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        *({"loss": loss} for loss in LOSSES),
        {"mine_every": 50},
        {"loss": TripletLoss(0.5, "all")},
        {"network": "tanh", "loss": "ddml", "max_steps": 500},
    ],
    ids=str,
)
@pytest.mark.slow
def test_labels_untangle_the_rings(settings):
    assert accuracy(small(**settings).fit(X, np.array(["in", "out"])[y])) > 0.92


@pytest.mark.parametrize(
    "loss", ["auto", "ddml", "cosent", "triplet", "supcon", "multi-similarity"]
)
@pytest.mark.slow
def test_pairs_untangle_the_rings(loss):
    assert accuracy(small(loss=loss).fit_pairs(X, *draw_pairs(y, 3000))) > 0.92


@pytest.mark.parametrize("loss", ["auto", "contrastive"])
def test_triplets_untangle_the_rings(loss):
    assert accuracy(small(loss=loss).fit_triplets(X, draw_triplets(y, 3000))) > 0.92


@pytest.mark.parametrize("loss", ["auto", "triplet"])
def test_graded_pairs_come_out_in_order(loss):
    pairs = np.random.default_rng(0).integers(400, size=(3000, 2))
    metric = small(loss=loss).fit_pairs(X, pairs, -np.ptp(X[pairs, 2], axis=1))
    distances = metric.pair_distance(NEW[:200], NEW[200:])
    assert spearmanr(distances, np.abs(NEW[:200, 2] - NEW[200:, 2])).statistic > 0.9


@pytest.mark.slow
def test_relevance_orders_items_within_a_category_and_parts_the_categories():
    pairs = np.array([pair for pair in combinations(range(400), 2) if y[pair[0]] == y[pair[1]]])
    relevance = np.exp(-np.ptp(X[pairs, 2], axis=1))
    metric = small(out_of_category=0.5, batch_size=96).fit_pairs(X, pairs, relevance, y)
    assert accuracy(metric) > 0.9
    A, B = NEW[:200], NEW[200:]
    assert spearmanr(metric.pair_distance(A, B), np.abs(A[:, 2] - B[:, 2])).statistic > 0.7


@pytest.mark.parametrize("network", ["conv", "multiscale", "mlp"])
def test_images_are_learned_and_lie_on_the_sphere(network):
    metric = small(network, max_steps=80).fit(DIGITS.images[:600], DIGITS.target[:600])
    embedded = metric.transform(DIGITS.images[600:900])
    np.testing.assert_allclose(np.linalg.norm(embedded, axis=1), 1, rtol=1e-5)
    pixels, learned = (
        retrieval_scores(each, DIGITS.target[600:900]) for each in (DIGITS.data[600:900], embedded)
    )
    assert learned["map_at_r"] > pixels["map_at_r"] + 0.1


@pytest.mark.parametrize("network", ["conv", "multiscale"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5, 37), (1, 90, 70)])
def test_images_of_any_size_will_do(network, shape):
    images = np.random.default_rng(0).integers(256, size=(8, *shape), dtype=np.uint8)
    metric = small(network, n_components=5, max_steps=2).fit(images, np.arange(8) % 2)
    assert len(np.unique(metric.transform(images), axis=0)) > 1
    assert metric.transform(images[:1]).shape == (1, 5)


def test_a_dataset_gives_what_its_array_gives():
    images, labels = DIGITS.images[:300].astype(np.float32), DIGITS.target[:300]
    dataset = TensorDataset(torch.tensor(images), torch.tensor(labels))
    metric = small("conv", max_steps=5, augment=True)
    expected = metric.fit(images, labels).transform(images)
    np.testing.assert_array_equal(metric.fit(dataset).transform(dataset), expected)


@pytest.mark.slow
def test_a_dataset_is_never_read_whole():
    class Many(Dataset):
        n_reads = 0

        def __len__(self):
            return 200_000

        def __getitem__(self, row):
            self.n_reads += 1
            return X[row % 400]

    small(max_steps=3).fit(dataset := Many(), np.arange(200_000) % 2)
    assert dataset.n_reads < 20_000


def test_the_adapter_starts_as_the_identity_and_its_penalty_holds_it_there():
    def drift(**settings):
        adapter = small("adapter", normalize=False, validation_fraction=0, **settings).fit(X, y)
        return np.linalg.norm(adapter.transform(np.eye(6)) - np.eye(6))

    assert drift(learning_rate=1e-12, max_steps=1) < 1e-9
    assert 20 * drift(adapter_penalty=10) < drift(adapter_penalty=0)


def test_a_narrower_adapter_starts_from_the_widest_axes():
    rows = X * [1, 1, 1, 50, 1, 100]
    adapter = small("adapter", n_components=2, normalize=False, max_steps=1).fit(rows, y)
    np.testing.assert_allclose(abs(adapter.transform(np.eye(6))), np.eye(6)[:, [5, 3]], atol=0.1)


def test_modules_of_the_users_own_are_trained_as_copies():
    class Softmax(nn.Linear):
        def forward(self, embeddings, labels):
            return nn.functional.cross_entropy(super().forward(embeddings), labels)

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2))
        nn.init.zeros_((loss := Softmax(2, 2)).weight)  # Nothing is learned unless this is.
    before = copy.deepcopy(network.state_dict())
    assert accuracy(small(network, loss, learning_rate=0.03).fit(X, y)) > 0.92
    torch.testing.assert_close(network.state_dict(), before)
    assert not loss.weight.any()


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_columns_units_and_origin_do_not_matter(scale):
    plain, moved = (small(max_steps=5).fit_transform(rows, y) for rows in (X, (X + 1e6) * scale))
    np.testing.assert_allclose(moved, plain, atol=0.01)


def test_the_seed_decides_the_result_and_leaves_torch_as_it_was():
    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    first, same, other = (
        DeepMetric(max_steps=5, random_state=seed, n_jobs=n_jobs, device="cpu").fit_transform(X, y)
        for seed, n_jobs in [(1, 1), (1, 2), (2, 1)]
    )
    np.testing.assert_array_equal(first, same)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == n_threads


class Interrupter:
    """An augmentation that draws from torch's generator, and may cut a run short."""

    def __init__(self, steps=np.inf):
        self.steps, self.n_calls = steps, 0

    def __call__(self, batch):
        if (n_calls := self.n_calls) == self.steps:
            raise KeyboardInterrupt
        self.n_calls = n_calls + 1
        return batch + 0.01 * torch.randn_like(batch)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        *({"loss": loss} for loss in ["magnet", "proxy-anchor", "arcface"]),
        {"mine_every": 15},
        "relevance",
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(settings, tmp_path):
    def fit(**more):
        if settings == "relevance":
            pairs = np.array([(row, row + step) for row in range(390) for step in (2, 4, 6)])
            metric = small(max_steps=50, check_every=10, **more)
            return metric.fit_pairs(X, pairs, np.arange(len(pairs)) % 3, y)
        return small(max_steps=50, check_every=10, **settings, **more).fit(X, y)

    with pytest.raises(KeyboardInterrupt):
        fit(augment=Interrupter(34), checkpoint=tmp_path / "run")
    resumed, whole = (
        fit(augment=Interrupter(), checkpoint=tmp_path / "run"),
        fit(augment=Interrupter()),
    )
    assert resumed.augment.n_calls == 20
    np.testing.assert_array_equal(resumed.transform(NEW), whole.transform(NEW))
    np.testing.assert_equal(resumed.history_, whole.history_)


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    small(max_steps=2, checkpoint=path).fit(X, y)
    content = path.read_bytes()
    for settings, rows, labels in [({"margin": 1}, X, y), ({}, NEW, y), ({}, X, 1 - y)]:
        with pytest.raises(ValueError, match="other data or settings"):
            small(max_steps=2, checkpoint=path, **settings).fit(rows, labels)
    assert path.read_bytes() == content


# Whole numbers, so that their hash is the same on every machine.
MANY = (np.arange(15_000) ** 2 % 101).reshape(5000, 3).astype(float)
MANY_LABELS = np.arange(5000) % 2


def as_dataset(rows):
    return TensorDataset(torch.tensor(rows))


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        as_dataset,
        lambda rows: Subset(as_dataset(rows[::-1].copy()), range(4999, -1, -1)),
        lambda rows: ConcatDataset([as_dataset(rows[:9]), as_dataset(rows[9:])]),
    ],
    ids=["array", "tensors", "subset", "concatenation"],
)
def test_a_checkpoint_is_refused_if_any_one_item_has_changed(form, tmp_path, monkeypatch):
    monkeypatch.setattr("marginlearn.deep._items._HASHED_VALUES", 3000)
    metric = small(max_steps=1, validation_fraction=0, checkpoint=tmp_path / "run")
    metric.fit(form(MANY), MANY_LABELS)
    for row in [5, 4998]:  # Neither is among 4,096 evenly spaced rows.
        changed = MANY.copy()
        changed[row, 2] += 1
        with pytest.raises(ValueError, match="other data or settings"):
            metric.fit(form(changed), MANY_LABELS)
    metric.fit(form(MANY.astype(np.float32)), MANY_LABELS)


def test_a_dataset_that_augments_at_random_resumes_unless_its_labels_change(tmp_path):
    random = np.random.default_rng(0)

    class Noisy(TensorDataset):
        def __getitem__(self, row):
            return super().__getitem__(row)[0] + random.normal()

    def fit(labels, steps=np.inf):
        settings = {"max_steps": 4, "check_every": 2, "checkpoint": tmp_path / "run"}
        dataset = Subset(Noisy(torch.tensor(X)), range(400))
        return small(augment=Interrupter(steps), **settings).fit(dataset, labels)

    with pytest.raises(KeyboardInterrupt):
        fit(y, steps=3)
    with pytest.raises(ValueError, match="other data or settings"):
        fit(1 - y)
    assert fit(y).augment.n_calls == 2


@pytest.mark.parametrize("form", [np.asarray, as_dataset])
def test_a_checkpoint_of_the_first_release_resumes(form, tmp_path):
    """Commit 7549e83 wrote these files in this very fit, which was interrupted after step 4."""

    def fit(rows, checkpoint):
        settings = {"hidden": [4], "n_components": 2, "max_steps": 6, "check_every": 2}
        metric = small(augment=Interrupter(), checkpoint=checkpoint, **settings)
        return metric.fit(form(rows), MANY_LABELS)

    name = "array.pt" if form is np.asarray else "dataset.pt"
    path = shutil.copy(Path(__file__).parent / "checkpoints" / name, tmp_path)
    resumed = fit(MANY, path)
    assert (resumed.augment.n_calls, resumed.history_["step"].tolist()) == (2, [0, 2, 4, 6])
    changed = MANY.copy()
    changed[5] += 1
    with pytest.raises(ValueError, match="other data or settings"):  # It now has the full hash.
        fit(changed, path)


def test_a_truncated_or_altered_checkpoint_is_refused_by_name_and_kept(tmp_path):
    path = tmp_path / "run"
    weights = small(max_steps=2, checkpoint=path).fit(X, y).network_[3][0].weight
    content = path.read_bytes()
    altered = bytearray(content)
    altered[content.index(weights.numpy(force=True).tobytes())] ^= 1
    for damaged in [b"", content[:50], content[: len(content) // 2], content[:-1], altered]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="run is damaged"):
            small(max_steps=2, checkpoint=path).fit(X, y)
        assert path.read_bytes() == damaged


# The child only writes a file, so the parent's threads do not matter to it.
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_full_disk_or_a_kill_during_a_write_keeps_the_last_checkpoint(tmp_path, full_disk):
    def fit(steps=np.inf, checkpoint=tmp_path / "run"):
        settings = {"max_steps": 6, "check_every": 2, "checkpoint": checkpoint}
        return small(augment=Interrupter(steps), **settings).fit(X, y)

    def die_writing():
        signal.signal(signal.SIGXFSZ, lambda *_: signal.raise_signal(signal.SIGKILL))
        with full_disk(10_000):
            Checkpoint(tmp_path / "run", "").write({"weights": torch.empty(10_000)})

    with pytest.raises(KeyboardInterrupt):
        fit(steps=3)
    with full_disk(10_000), pytest.raises(OSError, match="run") as failure:
        fit()
    assert failure.value.errno == errno.EFBIG
    (writer := multiprocessing.get_context("fork").Process(target=die_writing)).start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert [path.stat().st_size for path in tmp_path.glob("*.tmp")] == [10_000]

    resumed = fit()
    assert resumed.augment.n_calls == 4
    np.testing.assert_array_equal(resumed.transform(NEW), fit(checkpoint=None).transform(NEW))
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".tmp"] == ["run"]


def test_early_stopping_restores_the_best_weights():
    class Sours(TripletLoss):
        """Learns for 100 steps, and then from labels that mean nothing."""

        n_calls = 0

        def forward(self, embeddings, labels):
            self.n_calls += 1
            return super().forward(embeddings, labels if self.n_calls <= 100 else np.arange(64) % 2)

    rows, labels = blobs(600, 8, 10, apart=1)
    metric = small(loss=Sours(), max_steps=1000, check_every=20, patience=3).fit(rows, labels)
    steps, scores = metric.history_["step"], metric.history_["score"]
    assert 0 < metric.best_step_ == steps[scores.argmax()] == metric.n_iter_ - 60 <= 120
    restored = retrieval_scores(metric.transform(rows), labels)["map_at_r"]
    assert restored > metric.history_["map_at_r"][-1] + 0.1


def test_open_set_holds_out_whole_classes():
    class Spy(TripletLoss):
        seen = set()  # noqa: RUF012  (shared with the copy that is trained)

        def forward(self, embeddings, labels):
            self.seen.update(labels.tolist())
            return super().forward(embeddings, labels)

    metric = small(loss=Spy(), max_steps=20, open_set=True, validation_fraction=0.3)
    assert "score" in metric.fit(*blobs(200, n_classes=10)).history_
    assert len(Spy.seen) == 7


def test_with_too_few_rows_to_hold_out_the_last_weights_are_kept():
    metric = small(max_steps=25, check_every=10).fit(X[:40], y[:40])
    assert (metric.n_iter_, metric.best_step_) == (25, 25)
    assert list(metric.history_) == ["step", "loss", "n_active"]
    assert metric.history_["step"].tolist() == [0, 10, 20, 25]


def test_a_collapse_is_reported():
    class OnlyPull(nn.Module):
        def forward(self, embeddings, labels):
            return embeddings.var(dim=0).sum()

    with pytest.warns(ConvergenceWarning, match="collapsed to one point"):
        small(nn.Linear(6, 2), OnlyPull(), learning_rate=0.05).fit(X, y)


@pytest.mark.parametrize(
    "network", ["mlp", "tanh", "adapter", "conv", "multiscale", nn.Linear(8, 2)], ids=str
)
def test_a_pickled_copy_gives_the_same_embeddings(network):
    metric = small(network, max_steps=3).fit(images := DIGITS.images[:50], DIGITS.target[:50])
    twin = pickle.loads(pickle.dumps(metric))
    np.testing.assert_array_equal(twin.transform(images), metric.transform(images))


def test_verbose_shows_progress(capsys):
    small(max_steps=2, verbose=True).fit(X, y)
    assert "loss" in capsys.readouterr().err


def test_a_command_is_told_of_the_flag_and_not_of_the_keyword():
    with naming_flags(), pytest.raises(ValueError, match=r"^--open-set needs four classes"):
        small(open_set=True).fit(X, y)


PAIRS = [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small("cnn").fit(X, y), "network cannot be 'cnn'"),
        (lambda: small("conv").fit(X, y), "takes images"),
        (lambda: small("conv").fit(np.zeros((4, 9, 9, 3)), y[:4]), "channels first"),
        (lambda: small(device="abacus").fit(X, y), "no device 'abacus'"),
        (lambda: small(device="cuda:99").fit(X, y), "no device 'cuda:99'"),
        (lambda: small(loss="supcon", margin=1).fit(X, y), "margin is for"),
        (lambda: small(nn.Linear(6, 2), n_components=3).fit(X, y), "the network gives 2"),
        (lambda: small(nn.Identity()).fit(X, y), "no weights to train"),
        (lambda: small("adapter", "contrastive").fit(X * 1e30, y), "no longer finite"),
        (lambda: small().fit(X, np.arange(400)), "Every class has a single row"),
        (lambda: small().fit(X, y[:9]), "y has 9 values for 400 items"),
        (lambda: small(open_set=True).fit(X, y), "^open_set needs four classes"),
        (lambda: small(loss="magnet").fit_triplets(X, [[0, 1, 2]]), "needs class labels"),
        (lambda: small().fit_pairs(X, PAIRS, [1, 1, 1]), "equally similar"),
        (lambda: small().fit_pairs(X, PAIRS, [1, np.nan, 0]), "similar contains NaN in row 1"),
        (lambda: small(loss="triplet").fit_pairs(X, PAIRS, [1, 0, 1]), "no triplet can be formed"),
        (lambda: small(loss="ddml").fit_pairs(X, PAIRS, [1, 2, 3]), "have 3 grades"),
        (lambda: small().fit_pairs(X, PAIRS, [1, 2, 3], y), "Pair 0 joins two categories"),
        (lambda: small().fit_pairs(X, PAIRS, [0, 0, 0], 0 * y), "No triplet can be formed"),
        (lambda: small(max_steps=1).fit(X, y).transform(X[:, :, None]), "fitted on \\(6,\\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
