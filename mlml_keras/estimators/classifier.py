"""The scikit-learn estimator for feature matrices."""

import logging
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from data_pipelines.labels.convention import Labels, count_labels
from mlml_keras.engines.full_batch.engine import TOLERANCE
from mlml_keras.estimators.base import FeatureEstimator
from mlml_keras.estimators.kernel_search import KernelSearch
from mlml_keras.estimators.settings import ClassifierSettings
from mlml_keras.estimators.tag_mixing import with_mixed_tags
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.settings import validate

logger = logging.getLogger(__name__)


class MLMLClassifier(FeatureEstimator):
    """A self-tuning multi-label classifier for features whose labels have gaps.

    Whatever is "auto" is chosen on held-out known labels; then the model is refitted on all.
    Fixing the ridge, another weight above 0 or the paper's solver means the paper's objective: then
    `low_rank`, `soften` and `self_training_rounds` are off unless you set them.
    Weights are on `MLMLHead`'s scale, for features whose rows have mean square norm 1.

    Args:
        kernel: "auto", "linear", "rbf", or "chi2" for histograms and counts.
        gamma: the kernel is `exp(-gamma * distance^2)`, where the mean squared distance is 2.
        landmarks: the most points that span a kernel's features. "auto" is 4,096, or half that
            above 65,536 rows.
        pca: how many principal components to keep, or below 1, what share of the variance.
        ridge: the weight of the squared weights.
        low_rank: eases the ridge along directions that many tags use.
        group_lasso: the paper's eta.
        example_smoothness: the paper's beta.
        class_smoothness: the paper's gamma.
        class_similarity: "cooccurrence", "paper" (eq. 4), or a `(tags, tags)` matrix.
        soften: whether to learn by `softened_loss`.
        self_training_rounds: the most times to guess the unknown cells and fit again.
        tag_mixing: whether a second linear stage lets tags borrow from each other's scores.
        unknown_weight: the weight at which unknown cells count as negatives. By default it is 0
            for a random sample of labels, and makes up the negatives that a biased one lacks.
        solver: for the final fit, "auto" or the paper's "irwls".
        max_steps: the most steps, or for "irwls" sweeps over the tags, of the final fit.
        random_state: seeds the folds and the landmarks.

    Attributes:
        coef_: `(tags, d)`, the weights on the output of the feature map.
        intercept_: `(tags,)`.
        calibration_: each tag's sigmoid and threshold.
        history_: the objective at each step of the final fit.
        record_: what tuning chose and what each term earned, as JSON.

    >>> X = np.array([[0.0], [1], [2], [3], [7], [8], [9], [10]])
    >>> Y = np.array([[0], [0], [np.nan], [0], [1], [np.nan], [1], [1]])
    >>> MLMLClassifier().fit(X, Y).predict([[1.5], [8.5]])
    array([[0],
           [1]])
    """

    def __init__(
        self,
        *,
        kernel: str = "auto",
        gamma: float | str = "auto",
        landmarks: int | str = "auto",
        pca: int | float | None = None,
        ridge: float | str = "auto",
        low_rank: float | str = "auto",
        group_lasso: float | str = "auto",
        example_smoothness: float | str = "auto",
        class_smoothness: float | str = "auto",
        class_similarity: str | ArrayLike = "cooccurrence",
        soften: bool | str = "auto",
        self_training_rounds: int | str = "auto",
        tag_mixing: bool = True,
        unknown_weight: float | None = None,
        solver: str = "auto",
        max_steps: int = 500,
        random_state: int | None = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.landmarks = landmarks
        self.pca = pca
        self.ridge = ridge
        self.low_rank = low_rank
        self.group_lasso = group_lasso
        self.example_smoothness = example_smoothness
        self.class_smoothness = class_smoothness
        self.class_similarity = class_similarity
        self.soften = soften
        self.self_training_rounds = self_training_rounds
        self.tag_mixing = tag_mixing
        self.unknown_weight = unknown_weight
        self.solver = solver
        self.max_steps = max_steps
        self.random_state = random_state

    def fit(self, X: ArrayLike, Y: Labels | ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune and fit.

        Args:
            X: examples by features: an array, a sparse matrix or a DataFrame.
            Y: examples by tags. 1 is yes, 0 is no, NaN is unknown, and between is soft.
            groups: one an example. Validation never splits a group.
        """
        arguments = validate(self.get_params(), ClassifierSettings)
        features, labels, groups = self._checked_for_fit(X, Y, groups)
        counts = count_labels(labels)
        if not (taught := np.flatnonzero(counts.yes)).size:
            self.history_ = [0.0]
            return self._keep((), FittedHead.untrained(features.shape[1], counts), features, labels)

        settings = arguments.for_selection(labels).for_tags(taught)
        search = KernelSearch(features, labels[:, taught], groups, arguments, settings)
        steps, selection, record = search.run()
        _, self.history_, stationarity = selection.solution
        if stationarity > TOLERANCE and arguments.solver == "auto":
            logger.warning("The fit did not converge. Raise `max_steps`, or strengthen a penalty.")
        if arguments.tag_mixing:
            selection = with_mixed_tags(selection)

        head = FittedHead.untrained(len(selection.weights) - 1, counts)
        head = head.apply_selection(taught, selection, settings.objective)
        record |= {
            "solver": self.solver,
            "steps": len(self.history_) - 1,
            "stationarity": stationarity,
        }
        head = replace(head, class_similarity=self.class_similarity, record=record | head.record)
        return self._keep(steps, head, features, labels)
