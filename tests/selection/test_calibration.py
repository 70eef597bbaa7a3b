import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import f1_score

from data_pipelines.labels.convention import hide_labels
from mlml_keras.selection.calibration import calibrate, dense_histogram, fit_calibration
from tests.support.features import picked


@pytest.fixture(scope="module")
def overconfident():
    """Logits that are twice too steep and shifted, the true probabilities, and labels."""
    rng = np.random.default_rng(0)
    true_logits = rng.normal(-3, 4, (20_000, 8))
    labels = np.float32(rng.random(true_logits.shape) < expit(true_logits))
    return np.float32(2 * true_logits + 1), expit(true_logits), labels


def test_recovers_the_true_probabilities(overconfident):
    logits, truth, labels = overconfident
    found = fit_calibration(logits, hide_labels(labels, known_share=0.5, seed=0))
    assert_allclose(found.probabilities(logits), truth, atol=0.04)


def test_tag_with_few_labels_borrows_from_the_others(overconfident):
    logits, truth, labels = overconfident
    labels = labels.copy()
    labels[12:, 0] = np.nan
    found = fit_calibration(logits, labels).probabilities(logits)
    assert np.abs(found - truth)[:, 0].mean() < 0.03 < np.abs(expit(logits) - truth)[:, 0].mean()


def test_thresholds_come_close_to_the_best_f1(overconfident):
    logits, truth, labels = overconfident
    decisions = fit_calibration(logits, labels).decisions(logits)
    best = max(f1_score(labels[:, 0], truth[:, 0] >= cut) for cut in np.linspace(0.1, 0.9, 17))
    assert f1_score(labels[:, 0], decisions[:, 0]) > best - 0.005


def test_positive_only_probabilities_are_of_the_tag_applying(overconfident):
    logits, truth, labels = overconfident
    recorded = hide_labels(np.where(labels, 1, np.nan), known_share=0.6, seed=0)
    sampling = calibrate(*dense_histogram(logits, recorded))[1]
    assert_allclose(sampling.prevalence, truth.mean(axis=0), rtol=0.05)
    assert_allclose(sampling.unknown_weight, 0.6, atol=0.04)
    assert np.abs(fit_calibration(logits, recorded).probabilities(logits) - truth).mean() < 0.02


def test_no_evidence_leaves_the_plain_sigmoid():
    found = fit_calibration(np.full((3, 2), np.nan), np.ones((3, 2)))
    assert_allclose(found, [[1, 1], [0, 0], [0.5, 0.5]])


def test_a_few_labels_that_separate_do_not_mean_certainty():
    labels = np.float32(np.random.default_rng(0).random((12, 3)) < 0.5)
    logits = 20 * labels - 10
    found = fit_calibration(logits, labels).probabilities(logits)
    assert 0.01 < np.abs(found - labels).min() < np.abs(found - labels).max() < 0.2


def test_a_tag_that_ranks_badly_does_not_fire_on_everything():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 2)).astype(np.float32)
    labels = np.float32(rng.random(logits.shape) < expit(0.1 * logits - 1.5))
    ratios = fit_calibration(logits, labels).decisions(logits).mean(axis=0) / labels.mean(axis=0)
    assert_allclose(ratios, 2, atol=0.3)


def test_all_positives_and_half_of_the_negatives_are_a_biased_sample():
    rng = np.random.default_rng(0)
    logits = np.float32(rng.normal(-2, 5, (200, 6)))
    truth = np.float32(rng.random(logits.shape) < expit(logits))
    is_known = rng.random(truth.shape) < 0.5
    is_known[:, :3] |= truth[:, :3] == 1
    sampling = calibrate(*dense_histogram(logits, np.where(is_known, truth, np.nan)))[1]
    assert sampling.is_biased.tolist() == [True] * 3 + [False] * 3


def test_one_tags_way_of_labelling_does_not_decide_anothers():
    rng = np.random.default_rng(0)
    logits = np.float32(rng.normal([4] + [-5] * 9, 3, (300, 10)))
    truth = np.float32(rng.random(logits.shape) < expit(logits))
    labels = picked(truth, 20, 0)
    labels[:, :1] = picked(truth[:, :1], 17, 3)
    alone, beside = (
        fit_calibration(logits[:, :n], labels[:, :n]).decisions(logits) for n in (1, 10)
    )
    assert f1_score(truth[:, 0], beside[:, 0]) > 0.9
    assert np.mean(alone[:, 0] == beside[:, 0]) > 0.95
