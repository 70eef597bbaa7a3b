"""What the scikit-learn estimators share: a linear model on a feature map, calibrated."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from data_pipelines.datasets.digests import compute_feature_digests
from data_pipelines.errors import InputError
from data_pipelines.labels.convention import Labels, as_labels
from data_pipelines.matrices import Matrix
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.features.feature_function import transformed_blocks
from mlml_keras.layers.feature_map import FeatureMap, Step
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.models.held_out_logits import HeldOutLogits
from mlml_keras.models.tagger import Tagger
from mlml_keras.selection.calibration import Calibration

logger = logging.getLogger(__name__)


class FeatureEstimator(ClassifierMixin, BaseEstimator):
    """Scores and exports what a subclass's `fit` hands to `_keep`."""

    feature_steps_: Sequence[Step]
    head_: FittedHead
    held_out_: HeldOutLogits | None

    @property
    def coef_(self) -> np.ndarray:
        return self.head_.weights[1:].T

    @property
    def intercept_(self) -> np.ndarray:
        return self.head_.weights[0]

    @property
    def calibration_(self) -> Calibration:
        return self.head_.calibration

    @property
    def record_(self) -> dict[str, Any]:
        return self.head_.record

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Logits before calibration, `(examples, tags)`."""
        check_is_fitted(self)
        blocks = transformed_blocks(self.feature_steps_, self._checked(X, reset=False))
        return np.vstack([block @ self.coef_.T for _, block in blocks]) + self.intercept_

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Calibrated probabilities, `(examples, tags)`."""
        logits = self.decision_function(X)
        return self.calibration_.probabilities(logits)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """1 where a probability reaches its tag's threshold, which aims at the best F1; else 0."""
        logits = self.decision_function(X)
        return self.calibration_.decisions(logits).astype(int)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Mean average precision over the known labels."""
        return known_label_scorer(self, X, y)

    def to_tagger(self, tags: Sequence[str], backbone: keras.Model | None = None) -> Tagger:
        """The same model in Keras, feature map and calibration included.

        Args:
            tags: the names of the label columns.
            backbone: a model that computes the features that `fit` saw. Without one, the tagger
                takes those features.
        """
        check_is_fitted(self)
        feature_map = FeatureMap.from_steps(self.feature_steps_)
        takes_features = backbone is None
        if backbone is None:
            backbone = keras.Sequential(
                [keras.Input((self.n_features_in_,)), keras.layers.Identity()]
            )
        inputs = backbone.inputs[0] if isinstance(backbone, keras.Sequential) else backbone.input
        model = keras.Model(inputs, feature_map(backbone(inputs)))
        tagger = self.head_.to_tagger(Extractor(model), tags)
        tagger.held_out = self.held_out_ if takes_features else None
        return tagger

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        return tags

    def _keep(
        self, steps: Sequence[Step], head: FittedHead, features: Matrix, labels: np.ndarray
    ) -> Self:
        self.feature_steps_, self.head_ = steps, replace(head, held_out_logits=None)
        self.held_out_ = None
        if (logits := head.held_out_logits) is not None:
            digests = compute_feature_digests(features)
            self.held_out_ = HeldOutLogits.from_matrix(digests, labels, logits, head.weights[0])
        self.classes_ = np.arange(head.weights.shape[1])
        return self

    def _checked(self, X: ArrayLike, *, reset: bool) -> Matrix:
        with _as_input_error():
            return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float32)

    def _checked_for_fit(
        self, X: ArrayLike, Y: Labels | ArrayLike, groups: ArrayLike | None
    ) -> tuple[Matrix, np.ndarray, np.ndarray | None]:
        features = self._checked(X, reset=True)
        if Y is None:
            raise InputError("`fit` requires y to be passed, but the target y is None.")
        _check_not_renumbered(Y)
        labels = as_labels(Y)
        if len(labels) != features.shape[0]:
            raise InputError(f"`X` has {features.shape[0]} rows, but `Y` has {len(labels)}.")
        groups = None if groups is None else np.asarray(groups)
        if groups is not None and len(groups) != len(labels):
            raise InputError(f"`X` has {len(labels)} rows, but `groups` has {len(groups)}.")
        if np.isnan(labels).all():
            raise InputError("`Y` has no known label; at least one cell must be 0 or 1.")
        return features, labels, groups


def known_label_scorer(estimator: Any, X: ArrayLike, Y: ArrayLike) -> float:
    """A `scoring` for scikit-learn's searches: mean average precision, skipping unknown labels."""
    return mean_average_precision(Y, estimator.decision_function(X))


def _check_not_renumbered(Y: Any) -> None:
    """`cross_val_predict` renumbers labels: NaN becomes 2, or 1 if a tag has only positives."""
    if not (isinstance(Y, np.ndarray) and Y.dtype == int and Y.ndim == 2 and Y.size):
        return
    cause = (
        "scikit-learn's `cross_val_predict` turns unknown labels into a class unless `method` is "
        '"predict". For held-out scores, fit on each of `KnownLabelKFold().split(X, Y)` yourself.'
    )
    if Y.max() == 2:
        raise InputError(f"`Y` holds 2, which is no label. {cause}")
    if (Y.mean(axis=0) > 0.5).all():
        logger.warning("Most labels of every tag are 1. If that is unexpected: %s", cause)


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
