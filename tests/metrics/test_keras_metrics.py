import numpy as np
import pytest
from scipy.special import expit

import mlml_keras as mlml
from mlml_keras.metrics import exact

PAIRS = [
    (mlml.MeanAveragePrecision, exact.mean_average_precision),
    (mlml.RankingAveragePrecision, exact.ranking_average_precision),
    (mlml.RankingAUC, exact.ranking_auc),
    (mlml.PrecisionAtK, exact.precision_at_k),
    (mlml.RecallAtK, exact.recall_at_k),
    (mlml.MacroF1, exact.macro_f1),
    (mlml.MicroF1, exact.micro_f1),
]


@pytest.fixture(scope="module")
def scored():
    rng = np.random.default_rng(0)
    labels = (rng.random((900, 12)) < np.linspace(0, 0.5, 12)).astype(np.float32)
    logits = np.float32(2 * labels - 1 + rng.normal(size=labels.shape))
    return mlml.hide_labels(labels, known_share=0.7, seed=0), logits


@pytest.mark.parametrize("scale", [0.3, 3])
@pytest.mark.parametrize(("metric_class", "function"), PAIRS)
def test_batches_add_up_to_the_exact_value(scored, metric_class, function, scale):
    labels, logits = scored[0], scale * scored[1]
    metric = metric_class()
    for rows in np.array_split(np.arange(len(labels)), 3):
        metric.update_state(labels[rows], logits[rows])
    expected = function(labels, expit(np.float64(logits)))
    assert float(metric.result()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("metric_class", [pair[0] for pair in PAIRS])
def test_reset_and_zero_sample_weights_leave_rows_out(scored, metric_class):
    labels, logits = scored
    metric = metric_class.from_config(metric_class().get_config())
    expected = float(metric(labels[:100], logits[:100]))
    metric.reset_state()
    assert np.isnan(metric.result())
    weights = np.arange(len(labels)) < 100
    assert float(metric(labels, logits, sample_weight=weights)) == pytest.approx(expected)
