"""Refit one tag at a time as its labels arrive, on features that stay in memory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from data_pipelines.errors import InputError
from data_pipelines.labels.convention import as_labels
from data_pipelines.labels.tag_names import some, tag_columns
from data_pipelines.readers import Data
from mlml_keras.engines.head_logits import compute_head_logits
from mlml_keras.models.tagger import Tagger
from mlml_keras.training.assembly import build_tagger
from mlml_keras.training.backbone_choice import choose_backbone
from mlml_keras.training.config import Config
from mlml_keras.training.head import streams
from mlml_keras.training.head_fit import HeadFitter
from mlml_keras.training.readable_rows import training_features
from mlml_keras.training.recipe import check_training_labels, prepare_data


class IncrementalTrainer:
    """Trains on photos as `train` does by default, and keeps their features for updates.

    Args:
        data: photos with any labels or none, or their path or paths.
        config: as for `train`.
        tags: more tags, beside those of `data` and the config.
        backbone: your own model, in place of the config's.

    Attributes:
        data: the readable photos, with the labels so far.
        probabilities: `(photos, tags)`, calibrated. That of a known cell is held out.
        thresholds: each tag's.
    """

    def __init__(
        self,
        data: Data,
        config: Config | str | Path | None = None,
        *,
        tags: Sequence[str] = (),
        backbone: keras.Model | None = None,
    ) -> None:
        data, self._config = prepare_data(data, config, tags)
        if data.features is not None or data.faces or self._config.faces:
            raise InputError("`IncrementalTrainer` takes photos; got features or faces.")
        check_training_labels(data, self._config, backbone)
        self._extractor, _ = choose_backbone(data, self._config, backbone)
        self._features, data = training_features(self._extractor, data)
        if self._config.method != "mlml" or streams(data, self._features.rows.shape, self._config):
            raise InputError(
                f"`IncrementalTrainer` needs `method: mlml` and features that fit in memory; got "
                f"`method: {self._config.method}` and {len(data):,} photos."
            )
        self.data = replace(data, labels=as_labels(data.labels).copy())
        self._fitter = HeadFitter(self._extractor, self._features, self.data, self._config)
        self.probabilities = np.empty(data.labels.shape, np.float32)
        self.thresholds = np.empty(len(data.tags), np.float32)
        self._ridge_factor = 1.0
        self.refit()

    def refit(self) -> None:
        """Fit all tags, and search for the ridge that later updates use."""
        self._head, was_trained = self._fitter.fit(self.data)
        if was_trained:
            self._ridge_factor = self._fitter.training.selection.search.ridge_factor
        self._refresh_scores(np.arange(len(self.data.tags)))

    def update_tag(self, tag: str, rows: ArrayLike, labels: ArrayLike) -> np.ndarray:
        """Set some of one tag's labels, refit that tag alone, and return its probabilities.

        Args:
            tag: its name.
            rows: indices into `data`.
            labels: one for each row: 1, 0, a soft label, or NaN to withdraw one.
        """
        (column,) = columns = tag_columns([tag], self.data.tags)
        if column < 0:
            raise InputError(f"There is no tag {tag!r}, only {some(self.data.tags, 20)}.")
        rows, values = np.ravel(rows), as_labels(np.reshape(labels, (-1, 1)))[:, 0]
        if len(rows) != len(values) or not np.isin(rows, range(len(self.data))).all():
            raise InputError(
                f"`rows` must hold one index from 0 to {len(self.data) - 1} for each of the "
                f"{len(values)} labels; got {some(rows.tolist())}."
            )
        self.data.labels[rows.astype(int), column] = values  # type: ignore[index]
        head, _ = self._fitter.fit(self.data, columns, ridge_factor=self._ridge_factor)
        self._head = self._head.replace_tags(columns, head)
        self._refresh_scores(columns)
        return self.probabilities[:, column].copy()

    def to_tagger(self) -> Tagger:
        """Return the current model."""
        return build_tagger(self._head, self._extractor, self.data)

    def _refresh_scores(self, tags: np.ndarray) -> None:
        slope, offset, thresholds = np.array(self._head.calibration)[:, tags]
        assert self._head.held_out_logits is not None
        logits = self._head.held_out_logits[:, tags]
        if (is_missing := np.isnan(logits)).any():
            own = compute_head_logits(self._features, self._head.weights[:, tags])
            logits = np.where(is_missing, own, logits)
        self.probabilities[:, tags] = expit(slope * logits + offset)
        self.thresholds[tags] = thresholds
