"""The head "clusters": a soft vote of each class's k-means centres."""

from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.method import Method
from marginlearn.neighbors import NearestClusterClassifier


def _cost(shape: Shape) -> float:
    return 5e-3 * shape.n_classes + 5e-8 * shape.n * shape.d


class ClustersHead(Head):
    method = Method(NearestClusterClassifier, cost=_cost)
