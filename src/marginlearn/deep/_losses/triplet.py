"""The triplet loss and its miner (Schroff, Kalenichenko and Philbin, 2015).

A batch of n rows has some n³ triplets. Their loss is linear in the n² distances once it is known
in how many active triplets each distance takes part, and sorted distances tell that.
"""

from typing import Any

import torch
from torch import Tensor, nn

from marginlearn._base.checks import check_choice, check_flag, check_integer, check_number
from marginlearn.deep._losses.batch import Batch, Loss, root

MININGS = ["all", "batch_hard", "semihard", "facenet"]
# Distances a block: what stays in a CPU's cache, and what keeps a GPU busy.
_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**24


class _Mining(nn.Module):
    def __init__(self, margin: float, mining: str, normalize: bool, squared: bool) -> None:
        super().__init__()
        check_number("margin", margin, 0)
        check_choice("mining", mining, MININGS)
        check_flag("normalize", normalize)
        check_flag("squared", squared)
        self.margin, self.mining, self.normalize, self.squared = margin, mining, normalize, squared

    def _distances(self, batch: Batch) -> Tensor:
        squares = batch.squared_distances(self.normalize)
        return squares if self.squared else root(squares)

    def _list(self, batch: Batch, D: Tensor, most: float = torch.inf) -> tuple[Tensor, ...]:
        """Each anchor and positive takes a run of the anchor's sorted negatives."""
        positive, negative = (each.bool() for each in batch.pairs())
        near, closer = _sorted_positives(D, positive)
        if self.mining == "batch_hard":
            last = (positive.sum(dim=1, keepdim=True) - 1).clamp(min=0)
            near, closer = near.gather(1, last), closer.gather(1, last)
        depth = 1 if self.mining == "batch_hard" else D.shape[1]
        far, farther = D.masked_fill(~negative, torch.inf).topk(depth, largest=False)
        stops = torch.searchsorted(far, near + self.margin).masked_fill(near.isinf(), 0)
        starts = torch.zeros_like(stops)
        if self.mining in ("semihard", "facenet"):
            starts = torch.searchsorted(far, near, right=True)
        counts = (stops - starts).clamp(0, 1 if self.mining == "facenet" else None).ravel()

        ends = counts.cumsum(dim=0)
        total = int(ends[-1])
        numbers = torch.arange(int(min(total, most)), device=D.device)
        if total > most:  # One from each of that many equal stretches.
            low, high = (each * total // int(most) for each in (numbers, numbers + 1))
            numbers = low + torch.randint_like(low, 2**62) % (high - low)
        slots = torch.searchsorted(ends, numbers, right=True)
        anchors, ranks = slots // near.shape[1], numbers - (ends - counts - starts.ravel())[slots]
        return anchors, closer.ravel()[slots], farther[anchors, ranks]


class TripletLoss(_Mining, Loss):
    """The mean of ``[D(a, p) − D(a, n) + margin]₊`` over the selected triplets that are not zero.

    Memory grows with the square of the batch, for every kind of mining.

    Parameters
    ----------
    margin : float, default=0.2
    mining : {"semihard", "all", "batch_hard", "facenet"}, default="semihard"
        "semihard" selects every triplet whose negative is farther than its positive, but by less
        than the margin. "facenet" selects only the nearest such negative, for each anchor and
        positive. "batch_hard" selects each anchor's farthest positive and nearest negative.
        Triplets that are given in ``indices_tuple`` are all selected.
    normalize : bool, default=True
        Scale the embeddings to unit length first.
    squared : bool, default=True
        Whether ``D`` is the squared distance.

    Attributes
    ----------
    n_active : int
        How many triplets the last call averaged over.

    Examples
    --------
    >>> loss = TripletLoss(margin=1, mining="all", normalize=False)
    >>> loss(torch.tensor([[0.0], [2.0], [-1.0]]), ["cat", "cat", "dog"]), loss.n_active
    (tensor(4.), 1)
    """

    def __init__(
        self,
        margin: float = 0.2,
        mining: str = "semihard",
        *,
        normalize: bool = True,
        squared: bool = True,
    ) -> None:
        super().__init__(margin, mining, normalize, squared)
        self.n_active = 0

    def _compute(self, batch: Batch) -> Tensor:
        D, is_listed = self._distances(batch), len(batch.indices or ()) == 3
        if is_listed or self.mining in ("batch_hard", "facenet"):
            triplets: Any = batch.indices if is_listed else self._list(batch, D.detach())
            anchors, closer, farther = triplets
            hinges = (D[anchors, closer] - D[anchors, farther] + self.margin).relu()
            self.n_active = int(hinges.count_nonzero())
            return hinges.sum() / max(self.n_active, 1)
        weights, self.n_active = self._count(batch, D.detach())
        return ((weights * D).sum() + self.margin * self.n_active) / max(self.n_active, 1)

    def _count(self, batch: Batch, D: Tensor) -> tuple[Tensor, int]:
        """In how many active triplets each distance is added, less how many subtract it.

        Each negative takes a run of the anchor's sorted positives, which are the fewer to sort.
        """
        weights, total = torch.empty_like(D), 0
        size = max(1, (_CPU_BLOCK if D.is_cpu else _GPU_BLOCK) // D.shape[1])
        parts = [each.split(size) for each in (weights, D, *map(Tensor.bool, batch.pairs()))]
        for out, distances, positive, negative in zip(*parts, strict=True):
            near, closer = _sorted_positives(distances, positive)
            far = distances.masked_fill(~negative, -torch.inf)
            starts = torch.searchsorted(near + self.margin, far, right=True)
            if self.mining == "all":
                stops = positive.sum(dim=1, keepdim=True) * negative
            else:
                stops = torch.searchsorted(near, far)
            stops, ones = stops.clamp_(min=starts), starts.new_ones(()).expand_as(starts)
            opened, closed = (
                starts.new_zeros(len(near), near.shape[1] + 1).scatter_add_(1, ends, ones)
                for ends in (starts, stops)
            )
            counts = (opened - closed).cumsum(dim=1)[:, :-1]
            out.copy_(starts.sub_(stops)).scatter_add_(1, closer, counts.to(out))
            total += int(counts.sum())
        return weights, total


class TripletMiner(_Mining):
    """List the triplets that `TripletLoss` would average over, with the same arguments.

    Where there are more than ``max_triplets``, it returns that many, at random and evenly spread.
    """

    def __init__(
        self,
        margin: float = 0.2,
        mining: str = "semihard",
        *,
        max_triplets: int = 1_000_000,
        normalize: bool = True,
        squared: bool = True,
    ) -> None:
        super().__init__(margin, mining, normalize, squared)
        check_integer("max_triplets", max_triplets, 1)
        self.max_triplets = max_triplets

    def forward(
        self, embeddings: Tensor, labels: Any, ref_emb: Tensor | None = None, ref_labels: Any = None
    ) -> tuple[Tensor, ...]:
        """Return (anchors, positives, negatives), for any loss's ``indices_tuple``."""
        with torch.no_grad(), torch.autocast(embeddings.device.type, enabled=False):
            batch = Batch.of(embeddings, labels, None, ref_emb, ref_labels)
            return self._list(batch, self._distances(batch), self.max_triplets)


def _sorted_positives(D: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    """Each anchor's positives, nearest first and padded with infinities, and their columns."""
    most = max(1, int(positive.sum(dim=1).max()))
    near, columns = D.masked_fill(~positive, torch.inf).topk(most, largest=False)
    return near, columns
