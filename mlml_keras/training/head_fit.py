"""Fit a head from the labels, with priors from the tags' names and from an earlier model."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.labels.convention import LabelCounts, count_labels
from data_pipelines.matrices import SAMPLE_SIZE, evenly_spaced
from data_pipelines.views import Views
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.models.tagger import Tagger
from mlml_keras.names.negation import find_negated_names
from mlml_keras.names.vectors import TextSpace
from mlml_keras.names.zero_shot import name_weights
from mlml_keras.objective.definition import Prior
from mlml_keras.objective.pooling import SHARPNESS
from mlml_keras.selection.calibration import Calibration
from mlml_keras.selection.settings import Settings
from mlml_keras.training.checks import warn_of_tags
from mlml_keras.training.config import Config
from mlml_keras.training.finetuning import (
    averaged_with_earlier,
    build_base_head,
    earlier_precision,
    find_name_only_tags,
)
from mlml_keras.training.head import HeadTraining
from mlml_keras.training.name_prior import (
    MIN_PHOTO_COUNT,
    NamePrior,
    find_supported_names,
)

# A name's weights give log-odds, and the softened loss has wider logits than those.
_NAME_SCALE = 1.5
_NAME_POSITIVE_COUNT = 8  # At about this many positives, a name's prior has twice the precision.


class HeadFitter:
    """Holds one set of examples' features and priors, and fits heads to any labels of them.

    Args:
        extractor: gave the `features`.
        features: of every example of `data`.
        data: for its tags and groups.
        config: the run's.
        earlier: a model to fine-tune, with the tags of `data`.

    Attributes:
        training: has the selection of the last fit that had labels to learn from.
        names: None if no tag has a name to go by.
    """

    def __init__(
        self,
        extractor: Extractor,
        features: Views,
        data: LabelledData,
        config: Config,
        earlier: Tagger | None = None,
    ) -> None:
        self._features, self._earlier = features, earlier
        self._size = min(len(extractor.feature_shape), 2) * extractor.feature_shape[-1]
        self._sharpness = earlier.head.sharpness if earlier else SHARPNESS
        per_tag = extractor.input_kind == "images"
        self.training = HeadTraining(
            features, data, config, sharpness=self._sharpness, per_tag=per_tag
        )
        self.names = self._build_name_prior(extractor, data, config)
        self._name_evidence = np.zeros(len(data.tags))

    def find_supported_names(
        self, data: LabelledData, tags: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a mask of the tags that keep their names, after weighing the labels of `tags`."""
        if self.names is None:
            return np.zeros(len(data.tags), bool)
        tags = np.arange(len(data.tags)) if tags is None else tags
        self._name_evidence[tags] = self.names.compute_evidence(data.labels, tags)
        is_unchecked = count_labels(data.labels).yes == 0
        return self.names.has_name & (is_unchecked | find_supported_names(self._name_evidence))

    def fit(
        self, data: LabelledData, tags: np.ndarray | None = None, *, ridge_factor: float = 0
    ) -> tuple[FittedHead, bool]:
        """Return the head, and whether any labels trained it.

        Args:
            data: the constructor's examples and tags, with any labels.
            tags: the indices of those to fit; by default, all. The others keep their priors.
            ridge_factor: multiplies the config's ridges, in place of a search.
        """
        counts, uses_name = count_labels(data.labels), self.find_supported_names(data, tags)
        is_asked = np.isin(range(len(data.tags)), range(len(data.tags)) if tags is None else tags)
        start, is_trained = self._build_start(counts, uses_name)
        # Labels of one kind, with nothing to contrast them with, could only shift the tag's bias.
        is_fitted = is_asked & (counts.have_contrast | (uses_name & (counts.no > 0)))
        is_ignored = is_asked & is_trained & ~is_fitted & (counts.yes + counts.no > 0)
        advice = (
            "These tags stay as they are: %s. To change one, give examples with and without it."
        )
        warn_of_tags(advice, data.tags, is_ignored)

        mean = start.weights[1:] * np.where(uses_name & is_fitted, _NAME_SCALE, 1).astype("f4")
        precision = 1 + uses_name * _NAME_POSITIVE_COUNT / (counts.yes + 1)
        if self._earlier:
            precision *= earlier_precision(self._earlier, counts)
        prior = Prior(mean, np.tile(np.float32(precision), (self._size, 1))) if mean.any() else None
        head = replace(start, objective=start.objective.but(prior=prior))

        if is_fitted.any():
            settings = self._get_settings(data, prior, uses_name, ridge_factor)
            at_prior = replace(start, weights=np.vstack([start.weights[0], mean]))
            head = self.training.refit(at_prior, data, np.flatnonzero(is_fitted), settings)
            if self._earlier:
                old_counts = self._earlier.head.label_counts
                head = averaged_with_earlier(head, start, old_counts, is_trained, self.training)
        is_universal = is_asked & ~is_trained & (counts.yes > 0) & ~counts.have_contrast
        # Positives alone can discredit the name of a tag that nearly every photo has.
        is_bounded = is_fitted & (uses_name | ((counts.no == 0) & ~is_trained))
        head = self._set_decisions(head, data, np.flatnonzero(is_asked), is_bounded, is_universal)
        head = replace(head, diagnostics=head.diagnostics._replace(uses_name=uses_name))
        if self.names:
            found = self.names.has_name, uses_name, uses_name & (counts.yes == 0)
            tag_counts = {
                key: int(mask.sum())
                for key, mask in zip(("new", "believed", "unchecked"), found, strict=True)
            }
            head = replace(head, record=head.record | {"names": tag_counts})
        return head, bool(is_fitted.any())

    def _get_settings(
        self, data: LabelledData, prior: Prior | None, uses_name: np.ndarray, ridge_factor: float
    ) -> Settings:
        settings = self.training.get_settings(data, prior)
        if ridge_factor:
            ridges = {name: ridge_factor * r for name, r in settings.relative_ridges.items()}
            settings = replace(settings, relative_ridges=ridges, free=frozenset())
        if self.names is None:
            return settings
        settings = replace(settings, name_moments=np.where(uses_name, self.names.moments, np.nan))
        if self.training.is_streamed or settings.objective.unknown_weight is not None:
            return settings
        # A blank stands in for a negative only as far as the name expects one there.
        return replace(
            settings, unknown_factors=np.where(uses_name, self.names.negative_probabilities, 1)
        )

    def _build_name_prior(
        self, extractor: Extractor, data: LabelledData, config: Config
    ) -> NamePrior | None:
        """From the text tower for new tags, and from the earlier model for its name-only ones."""
        if not (config.head.names and TextSpace.of(extractor)):
            return None
        weights = np.zeros((1 + self._size, len(data.tags)), np.float32)
        needs_text = ~find_negated_names(data.tags, config.descriptions)
        if self._earlier:
            head, is_new = build_base_head(
                self._earlier, self._build_blank(count_labels(data.labels))
            )
            needs_text &= is_new
            is_name_only = find_name_only_tags(self._earlier)
            weights[:, is_name_only] = (head.weights * head.calibration.slope)[:, is_name_only]
            weights[0, is_name_only] += head.calibration.offset[is_name_only]
        if needs_text.any():
            photos = self._sample_features() if len(self._features) >= MIN_PHOTO_COUNT else None
            named = name_weights(extractor, data.tags, config.descriptions, photos)
            weights[:, needs_text] = named[:, needs_text]
        return NamePrior.from_weights(weights, self._features) if weights.any() else None

    def _sample_features(self) -> Views:
        if len(self._features) <= SAMPLE_SIZE:
            return self._features
        return self._features[evenly_spaced(len(self._features), SAMPLE_SIZE)]

    def _build_blank(self, counts: LabelCounts) -> FittedHead:
        return replace(FittedHead.untrained(self._size, counts), sharpness=self._sharpness)

    def _build_start(
        self, counts: LabelCounts, uses_name: np.ndarray
    ) -> tuple[FittedHead, np.ndarray]:
        """Return the head before these labels, and a mask of the tags that others have trained."""
        start, is_new = self._build_blank(counts), np.ones(len(uses_name), bool)
        if self._earlier:
            # A name-only tag starts again from its name once it has labels, as it would in `train`.
            is_relabelled = find_name_only_tags(self._earlier) & (
                counts.have_contrast | (counts.no > 0)
            )
            is_relabelled &= self.names is not None
            start, is_new = build_base_head(self._earlier, start, reset=is_relabelled)
        is_trained = start.has_weights
        if self.names:
            start = self.names.apply_to(start, np.flatnonzero(uses_name & is_new))
        return start, is_trained

    def _set_decisions(
        self,
        head: FittedHead,
        data: LabelledData,
        tags: np.ndarray,
        is_bounded: np.ndarray,
        is_universal: np.ndarray,
    ) -> FittedHead:
        """Set what labels of one kind imply for the decisions of `tags`, and count those."""
        row_count = len(self._features)
        if not row_count:
            return head
        rows = self.names.rows if self.names else evenly_spaced(row_count, SAMPLE_SIZE)
        logits = np.zeros((len(rows), len(is_bounded)), np.float32)
        logits[:, tags] = self.training.compute_logits(rows, head.weights[:, tags])
        if self.names:
            slopes, offsets, thresholds = np.array(head.calibration)
            labels = data.labels[rows]
            for tag in np.flatnonzero(is_bounded & self.names.has_name).tolist():
                thresholds[tag] = self.names.bound_threshold(
                    head, tag, labels[:, tag], logits[:, tag]
                )
            head = replace(head, calibration=Calibration(slopes, offsets, thresholds))
        # Where every example has the tag, the lowest gets Laplace's rule of succession.
        offsets = logit((row_count + 1) / (row_count + 2)) - logits.min(axis=0)[is_universal]
        head = head.recalibrated(np.flatnonzero(is_universal), np.broadcast_arrays(1, offsets, 0.5))
        fractions = head.diagnostics.predicted_fraction.copy()
        fractions[tags] = head.calibration.decisions(logits).mean(axis=0)[tags]
        return replace(head, diagnostics=head.diagnostics._replace(predicted_fraction=fractions))
