"""Probabilities, thresholds and the label sampling, from held-out logits."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from data_pipelines.labels.convention import LabelCounts, count_labels
from mlml_keras.objective.label_sampling import LabelSampling, get_default_prevalence
from mlml_keras.selection.label_model import (
    compute_expected_sigmoid,
    fit_label_model,
    fit_pooled_sigmoid,
)
from mlml_keras.selection.platt import Histogram, Sigmoid

_MOST_YES_RATIO = 2.0


class Calibration(NamedTuple):
    """By tag, `probability = sigmoid(slope * logit + offset)`, and yes from `threshold` up."""

    slope: np.ndarray
    offset: np.ndarray
    threshold: np.ndarray

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(self.slope * logits + self.offset)

    def decisions(self, logits: np.ndarray) -> np.ndarray:
        return self.probabilities(logits) >= self.threshold


def fit_calibration(held_out_logits: np.ndarray, labels: np.ndarray) -> Calibration:
    """`calibrate`, from two `(examples, tags)` arrays.

    Each logit is from a model that did not train on that cell's label; NaN where there is none.
    """
    return calibrate(*dense_histogram(held_out_logits, labels))[0]


def dense_histogram(logits: np.ndarray, labels: np.ndarray) -> tuple[Histogram, LabelCounts]:
    cells = np.nonzero(~np.isnan(logits))
    histogram = Histogram.from_cells(
        cells[1], labels[cells], logits[cells], np.ones(1), tag_count=logits.shape[1]
    )
    return histogram, count_labels(labels)


def calibrate(
    histogram: Histogram, counts: LabelCounts, name_moments: np.ndarray | None = None
) -> tuple[Calibration, LabelSampling]:
    """Average the label model's two sigmoids by their posterior, and choose thresholds.

    Probabilities are then of the tag applying, however its known cells were selected.

    Args:
        histogram: of held-out logits.
        counts: of all labels.
        name_moments: `(2, tags)`, the mean and the standard deviation of the log-odds that each
            tag's name gives these examples; NaN for a tag with no name prior.
    """
    has_name = np.zeros(len(counts.yes), bool) if name_moments is None else name_moments[1] >= 0
    # A random sample may show any prevalence, so there the default counts as only one positive.
    default = get_default_prevalence(counts)
    sampled = (counts.yes + 1) / (counts.yes + counts.no + 1 / default)
    expected = compute_expected_sigmoid(histogram, default, name_moments)
    expected_if_unbiased = compute_expected_sigmoid(histogram, sampled, name_moments)
    traits = np.column_stack([has_name, ~has_name]).astype(float)
    unbiased, biased, sampling, _ = fit_label_model(
        histogram, counts, expected, traits=traits, expected_if_unbiased=expected_if_unbiased
    )
    parameters = np.array(unbiased)
    if not has_name.all():
        unnamed = Histogram(histogram.logit[~has_name], histogram.cells[:, ~has_name])
        parameters[:, ~has_name] = fit_pooled_sigmoid(unnamed, sampling.bias[~has_name])
    # The sigmoids can lie far apart, so the odds are squared to keep the average near one of them.
    weight = sampling.bias**2 / (sampling.bias**2 + (1 - sampling.bias) ** 2)
    sigmoid = Sigmoid(*parameters + weight * (biased - parameters))
    probabilities = expit(sigmoid.compute_log_odds(histogram))
    threshold = best_f1_thresholds(probabilities, histogram.cells.sum(axis=0))
    return Calibration(*np.array([*sigmoid, threshold], np.float32)), sampling


def best_f1_thresholds(probabilities: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Half of the best F1 that the probabilities promise, which is where F1 peaks.

    That is Lipton et al. 2014's rule. It needs no labels, so it holds for a tag with few positives.
    But a tag that ranks badly has its best F1 by firing on everything, so the number predicted is
    also kept within a factor of the expected number of positives.
    """
    descending, cells = probabilities[:, ::-1], cells[:, ::-1]
    called, hits = np.cumsum(cells, axis=1), np.cumsum(descending * cells, axis=1)
    best = np.max(2 * hits / np.maximum(called + hits[:, -1:], 1e-12), axis=1)
    too_many = (cells > 0) & (called > _MOST_YES_RATIO * hits[:, -1:])
    return np.where(best > 0, np.maximum(best / 2, np.max(descending * too_many, axis=1)), 0.5)
