"""The fold that end-to-end training never sees, and how a model does on it."""

from dataclasses import replace

import numpy as np

from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.selection.calibration import Calibration
from mlml_keras.selection.cross_validation import Folds, Trial
from mlml_keras.selection.diagnostics import Diagnostics
from mlml_keras.selection.folds import assign_folds
from mlml_keras.selection.search import LIKELY_GAIN_ERRORS
from mlml_keras.selection.self_training import hardened
from mlml_keras.selection.validation import MIN_POSITIVE_COUNT, Validation
from mlml_keras.training.head import HeadTraining

# The frozen model has also learnt from the held-out labels, so a slight win would be a loss.
_MIN_GAIN = 0.05


class HeldOutFold:
    """One fold of the rows, and the frozen head that was fitted without it.

    Attributes:
        rows: the fold's row indices.
        can_judge: whether it has enough positives.
        problem: the frozen head's. Its first model leaves out the fold.
        weights: that model's, stacked.
    """

    def __init__(self, training: HeadTraining) -> None:
        search = training.selection.search
        cells, problem, weights = search.validator.cells, search.best.problem, search.best.weights
        folds, units = cells.fold_of_row, cells.unit_of_row
        if not isinstance(search.validator, Folds):
            config = training.config
            folds = assign_folds(problem.labels, units, config.head.folds, config.seed)
            problem = replace(problem, trains_on=folds[:, None] != 0)
            weights = training.per_tag_selector.fit(problem)
        self.problem, self.weights, self.rows = problem, weights[:, 0], np.flatnonzero(folds == 0)
        prior = problem.objective.prior
        has_prior = prior.mean.any(axis=0) if prior else np.zeros(len(cells.counts.yes), bool)
        first_fold = np.where(folds == 0, 0, -1)
        self._cells = Validation(
            problem.labels, units, cells.counts, first_fold, has_prior, cells.name_moments
        )
        self._sampling = training.selection.sampling  # One fold has too few labels to show it.
        self.can_judge = self._cells.positive_count >= MIN_POSITIVE_COUNT / 2
        self._places = np.searchsorted(self.rows, self._cells.rows), self._cells.tags

    def trial(self, logits: np.ndarray) -> Trial:
        """Given the logits of its `rows`. A model that has diverged scores every cell alike."""
        logits = logits[self._places]
        logits = logits if np.isfinite(logits).all() else np.zeros_like(logits)
        return Trial.from_logits(self.problem, self.weights[:, None], logits, self._cells)

    def scores(self, trial: Trial) -> tuple[float, float]:
        """The loss, which decides, and the mAP, which is for people to read."""
        cells, problem = self._cells, trial.problem
        shape = len(self.rows), problem.labels.shape[1]
        labels, logits = np.full(shape, np.nan, np.float32), np.zeros(shape, np.float32)
        is_negative = problem.objective.cell_weights(problem.counts)[1][cells.tags] > 0
        labels[self._places] = np.where(is_negative, np.nan_to_num(cells.labels), cells.labels)
        logits[self._places] = trial.logits
        return trial.loss, float(np.nan_to_num(mean_average_precision(labels, logits)))

    def calibration(self, trial: Trial) -> Calibration:
        return self._cells.calibrate(trial.logits)[0]

    def diagnose(self, logits: np.ndarray) -> Diagnostics:
        """Given the logits of its `rows`."""
        cell_logits = self.trial(logits).logits
        return self._cells.diagnose(cell_logits, *self._cells.calibrate(cell_logits))

    def guesses(self, trial: Trial, logits: np.ndarray) -> np.ndarray:
        """Pseudo-labels from the same model's logits of other rows."""
        slope, offset, _ = self.calibration(trial)
        return hardened(slope * logits + offset + self._sampling.unknown_log_odds)


def clearly_beats(trial: Trial, baseline: Trial) -> bool:
    return trial.beats(baseline, LIKELY_GAIN_ERRORS) and trial.gain_over(baseline) > _MIN_GAIN
