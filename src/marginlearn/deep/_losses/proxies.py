"""The losses that compare each row with a learned vector for each class: its proxy."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from marginlearn._base.checks import encode_classes
from marginlearn._base.errors import InputError, quoted
from marginlearn._base.inputs import checked_labels
from marginlearn._base.settings import check_integer, check_number, check_positive
from marginlearn.deep._losses.batch import (
    MASKED,
    Batch,
    Loss,
    check_one_class_each,
    l2_normalize,
    log1p_sum_exp,
    log1p_sum_exp_by_group,
)


class ProxyLoss(Loss):
    """The base class of the losses with proxies. It finds each row's proxy, and its weight."""

    def __init__(self, num_classes: Any, embedding_size: int) -> None:
        super().__init__()
        self.classes: dict[Any, int] | None = None
        if np.ndim(num_classes):
            names = encode_classes(checked_labels(num_classes, "num_classes"))[0].tolist()
            self.classes = {name: number for number, name in enumerate(names)}
            num_classes = len(names)
        check_integer("num_classes", num_classes, 1)
        check_integer("embedding_size", embedding_size, 1)
        self.num_classes, self.embedding_size = int(num_classes), int(embedding_size)

    def _compute(self, batch: Batch) -> Tensor:
        rows, name = batch.anchors, type(self).__name__
        if batch.references is not rows:
            raise InputError(f"{name} compares rows with its own proxies; leave ref_emb out.")
        if rows.shape[1] != self.embedding_size:
            raise InputError(
                f"The embeddings have {rows.shape[1]} columns, and {name} was made for "
                f"{self.embedding_size}; pass embedding_size={rows.shape[1]}."
            )
        if (device := next(self.parameters()).device) != rows.device:
            raise InputError(
                f"The embeddings are on {rows.device}, and {name}'s proxies on {device}; "
                "move the loss with .to(device), as you do the network."
            )
        check_one_class_each("labels", batch.labels, rows)
        classes = self._numbered(batch.labels).to(rows.device)
        return self._of_unit_rows(l2_normalize(rows), classes, _row_weights(batch))

    def _of_unit_rows(self, rows: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        raise NotImplementedError

    def _numbered(self, labels: Any) -> Tensor:
        """Return the number of each label's proxy."""
        if self.classes is None and isinstance(labels, Tensor) and not labels.is_floating_point():
            numbers = labels.long()
            if torch.equal(numbers, numbers.clamp(0, self.num_classes - 1)):
                return numbers
        known: Any = self.classes or range(self.num_classes)
        names = checked_labels(labels, "labels").tolist()
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"The label {quoted(unknown[0])} has no proxy; give all the training labels as "
                f"num_classes, or number the classes from 0 to {self.num_classes - 1}."
            )
        return torch.tensor([self.classes[name] if self.classes else int(name) for name in names])


