"""The held-out cells, and the loss and the calibration of their logits."""

import math

import numpy as np
from scipy.special import expit

from data_pipelines.labels.convention import YES_FROM, LabelCounts, Labels, known_cells
from data_pipelines.matrices import BLOCK_SIZE
from mlml_keras.objective.label_sampling import LabelSampling
from mlml_keras.selection.calibration import Calibration, calibrate
from mlml_keras.selection.diagnostics import Diagnostics, diagnose_tags
from mlml_keras.selection.platt import Histogram

# Logits are standardised by tag and binned. A cell outranks another by a sigmoid of this width.
_BIN_EDGES, _BLUR = np.arange(-4, 12, 1 / 16), 0.25
_OUTRANKS = expit(np.subtract.outer(_BIN_EDGES, _BIN_EDGES) / _BLUR)
MIN_POSITIVE_COUNT = 20  # With fewer to hold out, a standard error means little.


class Validation:
    """Every known cell of the held-out rows, and enough of the unknown ones, in row order.

    Args:
        labels: `(examples, tags)`.
        units: for each row, the index of its group or set of copies.
        counts: of the whole data, of which `labels` may be a sample.
        fold_of_row: the fold that holds out each row, from 0; -1 for none.
        has_prior: the tags that have weights before training. Another tag's cells are left out of
            a fold that holds all of its positives, as that fold's model says nothing about it.
        name_moments: for `calibrate`.

    Attributes:
        rows, units, tags, labels: of each cell.
        weights: how many cells each stands for.
    """

    def __init__(
        self,
        labels: Labels,
        units: np.ndarray,
        counts: LabelCounts,
        fold_of_row: np.ndarray,
        has_prior: np.ndarray,
        name_moments: np.ndarray | None = None,
    ) -> None:
        self.fold_of_row, self.counts, self.name_moments = fold_of_row, counts, name_moments
        self.unit_of_row = units
        rows, tags, values = _sample_cells(labels, np.flatnonzero(fold_of_row >= 0))
        folds = fold_of_row[rows]
        weights = _restoring_weights(tags, values, counts, folds >= 0)

        positives = np.zeros((fold_of_row.max() + 2, labels.shape[1]), int)
        np.add.at(positives, (folds, tags), values >= YES_FROM)
        is_judged = (positives.sum(axis=0) > positives) | has_prior
        kept = np.flatnonzero(is_judged[folds, tags] & (folds >= 0))
        kept = kept[np.argsort(rows[kept], kind="stable")]
        self.rows, self.tags, self.labels = rows[kept], tags[kept], values[kept]
        self.units, self.weights = units[self.rows], weights[kept]

    @property
    def positive_count(self) -> int:
        return int(np.sum(self.labels >= YES_FROM))

    def build_histogram(self, logits: np.ndarray) -> Histogram:
        cells = self.tags, self.labels, logits, self.weights
        return Histogram.from_cells(*cells, tag_count=len(self.counts.yes))

    def calibrate(self, logits: np.ndarray) -> tuple[Calibration, LabelSampling]:
        return calibrate(self.build_histogram(logits), self.counts, self.name_moments)

    def diagnose(
        self, logits: np.ndarray, calibration: Calibration, sampling: LabelSampling
    ) -> Diagnostics:
        return diagnose_tags(self.build_histogram(logits), calibration, sampling, self.name_moments)

    def compute_losses(self, logits: np.ndarray, unknown_weight: np.ndarray) -> np.ndarray:
        """Each row's part of the held-out loss: 1 less the root of the precision at each positive.

        That is a smooth stand-in for mAP. Log-loss is a worse guide, since it also judges the scale
        of the logits, which calibration sets afterwards. An unknown cell is a negative at its
        tag's `unknown_weight`.
        """
        size, bin_count = len(unknown_weight), len(_BIN_EDGES)
        mean, deviation = self.compute_moments(logits)
        weights = self.weights * np.where(np.isnan(self.labels), unknown_weight[self.tags], 1)
        (cells,) = np.nonzero(weights)
        tags, targets = self.tags[cells], np.nan_to_num(self.labels[cells])
        bins = np.digitize((logits[cells] - mean[tags]) / deviation[tags], _BIN_EDGES[1:])
        hits, misses = weights[cells] * targets, weights[cells] * (1 - targets)

        def count_above(values: np.ndarray) -> np.ndarray:
            by_bin = np.bincount(bin_count * tags + bins, values, size * bin_count)
            return (by_bin.reshape(size, bin_count) @ _OUTRANKS)[tags, bins]

        positives = count_above(hits) + 0.5  # A positive counts itself whole.
        # Laplace's rule keeps a tag with one positive from weighing as much as one with many.
        shares = hits / (np.bincount(tags, hits, size) + 2)[tags] / size
        losses = shares * (1 - np.sqrt(positives / (positives + count_above(misses))))
        return np.bincount(self.rows[cells], losses, len(self.fold_of_row))

    def compute_moments(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's mean and standard deviation."""
        size = len(self.counts.yes)
        count = np.bincount(self.tags, minlength=size).clip(1)
        mean = np.bincount(self.tags, logits, size) / count
        variance = np.bincount(self.tags, (logits - mean[self.tags]) ** 2, size) / count
        return mean, np.maximum(np.sqrt(variance), 1e-6)


def _sample_cells(labels: Labels, held: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows, tags and values of the known cells, and of evenly spaced `held` rows' others."""
    drawn = held[:: math.ceil(8 * len(held) * labels.shape[1] / BLOCK_SIZE) or 1]
    indices, tags = np.nonzero(np.isnan(labels[drawn]))
    unknown = drawn[indices], tags, np.full(len(tags), np.nan, np.float32)
    return tuple(map(np.append, known_cells(labels), unknown, strict=True))


def _restoring_weights(
    tags: np.ndarray, values: np.ndarray, counts: LabelCounts, is_held: np.ndarray
) -> np.ndarray:
    """Weights that give a tag's positive, negative and unknown cells the whole data's proportions.

    A held-out known cell weighs 1 on average.
    """
    size, known = len(counts.yes), ~np.isnan(values)
    kinds = np.where(known, values < YES_FROM, 2) * size + tags
    weights = np.ravel(counts)[kinds] / np.bincount(kinds)[kinds]
    weights *= np.where(known, 1, is_held[known].mean()) / weights[known].mean()
    return weights.astype(np.float32)
