"""Two ways to fit a problem and score its cells out of sample: leave-one-out, and folds."""

import math
from dataclasses import replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from data_pipelines.labels.convention import prior_logits
from data_pipelines.matrices import split_into_blocks
from mlml_keras.engines.interface import Engine, Problem
from mlml_keras.engines.newton.solver import NewtonSolver
from mlml_keras.selection.validation import Validation


class Trial(NamedTuple):
    """A cross-validated fit.

    Attributes:
        weights: `(1 + features, models, tags)`: one model a fold, or the one of all rows.
        logits: held out, for the validation's cells.
        losses: by row.
    """

    problem: Problem
    weights: np.ndarray
    logits: np.ndarray
    losses: np.ndarray

    @classmethod
    def from_logits(
        cls, problem: Problem, weights: np.ndarray, logits: np.ndarray, cells: Validation
    ) -> Self:
        unknown_weight = problem.objective.cell_weights(problem.counts)[1]
        return cls(problem, weights, logits, cells.compute_losses(logits, unknown_weight))

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def beats(self, other: Trial, standard_errors: float) -> bool:
        """Whether it saves that many standard errors, where one is at least 0.1% of the loss."""
        savings = other.losses - self.losses
        error = max(savings.std() * math.sqrt(len(savings)), 1e-3 * other.loss)
        return bool(savings.sum() > standard_errors * error)

    def gain_over(self, other: Trial) -> float:
        """The fraction of the other's held-out loss that it saves."""
        return 1 - self.loss / other.loss if other.loss else 0.0


class CrossValidator(Protocol):
    """Fits problems on one set of features, and scores the same cells for each.

    Attributes:
        variances: the total variance of each kernel's input.
    """

    cells: Validation
    variances: tuple[float, ...]

    def evaluate(self, problem: Problem) -> Trial: ...

    def warm_start_from(self, trial: Trial) -> Trial:
        """Start later fits at the trial's weights, and return its own fit from there."""
        ...


class LeaveOneOut:
    """Fits all rows at once. Each of the `units`, one integer a row, is held out in turn."""

    def __init__(self, solver: NewtonSolver, cells: Validation, units: np.ndarray) -> None:
        self._solver, self._units = solver, units
        self.cells, self.variances = cells, solver.variances

    def evaluate(self, problem: Problem) -> Trial:
        solution = self._solver.solve(problem, self._units)
        logits = solution.held_out_logits[self.cells.rows, self.cells.tags]
        return Trial.from_logits(problem, solution.weights[:, None], logits, self.cells)

    def warm_start_from(self, trial: Trial) -> Trial:
        return trial  # The solver's result does not depend on a start.


class Folds:
    """Fits one model a fold. All trials take the same steps from the same weights.

    So a change never wins merely by being optimised for longer.

    Args:
        engine: holds the features.
        cells: with each row's fold.
        start: stacked weights from earlier training; zero for a tag that has none.
    """

    def __init__(self, engine: Engine, cells: Validation, start: np.ndarray | None) -> None:
        self.engine, self.cells, self.variances = engine, cells, engine.variances
        folds = np.arange(max(cells.fold_of_row.max(), 0) + 1)
        self._trains_on = cells.fold_of_row[:, None] != folds
        self._initial_weights = start
        self._start: np.ndarray | None = None

    def evaluate(self, problem: Problem) -> Trial:
        problem = replace(problem, trains_on=self._trains_on)
        if self._start is None:
            self._start = self.engine.advance(problem, self._build_start(problem))
        weights = self.engine.advance(problem, self._start)
        return Trial.from_logits(problem, weights, self.compute_logits(weights), self.cells)

    def warm_start_from(self, trial: Trial) -> Trial:
        self._start = trial.weights
        return self.evaluate(trial.problem)

    def compute_logits(self, folds: np.ndarray, final: np.ndarray | None = None) -> np.ndarray:
        """Each cell's logit from the fold that held it out, on one scale for all folds.

        A fold's own scale would leak: its bias is lowest where it held out the most positives.

        Args:
            folds: the folds' weights.
            final: the weights of a model whose mean and spread to take, in place of the folds'.
        """
        cells, held = self.cells, np.flatnonzero(self.cells.fold_of_row >= 0)
        if not len(cells.rows):
            return np.empty(0, np.float32)
        weights = folds if final is None else np.hstack([folds, final])
        fold_of_cell = cells.fold_of_row[cells.rows]
        logits, moments = np.empty(len(cells.rows), np.float32), np.zeros((2, *weights.shape[1:]))
        for rows in (held[block] for block in split_into_blocks(len(held), weights.shape[2])):
            block = self.engine.logits(weights, rows)
            span = slice(*np.searchsorted(cells.rows, [rows[0], rows[-1] + 1]))
            indices = np.searchsorted(rows, cells.rows[span])
            logits[span] = block[indices, fold_of_cell[span], cells.tags[span]]
            moments += [block.sum(axis=0, dtype=float), np.square(block).sum(axis=0, dtype=float)]
        mean, squares = moments / len(held)
        spread = np.sqrt(np.maximum(squares - mean**2, 1e-4))
        reference = slice(None) if final is None else slice(-1, None)
        scale = np.median(spread[reference], axis=0) / spread
        shift = np.median(mean[reference], axis=0) - scale * mean
        by_cell = fold_of_cell, cells.tags
        return (scale[by_cell] * logits + shift[by_cell]).astype(np.float32)

    def _build_start(self, problem: Problem) -> np.ndarray:
        size = 1 + len(self.variances) * self.engine.shape[-1]
        start = np.zeros((size, problem.labels.shape[1]), np.float32)
        start[0] = prior_logits(problem.counts, problem.objective.cell_weights(problem.counts)[1])
        if (given := self._initial_weights) is not None:
            start = np.where(given[1:].any(axis=0), given, start)
        return np.repeat(start[:, None], self._trains_on.shape[1], axis=1)
