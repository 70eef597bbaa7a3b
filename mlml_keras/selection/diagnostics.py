"""What the held-out logits say of each tag, for the table that ends a training run."""

import math
from typing import NamedTuple, Self

import numpy as np

from mlml_keras.objective.label_sampling import LabelSampling
from mlml_keras.selection.calibration import Calibration
from mlml_keras.selection.label_model import (
    compute_evidence_against_chance,
    compute_expected_sigmoid,
)
from mlml_keras.selection.platt import Histogram

_MIN_BAYES_FACTOR = 3  # Jeffreys's bound for substantial evidence.


class Diagnostics(NamedTuple):
    """One value for each tag.

    Attributes:
        predicted_fraction: of the training examples; NaN if it is not known.
        is_biased: whether its labels favour positives.
        is_unusable: whether it has labels enough to beat chance, and does not.
        uses_name: whether its name is its prior.
    """

    predicted_fraction: np.ndarray
    is_biased: np.ndarray
    is_unusable: np.ndarray
    uses_name: np.ndarray

    @classmethod
    def unchecked(cls, tag_count: int) -> Self:
        return cls(np.full(tag_count, np.nan), *np.zeros((3, tag_count), bool))

    def replace_tags(self, tags: np.ndarray, other: Diagnostics) -> Self:
        columns = [column.copy() for column in self]
        for column, values in zip(columns, other, strict=True):
            column[tags] = values
        return type(self)(*columns)


def diagnose_tags(
    histogram: Histogram,
    calibration: Calibration,
    sampling: LabelSampling,
    name_moments: np.ndarray | None = None,
) -> Diagnostics:
    """Diagnose the tags of a calibration, given what `calibrate` took and returned."""
    counts = sampling.counts
    uses_name = np.zeros(len(counts.yes), bool) if name_moments is None else name_moments[1] >= 0
    expected = compute_expected_sigmoid(
        histogram, sampling.prevalence.clip(1e-6, 1 - 1e-6), name_moments
    )
    traits = np.column_stack([uses_name, ~uses_name]).astype(float)
    evidence = compute_evidence_against_chance(histogram, counts, expected, traits=traits)
    predicted_fraction = np.vecdot(histogram.density, calibration.decisions(histogram.logit.T).T)
    # A tag that nearly every example has needs no ranking, and nor can its labels show one.
    other_count = counts.no + sampling.unknown_weight * counts.unknown
    can_beat_chance = np.minimum(counts.yes, other_count) >= _MIN_BAYES_FACTOR
    is_unusable = can_beat_chance & (evidence < math.log(_MIN_BAYES_FACTOR))
    return Diagnostics(predicted_fraction, sampling.is_biased, is_unusable, uses_name)
