"""Hold out a part of each kind of supervision, and score embeddings on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, option_name
from marginlearn.distances._vectors import distances_between
from marginlearn.evaluation import class_disjoint_split, retrieval_scores, triplet_accuracy
from marginlearn.evaluation._splits import stratified_folds

# Fewer held-out examples would choose weights by chance, and more would only cost time.
_MIN_HELD_OUT, _MAX_HELD_OUT = 20, 2000
_GALLERY_ROWS = 4000


class Validation(NamedTuple):
    """The rows to embed at each check, and the function that scores their embeddings."""

    rows: Ints
    score: Callable[[Floats], dict[str, float]]  # of their embeddings; "score" picks the weights


def split_rows(
    classes: Ints, fraction: float, open_set: bool, is_multimodal: bool, seed: int
) -> tuple[Ints, Validation | None]:
    """Split labelled rows into training rows and a validation set.

    The held-out rows are queries against a gallery sampled from the training rows.
    """
    everything, random = np.arange(len(classes)), np.random.default_rng(seed)
    if not fraction:
        return everything, None
    if open_set:
        return _split_classes(classes, fraction, is_multimodal, seed)
    folds = stratified_folds(classes, None, round(1 / fraction), seed)
    held_out = random.permutation(folds[0].test)[:_MAX_HELD_OUT] if folds else everything[:0]
    left = np.bincount(classes) - np.bincount(classes[held_out], minlength=classes.max() + 1)
    if len(held_out := held_out[left[classes[held_out]] > 1]) < _MIN_HELD_OUT:
        return everything, None
    train = np.setdiff1d(everything, held_out)
    firsts = train[np.unique(classes[train], return_index=True)[1]][classes[held_out]]
    gallery = np.union1d(random.permutation(train)[:_GALLERY_ROWS], firsts)

    def score(embedded: Floats) -> dict[str, float]:
        queries, references = np.split(embedded, [len(held_out)])
        return _retrieval(is_multimodal, queries, classes[held_out], references, classes[gallery])

    return train, Validation(np.concatenate([held_out, gallery]), score)


def _split_classes(
    classes: Ints, fraction: float, is_multimodal: bool, seed: int
) -> tuple[Ints, Validation]:
    """Hold out whole classes, whose rows are then queries against each other."""
    paired = np.flatnonzero(np.bincount(classes)[classes] > 1)
    if (n_classes := len(np.unique(classes[paired]))) < 4:
        raise InputError(
            f"{option_name('open_set')} needs four classes of several rows, and there are "
            f"{n_classes}; turn it off."
        )
    share = max(fraction, 2 / n_classes)
    held_out = paired[class_disjoint_split(classes[paired], share, random_state=seed).test]
    # To limit the cost of scoring, keep only some of the classes, and then some of their rows.
    rows = held_out[np.isin(classes[held_out], np.unique(classes[held_out])[: _MAX_HELD_OUT // 2])]
    rows = np.random.default_rng(seed).permutation(rows)[: _MAX_HELD_OUT + _GALLERY_ROWS]
    train = np.setdiff1d(np.arange(len(classes)), held_out)
    return train, Validation(rows, lambda found: _retrieval(is_multimodal, found, classes[rows]))


def _retrieval(is_multimodal: bool, *arguments: Floats | Ints) -> dict[str, float]:
    """Score retrieval by the mean of precision at 1 and MAP@R.

    Precision alone soon saturates. But MAP@R would penalise a class for having several clusters, so
    it is left out of the score if ``is_multimodal``.
    """
    found = retrieval_scores(*arguments, recall_at=())
    scores = {name: found[name] for name in ["precision_at_1", "map_at_r"]}
    score = scores["precision_at_1"] if is_multimodal else sum(scores.values()) / 2
    return {"score": score, **scores}


def split_triplets(triplets: Ints, fraction: float, seed: int) -> tuple[Ints, Validation | None]:
    """Split triplets into the indices to train on and a validation set."""
    train, held_out = _split(len(triplets), fraction, seed)
    if not len(held_out):
        return train, None
    rows, places = np.unique(triplets[held_out], return_inverse=True)
    places = places.reshape(-1, 3)
    return train, Validation(rows, lambda embedded: {"score": triplet_accuracy(embedded, places)})


def split_pairs(
    pairs: Ints, grades: Floats, fraction: float, seed: int
) -> tuple[Ints, Validation | None]:
    """Split pairs into the indices to train on and a validation set."""
    return _pair_validation(pairs, grades, *_split(len(pairs), fraction, seed))


def split_items(
    pairs: Ints, grades: Floats, fraction: float, seed: int
) -> tuple[Ints, Validation | None]:
    """Split pairs by holding out items, each with all of its pairs.

    Training treats an unlisted pair as irrelevant, so a pair cannot be held out on its own.
    """
    is_held_out = np.isin(pairs, _split(pairs.max() + 1, fraction, seed)[1]).any(axis=1)
    held_out = np.random.default_rng(seed).permutation(np.flatnonzero(is_held_out))[:_MAX_HELD_OUT]
    return _pair_validation(pairs, grades, np.flatnonzero(~is_held_out), held_out)


def _pair_validation(
    pairs: Ints, grades: Floats, train: Ints, held_out: Ints
) -> tuple[Ints, Validation | None]:
    """Return the training pairs, and a validation set of the held-out ones.

    The score is a ROC AUC: of any two pairs with different grades, how often the more similar is
    the closer.
    """
    if min(len(np.unique(grades[part])) for part in (train, held_out)) < 2:
        return np.arange(len(pairs)), None
    rows, places = np.unique(pairs[held_out], return_inverse=True)
    is_above = grades[held_out, None] > grades[held_out]

    def score(embedded: Floats) -> dict[str, float]:
        distances = distances_between(embedded, places.reshape(-1, 2))
        return {"score": float(1 + np.sign(distances - distances[:, None])[is_above].mean()) / 2}

    return train, Validation(rows, score)


def _split(count: int, fraction: float, seed: int) -> tuple[Ints, Ints]:
    size = min(int(count * fraction), _MAX_HELD_OUT)
    order = np.random.default_rng(seed).permutation(count)
    held_out, train = np.split(order, [size if size >= _MIN_HELD_OUT else 0])
    return np.sort(train), held_out
