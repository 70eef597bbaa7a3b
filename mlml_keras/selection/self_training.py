"""Pseudo-labels for the unknown cells, from a calibrated model."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from mlml_keras.engines.interface import Engine
from mlml_keras.selection.cross_validation import Folds, Trial
from mlml_keras.selection.row_context import clue_from_other_tags, weight_of_clue

# Guesses are nearly hard, as soft ones would only restate the model. They lean a little to
# positive, as the positives that the model misses are what it has most to learn from.
_HARDNESS, _LEAN = 5.0, 0.25


def hardened(log_odds: np.ndarray) -> np.ndarray:
    return expit(_HARDNESS * (log_odds + _LEAN))


class Teacher(NamedTuple):
    """Fold models, and what turns their logits into the log-odds of an unknown cell.

    Attributes:
        clue_weight: of `clue_from_other_tags`, as far as held-out labels bear that out.
    """

    weights: np.ndarray
    slope: np.ndarray
    offset: np.ndarray
    clue_weight: float

    @classmethod
    def from_trial(cls, best: Trial, folds: Folds) -> Self:
        cells = folds.cells
        (slope, offset, _), sampling = cells.calibrate(best.logits)
        teacher = cls(best.weights, slope, offset + sampling.unknown_log_odds, 0.0)
        odds, clues = teacher._odds_and_clues(folds.engine, np.asarray(best.problem.labels))
        fair = ~np.isnan(cells.labels) & ~sampling.is_biased[cells.tags]
        held_out = cells.rows[fair], cells.fold_of_row[cells.rows[fair]], cells.tags[fair]
        weight = weight_of_clue(clues[held_out], odds[held_out], cells.labels[fair])
        return teacher._replace(clue_weight=weight)

    def averaged(self) -> Self:
        """One model in place of the folds."""
        return self._replace(weights=self.weights.mean(axis=1, keepdims=True))

    def guesses(self, engine: Engine, labels: np.ndarray) -> np.ndarray:
        """`(examples, models, tags)`, from 0 to 1."""
        odds, clues = self._odds_and_clues(engine, labels)
        return hardened(odds + np.float32(self.clue_weight) * clues)

    def _odds_and_clues(self, engine: Engine, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds = self.slope * engine.logits(self.weights, np.arange(len(labels))) + self.offset
        return odds, clue_from_other_tags(odds, labels[:, None])
