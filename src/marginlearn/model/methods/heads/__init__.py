"""The heads for classes, numbers and tags. A new one needs a file here, and a line below."""

from marginlearn.model.methods.heads.blend import BlendHead
from marginlearn.model.methods.heads.clusters import ClustersHead
from marginlearn.model.methods.heads.energy import EnergyHead
from marginlearn.model.methods.heads.knn import NeighborsHead, NeighborsMeanHead
from marginlearn.model.methods.heads.linear_svm import LinearSvmHead
from marginlearn.model.methods.heads.logistic import LogisticHead
from marginlearn.model.methods.heads.metric_kernel import MetricKernelHead, MetricKernelNumberHead
from marginlearn.model.methods.heads.multi_metric import MultiMetricHead
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.heads.ridge import RidgeHead
from marginlearn.model.methods.heads.svm import SvmHead
from marginlearn.model.methods.heads.svr import LinearSvrHead, SvrHead
from marginlearn.model.methods.heads.taggers import (
    KernelRidgeTagger,
    LogisticTagger,
    NeighborsTagger,
)

DEFAULT_HEAD = "knn"
HEADS: dict[str, Head] = {
    DEFAULT_HEAD: NeighborsHead(),
    "energy": EnergyHead(),
    "multi-metric": MultiMetricHead(),
    "clusters": ClustersHead(),
    "svm": SvmHead(),
    "linear-svm": LinearSvmHead(),
    "logistic": LogisticHead(),
    "blend": BlendHead(),
    "metric-kernel": MetricKernelHead(),
}
REGRESSORS: dict[str, Head] = {
    DEFAULT_HEAD: NeighborsMeanHead(),
    "svm": SvrHead(),
    "linear-svm": LinearSvrHead(),
    "ridge": RidgeHead(),
    "metric-kernel": MetricKernelNumberHead(),
}
TAGGERS: dict[str, Head] = {
    DEFAULT_HEAD: NeighborsTagger(),
    "logistic": LogisticTagger(),
    "kernel-ridge": KernelRidgeTagger(),
}
CLASSES, NUMBERS, TAGS = "classes", "numbers", "tags"
HEADS_FOR = {CLASSES: HEADS, NUMBERS: REGRESSORS, TAGS: TAGGERS}
