"""Max-margin multi-label ranking, as a scikit-learn estimator for feature matrices."""

import logging
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from data_pipelines.errors import InputError
from data_pipelines.labels.convention import Labels, count_labels
from data_pipelines.matrices import dense
from mlml_keras.estimators.base import FeatureEstimator
from mlml_keras.estimators.settings import RankerSettings
from mlml_keras.features.feature_function import fit_scaling
from mlml_keras.features.neighbours import copy_groups
from mlml_keras.features.principal_axes import PrincipalAxes
from mlml_keras.layers.feature_map import Step
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.objective.definition import Objective
from mlml_keras.selection.calibration import Calibration, fit_calibration
from mlml_keras.selection.folds import assign_folds
from mlml_keras.settings import validate
from mlml_keras.solvers.ranking import DualSolution, maximise
from mlml_keras.solvers.ranking_dual import RankingDual, signs_and_weights
from mlml_keras.solvers.ranking_grams import Gram, LinearGram, rbf_gram

logger = logging.getLogger(__name__)

# The linear kernel's constant feature, which gives each tag a bias. A larger one slows the solver.
_BIAS_FEATURE = 0.3

_FOLDS = 5
_ENOUGH_HELD_OUT_ROWS = 1000
_HELD_OUT_GAP = 0.1


class MaxMarginRanker(FeatureEstimator):
    """Orders each example's tags with a margin between positives and negatives (Bucak et al. 2009).

    It solves the paper's dual by block coordinate descent. Unknown labels are skipped and soft ones
    rounded, so an example teaches only if it has both a positive and a negative. Its scores sum
    to zero and hold no threshold; `predict_proba` and `predict` use sigmoids and thresholds learnt
    on held-out rows. Features are scaled as by `MLMLClassifier`, but nothing is tuned.

    With a kernel, the model keeps the training rows that are its support vectors.

    Args:
        kernel: "linear", "rbf", or "chi2" for histograms and counts.
        gamma: the kernel is `exp(-gamma * distance^2)`, where the mean squared distance is 2.
        C: the cost of a unit of margin error.
        pca: how many principal components to keep, or below 1, what share of the variance.
        unknown_weight: as in `MLMLClassifier`.
        tol: the relative duality gap to stop at.
        max_epochs: the most passes over the examples.
        random_state: seeds the folds and the order of the blocks.

    Attributes:
        duality_gap_: (primal - dual) / primal at the end.
        history_: the dual at each epoch.

    >>> X = np.array([[0.0], [1], [2], [7], [8], [9]])
    >>> Y = np.array([[1, 0], [1, np.nan], [1, 0], [0, 1], [0, 1], [0, 1]])
    >>> MaxMarginRanker().fit(X, Y).decision_function([[1.5], [8.5]]).argmax(axis=1)
    array([0, 1])
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        gamma: float = 1.0,
        C: float = 1.0,
        pca: int | float | None = None,
        unknown_weight: float | None = None,
        tol: float = 0.01,
        max_epochs: int = 300,
        random_state: int | None = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.C = C
        self.pca = pca
        self.unknown_weight = unknown_weight
        self.tol = tol
        self.max_epochs = max_epochs
        self.random_state = random_state

    def fit(self, X: ArrayLike, Y: Labels | ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit and calibrate. The arguments are those of `MLMLClassifier.fit`."""
        validate(self.get_params(), RankerSettings)
        features, labels, groups = self._checked_for_fit(X, Y, groups)
        signs, weights = signs_and_weights(labels, self.unknown_weight)
        if not np.any((signs > 0).any(axis=1) & (signs * weights < 0).any(axis=1)):
            raise InputError(
                "No example has both a yes and a no, so there is nothing to rank. Set "
                "`unknown_weight` to count unknown labels as no, or use `MLMLClassifier`."
            )

        function = fit_scaling(
            dense(features), chi2=self.kernel == "chi2", pca=self.pca, seed=self.random_state
        )
        if self.kernel == "linear":
            rows = np.pad(function.rows, [(0, 0), (0, 1)], constant_values=_BIAS_FEATURE)
            gram: Gram = LinearGram(rows)
        else:
            function = function.then("multiply", float(self.gamma) ** 0.5)
            gram = rbf_gram(function.rows)

        dual = RankingDual(signs, float(self.C) * weights)
        vectors = PrincipalAxes.of(function.rows).project(function.rows)
        folds = assign_folds(labels, copy_groups(vectors, groups), _FOLDS, self.random_state)
        held_out, start = self._held_out_scores(dual, gram, folds)
        solution = self._solve(dual, gram, self.tol, start)
        if solution.gap > self.tol:
            logger.warning(
                "The ranker stopped at a gap of %.2g. Raise `max_epochs` or lower `C`.",
                solution.gap,
            )

        if self.kernel == "linear":
            parameters = solution.variables.T @ rows
            steps, kernel, bias = (
                function.steps,
                parameters[:, :-1].T,
                _BIAS_FEATURE * parameters[:, -1],
            )
        else:
            support = solution.variables.any(axis=1)
            steps = (*function.steps, Step("rbf", function.rows[support]))
            kernel, bias = solution.variables[support], np.zeros_like(signs[0])
        self.duality_gap_, self.history_ = solution.gap, solution.history

        head = FittedHead.untrained(len(kernel), counts := count_labels(labels))
        never = np.broadcast_arrays(0, head.weights[0], 0.5)  # For a tag with no known positive.
        calibration = np.where(counts.yes > 0, fit_calibration(held_out, labels), never)
        head = replace(
            head,
            weights=np.vstack([bias, kernel]),
            calibration=Calibration(*calibration.astype(np.float32)),
            held_out_logits=held_out,
            objective=Objective(loss="ranking", unknown_weight=self.unknown_weight),
            record={
                "kernel": self.kernel,
                "gamma": None if self.kernel == "linear" else float(self.gamma),
                "C": float(self.C),
                "epochs": len(solution.history) - 1,
                "duality_gap": solution.gap,
            },
        )
        return self._keep(steps, head, features, labels)

    def _held_out_scores(
        self, dual: RankingDual, gram: Gram, folds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Scores from rough fits without those rows, else NaN; and the last fit, as a warm start.

        On large data one fold is enough, and the final fit wins back most of its cost.
        """
        scores, variables = np.full_like(dual.costs, np.nan), None
        for fold in range(folds.max() + 1):
            held = folds == fold
            rest = dual._replace(costs=dual.costs * ~held[:, None])
            solution = self._solve(rest, gram, max(self.tol, _HELD_OUT_GAP), None)
            scores[held], variables = solution.scores[held], solution.variables
            if np.sum(folds <= fold) >= _ENOUGH_HELD_OUT_ROWS:
                break
        return scores, variables

    def _solve(
        self, dual: RankingDual, gram: Gram, tolerance: float, start: np.ndarray | None
    ) -> DualSolution:
        return maximise(
            dual,
            gram,
            start=start,
            tolerance=tolerance,
            max_epochs=self.max_epochs,
            seed=self.random_state,
        )
