"""Magnet loss (Rippel, Paluri, Dollár and Bourdev, 2016)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_number
from marginlearn.deep._losses.batch import Batch, Loss, as_numbers

# Clusters without any spread count as having this share of the whole batch's.
_LEAST_VARIANCE = 1e-6


class MagnetLoss(Loss):
    """A loss that pushes each row out of other classes' clusters, and into its own.

    With ``μ`` the batch's cluster means and ``σ²`` the variance around them, it is the mean over
    rows r of::

        [ ‖r − μ(r)‖²/(2σ²) + margin + log Σ_{μ of another class} exp(−‖r − μ‖²/(2σ²)) ]₊

    Scaling all embeddings leaves it unchanged. Classes are free to keep several clusters.

    Parameters
    ----------
    margin : float, default=1.0
        The paper's α, in units of variance.

    Attributes
    ----------
    row_losses : Tensor
        Each row's term in the last call, for `MagnetSampler.record`.
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        check_number("margin", margin, 0)
        self.margin, self.row_losses = margin, torch.empty(0)

    def forward(
        self,
        embeddings: Tensor,
        labels: Any = None,
        indices_tuple: Sequence[Any] | None = None,
        ref_emb: Tensor | None = None,
        ref_labels: Any = None,
        clusters: Any = None,
    ) -> Tensor:
        """Return the loss of a batch.

        ``clusters`` names each row's cluster within its class. By default a class has just one.

        With ``indices_tuple``, the mean is over the rows that it names.
        """
        batch = Batch.of(embeddings, labels, indices_tuple, ref_emb, ref_labels)
        if batch.references is not batch.anchors:
            raise InputError("Magnet takes its clusters from the batch itself; leave ref_emb out.")
        rows, classes = batch.anchors, batch.classes()[0]
        if clusters is not None and len(clusters) != len(rows):
            raise InputError(f"clusters must name one for each of {len(rows)} embeddings.")
        parts = classes if clusters is None else as_numbers({"clusters": clusters}, rows.device)[0]
        with torch.autocast(embeddings.device.type, enabled=False):
            losses = self._row_losses(rows, classes, parts)
        self.row_losses = losses.detach()
        counted = losses if batch.indices is None else losses[torch.cat(batch.indices).unique()]
        return counted.sum() / max(len(counted), 1)

    def _row_losses(self, rows: Tensor, classes: Tensor, parts: Tensor) -> Tensor:
        classes, parts = (each.unique(return_inverse=True)[1] for each in (classes, parts))
        keys, own, sizes = (classes * len(rows) + parts).unique(
            return_inverse=True, return_counts=True
        )
        is_other = classes[:, None] != keys // len(rows)
        rows = rows - rows.detach().mean(dim=0)
        if not is_other.any():
            return 0 * rows.sum(dim=1)
        # The loss is free of scale, so this only keeps the squares finite.
        largest = rows.detach().abs().max()
        rows = rows / torch.where(largest > 0, largest, 1)
        means = rows.new_zeros(len(keys), rows.shape[1]).index_add(0, own, rows) / sizes[:, None]
        inside = (rows - means[own]).square().sum(dim=1)
        least = _LEAST_VARIANCE * (rows - rows.mean(dim=0)).square().sum()
        spread = torch.maximum(inside.sum(), least)
        width = 2 * torch.where(spread > 0, spread, 1) / (len(rows) - 1)
        D = Batch(rows, means, None, None, None).squared_distances()
        outside = (-D / width).masked_fill(~is_other, -torch.inf).logsumexp(dim=1)
        return (inside / width + self.margin + outside).relu()
