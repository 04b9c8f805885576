"""Check labels, pairs or triplets, and choose the loss, batches and validation for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginlearn._base.checks import encode_classes
from marginlearn._base.errors import InputError, option_name
from marginlearn._base.inputs import checked_labels
from marginlearn._base.settings import check_several_classes
from marginlearn.constraints._checks import check_graded_pairs, check_triplets
from marginlearn.deep import _batches
from marginlearn.deep._items import Items
from marginlearn.deep._loss_choice import is_kind
from marginlearn.deep._losses.magnet import MagnetLoss
from marginlearn.deep._losses.pairs import CoSENTLoss, SupConLoss
from marginlearn.deep._losses.proxies import ProxyLoss
from marginlearn.deep._losses.triplet.modules import TripletLoss
from marginlearn.deep._settings import Settings
from marginlearn.deep._validation import (
    Validation,
    split_items,
    split_pairs,
    split_rows,
    split_triplets,
)


@dataclass(frozen=True)
class Supervision:
    """The parts of a fit that depend on the kind of supervision."""

    loss: Any  # a name, or the caller's module
    batches: _batches.BatchSource
    validation: Validation | None
    arrays: list[Any]  # the labels, pairs or triplets, for the run's fingerprint
    n_classes: int = 0


def from_labels(settings: Settings, items: Items, seed: int, y: Any) -> Supervision:
    """Set up training on class labels."""
    if y is None and (y := items.dataset_labels()) is None:
        raise InputError("DeepMetric requires y to be passed, but the target y is None.")
    names, classes = encode_classes(_one_per_item("y", y, items))
    check_several_classes(names)
    loss, size = _loss_or(settings, "triplet"), settings.batch_size
    is_magnet, fraction = is_kind(loss, MagnetLoss), settings.validation_fraction
    rows, validation = split_rows(classes, fraction, settings.open_set, is_magnet, seed)
    if is_magnet:
        refresh_every = settings.mine_every or settings.check_every
        batches = _batches.neighborhoods(
            rows, classes, size, settings.per_class, settings.n_clusters, refresh_every
        )
    elif settings.mine_every:
        batches = _batches.mined(rows, classes, size, settings.mine_every)
    else:
        batches = _batches.balanced(rows, classes, size, settings.per_class)
    return Supervision(loss, batches, validation, [classes], len(names))


def from_triplets(settings: Settings, items: Items, seed: int, triplets: Any) -> Supervision:
    """Set up training on triplets."""
    _check_needs_no_labels(settings)
    triplets = check_triplets(triplets, len(items))
    train, validation = split_triplets(triplets, settings.validation_fraction, seed)
    batches = _batches.given_triplets(triplets[train], settings.batch_size)
    return Supervision(_loss_or(settings, "triplet"), batches, validation, [triplets])


def from_pairs(
    settings: Settings, items: Items, seed: int, pairs: Any, similar: Any, categories: Any
) -> Supervision:
    """Set up training on pairs that are similar or not, graded, or scored within categories."""
    _check_needs_no_labels(settings)
    pairs, grades = check_graded_pairs(pairs, similar, len(items))
    if categories is not None:
        return _from_relevance(
            settings, seed, pairs, grades, _one_per_item("categories", categories, items)
        )
    if (n_grades := len(np.unique(grades))) == 1:
        raise InputError("All pairs are equally similar; add pairs of another kind or grade.")
    train, validation = split_pairs(pairs, grades, settings.validation_fraction, seed)
    loss = _loss_or(settings, "contrastive" if n_grades == 2 else "cosent")
    size = settings.batch_size
    if is_kind(loss, TripletLoss, SupConLoss):
        batches = _batches.triplets_of_pairs(pairs[train], grades[train], size)
    elif n_grades == 2:
        batches = _batches.given_pairs(pairs[train], grades[train] == grades.max(), size)
    elif is_kind(loss, CoSENTLoss):
        batches = _batches.graded_pairs(pairs[train], grades[train], size)
    else:
        raise InputError(
            f"The pairs have {n_grades:,} grades, and this loss knows only similar and "
            "dissimilar; use loss='cosent' or 'triplet'."
        )
    return Supervision(loss, batches, validation, [pairs, grades])


SUPERVISIONS: dict[str, Callable[..., Supervision]] = {
    "labels": from_labels,
    "pairs": from_pairs,
    "triplets": from_triplets,
}


def _from_relevance(
    settings: Settings, seed: int, pairs: Any, scores: Any, names: Any
) -> Supervision:
    """Set up Deep Ranking, from relevance scores within categories."""
    categories = encode_classes(names)[1]
    if len(across := np.flatnonzero(np.ptp(categories[pairs], axis=1))):
        raise InputError(
            f"Pair {across[0]} joins two categories; give relevance only within a category."
        )
    if scores.min() < 0:
        raise InputError(f"Pair {scores.argmin()} has a negative relevance; start the scale at 0.")
    train, validation = split_items(pairs, scores, settings.validation_fraction, seed)
    sizes = settings.batch_size, settings.out_of_category, settings.check_every
    batches = _batches.by_relevance(pairs[train], scores[train], categories, *sizes)
    loss = _loss_or(settings, "triplet")
    return Supervision(loss, batches, validation, [pairs, scores, categories])


def _loss_or(settings: Settings, default: str) -> Any:
    return default if settings.loss == "auto" else settings.loss


def _one_per_item(name: str, values: Any, items: Items) -> Any:
    column = checked_labels(values, name, warn=True)
    if len(column) != len(items):
        raise InputError(
            f"{name} has {len(column):,} values for {len(items):,} items; give one for each."
        )
    return column


def _check_needs_no_labels(settings: Settings) -> None:
    for name, is_set in [
        ("Magnet loss", is_kind(settings.loss, MagnetLoss)),
        ("A loss with proxies", is_kind(settings.loss, ProxyLoss)),
        ("mine_every", settings.mine_every),
        (option_name("open_set"), settings.open_set),
    ]:
        if is_set:
            raise InputError(f"{name} needs class labels; call fit(X, y), or leave it out.")
