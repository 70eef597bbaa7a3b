"""A photo set's features in memory, so that a benchmark can fit many heads on one backbone pass."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

import mlml_keras as mlml
from benchmarks import photo_sets as sets
from data_pipelines.views import Views
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.precision_check import with_precision
from mlml_keras.backbones.pretrained import TEXT_BACKBONE
from mlml_keras.engines.head_logits import compute_head_logits
from mlml_keras.metrics import exact
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.training.head_fit import HeadFitter
from mlml_keras.training.readable_rows import training_features

TEST_PHOTO_COUNT = 2000


@dataclass(frozen=True)
class StoredSet:
    """The training and test photos of one set, with their complete labels."""

    extractor: Extractor
    train: mlml.LabelledData
    train_features: Views
    test_labels: np.ndarray
    test_features: Views

    @classmethod
    def load(cls, name: str, backbone: str = TEXT_BACKBONE) -> Self:
        train, test = sets.photos(name, "train"), sets.photos(name, "test", TEST_PHOTO_COUNT)
        extractor = with_precision(_load_extractor(backbone), "auto", train)
        train_features, test_features = (training_features(extractor, d)[0] for d in (train, test))
        return cls(extractor, train, train_features, np.asarray(test.labels), test_features)

    def create_fitter(self, config: mlml.Config | None = None) -> HeadFitter:
        return HeadFitter(self.extractor, self.train_features, self.train, config or mlml.Config())

    def with_labels(self, labels: np.ndarray) -> mlml.LabelledData:
        return replace(self.train, labels=labels.astype(np.float32))

    def score(self, head: FittedHead) -> dict[str, np.ndarray]:
        """Return each tag's test AP, F1, and predicted over true prevalence; NaN if it has none."""
        logits = compute_head_logits(self.test_features, head.weights)
        decisions = head.calibration.decisions(logits) & ~np.isnan(self.test_labels)
        positive_counts = np.nansum(self.test_labels, axis=0)
        return {
            "ap": exact.average_precision_by_tag(self.test_labels, logits),
            "f1": np.where(positive_counts, exact.f1_by_tag(self.test_labels, decisions), np.nan),
            "ratio": decisions.sum(axis=0) / np.where(positive_counts, positive_counts, np.nan),
        }


@cache
def _load_extractor(backbone: str) -> Extractor:
    return Extractor(mlml.frozen_backbone(backbone), detail=1)
