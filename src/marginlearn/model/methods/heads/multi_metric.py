"""The head "multi-metric": a vote under one LMNN metric for each class."""

from marginlearn.mahalanobis import MultiMetricLMNN
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.method import Method


class MultiMetricHead(Head):
    method = Method(MultiMetricLMNN)
    learns_metric = True
