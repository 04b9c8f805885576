"""Score any embedding, and split data to score it on."""

from marginlearn.evaluation._clustering import nmi
from marginlearn.evaluation._retrieval import retrieval_scores
from marginlearn.evaluation._splits import class_disjoint_split, grouped_split
from marginlearn.evaluation._verification import triplet_accuracy, verification_scores

__all__ = [
    "class_disjoint_split",
    "grouped_split",
    "nmi",
    "retrieval_scores",
    "triplet_accuracy",
    "verification_scores",
]
