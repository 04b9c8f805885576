"""The triplet loss and the triplet miner, as torch modules."""

from typing import Any

import torch
from torch import Tensor, nn

from marginlearn._base.settings import check_choice, check_flag, check_integer, check_number
from marginlearn.deep._losses.batch import Batch, Loss
from marginlearn.deep._losses.triplet.counting import sorted_positives, sum_triplets
from marginlearn.deep._losses.triplet.scan import Rule

MININGS = ["all", "batch_hard", "semihard", "facenet"]


class _Mining(nn.Module):
    def __init__(self, margin: float, mining: str, normalize: bool, squared: bool) -> None:
        super().__init__()
        check_number("margin", margin, 0)
        check_choice("mining", mining, MININGS)
        check_flag("normalize", normalize)
        check_flag("squared", squared)
        self.margin, self.mining, self.normalize, self.squared = margin, mining, normalize, squared

    def _scaled(self, batch: Batch) -> Batch:
        return batch.normalized() if self.normalize else batch

    def _list(self, batch: Batch, D: Tensor, most: float = torch.inf) -> tuple[Tensor, ...]:
        """List the selected triplets, or an evenly spread sample of ``most`` of them.

        Each anchor and positive is active with a contiguous range of the anchor's sorted negatives.
        """
        positive, negative = (each.bool() for each in batch.pairs())
        near, closer = sorted_positives(D, positive)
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
    """Triplet loss: the mean of ``[D(a, p) − D(a, n) + margin]₊`` over the active triplets.

    A triplet is active if mining selects it and its loss is not zero.

    Memory grows with the square of the batch, for every kind of mining. On a CPU, "semihard" and
    "all" run a kernel that is compiled on first use, on ``torch.get_num_threads()`` threads.

    Parameters
    ----------
    margin : float, default=0.2
        By how much a negative is to be farther than the positive, in the units of ``D``.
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
        batch, is_listed = self._scaled(batch), len(batch.indices or ()) == 3
        if is_listed or self.mining in ("batch_hard", "facenet"):
            D = batch.distances(self.squared)
            triplets: Any = batch.indices if is_listed else self._list(batch, D.detach())
            anchors, closer, farther = triplets
            hinges = (D[anchors, closer] - D[anchors, farther] + self.margin).relu()
            total, self.n_active = hinges.sum(), int(hinges.count_nonzero())
        else:
            rule = Rule(self.margin, self.mining == "semihard", self.squared)
            total, self.n_active = sum_triplets(batch, rule)
        return total / max(self.n_active, 1)


class TripletMiner(_Mining):
    """A miner that lists the triplets that `TripletLoss` averages over, for equal arguments.

    Parameters
    ----------
    margin, mining, normalize, squared
        As in `TripletLoss`.
    max_triplets : int, default=1_000_000
        Where there are more, it returns this many, at random and evenly spread.

    Examples
    --------
    >>> miner = TripletMiner(margin=1, mining="all", normalize=False)
    >>> miner(torch.tensor([[0.0], [2.0], [-1.0]]), ["cat", "cat", "dog"])
    (tensor([0]), tensor([1]), tensor([2]))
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
            batch = self._scaled(Batch.of(embeddings, labels, None, ref_emb, ref_labels))
            return self._list(batch, batch.distances(self.squared), self.max_triplets)
