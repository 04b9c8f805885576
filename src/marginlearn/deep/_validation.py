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
_FEWEST, _MOST = 20, 2000
_GALLERY_ROWS = 4000


class Validation(NamedTuple):
    rows: Ints
    score: Callable[[Floats], dict[str, float]]  # of their embeddings; "score" decides


def split_rows(
    classes: Ints, fraction: float, open_set: bool, is_local: bool, seed: int
) -> tuple[Ints, Validation | None]:
    """Return the rows to train on. Held-out ones are queries against a sample of those."""
    everything, random = np.arange(len(classes)), np.random.default_rng(seed)
    if not fraction:
        return everything, None
    if open_set:
        return _split_classes(classes, fraction, is_local, seed)
    folds = stratified_folds(classes, None, round(1 / fraction), seed)
    held = random.permutation(folds[0].test)[:_MOST] if folds else everything[:0]
    left = np.bincount(classes) - np.bincount(classes[held], minlength=classes.max() + 1)
    if len(held := held[left[classes[held]] > 1]) < _FEWEST:
        return everything, None
    kept = np.setdiff1d(everything, held)
    firsts = kept[np.unique(classes[kept], return_index=True)[1]][classes[held]]
    gallery = np.union1d(random.permutation(kept)[:_GALLERY_ROWS], firsts)

    def score(embedded: Floats) -> dict[str, float]:
        queries, references = np.split(embedded, [len(held)])
        return _retrieval(is_local, queries, classes[held], references, classes[gallery])

    return kept, Validation(np.concatenate([held, gallery]), score)


def _split_classes(
    classes: Ints, fraction: float, is_local: bool, seed: int
) -> tuple[Ints, Validation]:
    paired = np.flatnonzero(np.bincount(classes)[classes] > 1)
    if (n_classes := len(np.unique(classes[paired]))) < 4:
        raise InputError(
            f"{option_name('open_set')} needs four classes of several rows, and there are "
            f"{n_classes}; turn it off."
        )
    share = max(fraction, 2 / n_classes)
    held = paired[class_disjoint_split(classes[paired], share, random_state=seed).test]
    # Whole classes are left out of a large part, and rows of those that remain.
    rows = held[np.isin(classes[held], np.unique(classes[held])[: _MOST // 2])]
    rows = np.random.default_rng(seed).permutation(rows)[: _MOST + _GALLERY_ROWS]
    validation = Validation(rows, lambda embedded: _retrieval(is_local, embedded, classes[rows]))
    return np.setdiff1d(np.arange(len(classes)), held), validation


def _retrieval(is_local: bool, *arguments: Floats | Ints) -> dict[str, float]:
    """Precision soon saturates, so MAP@R counts too, unless a class may keep several clusters."""
    found = retrieval_scores(*arguments, recall_at=())
    scores = {name: found[name] for name in ["precision_at_1", "map_at_r"]}
    return {"score": scores["precision_at_1"] if is_local else sum(scores.values()) / 2, **scores}


def split_triplets(triplets: Ints, fraction: float, seed: int) -> tuple[Ints, Validation | None]:
    kept, held = _split(len(triplets), fraction, seed)
    if not len(held):
        return kept, None
    rows, places = np.unique(triplets[held], return_inverse=True)
    places = places.reshape(-1, 3)
    return kept, Validation(rows, lambda embedded: {"score": triplet_accuracy(embedded, places)})


def split_pairs(
    pairs: Ints, grades: Floats, fraction: float, seed: int
) -> tuple[Ints, Validation | None]:
    return _on_pairs(pairs, grades, *_split(len(pairs), fraction, seed))


def split_items(
    pairs: Ints, grades: Floats, fraction: float, seed: int
) -> tuple[Ints, Validation | None]:
    """Where an unlisted pair counts as irrelevant, only an item's pairs can go, all together."""
    is_held = np.isin(pairs, _split(pairs.max() + 1, fraction, seed)[1]).any(axis=1)
    held = np.random.default_rng(seed).permutation(np.flatnonzero(is_held))[:_MOST]
    return _on_pairs(pairs, grades, np.flatnonzero(~is_held), held)


def _on_pairs(
    pairs: Ints, grades: Floats, kept: Ints, held: Ints
) -> tuple[Ints, Validation | None]:
    """The score is the share of unequally graded pairs of pairs in the right order: a ROC AUC."""
    if min(len(np.unique(grades[part])) for part in (kept, held)) < 2:
        return np.arange(len(pairs)), None
    rows, places = np.unique(pairs[held], return_inverse=True)
    is_above = grades[held, None] > grades[held]

    def score(embedded: Floats) -> dict[str, float]:
        distances = distances_between(embedded, places.reshape(-1, 2))
        return {"score": float(1 + np.sign(distances - distances[:, None])[is_above].mean()) / 2}

    return kept, Validation(rows, score)


def _split(count: int, fraction: float, seed: int) -> tuple[Ints, Ints]:
    size, order = min(int(count * fraction), _MOST), np.random.default_rng(seed).permutation(count)
    held, kept = np.split(order, [size if size >= _FEWEST else 0])
    return np.sort(kept), held
