"""The losses that are sums over pairs."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import softplus

from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_number, check_positive
from marginlearn.deep._losses.batch import (
    MASKED,
    Batch,
    Loss,
    l2_normalize,
    log1p_sum_exp,
    log1p_sum_exp_by_group,
    safe_sqrt,
)


class ContrastiveLoss(Loss):
    """Contrastive loss: the mean of ``½d²`` for similar pairs and ``½[margin − d]₊²`` for others.

    This is the Siamese network's loss of Hadsell, Chopra and LeCun (2006). ``d`` is the
    Euclidean distance between two embeddings.

    Parameters
    ----------
    margin : float, default=1.0
        The distance beyond which a dissimilar pair costs nothing.

    Examples
    --------
    >>> ContrastiveLoss(margin=3)(torch.tensor([[0.0], [1.0]]), ["cat", "dog"])
    tensor(2.)
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        check_positive("margin", margin)
        self.margin = margin

    def _compute(self, batch: Batch) -> Tensor:
        (positive, negative), D = batch.pairs(), batch.squared_distances()
        total = positive * D.relu() + negative * (self.margin - safe_sqrt(D)).relu().square()
        return total.sum() / (2 * (positive.sum() + negative.sum()).clamp(min=1))


class DDMLLoss(Loss):
    """Discriminative deep metric learning (Hu, Lu and Tan, 2014).

    ``½ Σ g(1 ∓ (threshold − d²)) + ½ weight_decay Σ ‖parameter‖²``, with the minus for similar
    pairs. ``d`` is the Euclidean distance between two embeddings, and ``g`` a smooth hinge. It is a
    sum over the pairs, and not a mean.

    Parameters
    ----------
    threshold : float, default=3.0
        The paper's τ, above 1: the squared distance that separates similar from dissimilar pairs.
    sharpness : float, default=1.0
        The β of ``g(z) = log(1 + exp(βz))/β``.
    weight_decay : float, default=0.01
        The paper's λ.
    parameters : iterable of Tensor
        What ``weight_decay`` applies to, such as ``network.parameters()``. By default, nothing.
    """

    def __init__(
        self,
        threshold: float = 3.0,
        sharpness: float = 1.0,
        weight_decay: float = 0.01,
        parameters: Iterable[Tensor] = (),
    ) -> None:
        super().__init__()
        check_number("threshold", threshold, 1)
        check_positive("sharpness", sharpness)
        check_number("weight_decay", weight_decay, 0)
        self.threshold, self.sharpness, self.weight_decay = threshold, sharpness, weight_decay
        self._decayed = list(parameters)

    def _compute(self, batch: Batch) -> Tensor:
        (positive, negative), excess = batch.pairs(), batch.squared_distances() - self.threshold
        pulls, pushes = (softplus(1 + sign * excess, self.sharpness) for sign in (1, -1))
        total = (positive * pulls + negative * pushes).sum() / (2 if batch.is_symmetric else 1)
        return (total + self.weight_decay * sum(each.square().sum() for each in self._decayed)) / 2


class SupConLoss(Loss):
    """Supervised contrastive loss (Khosla et al., 2020).

    For each anchor that has positives, the mean over them of ``−log softmax`` of cosine similarity
    over ``temperature``, among all of its positives and negatives.

    Parameters
    ----------
    temperature : float, default=0.1
        The lower, the more the nearest negatives count.
    """

    def __init__(self, temperature: float = 0.1) -> None:
        super().__init__()
        check_positive("temperature", temperature)
        self.temperature = temperature

    def _compute(self, batch: Batch) -> Tensor:
        positive, negative = (each.bool() for each in batch.pairs())
        logits = (batch.cosines() / self.temperature).masked_fill(~(positive | negative), MASKED)
        counts = positive.sum(dim=1)
        losses = -logits.log_softmax(dim=1).masked_fill(~positive, 0).sum(dim=1)
        return (losses / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)


