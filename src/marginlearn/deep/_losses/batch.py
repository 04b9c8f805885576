"""The base class of the losses, and a batch's pairs and distances as matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marginlearn._base.arrays import as_array
from marginlearn._base.checks import encode_classes
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import check_finite, checked_labels

# Stands for minus infinity in a softmax, where a row of real infinities would give NaN.
MASKED = -1e30


@dataclass(frozen=True)
class Batch:
    """Anchors, the references that they are compared with, and their labels or index tuples."""

    anchors: Tensor
    references: Tensor  # the same object as ``anchors``, unless the caller gave others
    labels: Any
    reference_labels: Any
    indices: tuple[Tensor, ...] | None

    @classmethod
    def of(
        cls, embeddings: Tensor, labels: Any, indices: Any, ref_emb: Tensor | None, ref_labels: Any
    ) -> "Batch":
        anchors = _at_least_float32(embeddings)
        is_own = ref_emb is None or ref_emb is embeddings
        references = (
            anchors if ref_emb is None or is_own else _at_least_float32(ref_emb).to(anchors.dtype)
        )
        if labels is None and indices is None:
            raise InputError("Nothing says which rows are similar; give labels or indices_tuple.")
        if indices is not None:
            indices = tuple(torch.as_tensor(each, device=anchors.device).long() for each in indices)
        return cls(anchors, references, labels, labels if is_own else ref_labels, indices)

    @property
    def is_symmetric(self) -> bool:
        """Whether ``pairs`` holds each pair twice, once in each order."""
        return self.indices is None and self.references is self.anchors

    def pairs(self) -> tuple[Tensor, Tensor]:
        """Count how often each (anchor, reference) is a similar pair, and a dissimilar one."""
        match self.indices:
            case None:
                own, others = self.classes()
                positive = own[:, None] == others
                negative = ~positive
                return positive.fill_diagonal_(False) if self.is_symmetric else positive, negative
            case (anchors, closer, farther):
                return self.tally(anchors, closer), self.tally(anchors, farther)
            case (anchors, closer, other_anchors, farther):
                return self.tally(anchors, closer), self.tally(other_anchors, farther)
        raise InputError(
            "indices_tuple must be (anchors, positives, negatives) or "
            "(anchors, positives, anchors, negatives)."
        )

    def tally(self, anchors: Tensor, references: Tensor) -> Tensor:
        counts = self.anchors.new_zeros(len(self.anchors), len(self.references))
        return counts.index_put_((anchors, references), counts.new_ones(()), accumulate=True)

    def classes(self) -> Sequence[Tensor]:
        """Return the classes of the anchors and of the references, as numbers."""
        check_one_class_each("labels", self.labels, self.anchors)
        check_one_class_each("ref_labels", self.reference_labels, self.references)
        given = {"labels": self.labels, "ref_labels": self.reference_labels}
        return as_numbers(given, self.anchors.device)

    def normalized(self) -> "Batch":
        anchors = l2_normalize(self.anchors)
        references = anchors if self.references is self.anchors else l2_normalize(self.references)
        return replace(self, anchors=anchors, references=references)

    def distances(self, squared: bool) -> Tensor:
        return self.squared_distances() if squared else safe_sqrt(self.squared_distances())

    def squared_distances(self) -> Tensor:
        left, right = self.anchors, self.references
        # Far from the origin, the norms would swallow the distances.
        centre = right.detach().mean(dim=0)
        left, right = left - centre, right - centre
        norms = left.square().sum(dim=1, keepdim=True) + right.square().sum(dim=1)
        return torch.addmm(norms, left, right.T, alpha=-2)

    def cosines(self) -> Tensor:
        return l2_normalize(self.anchors) @ l2_normalize(self.references).T


class Loss(nn.Module):
    """The base class of the losses. It computes in float32 at least, even under autocast."""

    def forward(
        self,
        embeddings: Tensor,
        labels: Any = None,
        indices_tuple: Sequence[Any] | None = None,
        ref_emb: Tensor | None = None,
        ref_labels: Any = None,
    ) -> Tensor:
        """Return the loss of a batch. With nothing to learn, it is a zero that has a gradient.

        Parameters
        ----------
        embeddings : Tensor of shape (n, d)
        labels : Tensor or sequence of shape (n,)
            Classes, as numbers or text. Every pair of rows then counts.
        indices_tuple : tuple of Tensor
            Only these count: (anchors, positives, negatives) for triplets, or (anchors,
            positives, anchors, negatives) for similar and dissimilar pairs.
        ref_emb, ref_labels
            Positives and negatives come from these rows, and not from ``embeddings``.
        """
        batch = Batch.of(embeddings, labels, indices_tuple, ref_emb, ref_labels)
        with torch.autocast(embeddings.device.type, enabled=False):
            return self._compute(batch)

    def _compute(self, batch: Batch) -> Tensor:
        raise NotImplementedError


def check_one_class_each(name: str, labels: Any, rows: Tensor) -> None:
    shape = labels.shape if isinstance(labels, Tensor) else np.shape(as_array(labels))
    if tuple(shape) != (len(rows),):
        raise InputError(f"{name} must hold one class for each of {len(rows)} embeddings.")


def as_numbers(labellings: dict[str, Any], device: torch.device) -> Sequence[Tensor]:
    """Encode several sets of labels as numbers, with equal labels equal across the sets."""
    if all(isinstance(each, Tensor) for each in labellings.values()):
        for name, each in labellings.items():
            if each.is_floating_point():  # Integers cannot be missing, and need not leave a GPU.
                check_finite(as_array(each), name)
        return [each.to(device) for each in labellings.values()]
    parts = [checked_labels(each, name) for name, each in labellings.items()]
    # NumPy's common type would round large integers, and make text of numbers beside text.
    is_mixed = len({each.dtype.kind for each in parts}) > 1
    joined = np.concatenate(parts, dtype=object if is_mixed else None)
    codes = torch.as_tensor(encode_classes(joined)[1], device=device)
    return codes.split([len(each) for each in parts])


def l2_normalize(rows: Tensor) -> Tensor:
    """Scale each row to unit length, and leave a row of zeros as it is.

    Dividing such a row by an epsilon would overflow a float16 gradient.
    """
    norms = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return rows / torch.where(norms > 0, norms, 1)


def log1p_sum_exp(logits: Tensor, dim: int) -> Tensor:
    """Return ``log(1 + Σ exp(logits))``, without overflow."""
    return torch.logaddexp(logits.logsumexp(dim), logits.new_zeros(()))


def log1p_sum_exp_by_group(logits: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    """Return the same for each group of a vector's entries. An empty group gives zero."""
    peaks = logits.new_zeros(n_groups).scatter_reduce_(0, groups, logits.detach(), "amax")
    return peaks + (-peaks).exp().index_add(0, groups, (logits - peaks[groups]).exp()).log()


def safe_sqrt(squares: Tensor) -> Tensor:
    """Take a square root whose gradient at zero is zero."""
    is_zero = squares <= 0
    return squares.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)


def _at_least_float32(embeddings: Any) -> Tensor:
    if not isinstance(embeddings, Tensor) or embeddings.ndim != 2 or not len(embeddings):
        raise InputError(
            f"The embeddings are a {type(embeddings).__name__} of shape "
            f"{tuple(np.shape(embeddings))}; give a tensor with one row for each item."
        )
    return embeddings.to(torch.promote_types(embeddings.dtype, torch.float32))
