import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as sklearn

import mlml_keras as mlml
from mlml_keras.metrics import exact

METRICS = [
    exact.mean_average_precision,
    exact.ranking_average_precision,
    exact.ranking_auc,
    exact.precision_at_k,
    exact.recall_at_k,
    exact.macro_f1,
    exact.micro_f1,
]


@pytest.fixture
def tied():
    """Complete labels, and scores with many ties."""
    rng = np.random.default_rng(0)
    labels = (rng.random((80, 9)) < 0.3).astype(np.float32)
    labels[:, 0] = labels[:, 1:].sum(axis=1) < 2
    return labels, np.round(0.3 * labels + 0.7 * rng.random(labels.shape), 1)


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        (exact.ranking_average_precision, "ranking_average_precision_eq15"),
        (exact.ranking_auc, "ranking_auc"),
        (exact.mean_average_precision, "mean_average_precision"),
        (exact.precision_at_k, "precision_at_5"),
    ],
)
def test_reference_values(reference, metric, name):
    theta = np.array(reference["theta"])
    scores = reference["features"] @ theta[1:] + theta[0]
    labels = mlml.from_signed(reference["complete_signed_labels"])
    assert_allclose(metric(labels, scores), reference["at_theta"]["against_complete_labels"][name])


def test_agrees_with_scikit_learn_under_ties(tied):
    labels, scores = tied
    expected = {
        exact.mean_average_precision: sklearn.average_precision_score(labels, scores),
        exact.ranking_average_precision: sklearn.label_ranking_average_precision_score(*tied),
        exact.macro_f1: sklearn.f1_score(labels, scores >= 0.5, average="macro"),
        exact.micro_f1: sklearn.f1_score(labels, scores >= 0.5, average="micro"),
    }
    for metric, value in expected.items():
        assert_allclose(metric(labels, scores), value)


def test_top_k_counts_known_tags_only():
    labels = [[np.nan, 1, 0, 1], [0, np.nan, np.nan, 1]]
    scores = [[9, 3, 2, 1], [4, 3, 2, 1]]
    assert exact.precision_at_k(labels, scores, k=2) == 2 / 4
    assert exact.recall_at_k(labels, scores, k=2) == 2 / 3
    assert_allclose(exact.recall_at_k_by_tag(labels, scores, k=2), [np.nan, 1, np.nan, 0.5])
    assert_allclose(exact.precision_at_k_by_tag(labels, scores, k=2), [0, 1, 0, 1])


@pytest.mark.parametrize("metric", METRICS)
def test_score_at_an_unknown_cell_changes_nothing(tied, metric):
    labels = mlml.hide_labels(tied[0], known_share=0.7, seed=0)
    values = {metric(labels, np.where(np.isnan(labels), x, tied[1])) for x in (9, -9, np.nan)}
    assert len(values) == 1


def test_tag_that_cannot_be_scored_is_left_out():
    labels, scores = [[1, 0, 1, np.nan], [0, 0, 1, np.nan]], [[1, 1, 1, 1], [0, 0, 0, 0]]
    assert_allclose(exact.average_precision_by_tag(labels, scores), [1, np.nan, np.nan, np.nan])
    assert exact.mean_average_precision(labels, scores) == 1


def test_signed_labels_are_refused_by_value():
    with pytest.raises(ValueError, match="got -1 at row 0, column 1"):
        exact.mean_average_precision([[1, -1]], [[0, 0]])