class MultiSimilarityLoss(Loss):
    """Multi-similarity loss (Wang, Han, Huang, Dong and Scott, 2019).

    With ``s`` the cosine between an anchor and another row, it is the mean over anchors of::

        log(1 + Σ_positives exp(−alpha (s − base))) / alpha
          + log(1 + Σ_negatives exp(beta (s − base))) / beta

    Every pair counts. To mine as the paper does, give a miner's ``indices_tuple``.

    Parameters
    ----------
    alpha, beta : float, default=2 and 50
        The higher, the more the hardest positives and negatives count.
    base : float, default=0.5
        The paper's λ: the cosine that separates positives from negatives.

    Examples
    --------
    >>> MultiSimilarityLoss(beta=1, base=0)(torch.eye(2), ["cat", "dog"])  # log(2)
    tensor(0.6931)
    """

    def __init__(self, alpha: float = 2, beta: float = 50, base: float = 0.5) -> None:
        super().__init__()
        check_positive("alpha", alpha)
        check_positive("beta", beta)
        check_number("base", base, -1, 1)
        self.alpha, self.beta, self.base = alpha, beta, base

    def _compute(self, batch: Batch) -> Tensor:
        (positive, negative), excess = batch.pairs(), batch.cosines().sub_(self.base)
        anchors, closer = positive.nonzero().T  # Positives are few, so they are listed.
        pulls = log1p_sum_exp_by_group(-self.alpha * excess[anchors, closer], anchors, len(excess))
        pushes = log1p_sum_exp((self.beta * excess).masked_fill_(negative.logical_not(), MASKED), 1)
        return (pulls / self.alpha + pushes / self.beta).mean()


class CoSENTLoss(Loss):
    """CoSENT, a ranking loss for graded pairs.

    It is ``log(1 + Σ exp(scale · (cos_b − cos_a)))``, summed wherever pair a is graded above b.

    Give one grade for each pair as ``labels``, and the pairs as ``indices_tuple=(firsts, seconds)``
    or as the matching rows of ``embeddings`` and ``ref_emb``. Called as the other losses are, it
    grades similar pairs above dissimilar ones.

    Parameters
    ----------
    scale : float, default=20.0
        The higher, the more the worst ordered pairs count.

    Examples
    --------
    >>> left, right = torch.tensor([[1.0, 0], [1, 0]]), torch.tensor([[1.0, 0], [0, 1]])
    >>> CoSENTLoss()(left, [0.5, 4.0], ref_emb=right)
    tensor(20.)
    """

    def __init__(self, scale: float = 20.0) -> None:
        super().__init__()
        check_positive("scale", scale)
        self.scale = scale

    def _compute(self, batch: Batch) -> Tensor:
        cosines, grades = _graded_cosines(batch)
        grades, order = grades.sort(stable=True)
        # In order of grade, the sum over all lower pairs is a running one.
        logits, n_below = self.scale * cosines[order], torch.searchsorted(grades, grades)
        has_lower = n_below > 0
        terms = logits.logcumsumexp(dim=0)[n_below[has_lower] - 1] - logits[has_lower]
        return torch.cat([terms.new_zeros(1), terms]).logsumexp(dim=0)


def _graded_cosines(batch: Batch) -> tuple[Tensor, Tensor]:
    left, right = batch.anchors, batch.references
    if batch.indices is not None and len(batch.indices) == 2:
        left, right = left[batch.indices[0]], right[batch.indices[1]]
    elif batch.indices is not None or batch.reference_labels is not None:
        masks = [
            each.bool().triu() if batch.is_symmetric else each.bool() for each in batch.pairs()
        ]
        cosines = batch.cosines()
        similar, dissimilar = (cosines[mask] for mask in masks)
        grades = torch.cat([torch.zeros_like(dissimilar), torch.ones_like(similar)])
        return torch.cat([dissimilar, similar]), grades
    grades = torch.as_tensor(() if batch.labels is None else batch.labels).to(left)
    if not grades.shape == (len(left),) == (len(right),) or grades.isnan().any():
        raise InputError(f"labels must hold a number that grades each of the {len(left)} pairs.")
    return (l2_normalize(left) * l2_normalize(right)).sum(dim=1), grades
