"""The tags' names as a head to start from and shrink towards, unless labels contradict them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit, softmax

from data_pipelines.labels.convention import (
    MAX_DENSE_CELL_COUNT,
    YES_FROM,
    Labels,
    count_labels,
    label_columns,
)
from data_pipelines.matrices import SAMPLE_SIZE, evenly_spaced
from data_pipelines.views import Views
from mlml_keras.engines.head_logits import compute_row_logits
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.selection.calibration import Calibration, best_f1_thresholds, dense_histogram
from mlml_keras.selection.label_model import compute_evidence_against_chance
from mlml_keras.selection.platt import Sigmoid
from mlml_keras.selection.thresholds import OperatingPoint, lower_bound, operating_point

MIN_PHOTO_COUNT = 20  # To estimate the distribution of a name's logits.
_MIN_THRESHOLD = 0.25  # The best F1 for a tag that no photo has would be to guess.
# How far the log-odds rise for each standard deviation of a name's logits.
_USEFUL_EFFECT, _USELESS_EFFECT = 1.25, 0.25
# Of a set's names that are useful; equally probable.
_USEFUL_FRACTIONS = np.array([0.02, 0.5, 0.98])


@dataclass(frozen=True)
class NamePrior:
    """What the names alone say of the training photos.

    Attributes:
        weights: stacked, giving log-odds. A tag with no name to go by has zeros.
        rows: the photos that were scored: all, or an even sample of very many.
        logits: of those rows.
    """

    weights: np.ndarray
    rows: np.ndarray
    logits: np.ndarray

    @classmethod
    def from_weights(cls, weights: np.ndarray, features: Views) -> Self:
        rows = evenly_spaced(len(features), MAX_DENSE_CELL_COUNT // weights.shape[1])
        return cls(weights, rows, compute_row_logits(features, rows, weights))

    @property
    def has_name(self) -> np.ndarray:
        return self.weights[1:].any(axis=0)

    @cached_property
    def negative_probabilities(self) -> np.ndarray:
        return expit(-self.logits)

    @cached_property
    def moments(self) -> np.ndarray:
        """The `name_moments` of `calibrate`."""
        return np.array([self.logits.mean(axis=0), self.logits.std(axis=0)])

    @cached_property
    def thresholds(self) -> np.ndarray:
        """The threshold with the best expected F1 for each tag, by its name alone."""
        if len(self.rows) < MIN_PHOTO_COUNT:
            return np.full(self.weights.shape[1], 0.5)
        sample = self.logits[evenly_spaced(len(self.rows), SAMPLE_SIZE)]
        probabilities = expit(np.sort(sample, axis=0)).T
        return best_f1_thresholds(probabilities, np.ones_like(probabilities)).clip(_MIN_THRESHOLD)

    def compute_evidence(self, labels: Labels, tags: np.ndarray) -> np.ndarray:
        """Return the log Bayes factor that each of these tags' names is useful."""
        columns = label_columns(labels, tags)[self.rows]
        counts = count_labels(columns)
        if len(self.rows) < MIN_PHOTO_COUNT or not counts.yes.any():
            return np.zeros(len(tags))
        histogram, _ = dense_histogram(self.logits[:, tags], columns)
        mean, deviation = histogram.compute_moments()
        slope = np.maximum(1, _USEFUL_EFFECT / np.maximum(deviation, 1e-6))
        evidence = compute_evidence_against_chance(
            histogram,
            counts,
            Sigmoid(slope, (1 - slope) * mean),
            traits=np.empty((len(tags), 0)),
            null_effect=_USELESS_EFFECT,
        )
        return np.where(self.has_name[tags] & (counts.yes > 0), evidence, 0)

    def apply_to(self, head: FittedHead, tags: np.ndarray) -> FittedHead:
        """Return `head`, in which these tags have their names' weights and thresholds."""
        weights = head.weights.copy()
        weights[:, tags] = self.weights[:, tags]
        calibration = Calibration(*np.broadcast_arrays(1, 0, self.thresholds[tags]))
        return replace(head.recalibrated(tags, calibration), weights=weights)

    def bound_threshold(
        self, head: FittedHead, tag: int, labels: np.ndarray, logits: np.ndarray
    ) -> float:
        """Return the tag's threshold, moved from its name's answers only as labels can justify.

        With no known positive, nothing shows that the name misses any, so no more photos get the
        tag, and none if not even one is expected to. With no known negative, nothing shows that
        the name's answers are wrong, so fewer photos get it only if the recall is surely as high.

        Args:
            labels: the tag's, for `rows`.
            logits: the head's for the tag, for `rows`.
        """
        slope, offset, threshold = (part[tag] for part in head.calibration)
        probabilities = expit(slope * logits + offset)
        by_name = expit(self.logits[:, tag]) >= self.thresholds[tag]
        levels = np.r_[1, -np.sort(-probabilities), 0]
        same_count = levels[by_name.sum() :][:2].mean()
        if not head.counts.yes[tag]:
            is_expected = by_name.any() and probabilities.sum() >= 1
            return max(threshold, same_count if is_expected else _MIN_THRESHOLD)
        if head.counts.yes[tag] == head.counts.no[tag] == 1 and by_name.any():
            return max(threshold, same_count)  # A lone pair says nothing of the prevalence.
        if head.counts.no[tag] or not by_name.any():
            return threshold
        same_recall = 0.0
        if head.held_out_logits is not None:
            is_found = by_name[labels >= YES_FROM]
            name_recall = 1 - lower_bound(np.sum(~is_found), len(is_found))
            held_out = expit(slope * head.held_out_logits[self.rows, tag] + offset)
            point = operating_point(labels, held_out, "recall", float(name_recall))
            same_recall = point.threshold if isinstance(point, OperatingPoint) else 0.0
        return min(threshold, max(same_count, same_recall))


def find_supported_names(evidence: np.ndarray) -> np.ndarray:
    """Return a mask of the names to keep, given each one's log Bayes factor.

    The names of one set tend to be useful together, so a tag with little evidence goes by the
    others. Losing a good name costs more than keeping a bad one, which labels can overrule.

    >>> find_supported_names(np.array([9, 9, 9, -1, -9])), find_supported_names(np.array([-9, -1]))
    (array([ True,  True,  True,  True, False]), array([False, False]))
    """
    log_odds = logit(_USEFUL_FRACTIONS)[:, None] + evidence
    fits = np.sum(np.logaddexp(0, log_odds) + np.log1p(-_USEFUL_FRACTIONS)[:, None], axis=1)
    return softmax(fits) @ expit(log_odds) > _MIN_THRESHOLD