class ProxyAnchorLoss(ProxyLoss):
    """Proxy anchor loss (Kim, Kim, Cho and Kwak, 2020).

    With ``s`` the cosine between a proxy and a row, each proxy pays::

        log(1 + Σ_{its rows} exp(−alpha (s − margin))) + log(1 + Σ_{others} exp(alpha (s + margin)))

    The first term is averaged over the classes in the batch, and the second over all classes.
    Give the optimiser this module's parameters too.

    Parameters
    ----------
    num_classes : int or array of labels
        The number of classes, if labels count from 0. Otherwise the labels, as numbers or text.
    embedding_size : int
    margin : float, default=0.1
    alpha : float, default=32
        The higher, the more the hardest rows count.

    Attributes
    ----------
    proxies : Parameter of shape (num_classes, embedding_size)
        In the order of the sorted labels.

    Examples
    --------
    >>> loss = ProxyAnchorLoss(["cat", "dog"], 2, margin=0, alpha=1)
    >>> loss.proxies.data = torch.eye(2)
    >>> round(loss(torch.eye(2), ["cat", "dog"]).item(), 3)  # log(1 + 1/e) + log(2)
    1.006
    """

    def __init__(
        self, num_classes: Any, embedding_size: int, margin: float = 0.1, alpha: float = 32
    ) -> None:
        super().__init__(num_classes, embedding_size)
        check_number("margin", margin, 0)
        check_positive("alpha", alpha)
        self.margin, self.alpha = margin, alpha
        self.proxies = nn.Parameter(torch.empty(self.num_classes, self.embedding_size))
        nn.init.kaiming_normal_(self.proxies, mode="fan_out")

    def _of_unit_rows(self, rows: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        rows, proxies = self.alpha * rows, _unit(self.proxies.to(rows.dtype), dim=1)
        offsets = self.alpha * self.margin + weights - 1
        pushed = torch.addmm(offsets[:, None], rows, proxies.T)
        pushes = log1p_sum_exp(pushed.scatter_(1, classes[:, None], MASKED), dim=0)

        # A row is pulled by one proxy, so this needs no matrix.
        pulled = offsets - (rows * proxies.index_select(0, classes)).sum(dim=1)
        pulls = log1p_sum_exp_by_group(pulled, classes, self.num_classes)
        n_present = torch.zeros_like(pushes).index_fill_(0, classes, 1).sum()
        return pulls.sum() / n_present + pushes.mean()


class ArcFaceLoss(ProxyLoss):
    """ArcFace, the additive angular margin loss (Deng, Guo, Xue and Zafeiriou, 2019).

    It is the cross-entropy of ``scale · cos θ``, for the angles θ between a row and the classes'
    proxies, with ``margin`` added to the angle of the row's own. Past 180° that cosine would rise
    again, so there it is ``cos θ − margin · sin(margin)``, with the margin in radians.

    Give the optimiser this module's parameters too.

    Parameters
    ----------
    num_classes : int or array of labels
        The number of classes, if labels count from 0. Otherwise the labels, as numbers or text.
    embedding_size : int
    margin : float, default=28.6
        In degrees.
    scale : float, default=64

    Attributes
    ----------
    W : Parameter of shape (embedding_size, num_classes)
        The proxies as columns, in the order of the sorted labels.

    Examples
    --------
    >>> loss = ArcFaceLoss(2, 2, margin=90)
    >>> loss.W.data = torch.eye(2)
    >>> round(loss(torch.eye(2), [0, 1]).item(), 3)  # Both classes are then at 90°: log(2).
    0.693
    """

    def __init__(
        self, num_classes: Any, embedding_size: int, margin: float = 28.6, scale: float = 64
    ) -> None:
        super().__init__(num_classes, embedding_size)
        check_number("margin", margin, 0, 90)
        check_positive("scale", scale)
        self.margin, self.scale = margin, scale
        self.W = nn.Parameter(torch.randn(self.embedding_size, self.num_classes))

    def _of_unit_rows(self, rows: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        logits = (self.scale * rows) @ _unit(self.W.to(rows.dtype), dim=0)
        own_places = torch.arange(len(rows), device=rows.device), classes
        cos, margin = logits[own_places] / self.scale, math.radians(self.margin)
        # The slope of an arc cosine is infinite for a row that lies on its proxy.
        sin = (1 - cos * cos).clamp(min=torch.finfo(cos.dtype).tiny).sqrt()
        turned = torch.sub(cos * math.cos(margin), sin, alpha=math.sin(margin))
        own = torch.where(cos >= -math.cos(margin), turned, cos - margin * math.sin(margin))
        logits[own_places] = self.scale * own
        return (weights * cross_entropy(logits, classes, reduction="none")).mean()


def _unit(proxies: Tensor, dim: int) -> Tensor:
    """Scale proxies to unit length. They may be many, and a product is quicker than a quotient."""
    squares = torch.linalg.vecdot(proxies, proxies, dim=dim).unsqueeze(dim)
    return proxies * squares.clamp(min=1e-24).rsqrt()


def _row_weights(batch: Batch) -> Tensor:
    """Weigh each row by how often the index tuples name it, as pytorch-metric-learning does."""
    ones = batch.anchors.new_ones(len(batch.anchors))
    if batch.indices is None or not len(named := torch.cat(batch.indices)):
        return ones
    counts = torch.zeros_like(ones).index_add(0, named, ones[named])
    return counts / counts.max()
