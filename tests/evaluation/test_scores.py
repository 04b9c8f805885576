"""A score under whole-number weights is scikit-learn's or SciPy's on the repeated examples."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics

from marginlearn.evaluation import _scores

EXAMPLES = st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=4, max_size=40).map(np.array)


@given(EXAMPLES)
def test_ranking_scores_with_ties(examples):
    values, grades, counts = examples.T
    many_values, many_grades = values.repeat(counts), grades.repeat(counts)
    assume(len(set(many_grades > 1)) == 2 and len(set(many_values)) > 1)
    for score, expected in [
        (_scores.roc_auc(values, grades > 1), metrics.roc_auc_score(many_grades > 1, many_values)),
        (
            _scores.average_precision(values, grades > 1),
            metrics.average_precision_score(many_grades > 1, many_values),
        ),
        (_scores.spearman(values, grades), spearmanr(many_values, many_grades).statistic),
    ]:
        assert score(1.0 * counts[None]) == pytest.approx([expected], abs=1e-12)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(EXAMPLES)
def test_confusion_scores(examples):
    truth, predicted, counts = examples.T
    assume(counts.any())
    ours, many = _scores.ConfusionScores(truth, predicted, 4, 2), examples.repeat(counts, 0).T[:2]
    positive = {"labels": [2], "average": "macro"}
    for name, expected in {
        "accuracy": metrics.accuracy_score(*many),
        "balanced_accuracy": metrics.balanced_accuracy_score(*many),
        "macro_f1": metrics.f1_score(*many, average="macro"),
        "precision": metrics.precision_score(*many, **positive),
        "recall": metrics.recall_score(*many, **positive),
        "f1": metrics.f1_score(*many, **positive),
    }.items():
        assert getattr(ours, name)(1.0 * counts[None]) == pytest.approx([expected])


def test_the_bootstrap_draws_the_examples_of_a_unit_together():
    values = np.random.default_rng(0).standard_normal(200).repeat(9)
    units = np.arange(len(values))
    apart, together = (
        _scores.bootstrap([_scores.mean(values)], each, 500, 0).std()
        for each in (units, units // 9)
    )
    assert together == pytest.approx(values.std() / 200**0.5, rel=0.1)
    assert apart == pytest.approx(together / 3, rel=0.15)
